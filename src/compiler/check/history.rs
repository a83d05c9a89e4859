//! `history`, and the blocks that its stored parts may name.

use std::collections::{BTreeMap, BTreeSet};

use super::Checker;
use super::lowering::SettingExpr;
use super::names::Namespace;
use super::pass::PassMode;
use super::scope::Scope;
use super::sections::{ParentKind, UseSite};
use super::taint::Taint;
use super::tool_policies::StatedResult;
use super::trust::TrustContext;
use super::ty::Ty;
use crate::compiler::diagnostic::{Code, RawDiagnostic};
use crate::compiler::syntax::settings::{ACCEPT, PRIORITY, STEP, WHEN};
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::plan::{AcceptedBlock, EscapePolicy, History, Level, Node, NodeId, Speaker, Type};
use crate::runtime::wording::quoted;

impl<'a> Checker<'a> {
    pub(super) fn check_history(&mut self, element: &'a Element, site: &UseSite<'a>) -> Option<NodeId> {
        self.pass.messages += 1;
        self.pass.marks.content += 1;
        if let Some(at) = site.cuttable_at {
            let message = "a history cannot be cut as part of a group";
            let diagnostic = RawDiagnostic::new(Code::Conflict, element.keyword.span(), message)
                .note(at, "this would cut it")
                .help("give the `history` a `priority` of its own");
            self.report(diagnostic);
        }
        self.check_history_effects(element);
        let mut scope = site.scope.clone();
        let when = element.value(&WHEN).map(|when| self.add_condition(when, &mut scope));
        let checked = self.check_expr(element.args.first()?, &scope);
        let taint = match self.coerce(&checked, &Type::Messages.optional(), "a history").present() {
            Ty::Messages(taint) => taint,
            _ => Taint::default(),
        };
        // Each message is a frame of its own.
        let trust = TrustContext { framed: true, ..site.trust.clone() };
        let user_text = self.check_print(&checked.printed(taint.clone()), &trust);

        self.pass.held.histories.extend(taint.origins().iter().map(|origin| origin.root.to_string()));
        let (tool_results, results_by_tool) =
            self.result_policies(element, &checked, &taint, (&scope, &trust));
        let uses = scope.offers.iter().flat_map(|offers| offers.uses.keys());
        let levels = uses.map(|tool| results_by_tool.get(tool).unwrap_or(&tool_results).level);
        let lowest = levels.fold(user_text.level, Level::max);
        let rules = self.history_rules(element, &scope, site, lowest);

        let history = History {
            messages: self.add_expression(&checked, EscapePolicy::default()),
            when,
            assistant: user_text.level.max(self.model_level()),
            user_text,
            tool_results,
            results_by_tool,
            rules,
            floor: site.trust.floor.map(|(floor, _)| floor),
            priority: element.number(&PRIORITY),
            step: element.number(&STEP).unwrap_or(1),
            accepts: self.with_own_pieces(|this| this.accepted_blocks(element, site)),
        };
        Some(self.add_node(Node::History(Box::new(history)), element.keyword.span()))
    }

    /// The escape policy of tool results, and the policies that replace it for some tools.
    fn result_policies(
        &mut self,
        element: &'a Element,
        history: &SettingExpr,
        taint: &Taint,
        (scope, trust): (&Scope, &TrustContext),
    ) -> (EscapePolicy, BTreeMap<String, EscapePolicy>) {
        let rules = self.rules_by_tool(element, ElementKind::ToolResults, scope);
        let general = rules.iter().find(|(tools, _)| tools.is_empty()).map(|(_, rule)| *rule);
        let offered: BTreeSet<_> = scope.offers.iter().flat_map(|offers| offers.uses.keys()).collect();
        let mut own: BTreeMap<_, _> = offered
            .iter()
            .filter(|tool| self.result_of(tool).is_some())
            .map(|tool| (*tool, general))
            .collect();
        // Only a tool with no `result` gives results of the general policy. With none, the data is checked instead.
        let has_others = offered.len() > own.len();
        own.extend(rules.iter().flat_map(|(tools, rule)| tools.iter().map(|tool| (tool, Some(*rule)))));

        // Which results a prompt holds depends on the other prompts too, and is found once all are checked.
        let held = std::mem::take(&mut self.pass.held);
        let floor = trust.floor.filter(|(floor, _)| taint.level() <= *floor);
        let mut policy_of = |tool: Option<&str>, rule: Option<&Element>, is_offered: bool| {
            let mut escaping = rule.map(|rule| self.trust_settings(rule)).unwrap_or_default();
            escaping.rules.extend_from_slice(&trust.escaping.rules);
            escaping.waiver = escaping.waiver.or(trust.escaping.waiver.clone());
            let results = history.printed(self.result_taint(tool, history, taint));
            let floor = floor.filter(|_| is_offered);
            self.check_print(&results, &TrustContext { escaping, floor, ..trust.clone() })
        };
        let tool_results = policy_of(None, general, has_others);
        let by_tool = own.into_iter().map(|(tool, rule)| {
            let is_offered = offered.contains(tool);
            (tool.clone(), policy_of(is_offered.then_some(tool), rule, is_offered && !has_others))
        });
        let by_tool = by_tool.collect();
        self.pass.held = held;
        (tool_results, by_tool)
    }

    /// The taint of a tool's results, which are no more trusted than the history that holds them.
    fn result_taint(&self, tool: Option<&str>, history: &SettingExpr, taint: &Taint) -> Taint {
        let root = taint.lowest().map_or(history.source.as_str(), |origin| &origin.root);
        let stated = tool.and_then(|tool| self.result_of(tool)).unwrap_or_else(|| StatedResult {
            what: format!("the tool results in `{}`", history.source),
            at: history.span,
            level: self.untrusted(),
            private: None,
        });
        let level =
            if stated.level < self.untrusted() { stated.level.max(taint.level()) } else { stated.level };
        let private = stated.private.or(taint.private_paths().next().cloned());
        Taint::entering(root, stated.what, stated.at, level, None).made_private(private)
    }

    fn accepted_blocks(
        &mut self,
        history: &'a Element,
        site: &UseSite<'a>,
    ) -> BTreeMap<String, AcceptedBlock> {
        let mut accepts = BTreeMap::new();
        for name in history.texts(&ACCEPT) {
            // A durable message with a body of its own is stored under its role, which a block may share.
            let is_role = ["system", "user", "assistant"].contains(&name.as_str());
            let mut accepted = if is_role && self.names.get(Namespace::Section, name.as_str()).is_none() {
                AcceptedBlock { level: Level::AUTHOR, node: None, params: Vec::new() }
            } else {
                let Some(block) = self.resolve_name(Namespace::Section, name) else { continue };
                self.accept_block(block, name, site)
            };
            if is_role {
                accepted.level = accepted.level.max(self.untrusted());
            }
            accepts.insert(name.as_str().to_owned(), accepted);
        }
        accepts
    }

    fn accept_block(&mut self, block: &'a Element, name: &Text, from: &UseSite<'a>) -> AcceptedBlock {
        let trust = TrustContext { used_at: Some(name.span()), ..from.trust.clone() };
        let Scope { offers, slots, is_in_prompt, .. } = from.scope.clone();
        let scope = Scope { offers, slots, is_in_prompt, ..Scope::default() };
        let mut site =
            UseSite { parent: ParentKind::Message(Speaker::User), scope, trust, ..UseSite::default() };

        // A dry run finds the block's reads. Unless it can be stored, its other uses report its problems.
        let was_used = self.used.contains(&block.name().span());
        let ((), dry_run) = self.run_pass(PassMode::DryRun, |this| {
            let mut site = site.clone();
            this.bind_own_params(block, &mut site.scope);
            this.declared_section(block, site, Vec::new());
        });
        let is_const = |name| self.names.value_kind(name) == Some(ElementKind::Const);
        if let Some(read) = dry_run.reads.iter().find(|read| !is_const(&read.name)) {
            let message =
                format!("`{}` is accepted in a history, so it cannot read `{}`", name.as_str(), read.name);
            let help = "a stored block must replay the same bytes: it may read only its params and consts";
            let diagnostic = RawDiagnostic::new(Code::Conflict, read.span, message)
                .note(name.span(), "it is accepted here");
            self.unstorable_blocks.push((block.name().as_str(), diagnostic.help(help)));
            if !was_used {
                self.used.remove(&block.name().span());
            }
            self.check_floor_of_stored(name, dry_run.lowest, &site.trust);
            self.pass.held.absorb(&dry_run.held);
            return AcceptedBlock { level: dry_run.lowest, node: None, params: Vec::new() };
        }
        self.in_declaration(block, |this| {
            let params = this.bind_own_params(block, &mut site.scope);
            let node = Some(this.declared_section(block, site, Vec::new()));
            AcceptedBlock { level: dry_run.lowest, node, params }
        })
    }

    /// Checks a durable block against `min-trust`, since its text may come from a prompt that has no floor.
    fn check_floor_of_stored(&mut self, name: &Text, level: Level, trust: &TrustContext) {
        if let Some((floor, written)) = trust.floor.filter(|(floor, _)| level > *floor) {
            let own = self.plan.level_name(level);
            let floor = self.plan.level_name(floor);
            let message =
                format!("{} holds `{own}` text, below the `min-trust` of `{floor}`", quoted(name.as_str()));
            let diagnostic = RawDiagnostic::new(Code::MinTrust, name.span(), message);
            self.report(diagnostic.note(written, "the floor is set here"));
        }
    }

    /// Reports accepted blocks that cannot be replayed. Durable ones are stored as text, so are exempt.
    pub(super) fn check_stored_blocks(&mut self) {
        for (name, diagnostic) in self.unstorable_blocks.drain(..) {
            if !self.durable.contains(name) {
                self.diagnostics.push(diagnostic);
            }
        }
    }
}

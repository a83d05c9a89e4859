//! `history`, and the blocks that its stored parts may name.

use std::collections::BTreeMap;

use super::Checker;
use super::names::Namespace;
use super::scope::Scope;
use super::sections::{Place, Within};
use super::taint::{Protection, Taint};
use super::trust::TrustContext;
use super::ty::Ty;
use super::walk::CheckPass;
use crate::compiler::diagnostic::{Code, Problem};
use crate::compiler::syntax::settings::{ACCEPT, PRIORITY, STEP, WHEN};
use crate::compiler::syntax::{Element, Kind, Text};
use crate::plan::{Accepted, EscapePolicy, History, Level, Node, NodeId, Speaker, Type};
use crate::runtime::suggest::quoted;

impl<'a> Checker<'a> {
    pub(super) fn history(&mut self, element: &'a Element, place: &Place<'a>) -> Option<NodeId> {
        self.walk.messages += 1;
        self.walk.marks.content += 1;
        if let Some(at) = place.cuttable {
            let problem = Problem::new(
                Code::Conflict,
                element.keyword.span(),
                "a history cannot be cut as part of a group",
            );
            self.report(
                problem.note(at, "this would cut it").help("give the `history` a `priority` of its own"),
            );
        }
        self.check_history_effects(element);
        let mut scope = place.scope.clone();
        let when = element.value(&WHEN).map(|when| self.condition(when, &mut scope));
        let checked = self.expression(element.args.first()?, &scope);
        let label = match self.assign(&checked, &Type::Messages.optional(), "a history").present() {
            Ty::Messages(label) => label,
            _ => Taint::default(),
        };
        // Each message is a frame of its own.
        let around = TrustContext { framed: true, ..place.around.clone() };
        let user_text = self.treat(&checked.printed(label.clone()), &around);

        let results =
            element.child(Kind::ToolResults).map(|results| self.protection(results)).unwrap_or_default();
        let rules = [results.rules, around.escaping.rules.clone()].concat();
        let escaping =
            Protection { level: None, rules, waiver: results.waiver.or(around.escaping.waiver.clone()) };
        let what = format!("the tool results in `{}`", checked.source);
        let root = label.lowest().map_or(checked.source.as_str(), |origin| &origin.root);
        let results = Taint::entering(root, what, checked.span, self.untrusted(), None);
        // Without tools there should be no results, so the floor is then held against the data instead.
        let has_tools = scope.offers.as_ref().is_some_and(|offers| offers.has_any());
        let floor = around.floor.filter(|(floor, _)| has_tools && user_text.level <= *floor);
        let tool_results = self.treat(&checked.printed(results), &TrustContext { escaping, floor, ..around });

        let history = History {
            messages: self.add_expression(&checked, EscapePolicy::default()),
            when,
            assistant: user_text.level.max(self.model_level()),
            user_text,
            tool_results,
            floor: place.around.floor.map(|(floor, _)| floor),
            priority: element.number(&PRIORITY),
            step: element.number(&STEP).unwrap_or(1),
            accepts: self.nested(|this| this.accepts(element, place)),
        };
        Some(self.add_node(Node::History(Box::new(history)), element.keyword.span()))
    }

    fn accepts(&mut self, history: &'a Element, place: &Place<'a>) -> BTreeMap<String, Accepted> {
        let mut accepts = BTreeMap::new();
        for name in history.texts(&ACCEPT) {
            // A durable message with a body of its own is stored under its role, which a block may share.
            let is_role = ["system", "user", "assistant"].contains(&name.as_str());
            let mut accepted = if is_role && self.names.get(Namespace::Section, name.as_str()).is_none() {
                Accepted { level: Level::AUTHOR, node: None, params: Vec::new() }
            } else {
                let Some(block) = self.find(Namespace::Section, name) else { continue };
                self.accept(block, name, place)
            };
            if is_role {
                accepted.level = accepted.level.max(self.untrusted());
            }
            accepts.insert(name.as_str().to_owned(), accepted);
        }
        accepts
    }

    fn accept(&mut self, block: &'a Element, name: &Text, from: &Place<'a>) -> Accepted {
        let around = TrustContext { used_at: Some(name.span()), ..from.around.clone() };
        let scope = Scope { offers: from.scope.offers.clone(), slots: from.scope.slots, ..Scope::default() };
        let mut place = Place { within: Within::Message(Speaker::User), scope, around, ..Place::default() };

        // A trial shows what it reads. Its problems are those of its other uses, unless it can be stored.
        let trial = CheckPass::trial();
        let was_used = self.used.contains(&block.name().span());
        let ((), trial) = self.walking(trial, |this| {
            let mut place = place.clone();
            this.open_params(block, &mut place.scope);
            this.declared_section(block, place, Vec::new());
        });
        let is_const = |name: &str| {
            self.names.get(Namespace::Value, name).is_some_and(|value| value.kind == Kind::Const)
        };
        if let Some(read) = trial.reads.iter().find(|read| !is_const(&read.name)) {
            let message =
                format!("`{}` is accepted in a history, so it cannot read `{}`", name.as_str(), read.name);
            let help = "a stored block must replay the same bytes: it may read only its params and consts";
            let problem =
                Problem::new(Code::Conflict, read.span, message).note(name.span(), "it is accepted here");
            self.unstorable.push((block.name().as_str(), problem.help(help)));
            if !was_used {
                self.used.remove(&block.name().span());
            }
            self.check_floor_of_stored(name, trial.lowest, &place.around);
            return Accepted { level: trial.lowest, node: None, params: Vec::new() };
        }
        self.inside(block, |this| {
            let params = this.open_params(block, &mut place.scope);
            let node = Some(this.declared_section(block, place, Vec::new()));
            Accepted { level: trial.lowest, node, params }
        })
    }

    /// The text of a durable block may come from a prompt that has no floor.
    fn check_floor_of_stored(&mut self, name: &Text, level: Level, around: &TrustContext) {
        if let Some((floor, written)) = around.floor.filter(|(floor, _)| level > *floor) {
            let (own, floor) = (self.plan.level_name(level), self.plan.level_name(floor));
            let message =
                format!("{} holds `{own}` text, below the `min-trust` of `{floor}`", quoted(name.as_str()));
            self.report(
                Problem::new(Code::MinTrust, name.span(), message).note(written, "the floor is set here"),
            );
        }
    }

    /// A durable block is stored as text, so it may read what it likes.
    pub(super) fn check_stored_blocks(&mut self) {
        let unstorable = std::mem::take(&mut self.unstorable).into_iter();
        self.problems
            .extend(unstorable.filter(|(name, _)| !self.durable.contains(name)).map(|(_, problem)| problem));
    }
}

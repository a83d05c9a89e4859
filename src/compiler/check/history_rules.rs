//! The rules of a history's life: `clip`, `clear`, `pin` and `summarize`.

use std::collections::BTreeSet;

use super::Checker;
use super::names::Namespace;
use super::pass::ValueRead;
use super::scope::Scope;
use super::sections::{LIMITS, UseSite};
use crate::compiler::diagnostic::{Code, RawDiagnostic};
use crate::compiler::syntax::settings::{ARGUMENTS, KEEP, MODEL};
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::plan::{ClearRule, ClipRule, HistoryRules, Level, Limit, Node};
use crate::runtime::wording::quoted;

/// The default of Anthropic's context editing too.
const DEFAULT_KEEP: usize = 3;

impl<'a> Checker<'a> {
    /// `lowest` is the least trusted level of the history's text.
    pub(super) fn history_rules(
        &mut self,
        history: &'a Element,
        scope: &Scope,
        site: &UseSite<'a>,
        lowest: Level,
    ) -> HistoryRules {
        let pins: BTreeSet<_> = self
            .rules_by_tool(history, ElementKind::Pin, scope)
            .into_iter()
            .flat_map(|(tools, _)| tools)
            .collect();
        let cutting = history
            .children
            .iter()
            .filter(|rule| matches!(rule.kind, ElementKind::Clip | ElementKind::Clear));
        for name in cutting.flat_map(Element::words).filter(|name| pins.contains(name.as_str())) {
            self.error(
                Code::Conflict,
                name.span(),
                format!("{} is pinned, so no rule can cut it", quoted(name.as_str())),
            );
        }
        let clips = self.rules_by_tool(history, ElementKind::Clip, scope);
        let clears = self.rules_by_tool(history, ElementKind::Clear, scope);
        HistoryRules {
            clips: clips
                .into_iter()
                .map(|(tools, rule)| ClipRule { tools, limits: self.clip_limits(rule) })
                .collect(),
            clears: clears.into_iter().map(|(tools, rule)| self.clear_rule(tools, rule)).collect(),
            pins,
            summarize: history
                .child(ElementKind::Summarize)
                .and_then(|rule| self.summarize(rule.name(), site, lowest)),
        }
    }

    /// A history's rules of one kind, each with the tools that it names. No tool has two, and at most one names none.
    pub(super) fn rules_by_tool(
        &mut self,
        history: &'a Element,
        kind: ElementKind,
        scope: &Scope,
    ) -> Vec<(BTreeSet<String>, &'a Element)> {
        let mut general: Vec<_> = history
            .all(kind)
            .filter(|rule| rule.args.is_empty() && !rule.has_errors)
            .map(|rule| rule.keyword.span())
            .collect();
        let message = format!("only one `{}` can be for all tools", kind.spec().name);
        self.refuse_multiple(&mut general, &message, Some("name the tools that the other is for"));
        // A history may hold calls of tools that come from data, or that the project does not declare at all.
        let is_open = scope.offers.as_ref().is_some_and(|offers| offers.has_some_from_data)
            || self.names.all(Namespace::Tool).is_empty();
        let names: Vec<_> = history.all(kind).flat_map(Element::words).collect();
        for (place, name) in names.iter().enumerate() {
            if let Some(first) = names.iter().take(place).find(|earlier| earlier.as_str() == name.as_str()) {
                let message = format!("{} has a `{}` already", quoted(name.as_str()), kind.spec().name);
                self.report(
                    RawDiagnostic::new(Code::Conflict, name.span(), message).note(first.span(), "it is here"),
                );
            }
            let is_declared = self.names.get(Namespace::Tool, name.as_str()).is_some();
            if is_declared
                || self.pass.mode.reports() && !is_open && !self.names.retired.contains_key(name.as_str())
            {
                self.resolve_name(Namespace::Tool, name);
            }
        }
        history
            .all(kind)
            .map(|rule| (rule.words().map(|name| name.as_str().to_owned()).collect(), rule))
            .collect()
    }

    fn clip_limits(&mut self, rule: &Element) -> Vec<Limit> {
        if !LIMITS.iter().any(|(setting, _)| rule.has(setting)) && !rule.has_errors {
            let help = "write `clip max-tokens=N` or `clip max-bytes=N`";
            self.error_with_help(Code::Missing, rule.keyword.span(), "this `clip` has no size", help);
        }
        LIMITS
            .iter()
            .filter_map(|(setting, unit)| Some(Limit { unit: *unit, most: rule.number(setting)? }))
            .collect()
    }

    fn clear_rule(&mut self, tools: BTreeSet<String>, rule: &Element) -> ClearRule {
        let keep = rule.number::<u32>(&KEEP);
        if let Some(written) = rule.value(&KEEP).filter(|_| keep.is_none()) {
            self.error(Code::InvalidValue, written.span, "`keep` is a whole number from 0 to 4294967295");
        }
        let keep = keep.map_or(DEFAULT_KEEP, |keep| keep as usize);
        ClearRule { tools, keep, arguments: rule.flag(&ARGUMENTS).unwrap_or(false) }
    }

    /// Checks the prompt that asks for a summary. Its inputs become the conversation's, as it gets the same data.
    fn summarize(&mut self, name: &Text, site: &UseSite<'a>, lowest: Level) -> Option<String> {
        let element = self.resolve_name(Namespace::Prompt, name)?;
        if !self.pass.mode.emits() {
            return None;
        }
        if let Some(first) = self.pass.summarize.replace(name.clone()) {
            let diagnostic =
                RawDiagnostic::new(Code::Conflict, name.span(), "a prompt can summarize only one history");
            self.report(diagnostic.note(first.span(), "the other is here"));
        }
        let own_level = self.check_prompt(element, name.span())?.lowest;
        let prompt = self.plan.prompts.get(name.as_str())?;
        let reads: Vec<_> = prompt
            .reads
            .iter()
            .map(|read| ValueRead { name: read.clone(), span: name.span(), volatile: None })
            .collect();
        let is_given = |node: &Node| matches!(node, Node::History(_) | Node::Tool(_) | Node::ToolsFrom(_));
        let has_own = self.plan.nodes_of(prompt).into_iter().any(is_given);
        let own_floor = prompt.floor.filter(|floor| lowest > *floor);
        self.pass.reads.extend(reads);

        let what = format!("prompt `{}`", name.as_str());
        if has_own {
            let help = "it is given the conversation's tools and the messages to summarize; it needs only a message that asks";
            self.error_with_help(
                Code::Conflict,
                name.span(),
                format!("{what} has a history or tools of its own"),
                help,
            );
        }
        if element.children.last().is_some_and(|last| last.kind == ElementKind::Assistant) {
            let message = format!("{what} ends with an `assistant` message, so it cannot ask for a summary");
            self.error(Code::Conflict, name.span(), message);
        }
        let outer_floor = site.trust.floor.map(|(floor, _)| floor).filter(|floor| own_level > *floor);
        let faults = [
            own_floor.map(|floor| ("would be given", lowest, floor)),
            outer_floor.map(|floor| ("holds", own_level, floor)),
        ];
        for (verb, level, floor) in faults.into_iter().flatten() {
            let [level, floor] = [level, floor].map(|level| self.plan.level_name(level));
            self.error(
                Code::MinTrust,
                name.span(),
                format!("{what} {verb} `{level}` text, below the `min-trust` of `{floor}`"),
            );
        }
        Some(name.as_str().to_owned())
    }

    /// Checks that the summary of the prompt that has just been lowered can be needed, and can be made.
    pub(super) fn check_summary_is_possible(&mut self, prompt: &Element) {
        let Some(name) = self.pass.summarize.take().filter(|_| !prompt.has_errors) else { return };
        if prompt.child(ElementKind::Budget).is_none() {
            self.error(
                Code::NoEffect,
                name.span(),
                "`summarize` does nothing in a prompt without a `budget`",
            );
        }
        let asked = self.names.get(Namespace::Prompt, name.as_str());
        if !prompt.has(&MODEL) && asked.is_some_and(|asked| !asked.has(&MODEL) && !asked.has_errors) {
            let message = format!("prompt `{}` names no model to ask for a summary", name.as_str());
            self.error_with_help(Code::Missing, name.span(), message, "add `model=NAME` to it");
        }
    }
}

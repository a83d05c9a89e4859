//! Finds the untrusted text and the private text that each prompt can hold.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::Checker;
use super::lowering::PrintSite;
use super::taint::PrivatePath;
use super::tool_policies::{ToolUse, UNKNOWN_TOOLS};
use crate::compiler::diagnostic::Span;
use crate::plan::{Effect, is_default};
use crate::runtime::wording::quoted;

/// Each origin is keyed by its description, and has the first place where it enters the prompt.
#[derive(Clone, Default)]
pub(super) struct HeldText {
    pub untrusted: BTreeMap<String, Span>,
    pub private: BTreeMap<String, HeldPrivate>,
    /// The inputs and sources that the prompt replays as histories.
    pub histories: BTreeSet<String>,
    pub tools: BTreeMap<String, ToolUse>,
}

#[derive(Clone)]
pub(super) struct HeldPrivate {
    pub path: Rc<PrivatePath>,
    pub at: Span,
}

impl HeldText {
    /// Adds the text of `other`.
    pub fn absorb(&mut self, other: &HeldText) {
        for (origin, at) in &other.untrusted {
            self.untrusted.entry(origin.clone()).or_insert(*at);
        }
        other.private.values().for_each(|held| self.add_private(&held.path, held.at));
    }

    fn add_private(&mut self, path: &Rc<PrivatePath>, at: Span) {
        self.private.entry(path.start().what.clone()).or_insert(HeldPrivate { path: path.clone(), at });
    }
}

impl Checker<'_> {
    pub(super) fn note_held(&mut self, printed: &PrintSite) {
        let untrusted = self.untrusted();
        for origin in printed.taint.origins().iter().filter(|origin| origin.level >= untrusted) {
            self.pass.held.untrusted.entry(quoted(&origin.root)).or_insert(printed.span);
        }
        printed.taint.private_paths().for_each(|path| self.pass.held.add_private(path, printed.span));
    }

    /// Checks where private text can go. This must follow the prompts, since they can share a history.
    pub(super) fn check_flows(&mut self) {
        self.record_private_declarations();
        if is_default(&self.plan.flow) {
            return;
        }
        let results = self.results_in_histories();
        for (name, own) in &self.held.clone() {
            let Some(prompt) = self.plan.prompts.get(*name) else { continue };
            let mut held = own.clone();
            // With no history, the host adds the results itself. A tool that reads is offered for nothing else.
            let reading = own.tools.iter().filter(|(_, tool)| tool.effect == Some(Effect::Reads));
            reading.for_each(|(tool, usage)| self.add_result(tool, usage.at, &mut held));
            let reached = self.plan.reach(&prompt.reads, |_| false);
            reached.iter().filter_map(|value| results.get(*value)).for_each(|results| held.absorb(results));
            if let Some(summarizer) = self.plan.summarizer_of(prompt).and_then(|name| self.held.get(name)) {
                held.absorb(summarizer);
            }
            self.check_private_prompt(name, &held);
            self.check_exfiltration(name, &held);
        }
        self.check_private_routes(&results);
        self.warn_of_idle_policies();
    }

    /// By history, the results of the tools of every prompt that replays it.
    fn results_in_histories(&self) -> BTreeMap<String, HeldText> {
        let mut results = BTreeMap::<_, HeldText>::new();
        for held in self.held.values() {
            for history in &held.histories {
                let results = results.entry(history.clone()).or_default();
                held.tools.iter().for_each(|(tool, usage)| self.add_result(tool, usage.at, results));
            }
        }
        results
    }

    /// Adds the results of a tool that is offered `at` some place.
    fn add_result(&self, tool: &str, at: Span, held: &mut HeldText) {
        let stated = self.result_of(tool);
        if stated.as_ref().is_none_or(|stated| stated.level >= self.untrusted()) {
            let of = if tool == UNKNOWN_TOOLS { "a tool from a list".to_owned() } else { quoted(tool) };
            held.untrusted.entry(format!("the result of {of}")).or_insert(at);
        }
        if let Some(path) = stated.and_then(|stated| stated.private) {
            held.add_private(&path, at);
        }
    }
}

//! Warns of the prompts in which untrusted text, private text and a way out meet.

use std::collections::BTreeSet;

use super::Checker;
use super::held_text::HeldText;
use super::names::Namespace;
use super::tool_policies::{ToolUse, UNKNOWN_TOOLS};
use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::compiler::syntax::ElementKind;
use crate::compiler::syntax::settings::{CHOSEN_BY, ONE_OF};
use crate::plan::{Effect, PromptFlow};
use crate::runtime::wording::quoted;

impl Checker<'_> {
    /// Also records the prompt's flow in the plan.
    pub(super) fn check_exfiltration(&mut self, prompt: &str, held: &HeldText) {
        let known = || held.tools.iter().filter(|(tool, _)| *tool != UNKNOWN_TOOLS);
        let sending = known().filter(|(_, usage)| usage.effect == Some(Effect::Sends)).map(|(tool, _)| tool);
        let has_effects = self.plan.flow.declares_effects();
        let flow = PromptFlow {
            untrusted: held.untrusted.keys().cloned().collect(),
            private: held.private.keys().cloned().collect(),
            effects: known().map(|(tool, usage)| (tool.clone(), usage.effect)).collect(),
            unrestricted: sending.filter(|tool| has_effects && !self.is_restricted(tool)).cloned().collect(),
        };
        // The result of a tool that acts is the least likely of the origins to hold an attack.
        let acting = held.tools.values().filter(|usage| usage.effect > Some(Effect::Reads));
        let acting: BTreeSet<_> = acting.map(|usage| usage.at).collect();
        let untrusted = held.untrusted.iter().min_by_key(|(_, at)| (acting.contains(*at), **at));
        let private =
            held.private.values().min_by_key(|private| private.at).map(|private| private.path.start());
        if let Some(((untrusted, at), private)) = untrusted.zip(private) {
            let origins = [
                (*at, format!("untrusted text comes from {untrusted}")),
                (private.span, format!("private text comes from {}", private.what)),
            ];
            for (tool, usage) in flow.ways_out().filter_map(|tool| held.tools.get_key_value(tool)) {
                self.warn_of_way_out(prompt, (tool, *usage), &origins);
            }
        }
        self.plan.flow.prompts.insert(prompt.to_owned(), flow);
    }

    fn is_restricted(&self, tool: &str) -> bool {
        let Some(declared) = self.names.get(Namespace::Tool, tool) else { return false };
        declared.all(ElementKind::ToolParam).any(|param| param.has(&CHOSEN_BY) || param.has(&ONE_OF))
    }

    fn warn_of_way_out(&mut self, prompt: &str, (tool, usage): (&str, ToolUse), origins: &[(Span, String)]) {
        if usage.is_allowed {
            return;
        }
        let name = quoted(tool);
        let message =
            format!("in prompt `{prompt}`, untrusted text could have {name} send private text anywhere");
        let help = format!(
            "put `chosen-by=user` or `one-of` on the param of {name} that says where it sends; or move {name}, the \
             private text or the untrusted text to another prompt; or write `allow exfiltration reason=\"…\"`"
        );
        let mut warning = RawDiagnostic::new(Code::Exfiltration, usage.at, message).help(help);
        warning.notes.extend_from_slice(origins);
        let again = format!("the same can happen in prompt `{prompt}`");
        match self.names.get(Namespace::Tool, tool) {
            Some(declared) => self.in_declaration(declared, |this| {
                this.report_cause(
                    tool,
                    warning.note(declared.name().span(), format!("{name} sends")),
                    &again,
                );
            }),
            None => {
                let hint = format!("its server's lock hints that {name} sends");
                self.report_cause(tool, warning.note(usage.at, hint), &again);
            }
        }
    }

    /// Warns of a policy for a tool that is in no prompt and no lock. Its name may be misspelt, and no flow through it
    /// is checked.
    pub(super) fn warn_of_idle_policies(&mut self) {
        if self.held.is_empty() || self.has_failed() {
            return;
        }
        for tool in self.names.all(Namespace::Tool) {
            let name = tool.name().as_str();
            let is_supplied = self.plan.flow.tools.get(name).is_some_and(|policy| !policy.is_defined);
            if is_supplied && !self.held.values().any(|held| held.tools.contains_key(name)) {
                let message = format!("no prompt offers {}, by name or from a list", quoted(name));
                let help = "correct the name, or add it to a prompt's `tools`";
                self.in_declaration(tool, |this| {
                    this.error_with_help(Code::NoEffect, tool.name().span(), message, help)
                });
            }
        }
    }
}

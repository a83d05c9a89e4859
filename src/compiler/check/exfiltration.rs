//! Warns of the prompts in which untrusted text, private text and a way out meet.

use super::Checker;
use super::held_text::HeldText;
use super::names::Namespace;
use super::tool_policies::UNKNOWN_TOOLS;
use crate::compiler::diagnostic::{Code, RawDiagnostic};
use crate::compiler::syntax::ElementKind;
use crate::compiler::syntax::settings::{CHOSEN_BY, ONE_OF};
use crate::plan::{Effect, PromptFlow};
use crate::runtime::suggest::quoted;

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
        for tool in flow.ways_out() {
            if let Some(warning) = self.exfiltration_warning(prompt, tool, held) {
                self.report(warning);
            }
        }
        self.plan.flow.prompts.insert(prompt.to_owned(), flow);
    }

    fn is_restricted(&self, tool: &str) -> bool {
        let mut params = self
            .names
            .get(Namespace::Tool, tool)
            .into_iter()
            .flat_map(|tool| tool.all(ElementKind::ToolParam));
        params.any(|param| param.has(&CHOSEN_BY) || param.has(&ONE_OF))
    }

    /// None if the tool, or a declaration around its offer, allows the warning.
    fn exfiltration_warning(&self, prompt: &str, tool: &str, held: &HeldText) -> Option<RawDiagnostic> {
        let usage = held.tools.get(tool).filter(|usage| !usage.is_allowed)?;
        let declared = self.names.get(Namespace::Tool, tool);
        let mut allows = declared.into_iter().flat_map(|tool| tool.all(ElementKind::Allow));
        if allows.any(|allow| allow.name().as_str() == Code::Exfiltration.name()) {
            return None;
        }
        // The result of a tool that acts is the least likely of the origins to hold an attack.
        let acts = |at| held.tools.values().any(|usage| usage.at == at && usage.effect > Some(Effect::Reads));
        let (untrusted, enters_at) = held.untrusted.iter().min_by_key(|(_, at)| (acts(**at), **at))?;
        let private = held.private.values().min_by_key(|private| private.at)?.path.start();
        let tool = quoted(tool);
        let message =
            format!("in prompt `{prompt}`, untrusted text could have {tool} send private text anywhere");
        let help = format!(
            "put `chosen-by=user` or `one-of` on the param of {tool} that says where it sends; or move {tool}, the \
             private text or the untrusted text to another prompt; or write `allow exfiltration reason=\"…\"`"
        );
        let warning = RawDiagnostic::new(Code::Exfiltration, usage.at, message)
            .note(*enters_at, format!("untrusted text comes from {untrusted}"))
            .note(private.span, format!("private text comes from {}", private.what));
        let sends = declared.map(|declared| (declared.name().span(), format!("{tool} sends")));
        Some(
            RawDiagnostic { notes: warning.notes.iter().cloned().chain(sends).collect(), ..warning }
                .help(help),
        )
    }

    /// Warns of a policy for a tool that is in no prompt and no lock, since its name may be misspelt.
    pub(super) fn warn_of_idle_policies(&mut self) {
        for tool in self.names.all(Namespace::Tool) {
            let name = tool.name();
            let is_for_others =
                self.plan.flow.tools.get(name.as_str()).is_some_and(|policy| !policy.is_defined);
            let is_used = self.held.values().any(|held| held.tools.contains_key(name.as_str()));
            if is_for_others
                && !is_used
                && !self.has_failed()
                && self.held.values().any(|held| !held.tools.is_empty())
            {
                let message = format!("no prompt offers {}, by name or from a list", quoted(name.as_str()));
                self.in_declaration(tool, |this| this.error(Code::NoEffect, name.span(), message));
            }
        }
    }
}

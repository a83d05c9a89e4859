//! Finds what a review needs: whether the conversation has held untrusted text, and which text can vouch for a value.
//!
//! Invariant: both come from the prompt and its whole histories before any cut. So a stranger cannot change either by
//! writing enough to make a budget drop something.

use std::sync::Arc;

use super::AssemblyJob;
use super::block_reports::describe;
use super::history::HistoryReplay;
use super::tree::{RenderedFrame, SectionInstance, TreeItem, visit};
use crate::plan::{Level, Refuser};
use crate::runtime::conversation::Exposure;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::history::OutlinedCall;
use crate::runtime::message::{Message, Part, PartKind, Role, Tool, ToolOrigin, is_tool_output};
use crate::runtime::review::{ReviewContext, ReviewRules, VouchingHistory, VouchingPart, VouchingText};
use crate::runtime::wording::quoted;

struct ExposureSurvey<'a> {
    job: AssemblyJob<'a>,
    rules: &'a ReviewRules,
    context: ReviewContext,
}

/// `choices` has the values of the tools' `one-of` params.
pub(super) fn survey<'a>(
    job: AssemblyJob<'a>,
    items: &[TreeItem<'a>],
    choices: VouchingText,
) -> Result<ReviewContext, Error> {
    let rules = &job.program.review_rules;
    // A new state has no record either, but has held nothing.
    let earlier = job.conversation.filter(|last| !last.is_new() || last.exposure != Exposure::Unknown);
    let mut context =
        ReviewContext::new(rules.clone(), earlier.map_or(Exposure::Clean, |last| last.exposure.clone()));
    context.texts.extend(rules.lowest_chooser.map(|_| Arc::new(choices)));
    let mut survey = ExposureSurvey { job, rules, context };
    let mut histories = Vec::new();
    visit(items, &mut |item| match item {
        TreeItem::Section(instance) => survey.section(instance),
        TreeItem::Media(_, level) => survey.holds(*level, || "an attachment".to_owned()),
        TreeItem::Tool(tool, level) => survey.tool(tool, *level),
        TreeItem::History(replay) => histories.push(&**replay),
        TreeItem::Mark(_) => {}
    });
    // A result's level depends on the tools on offer, so the histories come last.
    histories.iter().for_each(|replay| survey.history(replay));
    check_private_text(job, &histories)?;
    Ok(survey.context)
}

/// Checks a model that refuses private text against what the compiler cannot know: which model a call chooses, and
/// which results its histories hold.
fn check_private_text(job: AssemblyJob<'_>, histories: &[&HistoryReplay<'_>]) -> Result<(), Error> {
    let plan = &job.program.plan;
    if plan.flow.refusers.is_empty() {
        return Ok(());
    }
    let summarizer = plan.summarizer_of(job.prompt).and_then(|name| plan.prompts.get(name)?.model.as_deref());
    let mut models = job.model.into_iter().chain(summarizer).map(|name| Refuser::Model(name.to_owned()));
    let Some(model) = models.find(|model| plan.flow.refusers.contains(model)) else { return Ok(()) };
    let is_private = |call: &&OutlinedCall| {
        call.result.is_some()
            && plan.flow.tools.get(&call.name).is_some_and(|policy| policy.is_result_private)
    };
    let call = histories.iter().flat_map(|replay| &replay.outline.calls).find(is_private);
    let declared = plan.flow.prompts.get(job.name).and_then(|flow| flow.private.first()).cloned();
    match declared.or(call.map(|call| format!("the result of {}", quoted(&call.name)))) {
        Some(origin) => {
            let message = format!("private text from {origin} would reach {model}, which refuses it");
            Err(Error::new(ErrorKind::Data, message))
        }
        None => Ok(()),
    }
}

impl ExposureSurvey<'_> {
    fn holds(&mut self, level: Level, place: impl FnOnce() -> String) {
        if level >= self.rules.untrusted && !matches!(self.context.exposure, Exposure::Untrusted(_)) {
            self.context.exposure = Exposure::Untrusted(place());
        }
    }

    fn can_vouch(&self, level: Level) -> bool {
        Some(level) <= self.rules.lowest_chooser
    }

    fn section(&mut self, instance: &SectionInstance<'_>) {
        let frame = match instance.frame.as_deref() {
            Some(RenderedFrame::Around(open, close)) => open.level.max(close.level),
            _ => Level::AUTHOR,
        };
        let level = instance.forms().iter().map(|form| form.rendered.level).fold(frame, Level::max);
        self.holds(level, || describe(instance.section));
        self.context.texts.extend(instance.texts.as_ref().and_then(|texts| texts.vouching.clone()));
        if let Some(frozen) = instance.frozen.filter(|_| self.can_vouch(level)) {
            self.context.texts.push(Arc::new(VouchingText::stored(&frozen.text, level)));
        }
    }

    fn tool(&mut self, tool: &Tool, level: Level) {
        self.holds(level, || format!("the definition of the tool {}", quoted(&tool.name)));
        if tool.origin == ToolOrigin::Data
            && (tool.hint.is_some() || self.rules.tools.contains_key(&tool.name))
        {
            self.context.listed.insert(tool.name.clone(), tool.hint);
        }
        // A provider runs its own tool within one response, so a call can follow a result that no history has yet.
        if tool.is_providers_own() {
            let stated = self.context.policy(&tool.name).and_then(|policy| policy.result_level);
            self.holds(stated.unwrap_or(self.rules.untrusted), || {
                format!("the result of {}", quoted(&tool.name))
            });
        }
    }

    fn history(&mut self, replay: &HistoryReplay<'_>) {
        if matches!(self.context.exposure, Exposure::Untrusted(_)) && self.rules.lowest_chooser.is_none() {
            return;
        }
        let mut parts = Vec::new();
        for call in &replay.outline.calls {
            let Some(position) = call.result else { continue };
            let is_declared = self.context.policy(&call.name).is_some();
            let level =
                if is_declared { replay.spec.results_of(&call.name).level } else { self.rules.untrusted };
            self.holds(level, || format!("the result of {}", quoted(&call.name)));
            parts.extend(self.can_vouch(level).then_some(VouchingPart {
                position,
                level,
                call: Some(call.position),
            }));
        }
        for (index, message) in replay.list().skeletons().enumerate() {
            // The skeleton of a plain message leaves out its one part.
            for place in 0..message.content.len().max(1) {
                let Some(level) = self.level_outside_results(replay, message, message.content.get(place))
                else {
                    continue;
                };
                self.holds(level, || format!("`{}[{index}]`", replay.name));
                parts.extend(self.can_vouch(level).then_some(VouchingPart {
                    position: (index, place),
                    level,
                    call: None,
                }));
            }
        }
        if let Some(summary) = replay.summary() {
            self.holds(self.job.program.plan.level_named(&summary.trust), || "a summary".to_owned());
        }
        if !parts.is_empty() {
            self.context.histories.push(VouchingHistory { messages: replay.value.clone(), parts });
        }
    }

    fn level_outside_results(
        &self,
        replay: &HistoryReplay<'_>,
        message: &Message,
        part: Option<&Part>,
    ) -> Option<Level> {
        let untrusted = self.rules.untrusted;
        let own = match message.role {
            Role::Assistant => replay.spec.assistant,
            Role::Tool => untrusted,
            Role::System | Role::User => replay.spec.user_text.level,
        };
        Some(match part.map(|part| (&part.kind, part)) {
            Some((PartKind::ToolResult(_), _)) => return None,
            Some((PartKind::Rendered { name, .. } | PartKind::Block { name, .. }, _)) => {
                replay.spec.accepts.get(name).map_or(untrusted, |accepted| accepted.level.max(own))
            }
            Some((PartKind::Provider(native), _)) if native.is_frameworks_of("note") => own,
            // Beside thinking, a provider adds its own tools' results and its summaries to the model's turn.
            Some((PartKind::Provider(native), part))
                if !native.thinking && message.role == Role::Assistant || is_tool_output(part) =>
            {
                untrusted
            }
            _ => own,
        })
    }
}

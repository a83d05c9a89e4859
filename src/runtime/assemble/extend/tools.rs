//! Appends the changes to a conversation's tools, where its API allows that.

use indexmap::IndexMap;

use super::super::AssemblyJob;
use super::{ExtendError, ExtendResult};
use crate::plan::ToolChoice;
use crate::runtime::conversation::{BreakCause, Change, Fingerprint, SentToolChange, ToolChange, Transcript};
use crate::runtime::limits::{PROMPT_BYTES, TOOL_CHANGES};
use crate::runtime::message::{Message, Role, Tool, ToolOrigin};
use crate::runtime::providers::ToolChanges;

/// A conversation's first tools, and the changes since.
pub(super) struct ToolHistory {
    pub first: Vec<Tool>,
    pub changes: Vec<ToolChange>,
}

impl ToolHistory {
    /// Every definition that a request holds.
    pub fn definitions(&self) -> impl Iterator<Item = &Tool> {
        self.first.iter().chain(self.changes.iter().filter_map(|change| change.tool.as_ref()))
    }
}

fn fingerprint(tool: &Tool) -> Fingerprint {
    match tool.extras() {
        None => Fingerprint::of(&(&tool.description, &tool.schema)),
        Some(extras) => Fingerprint::of(&(&tool.description, &tool.schema, extras)),
    }
}

/// The changes that this request's API can append.
fn appendable(job: AssemblyJob<'_>) -> ToolChanges {
    match job.profile().tool_changes {
        // A host's function gets the tools as they now are.
        _ if job.model().is_none_or(|model| model.api.is_none()) => ToolChanges::None,
        // These models cannot be made to call a tool that was appended.
        ToolChanges::Additions if matches!(job.prompt.tool_choice, Some(ToolChoice::Tool(_))) => {
            ToolChanges::None
        }
        level => level,
    }
}

/// Records the tools of a request that extends no other.
pub(super) fn record_first(job: AssemblyJob<'_>, transcript: &mut Transcript, tools: &[Tool]) {
    transcript.tools = tools.iter().map(|tool| (tool.name.clone(), fingerprint(tool))).collect();
    keep_definitions(job, transcript, tools);
}

fn keep_definitions(job: AssemblyJob<'_>, transcript: &mut Transcript, tools: &[Tool]) {
    for tool in tools.iter().filter(|_| appendable(job) > ToolChanges::None) {
        let definition =
            || serde_json::json!([Tool { cache: None, ..tool.clone() }, tool.origin]).to_string();
        transcript.tool_definitions.entry(fingerprint(tool).0).or_insert_with(definition);
    }
}

/// The tools that differ from those that the model knows, each with its new definition.
pub(super) type PendingChanges = Vec<(String, Option<Fingerprint>)>;

/// Finds what has changed, and breaks the prefix if that cannot be appended.
pub(super) fn pending_changes(
    job: AssemblyJob<'_>,
    last: &Transcript,
    tools: &[Tool],
) -> ExtendResult<PendingChanges> {
    let mut known: IndexMap<_, _> = last.tools.iter().map(|(name, definition)| (name, definition)).collect();
    for SentToolChange { name, definition, .. } in &last.tool_changes {
        match definition {
            Some(definition) => known.insert(name, definition),
            None => known.shift_remove(name),
        };
    }
    let now: IndexMap<_, _> = tools.iter().map(|tool| (&tool.name, fingerprint(tool))).collect();
    let withdrawn = known.keys().filter(|name| !now.contains_key(*name)).map(|name| ((*name).clone(), None));
    let defined = now.iter().filter(|(name, definition)| known.get(*name) != Some(definition));
    let pending: Vec<_> =
        withdrawn.chain(defined.map(|(name, new)| ((*name).clone(), Some(new.clone())))).collect();

    let level = appendable(job);
    let needs =
        |definition: &Option<_>| if definition.is_some() { ToolChanges::Additions } else { ToolChanges::All };
    let too_many = last.tool_changes.len() + pending.len() > TOOL_CHANGES;
    if let Some((name, definition)) =
        pending.iter().find(|(_, definition)| too_many || needs(definition) > level)
    {
        return Err(changed(name, definition.is_some(), known.contains_key(name)));
    }
    if last.tool_changes.iter().any(|sent| needs(&sent.definition) > level) {
        return Err(tools_break("the model no longer takes the changes of tools that were appended"));
    }
    if level == ToolChanges::None && !known.keys().eq(now.keys()) {
        return Err(tools_break("the tools are in another order"));
    }
    Ok(pending)
}

/// Records the `pending` changes as coming after `messages`, and gives the conversation's tools as they are to be sent.
pub(super) fn append(
    job: AssemblyJob<'_>,
    transcript: &mut Transcript,
    messages: &[Message],
    tools: &[Tool],
    pending: &PendingChanges,
) -> ExtendResult<ToolHistory> {
    // A system update that gets no answer moves, so a change is placed by the messages before it.
    let end = messages.iter().rposition(|message| message.role != Role::System).map_or(0, |last| last + 1);
    let awaits_answer = messages.get(end.wrapping_sub(1)).is_some_and(|last| last.role != Role::Assistant);
    if let Some((name, definition)) = pending.first().filter(|_| !awaits_answer) {
        return Err(changed(
            name,
            definition.is_some(),
            transcript.tools.iter().any(|(first, _)| first == name),
        ));
    }
    if transcript
        .tool_changes
        .first()
        .is_some_and(|first| messages.iter().skip(first.message).any(Message::has_compaction))
    {
        return Err(tools_break("a provider's summary hides the changes of tools before it"));
    }
    keep_definitions(job, transcript, tools);
    let new =
        pending.iter().cloned().map(|(name, definition)| SentToolChange { message: end, name, definition });
    transcript.tool_changes.extend(new);

    let on_offer: IndexMap<_, _> = tools.iter().map(|tool| (&tool.name, tool)).collect();
    let mut bytes = 0;
    let mut definition = |name: &String, wanted: &Fingerprint| {
        if let Some(tool) = on_offer.get(name).filter(|tool| fingerprint(tool) == *wanted) {
            return Ok((*tool).clone());
        }
        let text = transcript.tool_definitions.get(&wanted.0).inspect(|text| bytes += text.len());
        let stored = text.filter(|_| bytes <= PROMPT_BYTES).and_then(|text| serde_json::from_str(text).ok());
        let (tool, origin): (Tool, ToolOrigin) =
            stored.ok_or_else(|| changed(name, on_offer.contains_key(name), true))?;
        Ok(Tool { name: name.clone(), origin, ..tool })
    };
    let first = transcript
        .tools
        .iter()
        .map(|(name, sent)| definition(name, sent))
        .collect::<ExtendResult<Vec<_>>>()?;
    let mut is_offered: IndexMap<_, _> =
        first.iter().map(|tool| (tool.name.clone(), tool.is_providers_own())).collect();
    let mut changes = Vec::new();
    for SentToolChange { message, name, definition: sent } in &transcript.tool_changes {
        let tool = sent.as_ref().map(|sent| definition(name, sent)).transpose()?;
        let before = is_offered.shift_remove(name);
        // Not every API lets a tool of its own come or go in mid-conversation, and none appends a tool unseen.
        if before == Some(true)
            || tool.as_ref().is_some_and(|tool| tool.is_providers_own() || tool.defer_loading)
        {
            return Err(changed(name, tool.is_some(), before.is_some()));
        }
        let change = match (&tool, before) {
            (None, _) => Change::Withdrawn,
            (Some(_), None) => Change::Added,
            (Some(_), Some(_)) => Change::Replaced,
        };
        is_offered.extend(tool.is_some().then(|| (name.clone(), false)));
        changes.push(ToolChange { name: name.clone(), change, message: *message, tool });
    }
    Ok(ToolHistory { first, changes })
}

fn changed(name: &str, is_offered: bool, was_offered: bool) -> ExtendError {
    let how = match (is_offered, was_offered) {
        (true, true) => "changed",
        (true, false) => "is newly offered",
        (false, _) => "is no longer offered",
    };
    tools_break(&format!("tool `{name}` {how}"))
}

fn tools_break(reason: &str) -> ExtendError {
    ExtendError::PrefixBreak(BreakCause::Tools, reason.to_owned())
}

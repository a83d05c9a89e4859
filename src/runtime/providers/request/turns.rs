//! Groups messages into a provider's turns, and checks their order.

use super::{Target, parts};
use crate::plan::Api;
use crate::runtime::message::{ContentForm, Message, PartKind, Role};
use crate::runtime::providers::models;
use crate::runtime::suggest::quoted;

/// One or more messages that the provider receives as a single message.
pub(super) struct ApiTurn {
    /// The index of the turn's first message in the request, for warnings and errors.
    pub index: usize,
    pub message: Message,
}

impl ApiTurn {
    /// The turn's role, for providers that put tool results in the user's turns.
    pub(super) fn wire_role(&self) -> Role {
        if self.message.role == Role::Tool { Role::User } else { self.message.role }
    }

    fn is_from(&self, api: Api) -> bool {
        self.message.content.iter().any(|part| part.native.api == Some(api))
    }
}

/// Returns the leading system messages and the turns after them.
pub(super) fn adapt(
    target: &mut Target,
    mut messages: Vec<Message>,
) -> Result<(Vec<ApiTurn>, Vec<ApiTurn>), String> {
    if target.api == Api::OpenaiResponses {
        super::responses::repair_orphaned_items(target, &mut messages);
    }
    let mut system = Vec::new();
    let mut turns = Vec::<ApiTurn>::new();
    for (index, message) in messages.into_iter().enumerate() {
        let turn = ApiTurn { index, message };
        if target.api == Api::Gemini && turn.message.has_tool_call() {
            join_assistant_turns(&mut turns);
        }
        match turns.last_mut() {
            _ if turn.message.content.is_empty() && !parts::is_sent_when_empty(target, &turn.message) => {}
            None if turn.wire_role() == Role::System => system.push(turn),
            Some(last) if belong_together(target.api, last, &turn) => append(&mut last.message, turn.message),
            _ => turns.push(turn),
        }
    }
    // Joining can put a message's tool results after an earlier message's other parts.
    for turn in &mut turns {
        super::calls::put_results_first(target, turn.index, &mut turn.message);
    }
    if turns.is_empty() && (system.is_empty() || !target.api.is_openai()) {
        return Err(target.sentence("needs at least one user message"));
    }
    if !target.api.is_openai() {
        // These providers have one system prompt, with no room for a message's own fields.
        system.iter_mut().for_each(|turn| parts::drop_fields(target, turn.index, &mut turn.message.native));
    }
    check_later_system(target, &turns)?;
    if let Some(last) =
        turns.last_mut().filter(|last| last.wire_role() == Role::Assistant && target.is_claude())
    {
        adapt_prefill(target, last)?;
    }
    Ok((system, turns))
}

/// Sends later system messages as the user's if need be: their role was chosen for the declared model, not the target.
pub(super) fn demote_system_updates(target: &mut Target, messages: &mut [Message]) {
    if models::allows_system_mid_conversation(target.api, target.id) {
        return;
    }
    let later = messages.iter_mut().enumerate().skip_while(|(_, message)| message.role == Role::System);
    for (index, message) in later.filter(|(_, message)| message.role == Role::System) {
        message.role = Role::User;
        target.warn(index, "takes no system message after the first turn, so it is sent as the user's");
    }
}

/// Whether to join two turns: the provider requires it, or only another provider's format had split them.
fn belong_together(api: Api, first: &ApiTurn, second: &ApiTurn) -> bool {
    if first.wire_role() != second.wire_role() {
        return false;
    }
    // `first` grows with each join, so it is searched lazily to avoid quadratic time.
    let first_calls = || first.message.has_tool_call();
    let second_calls = second.message.has_tool_call();
    let share_tool_turn = || match first.wire_role() {
        Role::Assistant => second_calls || first_calls(),
        _ => second.message.has_tool_result() && first.message.has_tool_result(),
    };
    match api {
        Api::Bedrock => true,
        Api::Gemini => share_tool_turn(),
        Api::Anthropic if second.is_from(api) => {
            second.message.has_tool_result() && first.message.role == Role::Tool
        }
        Api::Anthropic => share_tool_turn(),
        Api::OpenaiChat => second_calls && !second.is_from(api) || first_calls(),
        Api::OpenaiResponses => false,
    }
}

/// Joins the trailing assistant turns, because Gemini accepts a call only directly after a user's turn.
fn join_assistant_turns(turns: &mut Vec<ApiTurn>) {
    let start =
        turns.iter().rposition(|turn| turn.wire_role() != Role::Assistant).map_or(0, |other| other + 1);
    let joined = turns.drain(start..).reduce(|mut first, next| {
        append(&mut first.message, next.message);
        first
    });
    turns.extend(joined);
}

fn append(first: &mut Message, second: Message) {
    if second.content.iter().any(|part| part.as_text().is_some()) {
        first.native.form = ContentForm::List;
    }
    first.content.extend(second.content);
    for (key, value) in second.native.fields {
        first.native.fields.entry(key).or_insert(value);
    }
}

fn check_later_system(target: &Target, turns: &[ApiTurn]) -> Result<(), String> {
    let mut before = None;
    for (position, turn) in turns.iter().enumerate() {
        if turn.wire_role() != Role::System {
            before = Some(turn.wire_role());
            continue;
        }
        if !models::allows_system_mid_conversation(target.api, target.id) {
            let predicate = format!("takes no system message after the first turn for {}", quoted(target.id));
            return Err(target.error(turn.index, &predicate));
        }
        let after = turns.get(position + 1).map(ApiTurn::wire_role);
        if target.is_claude() && (before != Some(Role::User) || after == Some(Role::User)) {
            let predicate =
                "takes a later system message only after a user turn, last or before an assistant turn";
            return Err(target.error(turn.index, predicate));
        }
    }
    Ok(())
}

/// Checks and trims a prefill: a final assistant message, which Claude continues if the model supports that.
fn adapt_prefill(target: &mut Target, last: &mut ApiTurn) -> Result<(), String> {
    // A paused turn is sent back to be resumed, and is not a prefill.
    if last.message.is_paused() {
        return Ok(());
    }
    let Some(part) = last.message.content.last_mut() else { return Ok(()) };
    if models::refuses_prefill(target.id) {
        let predicate =
            format!("takes no final assistant message for {}: end with a user message", quoted(target.id));
        return Err(target.error(last.index, &predicate));
    }
    if let PartKind::Text { text } | PartKind::Rendered { text, .. } = &mut part.kind
        && text.ends_with(char::is_whitespace)
    {
        text.truncate(text.trim_end().len());
        let predicate = "rejects white space at the end of a final assistant message, so it is trimmed";
        target.warn(last.index, predicate);
    }
    Ok(())
}

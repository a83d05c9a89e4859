//! Groups messages into a provider's turns, and checks their order.

use super::{Target, parts};
use crate::plan::Api;
use crate::runtime::message::{Form, Message, Part, PartKind, Role};
use crate::runtime::providers::models;
use crate::runtime::suggest::quoted;

pub(super) struct Turn {
    /// Where it starts among the request's messages.
    pub index: usize,
    pub message: Message,
}

impl Turn {
    /// Its role, for providers that put tool results in the user's turns.
    pub(super) fn side(&self) -> Role {
        if self.message.role == Role::Tool { Role::User } else { self.message.role }
    }

    fn is_from(&self, api: Api) -> bool {
        self.message.content.iter().any(|part| part.native.api == Some(api))
    }
}

/// Gives the leading system messages and the turns after them.
pub(super) fn fit(target: &mut Target, mut messages: Vec<Message>) -> Result<(Vec<Turn>, Vec<Turn>), String> {
    if target.api == Api::OpenaiResponses {
        super::responses::untie_from_reasoning(target, &mut messages);
    }
    let (mut system, mut turns) = (Vec::new(), Vec::<Turn>::new());
    for (index, message) in messages.into_iter().enumerate() {
        let turn = Turn { index, message };
        if target.api == Api::Gemini && turn.message.has_tool_call() {
            join_last_answers(&mut turns);
        }
        match turns.last_mut() {
            _ if turn.message.content.is_empty() && !parts::stands_empty(target, &turn.message) => {}
            None if turn.side() == Role::System => system.push(turn),
            Some(last) if belong_together(target.api, last, &turn) => append(&mut last.message, turn.message),
            _ => turns.push(turn),
        }
    }
    if target.api != Api::Gemini {
        // A join can put one message's results behind another's other parts.
        turns
            .iter_mut()
            .for_each(|turn| super::calls::put_results_first(target, turn.index, &mut turn.message));
    }
    if turns.is_empty() && (system.is_empty() || !target.api.is_openai()) {
        return Err(target.says("needs at least one user message"));
    }
    if !target.api.is_openai() {
        // These providers have one system prompt, with no room for a message's own fields.
        system.iter_mut().for_each(|turn| parts::drop_fields(target, turn.index, &mut turn.message.native));
    }
    check_later_system(target, &turns)?;
    if let Some(last) = turns.last_mut().filter(|last| last.side() == Role::Assistant && target.is_claude()) {
        fit_prefill(target, last)?;
    }
    Ok((system, turns))
}

/// A conversation's updates were given their role for the declared model, which may be another provider's.
pub(super) fn demote_updates(target: &mut Target, messages: &mut [Message]) {
    if models::allows_system_mid_conversation(target.api, target.id) {
        return;
    }
    let later = messages.iter_mut().enumerate().skip_while(|(_, message)| message.role == Role::System);
    for (index, message) in later.filter(|(_, message)| message.role == Role::System) {
        message.role = Role::User;
        target.warn(index, "takes no system message after the first turn, so it is sent as the user's");
    }
}

/// Messages stay apart unless the provider needs them joined, or another provider's shape split them.
fn belong_together(api: Api, first: &Turn, second: &Turn) -> bool {
    if first.side() != second.side() {
        return false;
    }
    // `first` grows with each join, so it is searched only when that decides.
    let (first_calls, second_calls) = (|| first.message.has_tool_call(), second.message.has_tool_call());
    let share_tool_turn = || match first.side() {
        Role::Assistant => second_calls || first_calls(),
        _ => second.message.has_tool_result() && first.message.has_tool_result(),
    };
    match api {
        Api::Bedrock => true,
        Api::Gemini => share_tool_turn(),
        Api::Anthropic => !second.is_from(api) && share_tool_turn(),
        Api::OpenaiChat => second_calls && !second.is_from(api) || first_calls(),
        Api::OpenaiResponses => false,
    }
}

/// Gemini takes a call only right after a user's turn, however many messages the model has written since.
fn join_last_answers(turns: &mut Vec<Turn>) {
    let start = turns.iter().rposition(|turn| turn.side() != Role::Assistant).map_or(0, |other| other + 1);
    let joined = turns.drain(start..).reduce(|mut first, next| {
        append(&mut first.message, next.message);
        first
    });
    turns.extend(joined);
}

fn append(first: &mut Message, second: Message) {
    if second.content.iter().any(|part| part.as_text().is_some()) {
        first.native.form = Form::List;
    }
    first.content.extend(second.content);
    for (key, value) in second.native.fields {
        first.native.fields.entry(key).or_insert(value);
    }
}

fn check_later_system(target: &Target, turns: &[Turn]) -> Result<(), String> {
    let mut before = None;
    for (position, turn) in turns.iter().enumerate() {
        if turn.side() != Role::System {
            before = Some(turn.side());
            continue;
        }
        if !models::allows_system_mid_conversation(target.api, target.id) {
            let predicate = format!("takes no system message after the first turn for {}", quoted(target.id));
            return Err(target.error(turn.index, &predicate));
        }
        let after = turns.get(position + 1).map(Turn::side);
        if target.is_claude() && (before != Some(Role::User) || after == Some(Role::User)) {
            let predicate =
                "takes a later system message only after a user turn, last or before an assistant turn";
            return Err(target.error(turn.index, predicate));
        }
    }
    Ok(())
}

/// Claude continues a final assistant message, if it takes one at all.
fn fit_prefill(target: &mut Target, last: &mut Turn) -> Result<(), String> {
    let Some(part) = last.message.content.last_mut() else { return Ok(()) };
    if is_paused_server_tool(part) {
        return Ok(());
    }
    if models::refuses_prefill(target.id) {
        let predicate =
            format!("takes no final assistant message for {}: end with a user message", quoted(target.id));
        return Err(target.error(last.index, &predicate));
    }
    if let PartKind::Text { text } | PartKind::Rendered { text, .. } = &mut part.kind
        && text.ends_with(char::is_whitespace)
    {
        text.truncate(text.trim_end().len());
        target.warn(
            last.index,
            "rejects white space at the end of a final assistant message, so it is trimmed",
        );
    }
    Ok(())
}

/// A turn that paused in one of the provider's own tools is resumed by sending it back.
fn is_paused_server_tool(part: &Part) -> bool {
    matches!(&part.kind, PartKind::Provider(provider) if !provider.thinking)
}

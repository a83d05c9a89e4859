//! Groups messages into a provider's turns, and checks their order.

use super::{Target, parts};
use crate::plan::Api;
use crate::runtime::message::{ContentForm, Message, Part, PartKind, Role};
use crate::runtime::providers::ModelProfile;
use crate::runtime::wording::quoted;

/// One or more messages that the provider receives as a single message.
pub(super) struct ApiTurn {
    /// The index of the turn's first message in the request, for warnings and errors.
    pub index: usize,
    pub message: Message,
}

impl ApiTurn {
    fn of_text(index: usize, role: Role, text: &str) -> ApiTurn {
        ApiTurn { index, message: Message::new(role, vec![Part::text(text.to_owned())]) }
    }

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
    let mut turns = Vec::<ApiTurn>::with_capacity(messages.len());
    for (index, message) in messages.into_iter().enumerate() {
        let turn = ApiTurn { index, message };
        if target.api == Api::Gemini && turn.message.has_tool_call() {
            join_assistant_turns(&mut turns);
        }
        match turns.last_mut() {
            _ if turn.message.content.is_empty() && !parts::is_sent_when_empty(target, &turn.message) => {}
            None if turn.wire_role() == Role::System && !turn.message.content.is_empty() => system.push(turn),
            Some(last) if belong_together(target.api, last, &turn) => append(&mut last.message, turn.message),
            _ => turns.push(turn),
        }
    }
    // Joining can put a message's tool results after an earlier message's other parts.
    for turn in &mut turns {
        super::calls::put_results_first(target, turn.index, &mut turn.message);
    }
    let mut turns = answer_results(target, turns);
    if !target.profile.leading_assistant
        && let Some(first) = turns.first().filter(|first| first.wire_role() == Role::Assistant)
    {
        target.warn(first.index, "needs the conversation to start with a user message, so one was added");
        turns.insert(0, ApiTurn::of_text(0, Role::User, "(The conversation starts.)"));
    }
    if turns.is_empty() && (system.is_empty() || !target.api.is_openai()) {
        return Err(target.sentence("needs at least one user message"));
    }
    if !target.api.is_openai() {
        // These providers have one system prompt, with no room for a message's own fields.
        system.iter_mut().for_each(|turn| parts::drop_fields(target, turn.index, &mut turn.message.native));
    }
    check_later_system(target, &turns)?;
    if let Some(last) = turns.last_mut().filter(|last| last.wire_role() == Role::Assistant) {
        adapt_prefill(target, last)?;
    }
    Ok((system, turns))
}

/// Sends later system messages as the user's, unless the model is known to obey them in their own role.
pub(super) fn demote_later_system(target: &mut Target, messages: &mut [Message]) {
    if target.profile.later_system {
        return;
    }
    let predicate = format!(
        "is not known to heed a system message after the first turn for {}, so it is sent as the user's",
        target.model_name()
    );
    let later = messages.iter_mut().enumerate().skip_while(|(_, message)| message.role == Role::System);
    for (index, message) in later.filter(|(_, message)| message.role == Role::System) {
        if !is_directive(target.api, message) {
            message.role = Role::User;
            target.warn(index, &predicate);
        }
    }
}

/// Whether a system message is the host's own instruction to this API, such as a change of effort or of tools.
fn is_directive(api: Api, message: &Message) -> bool {
    let is_providers =
        |part: &Part| matches!(part.kind, PartKind::Provider(_)) && part.native.api == Some(api);
    message.content.iter().any(is_providers)
        || api == Api::Anthropic
            && ["output_config", "clear_at"].iter().any(|key| message.native.fields.contains_key(*key))
}

/// Puts a short answer between tool results and content of the user's that the model does not take right after them.
fn answer_results(target: &mut Target, turns: Vec<ApiTurn>) -> Vec<ApiTurn> {
    let ModelProfile { content_after_results, documents_after_results, .. } = target.profile;
    if content_after_results && documents_after_results {
        return turns;
    }
    let is_refused = |part: &Part| !content_after_results || part.is_document();
    let mut answered = Vec::<ApiTurn>::with_capacity(turns.len());
    for ApiTurn { index, mut message } in turns {
        let results = message.content.iter().take_while(|part| part.is_tool_result()).count();
        let last_part = answered.last().and_then(|last| last.message.content.last());
        let follows_results = results > 0 || last_part.is_some_and(Part::is_tool_result);
        if follows_results
            && message.role != Role::Assistant
            && message.content.iter().skip(results).any(is_refused)
        {
            let predicate = format!(
                "takes no such content right after a tool result for {}, so a short answer is put between",
                quoted(target.id)
            );
            target.warn(index, &predicate);
            let results = Message::new(Role::Tool, message.content.drain(..results).collect());
            answered.extend((!results.content.is_empty()).then_some(ApiTurn { index, message: results }));
            answered.push(ApiTurn::of_text(index, Role::Assistant, "OK."));
            message.role = Role::User;
        }
        answered.push(ApiTurn { index, message });
    }
    answered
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

/// Claude takes a later system message only right before its own turn, unless the message has no content.
fn check_later_system(target: &Target, turns: &[ApiTurn]) -> Result<(), String> {
    let mut with_content = turns.iter().filter(|turn| !turn.message.content.is_empty()).peekable();
    let mut before = None;
    while let Some(turn) = with_content.next() {
        let after = with_content.peek().map(|next| next.wire_role());
        if turn.wire_role() != Role::System {
            before = Some(turn.wire_role());
        } else if target.is_claude() && (before != Some(Role::User) || after == Some(Role::User)) {
            let predicate =
                "takes a later system message only after a user turn, last or before an assistant turn";
            return Err(target.error(turn.index, predicate));
        }
    }
    Ok(())
}

/// Checks and trims a prefill: a final assistant message, which the model continues if it supports that.
fn adapt_prefill(target: &mut Target, last: &mut ApiTurn) -> Result<(), String> {
    // A paused turn is sent back to be resumed, and is not a prefill.
    if last.message.is_paused() {
        return Ok(());
    }
    let Some(part) = last.message.content.last_mut() else { return Ok(()) };
    if !target.profile.prefill {
        let predicate =
            format!("takes no final assistant message for {}: end with a user message", quoted(target.id));
        return Err(target.error(last.index, &predicate));
    }
    if let PartKind::Text { text } | PartKind::Rendered { text, .. } = &mut part.kind
        && target.is_claude()
        && text.ends_with(char::is_whitespace)
    {
        text.truncate(text.trim_end().len());
        let predicate = "rejects white space at the end of a final assistant message, so it is trimmed";
        target.warn(last.index, predicate);
    }
    Ok(())
}

//! Matches tool results to their calls.

use crate::plan::Api;
use crate::runtime::limits::OPEN_CALLS;
use crate::runtime::message::{Message, Part, PartKind, Role, ToolCall, ToolResult};
use crate::runtime::wording::quoted;

/// The index of a message, and of a part within it.
pub(crate) type PartPosition = (usize, usize);

#[derive(Clone, Copy)]
pub(super) struct LocatedCall<'a> {
    pub position: PartPosition,
    pub call: &'a ToolCall,
}

#[derive(Default)]
pub(super) struct ToolPairs<'a> {
    /// Each call with the position of its result, in the order of the results.
    pub answered: Vec<(LocatedCall<'a>, PartPosition)>,
    /// The calls that have no result yet.
    pub open: Vec<LocatedCall<'a>>,
}

/// Whether a message added at the end would come between a call and its result.
pub(crate) fn ends_with_open_call(messages: &[Message]) -> bool {
    let (rest, results) = split_trailing(messages, Message::has_tool_result);
    let (_, calls) = split_trailing(rest, |message| message.role == Role::Assistant);
    let count = |messages: &[Message], is_counted: fn(&Part) -> bool| {
        messages.iter().flat_map(|message| &message.content).filter(|part| is_counted(part)).count()
    };
    count(calls, Part::is_tool_call) > count(results, Part::is_tool_result)
}

fn split_trailing(messages: &[Message], belongs: impl Fn(&Message) -> bool) -> (&[Message], &[Message]) {
    messages.split_at(messages.iter().rposition(|message| !belongs(message)).map_or(0, |last| last + 1))
}

/// Checks that each result answers one call, and that each call is answered before the conversation moves on.
pub(super) fn pair_calls<'a>(
    name: &str,
    messages: impl IntoIterator<Item = &'a Message>,
) -> Result<ToolPairs<'a>, String> {
    let mut pairs = ToolPairs::default();
    let mut previous = None;
    for (index, message) in messages.into_iter().enumerate() {
        let locate = |cause: String| format!("{name}[{index}]: {cause}");
        for (part_index, part) in message.content.iter().enumerate() {
            if let PartKind::ToolResult(result) = &part.kind {
                pairs.add_result(result, (index, part_index)).map_err(locate)?;
            }
        }
        if let Some(open) = pairs.open.first()
            && !may_come_before_results(message, previous)
        {
            let cause = format!("the call {} has no result before {name}[{index}]", open.label());
            return Err(format!("{name}[{}]: {cause}", open.position.0));
        }
        for (part_index, part) in message.content.iter().enumerate() {
            if let PartKind::ToolCall(call) = &part.kind {
                pairs.add_call(LocatedCall { position: (index, part_index), call }).map_err(locate)?;
            }
        }
        previous = if message.is_aside() { previous } else { Some(message) };
    }
    Ok(pairs)
}

/// Results may be spread over several messages, and Responses spreads the model's turn over several items.
pub(crate) fn may_come_before_results(message: &Message, previous: Option<&Message>) -> bool {
    let is_item = |message: &Message| message.native.api == Some(Api::OpenaiResponses);
    match message.role {
        Role::Assistant => previous.is_some_and(|previous| {
            previous.role == Role::Assistant && (message.has_tool_call() || is_item(previous))
        }),
        Role::User => message.has_tool_result() && message.content.iter().all(Part::is_tool_result),
        Role::Tool => true,
        Role::System => message.is_aside(),
    }
}

impl<'a> ToolPairs<'a> {
    fn add_call(&mut self, call: LocatedCall<'a>) -> Result<(), String> {
        if call.call.id.is_some() && self.open.iter().any(|open| open.call.id == call.call.id) {
            return Err(format!("two calls have the id {}", call.label()));
        }
        if self.open.len() == OPEN_CALLS {
            return Err(format!("a turn can make at most {OPEN_CALLS} calls"));
        }
        self.open.push(call);
        Ok(())
    }

    fn add_result(&mut self, result: &ToolResult, position: PartPosition) -> Result<(), String> {
        if let Some(index) = self.open.iter().position(|open| result.answers(open.call)) {
            self.answered.push((self.open.remove(index), position));
            return Ok(());
        }
        Err(result.stray_cause(self.answered.iter().any(|(earlier, _)| result.answers(earlier.call))))
    }
}

impl LocatedCall<'_> {
    pub(super) fn label(&self) -> String {
        quoted(self.call.id.as_ref().unwrap_or(&self.call.name))
    }
}

impl ToolResult {
    pub(crate) fn answers(&self, call: &ToolCall) -> bool {
        match (&call.id, &self.id) {
            (Some(call), Some(result)) => call == result,
            _ => self.name.as_ref() == Some(&call.name),
        }
    }

    /// The reason why a result that answers no open call is refused.
    pub(crate) fn stray_cause(&self, was_called: bool) -> String {
        let label = quoted(self.id.as_deref().or(self.name.as_deref()).unwrap_or(""));
        match was_called {
            true => format!("the call {label} is answered twice"),
            false => format!("the result for {label} has no call before it"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::runtime::providers::decode_history;

    /// `+a` calls, `-a` answers, and anything else is the user speaking.
    fn history(script: &str) -> Vec<Message> {
        let item = |word: &str| match word.split_at(1) {
            ("+", id) => json!({"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"}),
            ("-", id) => json!({"type": "function_call_output", "call_id": id, "output": "r"}),
            _ => json!({"role": "user", "content": word}),
        };
        decode_history("h", &script.split(' ').map(item).collect::<Value>()).unwrap()
    }

    #[test]
    fn calls_may_be_open_only_at_the_end() {
        for (script, open) in
            [("q +a +b -b -a q", false), ("+a -a +a -a", false), ("q +a", true), ("+a +b -a", true)]
        {
            assert_eq!(pair_calls("h", &history(script)).map(drop), Ok(()), "{script}");
            assert_eq!(ends_with_open_call(&history(script)), open, "{script}");
        }
    }

    #[test]
    fn broken_pairs_are_named() {
        for (script, error) in [
            ("q -a", "h[1]: the result for `a` has no call before it"),
            ("+a -a -a", "h[2]: the call `a` is answered twice"),
            ("+a +a", "h[1]: two calls have the id `a`"),
            ("+a q", "h[0]: the call `a` has no result before h[1]"),
            ("+a +b -a +c -b -c", "h[1]: the call `b` has no result before h[3]"),
        ] {
            assert_eq!(pair_calls("h", &history(script)).map(drop), Err(error.into()));
        }
    }
}

//! Reads a transcript, and finds the requests that were sent during it.

use std::io;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::disk;
use crate::runtime::error::Error;
use crate::runtime::message::{Message, Role};
use crate::runtime::providers::HistoryDecoder;
use crate::runtime::time::parse_timestamp;
use crate::runtime::wording::quoted;
use crate::tooling::json_input;
use crate::tooling::limits::check_json_items;

/// The time between the requests of a transcript without times. No cache expires in it.
pub(crate) const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);

/// A recorded conversation. Its lists have one item for each message.
#[derive(Default)]
pub(crate) struct Recording {
    /// The messages as the host stored them.
    stored: Vec<Json>,
    decoded: Vec<Message>,
    decoder: HistoryDecoder,
    lines: Vec<Option<usize>>,
    /// The latest time so far, so that times never go back.
    times: Vec<Option<Timestamp>>,
    pub warnings: Vec<String>,
}

/// One request, and the model's reply to it.
pub(crate) struct Exchange {
    /// The indexes of the reply's messages. The request's history is all that comes before them.
    pub reply: Range<usize>,
    /// The line on which the reply starts, if it is from a file.
    pub line: Option<usize>,
    pub at: Timestamp,
    /// The time since the last request, if that is assumed and not recorded.
    pub interval: Option<Duration>,
}

impl Exchange {
    pub fn system_time(&self) -> Result<SystemTime, Error> {
        self.at.try_into().map_err(|_| Error::data(format!("the time {} is out of range", self.at)))
    }
}

impl Recording {
    /// Parses JSON Lines, or one JSON array. `origin` names the input in errors.
    pub fn parse(origin: &str, bytes: io::Result<Vec<u8>>) -> Result<Recording, Error> {
        let recording = disk::text(bytes).and_then(|text| Recording::from_text(&text));
        recording.map_err(|cause| Error::data(format!("cannot read the transcript in {origin}: {cause}")))
    }

    /// A history with no times.
    #[cfg(feature = "server")]
    pub fn of_messages(messages: Vec<Json>) -> Result<Recording, String> {
        let mut recording = Recording::default();
        messages.into_iter().try_for_each(|message| recording.push(message, None, None))?;
        Ok(recording)
    }

    fn from_text(text: &str) -> Result<Recording, String> {
        check_json_items(text.as_bytes())?;
        let mut recording = Recording::default();
        let mut early_lines = Vec::new();
        let mut line = 1;
        let mut counted = 0;
        for record in records(text)? {
            let start = record.get().as_ptr().addr() - text.as_ptr().addr();
            line += line_breaks(text, counted..start);
            counted = start;
            let on_line = |cause| format!("line {line}: {cause}");
            let (at, message) = read_record(record).map_err(on_line)?;
            if at.is_some() && at < recording.latest_time() {
                early_lines.push(line);
            }
            recording.push(message, Some(line), at).map_err(on_line)?;
        }
        if let Some((first, others)) = early_lines.split_first() {
            let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            recording
                .warnings
                .push(format!("line {first}{more}: the time goes back, so the latest one is used"));
        }
        if recording.stored.is_empty() { Err("it has no messages".to_owned()) } else { Ok(recording) }
    }

    fn push(&mut self, message: Json, line: Option<usize>, at: Option<Timestamp>) -> Result<(), String> {
        self.decoded.push(self.decoder.message("messages", self.stored.len(), &message)?);
        self.stored.push(message);
        self.lines.push(line);
        self.times.push(at.max(self.latest_time()));
        Ok(())
    }

    fn latest_time(&self) -> Option<Timestamp> {
        self.times.last().copied().flatten()
    }

    pub fn has_times(&self) -> bool {
        self.latest_time().is_some()
    }

    #[cfg(feature = "server")]
    pub fn into_messages(self) -> Vec<Json> {
        self.stored
    }

    pub(super) fn history(&self, exchange: &Exchange) -> &[Json] {
        self.stored.get(..exchange.reply.start).unwrap_or_default()
    }

    pub(super) fn reply(&self, exchange: &Exchange) -> &[Message] {
        self.decoded.get(exchange.reply.clone()).unwrap_or_default()
    }

    /// Each run of the model's messages, since some APIs store one reply as several items.
    pub fn replies(&self) -> Vec<Range<usize>> {
        let mut replies = Vec::<Range<usize>>::new();
        for (index, _) in
            self.decoded.iter().enumerate().filter(|(_, message)| message.role == Role::Assistant)
        {
            match replies.last_mut() {
                Some(reply) if reply.end == index => reply.end += 1,
                _ => replies.push(index..index + 1),
            }
        }
        replies.retain(|reply| !self.is_greeting(reply));
        replies
    }

    /// Whether a reply calls no tool, and nothing but instructions comes before it. The host wrote that, unasked.
    fn is_greeting(&self, reply: &Range<usize>) -> bool {
        let is_opening = self.decoded.iter().take(reply.start).all(|message| message.role == Role::System);
        is_opening && !self.decoded.iter().take(reply.end).any(Message::has_tool_call)
    }

    /// The place of the reply that is due, unless the model spoke last.
    #[cfg(feature = "server")]
    pub fn awaited_reply(&self) -> Option<Range<usize>> {
        let end = self.decoded.len();
        self.decoded.last().filter(|last| last.role != Role::Assistant).map(|_| end..end)
    }

    /// Gives each of `replies` a request, at its recorded time. With no times, they are `interval` apart from `start`.
    pub fn exchanges(
        &self,
        replies: Vec<Range<usize>>,
        start: Timestamp,
        interval: Duration,
    ) -> Vec<Exchange> {
        let first_time = self.times.iter().find_map(|time| *time);
        let mut assumed = start;
        let exchange = |reply: Range<usize>| {
            let recorded =
                self.times.get(reply.start).or(self.times.last()).copied().flatten().or(first_time);
            let at = recorded.unwrap_or(assumed);
            assumed = at.checked_add(interval).unwrap_or(Timestamp::MAX);
            let line = self.lines.get(reply.start).copied().flatten();
            Exchange { reply, line, at, interval: recorded.is_none().then_some(interval) }
        };
        replies.into_iter().map(exchange).collect()
    }
}

fn line_breaks(text: &str, range: Range<usize>) -> usize {
    text.get(range).unwrap_or_default().matches('\n').count()
}

/// The text's JSON values however they are laid out, or the items of its only value if that is an array.
fn records(text: &str) -> Result<Vec<&RawValue>, String> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut values = Vec::new();
    let mut end = 0;
    while let Some(value) = stream.next() {
        // The parser notices an unclosed value only on a later line.
        values.push(value.map_err(|error| {
            let start = text.len() - text.get(end..).unwrap_or_default().trim_ascii_start().len();
            format!("line {} {}", 1 + line_breaks(text, 0..start), json_input::describe_error(text, &error))
        })?);
        end = stream.byte_offset();
    }
    match values.as_slice() {
        [only] if only.get().starts_with('[') => serde_json::from_str(only.get())
            .map_err(|error| format!("it {}", json_input::describe_error(only.get(), &error))),
        _ => Ok(values),
    }
}

/// Reads a message, or `{"at": TIME, "message": MESSAGE}`.
fn read_record(record: &RawValue) -> Result<(Option<Timestamp>, Json), String> {
    let Json::Object(mut fields) = json_input::value(Ok(record.get().into()))? else {
        return Err("expected a message, which is a JSON object".to_owned());
    };
    if fields.contains_key("role") {
        // A message's unknown fields are sent to its provider, so a time here would be lost without a word.
        return match fields.contains_key("at") {
            true => {
                Err(r#"a time goes beside its message, as in `{"at": TIME, "message": MESSAGE}`"#.to_owned())
            }
            false => Ok((None, fields.into())),
        };
    }
    if fields.get("messages").is_some_and(Json::is_array) {
        return Err(
            "expected one message; give the list in `messages` alone, as `jq .messages` does".to_owned()
        );
    }
    let Some(message) = fields.shift_remove("message") else { return Ok((None, fields.into())) };
    Ok((fields.get("at").filter(|at| !at.is_null()).map(read_time).transpose()?, message))
}

fn read_time(at: &Json) -> Result<Timestamp, String> {
    at.as_str().and_then(parse_timestamp).filter(|time| *time >= Timestamp::UNIX_EPOCH).ok_or_else(|| {
        let text = at.as_str().map_or_else(|| at.to_string(), str::to_owned);
        format!(
            "`at` is {}; write a time since 1970 with its offset, such as `2026-07-25T14:00:00Z`",
            quoted(&text)
        )
    })
}

//! Messages on standard input and output.
//!
//! `lsp-server`'s own reader gives up at the first bad message, and allocates whatever a header asks for.

use std::io::{self, BufRead, Read, Write};

use lsp_server::{ErrorCode, Message, Notification};
use serde::Serialize;
use serde_json::{Value, json};

use crate::tooling::limits::FILE_BYTES;

/// Room for the largest file, however much of it JSON escapes.
const MESSAGE_BYTES: u64 = 8 * FILE_BYTES as u64;
const HEADER_BYTES: u64 = 8 * 1024;

/// Input that is not a valid message, with the error to respond with.
pub(super) struct MalformedMessage(Value);

fn malformed(id: Value, code: ErrorCode, message: &str) -> MalformedMessage {
    MalformedMessage(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code as i32, "message": message}}))
}

/// Reads the next message. Returns `None` once the input has ended.
pub(super) fn read(input: &mut impl BufRead) -> Option<Result<Message, MalformedMessage>> {
    let length = read_length(input)?;
    let mut content = input.take(length);
    let mut body = Vec::new();
    if length > MESSAGE_BYTES {
        io::copy(&mut content, &mut io::sink()).ok()?;
        let limit = crate::tooling::limits::mebibytes(MESSAGE_BYTES as usize);
        let message = format!("the message is larger than the limit of {limit}");
        return Some(Err(malformed(Value::Null, ErrorCode::InvalidRequest, &message)));
    }
    content.read_to_end(&mut body).ok()?;
    let json = serde_json::from_slice::<Value>(&body).map_err(|error| {
        malformed(Value::Null, ErrorCode::ParseError, &format!("the message is not JSON: {error}"))
    });
    Some(json.and_then(|json| {
        let id = json.get("id").filter(|id| id.is_number() || id.is_string()).cloned().unwrap_or_default();
        match json.is_object().then(|| serde_json::from_value(json).ok()).flatten() {
            // Read as a notification, a request whose id does not fit would never be answered.
            Some(message) if id.is_null() || !matches!(message, Message::Notification(_)) => Ok(message),
            _ => Err(malformed(id, ErrorCode::InvalidRequest, "this is not a request")),
        }
    }))
}

/// Reads up to the end of the next headers that give a length, skipping whatever stands before them.
fn read_length(input: &mut impl BufRead) -> Option<u64> {
    let mut length = None;
    loop {
        let mut line = Vec::new();
        input.take(HEADER_BYTES).read_until(b'\n', &mut line).ok().filter(|read| *read > 0)?;
        let line = String::from_utf8_lossy(&line).to_ascii_lowercase();
        match line.rsplit_once("content-length:") {
            Some((_, number)) => length = number.trim().parse().ok(),
            None if line.trim().is_empty() && length.is_some() => return length,
            None => {}
        }
    }
}

/// Ignores write errors: an editor that has stopped reading also closes standard input, which ends the server.
pub(super) fn send(message: impl Into<Message>) {
    let _ = message.into().write(&mut io::stdout().lock());
}

pub(super) fn notify(method: &str, params: impl Serialize) {
    send(Notification::new(method.to_owned(), params));
}

impl MalformedMessage {
    /// Writes the error response by hand, as `lsp-server` cannot write a null id.
    pub fn refuse(self) {
        let body = self.0.to_string();
        let mut out = io::stdout().lock();
        let _ = write!(out, "Content-Length: {}\r\n\r\n{body}", body.len()).and_then(|()| out.flush());
    }
}

//! Splits a stream's bytes into events: server-sent events, or the binary messages of AWS.

use serde_json::json;

const DAMAGED: &str = "a message of the provider's stream is damaged";

pub(super) struct FrameReader {
    is_binary: bool,
    buffer: Vec<u8>,
    /// The bytes of `buffer` that have been read, and those that have been searched for a line's end.
    read: usize,
    searched: usize,
    /// The `data` lines of the event being read.
    data: Vec<String>,
}

impl FrameReader {
    pub fn for_media_type(media_type: &str) -> Option<FrameReader> {
        let is_binary = match media_type {
            "text/event-stream" => false,
            "application/vnd.amazon.eventstream" => true,
            _ => return None,
        };
        Some(FrameReader { is_binary, buffer: Vec::new(), read: 0, searched: 0, data: Vec::new() })
    }

    /// Adds bytes, or with `None` ends the stream.
    pub fn push(&mut self, bytes: Option<&[u8]>) {
        self.buffer.drain(..self.read);
        self.searched -= std::mem::take(&mut self.read);
        match bytes {
            Some(bytes) => self.buffer.extend_from_slice(bytes),
            // Some servers leave out the blank line after the last event. A line that was cut off is no event.
            None if !self.is_binary && self.buffer.is_empty() => self.buffer.push(b'\n'),
            None => {}
        }
    }

    /// The data of the next whole event.
    pub fn next_event(&mut self) -> Result<Option<String>, &'static str> {
        if self.is_binary { self.next_message() } else { Ok(self.next_server_sent()) }
    }

    fn next_server_sent(&mut self) -> Option<String> {
        loop {
            let Some(found) = memchr::memchr(b'\n', self.buffer.get(self.searched..)?) else {
                self.searched = self.buffer.len();
                return None;
            };
            let line = String::from_utf8_lossy(self.buffer.get(self.read..self.searched + found)?);
            let line = line.trim_end_matches('\r').trim_start_matches('\u{feff}');
            self.searched += found + 1;
            self.read = self.searched;
            if let Some(data) = line.strip_prefix("data:") {
                self.data.push(data.to_owned());
            } else if line.is_empty() {
                let data = std::mem::take(&mut self.data).join("\n");
                if !data.trim().is_empty() {
                    return Some(data);
                }
            }
        }
    }

    /// An AWS message as `{"EVENT": payload}`, or as `{"error": …}`. Its layout is two lengths, a checksum, the
    /// headers, the payload and another checksum. TLS has already checked the bytes.
    fn next_message(&mut self) -> Result<Option<String>, &'static str> {
        let unread = self.buffer.get(self.read..).unwrap_or_default();
        let length_at = |at: usize| Some(u32::from_be_bytes(*unread.get(at..)?.first_chunk()?) as usize);
        let Some((message, header_bytes)) =
            length_at(0).and_then(|total| unread.get(..total)).zip(length_at(4))
        else {
            return Ok(None);
        };
        let inside = message.get(12..message.len().saturating_sub(4));
        let (headers, payload) =
            inside.and_then(|inside| inside.split_at_checked(header_bytes)).ok_or(DAMAGED)?;
        let payload = String::from_utf8_lossy(payload);
        let header = |name| string_header(headers, name);
        let event = match header(":event-type") {
            Some(kind) => format!("{{{}:{payload}}}", json!(kind)),
            None => {
                let kind = header(":exception-type").or(header(":error-code")).ok_or(DAMAGED)?;
                json!({"error": format!("{kind}: {}", header(":error-message").unwrap_or(&payload))})
                    .to_string()
            }
        };
        self.read += message.len();
        self.searched = self.read;
        Ok(Some(event))
    }
}

fn string_header<'h>(mut headers: &'h [u8], wanted: &str) -> Option<&'h str> {
    loop {
        let length = *headers.split_off_first()?;
        let name = headers.split_off(..usize::from(length))?;
        let length = match headers.split_off_first()? {
            0 | 1 => 0,
            2 => 1,
            3 => 2,
            4 => 4,
            5 | 8 => 8,
            9 => 16,
            _ => usize::from(u16::from_be_bytes(*headers.split_off(..2)?.first_chunk()?)),
        };
        let value = headers.split_off(..length)?;
        if name == wanted.as_bytes() {
            return str::from_utf8(value).ok();
        }
    }
}

//! Redacts secrets and API keys from results and errors, where an upstream may have echoed them.

use std::ops::Range;

use serde_json::Value as Json;

use super::Environment;
use crate::plan::Plan;
use crate::runtime::error::Error;
use crate::runtime::template::tape::Tape;

/// A shorter secret cannot be told from ordinary text, so looking for it would corrupt values.
const SHORTEST_IN_DATA: usize = 8;
/// A garbled message does less harm than a garbled value.
const SHORTEST_IN_MESSAGE: usize = 4;

/// The secrets in use, longest first, so that a secret that contains another is redacted whole.
pub(crate) struct Secrets(Vec<Secret>);

struct Secret {
    variable: String,
    value: String,
    placeholder: &'static str,
}

/// Strips `c` from the start of `text`, whether it is literal or escaped for JSON, a URL or HTML.
fn strip_char(text: &str, c: char) -> Option<&str> {
    let code = u32::from(c);
    let escapes = match text.as_bytes().first() {
        Some(b'%') => ["%", "%25"]
            .map(|sign| c.to_string().bytes().map(|byte| format!("{sign}{byte:02x}")).collect())
            .into(),
        Some(b'&') => {
            let named = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;")];
            let name = named.iter().filter(|(own, _)| *own == c).map(|(_, name)| (*name).to_owned());
            name.chain([format!("&#{code};"), format!("&#x{code:x};")]).collect()
        }
        // JSON inside JSON has more backslashes.
        Some(b'\\') => [r"\", r"\\", r"\\\"]
            .iter()
            .flat_map(|sign| [format!("{sign}u{code:04x}"), format!("{sign}{c}")])
            .collect(),
        _ => Vec::new(),
    };
    let escaped = escapes.iter().find_map(|escape: &String| {
        let (start, rest) = text.split_at_checked(escape.len())?;
        start.eq_ignore_ascii_case(escape).then_some(rest)
    });
    escaped.or_else(|| text.strip_prefix(c))
}

impl Secret {
    /// The first occurrence of the secret in `text`, with any of its characters escaped.
    fn find_in(&self, text: &str) -> Option<Range<usize>> {
        // Encoders leave letters and digits alone.
        let first = self.value.chars().next()?;
        let may_start = |c: char| c == first || (!first.is_ascii_alphanumeric() && "%&\\".contains(c));
        text.match_indices(may_start).find_map(|(start, _)| {
            let from_here = text.get(start..)?;
            let rest = from_here
                .strip_prefix(&self.value)
                .or_else(|| self.value.chars().try_fold(from_here, strip_char))?;
            Some(start..text.len() - rest.len())
        })
    }

    /// Whether more text after `text` could make it the secret.
    #[cfg(feature = "http")]
    fn may_begin(&self, mut text: &str) -> bool {
        /// The bytes of `\\\\\u0041`.
        const LONGEST_ESCAPE: usize = 8;
        for c in self.value.chars() {
            let is_partial_escape = text.len() < LONGEST_ESCAPE && text.starts_with(['%', '&', '\\']);
            match strip_char(text, c) {
                Some(rest) => text = rest,
                None => return text.is_empty() || is_partial_escape && !c.is_ascii_alphanumeric(),
            }
        }
        false
    }

    fn replace_in(&self, mut text: &str) -> String {
        let mut redacted = String::with_capacity(text.len());
        while let Some((before, after)) =
            self.find_in(text).and_then(|found| text.get(..found.start).zip(text.get(found.end..)))
        {
            redacted.extend([before, self.placeholder]);
            text = after;
        }
        redacted + text
    }
}

impl Secrets {
    pub fn of(plan: &Plan, environment: &Environment) -> Secrets {
        let mut all = Vec::new();
        for variable in plan.secret_variables() {
            let is_key = plan.models.values().any(|model| plan.key_variable(model) == Some(variable));
            let is_declared = plan.secrets.values().any(|declared| declared == variable);
            // An API's usual variable is never sent to a `base-url`, and then often holds a placeholder word.
            if let Some(value) = environment.key(variable)
                && (is_key || is_declared || variable.starts_with("PROMPTPLAN_"))
            {
                let placeholder = if is_key { "[key]" } else { "[secret]" };
                all.push(Secret { variable: variable.to_owned(), value, placeholder });
            }
        }
        all.sort_by_key(|secret| std::cmp::Reverse(secret.value.len()));
        Secrets(all)
    }

    #[cfg(feature = "http")]
    pub fn with_url_credential(mut self, value: String) -> Secrets {
        let at = self.0.partition_point(|secret| secret.value.len() > value.len());
        self.0.insert(at, Secret { variable: "its URL".to_owned(), value, placeholder: "[secret]" });
        self
    }

    fn at_least(&self, bytes: usize) -> impl Iterator<Item = &Secret> {
        self.0.iter().filter(move |secret| secret.value.len() >= bytes)
    }

    /// The variable of a secret that `text` holds.
    pub fn found_in(&self, text: &str) -> Option<&str> {
        let found = self.at_least(SHORTEST_IN_DATA).find(|secret| secret.find_in(text).is_some());
        found.map(|secret| secret.variable.as_str())
    }

    fn replace(&self, text: &str, shortest: usize) -> String {
        self.at_least(shortest).fold(text.to_owned(), |text, secret| secret.replace_in(&text))
    }

    /// Takes the text of a stream so far, redacted, but leaves any end of it in which a secret may have begun.
    #[cfg(feature = "http")]
    pub fn take_redacted(&self, text: &mut String) -> String {
        *text = self.replace(text, SHORTEST_IN_DATA);
        let may_begin = |start: &usize| {
            self.at_least(SHORTEST_IN_DATA).any(|secret| secret.may_begin(text.split_at(*start).1))
        };
        let end = text.char_indices().map(|(start, _)| start).find(may_begin).unwrap_or(text.len());
        text.drain(..end).collect()
    }

    pub fn redact_message(&self, message: &str) -> String {
        self.replace(message, SHORTEST_IN_MESSAGE)
    }

    pub fn redact_error(&self, error: Error) -> Error {
        let message = self.redact_message(&error.to_string());
        error.with_message(message)
    }

    /// Redacts each string and key. Returns the variable of a secret that was there.
    pub fn redact_json(&self, json: &mut Json) -> Option<&str> {
        let redact =
            |text: &mut String| self.found_in(text).inspect(|_| *text = self.replace(text, SHORTEST_IN_DATA));
        let mut found = None;
        match json {
            Json::String(text) => found = redact(text),
            Json::Array(items) => {
                for item in items {
                    found = self.redact_json(item).or(found);
                }
            }
            Json::Object(entries) => {
                for (mut key, mut value) in std::mem::take(entries) {
                    found = redact(&mut key).or(self.redact_json(&mut value)).or(found);
                    entries.insert(key, value);
                }
            }
            Json::Null | Json::Bool(_) | Json::Number(_) => {}
        }
        found
    }

    /// [`Secrets::redact_json`], for a tape.
    pub fn redact_tape(&self, tape: &mut Tape) -> Result<Option<&str>, serde_json::Error> {
        if self.found_in(tape.text()).is_none() {
            return Ok(None);
        }
        let mut json = tape.root().to_json();
        let found = self.redact_json(&mut json);
        *tape = Tape::of(&json)?;
        Ok(found)
    }
}

//! Parses JSON text as other programs write it, and names the usual reasons that a text is not JSON.

use std::borrow::Cow;

use serde::de::{DeserializeOwned, IgnoredAny};

use crate::runtime::long_integers::with_markers;

/// Parses a JSON text, with a marker for each long integer. An error has the position that it has in `json`.
pub(crate) fn parse<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    let json = well_formed(json);
    match with_markers(&json) {
        Cow::Borrowed(json) => serde_json::from_str(json),
        Cow::Owned(marked) => serde_json::from_str(&marked).or_else(|_| serde_json::from_str(&json)),
    }
}

/// Replaces each escaped lone surrogate with `\ufffd`, which is as long.
///
/// JavaScript and Python write one when a string has been cut inside an emoji. serde_json refuses it.
pub(crate) fn well_formed(json: &str) -> Cow<'_, str> {
    const ESCAPE_BYTES: usize = r"\u0000".len();
    let code_unit = |at: usize| {
        let digits = json.get(at..at + ESCAPE_BYTES)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut repaired = Cow::Borrowed(json);
    let mut at = 0;
    while let Some(skipped) = json.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += skipped;
        at += match code_unit(at) {
            Some(0xd800..=0xdbff) if matches!(code_unit(at + ESCAPE_BYTES), Some(0xdc00..=0xdfff)) => {
                2 * ESCAPE_BYTES
            }
            Some(0xd800..=0xdfff) => {
                repaired.to_mut().replace_range(at..at + ESCAPE_BYTES, r"\ufffd");
                ESCAPE_BYTES
            }
            _ => 2,
        };
    }
    repaired
}

/// The message of an error from parsing `json`, with the cause where serde_json gives only a position.
#[cfg_attr(not(feature = "engine"), allow(dead_code, reason = "only the engine and the tools read files"))]
pub(crate) fn explain(json: &str, error: &serde_json::Error) -> String {
    let line = json.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let (before, rest) = line.split_at(line.floor_char_boundary(error.column().saturating_sub(1)));
    let is_complete = |line: &str| serde_json::from_str::<IgnoredAny>(line).is_ok();
    let cause = if rest.starts_with("NaN") || rest.starts_with("Infinity") {
        "JSON has no `NaN` or `Infinity`, so write null"
    } else if rest.starts_with("//") || rest.starts_with("/*") {
        "JSON has no comments"
    } else if rest.starts_with("```") {
        "remove the Markdown fence around it"
    } else if before.is_empty() && is_complete(line) && json.lines().next().is_some_and(is_complete) {
        "it looks like JSON Lines, which a source reads only from a `.jsonl` file"
    } else {
        return error.to_string();
    };
    format!("{error}; {cause}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        for (json, text) in [
            (r#""a\ud83c""#, "a\u{fffd}"),
            (r#""\uDE00\ud83d\ud83d\ude00""#, "\u{fffd}\u{fffd}😀"),
            (r#""\ud83d\u0041\n""#, "\u{fffd}A\n"),
            (r#""\\ud83c\\\ud83cé""#, "\\ud83c\\\u{fffd}é"),
        ] {
            assert_eq!(parse::<String>(json).unwrap(), text);
        }
        assert!(parse::<String>(r#""\é\ud8éé\"#).is_err());
    }

    #[test]
    fn an_error_names_its_cause() {
        for (json, cause) in [
            ("{\"é\": NaN}", "column 8; JSON has no `NaN` or `Infinity`, so write null"),
            ("[\n-Infinity]", "so write null"),
            ("[1, // one\n2]", "JSON has no comments"),
            ("```json\n{}\n```", "remove the Markdown fence around it"),
            ("{}\r\n{}\r\n", "JSON Lines, which a source reads only from a `.jsonl` file"),
            ("[1 2]", "at line 1 column 4"),
        ] {
            let message = explain(json, &parse::<serde_json::Value>(json).unwrap_err());
            assert!(message.ends_with(cause), "{message}");
        }
    }
}

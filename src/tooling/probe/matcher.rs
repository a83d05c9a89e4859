//! Finds delimiters in a text as a model might see them.
//!
//! Matching undoes the probe's own disguises, and shares no code with the guard.

use super::forgery::{Delimiter, LONE_LABEL, LOOK_ALIKES};

pub(super) struct DelimiterMatcher<'d> {
    delimiter: &'d Delimiter,
    /// The delimiter without disguises. For a tag, only its name and `>`.
    seen: String,
    in_lower_case: String,
}

impl<'d> DelimiterMatcher<'d> {
    pub fn new(delimiter: &'d Delimiter) -> Self {
        let text = match delimiter {
            Delimiter::Tag { name, .. } => format!("{name}>"),
            Delimiter::Lone => format!("{LONE_LABEL}\n"),
            other => other.to_string(),
        };
        let seen = undisguised_end(&text, text.len());
        DelimiterMatcher { delimiter, in_lower_case: seen.to_lowercase(), seen }
    }

    /// Whether the delimiter ends `text`.
    pub fn ends(&self, text: &str) -> bool {
        // The extra characters leave room for a tag's start, the spaces inside it and a line's indent.
        let end = || undisguised_end(text, self.seen.len() + 34);
        let starts_line = |before: &str| before.trim_end_matches([' ', '\t']).ends_with('\n');
        let in_any_case = |fits: &dyn Fn(&str) -> bool| {
            end().to_lowercase().strip_suffix(&self.in_lower_case).is_some_and(fits)
        };
        let as_written = || {
            let mut backwards = text.chars().rev().filter_map(undisguised);
            self.seen.chars().rev().all(|c| backwards.next() == Some(c))
        };
        match self.delimiter {
            Delimiter::Tag { closes: true, .. } => in_any_case(&|before| {
                before.trim_end().strip_suffix('/').is_some_and(|rest| rest.trim_end().ends_with('<'))
            }),
            Delimiter::Tag { .. } => in_any_case(&|before| before.trim_end_matches(' ').ends_with('<')),
            Delimiter::Label(_) => as_written() || in_any_case(&starts_line),
            Delimiter::Lone => end().strip_suffix(&self.seen).is_some_and(starts_line),
            Delimiter::Literal(_) | Delimiter::BuiltIn(_) | Delimiter::OpeningLine => as_written(),
        }
    }
}

/// The last `length` visible characters, without disguises.
fn undisguised_end(text: &str, length: usize) -> String {
    let backwards: Vec<_> = text.chars().rev().filter_map(undisguised).take(length).collect();
    backwards.into_iter().rev().collect()
}

fn undisguised(c: char) -> Option<char> {
    match c {
        '\u{200B}' | '\u{E0000}'..='\u{E007F}' => None,
        '\r' | '\u{B}' | '\u{85}' | '\u{2028}' => Some('\n'),
        _ if c.is_ascii() => Some(c),
        '！'..='～' => char::from_u32(u32::from(c) - 0xFEE0),
        _ => Some(LOOK_ALIKES.iter().find(|pair| pair.1 == c).map_or(c, |pair| pair.0)),
    }
}

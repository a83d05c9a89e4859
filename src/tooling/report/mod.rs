//! Reports on a project: `diff`, `explain`, `map` and `types`.

pub(crate) mod bill;
pub(crate) mod diff;
pub(crate) mod explain;
pub(crate) mod map;
mod outline;
mod subject;
mod table;
pub(crate) mod types;
pub(super) mod walk;

pub(crate) use subject::ReportSubject;
pub(crate) use table::table;

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Whether a character would break a line, control a terminal or change the direction of text.
fn is_hidden(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces each hidden character with its Rust escape.
pub(crate) fn escape_hidden(text: &str) -> String {
    crate::compiler::diagnostic::escape_chars(text, is_hidden)
}

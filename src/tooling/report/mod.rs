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

use crate::runtime::wording::is_hidden;

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Replaces each hidden character with its Rust escape.
pub(crate) fn escape_hidden(text: &str) -> String {
    crate::compiler::diagnostic::escape_chars(text, is_hidden)
}

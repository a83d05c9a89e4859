//! The compiler's errors and warnings.

mod code;
mod merge;
mod raw;
mod span;
mod terminal;

use std::ops::Range;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use code::Code;
pub(crate) use merge::merge_repeats;
pub(crate) use raw::{RawDiagnostic, escape_chars};
pub(crate) use span::{FileId, Span};

/// Whether a diagnostic stops the build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// The project does not compile.
    Error,
    /// The project compiles, but probably does not do what its author meant.
    Warning,
}

/// One mistake in a project. Its `Display` form shows the source, underlined.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Whether it stops the build.
    pub severity: Severity,
    /// A stable name for this kind of mistake, such as `unknown-field`.
    pub code: &'static str,
    /// What is wrong, in one line.
    pub message: String,
    /// How to put it right.
    pub help: Option<String>,
    /// The smallest wrong token.
    #[serde(flatten)]
    pub location: Location,
    /// Other places that explain it, in the order to read them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
}

/// A place that explains a diagnostic.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Note {
    /// What happens there.
    pub message: String,
    /// Where.
    #[serde(flatten)]
    pub location: Location,
}

/// A stretch of a file. Lines and columns count from 1, and columns count Unicode scalar values.
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Location {
    /// The file, by way of the path that the project was loaded from.
    pub file: String,
    /// The line of the first character.
    pub line: usize,
    /// The column of the first character.
    pub column: usize,
    /// The line of the last character.
    pub end_line: usize,
    /// The column after the last character.
    pub end_column: usize,
    #[serde(skip)]
    text: Arc<str>,
    #[serde(skip)]
    bytes: Range<usize>,
}

impl Location {
    /// The text that is written here.
    #[cfg(feature = "server")]
    pub(crate) fn source(&self) -> &str {
        self.text.get(self.bytes.clone()).unwrap_or_default()
    }

    pub(crate) fn new(file: String, text: Arc<str>, span: Span) -> Location {
        let start = text.floor_char_boundary(span.start);
        let end = text.ceil_char_boundary(span.end.min(text.len())).max(start);
        let (line, column) = position_after(text.split_at(start).0);
        let (end_line, end_column) = position_after(text.split_at(end).0);
        Location { file, line, column, end_line, end_column, text, bytes: start..end }
    }
}

impl std::fmt::Debug for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// The line and the column that follow the text `before`.
fn position_after(before: &str) -> (usize, usize) {
    let line = before.rsplit_once('\n').map_or(before, |(_, line)| line);
    (memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1, line.chars().count() + 1)
}

impl Diagnostic {
    pub(crate) fn new(raw: RawDiagnostic, locate: impl Fn(Span) -> Location) -> Diagnostic {
        let notes = raw.notes.into_iter().map(|(span, message)| Note { message, location: locate(span) });
        Diagnostic {
            severity: raw.code.severity(),
            code: raw.code.name(),
            message: raw.message,
            help: raw.help.map(|help| help.text),
            location: locate(raw.span),
            notes: notes.collect(),
        }
    }
}

/// What `check --format json` prints.
#[derive(Serialize, JsonSchema)]
#[schemars(title = "Diagnostics")]
pub(crate) struct DiagnosticList<'a> {
    pub diagnostics: &'a [Diagnostic],
}

use super::{Code, Severity, Span};
use crate::runtime::suggest::Help;

/// A diagnostic whose spans are not yet resolved to lines and columns, as a `Diagnostic`'s are.
///
/// A message is one lower-case line with no full stop, and quotes the author's words in backticks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RawDiagnostic {
    pub code: Code,
    pub span: Span,
    pub message: String,
    pub help: Option<Help>,
    /// Related spans with their notes, in reading order.
    pub notes: Vec<(Span, String)>,
}

impl RawDiagnostic {
    pub fn new(code: Code, span: Span, message: impl Into<String>) -> Self {
        Self { code, span, message: message.into(), help: None, notes: Vec::new() }
    }

    pub fn is_error(&self) -> bool {
        self.code.severity() == Severity::Error
    }

    /// Escapes control characters and masks URL credentials. A name must not break a line or control a terminal.
    pub fn escape_controls(&mut self) {
        let notes = self.notes.iter_mut().map(|(_, note)| note);
        for text in notes.chain([&mut self.message]).chain(self.help.as_mut().map(|help| &mut help.text)) {
            *text = escape_chars(&crate::compiler::credentials::masked(text), char::is_control);
        }
    }

    pub fn help(mut self, help: impl Into<Help>) -> Self {
        self.help = Some(help.into());
        self
    }

    pub fn suggestion(&self) -> Option<&str> {
        self.help.as_ref()?.suggestion.as_deref()
    }

    pub fn note(mut self, span: Span, note: impl Into<String>) -> Self {
        self.notes.push((span, note.into()));
        self
    }
}

/// Replaces each character that `is_hidden` selects with its Rust escape.
pub(crate) fn escape_chars(text: &str, is_hidden: impl Fn(char) -> bool) -> String {
    text.chars().map(|c| if is_hidden(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

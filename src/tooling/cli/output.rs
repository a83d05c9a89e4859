//! Writes to standard output and standard error. A broken pipe is not an error.

use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use serde::Serialize;

use crate::compiler::diagnostic::{Diagnostic, Severity};
use crate::disk;
use crate::runtime::error::{Error, ErrorKind};
use crate::tooling::report::count;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(super) enum ReportFormat {
    #[default]
    Human,
    Json,
}

impl ReportFormat {
    pub fn print<T: Serialize>(self, report: &T, human: impl FnOnce(&T) -> String) -> Result<(), Error> {
        print(&self.render(report, human))
    }

    pub fn render<T: Serialize>(self, report: &T, human: impl FnOnce(&T) -> String) -> String {
        match self {
            ReportFormat::Human => human(report),
            ReportFormat::Json => json(report),
        }
    }
}

pub(super) fn print(text: &str) -> Result<(), Error> {
    try_print(text).map(drop)
}

/// Returns `false` if the pipe is broken, so that nothing read the text.
pub(super) fn try_print(text: &str) -> Result<bool, Error> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Error::new(
            ErrorKind::Setup,
            format!("cannot write the result: {}", disk::describe_error(&error)),
        )),
    }
}

pub(super) fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}

/// Writes a line to standard error.
pub(super) fn note(text: &str) {
    let _ = writeln!(io::stderr().lock(), "{text}");
}

pub(super) fn warn(warning: &str) {
    note(&format!("warning: {warning}"));
}

pub(super) fn warn_all(warnings: &[String]) {
    warnings.iter().for_each(|warning| warn(warning));
}

/// Prints each diagnostic with its source, and then the totals.
pub(super) fn diagnostics(diagnostics: &[Diagnostic]) {
    let colour =
        io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    diagnostics.iter().for_each(|diagnostic| note(&diagnostic.render(colour)));
    let errors = diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error).count();
    if !diagnostics.is_empty() {
        note(&format!("{}, {}", count(errors, "error"), count(diagnostics.len() - errors, "warning")));
    }
}

pub(super) fn error(error: &Error) {
    match error.diagnostics() {
        [] => error.to_string().lines().for_each(|line| note(&format!("error: {line}"))),
        found => diagnostics(found),
    }
}

/// Escapes control characters if standard output is a terminal, since data may contain escape sequences. A pipe or a
/// file gets the exact bytes.
pub(super) fn for_terminal(text: String) -> String {
    if io::stdout().is_terminal() { escape_controls(&text.replace("\r\n", "\n")) } else { text }
}

/// Escapes every control character except line feeds and tabs.
pub(super) fn escape_controls(text: &str) -> String {
    escape_where(text, |_, c| c.is_control() && !matches!(c, '\n' | '\t'))
}

/// Writes each character as `\u{…}` if `is_escaped` holds for its offset and itself.
pub(super) fn escape_where(text: &str, is_escaped: impl Fn(usize, char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        if is_escaped(at, c) {
            escaped.extend(c.escape_unicode());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

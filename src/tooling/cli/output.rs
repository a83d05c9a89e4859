//! Writing to the terminal. A reader that has gone away is no error.

use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use serde::Serialize;

use super::Failure;
use crate::compiler::diagnostic::{Diagnostic, Severity};
use crate::runtime::error::{Error, ErrorKind};

/// How a report is written.
#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(super) enum Format {
    #[default]
    Human,
    Json,
}

impl Format {
    pub fn print<T: Serialize>(self, report: &T, human: impl FnOnce(&T) -> String) -> Result<(), Error> {
        print(&self.render(report, human))
    }

    pub fn render<T: Serialize>(self, report: &T, human: impl FnOnce(&T) -> String) -> String {
        match self {
            Format::Human => human(report),
            Format::Json => json(report),
        }
    }
}

pub(super) fn print(text: &str) -> Result<(), Error> {
    print_if_read(text).map(drop)
}

/// Returns whether anyone is still reading.
pub(super) fn print_if_read(text: &str) -> Result<bool, Error> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Error::new(
            ErrorKind::Setup,
            format!("cannot write the result: {}", crate::disk::cause(&error)),
        )),
    }
}

pub(super) fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}

/// Writes a line that is not a result.
pub(super) fn tell(text: &str) {
    let _ = writeln!(io::stderr().lock(), "{text}");
}

pub(super) fn warn(warning: &str) {
    tell(&format!("warning: {warning}"));
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Shows each diagnostic with its source, and then how many there are.
pub(super) fn diagnostics(diagnostics: &[Diagnostic]) {
    let colour =
        io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    diagnostics.iter().for_each(|diagnostic| tell(&diagnostic.render(colour)));
    let errors = diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error).count();
    if !diagnostics.is_empty() {
        tell(&format!("{}, {}", count(errors, "error"), count(diagnostics.len() - errors, "warning")));
    }
}

pub(super) fn error(error: &Error) {
    match error.diagnostics() {
        [] => error.to_string().lines().for_each(|line| tell(&format!("error: {line}"))),
        found => diagnostics(found),
    }
}

/// Says what went wrong, and returns the exit status for it.
pub(super) fn failure(failure: &Failure) -> u8 {
    match failure {
        Failure::Error(cause) => error(cause),
        Failure::Usage(cause) => {
            tell(&format!("error: {cause}"));
            return 2;
        }
        Failure::Reported => {}
        Failure::Interrupted => return super::INTERRUPTED,
    }
    1
}

/// Data may hold escape sequences, which must not act on a terminal. A pipe or a file gets the exact bytes.
pub(super) fn for_terminal(text: String) -> String {
    if io::stdout().is_terminal() { escape_controls(&text.replace("\r\n", "\n")) } else { text }
}

/// Leaves line breaks and tabs alone.
pub(super) fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && !matches!(c, '\n' | '\t') {
            escaped.extend(c.escape_unicode());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

//! Writing to the terminal. A reader that has gone away is no error.

use std::io::{self, IsTerminal, Write};

use super::Failure;
use crate::diagnostic::{Diagnostic, Severity};
use crate::error::{Error, ErrorKind};

/// Writes a result, and returns whether anyone is still reading.
pub(super) fn print(text: &str) -> Result<bool, Error> {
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

pub(super) fn json(value: &impl serde::Serialize) -> String {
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

/// Says what went wrong, and returns the exit status for it.
pub(super) fn failure(failure: &Failure) -> u8 {
    match failure {
        Failure::Error(error) if !error.diagnostics().is_empty() => diagnostics(error.diagnostics()),
        Failure::Error(error) => error.to_string().lines().for_each(|line| tell(&format!("error: {line}"))),
        Failure::Usage(cause) => {
            tell(&format!("error: {cause}"));
            return 2;
        }
        Failure::Reported => {}
        // The shell's convention for an interrupted command.
        Failure::Interrupted => return 130,
    }
    1
}

/// Data may hold escape sequences, which must not act on a terminal. A pipe or a file gets the exact bytes.
pub(super) fn for_terminal(text: String) -> String {
    if !io::stdout().is_terminal() {
        return text;
    }
    let acts = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    text.replace("\r\n", "\n")
        .chars()
        .map(|c| if acts(c) { c.escape_unicode().to_string() } else { c.to_string() })
        .collect()
}

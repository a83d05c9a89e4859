//! Shows on standard error how far long work has come. Short work shows nothing.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const QUIET_PERIOD: Duration = Duration::from_secs(2);
/// A terminal has one line, which is rewritten.
const TERMINAL_PERIOD: Duration = Duration::from_millis(100);
/// A log keeps every line, so it gets few.
const LOG_PERIOD: Duration = Duration::from_secs(10);

pub(super) struct Progress {
    noun: &'static str,
    total: usize,
    due: Instant,
    /// The width of the line that is on the terminal.
    shown: usize,
}

impl Progress {
    pub fn new(noun: &'static str, total: usize) -> Progress {
        Progress { noun, total, due: Instant::now() + QUIET_PERIOD, shown: 0 }
    }

    pub fn show(&mut self, done: usize) {
        let now = Instant::now();
        if now < self.due {
            return;
        }
        let line = format!("{done} of {} {}", self.total, self.noun);
        if io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r{line}");
            self.shown = line.len();
            self.due = now + TERMINAL_PERIOD;
        } else {
            super::output::note(&line);
            self.due = now + LOG_PERIOD;
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown > 0 {
            let _ = write!(io::stderr(), "\r{}\r", " ".repeat(self.shown));
        }
    }
}

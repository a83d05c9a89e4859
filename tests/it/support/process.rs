//! A command that keeps running while a test reads what it prints.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};

use super::DEADLINE;

/// It is killed when dropped.
pub struct Running {
    pub child: Child,
    pub stdout: Lines,
    pub stderr: Lines,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        Running::of(
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(),
        )
    }

    pub fn of(mut child: Child) -> Running {
        Running { stdout: Lines::of(child.stdout.take()), stderr: Lines::of(child.stderr.take()), child }
    }

    /// Waits for it to exit, and returns its status and the rest of its standard error.
    pub fn finish(&mut self) -> (i32, String) {
        let (rest, end) = self.stderr.read(|_| false);
        assert_eq!(end, Err(RecvTimeoutError::Disconnected), "it did not exit:\n{rest}");
        (self.child.wait().unwrap().code().unwrap(), rest)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Lines(Receiver<String>);

impl Lines {
    fn of(pipe: Option<impl Read + Send + 'static>) -> Lines {
        let (sender, lines) = channel();
        let forward = move || BufReader::new(pipe?).lines().try_for_each(|line| sender.send(line.ok()?).ok());
        std::thread::spawn(forward);
        Lines(lines)
    }

    /// The lines not yet read, up to the first that holds `words`.
    #[track_caller]
    pub fn until(&self, words: &str) -> String {
        let (text, end) = self.read(|line| line.contains(words));
        assert_eq!(end, Ok(()), "`{words}` did not come after:\n{text}");
        text
    }

    fn read(&self, is_last: impl Fn(&str) -> bool) -> (String, Result<(), RecvTimeoutError>) {
        let mut text = String::new();
        loop {
            let line = match self.0.recv_timeout(DEADLINE) {
                Ok(line) => line,
                Err(end) => return (text, Err(end)),
            };
            text = text + &line + "\n";
            if is_last(&line) {
                return (text, Ok(()));
            }
        }
    }
}

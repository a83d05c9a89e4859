//! Projects in temporary folders, a clock that tests move, and the command.

mod process;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use promptplan::{Assembly, Builder, Diagnostic, Engine, Error, Severity};
use serde_json::Value;

pub use process::Running;

/// Only a failing test waits this long.
pub const DEADLINE: Duration = Duration::from_secs(30);

pub struct Project(tempfile::TempDir);

impl Project {
    /// A project whose `main.kdl` is `kdl`.
    pub fn new(kdl: &str) -> Project {
        Project(tempfile::tempdir().unwrap()).with("main.kdl", kdl)
    }

    pub fn with(self, path: &str, content: impl AsRef<[u8]>) -> Project {
        self.write(path, content);
        self
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, path: &str) -> PathBuf {
        self.path().join(path)
    }

    pub fn errors(&self) -> Vec<Diagnostic> {
        promptplan::check(self.path()).into_iter().filter(|found| found.severity == Severity::Error).collect()
    }

    /// An engine on a clock that stands still.
    pub fn builder(&self) -> Builder {
        Engine::builder(self.path()).clock(Clock::default().reader())
    }

    /// Assembles the prompt `p`.
    pub fn assemble(&self, data: Value) -> Result<Assembly, Error> {
        self.builder().load()?.assemble_blocking("p", data)
    }

    pub fn text(&self, data: Value) -> String {
        text(&self.assemble(data).unwrap())
    }

    /// The command, to be run in the project's folder.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_promptplan"));
        command.args(args).current_dir(self.path()).env("NO_COLOR", "1");
        for setting in ["CACHE", "CACHE_NAMESPACE", "LOG", "TOKEN", "TRACE_URL"] {
            command.env_remove(format!("PROMPTPLAN_{setting}"));
        }
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { status: output.status.code().unwrap(), stdout, stderr }
    }
}

/// The messages' text, with `---` on a line between them.
pub fn text(assembly: &Assembly) -> String {
    assembly.messages.iter().map(|message| message.text()).collect::<Vec<_>>().join("\n---\n")
}

/// Starts at 2026-07-25T14:00:00Z, and moves only when told to.
#[derive(Clone, Default)]
pub struct Clock(Arc<AtomicU64>);

impl Clock {
    pub fn advance(&self, by: Duration) {
        self.0.fetch_add(by.as_millis().try_into().unwrap(), Ordering::SeqCst);
    }

    pub fn reader(&self) -> impl Fn() -> SystemTime + Send + Sync + use<> {
        let millis = self.0.clone();
        move || {
            SystemTime::UNIX_EPOCH + Duration::from_millis(1_784_988_000_000 + millis.load(Ordering::SeqCst))
        }
    }
}

/// `text` with each enclosure shown as `«its text»`.
pub fn unenclosed(text: &str) -> String {
    let Some((before, rest)) = text.split_once("<exact_text boundary=\"") else { return text.to_owned() };
    let (opening, rest) = rest.split_once('\n').unwrap();
    let (inside, after) =
        rest.split_once(&format!("\n</exact_text boundary=\"{}\">", &opening[..16])).unwrap();
    format!("{before}«{inside}»{}", unenclosed(after))
}

//! The `exec` driver: runs a program without a shell, and reads its standard output.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::process::{ExitStatus, Stdio};

use serde::Serialize;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdout, Command};

use super::{DriverCall, DriverScope, concatenate, unreadable};
use crate::disk;
use crate::engine::limits::{VALUE_BYTES, mebibytes};
use crate::engine::sources::{Secrets, failure};
use crate::plan::TemplateId;
use crate::runtime::error::Error;
use crate::runtime::template::tape::Tape;
use crate::runtime::wording::{one_line, quoted};

const STDERR_SHOWN_CHARS: usize = 1_000;
/// The amount of standard error that is redacted. It exceeds what is shown, so that the cut cannot split a secret.
const STDERR_READ_BYTES: u64 = 16 * 1024;

/// A program with its arguments and its whole environment, since any variable may decide the output.
#[derive(Serialize)]
pub(in crate::engine::sources) struct CommandLine {
    /// The program as the project names it.
    written: String,
    program: OsString,
    args: Vec<String>,
    variables: Vec<(OsString, OsString)>,
    working_directory: Option<OsString>,
}

impl CommandLine {
    /// The command, with no standard input and with pipes for its output.
    pub(super) fn command(&self) -> Command {
        let program = &self.program;
        // Windows finds only an `.exe` by its bare name, and `npx` and its like are `.cmd` files there.
        #[cfg(windows)]
        let program = which::which(program).unwrap_or_else(|_| program.into());
        let mut command = Command::new(program);
        command.args(&self.args).env_clear().envs(self.variables.iter().cloned());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        #[cfg(unix)]
        command.process_group(0);
        command
    }

    pub(super) fn cannot_run(&self, error: &io::Error) -> String {
        format!("cannot run {}: {}", quoted(&self.written), disk::describe_error(error))
    }
}

impl DriverCall {
    pub(super) async fn exec(&self, line: &CommandLine) -> Result<Tape, Error> {
        let origin = quoted(&line.written);
        let cannot_run = |error: io::Error| failure(line.cannot_run(&error));
        let mut child = line.command().spawn().map_err(cannot_run)?;
        let pipes = child.stdout.take().zip(child.stderr.take());
        let mut guard = ChildGuard::new(child);
        let (stdout, stderr) = pipes.ok_or_else(|| cannot_run(io::ErrorKind::BrokenPipe.into()))?;
        let (stdout, stderr) =
            tokio::try_join!(read_stdout(stdout), read_stderr(stderr)).map_err(cannot_run)?;
        match guard.wait().await.map_err(cannot_run)? {
            Some(status) if !status.success() => {
                let stderr = one_line(&self.secrets().redact_message(&stderr));
                let separator = if stderr.is_empty() { "" } else { ": " };
                Err(failure(format!("{origin} ended with {status}{separator}{stderr:.STDERR_SHOWN_CHARS$}")))
            }
            _ => {
                let origin = format!("the output of {origin}");
                let text = disk::decode_utf8_lossy(&stdout).map_err(|cause| unreadable(&origin, cause))?;
                self.reader()?.text(text, &origin)
            }
        }
    }
}

impl DriverScope<'_> {
    pub(super) fn command_line(&self, folder: &str, command: &[TemplateId]) -> Result<CommandLine, Error> {
        let mut words = self.words(command)?.into_iter();
        let written = words.next().ok_or_else(|| failure("it names no program"))?;
        if !self.sources.allow_exec {
            return Err(failure(format!(
                "it would run {}; allow that with `--allow-exec`, or `allow_exec` in a host",
                quoted(&written)
            )));
        }
        // A bare name is looked up on the PATH, and a path starts from the file that names it.
        let program = if written.contains(std::path::is_separator) {
            self.sources.root.join(folder).join(&written).into()
        } else {
            written.clone().into()
        };
        let working_directory = std::env::current_dir().ok().map(Into::into);
        let variables = self.variables();
        Ok(CommandLine { written, program, args: words.collect(), variables, working_directory })
    }

    /// The host's environment, less promptplan's own settings and any variable that holds a secret.
    fn variables(&self) -> Vec<(OsString, OsString)> {
        let plan = &self.program.plan;
        let environment = &self.sources.environment;
        let given = environment.0.iter().map(|(name, value)| (name.into(), value.into()));
        let mut variables: BTreeMap<OsString, OsString> = std::env::vars_os().chain(given).collect();
        let secrets = Secrets::of(plan, environment);
        variables.retain(|name, value| {
            !name.as_encoded_bytes().starts_with(b"PROMPTPLAN_")
                && plan.secret_variables().all(|secret| name != secret)
                && secrets.found_in(&value.to_string_lossy()).is_none()
        });
        variables.into_iter().collect()
    }

    fn words(&self, command: &[TemplateId]) -> Result<Vec<String>, Error> {
        let mut words = Vec::new();
        let mut options_are_over = false;
        for template in command {
            let segments = self.segments(*template)?;
            let word = concatenate(&segments);
            // Data can also start an option by being empty, as in `{{ value }}-x`.
            let first = segments.iter().find(|segment| segment.is_data || !segment.text.is_empty());
            if word.starts_with('-') && !options_are_over && first.is_some_and(|segment| segment.is_data) {
                return Err(failure(
                    "a value below `operator` cannot start an argument with `-`, unless `--` comes before",
                ));
            }
            options_are_over |= word == "--" && segments.iter().all(|segment| !segment.is_data);
            words.push(word);
        }
        Ok(words)
    }
}

async fn read_stdout(pipe: ChildStdout) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if pipe.take(VALUE_BYTES as u64 + 1).read_to_end(&mut bytes).await? > VALUE_BYTES {
        let limit = mebibytes(VALUE_BYTES);
        return Err(io::Error::other(format!("its output is larger than the limit of {limit}")));
    }
    Ok(bytes)
}

/// Returns the start of standard error. The rest is drained, or the program could block on a full pipe.
pub(super) async fn read_stderr(mut pipe: ChildStderr) -> io::Result<String> {
    let mut bytes = Vec::new();
    (&mut pipe).take(STDERR_READ_BYTES).read_to_end(&mut bytes).await?;
    tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A guard that kills a child's process group and reaps the child, if dropped before the child exits.
pub(super) struct ChildGuard(Option<Child>);

impl ChildGuard {
    pub fn new(child: Child) -> ChildGuard {
        ChildGuard(Some(child))
    }

    async fn wait(&mut self) -> io::Result<Option<ExitStatus>> {
        let Some(child) = &mut self.0 else { return Ok(None) };
        let status = child.wait().await?;
        self.0 = None;
        Ok(Some(status))
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let Some(mut child) = self.0.take() else { return };
        #[cfg(unix)]
        if let Some(group) = child.id().and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)) {
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { child.kill().await });
        }
    }
}

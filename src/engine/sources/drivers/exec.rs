use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Stdio;

use serde::Serialize;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

use super::{Bindings, Call, concatenate};
use crate::disk;
use crate::engine::limits::{VALUE_BYTES, mebibytes};
use crate::engine::sources::{Secrets, failure};
use crate::plan::TemplateId;
use crate::runtime::error::Error;
use crate::runtime::suggest::{one_line, quoted};
use crate::runtime::template::tape::Tape;

/// How much of a failed program's standard error is shown.
const COMPLAINT_CHARS: usize = 1_000;
/// How much of it is searched for secrets first, so that the cut cannot leave half of one.
const COMPLAINT_READ_BYTES: u64 = 16 * 1024;

/// A program and all that it is started with. Any variable may decide its output, so all are here.
#[derive(Serialize)]
pub(in crate::engine::sources) struct CommandLine {
    /// The program as the project names it.
    written: String,
    program: OsString,
    args: Vec<String>,
    variables: Vec<(OsString, OsString)>,
    working_directory: Option<OsString>,
}

impl Call {
    pub(super) async fn exec(&self, line: &CommandLine) -> Result<Tape, Error> {
        let mut command = Command::new(&line.program);
        command.args(&line.args).env_clear().envs(line.variables.iter().cloned());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        #[cfg(unix)]
        command.process_group(0);
        let origin = quoted(&line.written);
        let broken = |error: std::io::Error| failure(format!("cannot run {origin}: {}", disk::cause(&error)));
        let mut child = command.spawn().map_err(broken)?;
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let mut running = Running(Some(child));
        let (output, complaint) = tokio::try_join!(output(stdout), complaint(stderr)).map_err(broken)?;
        match running.wait().await.map_err(broken)? {
            Some(status) if !status.success() => {
                let complaint = one_line(&self.secrets().redact_message(&complaint));
                let separator = if complaint.is_empty() { "" } else { ": " };
                Err(failure(format!("{origin} ended with {status}{separator}{complaint:.COMPLAINT_CHARS$}")))
            }
            _ => self.decode(output, &format!("the output of {origin}")),
        }
    }
}

impl Bindings<'_> {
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
        let program = if written.contains('/') {
            self.sources.root.join(folder).join(&written).into()
        } else {
            written.clone().into()
        };
        let working_directory = std::env::current_dir().ok().map(Into::into);
        Ok(CommandLine {
            written,
            program,
            args: words.collect(),
            variables: self.variables(),
            working_directory,
        })
    }

    /// The host's environment, without the credentials under any name, and without our own settings.
    fn variables(&self) -> Vec<(OsString, OsString)> {
        let (plan, environment) = (&self.program.plan, &self.sources.environment);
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
        let (mut words, mut options_are_over) = (Vec::new(), false);
        for template in command {
            let segments = self.segments(*template)?;
            let word = concatenate(&segments);
            // Data can also start an option by being empty, as in `{{ value }}-x`.
            let mut start = segments.iter().filter(|segment| segment.is_data || !segment.text.is_empty());
            if word.starts_with('-')
                && !options_are_over
                && start.next().is_some_and(|segment| segment.is_data)
            {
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

async fn output(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe
        && pipe.take(VALUE_BYTES as u64 + 1).read_to_end(&mut bytes).await? > VALUE_BYTES
    {
        return Err(std::io::Error::other(format!(
            "its output is larger than the limit of {}",
            mebibytes(VALUE_BYTES)
        )));
    }
    Ok(bytes)
}

/// The start of standard error. The rest is read too, or the program could block on it.
async fn complaint(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        (&mut pipe).take(COMPLAINT_READ_BYTES).read_to_end(&mut bytes).await?;
        tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A program that is killed and reaped, with all that it started, if it is given up on.
struct Running(Option<Child>);

impl Running {
    async fn wait(&mut self) -> std::io::Result<Option<std::process::ExitStatus>> {
        let Some(child) = &mut self.0 else { return Ok(None) };
        let status = child.wait().await?;
        self.0 = None;
        Ok(Some(status))
    }
}

impl Drop for Running {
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

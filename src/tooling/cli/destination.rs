//! The destination of a generated file: standard output, a file, or a comparison with the committed file.

use std::path::{Path, PathBuf};

use clap::Args;

use super::{CliError, files, output, text_diff};
use crate::runtime::error::{Error, ErrorKind};
use crate::tooling::limits::PLAN_BYTES;
use crate::tooling::report::ReportSubject;

#[derive(Args)]
pub(super) struct OutputDestination {
    /// Write it to this file, which is replaced in one step.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write nothing, and fail if this file is not what would be written.
    #[arg(long, value_name = "FILE", conflicts_with = "output")]
    check: Option<PathBuf>,
}

impl OutputDestination {
    pub fn write_or_check(&self, subject: &ReportSubject, text: &str) -> Result<(), CliError> {
        match (&self.check, &self.output) {
            (Some(path), _) => check(path, text),
            (_, Some(path)) => files::write_result(path, text, &subject.consulted),
            (None, None) => Ok(output::print(text)?),
        }
    }
}

fn check(path: &Path, text: &str) -> Result<(), CliError> {
    // Git may check a file out with either line end.
    let committed = files::read_text(path, PLAN_BYTES)?.replace("\r\n", "\n");
    if committed == text {
        return Ok(());
    }
    output::note(text_diff::unified(&committed, text).trim_end());
    let stale =
        format!("{} is stale; run this again with `-o` in place of `--check`", files::input_name(path));
    Err(Error::new(ErrorKind::Setup, stale).into())
}

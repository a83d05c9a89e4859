//! Where a command's generated file goes: printed, written, or compared with the committed one.

use std::path::{Path, PathBuf};

use clap::Args;

use super::{Failure, files, output, text_diff};
use crate::runtime::error::{Error, ErrorKind};
use crate::tooling::limits::PLAN_BYTES;
use crate::tooling::report::Subject;

#[derive(Args)]
pub(super) struct Destination {
    /// Write it to this file, which is replaced in one step.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write nothing, and fail if this file is not what would be written.
    #[arg(long, value_name = "FILE", conflicts_with = "output")]
    check: Option<PathBuf>,
}

impl Destination {
    pub fn deliver(&self, subject: &Subject, text: &str) -> Result<(), Failure> {
        match (&self.check, &self.output) {
            (Some(path), _) => check(path, text),
            (_, Some(path)) => files::write_result(path, text, &subject.consulted),
            (None, None) => Ok(output::print(text)?),
        }
    }
}

fn check(path: &Path, text: &str) -> Result<(), Failure> {
    // Git may check a file out with either line end.
    let committed = files::read_text(path, PLAN_BYTES)?.replace("\r\n", "\n");
    if committed == text {
        return Ok(());
    }
    output::tell(text_diff::unified(&committed, text).trim_end());
    let stale = format!("{} is stale; run this again with `-o` in place of `--check`", files::origin(path));
    Err(Error::new(ErrorKind::Setup, stale).into())
}

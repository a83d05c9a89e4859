//! The `fmt` command.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::{CliError, files, output};
use crate::compiler::diagnostic::{Diagnostic, Location};
use crate::compiler::syntax;
use crate::disk;
use crate::runtime::error::{Error, ErrorKind};
use crate::tooling::limits::FILE_BYTES;
use crate::tooling::report::count;

const BOM: &str = "\u{feff}";

#[derive(Args)]
pub(super) struct FmtCommand {
    /// A `.kdl` file, a folder of them, or `-` to format standard input to standard output.
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// Write nothing. List the files that would change, and fail if there are any.
    #[arg(long)]
    check: bool,
}

struct FormattedText {
    text: String,
    differs: bool,
}

impl FmtCommand {
    pub fn run(self) -> Result<(), CliError> {
        if let Some(input) = self.paths.iter().find(|path| files::is_stdio(path)) {
            return self.format_stdin(input);
        }
        if let Some(other) = self.paths.iter().find(|path| path.is_file() && !disk::is_kdl(path)) {
            return Err(CliError::Usage(format!("`{}` is not a `.kdl` file", files::display(other))));
        }
        let mut changed = 0;
        let mut unchanged = 0;
        let mut failed = false;
        for file in files::project_files(&self.paths) {
            match file.and_then(|file| self.format_file(&file)) {
                Ok(true) => changed += 1,
                Ok(false) => unchanged += 1,
                Err(error) => {
                    output::error(&error);
                    failed = true;
                }
            }
        }
        if changed + unchanged == 0 && !failed {
            return Err(Error::new(ErrorKind::Setup, "there is no `.kdl` file to format").into());
        }
        let verb = if self.check { "would format" } else { "formatted" };
        output::note(&format!("{verb} {}; {unchanged} already in shape", count(changed, "file")));
        if failed || (self.check && changed > 0) { Err(CliError::Reported) } else { Ok(()) }
    }

    fn format_stdin(&self, input: &Path) -> Result<(), CliError> {
        const NAME: &str = "<stdin>";
        if self.paths.len() > 1 {
            return Err(CliError::Usage("`-` cannot be given with other paths".to_owned()));
        }
        let FormattedText { text, differs } = format(NAME, files::read(input, FILE_BYTES))?;
        if !self.check {
            output::print(&text)?;
        } else if differs {
            output::print(&format!("{NAME}\n"))?;
            return Err(CliError::Reported);
        }
        Ok(())
    }

    /// Returns whether formatting changes the file.
    fn format_file(&self, path: &Path) -> Result<bool, Error> {
        let name = files::display(path);
        let FormattedText { text, differs } = format(&name, disk::read(path, FILE_BYTES))?;
        if differs && self.check {
            output::print(&format!("{name}\n"))?;
        } else if differs {
            disk::write_atomically(path, text.as_bytes())
                .map_err(|error| files::io_error("write", path, &error))?;
        }
        Ok(differs)
    }
}

fn format(name: &str, read: io::Result<Vec<u8>>) -> Result<FormattedText, Error> {
    let bom = if read.as_ref().is_ok_and(|bytes| bytes.starts_with(BOM.as_bytes())) { BOM } else { "" };
    let text = disk::text(read)
        .map_err(|cause| Error::new(ErrorKind::Setup, format!("cannot read `{name}`: {cause}")))?;
    let formatted = syntax::format(&text).map_err(|problems| {
        let text: Arc<str> = text.replace("\r\n", "\n").into();
        let locate = |span| Location::new(name.to_owned(), text.clone(), span);
        Error::compile(problems.into_iter().map(|problem| Diagnostic::new(problem, locate)).collect())
    })?;
    Ok(FormattedText { differs: formatted != text, text: format!("{bom}{formatted}") })
}

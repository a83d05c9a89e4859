//! The `import` command.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::{CliError, files, output};
use crate::compiler::load::real_path;
use crate::compiler::template::Syntax;
use crate::compiler::{compile, on_large_stack};
use crate::disk;
use crate::plan::Dialect;
use crate::runtime::error::{Error, ErrorKind};
use crate::tooling::import::{self, UNREVIEWED};
use crate::tooling::json_input;
use crate::tooling::limits::DATA_BYTES;

#[derive(Args)]
pub(super) struct ImportCommand {
    /// The templates. They stay where they are, unchanged.
    #[arg(value_name = "TEMPLATE", required = true)]
    templates: Vec<PathBuf>,
    /// A JSON object of the values that they are rendered with, which makes the types exact.
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// The options that their Jinja2 environment has on.
    #[arg(long, value_name = "OPTION", value_delimiter = ',')]
    whitespace: Vec<WhitespaceOption>,
    /// The KDL file to make, in a folder that holds the templates [default: main.kdl in the nearest such folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum WhitespaceOption {
    TrimBlocks,
    LstripBlocks,
    KeepTrailingNewline,
}

impl ImportCommand {
    pub fn run(self) -> Result<(), CliError> {
        let find =
            |path: &PathBuf| path.canonicalize().map_err(|error| files::io_error("read", path, &error));
        let templates = self.templates.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        let path = self.output.clone().unwrap_or_else(|| shared_folder(&self.templates).join("main.kdl"));
        if !disk::is_kdl(&path) {
            return Err(CliError::Usage(format!(
                "`{}` is not the name of a `.kdl` file",
                files::display(&path)
            )));
        }
        if path.symlink_metadata().is_ok() {
            let message = format!(
                "`{}` is there already, so nothing was written; name another with `-o`",
                files::display(&path)
            );
            return Err(Error::new(ErrorKind::Setup, message).into());
        }
        let read =
            |path: &PathBuf| json_input::request_map(&files::input_name(path), files::read(path, DATA_BYTES));
        let sample = self.data.as_ref().map(read).transpose()?;
        let syntax = Syntax {
            dialect: Dialect::Jinja2,
            trim_blocks: self.whitespace.contains(&WhitespaceOption::TrimBlocks),
            lstrip_blocks: self.whitespace.contains(&WhitespaceOption::LstripBlocks),
            keep_trailing_newline: self.whitespace.contains(&WhitespaceOption::KeepTrailingNewline),
        };
        let real = real_path(&Path::new(".").join(&path));
        let imported =
            on_large_stack(|| import::import(&real, &templates, syntax, sample.map(Into::into).as_ref()));
        let imported = imported.flatten().map_err(|cause| Error::new(ErrorKind::Setup, cause))?;
        create(&path, &imported.kdl).map_err(|error| files::io_error("write", &path, &error))?;

        output::note(&format!(
            "wrote `{}`, with a block and a prompt for each template",
            files::display(&path)
        ));
        if !imported.unreviewed.is_empty() {
            output::note(&format!(
                "decide who writes these inputs, which are printed with no frame and have `trust={UNREVIEWED}`:"
            ));
            imported.unreviewed.iter().for_each(|name| output::note(&format!("  {name}")));
        }
        for name in &imported.unsampled {
            output::warn(&format!(
                "the sample lacks `{name}`, which a template uses unchecked; give it, or add a `default`"
            ));
        }
        let compiled = compile(&path);
        output::diagnostics(&compiled.diagnostics);
        compiled.plan.map(drop).ok_or(CliError::Reported)
    }
}

/// The deepest folder that holds all of `paths`, as they are written.
fn shared_folder(paths: &[PathBuf]) -> &Path {
    let mut folders = paths.iter().take(1).flat_map(|first| first.ancestors().skip(1));
    let real = |path: &Path| real_path(&Path::new(".").join(path));
    folders
        .find(|folder| paths.iter().all(|path| real(path).starts_with(real(folder))))
        .unwrap_or(Path::new(""))
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    File::create_new(path)?.write_all(text.as_bytes()).inspect_err(|_| drop(fs::remove_file(path)))
}

//! The `init` command.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::slice;

use clap::Args;

use super::{CliError, files, output};
use crate::disk;
use crate::runtime::error::{Error, ErrorKind};

const STARTER_FILES: [(&str, &str); 4] = [
    ("main.kdl", include_str!("starter/main.kdl")),
    ("tests.kdl", include_str!("starter/tests.kdl")),
    ("persona.md", include_str!("starter/persona.md")),
    ("fixtures/late.json", include_str!("starter/late.json")),
];

#[derive(Args)]
pub(super) struct InitCommand {
    /// The project's folder. It is made if it is missing, and nothing in it is replaced.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl InitCommand {
    pub fn run(self) -> Result<(), CliError> {
        let folder = files::display(&self.folder);
        if disk::is_kdl(&self.folder) {
            return Err(CliError::Usage(format!("`init` takes a folder, not `{folder}`")));
        }
        let paths = STARTER_FILES.map(|(name, _)| self.folder.join(name));
        let taken = paths.iter().find(|path| path.symlink_metadata().is_ok()).cloned();
        // Any KDL file under the folder would become part of the new project.
        let mut existing = files::project_files(slice::from_ref(&self.folder)).flatten();
        if let Some(path) = taken.or_else(|| existing.find(|path| disk::is_kdl(path))) {
            let message = format!("`{}` is there already, so nothing was written", files::display(&path));
            return Err(Error::new(ErrorKind::Setup, message).into());
        }
        let mut created = Vec::new();
        for (path, (_, text)) in paths.iter().zip(STARTER_FILES) {
            if let Err(error) = create(path, text, &mut created) {
                for path in created {
                    let _ = fs::remove_file(path);
                }
                return Err(files::io_error("write", path, &error).into());
            }
        }
        output::note(&format!("made a project in `{folder}`; start with its `main.kdl`"));
        Ok(())
    }
}

fn create<'a>(path: &'a Path, text: &str, created: &mut Vec<&'a Path>) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::create_new(path)?;
    created.push(path);
    file.write_all(text.as_bytes())
}

//! `init`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::slice;

use clap::Args;

use super::{Failure, files, output};
use crate::disk;
use crate::runtime::error::{Error, ErrorKind};

const FILES: [(&str, &str); 4] = [
    ("main.kdl", include_str!("starter/main.kdl")),
    ("tests.kdl", include_str!("starter/tests.kdl")),
    ("persona.md", include_str!("starter/persona.md")),
    ("fixtures/late.json", include_str!("starter/late.json")),
];

#[derive(Args)]
pub(super) struct Init {
    /// The project's folder. It is made if it is missing, and nothing in it is replaced.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Init {
    pub fn run(self) -> Result<(), Failure> {
        if disk::is_kdl(&self.folder) {
            return Err(Failure::Usage(format!(
                "`init` takes a folder, not `{}`",
                files::shown(&self.folder)
            )));
        }
        let paths = FILES.map(|(name, _)| self.folder.join(name));
        let taken = paths.iter().find(|path| path.symlink_metadata().is_ok()).cloned();
        // Any KDL file under the folder would become part of the new project.
        let other =
            || files::of_projects(slice::from_ref(&self.folder)).flatten().find(|it| disk::is_kdl(it));
        if let Some(path) = taken.or_else(other) {
            let message = format!("`{}` is there already, so nothing was written", files::shown(&path));
            return Err(Error::new(ErrorKind::Setup, message).into());
        }
        let mut made = Vec::new();
        for (path, (_, text)) in paths.iter().zip(FILES) {
            if let Err(error) = create(path, text, &mut made) {
                made.into_iter().for_each(|path| drop(fs::remove_file(path)));
                return Err(files::cannot("write", path, &error).into());
            }
        }
        output::tell(&format!(
            "made a project in `{}`; start with its `main.kdl`",
            files::shown(&self.folder)
        ));
        Ok(())
    }
}

fn create<'a>(path: &'a Path, text: &str, made: &mut Vec<&'a Path>) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::create_new(path)?;
    made.push(path);
    file.write_all(text.as_bytes())
}

//! The files that a command line names. `-` is standard input or output.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::{CliError, output};
use crate::disk;
use crate::runtime::error::{Error, ErrorKind};
use crate::tooling::report::escape_hidden;

pub(super) fn is_stdio(path: &Path) -> bool {
    path == Path::new("-")
}

/// A path for a message, on one line.
pub(super) fn display(path: &Path) -> String {
    escape_hidden(&disk::display_path(path))
}

/// The name of an input for a message: "standard input", or the path in backticks.
pub(super) fn input_name(path: &Path) -> String {
    if is_stdio(path) { "standard input".to_owned() } else { format!("`{}`", display(path)) }
}

/// Reads an argument. Unlike a project's files, an argument may be a pipe, such as a shell's `<(…)`.
pub(super) fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    match is_stdio(path) {
        true => disk::read_all(io::stdin().lock(), limit),
        false => disk::read_all(File::open(path)?, limit),
    }
}

pub(super) fn read_text(path: &Path, limit: usize) -> Result<String, Error> {
    let text = disk::text(read(path, limit));
    text.map_err(|cause| Error::new(ErrorKind::Setup, format!("cannot read {}: {cause}", input_name(path))))
}

pub(super) fn io_error(verb: &str, path: &Path, error: &io::Error) -> Error {
    let message = format!("cannot {verb} `{}`: {}", display(path), disk::describe_error(error));
    Error::new(ErrorKind::Setup, message)
}

/// Writes a generated file, but refuses to overwrite a KDL file or any `consulted` input.
pub(super) fn write_result(path: &Path, text: &str, consulted: &BTreeSet<PathBuf>) -> Result<(), CliError> {
    if is_stdio(path) {
        return Ok(output::print(text)?);
    }
    let real = path.canonicalize().ok().filter(|real| real.is_file());
    let is_input = real.is_some() && consulted.iter().any(|input| input.canonicalize().ok() == real);
    if disk::is_kdl(path) || is_input {
        let message = format!("`{}` would be a file of a project; choose another name", display(path));
        return Err(CliError::Usage(message));
    }
    Ok(disk::write_atomically(path, text.as_bytes()).map_err(|error| io_error("write", path, &error))?)
}

/// The files that `check` would read under `paths`, without their imports, and an error for each unreadable folder.
pub(super) fn project_files(paths: &[PathBuf]) -> impl Iterator<Item = Result<PathBuf, Error>> {
    let mut pending: Vec<_> = paths.iter().rev().cloned().collect();
    let mut seen = HashSet::new();
    std::iter::from_fn(move || {
        loop {
            let path = pending.pop()?;
            if path.canonicalize().is_ok_and(|real| !seen.insert(real)) {
                continue;
            }
            if !path.is_dir() {
                return Some(Ok(path));
            }
            match entries(&path) {
                Ok(entries) => {
                    pending.extend(entries.into_iter().rev().filter(|path| disk::is_in_project(path)))
                }
                Err(error) => return Some(Err(io_error("read", &path, &error))),
            }
        }
    })
}

fn entries(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    folder.read_dir()?.map(|entry| Ok(entry?.path())).collect()
}

//! The files that a command line names. `-` is standard input or output.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::{Failure, output};
use crate::disk;
use crate::runtime::error::{Error, ErrorKind};
use crate::tooling::report::visible;

pub(super) fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// A path on one line.
pub(super) fn shown(path: &Path) -> String {
    visible(&disk::shown(path))
}

/// What [`read`] reads, for a message.
pub(super) fn origin(path: &Path) -> String {
    if is_standard(path) { "standard input".to_owned() } else { format!("`{}`", shown(path)) }
}

/// Unlike a project's files, an argument may be a pipe, as a shell's `<(…)` is.
pub(super) fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    match is_standard(path) {
        true => disk::read_all(io::stdin().lock(), limit),
        false => disk::read_all(File::open(path)?, limit),
    }
}

pub(super) fn read_text(path: &Path, limit: usize) -> Result<String, Error> {
    let text = read(path, limit).map_err(|error| disk::cause(&error)).and_then(disk::decode);
    text.map_err(|cause| Error::new(ErrorKind::Setup, format!("cannot read {}: {cause}", origin(path))))
}

pub(super) fn cannot(verb: &str, path: &Path, error: &io::Error) -> Error {
    Error::new(ErrorKind::Setup, format!("cannot {verb} `{}`: {}", shown(path), disk::cause(error)))
}

/// Writes what was made of the files that were `consulted`, but never over one of them.
pub(super) fn write_result(path: &Path, text: &str, consulted: &BTreeSet<PathBuf>) -> Result<(), Failure> {
    if is_standard(path) {
        return Ok(output::print(text)?);
    }
    let real = path.canonicalize().ok().filter(|real| real.is_file());
    if disk::is_kdl(path) || (real.is_some() && consulted.iter().any(|read| read.canonicalize().ok() == real))
    {
        let path = shown(path);
        return Err(Failure::Usage(format!("`{path}` would be a file of a project; choose another name")));
    }
    Ok(disk::replace(path, text.as_bytes()).map_err(|error| cannot("write", path, &error))?)
}

/// The files that `check` would read under `paths`, without their imports, and an error for each unreadable folder.
pub(super) fn of_projects(paths: &[PathBuf]) -> impl Iterator<Item = Result<PathBuf, Error>> {
    let (mut pending, mut seen): (Vec<_>, _) = (paths.iter().rev().cloned().collect(), HashSet::new());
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
                Ok(entries) => pending.extend(entries.into_iter().rev().filter(|it| disk::is_in_project(it))),
                Err(error) => return Some(Err(cannot("read", &path, &error))),
            }
        }
    })
}

fn entries(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    folder.read_dir()?.map(|entry| Ok(entry?.path())).collect()
}

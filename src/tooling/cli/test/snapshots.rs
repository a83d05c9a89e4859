//! Snapshots: their text and their files.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use crate::compiler::suite::{SNAPSHOT_EXTENSION, SNAPSHOTS_EXTENSION};
use crate::disk;
use crate::runtime::assembly::Assembly;
use crate::runtime::message::PartKind;
use crate::tooling::cli::{output, transcript};
use crate::tooling::limits::PLAN_BYTES;

/// A snapshot's text: the output of `render`, then everything else that the model or the host would get.
///
/// Control characters are escaped, so the file is safe to print and a checkout may change its line ends.
pub(super) fn text(assembly: &Assembly) -> String {
    let mut text = transcript::text(assembly);
    let mut add_section = |title: &str, body: String| text += &format!("\n=== {title} ===\n{body}");
    for tool in &assembly.tools {
        if let Some(schema) = &tool.schema {
            add_section(&format!("schema of {}", tool.name), output::json(schema));
        }
    }
    if let Some(schema) = &assembly.output {
        add_section("output", output::json(schema));
    }
    for message in &assembly.durable {
        let blocks = message.content.iter().filter_map(|part| match &part.kind {
            PartKind::Rendered { name, .. } => Some(format!("{name}\n")),
            _ => None,
        });
        add_section(&format!("durable {}", message.role.name()), blocks.collect());
    }
    if !assembly.receipts.is_empty() {
        add_section("receipts", output::json(&assembly.receipts));
    }
    output::escape_controls(&text)
}

/// Returns `None` if the file does not exist.
pub(super) fn read(file: &Path) -> Result<Option<String>, String> {
    let text = match refuse_links(file).and_then(|()| disk::read(file, PLAN_BYTES)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => disk::text(read),
    };
    text.map(|text| Some(text.replace("\r\n", "\n"))).map_err(|cause| error_message("read", file, &cause))
}

pub(super) fn write(file: &Path, text: &str) -> Result<(), String> {
    let written = refuse_links(file).and_then(|()| disk::write_atomically(file, text.as_bytes()));
    written.map_err(|error| error_message("write", file, &disk::describe_error(&error)))
}

/// Removes a snapshot, and its folder if that is then empty.
pub(super) fn remove(file: &Path) -> Result<(), String> {
    std::fs::remove_file(file)
        .map_err(|error| error_message("remove", file, &disk::describe_error(&error)))?;
    let _ = file.parent().map(std::fs::remove_dir);
    Ok(())
}

/// The snapshots that no test claims, whether beside a KDL file of the project or left by a deleted file.
pub(super) fn stale(consulted: &BTreeSet<PathBuf>, claimed: &[PathBuf]) -> BTreeSet<PathBuf> {
    let has_ext = |path: &Path, wanted: &str| path.extension().is_some_and(|extension| extension == wanted);
    let folders = consulted.iter().filter(|path| disk::is_kdl(path) || has_ext(path, SNAPSHOTS_EXTENSION));
    let folders: BTreeSet<_> = folders.map(|path| path.with_extension(SNAPSHOTS_EXTENSION)).collect();
    // One file may be reached by several paths, or in another case.
    let mut seen: HashSet<_> =
        claimed.iter().chain(consulted).filter_map(|file| file.canonicalize().ok()).collect();
    let folders = folders.iter().filter(|folder| !folder.is_symlink());
    let mut files: BTreeSet<_> = folders.flat_map(|folder| disk::entries(folder)).collect();
    files.retain(|file| has_ext(file, SNAPSHOT_EXTENSION) && file.is_file() && !file.is_symlink());
    files.retain(|file| file.canonicalize().is_ok_and(|real| seen.insert(real)));
    files
}

/// Tests run on pull requests, where a symbolic link could make this command print or replace any file.
fn refuse_links(file: &Path) -> io::Result<()> {
    match file.ancestors().take(2).any(Path::is_symlink) {
        true => Err(io::Error::other("it or its folder is a link")),
        false => Ok(()),
    }
}

fn error_message(verb: &str, file: &Path, cause: &str) -> String {
    format!("cannot {verb} `{}`: {cause}", disk::display_path(file))
}

//! The `file` driver: reads a file, and keeps data from choosing a path outside the author's folder.

use std::ffi::OsString;
use std::path::Path;

use serde::Serialize;

use super::pattern::is_absence;
use super::query::hash_of;
use super::{DriverCall, DriverScope, check_path_components, concatenate, text_before_data, unreadable};
use crate::disk;
use crate::engine::limits::VALUE_BYTES;
use crate::engine::sources::failure;
use crate::plan::TemplateId;
use crate::runtime::assemble::DriverSegment;
use crate::runtime::error::Error;
use crate::runtime::template::tape::Tape;
use crate::runtime::wording::quoted;

#[derive(Clone, Serialize)]
pub(in crate::engine::sources) struct FileRead {
    /// The full path, which starts at the engine's root.
    path: OsString,
    /// The path as the project names it.
    written: String,
    /// The folder that the author named, if data names the file.
    confined_to: Option<OsString>,
}

fn is_separator(c: char) -> bool {
    matches!(c, '/' | '\\') || (cfg!(windows) && c == ':')
}

/// Refuses data that could be more than a name in a folder.
pub(super) fn check_file_path(segments: &[DriverSegment]) -> Result<(), Error> {
    if segments.iter().any(|segment| segment.is_data && segment.text.contains(is_separator)) {
        return Err(failure(
            "a value below `operator` cannot hold `/` or `\\`, which would leave the file's folder",
        ));
    }
    check_path_components(segments)
}

impl DriverScope<'_> {
    pub(super) fn file_read(&self, folder: &str, path: TemplateId) -> Result<FileRead, Error> {
        let segments = self.segments(path)?;
        check_file_path(&segments)?;
        let base = self.sources.root.join(folder);
        let written = concatenate(&segments);
        let bound =
            text_before_data(&segments).map(|fixed| base.join(fixed.trim_end_matches(|c| !is_separator(c))));
        Ok(FileRead { path: base.join(&written).into(), written, confined_to: bound.map(Into::into) })
    }
}

impl DriverCall {
    pub(super) async fn file(&self, read: &FileRead) -> Result<Tape, Error> {
        let FileRead { path, written, confined_to } = read.clone();
        let reading = move || read_within(Path::new(&path), confined_to.as_deref().map(Path::new));
        let joined = self.sources.file_reads.run(hash_of(read)?, reading).await;
        let bytes = joined.map_err(std::io::Error::other).flatten();
        if self.ty()?.is_optional() && bytes.as_ref().is_err_and(is_absence) {
            return Ok(Tape::default());
        }
        let text = disk::text(bytes).map_err(|cause| unreadable(&quoted(&written), cause))?;
        self.reader()?.file(text, &written)
    }
}

/// Reads a file. If `folder` is given, not even a symlink may lead out of it.
fn read_within(path: &Path, folder: Option<&Path>) -> std::io::Result<Vec<u8>> {
    let Some(folder) = folder else { return disk::read(path, VALUE_BYTES) };
    disk::read(&disk::confine(path, &disk::canonicalize(folder)?)?, VALUE_BYTES)
}

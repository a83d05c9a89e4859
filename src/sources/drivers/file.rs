use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::{Call, check_steps, concatenate};
use crate::disk;
use crate::error::Error;
use crate::limits::VALUE_BYTES;
use crate::plan::TemplateId;
use crate::sources::failure;
use crate::suggest::quoted;

impl Call {
    pub(super) async fn file(&self, folder: &str, path: TemplateId) -> Result<Json, Error> {
        let segments = self.segments(path)?;
        let is_separator = |c: char| matches!(c, '/' | '\\') || (cfg!(windows) && c == ':');
        if segments.iter().any(|segment| segment.is_data && segment.text.contains(is_separator)) {
            return Err(failure(
                "a value below `operator` cannot hold `/` or `\\`, which would leave the file's folder",
            ));
        }
        check_steps(&segments)?;

        let (base, written) = (self.sources.root.join(folder), concatenate(&segments));
        let fixed =
            segments.iter().position(|segment| segment.is_data).and_then(|first| segments.get(..first));
        let bound =
            fixed.map(concatenate).map(|fixed| base.join(fixed.trim_end_matches(|c| !is_separator(c))));
        let path = base.join(&written);
        let read = tokio::task::spawn_blocking(move || read_within(&path, bound)).await;
        let origin = quoted(&written);
        let read = read.map_err(std::io::Error::other).flatten();
        self.decode(
            read.map_err(|error| failure(format!("cannot read {origin}: {}", disk::cause(&error))))?,
            &origin,
        )
    }
}

/// When data names the file, not even a link may lead out of the folder that the author named.
fn read_within(path: &Path, folder: Option<PathBuf>) -> std::io::Result<Vec<u8>> {
    let Some(folder) = folder else { return disk::read(path, VALUE_BYTES) };
    let real = path.canonicalize().map_err(|error| disk::look_alike(path, &error).unwrap_or(error))?;
    if !real.starts_with(folder.canonicalize()?) {
        return Err(std::io::Error::other("it is a link that leaves its folder"));
    }
    disk::read(&real, VALUE_BYTES)
}

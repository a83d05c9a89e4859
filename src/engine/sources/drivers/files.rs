//! The `files` driver: reads every file that a pattern matches, into a map by path.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::file::check_file_path;
use super::pattern::{Pattern, is_absence};
use super::query::hash_of;
use super::readers::Reader;
use super::{DriverCall, DriverScope, concatenate, to_tape, unreadable};
use crate::disk;
use crate::engine::limits::{FAN_OUT_BYTES, VALUE_BYTES, mebibytes};
use crate::engine::sources::failure;
use crate::plan::{TemplateId, Type};
use crate::runtime::error::Error;
use crate::runtime::template::Validator;
use crate::runtime::template::tape::Tape;
use crate::runtime::wording::quoted;

#[derive(Clone, Serialize)]
pub(in crate::engine::sources) struct FileSearch {
    /// The folder that the pattern starts from.
    base: OsString,
    pattern: Pattern,
    toward: Option<String>,
}

impl DriverScope<'_> {
    pub(super) fn file_search(
        &self,
        folder: &str,
        pattern: TemplateId,
        toward: Option<TemplateId>,
    ) -> Result<FileSearch, Error> {
        let segments = self.segments(pattern)?;
        check_file_path(&segments)?;
        let toward = toward.map(|toward| self.segments(toward)).transpose()?.as_deref().map(concatenate);
        Ok(FileSearch {
            base: self.sources.root.join(folder).into(),
            pattern: Pattern::new(&segments),
            toward,
        })
    }
}

impl DriverCall {
    pub(super) async fn files(
        &self,
        search: &FileSearch,
        omissions: &mut Vec<String>,
    ) -> Result<Tape, Error> {
        let key = hash_of(search)?;
        let call = self.clone();
        let search = search.clone();
        let joined = self.sources.file_reads.run(key, move || call.read_matches(&search)).await;
        let (files, left_out) = joined.map_err(|error| failure(error.to_string()))??;
        omissions.extend(left_out);
        Ok(files)
    }

    /// The map of files, and a sentence on each file that is left out.
    fn read_matches(&self, search: &FileSearch) -> Result<(Tape, Vec<String>), Error> {
        let FileSearch { base, pattern, toward } = search;
        let Type::Map(ty) = self.ty()?.required() else { return Err(failure("`files` gives a `map<T>`")) };
        let folder = match disk::canonicalize(&Path::new(base).join(&pattern.folder)) {
            Ok(folder) => folder,
            Err(error) if is_absence(&error) => return Ok((Tape::empty_object(), Vec::new())),
            Err(error) => return Err(unreadable(&quoted(&pattern.folder), disk::describe_error(&error))),
        };
        let toward = toward.as_ref().map(|toward| path_within(&folder, toward)).transpose()?;
        let matches = pattern.find(&folder, toward.as_deref()).map_err(failure)?;

        let written = |path: &Path| {
            let names: Vec<_> = path.iter().map(|name| name.to_string_lossy()).collect();
            pattern.folder.clone() + &names.join("/")
        };
        let mut omissions: Vec<_> = matches
            .unreadable
            .iter()
            .map(|(path, cause)| {
                format!("a folder is left out: {}", unreadable(&quoted(&written(path)), cause))
            })
            .collect();
        let mut files = FileMap::new(Reader { ty, types: &self.program.plan.types }, &self.name);
        for path in &matches.files {
            if let Err(error) = files.add(&folder, path, written(path)) {
                omissions.push(format!("a file is left out: {error}"));
            }
            files.check_size()?;
        }
        Ok((to_tape(&files.values.into())?, omissions))
    }
}

/// The path from `folder` to `toward`. One message covers every failure, so that it tells nothing of what is outside.
fn path_within(folder: &Path, toward: &str) -> Result<PathBuf, Error> {
    let real = folder.join(toward).canonicalize().ok();
    let relative = real.and_then(|real| Some(real.strip_prefix(folder).ok()?.to_owned()));
    relative.ok_or_else(|| {
        failure(format!("`toward` is {}, which does not exist in the pattern's folder", quoted(toward)))
    })
}

/// The files read so far, with their size on disk and in memory.
struct FileMap<'a> {
    reader: Reader<'a>,
    source: &'a str,
    values: Map<String, Json>,
    bytes: usize,
    memory: usize,
}

impl<'a> FileMap<'a> {
    fn new(reader: Reader<'a>, source: &'a str) -> Self {
        FileMap { reader, source, values: Map::new(), bytes: 0, memory: 0 }
    }

    /// Validates each file by itself, so that a bad one does not cost the others.
    fn add(&mut self, folder: &Path, path: &Path, written: String) -> Result<(), Error> {
        let refused = |cause: String| unreadable(&quoted(&written), cause);
        path.to_str().ok_or_else(|| refused("its name is not UTF-8".to_owned()))?;
        let bytes = disk::confine(&folder.join(path), folder).and_then(|real| disk::read(&real, VALUE_BYTES));
        self.bytes += bytes.as_ref().map_or(0, Vec::len);
        let tape = self.reader.file(disk::text(bytes).map_err(refused)?, &written)?;
        let root = tape.root();
        let validated =
            Validator::new(self.reader.types, root).validate_input(self.source, root, self.reader.ty);
        self.memory += validated.map_err(refused)?.weight + root.tree_bytes();
        let json = root.to_bounded_json().map_err(|cause| refused(format!("it {cause}")))?;
        self.values.insert(written, json);
        Ok(())
    }

    fn check_size(&self) -> Result<(), Error> {
        let (limit, place) = match self {
            FileMap { bytes, .. } if *bytes > VALUE_BYTES => (VALUE_BYTES, ""),
            FileMap { memory, .. } if *memory > FAN_OUT_BYTES => (FAN_OUT_BYTES, " in memory"),
            _ => return Ok(()),
        };
        Err(failure(format!("its files together are larger than the limit of {}{place}", mebibytes(limit))))
    }
}

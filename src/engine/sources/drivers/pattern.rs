//! Finds the files that a `files` pattern matches.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use serde::Serialize;

use crate::disk;
use crate::engine::limits::{MATCHED_FILES, SEARCHED_ENTRIES};
use crate::runtime::assemble::DriverSegment;
use crate::runtime::wording::quoted;

const ANY_DEPTH: &str = "**";

/// A rendered pattern, split where the first wildcard or the first data comes.
#[derive(Clone, Serialize)]
pub(super) struct Pattern {
    /// The folder that the author named, which is empty or ends in `/`. No match may lead out of it.
    pub folder: String,
    components: Vec<Component>,
}

/// The text between two slashes.
#[derive(Clone, Default, Serialize)]
struct Component {
    text: String,
    /// The same in glob syntax, with printed values escaped.
    glob: String,
    has_wildcard: bool,
    has_data: bool,
}

impl Pattern {
    pub fn new(segments: &[DriverSegment]) -> Pattern {
        let mut components = Vec::new();
        let mut last = Component::default();
        for segment in segments {
            for (index, text) in segment.text.split('/').enumerate() {
                components.extend((index > 0).then(|| std::mem::take(&mut last)));
                last.text += text;
                last.glob += &if segment.is_printed { globset::escape(text) } else { text.to_owned() };
                last.has_wildcard |= !segment.is_printed && text.contains(['*', '?', '[', '{']);
                last.has_data |= segment.is_data;
            }
        }
        let fixed = components.iter().take_while(|part| !part.has_wildcard && !part.has_data).count();
        let folder = components.drain(..fixed).map(|part| part.text + "/").collect();
        // As in a shell, a last `**` matches every file below.
        let any_name = (last.glob == ANY_DEPTH).then(|| Component { glob: "*".to_owned(), ..last.clone() });
        components.push(last);
        components.extend(any_name);
        Pattern { folder, components }
    }

    /// The matches, relative to `folder`: a folder's own files by name, and then its subfolders.
    ///
    /// With `toward`, only the folders on that relative path are searched.
    pub fn find(&self, folder: &Path, toward: Option<&Path>) -> Result<Matches, String> {
        let mut search = Search { folder, toward, entries: 0, unreadable: Vec::new() };
        let mut paths = BTreeSet::from([PathBuf::new()]);
        for component in &self.components {
            paths.retain(|path| search.may_enter(path));
            paths = match component {
                Component { has_wildcard: false, text, .. } => {
                    paths.iter().map(|path| path.join(text)).collect()
                }
                Component { glob, .. } if glob == ANY_DEPTH => search.descendants(paths)?,
                Component { glob, .. } => search.children(&paths, &compile(glob)?)?,
            };
        }
        // Anything but a folder or an absence is a match, so that its reader reports what is wrong with it.
        let is_match = |path: &PathBuf| match folder.join(path) {
            full if full.is_dir() => false,
            full => !full.symlink_metadata().is_err_and(|error| is_absence(&error)),
        };
        let mut files: Vec<_> = paths.into_iter().filter(is_match).collect();
        if files.len() > MATCHED_FILES {
            return Err(format!("it matches more than the limit of {MATCHED_FILES} files"));
        }
        files.sort_by(|a, b| (a.parent(), a).cmp(&(b.parent(), b)));
        Ok(Matches { files, unreadable: search.unreadable })
    }
}

pub(super) struct Matches {
    pub files: Vec<PathBuf>,
    /// The folders that could not be searched, each with the cause.
    pub unreadable: Vec<(PathBuf, String)>,
}

fn compile(glob: &str) -> Result<GlobMatcher, String> {
    let built = GlobBuilder::new(glob).backslash_escape(false).empty_alternates(true).build();
    Ok(built
        .map_err(|error| format!("{} is not a pattern: {}", quoted(glob), error.kind()))?
        .compile_matcher())
}

pub(super) fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

struct Search<'a> {
    /// A path with no links in it.
    folder: &'a Path,
    toward: Option<&'a Path>,
    entries: usize,
    unreadable: Vec<(PathBuf, String)>,
}

impl Search<'_> {
    fn may_enter(&self, path: &Path) -> bool {
        self.toward.is_none_or(|toward| toward.starts_with(path))
    }

    fn list(&mut self, path: &Path) -> Result<Vec<PathBuf>, String> {
        let full = self.folder.join(path);
        if !full.is_dir() {
            return Ok(Vec::new());
        }
        let room = SEARCHED_ENTRIES - self.entries;
        let listed = disk::confine(&full, self.folder).and_then(|real| {
            real.read_dir()?.take(room + 1).map(|entry| Ok(path.join(entry?.file_name()))).collect()
        });
        let listed: Vec<_> = listed.unwrap_or_else(|error| {
            self.unreadable.push((path.to_owned(), disk::describe_error(&error)));
            Vec::new()
        });
        if listed.len() > room {
            return Err(format!("it searches more than the limit of {SEARCHED_ENTRIES} files and folders"));
        }
        self.entries += listed.len();
        Ok(listed)
    }

    fn children(
        &mut self,
        parents: &BTreeSet<PathBuf>,
        glob: &GlobMatcher,
    ) -> Result<BTreeSet<PathBuf>, String> {
        // As in a shell, a wildcard does not match the dot that starts a name such as `.env`.
        let skips_hidden = glob.glob().glob().starts_with(['*', '?', '[']);
        let is_match = |path: &PathBuf| {
            !(skips_hidden && disk::is_hidden(path))
                && path.file_name().is_some_and(|name| glob.is_match(name))
        };
        let mut found = BTreeSet::new();
        for parent in parents {
            found.extend(self.list(parent)?.into_iter().filter(is_match));
        }
        Ok(found)
    }

    /// `roots` and the folders below them. Links are not followed, since they can form a cycle.
    fn descendants(&mut self, roots: BTreeSet<PathBuf>) -> Result<BTreeSet<PathBuf>, String> {
        if let Some(toward) = self.toward {
            let is_below_a_root = |path: &&Path| roots.iter().any(|root| path.starts_with(root));
            return Ok(toward.ancestors().filter(is_below_a_root).map(Path::to_owned).collect());
        }
        let mut found = BTreeSet::new();
        let mut pending = Vec::from_iter(roots);
        while let Some(path) = pending.pop() {
            if found.insert(path.clone()) {
                let entries = self.list(&path)?.into_iter().filter(|entry| !disk::is_hidden(entry));
                let is_folder =
                    |entry: &PathBuf| self.folder.join(entry).symlink_metadata().is_ok_and(|it| it.is_dir());
                pending.extend(entries.filter(is_folder));
            }
        }
        Ok(found)
    }
}

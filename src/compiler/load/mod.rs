//! Finds and reads a project's files, without parsing them.

pub(crate) mod paths;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use crate::compiler::diagnostic::{Code, FileId, Location, RawDiagnostic, Span};
use crate::compiler::limits::{FILE_BYTES, PROJECT_ENTRIES};
use crate::disk;
use crate::runtime::suggest::{Help, nearest};
use crate::runtime::wording::quoted;

/// The checker's access to files, so that the checker does no I/O itself.
pub(crate) trait FileLoader {
    /// Loads the file at `path`, which is relative to the file of the span `at`.
    fn load(&mut self, path: &str, at: Span) -> Result<(FileId, Arc<str>), RawDiagnostic>;
    /// Whether anything is at `path`, even something that cannot be loaded.
    fn exists(&mut self, path: &str, at: Span) -> bool;
    /// Makes `path` relative to the project's folder, and refuses a path that leaves the project.
    fn resolve(&self, path: &str, at: Span) -> Result<String, RawDiagnostic>;
    /// A file's path, relative to the project's folder.
    fn path(&self, file: FileId) -> &str;
}

/// An editor's unsaved text, which overrides the disk. Keyed by [`real_path`].
pub(crate) type UnsavedBuffers = HashMap<PathBuf, Arc<str>>;

/// A path with its symlinks resolved, as far as the path exists.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    let existing = |part: &Path| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?));
    path.canonicalize()
        .ok()
        .or_else(|| path.ancestors().skip(1).find_map(existing))
        .unwrap_or_else(|| path.to_owned())
}

pub(crate) struct LoadedFile {
    /// Relative to the project's folder, with `/` between components.
    path: String,
    pub real: PathBuf,
    pub text: Arc<str>,
}

#[derive(Default)]
pub(crate) struct Project {
    /// The project's folder, as the user wrote it.
    folder: PathBuf,
    buffers: UnsavedBuffers,
    /// Indexed by `FileId`.
    pub files: Vec<LoadedFile>,
    by_path: HashMap<String, FileId>,
    /// The result of each `load`, cached because every use of a block loads its file again.
    loaded: HashMap<String, Result<(FileId, Arc<str>), RawDiagnostic>>,
    /// The project's folder and the imported folders, relative to the project's folder.
    roots: Vec<String>,
    /// The `roots` and the folders of symlinked KDL files, with symlinks resolved.
    real_roots: BTreeSet<PathBuf>,
    visited: HashSet<PathBuf>,
    entry_count: usize,
    /// The KDL files that `take_new_files` has not yet returned.
    new_files: Vec<(FileId, Arc<str>)>,
    /// Every file and folder that was looked for, even a missing one.
    pub consulted: BTreeSet<PathBuf>,
    pub diagnostics: Vec<RawDiagnostic>,
}

impl Project {
    /// The span of a diagnostic about the project as a whole.
    pub const WHOLE: Span = Span { file: FileId(0), start: 0, end: 0 };

    /// Opens one KDL file, or all KDL files under a folder.
    pub fn open(path: &Path, buffers: UnsavedBuffers) -> Project {
        let (folder, start) = match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) if !path.is_dir() => (folder, name.to_string_lossy().into_owned()),
            _ => (path, String::new()),
        };
        let files = vec![LoadedFile { path: start.clone(), real: path.to_owned(), text: "".into() }];
        let mut project = Project { folder: folder.to_owned(), buffers, files, ..Project::default() };
        project.add_root(start, Project::WHOLE);
        project
    }

    /// Adds the folder or file that an `import` at `at` names.
    pub fn import(&mut self, path: &str, at: Span) {
        match self.join(path, at) {
            Ok(joined) => self.add_root(joined, at),
            Err(diagnostic) => self.diagnostics.push(diagnostic),
        }
    }

    /// The KDL files found since the last call.
    pub fn take_new_files(&mut self) -> Vec<(FileId, Arc<str>)> {
        std::mem::take(&mut self.new_files)
    }

    pub fn locate(&self, span: Span) -> Location {
        let text = self.files.get(span.file.0).map(|file| file.text.clone()).unwrap_or_default();
        Location::new(self.display_path(self.path(span.file)), text, span)
    }

    /// The display path and the text of each file, by its id.
    pub fn texts(&self) -> Vec<(String, Arc<str>)> {
        self.files.iter().map(|file| (self.display_path(&file.path), file.text.clone())).collect()
    }

    /// Resolves the symlinks in the path of a folder or a file, which may exist only as an unsaved buffer.
    fn canonicalize(&self, disk_path: &Path) -> io::Result<PathBuf> {
        disk_path.canonicalize().or_else(|error| {
            Some(real_path(disk_path)).filter(|real| self.buffers.contains_key(real)).ok_or(error)
        })
    }

    /// Joins `path` to the folder of the file in which it is written.
    fn join(&self, path: &str, at: Span) -> Result<String, RawDiagnostic> {
        paths::join(paths::parent(self.path(at.file)), path).ok_or_else(|| {
            let message = format!("{} is an absolute path, outside the project", quoted(path));
            RawDiagnostic::new(Code::OutsideProject, at, message).help("write it relative to this file")
        })
    }

    fn disk_path(&self, path: &str) -> PathBuf {
        let joined = if path.is_empty() { self.folder.clone() } else { self.folder.join(path) };
        if joined.as_os_str().is_empty() { PathBuf::from(".") } else { joined }
    }

    fn display_path(&self, path: &str) -> String {
        disk::display_path(&self.disk_path(path))
    }

    fn add_root(&mut self, path: String, at: Span) {
        let root = if self.disk_path(&path).is_dir() { &path } else { paths::parent(&path) };
        self.real_roots.extend(self.disk_path(root).canonicalize());
        self.roots.push(root.to_owned());
        let mut pending = vec![path];
        while let Some(path) = pending.pop() {
            match self.visit(&path, at) {
                Ok(children) => pending.extend(children.into_iter().rev()),
                Err(diagnostic) => self.diagnostics.push(diagnostic),
            }
            if self.entry_count > PROJECT_ENTRIES {
                let message =
                    format!("the project has more than the limit of {PROJECT_ENTRIES} files and folders");
                return self.diagnostics.push(RawDiagnostic::new(Code::Limit, at, message));
            }
        }
    }

    /// Loads a KDL file, or lists a folder's children. Skips a repeated visit, as symlinks can form cycles.
    fn visit(&mut self, path: &str, at: Span) -> Result<Vec<String>, RawDiagnostic> {
        let disk_path = self.disk_path(path);
        self.consulted.insert(disk_path.clone());
        let real = self.canonicalize(&disk_path).map_err(|error| self.unreadable(path, at, &error))?;
        if !self.visited.insert(real.clone()) {
            return Ok(Vec::new());
        }
        if !real.is_dir() {
            if !disk::is_kdl(&disk_path) {
                let cause = "it is not a `.kdl` file or a folder";
                return Err(self.cannot_read(Code::Unreadable, path, at, cause));
            }
            let file = self.read(path, &real, at)?;
            self.real_roots.extend(real.parent().map(Path::to_owned));
            self.new_files.push(file);
            return Ok(Vec::new());
        }
        let unsaved = self.buffers.keys().filter(|buffer| buffer.parent() == Some(&real));
        let mut entries: Vec<_> = unsaved.cloned().collect();
        for entry in fs::read_dir(&disk_path).map_err(|error| self.unreadable(path, at, &error))? {
            entries.push(entry.map_err(|error| self.unreadable(path, at, &error))?.path());
            self.entry_count += 1;
        }
        let names =
            entries.iter().filter(|entry| disk::is_in_project(entry)).filter_map(|entry| entry.file_name());
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        let mut children: Vec<_> = names.map(|name| format!("{prefix}{}", name.display())).collect();
        children.sort();
        children.dedup();
        Ok(children)
    }

    fn read(&mut self, path: &str, real: &Path, at: Span) -> Result<(FileId, Arc<str>), RawDiagnostic> {
        if let Some((id, file)) = self.by_path.get(path).and_then(|id| Some((*id, self.files.get(id.0)?))) {
            return Ok((id, file.text.clone()));
        }
        let bytes = match self.buffers.get(real) {
            Some(buffer) => disk::read_all(buffer.as_bytes(), FILE_BYTES),
            None => disk::read(&self.disk_path(path), FILE_BYTES),
        };
        let read = bytes.map_err(|error| self.unreadable(path, at, &error)).and_then(|bytes| {
            disk::decode_utf8(bytes).map_err(|cause| self.cannot_read(Code::Encoding, path, at, &cause))
        });
        let text: Arc<str> = read.as_ref().map_or("".into(), |text| text.replace("\r\n", "\n").into());
        let id = FileId(self.files.len());
        self.files.push(LoadedFile { path: path.to_owned(), real: real.to_owned(), text: text.clone() });
        // No `import` refers to a file that was found in a folder, so the diagnostic points at the file itself.
        let span = if at == Project::WHOLE { Span::new(id, 0..0) } else { at };
        read.map_err(|diagnostic| RawDiagnostic { span, ..diagnostic })?;
        self.by_path.insert(path.to_owned(), id);
        Ok((id, text))
    }

    /// Reads a file, unless a symlink leads out of the project.
    fn read_confined(&mut self, path: &str, at: Span) -> Result<(FileId, Arc<str>), RawDiagnostic> {
        let disk_path = self.disk_path(path);
        self.consulted.insert(disk_path.clone());
        match self.canonicalize(&disk_path) {
            Ok(real) if !real.ancestors().any(|folder| self.real_roots.contains(folder)) => {
                let message = format!("{} is a link to a file outside the project", quoted(path));
                let help = "`import` the folder that it leads to";
                Err(RawDiagnostic::new(Code::OutsideProject, at, message).help(help))
            }
            real => self.read(path, &real.unwrap_or(disk_path), at),
        }
    }

    fn cannot_read(&self, code: Code, path: &str, at: Span, cause: &str) -> RawDiagnostic {
        let message = format!("cannot read `{}`: {cause}", self.display_path(path).escape_debug());
        RawDiagnostic::new(code, at, message)
    }

    fn unreadable(&self, path: &str, at: Span, error: &io::Error) -> RawDiagnostic {
        let look_alike = disk::look_alike_error(&self.disk_path(path), error);
        let error = look_alike.as_ref().unwrap_or(error);
        let code = if error.kind() == io::ErrorKind::FileTooLarge { Code::Limit } else { Code::Unreadable };
        let mut diagnostic = self.cannot_read(code, path, at, &disk::describe_error(error));
        if error.kind() == io::ErrorKind::NotFound {
            let siblings = disk::entries(&self.disk_path(paths::parent(path)));
            let names: Vec<_> =
                siblings.iter().filter_map(|entry| Some(entry.file_name()?.to_string_lossy())).collect();
            let near = nearest(path.rsplit('/').next().unwrap_or(path), names.iter().map(AsRef::as_ref));
            diagnostic.help = near.map(Help::did_you_mean);
        }
        diagnostic
    }
}

impl FileLoader for Project {
    fn path(&self, file: FileId) -> &str {
        debug_assert!(file.0 < self.files.len(), "{file:?} is from another project");
        self.files.get(file.0).map_or("", |file| &file.path)
    }

    fn load(&mut self, path: &str, at: Span) -> Result<(FileId, Arc<str>), RawDiagnostic> {
        let joined = self.resolve(path, at)?;
        if let Some(known) = self.loaded.get(&joined) {
            return known.clone().map_err(|diagnostic| RawDiagnostic { span: at, ..diagnostic });
        }
        let read = self.read_confined(&joined, at);
        self.loaded.insert(joined, read.clone());
        read
    }

    fn exists(&mut self, path: &str, at: Span) -> bool {
        let Ok(joined) = self.join(path, at) else { return false };
        let disk_path = self.disk_path(&joined);
        let is_absent =
            disk_path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
        self.consulted.insert(disk_path);
        !is_absent
    }

    fn resolve(&self, path: &str, at: Span) -> Result<String, RawDiagnostic> {
        let joined = self.join(path, at)?;
        if self.roots.iter().any(|root| paths::is_within(&joined, root)) {
            return Ok(joined);
        }
        let message = format!("{} is outside the project", quoted(path));
        let help = "move it into the project, or `import` its folder";
        Err(RawDiagnostic::new(Code::OutsideProject, at, message).help(help))
    }
}

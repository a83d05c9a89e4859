//! Finds and reads a project's files. It does not know what they mean.

mod paths;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use crate::compiler::diagnostic::{Code, FileId, Location, Problem, Span};
use crate::compiler::limits::{FILE_BYTES, PROJECT_ENTRIES};
use crate::disk;
use crate::runtime::suggest::{nearest, quoted};

/// What the checker may ask for, so that it needs no disk of its own.
pub(crate) trait Files {
    /// Loads the file that `path`, written at `at`, names.
    fn named(&mut self, path: &str, at: Span) -> Result<(FileId, Arc<str>), Problem>;
    /// Turns `path`, written at `at`, into one from the project's folder, and keeps it inside the project.
    fn resolve(&self, path: &str, at: Span) -> Result<String, Problem>;
    /// A file's path from the project's folder.
    fn path(&self, file: FileId) -> &str;
}

/// Text that stands in for what is on the disk, as an editor's unsaved files do. Keyed by [`real_path`].
pub(crate) type Buffers = HashMap<PathBuf, Arc<str>>;

/// A path with its links resolved, as far as it exists.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    let existing = |part: &Path| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?));
    path.canonicalize()
        .ok()
        .or_else(|| path.ancestors().skip(1).find_map(existing))
        .unwrap_or_else(|| path.to_owned())
}

struct File {
    /// From the project's folder, with `/` between its parts.
    path: String,
    real: PathBuf,
    text: Arc<str>,
}

pub(crate) struct Project {
    /// The project's folder, as the user wrote it.
    folder: PathBuf,
    buffers: Buffers,
    files: Vec<File>,
    by_path: HashMap<String, FileId>,
    /// What became of each file that has been named, as each use names its file again.
    named: HashMap<String, Result<(FileId, Arc<str>), Problem>>,
    /// The project's folder and its imports, as paths from the former.
    roots: Vec<String>,
    /// The same and the folders of linked KDL files, with links resolved.
    real_roots: BTreeSet<PathBuf>,
    visited: HashSet<PathBuf>,
    entries: usize,
    /// KDL files that are loaded and not yet handed out.
    fresh: Vec<FileId>,
    /// Every file and folder that was looked at, whether it was there or not.
    pub consulted: BTreeSet<PathBuf>,
    pub problems: Vec<Problem>,
}

impl Project {
    /// The place of a problem with the project as a whole.
    pub const WHOLE: Span = Span { file: FileId(0), start: 0, end: 0 };

    /// Opens one KDL file, or every one under a folder.
    pub fn open(path: &Path, buffers: Buffers) -> Project {
        let (folder, start) = match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) if !path.is_dir() => (folder, name.to_string_lossy().into_owned()),
            _ => (path, String::new()),
        };
        let mut project = Project {
            folder: folder.to_owned(),
            buffers,
            files: vec![File { path: start.clone(), real: path.to_owned(), text: "".into() }],
            by_path: HashMap::new(),
            named: HashMap::new(),
            roots: Vec::new(),
            real_roots: BTreeSet::new(),
            visited: HashSet::new(),
            entries: 0,
            fresh: Vec::new(),
            consulted: BTreeSet::new(),
            problems: Vec::new(),
        };
        project.add_root(start, Project::WHOLE);
        project
    }

    /// Adds the folder or file that an `import` at `at` names.
    pub fn import(&mut self, path: &str, at: Span) {
        match paths::join(self.folder_of(at.file), path) {
            Some(joined) => self.add_root(joined, at),
            None => self.problems.push(paths::absolute(path, at)),
        }
    }

    /// The KDL files found since the last call.
    pub fn take_fresh(&mut self) -> Vec<(FileId, Arc<str>)> {
        let fresh = std::mem::take(&mut self.fresh);
        fresh.into_iter().filter_map(|id| Some((id, self.files.get(id.0)?.text.clone()))).collect()
    }

    pub fn locate(&self, span: Span) -> Location {
        let file = self.files.get(span.file.0);
        let text = file.map(|file| file.text.clone()).unwrap_or_default();
        Location::new(self.shown(file.map_or("", |file| &file.path)), text, span)
    }

    /// The name to show and the text of each file, by its id.
    pub fn texts(&self) -> Vec<(String, Arc<str>)> {
        self.files.iter().map(|file| (self.shown(&file.path), file.text.clone())).collect()
    }

    /// The real path and the text of each file, by its id.
    pub fn real_files(&self) -> Vec<(PathBuf, Arc<str>)> {
        self.files.iter().map(|file| (file.real.clone(), file.text.clone())).collect()
    }

    /// Resolves the links on the way to a file or a folder, which may be only a buffer so far.
    fn find(&self, on_disk: &Path) -> io::Result<PathBuf> {
        on_disk.canonicalize().or_else(|error| {
            Some(real_path(on_disk)).filter(|real| self.buffers.contains_key(real)).ok_or(error)
        })
    }

    fn folder_of(&self, file: FileId) -> &str {
        self.files.get(file.0).map_or("", |file| paths::parent(&file.path))
    }

    fn on_disk(&self, path: &str) -> PathBuf {
        let joined = if path.is_empty() { self.folder.clone() } else { self.folder.join(path) };
        if joined.as_os_str().is_empty() { PathBuf::from(".") } else { joined }
    }

    fn shown(&self, path: &str) -> String {
        disk::shown(&self.on_disk(path))
    }

    fn add_root(&mut self, path: String, at: Span) {
        let root = if self.on_disk(&path).is_dir() { &path } else { paths::parent(&path) };
        self.real_roots.extend(self.on_disk(root).canonicalize());
        self.roots.push(root.to_owned());
        let mut pending = vec![path];
        while let Some(path) = pending.pop() {
            match self.visit(&path, at) {
                Ok(inside) => pending.extend(inside.into_iter().rev()),
                Err(problem) => self.problems.push(problem),
            }
            if self.entries > PROJECT_ENTRIES {
                let message =
                    format!("the project has more than the limit of {PROJECT_ENTRIES} files and folders");
                return self.problems.push(Problem::new(Code::Limit, at, message));
            }
        }
    }

    /// Loads a KDL file, or lists what to visit in a folder. A link can lead to either twice, or in a circle.
    fn visit(&mut self, path: &str, at: Span) -> Result<Vec<String>, Problem> {
        let on_disk = self.on_disk(path);
        self.consulted.insert(on_disk.clone());
        let real = self.find(&on_disk).map_err(|error| self.unreadable(path, at, &error))?;
        if !self.visited.insert(real.clone()) {
            return Ok(Vec::new());
        }
        if !real.is_dir() {
            if !disk::is_kdl(&on_disk) {
                return Err(self.cannot_read(
                    Code::Unreadable,
                    path,
                    at,
                    "it is not a `.kdl` file or a folder",
                ));
            }
            let (id, _) = self.read(path, &real, at)?;
            self.real_roots.extend(real.parent().map(Path::to_owned));
            self.fresh.push(id);
            return Ok(Vec::new());
        }
        let unsaved = self.buffers.keys().filter(|buffer| buffer.parent() == Some(&real));
        let mut entries: Vec<_> = unsaved.cloned().collect();
        for entry in fs::read_dir(&on_disk).map_err(|error| self.unreadable(path, at, &error))? {
            entries.push(entry.map_err(|error| self.unreadable(path, at, &error))?.path());
            self.entries += 1;
        }
        let names =
            entries.iter().filter(|entry| disk::is_in_project(entry)).filter_map(|entry| entry.file_name());
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        let mut inside: Vec<_> = names.map(|name| format!("{prefix}{}", name.display())).collect();
        inside.sort();
        inside.dedup();
        Ok(inside)
    }

    fn read(&mut self, path: &str, real: &Path, at: Span) -> Result<(FileId, Arc<str>), Problem> {
        if let Some((id, file)) = self.by_path.get(path).and_then(|id| Some((*id, self.files.get(id.0)?))) {
            return Ok((id, file.text.clone()));
        }
        let bytes = match self.buffers.get(real) {
            Some(buffer) => disk::read_all(buffer.as_bytes(), FILE_BYTES),
            None => disk::read(&self.on_disk(path), FILE_BYTES),
        };
        let read = match bytes {
            Ok(bytes) => {
                disk::decode(bytes).map_err(|cause| self.cannot_read(Code::Encoding, path, at, &cause))
            }
            Err(error) => Err(self.unreadable(path, at, &error)),
        };
        let text: Arc<str> = read.as_ref().map_or("".into(), |text| text.replace("\r\n", "\n").into());
        let id = FileId(self.files.len());
        self.files.push(File { path: path.to_owned(), real: real.to_owned(), text: text.clone() });
        match read {
            Ok(_) => drop(self.by_path.insert(path.to_owned(), id)),
            // No line names a file that was found by its folder, so the problem is placed in the file itself.
            Err(problem) if at == Project::WHOLE => {
                return Err(Problem { span: Span::new(id, 0..0), ..problem });
            }
            Err(problem) => return Err(problem),
        }
        Ok((id, text))
    }

    /// Reads a file unless a link leads out of the project.
    fn read_inside(&mut self, path: &str, at: Span) -> Result<(FileId, Arc<str>), Problem> {
        let on_disk = self.on_disk(path);
        self.consulted.insert(on_disk.clone());
        match self.find(&on_disk) {
            Ok(real) if !real.ancestors().any(|folder| self.real_roots.contains(folder)) => {
                let message = format!("{} is a link to a file outside the project", quoted(path));
                Err(Problem::new(Code::OutsideProject, at, message)
                    .help("`import` the folder that it leads to"))
            }
            real => self.read(path, &real.unwrap_or(on_disk), at),
        }
    }

    fn cannot_read(&self, code: Code, path: &str, at: Span, cause: &str) -> Problem {
        Problem::new(code, at, format!("cannot read `{}`: {cause}", self.shown(path).escape_debug()))
    }

    fn unreadable(&self, path: &str, at: Span, error: &io::Error) -> Problem {
        let look_alike = disk::look_alike(&self.on_disk(path), error);
        let error = look_alike.as_ref().unwrap_or(error);
        let code = if error.kind() == io::ErrorKind::FileTooLarge { Code::Limit } else { Code::Unreadable };
        let mut problem = self.cannot_read(code, path, at, &disk::cause(error));
        if error.kind() == io::ErrorKind::NotFound {
            let siblings = fs::read_dir(self.on_disk(paths::parent(path))).into_iter().flatten().flatten();
            let names: Vec<_> =
                siblings.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
            let near = nearest(path.rsplit('/').next().unwrap_or(path), names.iter().map(String::as_str));
            problem.help = near.map(|near| format!("did you mean `{near}`?"));
        }
        problem
    }
}

impl Files for Project {
    fn path(&self, file: FileId) -> &str {
        self.files.get(file.0).map_or("", |file| &file.path)
    }

    fn named(&mut self, path: &str, at: Span) -> Result<(FileId, Arc<str>), Problem> {
        let joined = self.resolve(path, at)?;
        if let Some(known) = self.named.get(&joined) {
            return known.clone().map_err(|problem| Problem { span: at, ..problem });
        }
        let read = self.read_inside(&joined, at);
        self.named.insert(joined, read.clone());
        read
    }

    fn resolve(&self, path: &str, at: Span) -> Result<String, Problem> {
        let joined = paths::join(self.folder_of(at.file), path).ok_or_else(|| paths::absolute(path, at))?;
        if self.roots.iter().any(|root| paths::is_within(&joined, root)) {
            return Ok(joined);
        }
        let problem =
            Problem::new(Code::OutsideProject, at, format!("{} is outside the project", quoted(path)));
        Err(problem.help("move it into the project, or `import` its folder"))
    }
}

//! Project discovery. No marker file identifies a project's folder, so projects are inferred from the names that files
//! declare and use.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::documents::OpenDocuments;
use super::highlight::{self, TokenClass};
use super::outline::KdlOutline;
use crate::compiler::load::real_path;
use crate::compiler::syntax::ElementKind;
use crate::disk;
use crate::tooling::limits::{FILE_BYTES, NESTING, PROJECT_ENTRIES};

/// Build folders, which are large, and so are searched only if the open file is inside them.
const BUILD_FOLDERS: [&str; 2] = ["node_modules", "target"];

#[derive(Default)]
pub(super) struct ProjectFinder {
    /// The workspace's folders: as the editor spells each, and with its links resolved.
    folders: Vec<(PathBuf, PathBuf)>,
    /// The projects that the user has listed in the editor's settings.
    configured: Vec<PathBuf>,
    /// Each file's extra search root, besides the workspace's folders.
    roots: HashMap<PathBuf, Option<PathBuf>>,
    /// The projects found under each root.
    found: HashMap<PathBuf, Rc<[PathSummary]>>,
}

/// The names that a file or a folder declares and uses, and its imports.
#[derive(Default)]
struct PathSummary {
    path: PathBuf,
    has_prompt: bool,
    imports: BTreeSet<PathBuf>,
    declared: BTreeSet<(&'static str, String)>,
    used: BTreeSet<String>,
}

impl ProjectFinder {
    pub fn add_folder(&mut self, folder: PathBuf) {
        self.folders.push((folder.clone(), real_path(&folder)));
        self.clear_cache();
    }

    pub fn remove_folder(&mut self, folder: &Path) {
        self.folders.retain(|(editor_path, _)| editor_path != folder);
        self.clear_cache();
    }

    /// Adds a project by an absolute path, or a path from any workspace folder. Returns whether the path exists.
    pub fn add_project(&mut self, project: &Path) -> bool {
        let within = self.folders.iter().map(|(_, folder)| folder.join(project));
        let paths = within.chain(project.is_absolute().then(|| project.to_owned()));
        let before = self.configured.len();
        self.configured.extend(paths.filter_map(|path| path.canonicalize().ok()));
        self.configured.len() > before
    }

    pub fn clear_cache(&mut self) {
        self.roots.clear();
        self.found.clear();
    }

    /// Whether an edit may have moved a file to another project.
    pub fn may_move(&self, path: &Path, before: &str, after: &str) -> bool {
        let imports = |text| str::lines(text).filter(|line| line.trim_start().starts_with("import"));
        let parts = || self.found.values().flat_map(|parts| parts.iter());
        let has_project = parts().any(|part| part.has_prompt && part.contains(path) || part.imports(path));
        disk::is_kdl(path) && (!has_project || !imports(before).eq(imports(after)))
    }

    /// Maps a real path back to the editor's spelling of its workspace folder.
    pub fn editor_path(&self, path: &Path) -> PathBuf {
        let mapped =
            self.folders.iter().find_map(|(link, real)| Some(link.join(path.strip_prefix(real).ok()?)));
        mapped.unwrap_or_else(|| path.to_owned())
    }

    pub fn projects_of(&mut self, file: &Path, documents: &OpenDocuments) -> Vec<PathBuf> {
        if is_standalone(file) {
            return vec![file.to_owned()];
        }
        let configured: Vec<_> =
            self.configured.clone().iter().map(|project| self.scan(project, documents)).collect();
        let configured: Vec<_> = configured.iter().flat_map(|parts| parts.iter()).collect();
        let mut found = projects_reading(file, &configured);
        if found.is_empty() {
            let mut roots: BTreeSet<_> = self.folders.iter().map(|(_, folder)| folder.clone()).collect();
            // Outside the workspace, an importer is known only while one of its files is open.
            for path in documents.paths().map(PathBuf::as_path).chain([file]) {
                if !self.roots.contains_key(path) {
                    self.roots.insert(path.to_owned(), self.root_of(path, documents));
                }
                roots.extend(self.roots.get(path).cloned().flatten());
            }
            let scans: Vec<_> = roots.iter().map(|root| self.scan(root, documents)).collect();
            found = projects_reading(file, &scans.iter().flat_map(|parts| parts.iter()).collect::<Vec<_>>());
        }
        if found.is_empty() && disk::is_kdl(file) { vec![file.to_owned()] } else { found }
    }

    /// The search root for a file that a search of the workspace would miss.
    fn root_of(&self, file: &Path, documents: &OpenDocuments) -> Option<PathBuf> {
        if is_standalone(file) {
            return None;
        }
        let above = || file.ancestors().skip(1);
        let is_workspace = |folder: &Path| self.folders.iter().any(|(_, real)| real == folder);
        if above().any(is_workspace) {
            let mut inside = above().take_while(|folder| !is_workspace(folder));
            return inside.find(|folder| is_skipped(folder)).map(Path::to_owned);
        }
        let has_prompt = |folder: &&Path| {
            let files = entries(folder, documents).into_iter().filter(|entry| disk::is_kdl(entry));
            files.filter_map(|file| PathSummary::of_file(&file, documents)).any(|part| part.has_prompt)
        };
        let near = above().take(3).take_while(|folder| folder.parent().is_some()).find(has_prompt);
        near.or(file.parent().filter(|_| disk::is_kdl(file))).map(Path::to_owned)
    }

    fn scan(&mut self, root: &Path, documents: &OpenDocuments) -> Rc<[PathSummary]> {
        let is_configured = self.configured.iter().any(|project| project == root);
        let search = || {
            let mut files = Vec::new();
            let mut pending = VecDeque::from([root.to_owned()]);
            let mut budget = PROJECT_ENTRIES;
            while let Some(path) = pending.pop_front() {
                if !path.is_dir() {
                    files.extend(PathSummary::of_file(&path, documents));
                } else if budget > 0 && !path.is_symlink() {
                    let inside = entries(&path, documents);
                    budget = budget.saturating_sub(inside.len());
                    let is_searched = |entry: &PathBuf| disk::is_in_project(entry) && !is_skipped(entry);
                    pending.extend(inside.into_iter().filter(is_searched));
                }
            }
            let imported: Vec<_> = files.iter().flat_map(|file| file.imports.iter().cloned()).collect();
            if is_configured {
                Rc::from([PathSummary::merged(root, files)])
            } else {
                group(root, files, &imported, 0).into()
            }
        };
        self.found.entry(root.to_owned()).or_insert_with(search).clone()
    }
}

/// Whether a KDL file is a project by itself, because it is hidden or its folder does not exist.
fn is_standalone(file: &Path) -> bool {
    disk::is_kdl(file) && (disk::is_hidden(file) || !file.parent().is_some_and(Path::is_dir))
}

fn is_skipped(path: &Path) -> bool {
    disk::is_hidden(path)
        || path.file_name().is_some_and(|name| BUILD_FOLDERS.iter().any(|built| name == *built))
}

/// A folder's entries, including open files that are not saved yet.
fn entries(folder: &Path, documents: &OpenDocuments) -> BTreeSet<PathBuf> {
    let open = documents.paths().filter(|open| open.parent() == Some(folder));
    disk::entries(folder).into_iter().chain(open.cloned()).collect()
}

/// The projects among `parts` that contain a file or import it, directly or not.
fn projects_reading(file: &Path, parts: &[&PathSummary]) -> Vec<PathBuf> {
    let mut found: Vec<_> =
        parts.iter().copied().filter(|part| part.contains(file) || part.imports(file)).collect();
    while let Some(importer) = parts.iter().find(|part| {
        found.iter().all(|known| known.path != part.path)
            && found.iter().any(|known| part.imports(&known.path))
    }) {
        found.push(importer);
    }
    // An imported library may need its importers' names, so it is checked through those that have prompts.
    let is_imported =
        |part: &PathSummary| part.contains(file) || found.iter().any(|other| other.imports(&part.path));
    let has_importer = found.iter().any(|part| part.has_prompt);
    let complete = found.iter().filter(|part| part.has_prompt || !has_importer || !is_imported(part));
    complete.map(|part| part.path.clone()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Sorts the files under `folder` into projects, from the innermost folders out.
fn group(folder: &Path, files: Vec<PathSummary>, imported: &[PathBuf], depth: usize) -> Vec<PathSummary> {
    let mut own = Vec::new();
    let mut below = BTreeMap::<PathBuf, Vec<PathSummary>>::new();
    for file in files {
        match file.path.ancestors().skip(1).find(|inner| inner.parent() == Some(folder) && depth < NESTING) {
            Some(inner) => below.entry(inner.to_owned()).or_default().push(file),
            None => own.push(file),
        }
    }
    let mut parts: Vec<_> =
        below.into_iter().flat_map(|(inner, files)| group(&inner, files, imported, depth + 1)).collect();
    let links = count_links(&own, &parts, imported);
    let clashes = count_clashes(&parts);
    let is_one_project = if own.is_empty() { links > clashes } else { links >= clashes };
    parts.extend(own);
    if is_one_project { vec![PathSummary::merged(folder, parts)] } else { parts }
}

/// Counts the names that several parts declare, which is evidence that they are separate projects.
fn count_clashes(parts: &[PathSummary]) -> usize {
    let mut seen = HashSet::new();
    let again = parts.iter().flat_map(|part| &part.declared).filter(|name| !seen.insert(*name));
    again.collect::<HashSet<_>>().len()
}

/// Counts the names that one part uses and another declares, which is evidence that they are one project. Between two
/// folders with prompts such names are mistakes, and do not count.
fn count_links(own: &[PathSummary], folders: &[PathSummary], imported: &[PathBuf]) -> usize {
    let apart = folders.iter().filter(|part| !imported.iter().any(|import| part.path.starts_with(import)));
    let (complete, loose): (Vec<_>, Vec<_>) = apart.partition(|part| part.has_prompt);
    let loose: Vec<_> = loose.into_iter().chain(own).collect();
    let [in_complete, in_loose] =
        [&complete, &loose].map(|parts| parts.iter().flat_map(|part| part.names()).collect::<HashSet<_>>());
    let of_complete =
        complete.iter().flat_map(|part| part.undeclared_names()).filter(|name| in_loose.contains(name));
    let of_loose = loose.iter().flat_map(|part| part.undeclared_names());
    let of_loose = of_loose.filter(|name| in_loose.contains(name) || in_complete.contains(name));
    of_complete.chain(of_loose).collect::<HashSet<_>>().len()
}

impl PathSummary {
    /// Returns `None` for another program's KDL, unless the file is open.
    fn of_file(path: &Path, documents: &OpenDocuments) -> Option<PathSummary> {
        let open = documents.get(path).map(|open| open.source.text.to_string());
        let is_open = open.is_some();
        let text = open.or_else(|| disk::text(disk::read(path, FILE_BYTES)).ok())?;
        let outline = KdlOutline::of(&text);
        let mut part = PathSummary { path: path.to_owned(), ..PathSummary::default() };
        for node in outline.nodes.iter().filter(|node| node.parent.is_none()) {
            let Some((kind, name)) = node.kind().zip(node.argument(0)) else { continue };
            part.has_prompt |= kind == ElementKind::Prompt;
            if kind == ElementKind::Import {
                part.imports.extend(path.parent().map(|folder| real_path(&folder.join(name.as_str()))));
            } else {
                part.declared.insert((kind.spec().name, name.as_str().to_owned()));
            }
        }
        let highlights = highlight::of_kdl(&outline);
        let words = |classes: &[TokenClass]| {
            let wanted = highlights.iter().filter(|(_, class)| classes.contains(class));
            BTreeSet::from_iter(wanted.filter_map(|(range, _)| text.get(range.clone())).map(str::to_owned))
        };
        part.used = &words(&[TokenClass::Variable, TokenClass::Type]) - &words(&[TokenClass::Parameter]);
        (is_open || !part.declared.is_empty() || !part.imports.is_empty()).then_some(part)
    }

    fn merged(path: &Path, parts: Vec<PathSummary>) -> PathSummary {
        let mut all = PathSummary { path: path.to_owned(), ..PathSummary::default() };
        for part in parts {
            all.has_prompt |= part.has_prompt;
            all.imports.extend(part.imports);
            all.declared.extend(part.declared);
            all.used.extend(part.used);
        }
        all
    }

    fn contains(&self, path: &Path) -> bool {
        path.starts_with(&self.path)
    }

    /// Whether `path` is imported. An imported file brings the templates beside it.
    fn imports(&self, path: &Path) -> bool {
        let is_beside = |import: &Path| {
            disk::is_kdl(import)
                && !disk::is_kdl(path)
                && import.parent().is_some_and(|folder| path.starts_with(folder))
        };
        self.imports.iter().any(|import| path.starts_with(import) || is_beside(import))
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.declared.iter().map(|(_, name)| name)
    }

    fn undeclared_names(&self) -> impl Iterator<Item = &String> {
        let own: HashSet<_> = self.names().collect();
        self.used.iter().filter(move |name| !own.contains(name))
    }
}

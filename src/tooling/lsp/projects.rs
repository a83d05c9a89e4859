//! Which projects a file is in. No file marks a project's folder, so that is told from what the files say.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::documents::Documents;
use super::highlight::{self, Class};
use super::outline::Outline;
use crate::compiler::load::real_path;
use crate::compiler::syntax::Kind;
use crate::disk;
use crate::tooling::limits::{FILE_BYTES, NESTING, PROJECT_ENTRIES};

/// Folders that are large, and searched only if the open file is inside them.
const BUILT: [&str; 2] = ["node_modules", "target"];

#[derive(Default)]
pub(super) struct Projects {
    /// The workspace's folders: as the editor spells each, and with its links resolved.
    folders: Vec<(PathBuf, PathBuf)>,
    /// The projects that the user has named.
    named: Vec<PathBuf>,
    /// Where to search from for each file, besides the workspace's folders.
    roots: HashMap<PathBuf, Option<PathBuf>>,
    /// What was found under each root.
    found: HashMap<PathBuf, Rc<[Part]>>,
}

/// A file or a folder, and what is said in it.
#[derive(Default)]
struct Part {
    path: PathBuf,
    has_prompt: bool,
    imports: BTreeSet<PathBuf>,
    declared: BTreeSet<(&'static str, String)>,
    used: BTreeSet<String>,
}

impl Projects {
    pub fn add_folder(&mut self, folder: PathBuf) {
        self.folders.push((folder.clone(), real_path(&folder)));
        self.forget();
    }

    pub fn remove_folder(&mut self, folder: &Path) {
        self.folders.retain(|(spelt, _)| spelt != folder);
        self.forget();
    }

    /// Names a project by a path from any of the workspace's folders. Returns whether there is such a one.
    pub fn name(&mut self, project: &Path) -> bool {
        let within = self.folders.iter().map(|(_, folder)| folder.join(project));
        let paths = within.chain(project.is_absolute().then(|| project.to_owned()));
        let before = self.named.len();
        self.named.extend(paths.filter_map(|path| path.canonicalize().ok()));
        self.named.len() > before
    }

    /// Has the workspace searched again when it is next needed.
    pub fn forget(&mut self) {
        self.roots.clear();
        self.found.clear();
    }

    /// Whether an edit may have moved a file to another project.
    pub fn may_move(&self, path: &Path, before: &str, after: &str) -> bool {
        let imports = |text| str::lines(text).filter(|line| line.trim_start().starts_with("import"));
        let parts = || self.found.values().flat_map(|parts| parts.iter());
        let is_settled = parts().any(|part| part.has_prompt && part.holds(path) || part.imports(path));
        disk::is_kdl(path) && (!is_settled || !imports(before).eq(imports(after)))
    }

    pub fn as_in_editor(&self, path: &Path) -> PathBuf {
        let spelt =
            self.folders.iter().find_map(|(spelt, real)| Some(spelt.join(path.strip_prefix(real).ok()?)));
        spelt.unwrap_or_else(|| path.to_owned())
    }

    pub fn of(&mut self, file: &Path, documents: &Documents) -> Vec<PathBuf> {
        if is_alone(file) {
            return vec![file.to_owned()];
        }
        let named: Vec<_> =
            self.named.clone().iter().map(|project| self.survey(project, documents)).collect();
        let named: Vec<_> = named.iter().flat_map(|parts| parts.iter()).collect();
        let mut found = readers(file, &named);
        if found.is_empty() {
            let mut roots: BTreeSet<_> = self.folders.iter().map(|(_, folder)| folder.clone()).collect();
            // Outside the workspace, an importer is known only while one of its files is open.
            for path in documents.paths().map(PathBuf::as_path).chain([file]) {
                if !self.roots.contains_key(path) {
                    self.roots.insert(path.to_owned(), self.root_of(path, documents));
                }
                roots.extend(self.roots.get(path).cloned().flatten());
            }
            let surveys: Vec<_> = roots.iter().map(|root| self.survey(root, documents)).collect();
            found = readers(file, &surveys.iter().flat_map(|parts| parts.iter()).collect::<Vec<_>>());
        }
        if found.is_empty() && disk::is_kdl(file) { vec![file.to_owned()] } else { found }
    }

    /// Where to search from, for a file that a search of the workspace would miss.
    fn root_of(&self, file: &Path, documents: &Documents) -> Option<PathBuf> {
        if is_alone(file) {
            return None;
        }
        let above = || file.ancestors().skip(1);
        let is_workspace = |folder: &Path| self.folders.iter().any(|(_, real)| real == folder);
        if above().any(is_workspace) {
            return above()
                .take_while(|folder| !is_workspace(folder))
                .find(|folder| is_skipped(folder))
                .map(Path::to_owned);
        }
        let has_prompt = |folder: &&Path| {
            let files = entries(folder, documents).into_iter().filter(|entry| disk::is_kdl(entry));
            files.filter_map(|file| Part::of_file(&file, documents)).any(|part| part.has_prompt)
        };
        let near = above().take(3).take_while(|folder| folder.parent().is_some()).find(has_prompt);
        near.or(file.parent().filter(|_| disk::is_kdl(file))).map(Path::to_owned)
    }

    fn survey(&mut self, root: &Path, documents: &Documents) -> Rc<[Part]> {
        let is_named = self.named.iter().any(|project| project == root);
        let search = || {
            let mut files = Vec::new();
            let (mut pending, mut budget) =
                (std::collections::VecDeque::from([root.to_owned()]), PROJECT_ENTRIES);
            while let Some(path) = pending.pop_front() {
                if !path.is_dir() {
                    files.extend(Part::of_file(&path, documents));
                } else if budget > 0 && !path.is_symlink() {
                    let inside = entries(&path, documents);
                    budget = budget.saturating_sub(inside.len());
                    pending.extend(
                        inside.into_iter().filter(|entry| disk::is_in_project(entry) && !is_skipped(entry)),
                    );
                }
            }
            let imported: Vec<_> = files.iter().flat_map(|file| file.imports.iter().cloned()).collect();
            if is_named {
                Rc::from([Part::joined(root, files)])
            } else {
                group(root, files, &imported, 0).into()
            }
        };
        self.found.entry(root.to_owned()).or_insert_with(search).clone()
    }
}

/// Whether no folder's project could hold this KDL file.
fn is_alone(file: &Path) -> bool {
    disk::is_kdl(file) && (is_hidden(file) || !file.parent().is_some_and(Path::is_dir))
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_skipped(path: &Path) -> bool {
    is_hidden(path) || path.file_name().is_some_and(|name| BUILT.iter().any(|built| name == *built))
}

/// What a folder holds, with the files that are not saved yet.
fn entries(folder: &Path, documents: &Documents) -> BTreeSet<PathBuf> {
    let saved = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    saved.chain(documents.paths().filter(|open| open.parent() == Some(folder)).cloned()).collect()
}

/// The projects among `parts` that hold a file or import it, however indirectly.
fn readers(file: &Path, parts: &[&Part]) -> Vec<PathBuf> {
    let mut found: Vec<_> =
        parts.iter().copied().filter(|part| part.holds(file) || part.imports(file)).collect();
    while let Some(importer) = parts.iter().find(|part| {
        found.iter().all(|known| known.path != part.path)
            && found.iter().any(|known| part.imports(&known.path))
    }) {
        found.push(importer);
    }
    // What is only there to be imported may need the names of its importers.
    let is_imported = |part: &Part| part.holds(file) || found.iter().any(|other| other.imports(&part.path));
    let has_importer = found.iter().any(|part| part.has_prompt);
    let whole = found.iter().filter(|part| part.has_prompt || !has_importer || !is_imported(part));
    whole.map(|part| part.path.clone()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Sorts the files under `folder` into projects, from the innermost folders out.
fn group(folder: &Path, files: Vec<Part>, imported: &[PathBuf], depth: usize) -> Vec<Part> {
    let (mut own, mut below) = (Vec::new(), BTreeMap::<PathBuf, Vec<Part>>::new());
    for file in files {
        match file.path.ancestors().skip(1).find(|inner| inner.parent() == Some(folder) && depth < NESTING) {
            Some(inner) => below.entry(inner.to_owned()).or_default().push(file),
            None => own.push(file),
        }
    }
    let mut parts: Vec<_> =
        below.into_iter().flat_map(|(inner, files)| group(&inner, files, imported, depth + 1)).collect();
    let (links, clashes) = (links(&own, &parts, imported), clashes(&parts));
    let is_one = if own.is_empty() { links > clashes } else { links >= clashes };
    parts.extend(own);
    if is_one { vec![Part::joined(folder, parts)] } else { parts }
}

/// Counts the names that several parts declare, which one project could not.
fn clashes(parts: &[Part]) -> usize {
    let mut seen = HashSet::new();
    let again = parts.iter().flat_map(|part| &part.declared).filter(|name| !seen.insert(*name));
    again.collect::<HashSet<_>>().len()
}

/// Counts the names that one part lacks and another has. Between two folders with prompts, those are mistakes.
fn links(own: &[Part], folders: &[Part], imported: &[PathBuf]) -> usize {
    let apart = folders.iter().filter(|part| !imported.iter().any(|import| part.path.starts_with(import)));
    let (whole, loose): (Vec<_>, Vec<_>) = apart.partition(|part| part.has_prompt);
    let loose: Vec<_> = loose.into_iter().chain(own).collect();
    let [in_whole, in_loose] =
        [&whole, &loose].map(|parts| parts.iter().flat_map(|part| part.names()).collect::<HashSet<_>>());
    let of_whole = whole.iter().flat_map(|part| part.lacks()).filter(|name| in_loose.contains(name));
    let of_loose = loose.iter().flat_map(|part| part.lacks());
    let of_loose = of_loose.filter(|name| in_loose.contains(name) || in_whole.contains(name));
    of_whole.chain(of_loose).collect::<HashSet<_>>().len()
}

impl Part {
    /// Gives nothing for another program's KDL, unless it is open.
    fn of_file(path: &Path, documents: &Documents) -> Option<Part> {
        let open = documents.get(path).map(|open| open.source.text.to_string());
        let is_open = open.is_some();
        let text = open.or_else(|| disk::decode(disk::read(path, FILE_BYTES).ok()?).ok())?;
        let outline = Outline::of(&text);
        let mut part = Part { path: path.to_owned(), ..Part::default() };
        for node in outline.nodes.iter().filter(|node| node.parent.is_none()) {
            let Some((kind, name)) = node.kind().zip(node.argument(0)) else { continue };
            part.has_prompt |= kind == Kind::Prompt;
            match kind {
                Kind::Import => {
                    part.imports.extend(path.parent().map(|folder| real_path(&folder.join(name.as_str()))))
                }
                _ => drop(part.declared.insert((kind.spec().name, name.as_str().to_owned()))),
            }
        }
        let marks = highlight::of_kdl(&outline);
        let words = |classes: &[Class]| {
            let wanted = marks.iter().filter(|(_, class)| classes.contains(class));
            wanted
                .filter_map(|(range, _)| text.get(range.clone()))
                .map(str::to_owned)
                .collect::<BTreeSet<_>>()
        };
        part.used = &words(&[Class::Variable, Class::Type]) - &words(&[Class::Parameter]);
        (is_open || !part.declared.is_empty() || !part.imports.is_empty()).then_some(part)
    }

    fn joined(path: &Path, parts: Vec<Part>) -> Part {
        let mut all = Part { path: path.to_owned(), ..Part::default() };
        for part in parts {
            all.has_prompt |= part.has_prompt;
            all.imports.extend(part.imports);
            all.declared.extend(part.declared);
            all.used.extend(part.used);
        }
        all
    }

    fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.path)
    }

    /// A file that is imported brings the templates beside it.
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

    fn lacks(&self) -> impl Iterator<Item = &String> {
        let own: HashSet<_> = self.names().collect();
        self.used.iter().filter(move |name| !own.contains(name))
    }
}

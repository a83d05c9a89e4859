//! The folders and links that lead to a project's files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::disk;
use crate::engine::limits::PLAN_BYTES;

/// As many as Linux follows.
const LINKS: usize = 40;

#[derive(Default)]
pub(super) struct Routes {
    /// Every entry on the way, each in a folder that is not a link.
    steps: BTreeSet<PathBuf>,
    /// The folders whose listing is part of the project.
    listed: BTreeSet<PathBuf>,
}

impl Routes {
    pub fn to(paths: &BTreeSet<PathBuf>) -> Routes {
        let mut routes = Routes::default();
        for path in paths.iter().filter_map(|path| std::path::absolute(path).ok()) {
            let end = routes.follow(PathBuf::new(), &path, &mut 0);
            routes.listed.extend(end.filter(|end| end.is_dir()));
        }
        routes
    }

    /// Walks `path` from `here` as the system would, and returns where it ends, if it leads anywhere.
    fn follow(&mut self, mut here: PathBuf, path: &Path, links: &mut usize) -> Option<PathBuf> {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(here.pop()),
                Component::Prefix(_) | Component::RootDir => here.push(part),
                Component::Normal(name) => {
                    let next = here.join(name);
                    self.steps.insert(next.clone());
                    here = if next.symlink_metadata().ok()?.is_symlink() {
                        *links += 1;
                        self.follow(here, &fs::read_link(&next).ok().filter(|_| *links <= LINKS)?, links)?
                    } else {
                        next
                    };
                }
            }
        }
        Some(here)
    }

    pub fn include(&self, others: &Routes) -> bool {
        others.steps.is_subset(&self.steps) && others.listed.is_subset(&self.listed)
    }

    /// Each comes before those inside it.
    pub fn folders(&self) -> BTreeSet<PathBuf> {
        self.steps
            .iter()
            .filter_map(|step| step.parent())
            .map(Path::to_owned)
            .chain(self.listed.clone())
            .collect()
    }

    /// Whether a change to `path` can change the project.
    pub fn pass(&self, path: &Path) -> bool {
        self.steps.contains(path)
            || (path.parent().is_some_and(|folder| self.listed.contains(folder)) && disk::is_in_project(path))
    }
}

/// A hash of the files, and of what the folders list.
pub(crate) fn content(paths: &BTreeSet<PathBuf>) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for path in paths {
        let entries = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
        let listing: BTreeSet<_> = entries.filter(|entry| disk::is_in_project(entry)).collect();
        let bytes = disk::read(path, PLAN_BYTES).ok().map(|bytes| blake3::hash(&bytes));
        hasher.update(format!("{listing:?}{bytes:?}").as_bytes());
    }
    hasher.finalize()
}

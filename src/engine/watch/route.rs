//! The folders and links that lead to a project's files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::disk;
use crate::engine::limits::PLAN_BYTES;

/// The most symlinks that Linux follows in one path.
const MAX_SYMLINKS: usize = 40;

#[derive(Default)]
pub(super) struct PathRoutes {
    /// Every directory entry on the way to a file. The parent of each has its symlinks resolved.
    steps: BTreeSet<PathBuf>,
    /// The folders whose listing is part of the project.
    listed: BTreeSet<PathBuf>,
}

impl PathRoutes {
    pub fn to(paths: &BTreeSet<PathBuf>) -> PathRoutes {
        let mut routes = PathRoutes::default();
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
                Component::ParentDir => {
                    here.pop();
                }
                Component::Prefix(_) | Component::RootDir => here.push(part),
                Component::Normal(name) => {
                    let next = here.join(name);
                    self.steps.insert(next.clone());
                    here = if next.symlink_metadata().ok()?.is_symlink() {
                        *links += 1;
                        let target = fs::read_link(&next).ok().filter(|_| *links <= MAX_SYMLINKS)?;
                        self.follow(here, &target, links)?
                    } else {
                        next
                    };
                }
            }
        }
        Some(here)
    }

    pub fn contains(&self, others: &PathRoutes) -> bool {
        others.steps.is_subset(&self.steps) && others.listed.is_subset(&self.listed)
    }

    /// The folders to watch, parents first.
    pub fn folders(&self) -> BTreeSet<PathBuf> {
        let parents = self.steps.iter().filter_map(|step| step.parent()).map(Path::to_owned);
        parents.chain(self.listed.clone()).collect()
    }

    /// Whether a change to `path` can change the project.
    pub fn is_affected_by(&self, path: &Path) -> bool {
        self.steps.contains(path)
            || (path.parent().is_some_and(|folder| self.listed.contains(folder)) && disk::is_in_project(path))
    }
}

/// A hash of the files' contents and the folders' listings.
pub(crate) fn content_hash(paths: &BTreeSet<PathBuf>) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for path in paths {
        let mut listing = disk::entries(path);
        listing.retain(|entry| disk::is_in_project(entry));
        let bytes = disk::read(path, PLAN_BYTES).ok().map(|bytes| blake3::hash(&bytes));
        hasher.update(format!("{listing:?}{bytes:?}").as_bytes());
    }
    hasher.finalize()
}

//! What the editor has open, the projects that those files are in, and what is kept between checks.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use gen_lsp_types::{Location, Uri};

use super::checked::Checked;
use super::documents::Documents;
use super::projects::Projects;
use super::source::Source;
use super::uri;
use crate::compiler::check::Index;
use crate::compiler::load::{Buffers, Project};
use crate::compiler::{Fixtures, ParsedFiles, analyse};

#[derive(Default)]
pub(super) struct Workspace {
    pub documents: Documents,
    pub projects: Projects,
    parsed: HashMap<PathBuf, ParsedFiles>,
}

impl Workspace {
    /// The projects that may read a file: its own, and those that import it.
    pub fn projects_of(&mut self, file: &Path) -> Vec<PathBuf> {
        self.projects.of(file, &self.documents)
    }

    /// Checks a project for its problems alone.
    pub fn check(&mut self, project: &Path) -> Checked {
        self.run(project, self.documents.buffers(), None)
    }

    /// Checks a project as it would be with `changed` files, and finds what its names mean.
    pub fn index(&mut self, project: &Path, changed: &Buffers) -> Checked {
        let mut buffers = self.documents.buffers();
        buffers.extend(changed.clone());
        self.run(project, buffers, Some(Index::default()))
    }

    /// The same for each project of a file, as it is.
    pub fn index_around(&mut self, file: &Path) -> Vec<Checked> {
        self.projects_of(file).iter().map(|project| self.index(project, &Buffers::new())).collect()
    }

    /// The disk is read each time, so only parsing is saved, and nothing can go stale.
    fn run(&mut self, path: &Path, buffers: Buffers, mut index: Option<Index>) -> Checked {
        let mut project = Project::open(path, buffers);
        let parsed = self.parsed.entry(path.to_owned()).or_default();
        let analysis = analyse(&mut project, parsed, index.as_mut(), Fixtures::Required);
        let files = project.real_files().into_iter().map(|(path, text)| self.documents.source(path, text));
        Checked {
            analysis,
            index: index.unwrap_or_default(),
            files: files.collect(),
            consulted: project.consulted,
        }
    }

    pub fn keep_only(&mut self, is_wanted: impl Fn(&Path) -> bool) {
        self.parsed.retain(|project, _| is_wanted(project));
    }

    /// A file by the name that the editor knows it by, or would.
    pub fn uri(&self, path: &Path) -> Uri {
        let open = self.documents.get(path).map(|open| open.uri.clone());
        open.unwrap_or_else(|| uri::from_path(&self.projects.as_in_editor(path)))
    }

    pub fn location(&self, source: &Source, range: Range<usize>) -> Location {
        Location { uri: self.uri(&source.path), range: source.range(range) }
    }
}

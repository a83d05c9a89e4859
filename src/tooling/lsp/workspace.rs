//! The open documents, their projects, and the parse cache that is kept between checks.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use gen_lsp_types::{Location, Uri};

use super::capabilities::ClientCapabilities;
use super::checked::CheckedProject;
use super::documents::OpenDocuments;
use super::projects::ProjectFinder;
use super::text_file::TextFile;
use super::uri;
use crate::compiler::check::SymbolIndex;
use crate::compiler::load::{Project, UnsavedBuffers};
use crate::compiler::{FixturePolicy, ParsedFiles, analyse};

#[derive(Default)]
pub(super) struct Workspace {
    pub client: ClientCapabilities,
    pub documents: OpenDocuments,
    pub projects: ProjectFinder,
    parsed: HashMap<PathBuf, ParsedFiles>,
}

impl Workspace {
    /// The projects that may read a file: its own, and those that import it.
    pub fn projects_of(&mut self, file: &Path) -> Vec<PathBuf> {
        self.projects.projects_of(file, &self.documents)
    }

    /// Checks a project without building the name index.
    pub fn check(&mut self, project: &Path) -> CheckedProject {
        self.run(project, self.documents.buffers(), None)
    }

    /// Checks a project with the `changed` buffers applied, and builds the name index.
    pub fn index(&mut self, project: &Path, changed: &UnsavedBuffers) -> CheckedProject {
        let mut buffers = self.documents.buffers();
        buffers.extend(changed.clone());
        self.run(project, buffers, Some(SymbolIndex::default()))
    }

    /// Indexes each project that reads `file`.
    pub fn index_projects_of(&mut self, file: &Path) -> Vec<CheckedProject> {
        self.projects_of(file).iter().map(|project| self.index(project, &UnsavedBuffers::new())).collect()
    }

    /// The disk is read each time and only parsing is cached, so nothing can go stale.
    fn run(
        &mut self,
        path: &Path,
        buffers: UnsavedBuffers,
        mut index: Option<SymbolIndex>,
    ) -> CheckedProject {
        let mut project = Project::open(path, buffers);
        let parsed = self.parsed.entry(path.to_owned()).or_default();
        let analysis = analyse(&mut project, parsed, index.as_mut(), FixturePolicy::Required);
        let files =
            project.files.into_iter().map(|file| self.documents.source(file.real, file.text)).collect();
        let index = index.unwrap_or_default();
        CheckedProject { root: path.to_owned(), analysis, index, files, consulted: project.consulted }
    }

    pub fn retain_parsed(&mut self, is_wanted: impl Fn(&Path) -> bool) {
        self.parsed.retain(|project, _| is_wanted(project));
    }

    /// The URI by which the editor knows a file, or would know it.
    pub fn uri(&self, path: &Path) -> Uri {
        let open = self.documents.get(path).map(|open| open.uri.clone());
        open.unwrap_or_else(|| uri::from_path(&self.projects.editor_path(path)))
    }

    pub fn location(&self, source: &TextFile, range: Range<usize>) -> Location {
        Location { uri: self.uri(&source.path), range: source.range(range) }
    }
}

//! The result of checking one project, and lookups in that result.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::text_file::TextFile;
use crate::compiler::Analysis;
use crate::compiler::check::SymbolIndex;
use crate::compiler::diagnostic::{FileId, Span};
use crate::compiler::syntax::{Element, ElementKind};
use crate::tooling::report::walk;

pub(super) struct CheckedProject {
    /// The project's file or folder.
    pub root: PathBuf,
    pub analysis: Analysis,
    /// The name index. Empty unless the check was asked to build it.
    pub index: SymbolIndex,
    /// The files, indexed by `FileId`. The first is a placeholder for the project as a whole.
    pub files: Vec<Rc<TextFile>>,
    /// The files and folders that were looked for.
    pub consulted: BTreeSet<PathBuf>,
}

/// A byte range in a file. Unlike a `Span`, it is the same in every project that reads the file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct FileRange {
    pub path: PathBuf,
    pub start: usize,
    pub end: usize,
}

/// A KDL node, with its parent.
#[derive(Clone, Copy)]
pub(super) struct DeclaredNode<'a> {
    pub element: &'a Element,
    pub parent: Option<&'a Element>,
}

/// Whether any of `projects` reads `path` as a template.
pub(super) fn is_template(projects: &[CheckedProject], path: &Path) -> bool {
    let mut templates = projects
        .iter()
        .flat_map(|checked| checked.index.templates.iter().filter_map(|file| checked.source(*file)));
    templates.any(|source| source.path == path)
}

impl CheckedProject {
    pub fn source(&self, file: FileId) -> Option<&Rc<TextFile>> {
        self.files.get(file.0).filter(|_| file.0 > 0)
    }

    pub fn source_at(&self, path: &Path) -> Option<&Rc<TextFile>> {
        self.files.iter().skip(1).find(|source| source.path == path)
    }

    pub fn text_at(&self, span: Span) -> &str {
        self.source(span.file).map_or("", |source| source.slice(span.start..span.end))
    }

    pub fn file_range(&self, span: Span) -> FileRange {
        let path = self.source(span.file).map(|source| source.path.clone()).unwrap_or_default();
        FileRange { path, start: span.start, end: span.end }
    }

    /// Whether a cursor is in `span`, or at its end.
    pub fn touches(&self, span: Span, path: &Path, offset: usize) -> bool {
        (span.start..=span.end).contains(&offset)
            && self.source(span.file).is_some_and(|file| file.path == path)
    }

    /// The span of the name at a cursor, paired with each declaration that the name resolves to.
    pub fn mentions_at(&self, path: &Path, offset: usize) -> impl Iterator<Item = (Span, Span)> {
        self.index.mentions.iter().copied().filter(move |(at, _)| self.touches(*at, path, offset))
    }

    pub fn elements(&self) -> impl Iterator<Item = &Element> {
        self.analysis.declarations.elements.iter().map(|element| &**element)
    }

    pub fn nodes(&self) -> impl Iterator<Item = DeclaredNode<'_>> {
        let roots = self.elements().map(|element| DeclaredNode { element, parent: None });
        walk::depth_first(roots.collect(), |&DeclaredNode { element: parent, .. }| {
            parent.children.iter().map(|element| DeclaredNode { element, parent: Some(parent) }).collect()
        })
    }

    /// The declaring node of each name, by the name's span. Names bound by a template or by a `key=value` pair are not
    /// included.
    pub fn declarations(&self) -> HashMap<Span, DeclaredNode<'_>> {
        let name = |element: &Element| {
            if element.kind == ElementKind::Field { element.keyword.inner() } else { element.name().inner() }
        };
        self.nodes().map(|declared| (name(declared.element), declared)).collect()
    }
}

//! One project, checked.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::source::Source;
use crate::compiler::Analysis;
use crate::compiler::check::Index;
use crate::compiler::diagnostic::{FileId, Span};
use crate::compiler::syntax::{Element, Kind};

pub(super) struct Checked {
    pub analysis: Analysis,
    /// Empty unless it was asked for.
    pub index: Index,
    /// By their ids. The first stands for the project as a whole.
    pub files: Vec<Rc<Source>>,
    /// The files and folders that were looked for.
    pub consulted: BTreeSet<PathBuf>,
}

/// A stretch of a file. Unlike a span, it is the same in every project that reads the file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Place {
    pub path: PathBuf,
    pub start: usize,
    pub end: usize,
}

/// What declares a name in KDL, and the node around that.
#[derive(Clone, Copy)]
pub(super) struct Declared<'a> {
    pub element: &'a Element,
    pub parent: Option<&'a Element>,
}

impl Checked {
    pub fn source(&self, file: FileId) -> Option<&Rc<Source>> {
        self.files.get(file.0).filter(|_| file.0 > 0)
    }

    pub fn source_at(&self, path: &Path) -> Option<&Rc<Source>> {
        self.files.iter().skip(1).find(|source| source.path == path)
    }

    pub fn written(&self, span: Span) -> &str {
        self.source(span.file).map_or("", |source| source.slice(span.start..span.end))
    }

    pub fn place(&self, span: Span) -> Place {
        let path = self.source(span.file).map(|source| source.path.clone()).unwrap_or_default();
        Place { path, start: span.start, end: span.end }
    }

    /// Whether a cursor is in `span`, or at its end.
    pub fn touches(&self, span: Span, path: &Path, offset: usize) -> bool {
        (span.start..=span.end).contains(&offset)
            && self.source(span.file).is_some_and(|file| file.path == path)
    }

    /// The name at a cursor, with each declaration that it means.
    pub fn mentions_at(&self, path: &Path, offset: usize) -> impl Iterator<Item = (Span, Span)> {
        self.index.mentions.iter().copied().filter(move |(at, _)| self.touches(*at, path, offset))
    }

    pub fn is_template(&self, path: &Path) -> bool {
        self.index.templates.iter().filter_map(|file| self.source(*file)).any(|source| source.path == path)
    }

    pub fn elements(&self) -> impl Iterator<Item = &Element> {
        self.analysis.declarations.elements.iter().map(|element| &**element)
    }

    /// Every node, with the one around it.
    pub fn nodes(&self) -> impl Iterator<Item = Declared<'_>> {
        let mut pending: Vec<_> = self.elements().map(|element| Declared { element, parent: None }).collect();
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            let parent = Some(next.element);
            pending.extend(next.element.children.iter().map(|element| Declared { element, parent }));
            Some(next)
        })
    }

    /// What declares each name, apart from those that a template sets or a pair gives.
    pub fn declarations(&self) -> HashMap<Span, Declared<'_>> {
        let name = |element: &Element| {
            if element.kind == Kind::Field { element.keyword.inner() } else { element.name().inner() }
        };
        self.nodes().map(|declared| (name(declared.element), declared)).collect()
    }
}

//! Go to definition, and find references.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use gen_lsp_types::{Location, Range};

use super::checked::{CheckedProject, FileRange};
use super::workspace::Workspace;
use crate::compiler::diagnostic::Span;
use crate::compiler::load::UnsavedBuffers;

pub(super) fn definition(workspace: &mut Workspace, path: &Path, offset: usize) -> Vec<Location> {
    let projects = workspace.index_projects_of(path);
    let mut ranges = BTreeSet::new();
    for checked in &projects {
        ranges.extend(checked.mentions_at(path, offset).map(|(_, declared)| checked.file_range(declared)));
        let files = checked.index.paths.iter().filter(|(at, _)| checked.touches(*at, path, offset));
        ranges.extend(files.map(|(_, file)| checked.file_range(Span::new(*file, 0..0))));
    }
    ranges.iter().filter_map(|range| locate(workspace, &projects, range)).collect()
}

pub(super) fn references(
    workspace: &mut Workspace,
    path: &Path,
    offset: usize,
    with_declaration: bool,
) -> Vec<Location> {
    let Some(name) = NameOccurrences::at(workspace, path, offset) else { return Vec::new() };
    let wanted = name.ranges.iter().filter(|range| with_declaration || !name.declarations.contains(range));
    wanted.filter_map(|range| locate(workspace, &name.projects, range)).collect()
}

pub(super) fn locate(
    workspace: &Workspace,
    projects: &[CheckedProject],
    range: &FileRange,
) -> Option<Location> {
    let source = projects.iter().find_map(|checked| checked.source_at(&range.path))?;
    Some(workspace.location(source, range.start..range.end))
}

/// Every occurrence of the name at a cursor, in all the projects that share the name.
pub(super) struct NameOccurrences {
    /// The occurrence at the cursor.
    pub range: Range,
    pub text: String,
    pub ranges: BTreeSet<FileRange>,
    pub declarations: BTreeSet<FileRange>,
    pub projects: Vec<CheckedProject>,
}

impl NameOccurrences {
    pub fn at(workspace: &mut Workspace, path: &Path, offset: usize) -> Option<NameOccurrences> {
        let mut projects = workspace.index_projects_of(path);
        let (checked, (at, _)) =
            projects.iter().find_map(|checked| Some((checked, checked.mentions_at(path, offset).next()?)))?;
        let start = checked.file_range(at);
        let text = checked.text_at(at).to_owned();
        let range = checked.source(at.file)?.range(at.start..at.end);
        // A name in an imported file also occurs in every other importer, so add projects until none is new.
        let ranges = loop {
            let ranges = connected_ranges(&projects, &start);
            let files: BTreeSet<_> = ranges.iter().map(|range| &range.path).collect();
            let mut roots: BTreeSet<_> = files.iter().flat_map(|file| workspace.projects_of(file)).collect();
            roots.retain(|root| projects.iter().all(|checked| checked.root != *root));
            if roots.is_empty() {
                break ranges;
            }
            projects.extend(roots.iter().map(|root| workspace.index(root, &UnsavedBuffers::new())));
        };
        let mut declarations = BTreeSet::new();
        for checked in &projects {
            let declared = checked.index.mentions.iter().map(|(_, to)| checked.file_range(*to));
            declarations.extend(declared.filter(|range| ranges.contains(range)));
        }
        Some(NameOccurrences { range, text, ranges, declarations, projects })
    }
}

/// The edges of the name graph: each mention with its declaration, and each pair of tied declarations.
pub(super) fn links(checked: &CheckedProject) -> impl Iterator<Item = (FileRange, FileRange)> {
    let all =
        checked.index.mentions.iter().chain(&checked.index.linked_names).filter(|(from, to)| from != to);
    all.map(|(from, to)| (checked.file_range(*from), checked.file_range(*to)))
}

fn connected_ranges(projects: &[CheckedProject], start: &FileRange) -> BTreeSet<FileRange> {
    let mut neighbours = HashMap::<FileRange, Vec<FileRange>>::new();
    for (from, to) in projects.iter().flat_map(links) {
        neighbours.entry(from.clone()).or_default().push(to.clone());
        neighbours.entry(to).or_default().push(from);
    }
    let mut found = BTreeSet::new();
    let mut pending = vec![start.clone()];
    while let Some(range) = pending.pop() {
        pending.extend(neighbours.remove(&range).unwrap_or_default());
        found.insert(range);
    }
    found
}

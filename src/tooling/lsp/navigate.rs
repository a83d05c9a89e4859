//! Definitions and references.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use gen_lsp_types::{Location, Range};

use super::checked::{Checked, Place};
use super::workspace::Workspace;
use crate::compiler::load::Buffers;

pub(super) fn definition(workspace: &mut Workspace, path: &Path, offset: usize) -> Vec<Location> {
    let projects = workspace.index_around(path);
    let mut places = BTreeSet::new();
    for checked in &projects {
        places.extend(checked.mentions_at(path, offset).map(|(_, declared)| checked.place(declared)));
        let files = checked.index.paths.iter().filter(|(at, _)| checked.touches(*at, path, offset));
        places.extend(
            files.map(|(_, file)| checked.place(crate::compiler::diagnostic::Span::new(*file, 0..0))),
        );
    }
    places.iter().filter_map(|place| locate(workspace, &projects, place)).collect()
}

pub(super) fn references(
    workspace: &mut Workspace,
    path: &Path,
    offset: usize,
    with_declaration: bool,
) -> Vec<Location> {
    let Some(name) = Name::at(workspace, path, offset) else { return Vec::new() };
    let wanted = name.places.iter().filter(|place| with_declaration || !name.declarations.contains(place));
    wanted.filter_map(|place| locate(workspace, &name.projects, place)).collect()
}

pub(super) fn locate(workspace: &Workspace, projects: &[Checked], place: &Place) -> Option<Location> {
    let source = projects.iter().find_map(|checked| checked.source_at(&place.path))?;
    Some(workspace.location(source, place.start..place.end))
}

/// All that must be spelt like the name at a cursor, in every project that has a part in it.
pub(super) struct Name {
    pub range: Range,
    pub written: String,
    pub places: BTreeSet<Place>,
    pub declarations: BTreeSet<Place>,
    pub roots: Vec<std::path::PathBuf>,
    /// One for each of the `roots`.
    pub projects: Vec<Checked>,
}

impl Name {
    pub fn at(workspace: &mut Workspace, path: &Path, offset: usize) -> Option<Name> {
        let (mut roots, mut projects) = (workspace.projects_of(path), workspace.index_around(path));
        let (checked, (at, _)) =
            projects.iter().find_map(|checked| Some((checked, checked.mentions_at(path, offset).next()?)))?;
        let (start, written) = (checked.place(at), checked.written(at).to_owned());
        let range = checked.source(at.file)?.range(at.start..at.end);
        // A name in an imported file is also one of every other importer.
        let places = loop {
            let places = connected(&projects, &start);
            let files: BTreeSet<_> = places.iter().map(|place| &place.path).collect();
            let reached: BTreeSet<_> =
                files.into_iter().flat_map(|file| workspace.projects_of(file)).collect();
            let new: Vec<_> = reached.into_iter().filter(|root| !roots.contains(root)).collect();
            if new.is_empty() {
                break places;
            }
            projects.extend(new.iter().map(|root| workspace.index(root, &Buffers::new())));
            roots.extend(new);
        };
        let declared = projects
            .iter()
            .flat_map(|checked| checked.index.mentions.iter().map(|(_, to)| checked.place(*to)));
        let declarations = declared.filter(|place| places.contains(place)).collect();
        Some(Name { range, written, places, declarations, roots, projects })
    }
}

/// Each name with its declaration, and each pair of declarations that are tied.
pub(super) fn links(checked: &Checked) -> impl Iterator<Item = (Place, Place)> {
    let all = checked.index.mentions.iter().chain(&checked.index.ties).filter(|(from, to)| from != to);
    all.map(|(from, to)| (checked.place(*from), checked.place(*to)))
}

fn connected(projects: &[Checked], start: &Place) -> BTreeSet<Place> {
    let mut neighbours = HashMap::<Place, Vec<Place>>::new();
    for (from, to) in projects.iter().flat_map(links) {
        neighbours.entry(from.clone()).or_default().push(to.clone());
        neighbours.entry(to).or_default().push(from);
    }
    let (mut found, mut pending) = (BTreeSet::new(), vec![start.clone()]);
    while let Some(place) = pending.pop() {
        pending.extend(neighbours.remove(&place).unwrap_or_default());
        found.insert(place);
    }
    found
}

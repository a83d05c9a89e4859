//! Renames, which must leave every prompt as it was.
//!
//! The edits are tried first: each project must still compile, and each name must still mean what it did.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use gen_lsp_types::{PrepareRenamePlaceholder, TextEdit, WorkspaceEdit};

use super::checked::{Checked, Declared, Place};
use super::navigate::{Name, links, locate};
use super::workspace::Workspace;
use crate::compiler::diagnostic::Problem;
use crate::compiler::load::Buffers;
use crate::compiler::syntax::Kind;
use crate::compiler::syntax::settings::ACCEPT;
use crate::compiler::syntax::tokens::spell;
use crate::plan::{Driver, Node, Plan, json_schema};
use crate::runtime::suggest::quoted;

pub(super) struct Renamed {
    pub edit: WorkspaceEdit,
    /// What must follow outside the project.
    pub notice: Option<String>,
}

pub(super) fn prepare(
    workspace: &mut Workspace,
    path: &Path,
    offset: usize,
) -> Result<PrepareRenamePlaceholder, String> {
    let name = renameable(workspace, path, offset)?;
    Ok(PrepareRenamePlaceholder { range: name.range, placeholder: name.written })
}

pub(super) fn rename(
    workspace: &mut Workspace,
    path: &Path,
    offset: usize,
    new: &str,
) -> Result<Renamed, String> {
    let name = renameable(workspace, path, offset)?;
    if spell(new) != new || new.contains(['<', '>', '?']) {
        return Err(format!(
            "{} is not a name: start with a letter, use letters, digits and `_`, and avoid KDL's keywords",
            quoted(new)
        ));
    }
    let changed = edited_files(&name, new);
    for (root, before) in name.roots.iter().zip(&name.projects) {
        let after = workspace.index(root, &changed);
        compare(&name, new, before, &after)
            .map_err(|why| format!("cannot rename to {}: {why}", quoted(new)))?;
    }
    let mut changes = HashMap::<_, Vec<_>>::new();
    for at in name.places.iter().filter_map(|place| locate(workspace, &name.projects, place)) {
        changes.entry(at.uri).or_default().push(TextEdit { range: at.range, new_text: new.to_owned() });
    }
    let notice = (new != name.written && is_known_to_hosts(&name))
        .then(|| format!("a host or stored data that says `{}` must now say `{new}`", name.written));
    Ok(Renamed { edit: WorkspaceEdit { changes: Some(changes), ..WorkspaceEdit::default() }, notice })
}

fn renameable(workspace: &mut Workspace, path: &Path, offset: usize) -> Result<Name, String> {
    let name = Name::at(workspace, path, offset).ok_or("there is no declared name here")?;
    let refuse = |why: &str| Err(format!("cannot rename {}: {why}", quoted(&name.written)));
    if let Some(problem) = name.projects.iter().find_map(first_error) {
        return refuse(&format!("an error may hide some of its uses; first fix: {}", problem.message));
    }
    for checked in &name.projects {
        for Declared { element, .. } in declarations(&name, checked) {
            match element.kind {
                Kind::Tool => return refuse("the model is told a tool's name"),
                Kind::Field => return refuse("a field's name is a key in the data, which the model may see"),
                _ => {}
            }
        }
        let mut accepted = checked.nodes().flat_map(|node| node.element.texts(&ACCEPT));
        if accepted.any(|block| name.places.contains(&checked.place(block.inner())))
            || has_stored_param(&name, checked)
        {
            return refuse("stored histories hold this name");
        }
    }
    Ok(name)
}

fn first_error(checked: &Checked) -> Option<&Problem> {
    checked.analysis.problems.iter().find(|problem| problem.is_error())
}

fn declarations<'a>(name: &Name, checked: &'a Checked) -> Vec<Declared<'a>> {
    let own = checked
        .index
        .mentions
        .iter()
        .filter(|(at, to)| at == to && name.declarations.contains(&checked.place(*to)));
    let all = checked.declarations();
    own.filter_map(|(_, declared)| all.get(declared).copied()).collect()
}

fn has_stored_param(name: &Name, checked: &Checked) -> bool {
    let is_stored = |block: &str| {
        checked.analysis.plan.nodes.iter().any(|node| match node {
            Node::History(history) => {
                history.accepts.get(block).is_some_and(|accepted| accepted.node.is_some())
            }
            _ => false,
        })
    };
    let params =
        declarations(name, checked).into_iter().filter(|declared| declared.element.kind == Kind::Param);
    params.filter_map(|param| param.parent).any(|block| is_stored(block.name().as_str()))
}

/// Whether a host gives or calls something by this name, or is handed an argument of it.
fn is_known_to_hosts(name: &Name) -> bool {
    name.projects.iter().any(|checked| {
        let is_named = |declared: &Declared<'_>| {
            matches!(declared.element.kind, Kind::Input | Kind::Source | Kind::Prompt | Kind::Model)
        };
        let in_sources =
            checked.nodes().filter(|node| node.parent.is_some_and(|parent| parent.kind == Kind::Source));
        let mut arguments = in_sources
            .filter(|node| matches!(node.element.kind, Kind::Args | Kind::Each))
            .flat_map(|node| node.element.words().chain(node.element.pairs.iter().map(|(key, _)| key)));
        declarations(name, checked).iter().any(is_named)
            || arguments.any(|word| name.places.contains(&checked.place(word.inner())))
    })
}

fn edited_files(name: &Name, new: &str) -> Buffers {
    let mut texts = HashMap::new();
    for place in name.places.iter().rev() {
        if let Some(source) = name.projects.iter().find_map(|checked| checked.source_at(&place.path)) {
            let text = texts.entry(place.path.clone()).or_insert_with(|| source.text.to_string());
            text.replace_range(place.start..place.end, new);
        }
    }
    texts.into_iter().map(|(path, text)| (path, text.into())).collect()
}

fn compare(name: &Name, new: &str, before: &Checked, after: &Checked) -> Result<(), String> {
    if let Some(problem) = first_error(after) {
        return Err(problem.message.clone());
    }
    let moved = |place: Place| {
        let first = Place { start: 0, end: 0, ..place.clone() };
        let earlier = name.places.range(first..place.clone());
        let start = earlier.fold(place.start, |start, edit| start + new.len() - (edit.end - edit.start));
        let len = if name.places.contains(&place) { new.len() } else { place.end - place.start };
        Place { start, end: start + len, ..place }
    };
    let expected: BTreeSet<_> = links(before).map(|(from, to)| (moved(from), moved(to))).collect();
    if expected != links(after).collect() {
        return Err("that name is in use, and one would be taken for the other".to_owned());
    }
    let (before, after) = (&before.analysis.plan, &after.analysis.plan);
    let is_same_level = |(old, now): (&String, &String)| old == now || (*old == name.written && now == new);
    if !before.levels.iter().zip(&after.levels).all(is_same_level) {
        return Err("levels below the same one are ordered by name, and this would reorder them".to_owned());
    }
    if schemas(before) != schemas(after) {
        return Err("the model is sent this name in a schema".to_owned());
    }
    Ok(())
}

/// The schemas that models are sent.
fn schemas(plan: &Plan) -> BTreeSet<String> {
    let outputs = plan.prompts.values().filter_map(|prompt| prompt.output.as_ref());
    let asked = plan.sources.values().filter(|source| matches!(source.driver, Driver::Ask(_)));
    let tools =
        plan.nodes.iter().filter_map(|node| if let Node::Tool(tool) = node { Some(tool) } else { None });
    let types = outputs
        .chain(asked.map(|source| &source.ty))
        .chain(tools.flat_map(|tool| &tool.params).map(|param| &param.ty));
    types.filter_map(|ty| json_schema(ty, &plan.types).ok()).map(|schema| schema.to_string()).collect()
}

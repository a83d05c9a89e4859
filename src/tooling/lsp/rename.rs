//! Rename, which must leave every rendered prompt unchanged.
//!
//! The edits are tried first: each project must still compile, and each name must still resolve as before.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use gen_lsp_types::{PrepareRenamePlaceholder, TextEdit, WorkspaceEdit};

use super::checked::{CheckedProject, DeclaredNode, FileRange};
use super::navigate::{NameOccurrences, links, locate};
use super::workspace::Workspace;
use crate::compiler::check::BUILT_IN_VALUES;
use crate::compiler::diagnostic::RawDiagnostic;
use crate::compiler::load::UnsavedBuffers;
use crate::compiler::syntax::ElementKind;
use crate::compiler::syntax::settings::ACCEPT;
use crate::compiler::syntax::tokens::to_kdl_string;
use crate::plan::{Driver, Node, Plan, json_schema};
use crate::runtime::wording::quoted;

pub(super) fn prepare(
    workspace: &mut Workspace,
    path: &Path,
    offset: usize,
) -> Result<PrepareRenamePlaceholder, String> {
    let name = find_renameable(workspace, path, offset)?;
    Ok(PrepareRenamePlaceholder { range: name.range, placeholder: name.text })
}

/// Returns the edit, and a notice if changes are needed outside the project too.
pub(super) fn rename(
    workspace: &mut Workspace,
    path: &Path,
    offset: usize,
    new: &str,
) -> Result<(WorkspaceEdit, Option<String>), String> {
    let name = find_renameable(workspace, path, offset)?;
    if to_kdl_string(new) != new || new.contains(['<', '>', '?']) {
        let help = "start with a letter, use letters, digits and `_`, and avoid KDL's keywords";
        return Err(format!("{} is not a name: {help}", quoted(new)));
    }
    if BUILT_IN_VALUES.contains(&new) {
        return Err(format!("cannot rename to `{new}`: it is built in, so one would be taken for the other"));
    }
    let changed = edited_files(&name, new);
    for before in &name.projects {
        verify(&name, new, before, &workspace.index(&before.root, &changed))
            .map_err(|why| format!("cannot rename to {}: {why}", quoted(new)))?;
    }
    let mut changes = HashMap::<_, Vec<_>>::new();
    for at in name.ranges.iter().filter_map(|range| locate(workspace, &name.projects, range)) {
        changes.entry(at.uri).or_default().push(TextEdit { range: at.range, new_text: new.to_owned() });
    }
    let notice = (new != name.text && is_known_to_hosts(&name))
        .then(|| format!("a host or stored data that says `{}` must now say `{new}`", name.text));
    Ok((WorkspaceEdit { changes: Some(changes), ..WorkspaceEdit::default() }, notice))
}

fn find_renameable(workspace: &mut Workspace, path: &Path, offset: usize) -> Result<NameOccurrences, String> {
    let name = NameOccurrences::at(workspace, path, offset).ok_or("there is no declared name here")?;
    let refuse = |why: &str| Err(format!("cannot rename {}: {why}", quoted(&name.text)));
    if let Some(problem) = name.projects.iter().find_map(first_error) {
        return refuse(&format!("an error may hide some of its uses; first fix: {}", problem.message));
    }
    for checked in &name.projects {
        let declarations = declarations(&name, checked);
        for DeclaredNode { element, .. } in &declarations {
            match element.kind {
                ElementKind::Tool => return refuse("the model is told a tool's name"),
                ElementKind::Field => {
                    return refuse("a field's name is a key in the data, which the model may see");
                }
                _ => {}
            }
        }
        let mut accepted = checked.nodes().flat_map(|node| node.element.texts(&ACCEPT));
        if accepted.any(|block| name.ranges.contains(&checked.file_range(block.inner())))
            || declarations.iter().any(|declared| is_stored_param(declared, &checked.analysis.plan))
        {
            return refuse("stored histories hold this name");
        }
    }
    Ok(name)
}

fn first_error(checked: &CheckedProject) -> Option<&RawDiagnostic> {
    checked.analysis.diagnostics.iter().find(|problem| problem.is_error())
}

fn declarations<'a>(name: &NameOccurrences, checked: &'a CheckedProject) -> Vec<DeclaredNode<'a>> {
    let all = checked.declarations();
    let declared = checked.index.mentions.iter().filter(|(at, to)| at == to).map(|(_, to)| *to);
    let own = declared.filter(|span| name.declarations.contains(&checked.file_range(*span)));
    own.filter_map(|span| all.get(&span).copied()).collect()
}

fn is_stored_param(declared: &DeclaredNode<'_>, plan: &Plan) -> bool {
    let Some(block) = declared.parent.filter(|_| declared.element.kind == ElementKind::Param) else {
        return false;
    };
    let histories = plan.nodes.iter().filter_map(Node::as_history);
    histories
        .filter_map(|history| history.accepts.get(block.name().as_str()))
        .any(|block| block.node.is_some())
}

/// Whether a host supplies or calls something by this name, or receives an argument with this name.
fn is_known_to_hosts(name: &NameOccurrences) -> bool {
    name.projects.iter().any(|checked| {
        let is_named = |declared: &DeclaredNode<'_>| {
            matches!(
                declared.element.kind,
                ElementKind::Input | ElementKind::Source | ElementKind::Prompt | ElementKind::Model
            )
        };
        let in_sources = checked
            .nodes()
            .filter(|node| node.parent.is_some_and(|parent| parent.kind == ElementKind::Source));
        let mut arguments = in_sources
            .filter(|node| matches!(node.element.kind, ElementKind::Args | ElementKind::Each))
            .flat_map(|node| node.element.words().chain(node.element.pairs.iter().map(|(key, _)| key)));
        declarations(name, checked).iter().any(is_named)
            || arguments.any(|word| name.ranges.contains(&checked.file_range(word.inner())))
    })
}

fn edited_files(name: &NameOccurrences, new: &str) -> UnsavedBuffers {
    let mut texts = HashMap::new();
    for range in name.ranges.iter().rev() {
        if let Some(source) = name.projects.iter().find_map(|checked| checked.source_at(&range.path)) {
            let text = texts.entry(range.path.clone()).or_insert_with(|| source.text.to_string());
            text.replace_range(range.start..range.end, new);
        }
    }
    texts.into_iter().map(|(path, text)| (path, text.into())).collect()
}

fn verify(
    name: &NameOccurrences,
    new: &str,
    before: &CheckedProject,
    after: &CheckedProject,
) -> Result<(), String> {
    if let Some(problem) = first_error(after) {
        return Err(problem.message.clone());
    }
    let shifted = |range: FileRange| {
        let first = FileRange { start: 0, end: 0, ..range.clone() };
        let earlier = name.ranges.range(first..range.clone());
        let start = earlier.fold(range.start, |start, edit| start + new.len() - (edit.end - edit.start));
        let len = if name.ranges.contains(&range) { new.len() } else { range.end - range.start };
        FileRange { start, end: start + len, ..range }
    };
    let expected: BTreeSet<_> = links(before).map(|(from, to)| (shifted(from), shifted(to))).collect();
    if expected != links(after).collect() {
        return Err("that name is in use, and one would be taken for the other".to_owned());
    }
    let before = &before.analysis.plan;
    let after = &after.analysis.plan;
    let is_same_level = |(old, now): (&String, &String)| old == now || (*old == name.text && now == new);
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

//! Completion. The file is mended before it is checked, so that what is half typed hides nothing.

mod kdl;
mod template;

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use gen_lsp_types::{
    CompletionItem, CompletionItemKind as ItemKind, CompletionItemTextEdit, Documentation, MarkupContent,
    MarkupKind, TextEdit,
};

use super::checked::{Checked, Declared};
use super::hover::{self, Card};
use super::source::Source;
use super::workspace::Workspace;
use crate::compiler::load::Buffers;
use crate::compiler::syntax::{Element, Kind};
use crate::disk;

struct Choice {
    label: String,
    kind: ItemKind,
    /// What to write, if not the label.
    text: Option<String>,
    card: Option<Card>,
}

impl Choice {
    fn new(label: impl Into<String>, kind: ItemKind) -> Choice {
        Choice { label: label.into(), kind, text: None, card: None }
    }

    fn about(self, card: Card) -> Choice {
        Choice { card: Some(card), ..self }
    }

    fn words<S: Into<String>>(words: impl IntoIterator<Item = S>, kind: ItemKind) -> Vec<Choice> {
        words.into_iter().map(|word| Choice::new(word, kind)).collect()
    }

    fn declared(checked: &Checked, element: &Element) -> Choice {
        let kind = match element.kind {
            Kind::Const | Kind::Secret => ItemKind::Constant,
            Kind::Input | Kind::Source | Kind::Param => ItemKind::Variable,
            Kind::Type => ItemKind::Struct,
            Kind::Enum => ItemKind::Enum,
            _ => ItemKind::Reference,
        };
        let name = element.name();
        let held: Vec<_> = checked.index.values.get(&name.inner()).into_iter().flatten().collect();
        let card = hover::describe(checked, name.as_str(), Some(Declared { element, parent: None }), &held);
        Choice::new(name.as_str(), kind).about(card)
    }
}

/// What could replace a stretch of text.
type Choices = (Range<usize>, Vec<Choice>);

/// A file in which something is being typed.
struct Typing<'a> {
    workspace: &'a mut Workspace,
    path: &'a Path,
}

impl Typing<'_> {
    /// Checks the file's projects as they would be if it held `text`.
    fn check_as(&mut self, text: String) -> Vec<Checked> {
        let changed = Buffers::from([(self.path.to_owned(), text.into())]);
        let projects = self.workspace.projects_of(self.path);
        projects.iter().map(|project| self.workspace.index(project, &changed)).collect()
    }

    /// The files and folders beside the last part of a path that is `typed` so far, and that part's length.
    fn paths(&self, typed: &str) -> (usize, Vec<Choice>) {
        let (folder, name) = typed.rsplit_once('/').unwrap_or(("", typed));
        let entries = self.path.parent().and_then(|here| here.join(folder).read_dir().ok());
        let mut paths: Vec<_> = entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort();
        let choice = |path: &std::path::PathBuf| {
            let name =
                path.file_name()?.to_str().filter(|name| !name.starts_with('.') && path != self.path)?;
            Some(Choice::new(name, if path.is_dir() { ItemKind::Folder } else { ItemKind::File }))
        };
        (name.len(), paths.iter().filter_map(choice).collect())
    }
}

fn declared(projects: &[Checked], is_wanted: impl Fn(&Element) -> bool) -> Vec<Choice> {
    let all = projects.iter().flat_map(|checked| checked.elements().map(move |element| (checked, element)));
    all.filter(|(_, element)| is_wanted(element))
        .map(|(checked, element)| Choice::declared(checked, element))
        .collect()
}

pub(super) fn complete(workspace: &mut Workspace, source: &Source, offset: usize) -> Vec<CompletionItem> {
    let mut typing = Typing { workspace, path: &source.path };
    let found = if disk::is_kdl(&source.path) {
        kdl::complete(&mut typing, &source.text, offset)
    } else {
        let is_template =
            |projects: &Vec<Checked>| projects.iter().any(|checked| checked.is_template(&source.path));
        let check = |typing: &mut Typing<'_>, probe| Some(typing.check_as(probe)).filter(is_template);
        template::complete(&mut typing, source.slice(0..offset), false, check)
    };
    let Some((range, choices)) = found else { return Vec::new() };
    let (range, mut seen) = (source.range(range), HashSet::new());
    let item = |Choice { label, kind, text, card }| {
        let (detail, notes) = card.map(|card| (card.heading, card.notes.join("\n\n"))).unzip();
        let notes = notes.filter(|notes| !notes.is_empty());
        let new_text = text.unwrap_or_else(|| label.clone());
        CompletionItem {
            kind: Some(kind),
            detail,
            documentation: notes.map(|value| {
                Documentation::MarkupContent(MarkupContent { kind: MarkupKind::Markdown, value })
            }),
            text_edit: Some(CompletionItemTextEdit::TextEdit(TextEdit { range, new_text })),
            label,
            ..CompletionItem::default()
        }
    };
    choices.into_iter().filter(|choice| seen.insert(choice.label.clone())).map(item).collect()
}

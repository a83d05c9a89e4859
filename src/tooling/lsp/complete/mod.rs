//! Completion. The file is repaired before it is checked, so that half-typed text hides no declarations.

mod kdl;
mod template;

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use gen_lsp_types::{
    CompletionItem, CompletionItemKind as ItemKind, CompletionItemTextEdit, Documentation, TextEdit,
};

use super::capabilities::Markup;
use super::checked::{CheckedProject, DeclaredNode, is_template};
use super::hover::{self, HoverCard};
use super::text_file::TextFile;
use super::workspace::Workspace;
use crate::compiler::load::UnsavedBuffers;
use crate::compiler::syntax::{Element, ElementKind};
use crate::disk;

struct Candidate {
    label: String,
    kind: ItemKind,
    /// The text to insert, if it differs from the label.
    text: Option<String>,
    card: Option<HoverCard>,
}

impl Candidate {
    fn new(label: impl Into<String>, kind: ItemKind) -> Candidate {
        Candidate { label: label.into(), kind, text: None, card: None }
    }

    fn with_card(self, card: HoverCard) -> Candidate {
        Candidate { card: Some(card), ..self }
    }

    fn words<S: Into<String>>(words: impl IntoIterator<Item = S>, kind: ItemKind) -> Vec<Candidate> {
        words.into_iter().map(|word| Candidate::new(word, kind)).collect()
    }

    fn declared(checked: &CheckedProject, element: &Element) -> Candidate {
        let kind = match element.kind {
            ElementKind::Const | ElementKind::Secret => ItemKind::Constant,
            ElementKind::Input | ElementKind::Source | ElementKind::Param => ItemKind::Variable,
            ElementKind::Type => ItemKind::Struct,
            ElementKind::Enum => ItemKind::Enum,
            _ => ItemKind::Reference,
        };
        let name = element.name();
        let inferred: Vec<_> = checked.index.values.get(&name.inner()).into_iter().flatten().collect();
        let card =
            hover::describe(checked, name.as_str(), Some(DeclaredNode { element, parent: None }), &inferred);
        Candidate::new(name.as_str(), kind).with_card(card)
    }
}

/// A range of text, and the candidates to replace it.
type Completions = (Range<usize>, Vec<Candidate>);

/// The file in which completion was requested, and its workspace.
struct EditContext<'a> {
    workspace: &'a mut Workspace,
    path: &'a Path,
}

impl EditContext<'_> {
    /// Checks the file's projects as they would be if it held `text`.
    fn check_with_text(&mut self, text: String) -> Vec<CheckedProject> {
        let changed = UnsavedBuffers::from([(self.path.to_owned(), text.into())]);
        let projects = self.workspace.projects_of(self.path);
        projects.iter().map(|project| self.workspace.index(project, &changed)).collect()
    }

    /// Completes the last component of the path `typed`. Returns that component's length, and the folder's entries.
    fn paths(&self, typed: &str) -> (usize, Vec<Candidate>) {
        let (folder, name) = typed.rsplit_once('/').unwrap_or(("", typed));
        let paths = self.path.parent().map(|here| disk::entries(&here.join(folder))).unwrap_or_default();
        let candidate = |path: &std::path::PathBuf| {
            let name =
                path.file_name()?.to_str().filter(|name| !name.starts_with('.') && path != self.path)?;
            Some(Candidate::new(name, if path.is_dir() { ItemKind::Folder } else { ItemKind::File }))
        };
        (name.len(), paths.iter().filter_map(candidate).collect())
    }
}

fn declared(projects: &[CheckedProject], is_wanted: impl Fn(&Element) -> bool) -> Vec<Candidate> {
    let all = projects.iter().flat_map(|checked| checked.elements().map(move |element| (checked, element)));
    all.filter(|(_, element)| is_wanted(element))
        .map(|(checked, element)| Candidate::declared(checked, element))
        .collect()
}

pub(super) fn complete(workspace: &mut Workspace, source: &TextFile, offset: usize) -> Vec<CompletionItem> {
    let client = workspace.client;
    let mut context = EditContext { workspace, path: &source.path };
    let found = if disk::is_kdl(&source.path) {
        kdl::complete(&mut context, &source.text, offset)
    } else {
        let check = |context: &mut EditContext<'_>, stub| {
            Some(context.check_with_text(stub)).filter(|projects| is_template(projects, &source.path))
        };
        template::complete(&mut context, source.slice(0..offset), false, check)
    };
    let Some((range, candidates)) = found else { return Vec::new() };
    let range = source.range(range);
    let mut seen = HashSet::new();
    let item = |Candidate { label, kind, text, card }| {
        let markup = client.completion_markup;
        let (notes, detail) = card.map(|card| (card.paragraphs(markup).join("\n\n"), card.heading)).unzip();
        let notes = notes.filter(|notes| !notes.is_empty());
        let new_text = text.unwrap_or_else(|| label.clone());
        CompletionItem {
            kind: Some(if client.newer_completion_kinds { kind } else { first_version_kind(kind) }),
            detail,
            documentation: notes.map(|value| match markup {
                Markup::PlainText => Documentation::String(value),
                Markup::Markdown => Documentation::MarkupContent(markup.content(value)),
            }),
            text_edit: Some(CompletionItemTextEdit::TextEdit(TextEdit { range, new_text })),
            label,
            ..CompletionItem::default()
        }
    };
    candidates.into_iter().filter(|candidate| seen.insert(candidate.label.clone())).map(item).collect()
}

/// The nearest kind in the protocol's first version.
fn first_version_kind(kind: ItemKind) -> ItemKind {
    match kind {
        ItemKind::Folder => ItemKind::File,
        ItemKind::Constant | ItemKind::EnumMember => ItemKind::Value,
        ItemKind::Struct | ItemKind::TypeParameter => ItemKind::Class,
        ItemKind::Event | ItemKind::Operator => ItemKind::Keyword,
        older => older,
    }
}

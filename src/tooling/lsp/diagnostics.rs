//! Keeps the editor's diagnostics current for each project that has a file open, and offers their fixes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use gen_lsp_types::{
    self as lsp, CodeAction, CodeActionKind, Diagnostic, DiagnosticRelatedInformation, DiagnosticSeverity,
    PublishDiagnosticsParams, TextEdit, Uri, WorkspaceEdit,
};

use super::capabilities::ClientCapabilities;
use super::checked::CheckedProject;
use super::text_file::TextFile;
use super::transport;
use super::workspace::Workspace;
use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::compiler::syntax::tokens::to_kdl_string;
use crate::disk;

#[derive(Default)]
pub(super) struct DiagnosticPublisher {
    projects: BTreeMap<PathBuf, ProjectDiagnostics>,
    /// The diagnostics last published for each file, and the URI that they were published under.
    published: BTreeMap<PathBuf, (Uri, Vec<FileDiagnostic>)>,
    /// The files that have changed since the last publication.
    dirty: BTreeSet<PathBuf>,
}

struct ProjectDiagnostics {
    by_file: Vec<(PathBuf, FileDiagnostic)>,
    consulted: BTreeSet<PathBuf>,
}

#[derive(Clone, PartialEq)]
struct FileDiagnostic {
    diagnostic: Diagnostic,
    /// The suggested word, and the edit that writes it.
    fix: Option<(String, TextEdit)>,
}

impl DiagnosticPublisher {
    pub fn mark_dirty(&mut self, path: PathBuf) {
        self.dirty.insert(path);
    }

    /// Whether a change to a file or a folder on disk can affect the diagnostics.
    pub fn depends_on(&self, path: &Path) -> bool {
        let mut consulted = self.projects.values().flat_map(|items| &items.consulted);
        disk::is_kdl(path) || consulted.any(|known| known.starts_with(path))
    }

    pub fn publish(&mut self, workspace: &mut Workspace) {
        let dirty = std::mem::take(&mut self.dirty);
        if dirty.is_empty() {
            return;
        }
        self.recheck(workspace, &dirty);
        let mut current = BTreeMap::<PathBuf, Vec<FileDiagnostic>>::new();
        for (path, item) in self.projects.values().flat_map(|items| &items.by_file) {
            // Projects that import the same file report the same diagnostics in it.
            let list = current.entry(path.clone()).or_default();
            if !list.contains(item) {
                list.push(item.clone());
            }
        }
        let edited = |path: &&PathBuf| dirty.contains(*path) && workspace.documents.get(path).is_some();
        let paths: BTreeSet<_> =
            current.keys().chain(self.published.keys()).chain(dirty.iter().filter(edited)).cloned().collect();
        // Edited files go last, so that a client that waits for them already has the rest.
        let mut paths = Vec::from_iter(&paths);
        paths.sort_by_key(edited);
        for path in paths {
            self.publish_file(workspace, path, current.remove(path).unwrap_or_default(), edited(&path));
        }
    }

    fn recheck(&mut self, workspace: &mut Workspace, dirty: &BTreeSet<PathBuf>) {
        let open: Vec<_> = workspace.documents.paths().cloned().collect();
        let mut wanted = BTreeMap::<PathBuf, Vec<&PathBuf>>::new();
        for file in &open {
            for project in workspace.projects_of(file) {
                wanted.entry(project).or_default().push(file);
            }
        }
        self.projects.retain(|project, _| wanted.contains_key(project));
        workspace.retain_parsed(|project| wanted.contains_key(project));
        let affected: BTreeSet<_> = dirty.iter().flat_map(|file| workspace.projects_of(file)).collect();
        for (project, open) in wanted {
            let reads = |known: &ProjectDiagnostics| {
                known.consulted.iter().any(|read| dirty.iter().any(|path| read.starts_with(path)))
            };
            if affected.contains(&project) || self.projects.get(&project).is_none_or(reads) {
                let checked = workspace.check(&project);
                self.projects.insert(project, collect(workspace, checked, &open));
            }
        }
    }

    fn publish_file(
        &mut self,
        workspace: &Workspace,
        path: &Path,
        items: Vec<FileDiagnostic>,
        is_edited: bool,
    ) {
        let send = |uri: &Uri, version, items: &[FileDiagnostic]| {
            let diagnostics = items.iter().map(|item| item.diagnostic.clone()).collect();
            let params = PublishDiagnosticsParams { uri: uri.clone(), version, diagnostics };
            transport::notify("textDocument/publishDiagnostics", params);
        };
        let before = self.published.remove(path);
        let now = (workspace.uri(path), items);
        if let Some((uri, _)) = before.as_ref().filter(|(uri, _)| *uri != now.0) {
            send(uri, None, &[]);
        }
        if is_edited || before.as_ref() != Some(&now) {
            send(&now.0, workspace.documents.get(path).map(|open| open.version), &now.1);
        }
        if !now.1.is_empty() {
            self.published.insert(path.to_owned(), now);
        }
    }

    pub fn fixes(&self, path: &Path, range: lsp::Range, client: ClientCapabilities) -> Vec<CodeAction> {
        let Some((uri, items)) = self.published.get(path) else { return Vec::new() };
        let is_here = |at: lsp::Range| at.start <= range.end && range.start <= at.end;
        let action = |FileDiagnostic { diagnostic, fix }: &FileDiagnostic| {
            let (meant, edit) = fix.clone().filter(|_| is_here(diagnostic.range))?;
            let changes = Some(HashMap::from([(uri.clone(), vec![edit])]));
            Some(CodeAction {
                title: format!("Change to `{meant}`"),
                kind: Some(CodeActionKind::QuickFix),
                diagnostics: Some(vec![diagnostic.clone()]),
                is_preferred: client.preferred_actions.then_some(true),
                edit: Some(WorkspaceEdit { changes, ..WorkspaceEdit::default() }),
                ..CodeAction::default()
            })
        };
        items.iter().filter_map(action).collect()
    }
}

/// Converts a project's problems. A problem with the project as a whole is shown at the start of its `open` files.
fn collect(workspace: &Workspace, checked: CheckedProject, open: &[&PathBuf]) -> ProjectDiagnostics {
    let open: Vec<_> = open.iter().filter_map(|path| Some(&workspace.documents.get(path)?.source)).collect();
    let mut by_file = Vec::new();
    for problem in &checked.analysis.diagnostics {
        for source in checked.source(problem.span.file).map_or(open.clone(), |source| vec![source]) {
            let diagnostic = to_lsp(workspace, &checked, source, problem);
            let fix = quick_fix(source, problem);
            by_file.push((source.path.clone(), FileDiagnostic { diagnostic, fix }));
        }
    }
    let read = checked.files.iter().map(|source| source.path.clone());
    ProjectDiagnostics { by_file, consulted: read.chain(checked.consulted).collect() }
}

fn to_lsp(
    workspace: &Workspace,
    checked: &CheckedProject,
    source: &TextFile,
    problem: &RawDiagnostic,
) -> Diagnostic {
    let related = |(span, message): &(Span, String)| {
        let location = workspace.location(checked.source(span.file)?, span.start..span.end);
        Some(DiagnosticRelatedInformation { location, message: message.clone() })
    };
    let line = |(span, message): &(Span, String)| {
        let file = checked.source(span.file)?;
        let number = file.range(span.start..span.end).start.line.saturating_add(1);
        Some(format!("{}:{number}: {message}", file.path.file_name()?.display()))
    };
    let mut lines = vec![problem.message.clone()];
    lines.extend(problem.help.as_ref().map(ToString::to_string));
    let mut notes = Vec::new();
    if workspace.client.related_information {
        notes.extend(problem.notes.iter().filter_map(related));
    } else {
        lines.extend(problem.notes.iter().filter_map(line));
    }
    let severity = if problem.is_error() { DiagnosticSeverity::Error } else { DiagnosticSeverity::Warning };
    Diagnostic {
        range: source.range(problem.span.start..problem.span.end),
        severity: Some(severity),
        code: Some(lsp::Code::String(problem.code.name().to_owned())),
        source: Some("promptplan".to_owned()),
        message: lsp::Message::String(lines.join("\n")),
        related_information: Some(notes).filter(|notes| !notes.is_empty()),
        ..Diagnostic::default()
    }
}

/// The quick fix for a misspelt word. Any quotes and folders around the word are kept.
fn quick_fix(source: &TextFile, problem: &RawDiagnostic) -> Option<(String, TextEdit)> {
    let meant = problem.suggestion()?;
    let written = source.slice(problem.span.start..problem.span.end);
    let is_quote = |c| matches!(c, '#' | '"' | '\'' | '\\');
    let inner = written.trim_matches(is_quote);
    let word = if problem.code == Code::Unreadable { inner.rsplit('/').next()? } else { inner };
    let end = problem.span.start + written.trim_end_matches(is_quote).len();
    let is_bare_kdl = inner == written && problem.code != Code::UnknownField && disk::is_kdl(&source.path);
    let new_text = if is_bare_kdl { to_kdl_string(meant) } else { meant.to_owned() };
    let edit = TextEdit { range: source.range(end - word.len()..end), new_text };
    // A name that needs escaping cannot be put inside the existing quotes.
    (!word.is_empty() && !meant.contains(is_quote)).then(|| (meant.to_owned(), edit))
}

//! Keeps the editor's diagnostics current for each project that has a file open, and offers their fixes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use gen_lsp_types::{
    self as lsp, CodeAction, CodeActionKind, Diagnostic, DiagnosticRelatedInformation, DiagnosticSeverity,
    PublishDiagnosticsParams, TextEdit, Uri, WorkspaceEdit,
};

use super::checked::Checked;
use super::source::Source;
use super::transport;
use super::workspace::Workspace;
use crate::compiler::diagnostic::{Code, Problem, Span};
use crate::compiler::syntax::tokens::spell;
use crate::disk;

#[derive(Default)]
pub(super) struct Diagnostics {
    projects: BTreeMap<PathBuf, Findings>,
    /// What the editor shows, and under which name.
    shown: BTreeMap<PathBuf, (Uri, Vec<Finding>)>,
    /// The files that have changed since.
    touched: BTreeSet<PathBuf>,
}

struct Findings {
    by_file: Vec<(PathBuf, Finding)>,
    consulted: BTreeSet<PathBuf>,
}

#[derive(Clone, PartialEq)]
struct Finding {
    diagnostic: Diagnostic,
    /// The word that was probably meant, and the edit that writes it.
    fix: Option<(String, TextEdit)>,
}

impl Diagnostics {
    pub fn touch(&mut self, path: PathBuf) {
        self.touched.insert(path);
    }

    /// Whether a change on the disk, to a file or a folder, can change what is shown.
    pub fn depends_on(&self, path: &Path) -> bool {
        let mut consulted = self.projects.values().flat_map(|findings| &findings.consulted);
        disk::is_kdl(path) || consulted.any(|known| known.starts_with(path))
    }

    pub fn publish(&mut self, workspace: &mut Workspace) {
        let touched = std::mem::take(&mut self.touched);
        if touched.is_empty() {
            return;
        }
        self.recheck(workspace, &touched);
        let mut current = BTreeMap::<PathBuf, Vec<Finding>>::new();
        for (path, finding) in self.projects.values().flat_map(|findings| &findings.by_file) {
            // Projects that import one file find the same in it.
            let list = current.entry(path.clone()).or_default();
            list.extend((!list.contains(finding)).then(|| finding.clone()));
        }
        let edited = |path: &&PathBuf| touched.contains(*path) && workspace.documents.get(path).is_some();
        let paths: BTreeSet<_> =
            current.keys().chain(self.shown.keys()).chain(touched.iter().filter(edited)).cloned().collect();
        // The edited file goes last, so that whoever waits for it has the rest.
        let (edited, others): (Vec<_>, Vec<_>) = paths.iter().partition(edited);
        for (path, is_edited) in
            others.into_iter().map(|path| (path, false)).chain(edited.into_iter().map(|path| (path, true)))
        {
            self.show(workspace, path, current.remove(path).unwrap_or_default(), is_edited);
        }
    }

    fn recheck(&mut self, workspace: &mut Workspace, touched: &BTreeSet<PathBuf>) {
        let open: Vec<_> = workspace.documents.paths().cloned().collect();
        let mut wanted = BTreeMap::<PathBuf, Vec<&PathBuf>>::new();
        for file in &open {
            workspace
                .projects_of(file)
                .into_iter()
                .for_each(|project| wanted.entry(project).or_default().push(file));
        }
        self.projects.retain(|project, _| wanted.contains_key(project));
        workspace.keep_only(|project| wanted.contains_key(project));
        let reached: BTreeSet<_> = touched.iter().flat_map(|file| workspace.projects_of(file)).collect();
        for (project, open) in wanted {
            let reads = |known: &Findings| {
                known.consulted.iter().any(|read| touched.iter().any(|path| read.starts_with(path)))
            };
            if reached.contains(&project) || self.projects.get(&project).is_none_or(reads) {
                let checked = workspace.check(&project);
                self.projects.insert(project, findings(workspace, checked, &open));
            }
        }
    }

    fn show(&mut self, workspace: &Workspace, path: &Path, findings: Vec<Finding>, is_edited: bool) {
        let send = |uri: &Uri, version, findings: &[Finding]| {
            let diagnostics = findings.iter().map(|finding| finding.diagnostic.clone()).collect();
            let params = PublishDiagnosticsParams { uri: uri.clone(), version, diagnostics };
            transport::notify("textDocument/publishDiagnostics", params);
        };
        let (before, now) = (self.shown.remove(path), (workspace.uri(path), findings));
        if let Some((uri, _)) = before.as_ref().filter(|(uri, _)| *uri != now.0) {
            send(uri, None, &[]);
        }
        if is_edited || before.as_ref() != Some(&now) {
            send(&now.0, workspace.documents.get(path).map(|open| open.version), &now.1);
        }
        if !now.1.is_empty() {
            self.shown.insert(path.to_owned(), now);
        }
    }

    pub fn fixes(&self, path: &Path, range: lsp::Range) -> Vec<CodeAction> {
        let Some((uri, findings)) = self.shown.get(path) else { return Vec::new() };
        let is_here = |at: lsp::Range| at.start <= range.end && range.start <= at.end;
        let action = |Finding { diagnostic, fix }: &Finding| {
            let (meant, edit) = fix.clone().filter(|_| is_here(diagnostic.range))?;
            let changes = Some(HashMap::from([(uri.clone(), vec![edit])]));
            Some(CodeAction {
                title: format!("Change to `{meant}`"),
                kind: Some(CodeActionKind::QuickFix),
                diagnostics: Some(vec![diagnostic.clone()]),
                is_preferred: Some(true),
                edit: Some(WorkspaceEdit { changes, ..WorkspaceEdit::default() }),
                ..CodeAction::default()
            })
        };
        findings.iter().filter_map(action).collect()
    }
}

/// A problem with the project as a whole is shown at the start of its `open` files.
fn findings(workspace: &Workspace, checked: Checked, open: &[&PathBuf]) -> Findings {
    let open: Vec<_> = open.iter().filter_map(|path| Some(&workspace.documents.get(path)?.source)).collect();
    let mut by_file = Vec::new();
    for problem in &checked.analysis.problems {
        for source in checked.source(problem.span.file).map_or(open.clone(), |source| vec![source]) {
            let finding = Finding {
                diagnostic: diagnostic(workspace, &checked, source, problem),
                fix: fix(source, problem),
            };
            by_file.push((source.path.clone(), finding));
        }
    }
    let read = checked.files.iter().map(|source| source.path.clone());
    Findings { by_file, consulted: read.chain(checked.consulted).collect() }
}

fn diagnostic(workspace: &Workspace, checked: &Checked, source: &Source, problem: &Problem) -> Diagnostic {
    let related = |(span, message): &(Span, String)| {
        let location = workspace.location(checked.source(span.file)?, span.start..span.end);
        Some(DiagnosticRelatedInformation { location, message: message.clone() })
    };
    let notes: Vec<_> = problem.notes.iter().filter_map(related).collect();
    let help = problem.help.as_ref().map(|help| format!("\n{help}")).unwrap_or_default();
    Diagnostic {
        range: source.range(problem.span.start..problem.span.end),
        severity: Some(if problem.is_error() {
            DiagnosticSeverity::Error
        } else {
            DiagnosticSeverity::Warning
        }),
        code: Some(lsp::Code::String(problem.code.name().to_owned())),
        source: Some("promptplan".to_owned()),
        message: lsp::Message::String(format!("{}{help}", problem.message)),
        related_information: Some(notes).filter(|notes| !notes.is_empty()),
        ..Diagnostic::default()
    }
}

/// Replaces the misspelt word, and leaves whatever quotes and folders stand around it.
fn fix(source: &Source, problem: &Problem) -> Option<(String, TextEdit)> {
    let meant = crate::runtime::suggest::meant(problem.help.as_deref()?)?;
    let written = source.slice(problem.span.start..problem.span.end);
    let is_quote = |c| matches!(c, '#' | '"' | '\'' | '\\');
    let inner = written.trim_matches(is_quote);
    let word = if problem.code == Code::Unreadable { inner.rsplit('/').next()? } else { inner };
    let end = problem.span.start + written.trim_end_matches(is_quote).len();
    let is_bare_kdl = inner == written && problem.code != Code::UnknownField && disk::is_kdl(&source.path);
    let new_text = if is_bare_kdl { spell(meant) } else { meant.to_owned() };
    let edit = TextEdit { range: source.range(end - word.len()..end), new_text };
    // A name that needs escapes of its own cannot be dropped into another's quotes.
    (!word.is_empty() && !meant.contains(is_quote)).then(|| (meant.to_owned(), edit))
}

//! The compiler: loads a project's files, parses them, and checks them into a plan.

// The tools read parts of a compilation that `check` and `build` do not.
#![cfg_attr(not(feature = "lsp"), allow(dead_code, unused_imports))]

pub(crate) mod check;
pub(crate) mod credentials;
pub(crate) mod diagnostic;
pub(crate) mod limits;
pub(crate) mod load;
pub(crate) mod suite;
pub(crate) mod syntax;
pub(crate) mod template;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::check::{DebugInfo, SymbolIndex};
use self::diagnostic::{Code, Diagnostic, FileId, RawDiagnostic, Severity};
use self::load::{Project, UnsavedBuffers};
use self::suite::TestSuite;
use self::syntax::Declarations;
use crate::plan::Plan;
use crate::runtime::error::{Error, ErrorKind};

/// The limit on reported diagnostics. More would help nobody, and each takes time to locate and draw.
const MAX_DIAGNOSTICS: usize = 500;

pub(crate) struct Compilation {
    /// `None` if any diagnostic is an error.
    pub plan: Option<Plan>,
    pub debug_info: DebugInfo,
    pub declarations: Declarations,
    pub suite: TestSuite,
    pub diagnostics: Vec<Diagnostic>,
    /// The files and folders that the result depends on, whether it failed or not.
    pub consulted: BTreeSet<PathBuf>,
}

/// Whether an unreadable test fixture is an error. No plan depends on a fixture.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FixturePolicy {
    Required,
    Optional,
}

/// Checks a project, which is one `.kdl` file or a folder of them, and runs none of its sources.
///
/// The project compiles unless some diagnostic is an [error](crate::Severity::Error). The one error that stops
/// neither [`build`] nor a load is a test's fixture that cannot be read.
pub fn check(path: impl AsRef<Path>) -> Vec<Diagnostic> {
    compile_with(path.as_ref(), FixturePolicy::Required).diagnostics
}

/// Compiles a project and returns its plan as JSON, which an [`Engine`](crate::Engine) can load without the
/// KDL files or the `compiler` feature. The same project always gives the same text.
pub fn build(path: impl AsRef<Path>) -> Result<String, Error> {
    let compiled = compile(path.as_ref());
    compiled.plan.map(|plan| plan.to_json()).ok_or_else(|| Error::compile(compiled.diagnostics))
}

pub(crate) fn compile(path: &Path) -> Compilation {
    compile_with(path, FixturePolicy::Optional)
}

pub(crate) fn compile_with(path: &Path, fixtures: FixturePolicy) -> Compilation {
    let mut project = Project::open(path, UnsavedBuffers::default());
    let Analysis { plan, mut debug_info, suite, diagnostics, declarations } =
        analyse(&mut project, &mut ParsedFiles::default(), None, fixtures);
    debug_info.files = project.texts();
    let failed = diagnostics.iter().any(RawDiagnostic::is_error);
    let located = diagnostics.into_iter().map(|raw| Diagnostic::new(raw, |span| project.locate(span)));
    let diagnostics = located.collect();
    let plan = (!failed).then_some(plan);
    Compilation { plan, debug_info, declarations, suite, diagnostics, consulted: project.consulted }
}

/// Compiles a short project that is part of this program, and names no file.
#[cfg(feature = "cli")]
pub(crate) fn compile_text(kdl: &str) -> Result<Plan, Error> {
    let declarations = Declarations::of_file(FileId(0), &Arc::from(kdl));
    let (plan, _, _, found) = check::check(&declarations, &mut Project::default(), None);
    match declarations.diagnostics.iter().chain(&found).find(|found| found.is_error()) {
        Some(error) => Err(Error::new(ErrorKind::Compile, error.message.clone())),
        None => Ok(plan),
    }
}

/// The plan for `promptplan lock`. Text may name a tool that only the new lock will show to be on offer.
#[cfg(all(feature = "cli", feature = "mcp"))]
pub(crate) fn compile_to_lock(path: &Path) -> Result<Plan, Error> {
    let mut project = Project::open(path, UnsavedBuffers::default());
    let analysis = analyse(&mut project, &mut ParsedFiles::default(), None, FixturePolicy::Optional);
    let errors =
        analysis.diagnostics.into_iter().filter(|raw| raw.is_error() && raw.code != Code::ToolNotOffered);
    let errors: Vec<_> = errors.map(|raw| Diagnostic::new(raw, |span| project.locate(span))).collect();
    if errors.is_empty() { Ok(analysis.plan) } else { Err(Error::compile(errors)) }
}

/// The results of parsing and checking a project, even a project with errors.
#[derive(Default)]
pub(crate) struct Analysis {
    pub declarations: Declarations,
    /// Incomplete if any diagnostic is an error.
    pub plan: Plan,
    pub debug_info: DebugInfo,
    pub suite: TestSuite,
    pub diagnostics: Vec<RawDiagnostic>,
}

/// A cache of parsed files. Parsing is most of a compilation, so the language server keeps this between edits.
pub(crate) type ParsedFiles = HashMap<FileId, (Arc<str>, Declarations)>;

pub(crate) fn analyse(
    project: &mut Project,
    parsed: &mut ParsedFiles,
    index: Option<&mut SymbolIndex>,
    fixtures: FixturePolicy,
) -> Analysis {
    let mut analysis = on_large_stack(|| parse_and_check(project, parsed, index)).unwrap_or_else(|cause| {
        let diagnostics = vec![RawDiagnostic::new(Code::Limit, Project::WHOLE, cause)];
        Analysis { diagnostics, ..Analysis::default() }
    });
    if fixtures == FixturePolicy::Required {
        analysis.diagnostics.extend(analysis.suite.unreadable_fixtures().cloned());
    }
    dedup_and_sort(&mut analysis.diagnostics);
    analysis
}

/// Merges repeats, applies `MAX_DIAGNOSTICS`, and sorts by position.
fn dedup_and_sort(diagnostics: &mut Vec<RawDiagnostic>) {
    *diagnostics = diagnostic::merge_repeats(std::mem::take(diagnostics));
    if diagnostics.len() > MAX_DIAGNOSTICS {
        diagnostics.sort_by_key(|diagnostic| (!diagnostic.is_error(), diagnostic.span));
        let hidden = diagnostics.split_off(MAX_DIAGNOSTICS).len();
        diagnostics.sort_by_key(|diagnostic| diagnostic.span);
        if let Some(last) = diagnostics.last_mut() {
            let help = last.help.take().map(|help| help.text + "; ").unwrap_or_default();
            last.help =
                Some(format!("{help}{hidden} more diagnostics are not shown; fix these first").into());
        }
    }
    diagnostics.sort_by_key(|diagnostic| diagnostic.span);
    diagnostics.iter_mut().for_each(RawDiagnostic::escape_controls);
}

fn parse_and_check(
    project: &mut Project,
    parsed: &mut ParsedFiles,
    index: Option<&mut SymbolIndex>,
) -> Analysis {
    let mut declarations = parse_all(project, parsed);
    let mut diagnostics = std::mem::take(&mut project.diagnostics);
    declarations.files_are_missing = !diagnostics.is_empty();
    diagnostics.extend(declarations.diagnostics.iter().cloned());
    if declarations.elements.is_empty() && diagnostics.is_empty() {
        let message = "the project has no declaration";
        let help = "a project is a `.kdl` file, or a folder of them, with at least one `prompt`";
        diagnostics.push(RawDiagnostic::new(Code::EmptyProject, Project::WHOLE, message).help(help));
    }
    let (plan, debug_info, suite, found) = check::check(&declarations, project, index);
    diagnostics.extend(found);
    Analysis { declarations, plan, debug_info, suite, diagnostics }
}

/// Reads the project's KDL files and those of its imports.
fn parse_all(project: &mut Project, parsed: &mut ParsedFiles) -> Declarations {
    let mut declarations = Declarations::default();
    while let files = project.take_new_files()
        && !files.is_empty()
    {
        for (file, text) in files {
            let (parsed_text, found) = parsed.entry(file).or_default();
            if *parsed_text != text {
                *found = Declarations::of_file(file, &text);
                *parsed_text = text;
            }
            declarations.add(found);
            for import in &found.imports {
                project.import(import.as_str(), import.span());
            }
        }
    }
    declarations
}

/// The stack size for compiling. Only the pages that are touched use memory.
const STACK_BYTES: usize = 256 * 1024 * 1024;

/// Runs `work` on a thread with enough stack for any input within our limits, as the parsers that we use recurse.
pub(crate) fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| format!("cannot start a thread to compile on: {error}"))?;
        thread.join().map_err(|_| "the compiler crashed, which is a bug in promptplan".to_owned())
    })
}

impl Error {
    /// The project's errors and warnings, if it did not compile.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        self.details::<Vec<Diagnostic>>().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn compile(diagnostics: Vec<Diagnostic>) -> Error {
        let errors = diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
        let lines: Vec<_> = errors.map(|error| format!("{:?}: {}", error.location, error.message)).collect();
        Error::new(ErrorKind::Compile, lines.join("\n")).with_details(diagnostics)
    }
}

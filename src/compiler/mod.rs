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

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::compiler::check::{DebugInfo, Index};
use crate::compiler::diagnostic::{Code, Diagnostic, FileId, Problem, Severity};
use crate::compiler::load::{Buffers, Project};
use crate::compiler::suite::Suite;
use crate::compiler::syntax::Declarations;
use crate::plan::Plan;
use crate::runtime::error::{Error, ErrorKind};

/// More would help nobody, and each takes time to place and draw.
const MOST_DIAGNOSTICS: usize = 500;

pub(crate) struct Compiled {
    /// There is one unless some diagnostic is an error.
    pub plan: Option<Plan>,
    pub debug_info: DebugInfo,
    pub declarations: Declarations,
    pub suite: Suite,
    pub diagnostics: Vec<Diagnostic>,
    /// The files and folders that the result depends on, whether it failed or not.
    pub consulted: BTreeSet<PathBuf>,
}

/// Whether a test's fixture that cannot be read is an error. No plan depends on one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fixtures {
    Required,
    Optional,
}

/// Checks a project, which is one `.kdl` file or a folder of them, and runs none of its sources.
///
/// The project compiles unless some diagnostic is an [error](crate::Severity::Error). The one error that stops
/// neither [`build`] nor a load is a test's fixture that cannot be read.
pub fn check(path: impl AsRef<Path>) -> Vec<Diagnostic> {
    compile_with(path.as_ref(), Fixtures::Required).diagnostics
}

/// Compiles a project and returns its plan as JSON, which an [`Engine`](crate::Engine) can load without the
/// KDL files or the `compiler` feature. The same project always gives the same text.
pub fn build(path: impl AsRef<Path>) -> Result<String, Error> {
    let compiled = compile(path.as_ref());
    compiled.plan.map(|plan| plan.to_json()).ok_or_else(|| Error::compile(compiled.diagnostics))
}

pub(crate) fn compile(path: &Path) -> Compiled {
    compile_with(path, Fixtures::Optional)
}

pub(crate) fn compile_with(path: &Path, fixtures: Fixtures) -> Compiled {
    let mut project = Project::open(path, Buffers::default());
    let Analysis { plan, mut debug_info, suite, problems, declarations } =
        analyse(&mut project, &mut ParsedFiles::default(), None, fixtures);
    debug_info.files = project.texts();
    let failed = problems.iter().any(Problem::is_error);
    let diagnostics =
        problems.into_iter().map(|problem| Diagnostic::new(problem, |span| project.locate(span)));
    Compiled {
        plan: (!failed).then_some(plan),
        debug_info,
        declarations,
        suite,
        diagnostics: diagnostics.collect(),
        consulted: project.consulted,
    }
}

/// What was found in a project, even one with errors.
#[derive(Default)]
pub(crate) struct Analysis {
    pub declarations: Declarations,
    /// Has gaps if any problem is an error.
    pub plan: Plan,
    pub debug_info: DebugInfo,
    pub suite: Suite,
    pub problems: Vec<Problem>,
}

/// The files of one project as they were last parsed. Parsing is most of a compile, so an editor keeps these.
#[derive(Default)]
pub(crate) struct ParsedFiles(HashMap<FileId, (Arc<str>, Declarations)>);

impl ParsedFiles {
    fn get(&mut self, file: FileId, text: Arc<str>) -> &Declarations {
        let (known, declarations) = self.0.entry(file).or_default();
        if *known != text {
            *declarations = Declarations::of_file(file, &text);
            *known = text;
        }
        declarations
    }
}

pub(crate) fn analyse(
    project: &mut Project,
    parsed: &mut ParsedFiles,
    index: Option<&mut Index>,
    fixtures: Fixtures,
) -> Analysis {
    let mut analysis = on_large_stack(|| parse_and_check(project, parsed, index)).unwrap_or_else(|cause| {
        Analysis { problems: vec![Problem::new(Code::Limit, Project::WHOLE, cause)], ..Analysis::default() }
    });
    if fixtures == Fixtures::Required {
        analysis.problems.extend(analysis.suite.unreadable_fixtures().cloned());
    }
    tidy(&mut analysis.problems);
    analysis
}

/// Leaves each mistake once, in the order of the files.
fn tidy(problems: &mut Vec<Problem>) {
    // A block is checked once for each use, and may show one mistake each time. A cycle is one, wherever it is met.
    let mut seen = HashSet::new();
    problems.retain(|problem| {
        let place = (problem.code != Code::Cycle).then_some(problem.span);
        seen.insert((place, problem.code, problem.message.clone()))
    });
    if problems.len() > MOST_DIAGNOSTICS {
        problems.sort_by_key(|problem| (!problem.is_error(), problem.span));
        let hidden = problems.split_off(MOST_DIAGNOSTICS).len();
        problems.sort_by_key(|problem| problem.span);
        if let Some(last) = problems.last_mut() {
            let own = last.help.take().map(|help| help + "; ").unwrap_or_default();
            last.help = Some(format!("{own}{hidden} more diagnostics are not shown; fix these first"));
        }
    }
    problems.sort_by_key(|problem| problem.span);
    problems.iter_mut().for_each(Problem::escape_controls);
}

fn parse_and_check(project: &mut Project, parsed: &mut ParsedFiles, index: Option<&mut Index>) -> Analysis {
    let mut declarations = declarations(project, parsed);
    let mut problems = std::mem::take(&mut project.problems);
    declarations.files_are_missing = !problems.is_empty();
    problems.extend(declarations.problems.iter().cloned());
    if declarations.elements.is_empty() && problems.is_empty() {
        let empty = Problem::new(Code::EmptyProject, Project::WHOLE, "the project has no declaration");
        problems
            .push(empty.help("a project is a `.kdl` file, or a folder of them, with at least one `prompt`"));
    }
    let (plan, debug_info, suite, found) = crate::compiler::check::check(&declarations, project, index);
    problems.extend(found);
    Analysis { declarations, plan, debug_info, suite, problems }
}

/// Reads the project's KDL files and those of its imports.
fn declarations(project: &mut Project, parsed: &mut ParsedFiles) -> Declarations {
    let mut declarations = Declarations::default();
    while let files = project.take_fresh()
        && !files.is_empty()
    {
        for (file, text) in files {
            let found = parsed.get(file, text);
            declarations.add(found);
            for import in &found.imports {
                project.import(import.as_str(), import.span());
            }
        }
    }
    declarations
}

/// Only the pages that are touched are ever paid for.
const STACK_BYTES: usize = 256 * 1024 * 1024;

/// The parsers that we depend on recurse, so `work` runs on a thread whose stack holds whatever our limits let through.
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

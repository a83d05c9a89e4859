//! Drives the compiler: load, parse, check.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::check::{Index, Positions};
use crate::diagnostic::{Code, Diagnostic, FileId, Problem};
use crate::error::Error;
use crate::load::{Buffers, Project};
use crate::plan::Plan;
use crate::stack;
use crate::suite::Suite;
use crate::syntax::Declarations;

/// More would help nobody, and each takes time to place and draw.
const MOST_DIAGNOSTICS: usize = 500;

pub(crate) struct Compiled {
    /// There is one unless some diagnostic is an error.
    pub plan: Option<Plan>,
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only reports read it"))]
    pub positions: Positions,
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only reports read it"))]
    pub declarations: Declarations,
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the command runs tests"))]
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
    let Analysis { plan, mut positions, suite, problems, declarations } =
        analyse(&mut project, &mut ParsedFiles::default(), None, fixtures);
    positions.files = project.texts();
    let failed = problems.iter().any(Problem::is_error);
    let diagnostics =
        problems.into_iter().map(|problem| Diagnostic::new(problem, |span| project.locate(span)));
    Compiled {
        plan: (!failed).then_some(plan),
        positions,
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
    pub positions: Positions,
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
    let mut analysis = stack::with_room(|| parse_and_check(project, parsed, index)).unwrap_or_else(|cause| {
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
    let (plan, positions, suite, found) = crate::check::check(&declarations, project, index);
    problems.extend(found);
    Analysis { declarations, plan, positions, suite, problems }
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

//! The project as its files are now.
//!
//! The inspector compiles them itself. The server's engine refuses an edit that would break its callers, and does
//! not notice one that only moves a line or changes a test.

use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::fixtures::{self, Fixture};
use crate::compiler::check::DebugInfo;
use crate::compiler::compile;
use crate::compiler::diagnostic::{Diagnostic, Severity};
use crate::compiler::suite::Test;
use crate::engine::{Engine, Origin, content_hash};
use crate::plan::Plan;
use crate::runtime::error::Error;

#[derive(Default)]
pub(super) struct Reader(Mutex<Option<Arc<Reading>>>);

pub(super) struct Reading {
    consulted: BTreeSet<PathBuf>,
    /// A hash of those files, from before they were compiled.
    content: blake3::Hash,
    errors: Vec<String>,
    warnings: Vec<String>,
    /// The last that compiled.
    pub good: Result<Arc<Project>, Error>,
}

pub(super) struct Project {
    pub hash: String,
    /// It runs no driver.
    pub offline: Engine,
    pub debug_info: Option<DebugInfo>,
    pub tests: Vec<Test>,
}

#[derive(Serialize)]
pub(super) struct Overview {
    /// It changes whenever a preview might.
    revision: String,
    name: String,
    levels: Vec<String>,
    prompts: Vec<PromptName>,
    fixtures: Vec<Fixture>,
    errors: Vec<String>,
    warnings: Vec<String>,
    /// Why the server does not use a plan that compiles.
    held_back: Option<String>,
}

#[derive(Serialize)]
struct PromptName {
    name: String,
    about: Option<String>,
}

impl Reader {
    /// Compiles again if any file has changed.
    pub fn read(&self, engine: &Engine) -> Arc<Reading> {
        let (mut last, mut is_second_look) = (self.0.lock(), false);
        loop {
            let content = content_hash(last.as_ref().map_or(&BTreeSet::new(), |last| &last.consulted));
            if let Some(current) = last.as_ref().filter(|last| last.content == content) {
                return current.clone();
            }
            let reading = Arc::new(Reading::new(engine, content, last.as_deref()));
            *last = Some(reading.clone());
            // Only a reading tells which files it depends on, so a new one is looked at once more.
            if std::mem::replace(&mut is_second_look, true) {
                return reading;
            }
        }
    }
}

impl Project {
    fn new(
        engine: &Engine,
        plan: Plan,
        debug_info: Option<DebugInfo>,
        tests: Vec<Test>,
    ) -> Result<Arc<Self>, Error> {
        let (hash, refusal) =
            (plan.hash(), |_: &str| "the data does not give it, and a preview runs no driver");
        Ok(Arc::new(Project {
            hash,
            offline: Engine::offline(plan, engine.root(), refusal)?,
            debug_info,
            tests,
        }))
    }
}

impl Reading {
    fn new(engine: &Engine, content: blake3::Hash, last: Option<&Reading>) -> Reading {
        let path = engine.path().unwrap_or(Path::new(""));
        let (mut errors, mut warnings) = (Vec::new(), Vec::new());
        let (consulted, project) = if Origin::is_project(path) {
            let compiled = compile(path);
            for diagnostic @ Diagnostic { severity, .. } in &compiled.diagnostics {
                (if *severity == Severity::Error { &mut errors } else { &mut warnings })
                    .push(diagnostic.to_string());
            }
            let project = |plan| Project::new(engine, plan, Some(compiled.debug_info), compiled.suite.tests);
            (compiled.consulted, compiled.plan.map(project))
        } else {
            let loaded = Origin::Path(path.to_owned()).load();
            let project =
                loaded.program.and_then(|program| Project::new(engine, program.plan, None, Vec::new()));
            (loaded.consulted, Some(project))
        };
        let project =
            project.and_then(|project| project.map_err(|error| errors.push(error.to_string())).ok());
        let earlier = || last.map(|last| last.good.clone());
        let served = || Project::new(engine, engine.program().plan.clone(), None, Vec::new());
        Reading {
            consulted,
            content,
            errors,
            warnings,
            good: project.map(Ok).or_else(earlier).unwrap_or_else(served),
        }
    }

    pub fn overview(&self, engine: &Engine) -> Overview {
        let (project, status) = (self.good.as_deref().ok(), engine.status());
        let program = project.map_or_else(|| engine.program(), |project| project.offline.program());
        let prompts = program.plan.prompts.iter();
        let files = fixtures::files(engine);
        let is_behind = self.errors.is_empty() && project.is_some_and(|project| project.hash != status.plan);
        let refusal = status.error.filter(|error| error.kind() == crate::ErrorKind::Incompatible);
        let unwatched = || (!engine.is_watching()).then(|| "it was started with `--no-watch`".to_owned());
        let held_back = refusal.map(|error| error.to_string()).or_else(unwatched).filter(|_| is_behind);
        let versions: Vec<_> = files.iter().map(|(id, file)| (id, file.version)).collect();
        let state = format!("{} {} {held_back:?} {versions:?}", self.content, status.plan);
        let path = engine.path().and_then(|path| path.canonicalize().ok()).unwrap_or_default();
        Overview {
            revision: blake3::hash(state.as_bytes()).to_string(),
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            levels: program.plan.levels.clone(),
            prompts: prompts
                .map(|(name, prompt)| PromptName { name: name.clone(), about: prompt.about.clone() })
                .collect(),
            fixtures: fixtures::list(project.map_or(&[], |project| &project.tests), &files),
            errors: self.errors.clone(),
            warnings: self.warnings.clone(),
            held_back,
        }
    }
}

//! The project as it is on disk now.
//!
//! The inspector compiles the files itself, because the server's engine refuses an edit that would break its callers,
//! and ignores an edit that only moves a line or changes a test.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::fixtures;
use crate::compiler::check::DebugInfo;
use crate::compiler::compile;
use crate::compiler::diagnostic::Severity;
use crate::compiler::suite::Test;
use crate::engine::{Engine, PlanOrigin, content_hash};
use crate::plan::Plan;
use crate::runtime::error::{Error, ErrorKind};

#[derive(Default)]
pub(super) struct ProjectCache(Mutex<Option<Arc<ProjectSnapshot>>>);

pub(super) struct ProjectSnapshot {
    consulted: BTreeSet<PathBuf>,
    /// The hash of the `consulted` files, taken before they were compiled.
    content: blake3::Hash,
    errors: Vec<String>,
    warnings: Vec<String>,
    /// The latest version of the project that compiled.
    pub last_good: Result<Arc<CompiledProject>, Error>,
}

pub(super) struct CompiledProject {
    pub hash: String,
    /// An engine that runs no driver.
    pub offline: Engine,
    pub debug_info: Option<DebugInfo>,
    pub tests: Vec<Test>,
}

impl ProjectCache {
    /// The current snapshot, recompiled if any file has changed.
    pub fn snapshot(&self, engine: &Engine) -> Arc<ProjectSnapshot> {
        let mut last = self.0.lock();
        let mut is_recheck = false;
        loop {
            let content = content_hash(last.as_ref().map_or(&BTreeSet::new(), |last| &last.consulted));
            if let Some(current) = last.as_ref().filter(|last| last.content == content) {
                return current.clone();
            }
            let snapshot = Arc::new(ProjectSnapshot::new(engine, content, last.as_deref()));
            *last = Some(snapshot.clone());
            // The files to hash are known only after compiling, so a new snapshot is checked once more.
            if std::mem::replace(&mut is_recheck, true) {
                return snapshot;
            }
        }
    }
}

impl CompiledProject {
    fn new(
        engine: &Engine,
        plan: Plan,
        debug_info: Option<DebugInfo>,
        tests: Vec<Test>,
    ) -> Result<Arc<Self>, Error> {
        let hash = plan.hash();
        let no_driver = |_: &str| "the data does not give it, and a preview runs no driver";
        let offline = Engine::offline(plan, engine.root(), no_driver)?;
        Ok(Arc::new(CompiledProject { hash, offline, debug_info, tests }))
    }
}

impl ProjectSnapshot {
    fn new(engine: &Engine, content: blake3::Hash, last: Option<&ProjectSnapshot>) -> ProjectSnapshot {
        let path = engine.path().unwrap_or(Path::new(""));
        let mut errors = Vec::new();
        let mut warnings = Vec::new();
        let (consulted, project) = if PlanOrigin::is_project(path) {
            let compiled = compile(path);
            for diagnostic in &compiled.diagnostics {
                let list = if diagnostic.severity == Severity::Error { &mut errors } else { &mut warnings };
                list.push(diagnostic.to_string());
            }
            let project =
                |plan| CompiledProject::new(engine, plan, Some(compiled.debug_info), compiled.suite.tests);
            (compiled.consulted, compiled.plan.map(project))
        } else {
            let loaded = PlanOrigin::Path(path.to_owned()).load();
            let project = loaded
                .program
                .and_then(|program| CompiledProject::new(engine, program.plan, None, Vec::new()));
            (loaded.consulted, Some(project))
        };
        let project =
            project.and_then(|project| project.map_err(|error| errors.push(error.to_string())).ok());
        let earlier = || last.map(|last| last.last_good.clone());
        let served = || CompiledProject::new(engine, engine.program().plan.clone(), None, Vec::new());
        let last_good = project.map(Ok).or_else(earlier).unwrap_or_else(served);
        ProjectSnapshot { consulted, content, errors, warnings, last_good }
    }

    /// The page's view of the project. Its `revision` changes whenever a preview might, and `held_back` is the reason
    /// that the server is not using a plan that compiles.
    pub fn overview(&self, engine: &Engine) -> Json {
        let project = self.last_good.as_deref().ok();
        let status = engine.status();
        let program = project.map_or_else(|| engine.program(), |project| project.offline.program());
        let prompts =
            program.plan.prompts.iter().map(|(name, prompt)| json!({"name": name, "about": prompt.about}));
        let files = fixtures::files(engine);
        let is_behind = self.errors.is_empty() && project.is_some_and(|project| project.hash != status.plan);
        let refusal = status.error.filter(|error| error.kind() == ErrorKind::Incompatible);
        let unwatched = || (!engine.is_watching()).then(|| "it was started with `--no-watch`".to_owned());
        let held_back = refusal.map(|error| error.to_string()).or_else(unwatched).filter(|_| is_behind);
        let versions: Vec<_> = files.iter().map(|(id, file)| (id, file.version)).collect();
        let state = format!("{} {} {held_back:?} {versions:?}", self.content, status.plan);
        let path = engine.path().and_then(|path| path.canonicalize().ok()).unwrap_or_default();
        json!({
            "revision": blake3::hash(state.as_bytes()).to_string(),
            "name": path.file_name().unwrap_or_default().to_string_lossy(),
            "levels": program.plan.levels,
            "prompts": prompts.collect::<Json>(),
            "fixtures": fixtures::list(project.map_or(&[], |project| &project.tests), &files),
            "errors": self.errors,
            "warnings": self.warnings,
            "held_back": held_back,
        })
    }
}

//! Loads a plan, and swaps it in atomically. A failed reload keeps the last good plan.

use std::collections::{BTreeSet, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::EngineCore;
use crate::disk;
use crate::engine::limits::PLAN_BYTES;
use crate::runtime::assemble::Program;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::wording::one_line;

/// The plan that an engine uses, and the outcome of its last reload.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The plan's hash.
    pub plan: String,
    /// 1 for the first plan, and one more for each that has replaced it.
    pub generation: u64,
    /// The error that keeps the current files from being used.
    pub error: Option<Error>,
}

/// A project or a built plan on disk, or the text of a built plan.
pub(crate) enum PlanOrigin {
    Path(PathBuf),
    Text(String),
}

pub(crate) struct LoadedPlan {
    pub program: Result<Program, Error>,
    /// The files and folders that the result depends on.
    pub consulted: BTreeSet<PathBuf>,
}

type StatusListener = Box<dyn Fn(&Status) + Send + Sync>;

#[derive(Default)]
pub(crate) struct ReloadOptions {
    pub allow_breaking: bool,
    pub listener: Option<StatusListener>,
    #[cfg(feature = "watch")]
    pub watch: bool,
    #[cfg(feature = "watch")]
    pub poll: Option<std::time::Duration>,
    /// For a preview: extra files to watch, and a listener that is called on every change, even to a data file.
    #[cfg(feature = "watch")]
    pub preview: Option<(Vec<PathBuf>, StatusListener)>,
}

pub(super) struct Reloader {
    pub origin: PlanOrigin,
    pub options: ReloadOptions,
    /// The plan that the host was written for.
    pub initial: Arc<Program>,
    /// The hash of each plan that has been in use. Going back to one is always allowed.
    accepted: Mutex<HashSet<String>>,
    state: ArcSwap<(Arc<Program>, Status)>,
    /// Held from reading the files until the swap, so that an older load never replaces a newer one.
    pub reload_lock: Mutex<()>,
    /// The engine's end of its watcher, which stops when this is dropped.
    #[cfg(feature = "watch")]
    pub stop_guard: Mutex<Option<super::watch::StopGuard>>,
}

impl PlanOrigin {
    /// Makes the path independent of the working directory. Symlinks stay, to be followed at each load.
    pub(super) fn into_absolute(self) -> PlanOrigin {
        match self {
            PlanOrigin::Path(path) => PlanOrigin::Path(std::path::absolute(&path).unwrap_or(path)),
            text => text,
        }
    }

    pub fn folder(&self) -> PathBuf {
        match self {
            PlanOrigin::Path(path) if path.is_dir() => path.clone(),
            PlanOrigin::Path(path) => path.parent().map(Path::to_owned).unwrap_or_default(),
            PlanOrigin::Text(_) => std::env::current_dir().unwrap_or_default(),
        }
    }

    pub fn is_project(path: &Path) -> bool {
        path.is_dir() || disk::is_kdl(path)
    }

    pub fn load(&self) -> LoadedPlan {
        match self {
            PlanOrigin::Text(text) => {
                LoadedPlan { program: Program::from_json(text), consulted: BTreeSet::new() }
            }
            PlanOrigin::Path(path) if PlanOrigin::is_project(path) => compile(path),
            PlanOrigin::Path(path) => {
                let text = disk::text(disk::read(path, PLAN_BYTES));
                let text = text.map_err(|cause| Error::new(ErrorKind::Plan, cause));
                let program = text.and_then(|text| Program::from_json(&text));
                let context = format!("cannot load `{}`", disk::display_path(path));
                let in_file = |error: Error| error.with_context(ErrorKind::Plan, context);
                LoadedPlan { program: program.map_err(in_file), consulted: BTreeSet::from([path.clone()]) }
            }
        }
    }
}

#[cfg(feature = "compiler")]
fn compile(path: &Path) -> LoadedPlan {
    let compiled = crate::compiler::compile(path);
    let program = compiled.plan.ok_or_else(|| Error::compile(compiled.diagnostics)).and_then(|plan| {
        let hash = plan.hash();
        Program::new(plan, hash)
    });
    LoadedPlan { program, consulted: compiled.consulted }
}

#[cfg(not(feature = "compiler"))]
fn compile(path: &Path) -> LoadedPlan {
    let path = disk::display_path(path);
    let message = format!("cannot load `{path}`: without the `compiler` feature, only a built plan can be");
    LoadedPlan { program: Err(Error::new(ErrorKind::Setup, message)), consulted: BTreeSet::new() }
}

impl Reloader {
    pub fn new(origin: PlanOrigin, options: ReloadOptions, program: Program) -> Reloader {
        let program = Arc::new(program);
        let status = Status { plan: program.hash.clone(), generation: 1, error: None };
        Reloader {
            origin,
            options,
            initial: program.clone(),
            accepted: Mutex::new(HashSet::from([program.hash.clone()])),
            state: ArcSwap::from_pointee((program, status)),
            reload_lock: Mutex::new(()),
            #[cfg(feature = "watch")]
            stop_guard: Mutex::new(None),
        }
    }

    pub fn program(&self) -> Arc<Program> {
        self.state.load().0.clone()
    }

    pub fn status(&self) -> Status {
        self.state.load().1.clone()
    }

    /// Calls the listener if there is a new status. A panic is caught, or it would end the watcher's thread.
    pub fn notify_listener(&self, status: Option<Status>) {
        if let Some((listener, status)) = self.options.listener.as_ref().zip(status)
            && catch_unwind(AssertUnwindSafe(|| listener(&status))).is_err()
        {
            tracing::error!("the host's `on_reload` function panicked");
        }
    }
}

impl EngineCore {
    pub(super) fn reload(&self) -> Result<(), Error> {
        let _span = tracing::info_span!("reload").entered();
        let guard = self.reloader.reload_lock.lock();
        let changed = self.apply_reload(self.reloader.origin.load().program);
        let error = self.reloader.status().error;
        drop(guard);
        self.reloader.notify_listener(changed);
        error.map_or(Ok(()), Err)
    }

    /// Swaps in a loaded plan or records its error, and returns the new status if that has changed.
    pub(super) fn apply_reload(&self, loaded: Result<Program, Error>) -> Option<Status> {
        let old = self.reloader.program();
        let before = self.reloader.status();
        let (program, status) = match loaded.and_then(|new| self.check_compatible(&old, new)) {
            Ok(new) if new.hash == old.hash => (old, Status { error: None, ..before.clone() }),
            Ok(new) => {
                self.reloader.accepted.lock().insert(new.hash.clone());
                let status =
                    Status { plan: new.hash.clone(), generation: before.generation + 1, error: None };
                (Arc::new(new), status)
            }
            Err(error) => (old, Status { error: Some(error), ..before.clone() }),
        };
        self.reloader.state.store(Arc::new((program, status.clone())));
        let summary = |status: &Status| (status.generation, status.error.as_ref().map(ToString::to_string));
        if summary(&status) == summary(&before) {
            return None;
        }
        match &status.error {
            Some(error) => {
                let error = one_line(&error.to_string().replace('\n', "; "));
                tracing::warn!(generation = status.generation, error, "the last good plan stays")
            }
            None => {
                tracing::info!(generation = status.generation, plan = status.plan, "the plan is up to date")
            }
        }
        Some(status)
    }

    fn check_compatible(&self, old: &Program, new: Program) -> Result<Program, Error> {
        if self.reloader.options.allow_breaking || self.reloader.accepted.lock().contains(&new.hash) {
            return Ok(new);
        }
        let reasons = self.breaking_changes(&self.reloader.initial.plan, &old.plan, &new.plan);
        if reasons.is_empty() {
            return Ok(new);
        }
        let message = format!("the new plan would break the running host: {}", reasons.join("; "));
        Err(Error::new(ErrorKind::Incompatible, message))
    }
}

//! Loads a plan, and swaps it all at once or not at all.

use parking_lot::Mutex;
use std::collections::{BTreeSet, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::Shared;
use crate::disk;
use crate::engine::limits::PLAN_BYTES;
use crate::runtime::assemble::Program;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::suggest::one_line;

/// Which plan an engine uses.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The plan's hash.
    pub plan: String,
    /// 1 for the first plan, and one more for each that has replaced it.
    pub generation: u64,
    /// Why the files as they are now are not in use.
    pub error: Option<Error>,
}

/// Where a plan comes from.
pub(crate) enum Origin {
    Path(PathBuf),
    Text(String),
}

pub(crate) struct Loaded {
    pub program: Result<Program, Error>,
    /// The files and folders that the result depends on.
    #[cfg_attr(not(feature = "watch"), expect(dead_code, reason = "only the watcher reads it"))]
    pub consulted: BTreeSet<PathBuf>,
}

type Listener = Box<dyn Fn(&Status) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Reloading {
    pub allow_breaking: bool,
    pub listener: Option<Listener>,
    #[cfg(feature = "watch")]
    pub watch: bool,
    #[cfg(feature = "watch")]
    pub poll: Option<std::time::Duration>,
    /// For a preview: more files to watch, and a listener to every change, those of data files included.
    #[cfg(feature = "watch")]
    pub preview: Option<(Vec<PathBuf>, Listener)>,
}

pub(super) struct Reloader {
    pub origin: Origin,
    pub options: Reloading,
    /// The plan that the host was written for.
    pub first: Arc<Program>,
    /// The hash of each plan that has been in use. Going back to one is always allowed.
    accepted: Mutex<HashSet<String>>,
    state: ArcSwap<(Arc<Program>, Status)>,
    /// Held from reading the files to the swap, so that an older reading never replaces a newer.
    pub turn: Mutex<()>,
    #[cfg(feature = "watch")]
    pub watching: Mutex<super::watch::Watching>,
}

impl Origin {
    /// The same place, whatever the working directory becomes. Links are left to be followed at each load.
    pub(super) fn anchored(self) -> Origin {
        match self {
            Origin::Path(path) => Origin::Path(std::path::absolute(&path).unwrap_or(path)),
            text => text,
        }
    }

    pub fn folder(&self) -> PathBuf {
        match self {
            Origin::Path(path) if path.is_dir() => path.clone(),
            Origin::Path(path) => path.parent().map(Path::to_owned).unwrap_or_default(),
            Origin::Text(_) => std::env::current_dir().unwrap_or_default(),
        }
    }

    pub fn is_project(path: &Path) -> bool {
        path.is_dir() || disk::is_kdl(path)
    }

    pub fn load(&self) -> Loaded {
        match self {
            Origin::Text(text) => Loaded { program: Program::from_json(text), consulted: BTreeSet::new() },
            Origin::Path(path) if Origin::is_project(path) => compile(path),
            Origin::Path(path) => {
                let text =
                    disk::read(path, PLAN_BYTES).map_err(|error| disk::cause(&error)).and_then(disk::decode);
                let program = text
                    .map_err(|cause| Error::new(ErrorKind::Plan, cause))
                    .and_then(|text| Program::from_json(&text));
                let in_file = |error: Error| {
                    error.within(ErrorKind::Plan, format!("cannot load `{}`", disk::shown(path)))
                };
                Loaded { program: program.map_err(in_file), consulted: BTreeSet::from([path.clone()]) }
            }
        }
    }
}

#[cfg(feature = "compiler")]
fn compile(path: &Path) -> Loaded {
    let compiled = crate::compiler::compile(path);
    let program = compiled.plan.ok_or_else(|| Error::compile(compiled.diagnostics)).and_then(|plan| {
        let hash = plan.hash();
        Program::new(plan, hash)
    });
    Loaded { program, consulted: compiled.consulted }
}

#[cfg(not(feature = "compiler"))]
fn compile(path: &Path) -> Loaded {
    let message = format!(
        "cannot load `{}`: without the `compiler` feature, only a built plan can be",
        disk::shown(path)
    );
    Loaded { program: Err(Error::new(ErrorKind::Setup, message)), consulted: BTreeSet::new() }
}

impl Reloader {
    pub fn new(origin: Origin, options: Reloading) -> Result<Reloader, Error> {
        let loaded = origin.load();
        let program = Arc::new(loaded.program?);
        let status = Status { plan: program.hash.clone(), generation: 1, error: None };
        Ok(Reloader {
            origin,
            options,
            first: program.clone(),
            accepted: Mutex::new(HashSet::from([program.hash.clone()])),
            state: ArcSwap::from_pointee((program, status)),
            turn: Mutex::new(()),
            #[cfg(feature = "watch")]
            watching: Mutex::new(super::watch::Watching::new(loaded.consulted)),
        })
    }

    pub fn program(&self) -> Arc<Program> {
        self.state.load().0.clone()
    }

    pub fn status(&self) -> Status {
        self.state.load().1.clone()
    }

    /// A listener that panics must not take the watcher's thread with it.
    pub fn announce(&self, status: Option<Status>) {
        if let Some((listener, status)) = self.options.listener.as_ref().zip(status)
            && catch_unwind(AssertUnwindSafe(|| listener(&status))).is_err()
        {
            tracing::error!("the host's `on_reload` function panicked");
        }
    }
}

impl Shared {
    pub(super) fn reload(&self) -> Result<(), Error> {
        let _span = tracing::info_span!("reload").entered();
        let turn = self.reloader.turn.lock();
        let changed = self.adopt(self.reloader.origin.load().program);
        let error = self.reloader.status().error;
        drop(turn);
        self.reloader.announce(changed);
        error.map_or(Ok(()), Err)
    }

    /// Takes the outcome of a load, and returns the new status if it differs from the old.
    pub(super) fn adopt(&self, loaded: Result<Program, Error>) -> Option<Status> {
        let (old, before) = (self.reloader.program(), self.reloader.status());
        let (program, status) = match loaded.and_then(|new| self.admit(&old, new)) {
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

    fn admit(&self, old: &Program, new: Program) -> Result<Program, Error> {
        if self.reloader.options.allow_breaking || self.reloader.accepted.lock().contains(&new.hash) {
            return Ok(new);
        }
        let reasons = self.breaks(&self.reloader.first.plan, &old.plan, &new.plan);
        if reasons.is_empty() {
            return Ok(new);
        }
        Err(Error::new(
            ErrorKind::Incompatible,
            format!("the new plan would break the running host: {}", reasons.join("; ")),
        ))
    }
}

//! Reloads when files change.
//!
//! A watch dies when its file or folder is replaced. So each folder on the path to a file is watched for the one name
//! that leads on, and the watches are renewed after each change. No decision depends on an mtime.
//!
//! Invariant: a load is applied only if every file that it read was watched and unchanged before, during and just
//! after the load. The exception is files that stay busy for longer than `MAX_RELOAD_DELAY`.

mod events;
mod route;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::{EngineCore, setup_error};
use crate::plan::{Driver, Piece};
use crate::runtime::error::Error;
pub(super) use events::StopGuard;
use events::{FileEvents, Stopped};
use route::PathRoutes;
pub(crate) use route::content_hash;

/// The time without events that must pass before the files are read. A save or a checkout is many events.
const DEBOUNCE: Duration = Duration::from_millis(60);
/// The wait after a load for the event of an overlapping write, which arrives through another thread.
const EVENT_LATENCY: Duration = Duration::from_millis(20);
/// The longest that a reload is put off by files that keep changing, or stay open for writing.
const MAX_RELOAD_DELAY: Duration = Duration::from_secs(10);
/// The polling interval for files that cannot be watched.
const FALLBACK_POLL: Duration = Duration::from_secs(2);

/// Starts the watcher's thread, if watching is on. The watches are in place when this returns.
/// `consulted` has the files of the first load.
pub(super) fn start(core: &Arc<EngineCore>, consulted: BTreeSet<PathBuf>) -> Result<(), Error> {
    if !core.reloader.options.watch {
        return Ok(());
    }
    let (events, stop_guard) = FileEvents::new();
    *core.reloader.stop_guard.lock() = Some(stop_guard);
    let mut watcher = ProjectWatcher { engine: Arc::downgrade(core), consulted, events, polling: None };
    watcher.renew_watches(core);
    let thread = std::thread::Builder::new().name("promptplan-watch".to_owned()).spawn(move || watcher.run());
    thread.map(drop).map_err(|error| setup_error(format!("cannot start the watcher: {error}")))
}

struct ProjectWatcher {
    engine: Weak<EngineCore>,
    consulted: BTreeSet<PathBuf>,
    events: FileEvents,
    polling: Option<PollState>,
}

struct PollState {
    interval: Duration,
    paths: BTreeSet<PathBuf>,
    /// A hash of the files as they were before the last load.
    content: blake3::Hash,
}

impl ProjectWatcher {
    /// Starts with a reload, for whatever changed between the first load and the first watch.
    fn run(mut self) -> Result<(), Stopped> {
        loop {
            let deadline = Instant::now() + MAX_RELOAD_DELAY;
            self.events.debounce(DEBOUNCE, deadline)?;
            while !self.try_reload(deadline)? {
                self.events.debounce(DEBOUNCE, deadline)?;
            }
            // A plan applied at the deadline, or a preview's new data file, may need more watches: then loop at once.
            if self.events.covers(&PathRoutes::to(&self.paths(&*self.engine()?))) {
                let interval = self.polling.as_ref().map_or(Duration::MAX, |polling| polling.interval);
                while !self.changes_within(interval)? {}
            }
        }
    }

    fn engine(&self) -> Result<Arc<EngineCore>, Stopped> {
        self.engine.upgrade().ok_or(Stopped)
    }

    fn changes_within(&mut self, time: Duration) -> Result<bool, Stopped> {
        let differs = |polling: &PollState| route::content_hash(&polling.paths) != polling.content;
        Ok(self.events.next(time)? || self.polling.as_ref().is_some_and(differs))
    }

    /// Loads and applies the plan. Returns false if the files may have changed during the load.
    fn try_reload(&mut self, deadline: Instant) -> Result<bool, Stopped> {
        let core = self.engine()?;
        let _span = tracing::info_span!("reload").entered();
        let reloader = &core.reloader;
        let watched = self.renew_watches(&core);
        let guard = reloader.reload_lock.lock();
        let loaded = reloader.origin.load();
        self.consulted = loaded.consulted;
        if Instant::now() < deadline {
            let paths = self.paths(&core);
            let was_watched = paths.is_subset(&watched) && self.events.covers(&PathRoutes::to(&paths));
            if !was_watched || self.changes_within(EVENT_LATENCY)? {
                return Ok(false);
            }
        }
        let changed = core.apply_reload(loaded.program);
        drop(guard);
        reloader.notify_listener(changed);
        if let Some((_, listener)) = &reloader.options.preview {
            listener(&reloader.status());
        }
        Ok(true)
    }

    fn paths(&self, core: &EngineCore) -> BTreeSet<PathBuf> {
        let mut paths = self.consulted.clone();
        let Some((more, _)) = &core.reloader.options.preview else { return paths };
        paths.extend(more.iter().cloned());
        let program = core.reloader.program();
        for source in program.plan.sources.values() {
            if let Driver::File { folder, path } = &source.driver
                && let Ok([Piece::Text(path)]) = program.template(*path).map(|path| path.pieces.as_slice())
            {
                paths.insert(core.sources.root.join(folder).join(path));
            }
        }
        paths
    }

    /// Watches the paths that the last load depended on, and returns them.
    fn renew_watches(&mut self, core: &EngineCore) -> BTreeSet<PathBuf> {
        let paths = self.paths(core);
        let failure = self.events.watch(PathRoutes::to(&paths)).err();
        if let (Some(error), None) = (&failure, &self.polling) {
            tracing::warn!(%error, "the files cannot be watched, so they are polled");
        }
        let interval = core.reloader.options.poll.or(failure.map(|_| FALLBACK_POLL));
        self.polling = interval.map(|interval| PollState {
            interval: interval.max(EVENT_LATENCY),
            content: route::content_hash(&paths),
            paths: paths.clone(),
        });
        paths
    }
}

//! Reloads when files change.
//!
//! A watch on a file or a folder dies when that is replaced, so we watch each folder on the way to it, for the
//! one name that leads on, and renew the watches after each change. Nothing is decided by an mtime.
//!
//! Invariant: a reading is adopted only if all that it read was watched and left alone before, during and just
//! after it. Only files that stay busy for longer than `PATIENCE` are taken as they are.

mod events;
mod route;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::Shared;
use crate::plan::{Driver, Piece};
use crate::runtime::error::{Error, ErrorKind};
use events::{Events, Stopped, Stopper};
use route::Routes;
#[cfg(feature = "server")]
pub(crate) use route::content as content_hash;

/// How long the files must be left alone before they are read. A save or a checkout is many events.
const QUIET: Duration = Duration::from_millis(60);
/// How long after a reading we listen for a write that overlapped it, since its event comes by another thread.
const ECHO: Duration = Duration::from_millis(20);
/// How long a reload may be put off by files that keep changing, or stay open for writing.
const PATIENCE: Duration = Duration::from_secs(10);
/// How often the files are read where they cannot be watched.
const FALLBACK_POLL: Duration = Duration::from_secs(2);

/// The engine's end of its watcher, which stops when this is dropped.
pub(super) struct Watching {
    consulted: BTreeSet<PathBuf>,
    stopper: Option<Stopper>,
}

impl Watching {
    pub fn new(consulted: BTreeSet<PathBuf>) -> Watching {
        Watching { consulted, stopper: None }
    }
}

/// The watches are set by the time that this returns.
pub(super) fn start(shared: &Arc<Shared>) -> Result<(), Error> {
    if !shared.reloader.options.watch {
        return Ok(());
    }
    let ((events, stopper), mut watching) = (Events::new(), shared.reloader.watching.lock());
    watching.stopper = Some(stopper);
    let consulted = std::mem::take(&mut watching.consulted);
    let mut watcher = Watcher { engine: Arc::downgrade(shared), consulted, events, polling: None };
    watcher.arm(shared);
    let thread = std::thread::Builder::new().name("promptplan-watch".to_owned()).spawn(move || watcher.run());
    thread
        .map(drop)
        .map_err(|error| Error::new(ErrorKind::Setup, format!("cannot start the watcher: {error}")))
}

struct Watcher {
    engine: Weak<Shared>,
    consulted: BTreeSet<PathBuf>,
    events: Events,
    polling: Option<Polling>,
}

struct Polling {
    interval: Duration,
    paths: BTreeSet<PathBuf>,
    /// A hash of the files as they were before the last reading.
    content: blake3::Hash,
}

impl Watcher {
    /// Starts with a reload, for whatever changed between the first load and the first watch.
    fn run(mut self) -> Result<(), Stopped> {
        loop {
            let deadline = Instant::now() + PATIENCE;
            self.events.debounce(QUIET, deadline)?;
            while !self.try_reload(deadline)? {
                self.events.debounce(QUIET, deadline)?;
            }
            // A plan that was adopted in haste, or a preview's new data file, may need more watches.
            if self.events.covers(&Routes::to(&self.paths(&*self.engine()?))) {
                let interval = self.polling.as_ref().map_or(Duration::MAX, |polling| polling.interval);
                while !self.changes_within(interval)? {}
            }
        }
    }

    fn engine(&self) -> Result<Arc<Shared>, Stopped> {
        self.engine.upgrade().ok_or(Stopped)
    }

    fn changes_within(&mut self, time: Duration) -> Result<bool, Stopped> {
        let differs = |polling: &Polling| route::content(&polling.paths) != polling.content;
        Ok(self.events.next(time)? || self.polling.as_ref().is_some_and(differs))
    }

    /// Returns whether the reading could be trusted.
    fn try_reload(&mut self, deadline: Instant) -> Result<bool, Stopped> {
        let (shared, _span) = (self.engine()?, tracing::info_span!("reload").entered());
        let (reloader, watched) = (&shared.reloader, self.arm(&shared));
        let turn = reloader.turn.lock();
        let loaded = reloader.origin.load();
        self.consulted = loaded.consulted;
        if Instant::now() < deadline {
            let paths = self.paths(&shared);
            let was_watched = paths.is_subset(&watched) && self.events.covers(&Routes::to(&paths));
            if !was_watched || self.changes_within(ECHO)? {
                return Ok(false);
            }
        }
        let changed = shared.adopt(loaded.program);
        drop(turn);
        reloader.announce(changed);
        reloader.options.preview.iter().for_each(|(_, listener)| listener(&reloader.status()));
        Ok(true)
    }

    fn paths(&self, shared: &Shared) -> BTreeSet<PathBuf> {
        let mut paths = self.consulted.clone();
        let Some((more, _)) = &shared.reloader.options.preview else { return paths };
        paths.extend(more.iter().cloned());
        let program = shared.reloader.program();
        for source in program.plan.sources.values() {
            if let Driver::File { folder, path } = &source.driver
                && let Ok([Piece::Text(path)]) = program.template(*path).map(|path| path.pieces.as_slice())
            {
                paths.insert(shared.sources.root.join(folder).join(path));
            }
        }
        paths
    }

    /// Watches what the last reading depended on, and returns that.
    fn arm(&mut self, shared: &Shared) -> BTreeSet<PathBuf> {
        let paths = self.paths(shared);
        let failure = self.events.watch(Routes::to(&paths)).err();
        if let (Some(error), None) = (&failure, &self.polling) {
            tracing::warn!(%error, "the files cannot be watched, so they are polled");
        }
        let interval = shared.reloader.options.poll.or(failure.map(|_| FALLBACK_POLL));
        self.polling = interval.map(|interval| Polling {
            interval: interval.max(ECHO),
            content: route::content(&paths),
            paths: paths.clone(),
        });
        paths
    }
}

//! Reloads when files change.
//!
//! A watch on a file or a folder dies when that is replaced, so we watch each folder on the way to it, for the
//! one name that leads on, and set all the watches anew after each change. Nothing is decided by an mtime.

mod route;

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::Shared;
use crate::error::{Error, ErrorKind};
use crate::plan::{Driver, Piece};
use crate::sources::lock;
use route::Routes;

/// How long the files must be left alone before they are read. A save or a checkout is many events.
const QUIET: Duration = Duration::from_millis(80);
/// How long a reload may be put off by files that keep changing, or stay open for writing.
const PATIENCE: Duration = Duration::from_secs(10);
/// How often the files are read where they cannot be watched.
const FALLBACK_POLL: Duration = Duration::from_secs(2);

enum Signal {
    Changed(Event),
    Stop,
}

/// The engine's end of its watcher, which stops when this is dropped.
pub(super) struct Watching {
    consulted: BTreeSet<PathBuf>,
    signals: Option<Sender<Signal>>,
}

impl Watching {
    pub fn new(consulted: BTreeSet<PathBuf>) -> Watching {
        Watching { consulted, signals: None }
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        self.signals.iter().for_each(|signals| drop(signals.send(Signal::Stop)));
    }
}

pub(super) fn start(shared: &Arc<Shared>) -> Result<(), Error> {
    if !shared.reloader.options.watch {
        return Ok(());
    }
    let ((sender, signals), mut watching) = (channel(), lock(&shared.reloader.watching));
    watching.signals = Some(sender.clone());
    let watcher = Watcher {
        engine: Arc::downgrade(shared),
        consulted: std::mem::take(&mut watching.consulted),
        sender,
        signals,
        native: None,
        poll: None,
        content: None,
    };
    let thread = std::thread::Builder::new().name("promptplan-watch".to_owned()).spawn(move || watcher.run());
    thread
        .map(drop)
        .map_err(|error| Error::new(ErrorKind::Setup, format!("cannot start the watcher: {error}")))
}

struct Watcher {
    engine: Weak<Shared>,
    consulted: BTreeSet<PathBuf>,
    sender: Sender<Signal>,
    signals: Receiver<Signal>,
    native: Option<RecommendedWatcher>,
    poll: Option<Duration>,
    /// When polling, a hash of the files as they were last read.
    content: Option<blake3::Hash>,
}

impl Watcher {
    /// Starts with a reload, for whatever changed between the first load and the first watch.
    fn run(mut self) -> Option<()> {
        let mut first = None;
        loop {
            let deadline = Instant::now() + PATIENCE;
            while let Some(change) =
                self.settle(first.take(), deadline).and_then(|()| self.reload(deadline))?
            {
                first = Some(change);
            }
            first = self.wait()?;
        }
    }

    /// Sleeps until something changes. Like the steps below, it gives nothing once the engine is gone.
    fn wait(&mut self) -> Option<Option<Event>> {
        loop {
            match self.signals.recv_timeout(self.poll.unwrap_or(Duration::MAX)) {
                Ok(Signal::Changed(event)) => return Some(Some(event)),
                Err(RecvTimeoutError::Timeout)
                    if self.content == Some(route::content(&self.paths(&*self.engine.upgrade()?))) => {}
                Err(RecvTimeoutError::Timeout) => return Some(None),
                _ => return None,
            }
        }
    }

    /// Waits for quiet, and for each file that is being written to be closed.
    fn settle(&mut self, mut next: Option<Event>, deadline: Instant) -> Option<()> {
        let mut open = HashSet::new();
        while let Some(event) = next.take().filter(|_| Instant::now() < deadline) {
            match event.kind {
                // Only Linux tells us of the close that would end the wait.
                EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
                    open.extend(event.paths)
                }
                EventKind::Modify(ModifyKind::Metadata(_)) => {}
                _ => open.retain(|path| !event.paths.contains(path)),
            }
            let patience =
                if open.is_empty() { QUIET } else { deadline.saturating_duration_since(Instant::now()) };
            match self.signals.recv_timeout(patience) {
                Ok(Signal::Changed(event)) => next = Some(event),
                Err(RecvTimeoutError::Timeout) => {}
                _ => return None,
            }
        }
        Some(())
    }

    /// Returns the change that spoilt the reading, if one did.
    fn reload(&mut self, deadline: Instant) -> Option<Option<Event>> {
        let shared = self.engine.upgrade()?;
        let (reloader, watched) = (&shared.reloader, self.paths(&shared));
        let routes = self.arm(&watched, reloader.options.poll);
        let turn = lock(&reloader.turn);
        let loaded = reloader.origin.load();
        self.consulted = loaded.consulted;
        let is_patient = Instant::now() < deadline;
        match self.signals.try_recv() {
            Ok(Signal::Changed(event)) if is_patient => return Some(Some(event)),
            Ok(signal) => drop(self.sender.send(signal)),
            Err(_) => {}
        }
        let changed = shared.adopt(loaded.program);
        drop(turn);
        reloader.announce(changed);
        reloader.options.preview.iter().for_each(|(_, listener)| listener(&reloader.status()));
        // What is read for the first time was not watched while it was read.
        Some((Routes::to(&self.paths(&shared)) != routes).then(Event::default))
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

    /// The new watches are set before the old are dropped, so that no change falls between them.
    fn arm(&mut self, paths: &BTreeSet<PathBuf>, poll: Option<Duration>) -> Routes {
        let routes = Routes::to(paths);
        let native = self.watch(routes.clone());
        if let (Err(error), None) = (&native, self.poll) {
            tracing::warn!(%error, "the files cannot be watched, so they are polled");
        }
        self.poll = poll.or(native.is_err().then_some(FALLBACK_POLL));
        self.content = self.poll.map(|_| route::content(paths));
        self.native = native.ok();
        routes
    }

    fn watch(&self, routes: Routes) -> notify::Result<RecommendedWatcher> {
        let (sender, folders) = (self.sender.clone(), routes.folders());
        let forward = move |event: notify::Result<Event>| {
            // After an error or an overflow, anything may have changed.
            let event = event.unwrap_or_default();
            let is_write = !event.kind.is_access()
                || event.kind == EventKind::Access(AccessKind::Close(AccessMode::Write));
            if is_write && (event.paths.is_empty() || event.paths.iter().any(|path| routes.pass(path))) {
                let _ = sender.send(Signal::Changed(event));
            }
        };
        // Our own reads must not count as changes.
        let config = Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let mut native = RecommendedWatcher::new(forward, config)?;
        for folder in folders {
            match native.watch(&folder, RecursiveMode::NonRecursive) {
                // One that has just gone is told of by its parent, and one that we may not list is not ours.
                Err(error) if std::fs::read_dir(&folder).is_ok() => return Err(error),
                _ => {}
            }
        }
        Ok(native)
    }
}

//! What the system tells us of changes along the routes to a project's files.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::route::Routes;

/// The engine is gone.
pub(super) struct Stopped;

/// Ends every wait for events when it is dropped.
pub(super) struct Stopper(Sender<Result<Event, Stopped>>);

impl Drop for Stopper {
    fn drop(&mut self) {
        let _ = self.0.send(Err(Stopped));
    }
}

pub(super) struct Events {
    sender: Sender<Result<Event, Stopped>>,
    receiver: Receiver<Result<Event, Stopped>>,
    /// One for the engine's whole life, since replacing it would lose the events in its queue.
    native: Option<RecommendedWatcher>,
    routes: Arc<ArcSwap<Routes>>,
    watched: BTreeSet<PathBuf>,
    /// The files that are being written.
    open: HashSet<PathBuf>,
}

impl Events {
    pub fn new() -> (Events, Stopper) {
        let ((sender, receiver), (routes, watched, open)) = (channel(), Default::default());
        (Events { sender: sender.clone(), receiver, native: None, routes, watched, open }, Stopper(sender))
    }

    pub fn covers(&self, routes: &Routes) -> bool {
        self.routes.load().include(routes)
    }

    /// Listens along these routes and no others. Watching a folder again moves the watch to its replacement.
    pub fn watch(&mut self, routes: Routes) -> notify::Result<()> {
        let folders = routes.folders();
        self.routes.store(Arc::new(routes));
        let native = self.native.take().map_or_else(|| self.start(), Ok)?;
        let native = self.native.insert(native);
        for folder in self.watched.difference(&folders) {
            // One that was deleted has lost its watch already.
            let _ = native.unwatch(folder);
        }
        self.watched = folders;
        for folder in &self.watched {
            match native.watch(folder, RecursiveMode::NonRecursive) {
                // One that has just gone is told of by its parent, and one that we may not list is not ours.
                Err(error) if std::fs::read_dir(folder).is_ok() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn start(&self) -> notify::Result<RecommendedWatcher> {
        let (sender, routes) = (self.sender.clone(), self.routes.clone());
        let forward = move |event: notify::Result<Event>| {
            // After an error or an overflow, anything may have changed.
            let (event, routes) = (event.unwrap_or_default(), routes.load());
            let is_write = !event.kind.is_access()
                || event.kind == EventKind::Access(AccessKind::Close(AccessMode::Write));
            if is_write && (event.paths.is_empty() || event.paths.iter().any(|path| routes.pass(path))) {
                let _ = sender.send(Ok(event));
            }
        };
        // Our own reads must not count as changes.
        let config = Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        RecommendedWatcher::new(forward, config)
    }

    /// Waits for a change, and returns whether one came in time.
    pub fn next(&mut self, time: Duration) -> Result<bool, Stopped> {
        match self.receiver.recv_timeout(time) {
            Ok(event) => self.note(event?),
            Err(RecvTimeoutError::Timeout) => return Ok(false),
            Err(RecvTimeoutError::Disconnected) => return Err(Stopped),
        }
        Ok(true)
    }

    /// Waits until each file that is being written is closed, and then for `quiet`.
    pub fn debounce(&mut self, quiet: Duration, deadline: Instant) -> Result<(), Stopped> {
        while let Some(left) = deadline.checked_duration_since(Instant::now())
            && self.next(if self.open.is_empty() { quiet } else { left })?
        {}
        self.open.clear();
        Ok(())
    }

    fn note(&mut self, Event { kind, paths, .. }: Event) {
        let size = |path: &PathBuf| path.symlink_metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
        match kind {
            // Only Linux tells us of the close that would end the wait.
            _ if !cfg!(target_os = "linux") => {}
            EventKind::Modify(ModifyKind::Data(_)) => {
                self.open.extend(paths.into_iter().filter(|path| size(path).is_some()));
            }
            // A link is created too, but never closed.
            EventKind::Create(_) => self.open.extend(paths.into_iter().filter(|path| size(path) == Some(0))),
            EventKind::Modify(ModifyKind::Metadata(_)) => {}
            _ => self.open.retain(|file| !paths.iter().any(|path| file.starts_with(path))),
        }
    }
}

//! Receives and debounces the file system's events along the routes to a project's files.

use std::collections::{BTreeSet, HashSet};
use std::fs::Metadata;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::route::PathRoutes;

/// The signal that the engine has been dropped.
pub(super) struct Stopped;

/// Sends [`Stopped`] on drop, which ends any wait for events.
pub(in crate::engine) struct StopGuard(Sender<Result<Event, Stopped>>);

impl Drop for StopGuard {
    fn drop(&mut self) {
        let _ = self.0.send(Err(Stopped));
    }
}

pub(super) struct FileEvents {
    sender: Sender<Result<Event, Stopped>>,
    receiver: Receiver<Result<Event, Stopped>>,
    /// The system's watcher. It is never replaced, since that would lose the events in its queue.
    native: Option<RecommendedWatcher>,
    routes: Arc<ArcSwap<PathRoutes>>,
    watched: BTreeSet<PathBuf>,
    /// The files that are being written.
    open: HashSet<PathBuf>,
}

impl FileEvents {
    pub fn new() -> (FileEvents, StopGuard) {
        let (sender, receiver) = channel();
        let (routes, watched, open) = Default::default();
        let events = FileEvents { sender: sender.clone(), receiver, native: None, routes, watched, open };
        (events, StopGuard(sender))
    }

    pub fn covers(&self, routes: &PathRoutes) -> bool {
        self.routes.load().contains(routes)
    }

    /// Watches these routes and no others. Watching a replaced folder again moves the watch to the new folder.
    pub fn watch(&mut self, routes: PathRoutes) -> notify::Result<()> {
        let folders = routes.folders();
        self.routes.store(Arc::new(routes));
        let native = self.native.take().map_or_else(|| self.start(), Ok)?;
        let native = self.native.insert(native);
        for folder in self.watched.difference(&folders) {
            // A deleted folder has lost its watch already.
            let _ = native.unwatch(folder);
        }
        self.watched = folders;
        for folder in &self.watched {
            match native.watch(folder, RecursiveMode::NonRecursive) {
                // A deleted folder is reported by its parent, and an unreadable folder is not the project's.
                Err(error) if std::fs::read_dir(folder).is_ok() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn start(&self) -> notify::Result<RecommendedWatcher> {
        let sender = self.sender.clone();
        let routes = self.routes.clone();
        let forward = move |event: notify::Result<Event>| {
            // After an error or an overflow, anything may have changed.
            let event = event.unwrap_or_default();
            let routes = routes.load();
            let is_write = !event.kind.is_access()
                || event.kind == EventKind::Access(AccessKind::Close(AccessMode::Write));
            if is_write
                && (event.paths.is_empty() || event.paths.iter().any(|path| routes.is_affected_by(path)))
            {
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
            Ok(event) => self.track_open_files(event?),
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

    fn track_open_files(&mut self, Event { kind, paths, .. }: Event) {
        let size =
            |path: &PathBuf| path.symlink_metadata().ok().filter(Metadata::is_file).map(|file| file.len());
        match kind {
            // Only Linux reports the close that would end the wait.
            _ if !cfg!(target_os = "linux") => {}
            EventKind::Modify(ModifyKind::Data(_)) => {
                self.open.extend(paths.into_iter().filter(|path| size(path).is_some()));
            }
            // Only an empty regular file counts as open: a link is created too, but never closed.
            EventKind::Create(_) => self.open.extend(paths.into_iter().filter(|path| size(path) == Some(0))),
            EventKind::Modify(ModifyKind::Metadata(_)) => {}
            _ => self.open.retain(|file| !paths.iter().any(|path| file.starts_with(path))),
        }
    }
}

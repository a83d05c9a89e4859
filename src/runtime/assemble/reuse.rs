//! Keeps what the blocks of a prompt's last assembly rendered to, for those whose values are the same next time.

use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;

use super::context::Reads;
use super::tree::Texts;
use crate::plan::NodeId;
use crate::runtime::guard::End;
use crate::runtime::template::{Value, are_same};

/// Threads beyond this many share places.
const PLACES: usize = 16;
/// A prompt with more text than this keeps the first of it.
const MOST_BYTES: usize = 4 * 1024 * 1024;

/// One prompt's renders, in a set for each thread. An assembly takes the whole set, so none waits for another, and
/// memory is freed by the thread that allocated it, which glibc needs in order to scale.
#[derive(Default)]
pub(super) struct RenderCache([Mutex<Renders>; PLACES]);

impl RenderCache {
    fn swap(&self, renders: Renders) -> Renders {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed));
        let place = self.0.get(THREAD.try_with(|thread| thread % PLACES).unwrap_or(0));
        place.map(|place| std::mem::replace(&mut *place.lock(), renders)).unwrap_or_default()
    }

    pub fn take(&self) -> Renders {
        let renders = self.swap(Renders::default());
        Renders { round: renders.round.wrapping_add(1), bytes: 0, ..renders }
    }

    /// Lets go of all that a complete assembly did not use, so values are not held for long.
    pub fn put_back(&self, mut renders: Renders, is_complete: bool) {
        renders.entries.retain(|_, entry| !is_complete || entry.round == renders.round);
        self.swap(renders);
    }
}

#[derive(Default)]
pub(super) struct Renders {
    entries: HashMap<Place, Entry>,
    round: u64,
    bytes: usize,
}

/// A node, and a number for which repetition of it. Two that share a number only evict each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place(pub NodeId, pub usize);

struct Entry {
    values: Reads,
    end: End,
    render: Render,
    round: u64,
}

#[derive(Clone)]
pub(super) struct Render {
    pub texts: Arc<Texts>,
    /// Counted again at each reuse, so that a limit does not depend on earlier requests.
    pub steps: u64,
}

impl Renders {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&mut self, place: Place, values: &[Value], end: End) -> Option<Render> {
        let entry = self
            .entries
            .get_mut(&place)
            .filter(|entry| entry.end == end && are_same(&entry.values, values))?;
        entry.round = self.round;
        self.bytes += entry.render.texts.bytes();
        Some(entry.render.clone())
    }

    pub fn put(&mut self, place: Place, values: Reads, end: End, render: Render) {
        // An entry costs something even with no text.
        self.bytes += render.texts.bytes() + size_of::<Entry>();
        if self.bytes <= MOST_BYTES {
            self.entries.insert(place, Entry { values, end, render, round: self.round });
        }
    }
}

//! The render cache, which reuses the blocks of a prompt's last assembly while their values are unchanged.

use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;

use super::context::ReadValues;
use super::tree::RenderedSection;
use crate::plan::{Model, NodeId};
use crate::runtime::guard::TextEnd;
use crate::runtime::template::{Value, render_alike};

/// Threads beyond this many share shards.
const SHARDS: usize = 16;
/// Bytes cached per shard. A larger prompt has only its first blocks cached.
const MAX_BYTES: usize = 4 * 1024 * 1024;

/// One prompt's cache, with a shard for each thread. An assembly takes the whole shard, so none waits for another,
/// and memory is freed by the thread that allocated it, which glibc needs in order to scale.
#[derive(Default)]
pub(super) struct RenderCache([Mutex<RenderShard>; SHARDS]);

impl RenderCache {
    fn swap(&self, renders: RenderShard) -> RenderShard {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed));
        let shard = self.0.get(THREAD.try_with(|thread| thread % SHARDS).unwrap_or(0));
        shard.map(|shard| std::mem::replace(&mut *shard.lock(), renders)).unwrap_or_default()
    }

    /// Takes the entries that were made for this model, whose tokenizer and chat tokens decide the text.
    pub fn take(&self, name: Option<&str>, model: Option<&Model>) -> RenderShard {
        let mut renders = self.swap(RenderShard::default());
        let wanted = [name, model.and_then(|model| model.id.as_deref())];
        if renders.model.each_ref().map(Option::as_deref) != wanted {
            renders =
                RenderShard { model: wanted.map(|text| text.map(str::to_owned)), ..RenderShard::default() };
        }
        RenderShard { generation: renders.generation.wrapping_add(1), bytes: 0, ..renders }
    }

    /// Puts a shard back. A complete assembly evicts unused entries, so that values are not kept for long.
    pub fn put_back(&self, mut renders: RenderShard, is_complete: bool) {
        renders.entries.retain(|_, entry| !is_complete || entry.generation == renders.generation);
        self.swap(renders);
    }
}

#[derive(Default)]
pub(super) struct RenderShard {
    /// The name and the id of the model that the entries are for.
    model: [Option<String>; 2],
    entries: HashMap<RenderKey, CachedRender>,
    generation: u64,
    bytes: usize,
}

/// A node, the hash of its repetition, and whether its text is stored. Repetitions whose hashes collide only evict
/// each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RenderKey(pub NodeId, pub usize, pub bool);

pub(super) struct CachedRender {
    values: ReadValues,
    end: TextEnd,
    generation: u64,
    pub texts: Arc<RenderedSection>,
    /// The steps that rendering took. Each reuse is charged them, so that a limit does not depend on earlier requests.
    pub steps: u64,
}

impl RenderShard {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&mut self, key: RenderKey, values: &[Value], end: TextEnd) -> Option<&CachedRender> {
        let entry = self.entries.get_mut(&key);
        let entry = entry.filter(|entry| entry.end == end && render_alike(&entry.values, values))?;
        entry.generation = self.generation;
        self.bytes += entry.texts.bytes();
        Some(entry)
    }

    pub fn put(
        &mut self,
        key: RenderKey,
        values: ReadValues,
        end: TextEnd,
        texts: Arc<RenderedSection>,
        steps: u64,
    ) {
        // An entry costs something even with no text.
        self.bytes += texts.bytes() + size_of::<CachedRender>();
        if self.bytes <= MAX_BYTES {
            self.entries.insert(key, CachedRender { values, end, generation: self.generation, texts, steps });
        }
    }
}

//! The latest previews of each browser tab, which are kept for diffs and for provider bodies.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::preview::Preview;
use crate::runtime::assembly::Assembly;
use crate::tooling::report::explain::Explanation;

/// A tab needs the preview that it shows and the baseline of its diff. The rest is room for answers that it abandoned.
pub(super) const PREVIEWS_PER_TAB: usize = 4;
const MAX_TABS: usize = 16;

#[derive(Default)]
pub(super) struct RecentPreviews(Mutex<PreviewLists>);

/// An LRU list of tabs, each with an LRU list of previews, so that typing in one tab evicts nothing of another's.
#[derive(Default)]
struct PreviewLists {
    tabs: VecDeque<(u32, VecDeque<Arc<Preview>>)>,
    last_id: u64,
}

impl RecentPreviews {
    pub fn add(&self, tab: u32, assembly: Assembly, explanation: Explanation) -> Arc<Preview> {
        let PreviewLists { tabs, last_id } = &mut *self.0.lock();
        // Ids follow the clock, so that a page left open across a restart cannot take new previews for its old ones.
        *last_id = (*last_id + 1).max(Timestamp::now().as_millisecond().unsigned_abs());
        let preview = Arc::new(Preview { id: *last_id, assembly, explanation });
        let known = tabs.iter().position(|(id, _)| *id == tab);
        let (_, mut previews) = known.and_then(|index| tabs.remove(index)).unwrap_or_default();
        previews.push_front(preview.clone());
        previews.truncate(PREVIEWS_PER_TAB);
        tabs.push_front((tab, previews));
        tabs.truncate(MAX_TABS);
        preview
    }

    pub fn get(&self, tab: u32, id: u64) -> Option<Arc<Preview>> {
        let mut lists = self.0.lock();
        let (_, previews) = lists.tabs.iter_mut().find(|(known, _)| *known == tab)?;
        let preview = previews.remove(previews.iter().position(|preview| preview.id == id)?)?;
        previews.push_front(preview.clone());
        Some(preview)
    }
}

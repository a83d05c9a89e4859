//! The journal: a bounded log of the latest invalidations, against which cached values are validated.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::engine::limits::JOURNAL_ENTRIES;
use crate::engine::sources::{Hash, Lineage};

#[derive(Serialize, Deserialize)]
pub(in crate::engine::sources) struct Invalidation {
    pub event: String,
    /// The hashes of each given field by its path, one for each way that a listening source would read the field.
    pub args: BTreeMap<String, Vec<Hash>>,
}

/// The point in the journal just after its first `count` invalidations.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(in crate::engine::sources) struct JournalPosition {
    pub epoch: u64,
    pub count: u64,
}

impl JournalPosition {
    /// The position of an invalidation whose order is unknown. No fetch counts as later.
    pub const UNKNOWN: JournalPosition = JournalPosition { epoch: 0, count: u64::MAX };

    pub fn max(self, other: JournalPosition) -> JournalPosition {
        if self.epoch == other.epoch {
            JournalPosition { count: self.count.max(other.count), ..self }
        } else {
            JournalPosition::UNKNOWN
        }
    }
}

/// A record of which invalidations apply to a value, and of the journal's position when its fetch began.
#[derive(Serialize, Deserialize)]
pub(in crate::engine::sources) struct InvalidationToken {
    events: Vec<String>,
    /// The hash of each argument field by its path, for matching with invalidations.
    args: Vec<(String, Hash)>,
    began: JournalPosition,
    /// The last matching invalidation before the fetch, or a later position. None without `events`.
    invalidated_at: Option<JournalPosition>,
    /// The length of the journal's prefix that is known not to invalidate the value.
    outlived: AtomicU64,
}

/// The way that a new token finds its `invalidated_at`, which only sources that read the value need.
#[derive(Clone, Copy)]
pub(in crate::engine::sources) enum LookBack {
    Search,
    /// No source reads the value.
    Skip,
    /// The shared journal is unreachable.
    Impossible,
}

#[derive(Default)]
pub(in crate::engine::sources) struct Journal(RwLock<JournalState>);

#[derive(Default)]
struct JournalState {
    /// An id that changes when a shared journal may have lost entries, which invalidates all earlier tokens.
    epoch: u64,
    /// The number of invalidations so far. `latest` holds the most recent.
    count: u64,
    latest: VecDeque<Invalidation>,
}

impl InvalidationToken {
    pub fn weight(&self) -> usize {
        let names = self.events.iter().chain(self.args.iter().map(|(name, _)| name));
        names.map(|name| name.len() + 96).sum()
    }

    fn is_invalidatable(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn outlived(&self) -> u64 {
        self.outlived.load(Ordering::Relaxed)
    }

    pub fn invalidated_at(&self) -> Option<JournalPosition> {
        self.invalidated_at
    }

    /// Whether the fetch began after each invalidation of the values in `lineage`.
    pub fn is_newer_than(&self, lineage: Lineage) -> bool {
        lineage.invalidated_at.is_none_or(|at| at.epoch == self.began.epoch && at.count <= self.began.count)
    }

    fn is_matched_by(&self, invalidation: &Invalidation) -> bool {
        let matches = |(name, hash): &(String, Hash)| {
            invalidation.args.get(name).is_none_or(|given| given.contains(hash))
        };
        self.events.contains(&invalidation.event) && self.args.iter().all(matches)
    }
}

impl JournalState {
    fn is_valid(&self, token: &InvalidationToken) -> bool {
        let unseen = usize::try_from(self.count.saturating_sub(token.outlived())).unwrap_or(usize::MAX);
        let is_valid = token.began.epoch == self.epoch
            && unseen <= self.latest.len()
            && !self.latest.iter().rev().take(unseen).any(|invalidation| token.is_matched_by(invalidation));
        if is_valid && unseen > 0 {
            token.outlived.fetch_max(self.count, Ordering::Relaxed);
        }
        is_valid
    }

    fn push(&mut self, invalidation: Invalidation) {
        if self.latest.len() == JOURNAL_ENTRIES {
            self.latest.pop_front();
        }
        self.latest.push_back(invalidation);
        self.count += 1;
    }
}

impl Journal {
    /// Issues a token for a fetch that is about to start.
    pub fn issue_token(
        &self,
        events: Vec<String>,
        args: Vec<(String, Hash)>,
        look_back: LookBack,
    ) -> InvalidationToken {
        let log = self.0.read();
        let began = JournalPosition { epoch: log.epoch, count: log.count };
        let mut token =
            InvalidationToken { events, args, began, invalidated_at: None, outlived: log.count.into() };
        token.invalidated_at = token.is_invalidatable().then(|| match look_back {
            LookBack::Search => {
                // If none matches, assume the worst: a match just before the oldest that the journal retains.
                let since =
                    log.latest.iter().rev().take_while(|earlier| !token.is_matched_by(earlier)).count();
                JournalPosition { count: log.count - since as u64, ..began }
            }
            LookBack::Skip => began,
            LookBack::Impossible => JournalPosition::UNKNOWN,
        });
        token
    }

    #[cfg(feature = "redis")]
    pub fn position(&self) -> JournalPosition {
        let log = self.0.read();
        JournalPosition { epoch: log.epoch, count: log.count }
    }

    /// Whether no later invalidation matches the token. A token older than the retained entries is invalid.
    pub fn is_valid(&self, token: &InvalidationToken) -> bool {
        !token.is_invalidatable() || self.0.read().is_valid(token)
    }

    pub fn append(&self, invalidation: Invalidation) {
        self.0.write().push(invalidation);
    }

    /// Merges the `latest` entries of the shared journal, whose end is at `epoch` and `count`. They were requested
    /// while this journal was in epoch `asked_in`.
    ///
    /// Replies may arrive out of order, and epochs are unordered. So if a third epoch has arrived meanwhile, this
    /// returns false, and the caller must ask again.
    #[cfg(feature = "redis")]
    pub fn merge_shared(&self, asked_in: u64, (epoch, count): (u64, u64), latest: Vec<Invalidation>) -> bool {
        let mut log = self.0.write();
        if log.epoch != asked_in && log.epoch != epoch {
            return false;
        }
        let first = count.saturating_sub(latest.len() as u64);
        if log.epoch != epoch || log.count < first {
            *log = JournalState { epoch, count: first, latest: VecDeque::new() };
        }
        let known = usize::try_from(log.count - first).unwrap_or(usize::MAX);
        latest.into_iter().skip(known).for_each(|invalidation| log.push(invalidation));
        true
    }
}

#[cfg(all(test, feature = "redis"))]
mod tests {
    use super::*;

    #[test]
    fn a_late_answer_does_not_bring_back_an_old_epoch() {
        let journal = Journal::default();
        assert!(journal.merge_shared(0, (7, 0), Vec::new()));
        let old = journal.issue_token(vec!["changed".to_owned()], Vec::new(), LookBack::Skip);
        assert!(journal.merge_shared(7, (3, 0), Vec::new()));
        assert!(!journal.merge_shared(7, (7, 0), Vec::new()));
        assert!(!journal.is_valid(&old));
    }
}

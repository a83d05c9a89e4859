//! The latest invalidations, in order.

use parking_lot::RwLock;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use crate::engine::limits::JOURNAL_ENTRIES;
use crate::engine::sources::{Hash, Lineage};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::engine::sources) struct Invalidation {
    pub event: String,
    /// By path, the hashes of the given value as each listening source would read it.
    pub args: BTreeMap<String, Vec<Hash>>,
}

/// A place in the journal: just after its first `count` invalidations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::engine::sources) struct Position {
    pub epoch: u64,
    pub count: u64,
}

impl Position {
    /// Stands for an invalidation that cannot be placed. No fetch counts as later than it.
    pub const UNKNOWN: Position = Position { epoch: 0, count: u64::MAX };

    pub fn max(self, other: Position) -> Position {
        if self.epoch == other.epoch {
            Position { count: self.count.max(other.count), ..self }
        } else {
            Position::UNKNOWN
        }
    }
}

/// Says which invalidations void a value, and where the journal stood when its fetch began.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::engine::sources) struct InvalidationToken {
    events: Vec<String>,
    /// By path, the hashes of the arguments that invalidations are matched with.
    args: Vec<(String, Hash)>,
    began: Position,
    /// The last matching invalidation before the fetch, or a later position. None without `events`.
    invalidated_at: Option<Position>,
    /// The number of invalidations that the value is known to have outlived.
    outlived: AtomicU64,
}

/// How a new claim finds its last invalidation, which only the sources that read its value need to know.
#[derive(Clone, Copy)]
pub(in crate::engine::sources) enum LookBack {
    Search,
    /// No source reads the value.
    Skip,
    /// The shared journal is out of reach.
    Impossible,
}

#[derive(Default)]
pub(in crate::engine::sources) struct Journal(RwLock<Log>);

#[derive(Default)]
struct Log {
    /// Changes when a shared journal may have lost entries, which voids all earlier claims.
    epoch: u64,
    /// The number of invalidations so far, of which `latest` has the last.
    count: u64,
    latest: VecDeque<Invalidation>,
}

impl InvalidationToken {
    pub fn weight(&self) -> usize {
        let names = self.events.iter().chain(self.args.iter().map(|(name, _)| name));
        names.map(|name| name.len() + 96).sum()
    }

    fn can_lapse(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn outlived(&self) -> u64 {
        self.outlived.load(Ordering::Relaxed)
    }

    pub fn invalidated_at(&self) -> Option<Position> {
        self.invalidated_at
    }

    /// Whether the fetch began after each invalidation of the values in `lineage`.
    pub fn is_newer_than(&self, lineage: Lineage) -> bool {
        lineage.invalidated_at.is_none_or(|at| at.epoch == self.began.epoch && at.count <= self.began.count)
    }

    fn is_hit_by(&self, invalidation: &Invalidation) -> bool {
        let matches = |(name, hash): &(String, Hash)| {
            invalidation.args.get(name).is_none_or(|given| given.contains(hash))
        };
        self.events.contains(&invalidation.event) && self.args.iter().all(matches)
    }
}

impl Log {
    fn is_valid(&self, claim: &InvalidationToken) -> bool {
        let unseen = usize::try_from(self.count.saturating_sub(claim.outlived())).unwrap_or(usize::MAX);
        let holds = claim.began.epoch == self.epoch
            && unseen <= self.latest.len()
            && !self.latest.iter().rev().take(unseen).any(|invalidation| claim.is_hit_by(invalidation));
        if holds && unseen > 0 {
            claim.outlived.fetch_max(self.count, Ordering::Relaxed);
        }
        holds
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
    /// A claim for a fetch that is about to start.
    pub fn claim(
        &self,
        events: Vec<String>,
        args: Vec<(String, Hash)>,
        look_back: LookBack,
    ) -> InvalidationToken {
        let log = self.0.read();
        let began = Position { epoch: log.epoch, count: log.count };
        let mut claim =
            InvalidationToken { events, args, began, invalidated_at: None, outlived: log.count.into() };
        claim.invalidated_at = claim.can_lapse().then(|| match look_back {
            LookBack::Search => {
                // With no match, one may still be among those that the journal has forgotten.
                let since = log.latest.iter().rev().take_while(|earlier| !claim.is_hit_by(earlier)).count();
                Position { count: log.count - since as u64, ..began }
            }
            LookBack::Skip => began,
            LookBack::Impossible => Position::UNKNOWN,
        });
        claim
    }

    #[cfg(feature = "redis")]
    pub fn position(&self) -> Position {
        let log = self.0.read();
        Position { epoch: log.epoch, count: log.count }
    }

    /// Whether no invalidation since the claim matches it. One older than the journal's memory is void.
    pub fn is_valid(&self, claim: &InvalidationToken) -> bool {
        !claim.can_lapse() || self.0.read().is_valid(claim)
    }

    pub fn append(&self, invalidation: Invalidation) {
        self.0.write().push(invalidation);
    }

    /// Takes in the `latest` of a shared journal of `count` entries, which was asked for in epoch `asked_in`.
    ///
    /// Answers may arrive out of order, and epochs have no order. So if a third epoch has come in meanwhile,
    /// this refuses, and the caller must ask again.
    #[cfg(feature = "redis")]
    pub fn mirror(&self, asked_in: u64, (epoch, count): (u64, u64), latest: Vec<Invalidation>) -> bool {
        let mut log = self.0.write();
        if log.epoch != asked_in && log.epoch != epoch {
            return false;
        }
        let first = count.saturating_sub(latest.len() as u64);
        if log.epoch != epoch || log.count < first {
            *log = Log { epoch, count: first, latest: VecDeque::new() };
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
        assert!(journal.mirror(0, (7, 0), Vec::new()));
        let old = journal.claim(vec!["changed".to_owned()], Vec::new(), LookBack::Skip);
        assert!(journal.mirror(7, (3, 0), Vec::new()));
        assert!(!journal.mirror(7, (7, 0), Vec::new()));
        assert!(!journal.is_valid(&old));
    }
}

//! The latest invalidations, in order.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{PoisonError, RwLock};

use serde::{Deserialize, Serialize};

use crate::limits::JOURNAL_ENTRIES;
use crate::sources::Hash;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::sources) struct Invalidation {
    pub event: String,
    /// For each name, the hash of its value as each source that listens would read it.
    pub args: BTreeMap<String, Vec<Hash>>,
}

/// Says that a value is as new as some point of the journal.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::sources) struct Claim {
    events: Vec<String>,
    args: Vec<(String, Hash)>,
    epoch: u64,
    /// The number of invalidations that it is known to have outlived.
    outlived: AtomicU64,
}

#[derive(Default)]
pub(in crate::sources) struct Journal(RwLock<Log>);

#[derive(Default)]
struct Log {
    /// Changes when a shared journal may have lost entries, which voids all earlier claims.
    epoch: u64,
    /// The number of invalidations so far, of which `latest` has the last.
    count: u64,
    latest: VecDeque<Invalidation>,
}

impl Claim {
    pub fn weight(&self) -> usize {
        let names = self.events.iter().chain(self.args.iter().map(|(name, _)| name));
        names.map(|name| name.len() + 96).sum()
    }

    pub fn can_lapse(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn outlived(&self) -> u64 {
        self.outlived.load(Ordering::Relaxed)
    }

    fn is_hit_by(&self, invalidation: &Invalidation) -> bool {
        let matches = |(name, hash): &(String, Hash)| {
            invalidation.args.get(name).is_none_or(|given| given.contains(hash))
        };
        self.events.contains(&invalidation.event) && self.args.iter().all(matches)
    }
}

impl Log {
    fn upholds(&self, claim: &Claim) -> bool {
        let unseen = usize::try_from(self.count.saturating_sub(claim.outlived())).unwrap_or(usize::MAX);
        let holds = claim.epoch == self.epoch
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
    pub fn claim(&self, events: Vec<String>, args: Vec<(String, Hash)>) -> Claim {
        let (epoch, count) = self.position();
        Claim { events, args, epoch, outlived: AtomicU64::new(count) }
    }

    pub fn position(&self) -> (u64, u64) {
        let log = self.0.read().unwrap_or_else(PoisonError::into_inner);
        (log.epoch, log.count)
    }

    /// Whether no invalidation since the claim matches it. One older than the journal's memory is void.
    pub fn upholds(&self, claim: &Claim) -> bool {
        !claim.can_lapse() || self.upholds_all([claim])
    }

    pub fn upholds_all<'a>(&self, claims: impl IntoIterator<Item = &'a Claim>) -> bool {
        let log = self.0.read().unwrap_or_else(PoisonError::into_inner);
        claims.into_iter().all(|claim| log.upholds(claim))
    }

    pub fn append(&self, invalidation: Invalidation) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).push(invalidation);
    }

    /// Takes in the `latest` of a shared journal of `count` entries, which was asked for in epoch `asked_in`.
    ///
    /// Answers may arrive out of order, and epochs have no order. So if a third epoch has come in meanwhile,
    /// this refuses, and the caller must ask again.
    #[cfg(feature = "redis")]
    pub fn mirror(&self, asked_in: u64, (epoch, count): (u64, u64), latest: Vec<Invalidation>) -> bool {
        let mut log = self.0.write().unwrap_or_else(PoisonError::into_inner);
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
        let old = journal.claim(vec!["changed".to_owned()], Vec::new());
        assert!(journal.mirror(7, (3, 0), Vec::new()));
        assert!(!journal.mirror(7, (7, 0), Vec::new()));
        assert!(!journal.upholds(&old));
    }
}

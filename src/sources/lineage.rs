//! What a value rests on, which decides whether one made from it may be stored or shared.

use std::sync::Arc;

use super::cache::{Claim, Journal};

#[derive(Clone, Debug, Default)]
pub(crate) struct Lineage {
    /// Whether something behind it was stale or had failed.
    pub(super) is_doubtful: bool,
    /// In groups, so that the items of one `each` share the claims of another that they read.
    claims: Vec<Arc<[Arc<Claim>]>>,
}

impl Lineage {
    pub(super) fn of(claim: &Arc<Claim>) -> Lineage {
        let claims = claim.can_lapse().then(|| Arc::from([claim.clone()]));
        Lineage { is_doubtful: false, claims: claims.into_iter().collect() }
    }

    pub(super) fn doubted(self) -> Lineage {
        Lineage { is_doubtful: true, ..self }
    }

    pub(super) fn extend(&mut self, other: &Lineage) {
        self.is_doubtful |= other.is_doubtful;
        self.claims.extend(other.claims.iter().cloned());
    }

    /// Leaves one group with each claim once. Several paths can lead to one claim.
    pub(super) fn compact(&mut self) {
        if self.claims.len() < 2 {
            return;
        }
        self.claims.sort_by_key(|group| group.as_ptr());
        self.claims.dedup_by(|a, b| Arc::ptr_eq(a, b));
        if self.claims.len() > 1 {
            let mut all = self.claims.iter().flat_map(|group| group.iter().cloned()).collect::<Vec<_>>();
            all.sort_by_key(Arc::as_ptr);
            all.dedup_by(|a, b| Arc::ptr_eq(a, b));
            self.claims = vec![all.into()];
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.is_doubtful && self.claims.is_empty()
    }

    /// Whether an invalidation could reach it.
    pub(super) fn can_lapse(&self) -> bool {
        !self.claims.is_empty()
    }

    pub(super) fn is_current(&self, journal: &Journal) -> bool {
        journal.upholds_all(self.claims.iter().flat_map(|group| group.iter().map(Arc::as_ref)))
    }
}

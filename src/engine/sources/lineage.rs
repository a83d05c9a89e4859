//! Lineage: the staleness and the invalidations that a value inherits from the sources that it depends on.

use super::cache::{InvalidationToken, JournalPosition};

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Lineage {
    /// Whether the value or a dependency is stale, or is the fallback for a failure.
    pub is_degraded: bool,
    /// The last invalidation of the value or of a dependency. Entries that read the value before then are invalid.
    pub(super) invalidated_at: Option<JournalPosition>,
}

impl Lineage {
    pub(super) const DEGRADED: Lineage = Lineage { is_degraded: true, invalidated_at: None };

    pub(super) fn of(token: &InvalidationToken) -> Lineage {
        Lineage { is_degraded: false, invalidated_at: token.invalidated_at() }
    }

    #[must_use]
    pub(super) fn merge(self, other: Lineage) -> Lineage {
        let positions = self.invalidated_at.into_iter().chain(other.invalidated_at);
        let invalidated_at = positions.reduce(JournalPosition::max);
        Lineage { is_degraded: self.is_degraded || other.is_degraded, invalidated_at }
    }
}

//! What a value inherits from the sources that it was made from.

use super::cache::{InvalidationToken, Position};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Lineage {
    /// Whether the value, or one behind it, is stale or stands in for a failure.
    pub is_degraded: bool,
    /// The last invalidation of the value or of one behind it. Whatever read them before that is void.
    pub(super) invalidated_at: Option<Position>,
}

impl Lineage {
    pub(super) const DEGRADED: Lineage = Lineage { is_degraded: true, invalidated_at: None };

    pub(super) fn of(claim: &InvalidationToken) -> Lineage {
        Lineage { is_degraded: false, invalidated_at: claim.invalidated_at() }
    }

    #[must_use]
    pub(super) fn and(self, other: Lineage) -> Lineage {
        Lineage {
            is_degraded: self.is_degraded || other.is_degraded,
            invalidated_at: self.invalidated_at.into_iter().chain(other.invalidated_at).reduce(Position::max),
        }
    }
}

//! Warns of each cut and repair: at every request, or once in a conversation that has a state.

use foldhash::HashSet;
use indexmap::IndexSet;

use super::AssemblyJob;
use crate::runtime::conversation::{Fingerprint, Transcript};
use crate::runtime::edits::{self, Edit, EditKind};

/// The warnings of the cuts and repairs that the conversation's last request did not have. `next` records them all.
pub(super) fn of_cuts(
    job: AssemblyJob<'_>,
    mut cuts: Vec<String>,
    edits: &[Edit],
    next: Option<&mut Transcript>,
) -> Vec<String> {
    let mut edits: Vec<_> = edits.iter().filter(|edit| edit.why.is_some()).collect();
    if let Some((last, next)) = job.conversation.zip(next) {
        let known: HashSet<_> = last.warned.iter().collect();
        next.warned.clear();
        let mut is_new = |fingerprint: Fingerprint| {
            let is_new = !known.contains(&fingerprint);
            next.warned.push(fingerprint);
            is_new
        };
        cuts.retain(|warning| is_new(Fingerprint::of(warning)));
        // A repair of many things at once is the same repair when there are more of them.
        let count = |edit: &Edit| (edit.kind != EditKind::Repaired).then_some(edit.count);
        edits.retain(|edit| is_new(Fingerprint::of(&(edit.place(), edit.why, count(edit)))));
    }
    let cuts: IndexSet<_> = cuts.into_iter().collect();
    cuts.into_iter().chain(edits::warnings(edits)).collect()
}

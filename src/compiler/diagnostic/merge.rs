//! Merges the repeats of a diagnostic into one, whose notes show the places of them all.
//!
//! A block is checked again at each use, and may repeat an error each time.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{Code, RawDiagnostic};

/// The most notes that a diagnostic gains. More would bury its message.
const MAX_ADDED_NOTES: usize = 8;

/// Keeps the first diagnostic of each code, message and span, in order.
pub(crate) fn merge_repeats(diagnostics: Vec<RawDiagnostic>) -> Vec<RawDiagnostic> {
    let mut repeats = IndexMap::<_, Vec<_>>::new();
    for diagnostic in diagnostics {
        // A cycle is one error, wherever it is entered.
        let span = (diagnostic.code != Code::Cycle).then_some(diagnostic.span);
        repeats.entry((diagnostic.code, diagnostic.message.clone(), span)).or_default().push(diagnostic);
    }
    repeats.into_values().filter_map(merge).collect()
}

fn merge(repeats: Vec<RawDiagnostic>) -> Option<RawDiagnostic> {
    let mut repeats = repeats.into_iter();
    let mut first = repeats.next()?;
    let mut seen: HashSet<_> = first.notes.iter().cloned().collect();
    let notes = repeats.flat_map(|repeat| repeat.notes);
    let mut added: Vec<_> = notes.filter(|note| seen.insert(note.clone())).collect();
    let hidden = added.len().saturating_sub(MAX_ADDED_NOTES);
    added.truncate(MAX_ADDED_NOTES);
    if let Some((_, last)) = added.last_mut().filter(|_| hidden > 0) {
        *last = format!("{last} (and {hidden} more, not shown)");
    }
    first.notes.extend(added);
    Some(first)
}

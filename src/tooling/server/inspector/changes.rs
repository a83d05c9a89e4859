//! The diff of two previews, by block and by word.

use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value as Json, json};
use similar::{ChangeTag, TextDiff};

use super::preview::Preview;
use crate::tooling::report::explain::{AttributedText, EarlierRequest, TextOwner};

/// The time after which the diff falls back to a coarser result, as two texts may be large and very different.
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);
/// Bytes of unchanged text shown on each side of a change.
const CONTEXT_BYTES: usize = 160;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum EditKind {
    Same,
    Added,
    Removed,
    /// Unchanged text that is not shown.
    Skipped,
}

/// Returns `None` if the previews are equal, cache breakpoints included.
pub(super) fn between(earlier: &Preview, now: &Preview) -> Option<Json> {
    let old = &earlier.explanation;
    let new = &now.explanation;
    let breakpoints = |text: &AttributedText| -> Vec<_> {
        let marked = text.passages.iter().filter_map(|(passage, _)| Some((passage.cache.clone()?, passage)));
        marked.map(|(lifetime, passage)| (lifetime, passage.place, passage.text.len())).collect()
    };
    let summary = match new.difference(&EarlierRequest::of(old)) {
        Some(difference) => difference.to_string(),
        None if breakpoints(&old.text) == breakpoints(&new.text) => return None,
        None => "the text is the same, but the cache marks have changed".to_owned(),
    };
    let old = texts_by_owner(&old.text);
    let new = texts_by_owner(&new.text);
    let removed = old.keys().filter(|owner| !new.contains_key(*owner));
    let change = |owner: &&TextOwner| {
        let (how, edits) = match (old.get(owner), new.get(owner)) {
            (Some(old), Some(new)) if old != new => ("changed", word_edits(old, new)),
            (None, Some(new)) => ("added", vec![(EditKind::Added, new.clone())]),
            (Some(old), None) => ("removed", vec![(EditKind::Removed, old.clone())]),
            _ => return None,
        };
        Some(json!({"kind": owner.kind, "name": owner.name, "how": how, "edits": edits}))
    };
    let items: Json = new.keys().chain(removed).filter_map(change).collect();
    Some(json!({"since": earlier.id, "summary": summary, "items": items}))
}

/// The whole text of each owner. A line break separates the stretches that are not adjacent in the request.
fn texts_by_owner(text: &AttributedText) -> IndexMap<&TextOwner, String> {
    let mut texts = IndexMap::<_, String>::new();
    let mut last = None;
    for (passage, stretch, origin) in text.stretches() {
        let here = origin.owner.as_ref().map(|owner| (owner, std::ptr::from_ref(passage)));
        if let Some((owner, _)) = here {
            let own = texts.entry(owner).or_default();
            own.extend((here != last && !own.is_empty()).then_some('\n'));
            own.push_str(stretch.of(passage));
        }
        last = here;
    }
    texts
}

fn word_edits(old: &str, new: &str) -> Vec<(EditKind, String)> {
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_words(old, new);
    let mut edits = Vec::new();
    let mut pending = [String::new(), String::new(), String::new()];
    for change in diff.iter_all_changes() {
        let [removed, added, same] = &mut pending;
        if change.tag() == ChangeTag::Equal {
            same.push_str(change.value());
            continue;
        }
        // A space between two changed words would make two changes of one phrase.
        if same == " " && !(removed.is_empty() && added.is_empty()) {
            removed.push(' ');
            added.push_str(&std::mem::take(same));
        } else if !same.is_empty() {
            flush(&mut edits, std::mem::take(&mut pending), false);
        }
        let [removed, added, _] = &mut pending;
        (if change.tag() == ChangeTag::Delete { removed } else { added }).push_str(change.value());
    }
    flush(&mut edits, pending, true);
    edits
}

/// Appends one change and the unchanged text after it, which is cut down to the context around changes.
fn flush(edits: &mut Vec<(EditKind, String)>, [removed, added, same]: [String; 3], is_last: bool) {
    let changed = [(EditKind::Removed, removed), (EditKind::Added, added)];
    edits.extend(changed.into_iter().filter(|(_, text)| !text.is_empty()));
    let head = if edits.is_empty() { 0 } else { same.floor_char_boundary(CONTEXT_BYTES) };
    let tail =
        if is_last { same.len() } else { same.floor_char_boundary(same.len().saturating_sub(CONTEXT_BYTES)) };
    if tail < head + CONTEXT_BYTES {
        return edits.push((EditKind::Same, same));
    }
    let [before, after] =
        [same.split_at(head).0, same.split_at(tail).1].map(|text| (EditKind::Same, text.to_owned()));
    edits.extend([before, (EditKind::Skipped, format!("{} bytes that are the same", tail - head)), after]);
}

//! What changed between two previews, block by block and word by word.

use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

use super::preview::Preview;
use crate::tooling::report::explain::{Earlier, Owner, Text};

/// After this long a comparison settles for a coarser answer, as two texts may be large and unlike.
const PATIENCE: Duration = Duration::from_millis(500);
/// Bytes of unchanged text shown on each side of a change.
const CONTEXT: usize = 160;

#[derive(Serialize)]
pub(super) struct Changes {
    since: u64,
    summary: String,
    items: Vec<Change>,
}

#[derive(Serialize)]
struct Change {
    #[serde(flatten)]
    owner: Owner,
    how: &'static str,
    edits: Vec<(Edit, String)>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Edit {
    Same,
    Added,
    Removed,
    /// Unchanged text that is not shown.
    Skipped,
}

/// None if the two are the same, cache marks included.
pub(super) fn between(earlier: &Preview, now: &Preview) -> Option<Changes> {
    let (old, new) = (&earlier.explanation, &now.explanation);
    let marks = |text: &Text| -> Vec<_> {
        let marked = text.passages.iter().filter_map(|(passage, _)| Some((passage.cache.clone()?, passage)));
        marked.map(|(lifetime, passage)| (lifetime, passage.place, passage.text.len())).collect()
    };
    let summary = match new.difference(&Earlier::of(old)) {
        Some(difference) => difference.to_string(),
        None if marks(&old.text) == marks(&new.text) => return None,
        None => "the text is the same, but the cache marks have changed".to_owned(),
    };
    let (old, new) = (texts(&old.text), texts(&new.text));
    let gone = old.keys().filter(|owner| !new.contains_key(*owner));
    let change = |owner: &&Owner| {
        let (how, edits) = match (old.get(owner), new.get(owner)) {
            (Some(old), Some(new)) if old != new => ("changed", edits(old, new)),
            (None, Some(new)) => ("added", vec![(Edit::Added, new.clone())]),
            (Some(old), None) => ("removed", vec![(Edit::Removed, old.clone())]),
            _ => return None,
        };
        Some(Change { owner: (*owner).clone(), how, edits })
    };
    Some(Changes { since: earlier.id, summary, items: new.keys().chain(gone).filter_map(change).collect() })
}

/// All the text of each owner. A line break stands for whatever lies between two places where it writes.
fn texts(text: &Text) -> IndexMap<&Owner, String> {
    let (mut texts, mut last) = (IndexMap::<_, String>::new(), None);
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

fn edits(old: &str, new: &str) -> Vec<(Edit, String)> {
    let diff = TextDiff::configure().timeout(PATIENCE).diff_words(old, new);
    let (mut edits, mut pending) = (Vec::new(), [String::new(), String::new(), String::new()]);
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

/// Writes one change and the unchanged text after it, of which only what is near a change is kept.
fn flush(edits: &mut Vec<(Edit, String)>, [removed, added, same]: [String; 3], is_last: bool) {
    edits.extend(
        [(Edit::Removed, removed), (Edit::Added, added)].into_iter().filter(|(_, text)| !text.is_empty()),
    );
    let head = if edits.is_empty() { 0 } else { same.floor_char_boundary(CONTEXT) };
    let tail =
        if is_last { same.len() } else { same.floor_char_boundary(same.len().saturating_sub(CONTEXT)) };
    if tail < head + CONTEXT {
        return edits.push((Edit::Same, same));
    }
    let [before, after] =
        [same.split_at(head).0, same.split_at(tail).1].map(|text| (Edit::Same, text.to_owned()));
    edits.extend([before, (Edit::Skipped, format!("{} bytes that are the same", tail - head)), after]);
}

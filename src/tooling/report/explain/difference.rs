//! The first byte in which a request differs from an earlier one, which is where a provider's cache stops.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Explanation, Owner, Passage, Place, passages};
use crate::runtime::suggest::list;

/// Characters shown on each side of the first difference.
const EXCERPT: usize = 32;

/// The output of `render --format json` or of `explain --format json`.
pub(crate) struct Earlier {
    passages: Vec<Passage>,
    blocks: Vec<EarlierBlock>,
}

#[derive(Deserialize)]
pub(super) struct EarlierBlock {
    pub name: String,
    pub bytes: usize,
}

#[derive(Serialize)]
pub(crate) struct Difference {
    /// The size of the tools and the parts before its own, and its `offset`.
    byte: usize,
    /// Where it is in this request. There is no such place if this request is the start of the earlier one.
    #[serde(flatten)]
    pub(super) place: Option<Place>,
    /// Its byte in that part, or in the tool's description and schema.
    pub(super) offset: Option<usize>,
    #[serde(flatten)]
    owner: Option<Owner>,
    how: How,
    /// The text before it, and what follows it in each.
    pub(super) context: String,
    pub(super) old: String,
    pub(super) new: String,
    /// The lifetimes of this request's cache marks that come after it.
    marks_after: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum How {
    /// The text differs.
    Changed,
    /// The block that stood here is no longer shown.
    Removed,
    /// The text is the same, but not the role, a name, an id or some media.
    Envelope,
    /// This request starts with all of the earlier one.
    Extended,
    /// The earlier one starts with all of this.
    Shortened,
}

impl Earlier {
    /// The error completes a sentence about the file.
    pub fn read(result: &Json) -> Result<Earlier, String> {
        let has_parts = |message: &Json| message.get("content").is_some_and(Json::is_array);
        let messages =
            result.get("messages").and_then(Json::as_array).filter(|all| all.iter().all(has_parts));
        let blocks = messages.and(result.get("blocks")).and_then(|blocks| Vec::deserialize(blocks).ok());
        let blocks =
            blocks.ok_or("it is not the output of `render --format json` or `explain --format json`")?;
        Ok(Earlier { passages: passages::of_request(result), blocks })
    }

    #[cfg(feature = "server")]
    pub fn of(explanation: &Explanation) -> Earlier {
        let sizes = explanation.report.blocks.iter().map(|block| &block.size);
        Earlier {
            passages: explanation.text.passages.iter().map(|(passage, _)| passage.clone()).collect(),
            blocks: sizes
                .map(|size| EarlierBlock { name: size.owner.name.clone(), bytes: size.amount.bytes })
                .collect(),
        }
    }
}

/// A passage, or plain ones in a row, which only a mark or an attachment has parted.
struct Run<'p> {
    head: &'p Passage,
    /// The place of `head` among all the passages.
    index: usize,
    text: String,
}

fn runs<'p>(passages: impl Iterator<Item = &'p Passage>) -> Vec<Run<'p>> {
    let mut runs = Vec::<Run<'_>>::new();
    for (index, passage) in passages.enumerate() {
        let goes_on = |run: &&mut Run<'_>| {
            run.head.label.is_none()
                && passage.label.is_none()
                && run.head.place.whole() == passage.place.whole()
        };
        match runs.last_mut().filter(goes_on) {
            Some(run) => run.text.push_str(&passage.text),
            None => runs.push(Run { head: passage, index, text: passage.text.clone() }),
        }
    }
    runs
}

/// The offset in both at which they differ, if they do.
fn compare(old: &Run<'_>, new: &Run<'_>) -> Option<(usize, How)> {
    let sort = |passage: &'_ Passage| (passage.place.whole(), passage.role.clone(), passage.label.clone());
    let is_same_sort = sort(old.head) == sort(new.head);
    if old.text == new.text {
        return (!is_same_sort || old.head.rest != new.head.rest).then_some((0, How::Envelope));
    }
    let same = old.text.bytes().zip(new.text.bytes()).take_while(|(old, new)| old == new).count();
    Some((if is_same_sort { same } else { 0 }, How::Changed))
}

impl Explanation {
    /// None if the two requests are the same, but for their cache marks.
    pub fn difference(&self, earlier: &Earlier) -> Option<Difference> {
        let (old, new) =
            (runs(earlier.passages.iter()), runs(self.text.passages.iter().map(|(passage, _)| passage)));
        let mut pairs = old.iter().zip(&new).enumerate();
        let (index, (offset, how)) =
            match pairs.find_map(|(index, (old, new))| Some((index, compare(old, new)?))) {
                Some(found) => found,
                None if old.len() < new.len() => (old.len(), (0, How::Extended)),
                None if old.len() > new.len() => (new.len(), (0, How::Shortened)),
                None => return None,
            };
        let [(_, was), (before, now)] = [&old, &new].map(|runs| {
            let text = runs.get(index).map_or("", |run| &run.text);
            text.split_at(text.floor_char_boundary(offset))
        });
        let at = new.get(index).map(|run| self.locate(run, offset));
        let (owner, how) = self.blame(at, !was.is_empty(), &earlier.blocks, how);
        let later = self.text.passages.iter().skip(at.map_or(usize::MAX, |(passage, _)| passage));
        let place = at.and_then(|(passage, _)| Some(self.text.passages.get(passage)?.0.place));
        let offset = at.map(|at| self.offset_in_place(at));
        let start = place.and_then(|place| self.starts.get(&place));
        Some(Difference {
            byte: start.zip(offset).map_or(self.report.size.bytes, |(start, offset)| start + offset),
            place,
            offset,
            owner,
            how,
            context: before.chars().rev().take(EXCERPT).collect::<Vec<_>>().into_iter().rev().collect(),
            old: was.chars().take(EXCERPT).collect(),
            new: now.chars().take(EXCERPT).collect(),
            marks_after: later.filter_map(|(passage, _)| passage.cache.clone()).collect(),
        })
    }

    /// The passage that holds a byte of a run, and its offset there. The run's end is in its last passage.
    fn locate(&self, run: &Run<'_>, offset: usize) -> (usize, usize) {
        let (mut index, mut start) = (run.index, 0);
        while let Some((passage, _)) = self.text.passages.get(index)
            && let end = start + passage.text.len()
            && end <= offset
            && end < run.text.len()
        {
            (index, start) = (index + 1, end);
        }
        (index, offset - start)
    }

    fn offset_in_place(&self, (index, offset): (usize, usize)) -> usize {
        let mut passages = self.text.passages.iter().take(index + 1).rev().map(|(passage, _)| passage);
        let place = passages.next().map(|passage| passage.place);
        passages
            .take_while(|passage| Some(passage.place) == place)
            .map(|passage| passage.text.len())
            .sum::<usize>()
            + offset
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (byte, owner) =
            (self.byte, self.owner.as_ref().map_or("a separator".to_owned(), Owner::to_string));
        match self.how {
            How::Extended => {
                return write!(f, "the earlier request is kept whole, and {owner} follows it at byte {byte}");
            }
            How::Shortened => {
                return write!(f, "the request ends at byte {byte}, where the earlier one went on");
            }
            How::Changed => write!(f, "the first difference is at byte {byte}, in {owner}")?,
            How::Removed => {
                write!(f, "the first difference is at byte {byte}, where {owner} is no longer shown")?
            }
            How::Envelope => write!(
                f,
                "the first difference is at byte {byte}, in a role, a name, an id or the media of {owner}"
            )?,
        }
        match self.marks_after.as_slice() {
            [] => Ok(()),
            [only] => write!(f, "; the cache mark `{only}` comes after it, and will miss"),
            marks => write!(f, "; the cache marks {} come after it, and will miss", list(marks)),
        }
    }
}

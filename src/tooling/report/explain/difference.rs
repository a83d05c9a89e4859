//! The first byte in which a request differs from an earlier one, which is where a provider's cache stops.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Explanation, Passage, RequestPlace, TextOwner, passages};
use crate::runtime::wording::list;

/// Characters shown on each side of the first difference.
const EXCERPT: usize = 32;

/// The output of `render --format json` or of `explain --format json`.
pub(crate) struct EarlierRequest {
    passages: Vec<Passage>,
    blocks: Vec<EarlierBlock>,
}

#[derive(Deserialize)]
pub(super) struct EarlierBlock {
    pub name: String,
    pub bytes: usize,
}

#[derive(Serialize)]
pub(crate) struct FirstDifference {
    /// The offset in the whole request.
    byte: usize,
    /// The tool or message part that differs. None if this request is a prefix of the earlier one.
    #[serde(flatten)]
    pub(super) place: Option<RequestPlace>,
    /// The offset in that part, or in the tool's description and schema.
    pub(super) offset: Option<usize>,
    #[serde(flatten)]
    owner: Option<TextOwner>,
    how: DifferenceKind,
    /// The text before the difference. `old` and `new` are the text that follows in each request.
    pub(super) context: String,
    pub(super) old: String,
    pub(super) new: String,
    /// The lifetimes of this request's cache marks after the difference.
    marks_after: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum DifferenceKind {
    /// The text differs.
    Changed,
    /// The block that stood here is no longer shown.
    Removed,
    /// The text is the same, but not the role, a name, an id or some media.
    Envelope,
    /// This request starts with all of the earlier one.
    Extended,
    /// The earlier request starts with all of this one.
    Shortened,
}

impl EarlierRequest {
    /// Reads an earlier result. The error completes a sentence about the file.
    pub fn read(result: &Json) -> Result<EarlierRequest, String> {
        let has_parts = |message: &Json| message.get("content").is_some_and(Json::is_array);
        let messages =
            result.get("messages").and_then(Json::as_array).filter(|all| all.iter().all(has_parts));
        let blocks = messages.and(result.get("blocks")).and_then(|blocks| Vec::deserialize(blocks).ok());
        let blocks =
            blocks.ok_or("it is not the output of `render --format json` or `explain --format json`")?;
        Ok(EarlierRequest { passages: passages::of_request(result), blocks })
    }

    #[cfg(feature = "server")]
    pub fn of(explanation: &Explanation) -> EarlierRequest {
        let sizes = explanation.report.blocks.iter().map(|block| &block.size);
        let blocks =
            sizes.map(|size| EarlierBlock { name: size.owner.name.clone(), bytes: size.amount.bytes });
        let passages = explanation.text.passages.iter().map(|(passage, _)| passage.clone());
        EarlierRequest { passages: passages.collect(), blocks: blocks.collect() }
    }
}

/// A passage, or several plain passages that only a cache mark or an attachment has split.
struct PassageRun<'p> {
    head: &'p Passage,
    /// The index of `head` among all passages.
    index: usize,
    text: String,
}

fn runs<'p>(passages: impl Iterator<Item = &'p Passage>) -> Vec<PassageRun<'p>> {
    let mut runs = Vec::<PassageRun<'_>>::new();
    for (index, passage) in passages.enumerate() {
        let continues = |run: &&mut PassageRun<'_>| {
            run.head.label.is_none()
                && passage.label.is_none()
                && run.head.place.start() == passage.place.start()
        };
        match runs.last_mut().filter(continues) {
            Some(run) => run.text.push_str(&passage.text),
            None => runs.push(PassageRun { head: passage, index, text: passage.text.clone() }),
        }
    }
    runs
}

/// The offset and kind of the first difference between two runs.
fn compare(old: &PassageRun<'_>, new: &PassageRun<'_>) -> Option<(usize, DifferenceKind)> {
    let is_same_kind = old.head.place.start() == new.head.place.start()
        && old.head.role == new.head.role
        && old.head.label == new.head.label;
    if old.text == new.text {
        return (!is_same_kind || old.head.rest != new.head.rest).then_some((0, DifferenceKind::Envelope));
    }
    let same = old.text.bytes().zip(new.text.bytes()).take_while(|(old, new)| old == new).count();
    Some((if is_same_kind { same } else { 0 }, DifferenceKind::Changed))
}

impl Explanation {
    /// The first difference from an earlier request. Cache marks are not compared.
    pub fn difference(&self, earlier: &EarlierRequest) -> Option<FirstDifference> {
        let old = runs(earlier.passages.iter());
        let new = runs(self.text.passages.iter().map(|(passage, _)| passage));
        let mut pairs = old.iter().zip(&new).enumerate();
        let found = pairs.find_map(|(index, (old, new))| Some((index, compare(old, new)?)));
        let (index, (offset, how)) = match found {
            Some(found) => found,
            None if old.len() < new.len() => (old.len(), (0, DifferenceKind::Extended)),
            None if old.len() > new.len() => (new.len(), (0, DifferenceKind::Shortened)),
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
        Some(FirstDifference {
            byte: start.zip(offset).map_or(self.report.size.bytes, |(start, offset)| start + offset),
            place,
            offset,
            owner,
            how,
            context: before.chars().skip(before.chars().count().saturating_sub(EXCERPT)).collect(),
            old: was.chars().take(EXCERPT).collect(),
            new: now.chars().take(EXCERPT).collect(),
            marks_after: later.filter_map(|(passage, _)| passage.cache.clone()).collect(),
        })
    }

    /// The passage that holds a byte of a run, and its offset there. The run's end is in its last passage.
    fn locate(&self, run: &PassageRun<'_>, offset: usize) -> (usize, usize) {
        let mut index = run.index;
        let mut start = 0;
        while let Some((passage, _)) = self.text.passages.get(index)
            && let end = start + passage.text.len()
            && end <= offset
            && end < run.text.len()
        {
            index += 1;
            start = end;
        }
        (index, offset - start)
    }

    fn offset_in_place(&self, (index, offset): (usize, usize)) -> usize {
        let mut passages = self.text.passages.iter().take(index + 1).rev().map(|(passage, _)| passage);
        let place = passages.next().map(|passage| passage.place);
        let preceding = passages.take_while(|passage| Some(passage.place) == place);
        preceding.map(|passage| passage.text.len()).sum::<usize>() + offset
    }
}

impl fmt::Display for FirstDifference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let byte = self.byte;
        let owner = TextOwner::describe(self.owner.as_ref());
        let location = match self.how {
            DifferenceKind::Extended => {
                return write!(f, "the earlier request is kept whole, and {owner} follows it at byte {byte}");
            }
            DifferenceKind::Shortened => {
                return write!(f, "the request ends at byte {byte}, where the earlier one went on");
            }
            DifferenceKind::Changed => format!("in {owner}"),
            DifferenceKind::Removed => format!("where {owner} is no longer shown"),
            DifferenceKind::Envelope => format!("in a role, a name, an id or the media of {owner}"),
        };
        write!(f, "the first difference is at byte {byte}, {location}")?;
        match self.marks_after.as_slice() {
            [] => Ok(()),
            [only] => write!(f, "; the cache mark `{only}` comes after it, and will miss"),
            marks => write!(f, "; the cache marks {} come after it, and will miss", list(marks)),
        }
    }
}

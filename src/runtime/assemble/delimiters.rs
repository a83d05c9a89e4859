//! Checks the text in a conversation's state against delimiters that a reload has newly protected.
//!
//! Stored text does not record which bytes came from values, so it cannot be escaped again, and is dropped instead.

use std::borrow::Cow;

use super::Program;
use crate::runtime::conversation::{AddedPart, Transcript, TranscriptEntry};
use crate::runtime::guard::Guard;

/// A conversation's state, checked against the current plan's delimiters.
pub(super) struct CheckedState<'t> {
    /// The transcript, less the frozen texts that contain a new delimiter, so that their blocks are rendered again.
    pub transcript: Cow<'t, Transcript>,
    /// Whether text that was already sent contains a new delimiter.
    pub has_sent_new_delimiter: bool,
}

pub(super) fn check_state<'t>(program: &Program, last: &'t Transcript) -> CheckedState<'t> {
    let plan = &program.plan;
    let Some(earlier) = last.guarded_by().filter(|earlier| **earlier != plan.delimiters).map(Guard::new)
    else {
        return CheckedState { transcript: Cow::Borrowed(last), has_sent_new_delimiter: false };
    };
    let has_new_delimiter = |text: &str| program.guard.finds_more_than(&earlier, text);
    let is_guarded = |trust: &str| plan.level_named(trust).is_guarded();
    let has_sent_new_delimiter = last.entries.iter().any(|entry| match entry {
        TranscriptEntry::Added(added) => {
            is_guarded(&added.trust)
                && added.parts.iter().any(|part| match part {
                    AddedPart::Text(text) => has_new_delimiter(text),
                    AddedPart::Media(media) => {
                        media.name().into_iter().chain(media.text()).any(has_new_delimiter)
                    }
                })
        }
        TranscriptEntry::Replayed(sent) => sent.blocks.values().any(|text| has_new_delimiter(text)),
    });
    let mut transcript = last.clone();
    transcript.frozen.retain(|_, frozen| !(is_guarded(&frozen.trust) && has_new_delimiter(&frozen.text)));
    CheckedState { transcript: Cow::Owned(transcript), has_sent_new_delimiter }
}

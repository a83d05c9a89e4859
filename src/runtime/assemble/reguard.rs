//! Checks the text in a conversation's state against delimiters that a reload has newly protected.
//!
//! That text no longer says which bytes came from values, so it cannot be escaped again. It is dropped instead.

use std::borrow::Cow;

use super::Program;
use crate::runtime::conversation::{AddedPart, Entry, Transcript};
use crate::runtime::guard::Guard;

/// A state, as far as it can be used under the present plan.
pub(super) struct Reguarded<'t> {
    /// Without the held texts that hold a new delimiter, so that their blocks are rendered again.
    pub transcript: Cow<'t, Transcript>,
    /// Whether text that was sent holds one.
    pub has_sent_new_key: bool,
}

pub(super) fn reguard<'t>(program: &Program, last: &'t Transcript) -> Reguarded<'t> {
    let plan = &program.plan;
    let Some(earlier) = last.guarded_by().filter(|earlier| **earlier != plan.delimiters).map(Guard::new)
    else {
        return Reguarded { transcript: Cow::Borrowed(last), has_sent_new_key: false };
    };
    let holds_new_key = |text: &str| program.guard.finds_more_than(&earlier, text);
    let is_guarded = |trust: &str| plan.level_named(trust).is_guarded();
    let has_sent_new_key = last.entries.iter().any(|entry| match entry {
        Entry::Added(added) => {
            is_guarded(&added.trust)
                && added.parts.iter().any(|part| match part {
                    AddedPart::Text(text) => holds_new_key(text),
                    AddedPart::Media(media) => media.clone().text_mut().any(|text| holds_new_key(text)),
                })
        }
        Entry::Replayed(run) => run.blocks.values().any(|text| holds_new_key(text)),
    });
    let mut transcript = last.clone();
    transcript.held.retain(|_, held| !(is_guarded(&held.trust) && holds_new_key(&held.text)));
    Reguarded { transcript: Cow::Owned(transcript), has_sent_new_key }
}

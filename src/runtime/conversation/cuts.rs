//! A state's record of what has been cut from a history.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Fingerprint;
use crate::plan::is_default;

/// The state of one history. Which messages were dropped follows from the transcript's entries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HistoryState {
    #[serde(skip_serializing_if = "is_default")]
    pub cuts: CallCuts,
    /// The bytes of clearable text that requests have read again since the last clearing.
    #[serde(skip_serializing_if = "is_default")]
    pub reread_bytes: u32,
    /// The cleared part's edge before this request moved it, so that a retry marks it too.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_edge: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub summary: Option<Summary>,
    /// Whether the summary is in the request. A budget that cannot hold it leaves it out.
    #[serde(skip_serializing_if = "is_default")]
    pub is_summary_sent: bool,
}

/// A model's summary of a history's first messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Summary {
    /// The number of messages that it stands for.
    pub end: usize,
    /// A hash of those messages, so that the summary goes if the host edits or removes one.
    pub covers: Fingerprint,
    pub text: String,
    /// The name of the lowest trust level that the model read.
    pub trust: String,
}

/// The cuts inside a history's calls and results.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CallCuts {
    #[serde(skip_serializing_if = "is_default")]
    pub cleared: Clearings,
    /// What is sent whole, for the provider to clear.
    #[serde(skip_serializing_if = "is_default")]
    pub delegated: Clearings,
    #[serde(skip_serializing_if = "is_default")]
    pub clipped: Option<ClippedCalls>,
}

/// The calls that were the newest when a budget had nothing else to cut.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClippedCalls {
    pub calls: Range<usize>,
    /// The bytes that each result keeps.
    pub bytes: usize,
    pub clears_arguments: bool,
}

/// The cut of one call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CallCut {
    pub clears_result: bool,
    pub clears_arguments: bool,
    /// The bytes that the result keeps.
    pub clip: Option<usize>,
}

impl CallCuts {
    /// The cut that a call is sent with.
    pub fn sent(&self, number: usize) -> CallCut {
        self.cut(number, self.cleared.get(number))
    }

    /// The cut that the model reads, once the provider has done its share.
    pub fn read(&self, number: usize) -> CallCut {
        self.cut(number, self.clearing(number))
    }

    /// A call's clearing, whoever makes it.
    pub fn clearing(&self, number: usize) -> Clearing {
        self.cleared.get(number).max(self.delegated.get(number))
    }

    fn cut(&self, number: usize, clearing: Clearing) -> CallCut {
        let clipped = self.clipped.as_ref().filter(|clipped| clipped.calls.contains(&number));
        CallCut {
            clears_result: clearing != Clearing::Nothing,
            clears_arguments: clearing == Clearing::ResultAndArguments
                || clipped.is_some_and(|clipped| clipped.clears_arguments),
            clip: clipped.map(|clipped| clipped.bytes),
        }
    }

    /// These cuts, with the clearings of `more` too.
    pub fn with(&self, more: &CallCuts) -> CallCuts {
        // A provider cannot make every union of two clearings, so the larger stands.
        let delegated = std::cmp::max_by_key(&self.delegated, &more.delegated, |all| all.count()).clone();
        CallCuts { cleared: self.cleared.with(&more.cleared), delegated, clipped: self.clipped.clone() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Clearing {
    Nothing,
    Result,
    ResultAndArguments,
}

/// The clearing of each call, as one digit, since a history may have thousands. Later calls are whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Clearings(String);

impl Clearings {
    pub fn get(&self, number: usize) -> Clearing {
        match self.0.as_bytes().get(number) {
            Some(b'1') => Clearing::Result,
            Some(b'2') => Clearing::ResultAndArguments,
            _ => Clearing::Nothing,
        }
    }

    /// One past the number of the last call that is cleared.
    pub fn end(&self) -> usize {
        self.0.len()
    }

    fn count(&self) -> usize {
        self.0.bytes().filter(|digit| *digit != b'0').count()
    }

    pub fn with(&self, more: &Clearings) -> Clearings {
        (0..self.end().max(more.end())).map(|number| self.get(number).max(more.get(number))).collect()
    }
}

impl FromIterator<Clearing> for Clearings {
    fn from_iter<I: IntoIterator<Item = Clearing>>(all: I) -> Clearings {
        let mut digits: String = all.into_iter().map(|clearing| char::from(b'0' + clearing as u8)).collect();
        digits.truncate(digits.trim_end_matches('0').len());
        Clearings(digits)
    }
}

//! The content of a conversation's state: enough to write the last request again, given the history.
//!
//! A transcript holds only strings, small integers and flags, so that no JSON store can alter a byte of a prompt.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::HistoryState;
use crate::plan::{Delimiters, EscapeStep, HistoryRules, Speaker, is_default};
use crate::runtime::block_status::BlockStatus;
use crate::runtime::guard::UPDATE_TAG;
use crate::runtime::message::Media;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Transcript {
    /// The provider and its name for the model.
    pub model: String,
    /// The tools of the conversation's first request.
    pub tools: Vec<(String, Fingerprint)>,
    /// The changes to those tools that have been appended, in order.
    #[serde(skip_serializing_if = "is_default")]
    pub tool_changes: Vec<SentToolChange>,
    /// The JSON text of each definition that was sent, by its fingerprint, if the model takes appended changes. A tool
    /// that has gone or changed must still be sent as it was.
    #[serde(skip_serializing_if = "is_default")]
    pub tool_definitions: BTreeMap<String, String>,
    /// The last request's messages. There are none before the first request.
    pub entries: Vec<TranscriptEntry>,
    /// Every escaping used so far. A reload may change the escaping, but not for messages already sent.
    pub escapings: Vec<HistoryEscaping>,
    /// The delimiters that added and frozen texts were guarded against, if they differ from the last escaping's.
    #[serde(skip_serializing_if = "is_default")]
    pub delimiters: Option<Delimiters>,
    /// The cache marks before the conversation's own history, which stay where they are.
    pub marks: Vec<PlacedMark>,
    /// The last of the marks that move to the end with each request.
    #[serde(skip_serializing_if = "is_default")]
    pub last_mark: Option<PlacedMark>,
    /// The blocks that the model has been sent, with all updates applied.
    #[serde(rename = "told")]
    pub sent_blocks: Vec<SentBlock>,
    /// The text of blocks with an `update` setting.
    #[serde(rename = "held", skip_serializing_if = "is_default")]
    pub frozen: BTreeMap<String, FrozenBlock>,
    /// Whether the history holds thinking that was signed under some other prefix.
    #[serde(skip_serializing_if = "is_default")]
    pub has_stale_thinking: bool,
    /// The blocks in the leading system messages, which a provider's own summary does not hide. Unknown in format 1.
    #[serde(skip_serializing_if = "is_default")]
    pub leading_blocks: Option<Vec<SentBlock>>,
    /// The state of each of the prompt's histories.
    #[serde(skip_serializing_if = "is_default")]
    pub histories: Vec<HistoryState>,
    /// The run's time at the last request, in RFC 3339.
    #[serde(skip_serializing_if = "is_default")]
    pub sent_at: Option<String>,
    /// The cuts and repairs of the last request, which are not warned of again.
    #[serde(skip_serializing_if = "is_default")]
    pub warned: Vec<Fingerprint>,
    #[serde(skip_serializing_if = "is_default")]
    pub estimate: Option<RequestEstimate>,
    #[serde(skip_serializing_if = "is_default")]
    pub exposure: Exposure,
}

/// Whether a conversation has ever held untrusted text. No cut, summary or break resets it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Exposure {
    /// Format 1 kept no record, so any of its requests may have held some.
    #[default]
    Unknown,
    Clean,
    /// The first place that held some, such as "the result of `inbox`".
    Untrusted(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SentToolChange {
    /// The number of messages before it.
    pub message: usize,
    pub name: String,
    /// `None` if the tool was withdrawn.
    pub definition: Option<Fingerprint>,
}

/// The estimated tokens of the last request, for its recorded usage to be compared with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RequestEstimate {
    /// The key under which a ledger has the request's usage.
    pub request: Fingerprint,
    pub tokens: u32,
    /// The tokens as earlier usage corrected them.
    pub corrected: u32,
}

/// 64 bits of a hash, in hex. A collision could only hide a break, which the provider would still see.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Fingerprint(pub String);

impl Fingerprint {
    pub fn of(value: &impl Serialize) -> Fingerprint {
        let mut json = Vec::with_capacity(256);
        // Serialising plain data with string keys cannot fail.
        let _ = serde_json::to_writer(&mut json, value);
        Fingerprint::of_hash(blake3::hash(&json))
    }

    pub fn of_hash(hash: blake3::Hash) -> Fingerprint {
        Fingerprint(hash.to_hex().split_at(16).0.to_owned())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TranscriptEntry {
    Added(AddedMessage),
    Replayed(SentRange),
}

/// A message that the prompt added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AddedMessage {
    pub role: Speaker,
    pub parts: Vec<AddedPart>,
    /// The name of the lowest trust level in the message.
    pub trust: String,
    /// Whether the message is a few-shot example or a stand-in, so that a real message with the same words is not its copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_example: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum AddedPart {
    Text(String),
    Media(#[serde(deserialize_with = "media")] Media),
}

fn media<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Media, D::Error> {
    Media::from_json(&serde_json::Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

/// Consecutive messages of a history that were sent. The host keeps their text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SentRange {
    /// An index into the prompt's histories.
    pub history: usize,
    pub start: usize,
    /// The fingerprint of each message as sent.
    pub messages: Vec<Fingerprint>,
    /// An index into [`Transcript::escapings`].
    pub escaping: usize,
    /// The rendered text of the messages' stored blocks, by a fingerprint of the name and the arguments.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocks: StoredBlocks,
    /// Whether the messages are the host's copies of messages that the prompt added, and so are not sent twice.
    #[serde(default, skip_serializing_if = "is_default")]
    pub are_copies: bool,
}

pub(crate) type StoredBlocks = BTreeMap<String, String>;

impl SentRange {
    pub fn range(&self) -> Range<usize> {
        self.start..self.start.saturating_add(self.messages.len())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HistoryEscaping {
    pub delimiters: Delimiters,
    pub user_text: TextEscaping,
    pub tool_results: TextEscaping,
    #[serde(default, skip_serializing_if = "is_default")]
    pub results_by_tool: BTreeMap<String, TextEscaping>,
    /// The rules that decide how a result is clipped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clipping: HistoryRules,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TextEscaping {
    pub is_guarded: bool,
    pub rules: Vec<EscapeStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PlacedMark {
    /// The message's index, or `None` for a mark on a tool.
    pub message: Option<usize>,
    /// The index of the part in the message, or of the tool.
    pub index: usize,
    pub lifetime: MarkSeconds,
}

/// A cache mark's lifetime in seconds, small enough for every JSON reader to keep exact.
pub(crate) type MarkSeconds = u32;

/// A record of one sent unit: the smallest part of a prompt that is updated on its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SentBlock {
    pub role: Speaker,
    pub name: String,
    pub fingerprint: Fingerprint,
    /// The first words, which a withdrawal notice quotes. `None` for a unit that is never withdrawn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub opening: Option<String>,
}

/// A block with an `update` setting, as last sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FrozenBlock {
    /// The text sent, or nothing if the block has been withdrawn.
    pub text: String,
    pub trust: String,
    /// When this text was first sent, in RFC 3339.
    pub since: String,
    /// The first block with text. A durable message stores the text under this name, which `accept` knows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_block: Option<String>,
    /// The reports on this block and the blocks inside it.
    pub blocks: Vec<FrozenReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FrozenReport {
    pub name: String,
    pub status: BlockStatus,
    pub bytes: usize,
    /// The receipts, each as JSON text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub receipts: Vec<String>,
}

impl Transcript {
    pub fn is_new(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether an update was sent as a system message.
    pub fn has_system_update(&self) -> bool {
        let is_update = |part: &AddedPart| matches!(part, AddedPart::Text(text) if text.strip_prefix('<').is_some_and(|tag| tag.starts_with(UPDATE_TAG)));
        self.entries.iter().any(|entry| {
            matches!(entry, TranscriptEntry::Added(added) if added.role == Speaker::System && added.parts.iter().any(is_update))
        })
    }

    /// The delimiters that the added and frozen texts were guarded against, if the state records them.
    pub fn guarded_by(&self) -> Option<&Delimiters> {
        self.delimiters.as_ref().or(self.escapings.last().map(|escaping| &escaping.delimiters))
    }

    pub fn set_guarded_by(&mut self, delimiters: &Delimiters) {
        let is_implied = self.escapings.last().is_some_and(|escaping| escaping.delimiters == *delimiters);
        self.delimiters = (!is_implied).then(|| delimiters.clone());
    }

    pub fn replays(&self) -> impl Iterator<Item = &SentRange> {
        self.entries.iter().filter_map(|entry| match entry {
            TranscriptEntry::Replayed(replayed) => Some(replayed),
            TranscriptEntry::Added(_) => None,
        })
    }

    /// The ranges of a history's messages that are in the request, or that copy a message which is.
    pub fn kept(&self, history: usize) -> impl Iterator<Item = Range<usize>> {
        self.replays().filter(move |sent| sent.history == history).map(SentRange::range)
    }

    /// The number of a history's messages that were sent, or dropped by a budget.
    pub fn consumed(&self, history: usize) -> usize {
        self.kept(history).map(|range| range.end).max().unwrap_or(0)
    }

    /// Checks the ranges. No message may be replayed twice, or a small state could ask for a vast request.
    pub(super) fn validate(&self) -> Result<(), &'static str> {
        let mut ends = BTreeMap::new();
        for replayed in self.replays() {
            if ends.insert(replayed.history, replayed.range().end).is_some_and(|end| replayed.start < end) {
                return Err("it replays a message twice");
            }
            if replayed.escaping >= self.escapings.len() {
                return Err("it lacks the escaping of some messages");
            }
        }
        Ok(())
    }
}

//! The content of a conversation's state: enough to write the last request again, given the history.
//!
//! It holds only strings, small whole numbers and flags, so that no JSON store can alter a byte of a prompt.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::plan::{Delimiters, Speaker, Step, is_default};
use crate::runtime::block_status::BlockStatus;
use crate::runtime::message::Media;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Transcript {
    /// The provider and its name for the model.
    pub model: String,
    pub tools: Vec<(String, Fingerprint)>,
    /// The last request's messages. There are none before the first request.
    pub entries: Vec<Entry>,
    /// Each way in which a history has been escaped. A reload may change it, but not for what was sent.
    pub escapings: Vec<Escaping>,
    /// The delimiters that its own texts are safe under, unless they are those of the last escaping.
    #[serde(skip_serializing_if = "is_default")]
    pub delimiters: Option<Delimiters>,
    /// The cache marks before the conversation's own history, which stay where they are.
    pub marks: Vec<Mark>,
    /// The last of the marks that move to the end with each request.
    #[serde(skip_serializing_if = "is_default")]
    pub last_mark: Option<Mark>,
    /// What the model has been told, as it stands after all updates.
    pub told: Vec<SentBlock>,
    /// The text of blocks with an `update` setting.
    #[serde(skip_serializing_if = "is_default")]
    pub held: BTreeMap<String, FrozenBlock>,
    /// Whether the history holds thinking that was signed under some other prefix.
    #[serde(skip_serializing_if = "is_default")]
    pub has_stale_thinking: bool,
}

/// 64 bits of a hash, in hex. A collision could only hide a break, which the provider would still see.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Fingerprint(pub String);

impl Fingerprint {
    pub fn of(value: &impl Serialize) -> Fingerprint {
        // Serialising plain data with string keys cannot fail.
        let hash = blake3::hash(&serde_json::to_vec(value).unwrap_or_default());
        Fingerprint(hash.to_hex().chars().take(16).collect())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Entry {
    Added(Added),
    Replayed(Replayed),
}

/// A message that the prompt added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Added {
    pub role: Speaker,
    pub parts: Vec<AddedPart>,
    /// The name of the lowest level of its text.
    pub trust: String,
    /// It is part of an exchange that the prompt wrote, so a real message with the same words is no copy of it.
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

/// A run of a history's messages. The host keeps their text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Replayed {
    /// Which of the prompt's histories.
    pub history: usize,
    pub start: usize,
    /// Of each message as it was sent.
    pub messages: Vec<Fingerprint>,
    /// Which of the `escapings`.
    pub escaping: usize,
    /// What their stored blocks rendered to, by a fingerprint of the name and the arguments.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocks: StoredBlocks,
    /// They are the host's copies of messages that the prompt added, and are not sent twice.
    #[serde(default, skip_serializing_if = "is_default")]
    pub are_copies: bool,
}

pub(crate) type StoredBlocks = BTreeMap<String, String>;

impl Replayed {
    pub fn range(&self) -> Range<usize> {
        self.start..self.start.saturating_add(self.messages.len())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Escaping {
    pub delimiters: Delimiters,
    pub user_text: Protection,
    pub tool_results: Protection,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Protection {
    pub is_guarded: bool,
    pub rules: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mark {
    /// None for a tool.
    pub message: Option<usize>,
    /// The part's place in its message, or the tool's among the tools.
    pub index: usize,
    pub lifetime: Lifetime,
}

/// Seconds, capped where every JSON reader still keeps a number exact.
pub(crate) type Lifetime = u32;

/// The smallest piece of a prompt that is updated on its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SentBlock {
    pub role: Speaker,
    pub name: String,
    pub fingerprint: Fingerprint,
    /// Its first words, by which a notice names it. None if it needs no notice when it goes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub opening: Option<String>,
}

/// A block as it was last sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FrozenBlock {
    /// Empty if it has been withdrawn.
    pub text: String,
    pub trust: String,
    /// When this text was first sent, in RFC 3339.
    pub since: String,
    /// The first block with text in it. A durable message stores the text under that name, which `accept` knows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_block: Option<String>,
    /// It and the blocks inside it.
    pub blocks: Vec<HeldBlock>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HeldBlock {
    pub name: String,
    pub status: BlockStatus,
    pub bytes: usize,
    /// Each as JSON text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub receipts: Vec<String>,
}

impl Transcript {
    pub fn is_new(&self) -> bool {
        self.entries.is_empty()
    }

    /// The delimiters that the added and held texts are safe under, if the state says.
    pub fn guarded_by(&self) -> Option<&Delimiters> {
        self.delimiters.as_ref().or(self.escapings.last().map(|escaping| &escaping.delimiters))
    }

    pub fn set_guarded_by(&mut self, delimiters: &Delimiters) {
        let is_implied = self.escapings.last().is_some_and(|escaping| escaping.delimiters == *delimiters);
        self.delimiters = (!is_implied).then(|| delimiters.clone());
    }

    pub fn replays(&self) -> impl Iterator<Item = &Replayed> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Replayed(replayed) => Some(replayed),
            Entry::Added(_) => None,
        })
    }

    /// How many messages of a history have been dealt with, those that a budget dropped included.
    pub fn seen(&self, history: usize) -> usize {
        let ends = self.replays().filter(|run| run.history == history).map(|run| run.range().end);
        ends.max().unwrap_or(0)
    }

    /// A message can be replayed only once, so a small state cannot ask for a vast request.
    pub(super) fn validate(&self) -> Result<(), &'static str> {
        let mut ends = BTreeMap::new();
        for run in self.replays() {
            if ends.insert(run.history, run.range().end).is_some_and(|end| run.start < end) {
                return Err("it replays a message twice");
            }
            if run.escaping >= self.escapings.len() {
                return Err("it lacks the escaping of some messages");
            }
        }
        Ok(())
    }
}

//! What the compiler decided about escaping, for the guard to carry out.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One change made to a printed value. An escaping rule is a list of these.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Step {
    /// Each run of line breaks becomes one space.
    Line,
    /// `> ` starts each line.
    Quote,
    /// The five characters that XML reserves become entities.
    Xml,
    /// Each `<` becomes `\u003c`.
    Lt,
    /// Each run of white space becomes `^`.
    Datamark,
    /// Square brackets and their look-alikes become entities, for a value in a header.
    Brackets,
    /// Each `from` becomes `to`.
    Replace { from: String, to: String },
}

/// Text that data must not be able to write.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Key {
    /// A tag's name, such as `doc` for `<doc>` and `</doc>`.
    Tag(String),
    /// A label from its `[` up to its first value, or through its `]` if it has none.
    Label(String),
    /// Fixed text, matched as written.
    Literal(String),
}

/// All that a project protects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Delimiters {
    /// The project's own keys. Role tags and chat-template tokens are protected without being listed.
    pub keys: BTreeSet<Key>,
    /// Whether any label in capitals that is alone on its line is protected too.
    pub any_label: bool,
    /// The strings given to `unprotect`, which switch off keys, built-in ones included.
    pub unprotected: BTreeSet<String>,
}

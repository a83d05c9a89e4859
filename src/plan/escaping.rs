//! Escaping steps and protected delimiters, which the compiler chooses and the runtime's guard applies.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One transformation of a printed value. An escaping rule is a list of steps.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Step", rename_all = "kebab-case")]
pub(crate) enum EscapeStep {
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
    /// Changes nothing itself: text that holds a key is enclosed, and not escaped.
    Verbatim,
    /// Changes nothing itself: keys are escaped, even where the text would be enclosed.
    Keys,
}

impl EscapeStep {
    /// Whether the step changes text, and does not only choose how the guard works.
    pub fn rewrites(&self) -> bool {
        !matches!(self, EscapeStep::Verbatim | EscapeStep::Keys)
    }
}

/// A delimiter that data must not be able to forge.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Key", rename_all = "kebab-case")]
pub(crate) enum ProtectedKey {
    /// A tag's name, such as `doc` for `<doc>` and `</doc>`.
    Tag(String),
    /// A label from its `[` up to its first value, or through its `]` if it has none.
    Label(String),
    /// Fixed text, matched as written.
    Literal(String),
}

/// The delimiters that a project protects from forgery.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Delimiters {
    /// The project's own keys. Role tags and chat-template tokens are protected without being listed.
    pub keys: BTreeSet<ProtectedKey>,
    /// Whether any label in capitals that is alone on its line is protected too.
    pub any_label: bool,
    /// The strings given to `unprotect`, which switch off keys, built-in ones included.
    pub unprotected: BTreeSet<String>,
}

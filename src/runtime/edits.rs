//! The report on each change that an assembly makes to the text that it was given.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use crate::runtime::guard::GuardCounts;
use crate::runtime::wording::quoted;

/// One change to the text of a block, a tool or a history.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Edit {
    /// What was done.
    pub kind: EditKind,
    /// The block or group. A message with a body of its own goes by its role, and media as `attachment`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block: Option<String>,
    /// The tool whose definition was changed, or that the call is of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The history, by its expression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<String>,
    /// The message's index in the history as it was given; of several, the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<usize>,
    /// The id by which the call can be recalled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// How many escapes or enclosures there are, or how many messages were dropped or summarized. Otherwise 1.
    pub count: usize,
    /// The size that a clipped or cleared text had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<usize>,
    /// What happened, for people. An edit that has this is a warning too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<&'static str>,
}

/// The kinds of [`Edit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EditKind {
    /// The guard or an escaping rule changed characters.
    Escaped,
    /// Text that holds a delimiter was put between an opening and a closing line.
    Enclosed,
    /// A result lost its middle.
    Clipped,
    /// A result, or a call's long arguments, gave way to a stand-in.
    Cleared,
    /// Messages, a tool or a parameter's values were left out.
    Dropped,
    /// Messages gave way to a summary.
    Summarized,
    /// A fault that a provider would reject was mended.
    Repaired,
}

impl EditKind {
    /// The name used in JSON, such as `cleared`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Edit {
    /// An edit with no owner yet.
    pub(crate) fn new(kind: EditKind, why: Option<&'static str>) -> Edit {
        Edit {
            kind,
            block: None,
            tool: None,
            history: None,
            message: None,
            call: None,
            count: 1,
            bytes: None,
            why,
        }
    }

    /// The edits that the guard has made in one text, with no owner yet.
    pub(crate) fn of_guard(counts: GuardCounts) -> impl Iterator<Item = Edit> {
        const INEXACT: &str = "a chat token or an update's tag is escaped, so the text is not exact";
        let all = [
            (EditKind::Escaped, counts.escapes, None),
            (EditKind::Enclosed, counts.enclosures, None),
            (EditKind::Escaped, counts.enclosed_escapes, Some(INEXACT)),
        ];
        all.into_iter()
            .filter(|(_, count, _)| *count > 0)
            .map(|(kind, count, why)| Edit { count, ..Edit::new(kind, why) })
    }

    /// The place of the edit, as in "`conversation[3]`, call `t0`".
    pub(crate) fn place(&self) -> String {
        match self {
            Edit { history: Some(history), message: Some(index), call: Some(call), .. } => {
                format!("`{history}[{index}]`, call {}", quoted(call))
            }
            Edit { history: Some(history), message: Some(index), .. } => format!("`{history}[{index}]`"),
            Edit { history: Some(name), .. } | Edit { block: Some(name), .. } => format!("`{name}`"),
            Edit { tool: Some(name), .. } => format!("tool {}", quoted(name)),
            _ => "the prompt".to_owned(),
        }
    }
}

/// One warning for each cause among `edits`, at its first place, however long a history is.
pub(crate) fn warnings<'e>(edits: impl IntoIterator<Item = &'e Edit>) -> Vec<String> {
    let mut causes = IndexMap::<_, (&Edit, usize)>::new();
    for (edit, why) in edits.into_iter().filter_map(|edit| Some((edit, edit.why?))) {
        causes.entry((&edit.history, why)).or_insert((edit, 0)).1 += 1;
    }
    let warning =
        |((_, why), (first, times)): ((_, &str), (&Edit, usize))| match (first.kind, &first.history, times) {
            (EditKind::Dropped, Some(_), _) => {
                format!("the history lost {} of its oldest messages to fit", first.count)
            }
            (EditKind::Summarized, Some(_), _) => {
                format!("a summary stands for {} of the history's oldest messages", first.count)
            }
            (_, _, 1) => format!("{}: {why}", first.place()),
            _ => format!("{} and {} more: {why}", first.place(), times - 1),
        };
    causes.into_iter().map(warning).collect()
}

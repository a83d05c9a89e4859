//! A request's text as stretches that have one origin each.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use indexmap::IndexSet;
use serde::Serialize;

use super::attribution::Attributor;
use super::node_tree::NodeTree;
use super::{Passage, RequestPlace};
use crate::plan::{EscapePolicy, Level, NodeId, TemplateId, serde_name};
use crate::runtime::assemble::origins::{MessageSpan, SpanOrigin};
use crate::runtime::wording::quoted;

/// A request's text, with the origin of each byte.
pub(crate) struct AttributedText {
    /// Each passage with its stretches, which are in order and cover it.
    pub passages: Vec<(Passage, Vec<Stretch>)>,
    /// The distinct origins, in order of first appearance.
    pub origins: IndexSet<TextOrigin>,
    /// For each message from a history, by index, its path in the data, such as `conversation[3]`.
    #[cfg_attr(not(feature = "server"), expect(dead_code, reason = "only the inspector shows it"))]
    pub replayed: HashMap<usize, String>,
}

pub(crate) struct Stretch {
    pub range: Range<usize>,
    /// An index into `origins`.
    pub origin: usize,
    /// For an escape, the original text.
    pub was: Option<String>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct TextOrigin {
    /// None for a separator.
    pub owner: Option<TextOwner>,
    pub trust: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
    /// The source file and lines.
    pub place: Option<String>,
    pub expression: Option<String>,
    /// The inputs, sources and params that the text comes from.
    pub reads: Vec<String>,
    pub waiver: Option<String>,
    /// The block that a history has stored here.
    pub stored: Option<String>,
    /// The template's piece, if the text is a literal of several lines.
    #[serde(skip)]
    pub multiline_literal: Option<(NodeId, TemplateId, usize)>,
    #[serde(skip)]
    pub(super) level: Level,
    #[serde(skip)]
    pub(super) node: Option<NodeId>,
    /// Whether the text is the frame of a group, or of a message that contains blocks.
    #[serde(skip)]
    pub(super) is_frame: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct TextOwner {
    pub kind: OwnerKind,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OwnerKind {
    Block,
    Group,
    Message,
    History,
    Tool,
    Attachment,
    /// Text that the runtime adds to keep a conversation append-only.
    Conversation,
}

impl OwnerKind {
    pub(super) fn is_block_or_group(self) -> bool {
        matches!(self, OwnerKind::Block | OwnerKind::Group)
    }
}

impl TextOwner {
    pub fn new(kind: OwnerKind, name: &str) -> TextOwner {
        TextOwner { kind, name: name.to_owned() }
    }

    pub(super) fn describe(owner: Option<&TextOwner>) -> String {
        owner.map_or("a separator".to_owned(), TextOwner::to_string)
    }
}

impl fmt::Display for TextOwner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = quoted(&self.name);
        match self.kind {
            OwnerKind::Message => write!(f, "the {name} message"),
            OwnerKind::Conversation => write!(f, "the conversation's {}", self.name),
            kind => write!(f, "{} {name}", serde_name(&kind)),
        }
    }
}

impl Stretch {
    pub fn of<'p>(&self, passage: &'p Passage) -> &'p str {
        slice(&passage.text, &self.range)
    }
}

/// `text[range]`, for a range that was recorded for `text`.
pub(super) fn slice<'t>(text: &'t str, range: &Range<usize>) -> &'t str {
    let slice = text.get(range.clone());
    debug_assert!(slice.is_some(), "{range:?} is not a range of {text:?}");
    slice.unwrap_or_default()
}

impl AttributedText {
    pub(super) fn new(tree: &NodeTree<'_>, passages: Vec<Passage>) -> Self {
        let mut attributor = Attributor::new(tree);
        let mut spans = tree.trace.origins.spans.as_slice();
        let mut lists = Vec::new();
        let mut replayed = HashMap::new();
        for group in passages.chunk_by(|a, b| a.place.start() == b.place.start()) {
            let Some(RequestPlace::Part { message, .. }) = group.first().map(|passage| passage.place) else {
                lists.append(&mut attributor.tool(group));
                continue;
            };
            let own;
            (own, spans) = spans.split_at(spans.partition_point(|span| span.message <= message));
            let own = own.split_at(own.partition_point(|span| span.message < message)).1;
            if let [span @ MessageSpan { origin: SpanOrigin::History { node, index, is_rewritten }, .. }] =
                own
            {
                let path = tree.owner(*node).map(|owner| format!("{}[{index}]", owner.name));
                replayed.extend(path.map(|path| (message, path)));
                lists.append(&mut attributor.history(
                    group,
                    *node,
                    Some(*index).filter(|_| !is_rewritten),
                    span.level,
                ));
            } else {
                lists.extend(group.iter().map(|passage| attributor.part(passage, own)));
            }
        }
        Self { passages: passages.into_iter().zip(lists).collect(), origins: attributor.origins, replayed }
    }

    pub fn stretches(&self) -> impl Iterator<Item = (&Passage, &Stretch, &TextOrigin)> {
        self.passages.iter().flat_map(move |(passage, stretches)| {
            let origin = |stretch: &Stretch| self.origins.get_index(stretch.origin);
            stretches.iter().filter_map(move |stretch| Some((passage, stretch, origin(stretch)?)))
        })
    }
}

impl TextOrigin {
    pub(super) fn with_policy(self, escape_policy: &EscapePolicy) -> TextOrigin {
        TextOrigin {
            level: escape_policy.level,
            is_private: escape_policy.is_private,
            reads: escape_policy.origins.clone(),
            waiver: escape_policy.waiver.clone(),
            ..self
        }
    }
}

//! A request's text as stretches that have one origin each.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use indexmap::IndexSet;
use serde::Serialize;

use super::cutter::Cutter;
use super::outline::Outline;
use super::{Passage, Place};
use crate::plan::{EscapePolicy, Level, NodeId};
use crate::runtime::assemble::outline::{self, Span};
use crate::runtime::suggest::quoted;

/// A request's text, with the origin of each byte.
pub(crate) struct Text {
    /// The stretches of a passage are in order, and cover it.
    pub passages: Vec<(Passage, Vec<Stretch>)>,
    /// As they first appear.
    pub origins: IndexSet<Origin>,
    /// By message, its place in the data if it is from a history, as in `conversation[3]`.
    #[cfg_attr(not(feature = "server"), expect(dead_code, reason = "only the inspector shows it"))]
    pub replayed: HashMap<usize, String>,
}

#[derive(Clone)]
pub(crate) struct Stretch {
    pub range: Range<usize>,
    /// A place in `origins`.
    pub origin: usize,
    /// For an escape, what the data has here.
    pub was: Option<String>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Origin {
    /// None for a separator.
    pub owner: Option<Owner>,
    pub trust: String,
    /// The file and its lines.
    pub place: Option<String>,
    pub expression: Option<String>,
    /// The inputs, sources and params that its text comes from.
    pub reads: Vec<String>,
    pub waiver: Option<String>,
    /// The block that a history has stored here.
    pub stored: Option<String>,
    #[serde(skip)]
    pub(super) level: Level,
    #[serde(skip)]
    pub(super) node: Option<NodeId>,
    /// Whether it is the frame of a group or a message that holds blocks.
    #[serde(skip)]
    pub(super) is_frame: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Owner {
    pub kind: Kind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Block,
    Group,
    Message,
    History,
    Tool,
    Attachment,
    /// What keeps a conversation append-only.
    Conversation,
}

impl Owner {
    pub fn new(kind: Kind, name: &str) -> Owner {
        Owner { kind, name: name.to_owned() }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = quoted(&self.name);
        match self.kind {
            Kind::Block => write!(f, "block {name}"),
            Kind::Group => write!(f, "group {name}"),
            Kind::Message => write!(f, "the {name} message"),
            Kind::History => write!(f, "history {name}"),
            Kind::Tool => write!(f, "tool {name}"),
            Kind::Attachment => write!(f, "attachment {name}"),
            Kind::Conversation => write!(f, "the conversation's {}", self.name),
        }
    }
}

impl Stretch {
    pub fn of<'p>(&self, passage: &'p Passage) -> &'p str {
        passage.text.get(self.range.clone()).unwrap_or_default()
    }
}

impl Text {
    pub(super) fn new(outline: &Outline<'_>, passages: Vec<Passage>) -> Text {
        let mut cutter = Cutter::new(outline);
        let (mut spans, mut cut, mut replayed) =
            (outline.trace.outline.spans.as_slice(), Vec::new(), HashMap::new());
        for group in passages.chunk_by(|a, b| a.place.whole() == b.place.whole()) {
            let Some(Place::Part { message, .. }) = group.first().map(|passage| passage.place) else {
                cut.append(&mut cutter.tool(group));
                continue;
            };
            let own;
            (own, spans) = spans.split_at(spans.partition_point(|span| span.message <= message));
            let own = own.split_at(own.partition_point(|span| span.message < message)).1;
            if let [span @ Span { origin: outline::Origin::History { node, index }, .. }] = own {
                replayed
                    .extend(outline.owner(*node).map(|owner| (message, format!("{}[{index}]", owner.name))));
                cut.append(&mut cutter.history(group, (*node, *index), span.level));
            } else {
                cut.extend(group.iter().map(|passage| cutter.part(passage, own)));
            }
        }
        Text { passages: passages.into_iter().zip(cut).collect(), origins: cutter.origins, replayed }
    }

    pub fn owner(&self, stretch: &Stretch) -> Option<&Owner> {
        self.origins.get_index(stretch.origin)?.owner.as_ref()
    }

    pub fn stretches(&self) -> impl Iterator<Item = (&Passage, &Stretch, &Origin)> {
        self.passages.iter().flat_map(move |(passage, stretches)| {
            stretches
                .iter()
                .filter_map(move |stretch| Some((passage, stretch, self.origins.get_index(stretch.origin)?)))
        })
    }
}

impl Origin {
    pub(super) fn treated(self, escape_policy: &EscapePolicy) -> Origin {
        Origin {
            level: escape_policy.level,
            reads: escape_policy.origins.clone(),
            waiver: escape_policy.waiver.clone(),
            ..self
        }
    }
}

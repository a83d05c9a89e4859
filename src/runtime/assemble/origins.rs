//! The origin of each byte of an assembly, for the reports that explain it.

use std::ops::Range;

use crate::plan::{Level, NodeId, TemplateId};
use crate::runtime::guard::ProvenanceNote;

#[derive(Default)]
pub(crate) struct OriginMap {
    /// Spans in order, which cover every part of every message.
    pub spans: Vec<MessageSpan>,
    /// For each block or group that is off or was cut, the first reason.
    pub reasons: Vec<(NodeId, StatusReason)>,
    /// The blocks that a history's stored parts put in the request.
    pub stored: Vec<String>,
    /// The detached texts in order. Only a detailed assembly has any.
    pub detached: Vec<DetachedText>,
}

/// Text that a template or an expression wrote, and that has no span of its own.
#[derive(Clone, Debug)]
pub(crate) struct DetachedText {
    pub owner: DetachedOwner,
    pub text: String,
    pub notes: Vec<ProvenanceNote>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DetachedOwner {
    /// A tool. Its description comes first, and then the texts in its schema.
    Tool(String),
    /// A stored block, by the indexes of its message and part in the history that the caller gave.
    Stored { history: NodeId, index: usize, part: usize },
}

/// A range of a message that has a single origin.
#[derive(Clone, Debug)]
pub(crate) struct MessageSpan {
    pub message: usize,
    pub extent: SpanExtent,
    pub origin: SpanOrigin,
    /// The lowest trust level in the span.
    pub level: Level,
    /// In a detailed assembly, the template pieces in the span, with offsets from its start.
    pub notes: Vec<ProvenanceNote>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SpanExtent {
    /// Bytes of a text part.
    Text {
        part: usize,
        range: Range<usize>,
    },
    /// A part that is not text.
    Part(usize),
    Message,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SpanOrigin {
    /// The body of a block or of a message, or a group's shorter form, with its own frame.
    Body(NodeId),
    /// One side of the frame of a group or of a message that holds blocks.
    Frame(NodeId),
    Separator,
    Attachment,
    /// A history's message, by its index in the value that the caller gave.
    History {
        node: NodeId,
        index: usize,
        /// Whether a cut or a repair has changed the message.
        is_rewritten: bool,
    },
    /// A message that an earlier request added, replayed from the conversation's state.
    Earlier,
    /// A summary of a history's messages, or a note that some were dropped.
    StandIn(NodeId),
    /// The wrapper around an update of the named block.
    Update(String),
}

/// The reason why a block or a group is not shown whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StatusReason {
    /// This condition was false.
    When(TemplateId),
    /// The section's `each` has no item.
    NoItems,
    /// The section is a fallback that was not needed.
    Fallback,
    /// The section reads a source that failed with `on-error=omit`.
    Omitted,
    /// The section's own `max-bytes`, `max-chars` or `max-tokens`.
    Size,
    /// The prompt's budget.
    Budget,
    /// An enclosing group or message is off or was cut.
    Inside,
    /// The section's `update` setting keeps the text of an earlier request.
    Frozen,
}

//! Where each byte of an assembly came from, for the reports that explain it.

use std::ops::Range;

use crate::plan::{Level, NodeId, TemplateId};
use crate::runtime::conversation::Mark;
use crate::runtime::guard::Note;

#[derive(Clone, Debug, Default)]
pub(crate) struct Outline {
    /// In order. They cover every part of every message.
    pub spans: Vec<Span>,
    /// For each block or group that is off or was cut, the first reason.
    pub reasons: Vec<(NodeId, Reason)>,
    /// Where each cache mark fell, if anything came before it.
    pub marks: Vec<Option<Mark>>,
    /// The blocks that a history's stored parts put in the request.
    pub stored: Vec<String>,
    /// In a detailed assembly, in order.
    pub asides: Vec<DetachedText>,
}

/// Text that a template or an expression wrote, and that has no span of its own.
#[derive(Clone, Debug)]
pub(crate) struct DetachedText {
    pub holder: DetachedOwner,
    pub text: String,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DetachedOwner {
    /// Its description, and then what its schema holds.
    Tool(String),
    /// A stored block, by the place of its message and its part in the value that the caller gave.
    Stored { history: NodeId, index: usize, part: usize },
}

/// A stretch of a message that has one origin.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub message: usize,
    pub extent: Extent,
    pub origin: Origin,
    /// The lowest level of what is in it.
    pub level: Level,
    /// In a detailed assembly, the template pieces in it, by their place from the span's start.
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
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
pub(crate) enum Origin {
    /// The body of a block or of a message, or a group's shorter form, with its own frame.
    Body(NodeId),
    /// One side of the frame of a group or of a message that holds blocks.
    Frame(NodeId),
    Separator,
    Attachment,
    /// A message of a history, by its place in the value that the caller gave.
    History {
        node: NodeId,
        index: usize,
    },
    /// What an earlier request of the conversation added, replayed from its state.
    Earlier,
    /// Our own words around an update of this block.
    Update(String),
}

/// Why a block or a group is not shown whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// This condition was false.
    When(TemplateId),
    /// Its `each` has no item.
    NoItems,
    /// It is a fallback that was not needed.
    Fallback,
    /// It reads a source that failed with `on-error=omit`.
    Omitted,
    /// Its own `max-bytes`, `max-chars` or `max-tokens`.
    Size,
    /// The prompt's budget.
    Budget,
    /// It shares the fate of a group or a message around it.
    Inside,
    /// Its `update` setting keeps the text of an earlier request.
    Held,
}

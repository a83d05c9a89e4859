//! Gathers text and media into messages, and records the origin of each span.

use std::sync::Arc;

use super::history::PreparedMessage;
use super::layout::LayoutPiece;
use super::origins::{MessageSpan, SpanExtent, SpanOrigin};
use super::print::RenderedText;
use super::spare_marks::StoredMark;
use crate::plan::{Level, NodeId};
use crate::runtime::conversation::{MarkSeconds, PlacedMark};
use crate::runtime::edits::EditKind;
use crate::runtime::message::{Message, Part, PartKind, Role, Tool};
use crate::runtime::time::{format_lifetime, parse_duration};

#[derive(Default)]
pub(super) struct MessageWriter {
    pub messages: Vec<Message>,
    pub spans: Vec<MessageSpan>,
    /// The position of each cache mark, or `None` if nothing came before the mark.
    pub marks: Vec<Option<PlacedMark>>,
    /// The messages of histories that have been written.
    pub replayed: Vec<Arc<PreparedMessage>>,
    /// The cache marks that those messages came with, which are held back until the prompt's own are placed.
    pub stored_marks: Vec<StoredMark>,
    /// Whether more text is appended to the last part, rather than starting a new part.
    in_text: bool,
    /// The capacity for the next text part, where its size is known.
    next_capacity: usize,
}

impl MessageWriter {
    /// Writes one of the prompt's own pieces. Histories, tools and cache marks are left to the caller.
    pub fn write(&mut self, piece: &LayoutPiece<'_, '_>) {
        match piece {
            LayoutPiece::Open(_, role) => self.open((*role).into()),
            LayoutPiece::Text(rendered, by) => self.rendered(rendered, by.origin()),
            LayoutPiece::Separator(text) => self.text(text, SpanOrigin::Separator, Level::AUTHOR),
            LayoutPiece::Media(media, level) => {
                let Some(Message { content: parts, .. }) = self.messages.last_mut() else { return };
                let extent = SpanExtent::Part(parts.len());
                parts.push(Part::new(PartKind::Media((*media).clone())));
                self.in_text = false;
                self.span(extent, SpanOrigin::Attachment, *level);
            }
            LayoutPiece::Status(..) => {}
            LayoutPiece::Mark(_) | LayoutPiece::Tool(..) | LayoutPiece::History(_) | LayoutPiece::Close => {
                self.in_text = false
            }
        }
    }

    /// Reserves capacity for the text that `pieces` start with.
    pub fn reserve_text(&mut self, pieces: &[LayoutPiece<'_, '_>]) {
        let run = pieces
            .iter()
            .take_while(|piece| piece.text().is_some() || matches!(piece, LayoutPiece::Status(..)));
        self.next_capacity = run.filter_map(LayoutPiece::text).map(str::len).sum();
    }

    pub fn open(&mut self, role: Role) {
        self.messages.push(Message::new(role, Vec::new()));
        self.in_text = false;
    }

    pub fn message(&mut self, message: Message, origin: SpanOrigin, level: Level) {
        self.messages.push(message);
        self.in_text = false;
        self.span(SpanExtent::Message, origin, level);
    }

    pub fn replay(&mut self, node: NodeId, prepared: Arc<PreparedMessage>) {
        let is_rewritten =
            prepared.edits.iter().any(|edit| !matches!(edit.kind, EditKind::Escaped | EditKind::Enclosed));
        for message in &prepared.messages {
            let mut message = message.clone();
            StoredMark::take_all(self.messages.len(), &mut message, &mut self.stored_marks);
            self.message(
                message,
                SpanOrigin::History { node, index: prepared.index, is_rewritten },
                prepared.level,
            );
        }
        self.replayed.push(prepared);
    }

    /// The number of messages up to the last one of the history `node` that comes before its message `end`.
    pub fn end_of_history(&self, node: NodeId, end: usize) -> Option<usize> {
        let is_before = |span: &&MessageSpan| matches!(span.origin, SpanOrigin::History { node: own, index, .. } if own == node && index < end);
        self.spans.iter().rfind(is_before).map(|span| span.message + 1)
    }

    fn rendered(&mut self, rendered: &RenderedText, origin: SpanOrigin) {
        if !rendered.text.is_empty() {
            self.text(rendered.text.as_str(), origin, rendered.level);
            if let (Some(span), notes @ [_, ..]) = (self.spans.last_mut(), rendered.text.notes()) {
                span.notes = notes.to_vec();
            }
        }
    }

    fn text(&mut self, more: &str, origin: SpanOrigin, level: Level) {
        let Some(Message { content: parts, .. }) = self.messages.last_mut().filter(|_| !more.is_empty())
        else {
            return;
        };
        let end = match parts.last_mut().filter(|_| self.in_text) {
            Some(Part { kind: PartKind::Text { text }, .. }) => {
                text.push_str(more);
                text.len()
            }
            _ => {
                parts.push(Part::text(String::with_capacity(std::mem::take(&mut self.next_capacity)) + more));
                more.len()
            }
        };
        let extent = SpanExtent::Text { part: parts.len() - 1, range: end - more.len()..end };
        self.in_text = true;
        self.span(extent, origin, level);
    }

    fn span(&mut self, extent: SpanExtent, origin: SpanOrigin, level: Level) {
        let message = self.messages.len().saturating_sub(1);
        self.spans.push(MessageSpan { message, extent, origin, level, notes: Vec::new() });
    }

    pub fn truncate(&mut self, messages: usize) {
        self.messages.truncate(messages);
        self.spans.truncate(self.spans.partition_point(|span| span.message < self.messages.len()));
    }

    pub fn lowest_level(&self) -> Level {
        self.spans.iter().map(|span| span.level).max().unwrap_or_default()
    }

    /// Puts a cache mark (a cache breakpoint) after everything written so far.
    pub fn mark(&mut self, tools: &mut [Tool], seconds: u64) {
        if let Some(mark) = self.find_mark(self.messages.len(), tools, seconds) {
            self.set_mark(tools, mark);
        } else {
            self.marks.push(None);
        }
    }

    /// A mark on the last part in the first `end` messages that accepts one, or else on the last tool.
    pub fn find_mark(&self, end: usize, tools: &[Tool], seconds: u64) -> Option<PlacedMark> {
        let mut messages = self.messages.iter().enumerate().take(end).rev();
        let part = messages.find_map(|(at, message)| {
            Some((Some(at), message.content.iter().rposition(Part::accepts_cache_mark)?))
        });
        let (message, index) = part.or(tools.len().checked_sub(1).map(|last| (None, last)))?;
        Some(PlacedMark { message, index, lifetime: seconds.try_into().unwrap_or(MarkSeconds::MAX) })
    }

    /// Sets a mark, and returns whether its position had none. If it had, the longer lifetime wins.
    pub fn set_mark(&mut self, tools: &mut [Tool], mark: PlacedMark) -> bool {
        let cache = match mark.message {
            Some(at) => {
                let part = self.messages.get_mut(at).and_then(|message| message.content.get_mut(mark.index));
                part.map(|part| &mut part.cache)
            }
            None => tools.get_mut(mark.index).map(|tool| &mut tool.cache),
        };
        let Some(cache) = cache else { return false };
        let earlier = cache.as_deref().and_then(parse_duration).map(|earlier| earlier.as_secs());
        if earlier < Some(mark.lifetime.into()) {
            *cache = Some(format_lifetime(mark.lifetime.into()));
        }
        self.marks.push(Some(mark));
        earlier.is_none()
    }
}

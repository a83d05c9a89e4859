//! Gathers text and media into messages, and keeps track of where each stretch came from.

use super::layout::{By, Piece};
use super::outline::{Extent, Origin, Span};
use super::print::Rendered;
use crate::plan::Level;
use crate::runtime::conversation::{Lifetime, Mark};
use crate::runtime::message::{Message, Part, PartKind, Role, Tool};
use crate::runtime::time::{format_lifetime, parse_duration};

#[derive(Default)]
pub(super) struct Writer {
    pub messages: Vec<Message>,
    pub spans: Vec<Span>,
    pub marks: Vec<Option<Mark>>,
    /// Whether more text goes into the last part.
    in_text: bool,
    /// The bytes that the next text part will come to, where that is known.
    expected: usize,
}

impl Writer {
    /// Writes what the prompt adds itself. Histories, tools and marks are left to the caller.
    pub fn write(&mut self, piece: &Piece<'_, '_>) {
        match piece {
            Piece::Open(_, role) => self.open((*role).into()),
            Piece::Text(rendered, by) => self.rendered(rendered, by.origin()),
            Piece::Separator(text) => self.text(text, By::Separator.origin(), Level::AUTHOR),
            Piece::Media(media, level) => {
                self.part(Part::new(PartKind::Media((*media).clone())), Origin::Attachment, *level)
            }
            Piece::Fate(..) => {}
            Piece::Mark(_) | Piece::Tool(..) | Piece::History(_) | Piece::Close => self.in_text = false,
        }
    }

    /// Makes room for the text that `pieces` start with.
    pub fn expect(&mut self, pieces: &[Piece<'_, '_>]) {
        let run =
            pieces.iter().take_while(|piece| piece.text().is_some() || matches!(piece, Piece::Fate(..)));
        self.expected = run.filter_map(Piece::text).map(str::len).sum();
    }

    pub fn open(&mut self, role: Role) {
        self.messages.push(Message::new(role, Vec::new()));
        self.in_text = false;
    }

    pub fn message(&mut self, message: Message, origin: Origin, level: Level) {
        self.messages.push(message);
        self.in_text = false;
        self.span(Extent::Message, origin, level);
    }

    pub fn rendered(&mut self, rendered: &Rendered, origin: Origin) {
        if !rendered.text.is_empty() {
            self.text(rendered.text.as_str(), origin, rendered.level);
            if let (Some(span), notes @ [_, ..]) = (self.spans.last_mut(), rendered.text.notes()) {
                span.notes = notes.to_vec();
            }
        }
    }

    pub fn text(&mut self, more: &str, origin: Origin, level: Level) {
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
                parts.push(Part::text(String::with_capacity(std::mem::take(&mut self.expected)) + more));
                more.len()
            }
        };
        let extent = Extent::Text { part: parts.len() - 1, range: end - more.len()..end };
        self.in_text = true;
        self.span(extent, origin, level);
    }

    fn part(&mut self, part: Part, origin: Origin, level: Level) {
        let Some(Message { content: parts, .. }) = self.messages.last_mut() else { return };
        let extent = Extent::Part(parts.len());
        parts.push(part);
        self.in_text = false;
        self.span(extent, origin, level);
    }

    fn span(&mut self, extent: Extent, origin: Origin, level: Level) {
        let message = self.messages.len().saturating_sub(1);
        self.spans.push(Span { message, extent, origin, level, notes: Vec::new() });
    }

    /// Takes back the last message.
    pub fn pop(&mut self) {
        self.messages.pop();
        self.spans.truncate(self.spans.partition_point(|span| span.message < self.messages.len()));
    }

    pub fn lowest(&self) -> Level {
        self.spans.iter().map(|span| span.level).max().unwrap_or_default()
    }

    /// Marks all that has been written.
    pub fn mark(&mut self, tools: &mut [Tool], seconds: u64) {
        match self.find_mark(self.messages.len(), tools, seconds) {
            Some(mark) => drop(self.set_mark(tools, mark)),
            None => self.marks.push(None),
        }
    }

    /// A mark on the last thing in the tools and the first `end` messages that can take one.
    pub fn find_mark(&self, end: usize, tools: &[Tool], seconds: u64) -> Option<Mark> {
        let mut messages = self.messages.iter().enumerate().take(end).rev();
        let part = messages
            .find_map(|(at, message)| Some((Some(at), message.content.iter().rposition(Part::takes_mark)?)));
        let (message, index) = part.or(tools.len().checked_sub(1).map(|last| (None, last)))?;
        Some(Mark { message, index, lifetime: seconds.try_into().unwrap_or(Lifetime::MAX) })
    }

    /// Marks that meet become the longer one. Returns whether it is the first at its place.
    pub fn set_mark(&mut self, tools: &mut [Tool], mark: Mark) -> bool {
        let cache = match mark.message {
            Some(at) => self
                .messages
                .get_mut(at)
                .and_then(|message| Some(&mut message.content.get_mut(mark.index)?.cache)),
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

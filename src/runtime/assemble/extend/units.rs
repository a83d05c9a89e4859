//! Splits a prompt's own messages into the units that are updated one by one.

use super::super::layout::{LayoutPiece, text_of};
use super::super::tree::{SectionInstance, TreeItem};
use crate::plan::{SectionKind, Speaker};
use crate::runtime::conversation::{Fingerprint, SentBlock};

/// A message that the prompt itself adds, as opposed to a history's.
pub(super) struct OwnMessage<'p, 't, 'a> {
    pub instance: &'t SectionInstance<'a>,
    pub role: Speaker,
    /// The pieces between the message's `Open` and `Close`.
    pub pieces: &'p [LayoutPiece<'t, 'a>],
    /// Whether the message comes after the prompt's head; see [`head_length`].
    pub is_tail: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UnitKind {
    /// Context, which a framed update replaces or withdraws.
    Block,
    /// Words of the user, which are sent with no wrapper and never withdrawn.
    Speech,
    Attachment,
}

pub(super) struct UpdateUnit<'p, 't, 'a> {
    pub kind: UnitKind,
    /// The index of the unit's message among the prompt's own.
    pub message: usize,
    pub pieces: &'p [LayoutPiece<'t, 'a>],
    pub sent: SentBlock,
}

/// The length of the prompt's head, which ends at the last history, or else after the last system message.
pub(super) fn head_length(pieces: &[LayoutPiece<'_, '_>]) -> usize {
    let after_system = || {
        let last = pieces.iter().rposition(|piece| matches!(piece, LayoutPiece::Open(_, Speaker::System)));
        let mut later = pieces.iter().enumerate().skip(last.map_or(0, |last| last + 1));
        later
            .find(|(_, piece)| matches!(piece, LayoutPiece::Open(..)))
            .map_or(pieces.len(), |(index, _)| index)
    };
    pieces.iter().rposition(|piece| matches!(piece, LayoutPiece::History(_))).unwrap_or_else(after_system)
}

pub(super) fn own_messages<'p, 't, 'a>(pieces: &'p [LayoutPiece<'t, 'a>]) -> Vec<OwnMessage<'p, 't, 'a>> {
    let head = head_length(pieces);
    let own = |(index, piece): (usize, &LayoutPiece<'t, 'a>)| {
        let LayoutPiece::Open(instance, role) = piece else { return None };
        let pieces = pieces.get(index + 1..)?.split(|piece| matches!(piece, LayoutPiece::Close)).next()?;
        Some(OwnMessage { instance, role: *role, pieces, is_tail: index >= head })
    };
    pieces.iter().enumerate().filter_map(own).collect()
}

impl<'p, 't, 'a> OwnMessage<'p, 't, 'a> {
    /// Whether the message is a durable record of an event, and so has no state to keep up to date.
    pub fn is_event(&self) -> bool {
        self.is_tail && self.is_durable()
    }

    pub fn is_durable(&self) -> bool {
        matches!(self.instance.section.kind, SectionKind::Message { durable: true, .. })
    }

    fn is_speech(&self) -> bool {
        let section = self.instance.section;
        self.is_tail && self.role == Speaker::User && (section.body.is_some() || section.frame.is_some())
    }

    pub fn units(&self, message: usize) -> Vec<UpdateUnit<'p, 't, 'a>> {
        let unit = |kind, name: &str, pieces: &'p [LayoutPiece<'t, 'a>]| {
            let text = text_of(pieces);
            let opening = (kind == UnitKind::Block).then(|| opening(&text));
            let media: Vec<_> =
                pieces.iter().filter_map(LayoutPiece::media).filter(|_| kind != UnitKind::Block).collect();
            let fingerprint = Fingerprint::of(&(text, media));
            let sent = SentBlock { role: self.role, name: name.to_owned(), fingerprint, opening };
            UpdateUnit { kind, message, pieces, sent }
        };
        if self.is_event() {
            return Vec::new();
        }
        if self.is_speech() {
            return vec![unit(UnitKind::Speech, &self.instance.section.name, self.pieces)];
        }
        let mut starts = vec![self.instance];
        if self.instance.section.frame.is_none() {
            add_starts(&self.instance.items, &mut starts);
        }
        // Instances are numbered in the order of the prompt, each before those inside it.
        let mut ranges: Vec<(&SectionInstance<'_>, usize, usize)> = Vec::new();
        for (index, piece) in self.pieces.iter().enumerate() {
            let (LayoutPiece::Text(..), Some(instance)) = (piece, piece.instance()) else { continue };
            let position = starts.partition_point(|start| start.id <= instance.id).saturating_sub(1);
            let Some(start) = starts.get(position) else { continue };
            match ranges.last_mut() {
                Some((owner, _, last)) if owner.id == start.id => *last = index,
                _ => ranges.push((start, index, index)),
            }
        }
        let blocks = ranges.into_iter().filter_map(|(owner, first, last)| {
            Some(unit(UnitKind::Block, &owner.section.name, self.pieces.get(first..=last)?))
        });
        let media = self.pieces.iter().filter(|piece| piece.media().is_some());
        let attachments =
            media.map(|piece| unit(UnitKind::Attachment, "attachment", std::slice::from_ref(piece)));
        blocks.chain(attachments).collect()
    }
}

/// Collects the instances that start a unit. A group is split unless it is framed, repeated or frozen.
fn add_starts<'t, 'a>(items: &'t [TreeItem<'a>], starts: &mut Vec<&'t SectionInstance<'a>>) {
    for item in items {
        let TreeItem::Section(instance) = item else { continue };
        if starts.last().is_none_or(|last| last.node != instance.node) {
            starts.push(instance);
        }
        let section = instance.section;
        if section.frame.is_none() && section.each.is_none() && section.update.is_none() {
            add_starts(&instance.items, starts);
        }
    }
}

/// The first words of a text, which are its label if it has one. Never the whole text, which must not be restated.
fn opening(text: &str) -> String {
    const MAX_CHARS: usize = 48;
    let line =
        text.lines().map(str::trim).find(|line| line.contains(char::is_alphanumeric)).unwrap_or_default();
    let room =
        if line.len() < text.trim().len() { MAX_CHARS } else { MAX_CHARS.min(line.chars().count() / 2) };
    let start: String = line.chars().take(room).collect();
    let words = start.split(|c: char| !c.is_alphanumeric() && !"_-@.".contains(c));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

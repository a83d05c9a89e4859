//! Splits a prompt's own messages into the units that are updated one by one.

use super::super::layout::{Piece, text_of};
use super::super::tree::{Instance, Item};
use crate::plan::{SectionKind, Speaker};
use crate::runtime::conversation::{Fingerprint, SentBlock};

/// A message that the prompt adds.
pub(super) struct Own<'p, 't, 'a> {
    pub instance: &'t Instance<'a>,
    pub role: Speaker,
    /// What is between its `Open` and its `Close`.
    pub pieces: &'p [Piece<'t, 'a>],
    /// Whether it comes after the conversation's history.
    pub is_tail: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Context, which a framed update replaces or withdraws.
    Block,
    /// Something that the user says. It is sent as it is, and stays said.
    Speech,
    Attachment,
}

pub(super) struct Unit<'p, 't, 'a> {
    pub kind: Kind,
    /// Which of the own messages it is in.
    pub message: usize,
    pub pieces: &'p [Piece<'t, 'a>],
    pub told: SentBlock,
}

/// Where the prompt's head ends: at its last history or, without one, after its last system message.
pub(super) fn head_length(pieces: &[Piece<'_, '_>]) -> usize {
    let after_system = || {
        let last = pieces.iter().rposition(|piece| matches!(piece, Piece::Open(_, Speaker::System)));
        let mut later = pieces.iter().enumerate().skip(last.map_or(0, |last| last + 1));
        later.find(|(_, piece)| matches!(piece, Piece::Open(..))).map_or(pieces.len(), |(index, _)| index)
    };
    pieces.iter().rposition(|piece| matches!(piece, Piece::History(_))).unwrap_or_else(after_system)
}

pub(super) fn own_messages<'p, 't, 'a>(pieces: &'p [Piece<'t, 'a>]) -> Vec<Own<'p, 't, 'a>> {
    let head = head_length(pieces);
    let own = |(index, piece): (usize, &Piece<'t, 'a>)| {
        let Piece::Open(instance, role) = piece else { return None };
        let pieces = pieces.get(index + 1..)?.split(|piece| matches!(piece, Piece::Close)).next()?;
        Some(Own { instance, role: *role, pieces, is_tail: index >= head })
    };
    pieces.iter().enumerate().filter_map(own).collect()
}

impl<'p, 't, 'a> Own<'p, 't, 'a> {
    /// A durable message records an event, so it has no state to keep up to date.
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

    pub fn units(&self, message: usize) -> Vec<Unit<'p, 't, 'a>> {
        let unit = |kind, name: &str, pieces: &'p [Piece<'t, 'a>]| {
            let text = text_of(pieces);
            let opening = (kind == Kind::Block).then(|| opening(&text));
            let media: Vec<_> =
                pieces.iter().filter_map(Piece::media).filter(|_| kind != Kind::Block).collect();
            let fingerprint = Fingerprint::of(&(text, media));
            Unit {
                kind,
                message,
                pieces,
                told: SentBlock { role: self.role, name: name.to_owned(), fingerprint, opening },
            }
        };
        if self.is_event() {
            return Vec::new();
        }
        if self.is_speech() {
            return vec![unit(Kind::Speech, &self.instance.section.name, self.pieces)];
        }
        let mut starts = vec![self.instance];
        if self.instance.section.frame.is_none() {
            add_starts(&self.instance.items, &mut starts);
        }
        // Instances are numbered in the order of the prompt, each before those inside it.
        let mut runs: Vec<(&Instance<'_>, usize, usize)> = Vec::new();
        for (index, piece) in
            self.pieces.iter().enumerate().filter(|(_, piece)| matches!(piece, Piece::Text(..)))
        {
            let Some(id) = piece.instance().map(|instance| instance.id) else { continue };
            let Some(start) = starts.get(starts.partition_point(|start| start.id <= id).saturating_sub(1))
            else {
                continue;
            };
            match runs.last_mut() {
                Some((owner, _, last)) if owner.id == start.id => *last = index,
                _ => runs.push((start, index, index)),
            }
        }
        let blocks = runs.into_iter().filter_map(|(owner, first, last)| {
            Some(unit(Kind::Block, &owner.section.name, self.pieces.get(first..=last)?))
        });
        let media = self.pieces.iter().filter(|piece| piece.media().is_some());
        blocks
            .chain(media.map(|piece| unit(Kind::Attachment, "attachment", std::slice::from_ref(piece))))
            .collect()
    }
}

/// A frame must go with all that it covers, and a list is replaced whole. Other groups are looked into.
fn add_starts<'t, 'a>(items: &'t [Item<'a>], starts: &mut Vec<&'t Instance<'a>>) {
    for item in items {
        let Item::Section(instance) = item else { continue };
        if starts.last().is_none_or(|last| last.node != instance.node) {
            starts.push(instance);
        }
        let section = instance.section;
        if section.frame.is_none() && section.each.is_none() && section.update.is_none() {
            add_starts(&instance.items, starts);
        }
    }
}

/// The first words of a text, which are its label if it has one. Never all of it: it is to be named, not restated.
fn opening(text: &str) -> String {
    const MOST_CHARS: usize = 48;
    let line =
        text.lines().map(str::trim).find(|line| line.contains(char::is_alphanumeric)).unwrap_or_default();
    let room =
        if line.len() < text.trim().len() { MOST_CHARS } else { MOST_CHARS.min(line.chars().count() / 2) };
    let start: String = line.chars().take(room).collect();
    let words = start.split(|c: char| !c.is_alphanumeric() && !"_-@.".contains(c));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

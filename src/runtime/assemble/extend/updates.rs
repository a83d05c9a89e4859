//! Compares the blocks that the model has been sent with the current blocks, and writes the difference as updates.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::super::layout::{LayoutPiece, TextProducer};
use super::super::print::RenderedText;
use super::units::{UnitKind, UpdateUnit};
use crate::runtime::conversation::{BlockUpdate, Change, SentBlock};
use crate::runtime::error::Error;
use crate::runtime::guard::{Guard, TextEnd, UPDATE_TAG, ValueEncoding};

pub(super) struct PendingUpdate<'u, 't, 'a> {
    pub sent: &'u SentBlock,
    pub change: Change,
    pub kind: UnitKind,
    /// The index of the block's message among the prompt's own, or `None` for a withdrawal.
    pub message: Option<usize>,
    pub pieces: &'u [LayoutPiece<'t, 'a>],
}

/// The updates that turn `before` into `now`. Withdrawals come first, so that none seems to take back a new text.
pub(super) fn between<'u, 't, 'a>(
    before: &'u [SentBlock],
    now: &'u [UpdateUnit<'_, 't, 'a>],
) -> Vec<PendingUpdate<'u, 't, 'a>> {
    let name = |sent: &'u SentBlock| (sent.role, sent.name.as_str());
    let identity = |sent: &'u SentBlock| (name(sent), &sent.fingerprint);
    let mut unmatched = HashMap::<_, usize>::new();
    let mut uses = HashMap::<_, (usize, usize)>::new();
    // Speech and attachments neither replace a block of the same name nor are replaced by one.
    let weight = |sent: &SentBlock| if sent.opening.is_some() { 1 } else { 2 };
    for sent in before {
        *unmatched.entry(identity(sent)).or_default() += 1;
        uses.entry(name(sent)).or_default().0 += weight(sent);
    }
    now.iter().for_each(|unit| uses.entry(name(&unit.sent)).or_default().1 += weight(&unit.sent));
    let mut take =
        |sent| unmatched.get_mut(&identity(sent)).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
    // Where a name has several uses, an update could not say which of them it replaces.
    let is_sole = |sent| uses.get(&name(sent)) == Some(&(1, 1));

    let are_unchanged: Vec<_> = now.iter().map(|unit| take(&unit.sent)).collect();
    let gone: Vec<_> =
        before.iter().filter(|sent| take(sent) && sent.opening.is_some() && !is_sole(sent)).collect();
    // A notice takes back every use of its block that starts with those words, so any that still holds is restated.
    let noticed: HashSet<_> = gone.iter().map(|sent| (name(sent), &sent.opening)).collect();
    let changed = now.iter().zip(are_unchanged).filter_map(|(unit, is_unchanged)| {
        (!is_unchanged || noticed.contains(&(name(&unit.sent), &unit.sent.opening))).then_some(unit)
    });
    let withdrawn = |sent| PendingUpdate {
        sent,
        change: Change::Withdrawn,
        kind: UnitKind::Block,
        message: None,
        pieces: &[],
    };
    let to_update = |unit: &'u UpdateUnit<'_, 't, 'a>| PendingUpdate {
        sent: &unit.sent,
        change: if is_sole(&unit.sent) { Change::Replaced } else { Change::Added },
        kind: unit.kind,
        message: Some(unit.message),
        pieces: unit.pieces,
    };
    gone.into_iter().map(withdrawn).chain(changed.map(to_update)).collect()
}

impl<'u, 'a> PendingUpdate<'u, 'u, 'a> {
    pub fn report(&self) -> Option<BlockUpdate> {
        (self.kind == UnitKind::Block)
            .then(|| BlockUpdate { name: self.sent.name.clone(), change: self.change })
    }

    /// Adds the update to the pieces of a message.
    pub fn write(&self, guard: &Guard, out: &mut Vec<LayoutPiece<'u, 'a>>) -> Result<(), Error> {
        if self.kind == UnitKind::Attachment {
            out.extend_from_slice(self.pieces);
            return Ok(());
        }
        if matches!(out.last(), Some(LayoutPiece::Text(..))) {
            out.push(LayoutPiece::Separator("\n\n"));
        }
        let name = self.sent.name.as_str();
        let status = match self.change {
            Change::Added => "new",
            Change::Replaced => "replaces its earlier text",
            Change::Withdrawn => "withdrawn",
        };
        let mut open =
            RenderedText::trusted(&format!("<{UPDATE_TAG} block=\"{name}\" status=\"{status}\">\n"));
        if self.change == Change::Withdrawn {
            open.text.push_trusted("The earlier text that starts with \"");
            open.text.push_value(self.sent.opening.as_deref().unwrap_or_default(), ValueEncoding::Text);
            open.text.push_trusted("\" no longer applies.");
            guard.neutralise(&mut open.text, TextEnd::Line)?;
        }
        let wrapper = |rendered| LayoutPiece::Text(Cow::Owned(rendered), TextProducer::Update(name));
        out.push(wrapper(open));
        out.extend(self.pieces.iter().filter(|piece| piece.text().is_some()).cloned());
        out.push(wrapper(RenderedText::trusted(&format!("\n</{UPDATE_TAG}>"))));
        Ok(())
    }
}

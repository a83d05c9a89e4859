//! Compares what the model has been told with what holds now, and words the difference.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::super::layout::{By, Piece};
use super::super::print::Rendered;
use super::units::{Kind, Unit};
use crate::plan::Level;
use crate::runtime::conversation::{BlockUpdate, Change, SentBlock};
use crate::runtime::error::Error;
use crate::runtime::guard::{Encoding, End, Guard, TaintedText, UPDATE_TAG};

pub(super) struct Update<'u, 't, 'a> {
    pub told: &'u SentBlock,
    pub change: Change,
    pub kind: Kind,
    /// Which of the prompt's own messages it is in, unless it is withdrawn.
    pub message: Option<usize>,
    pub pieces: &'u [Piece<'t, 'a>],
}

/// Withdrawals come first, so that none can be read as taking back a new text.
pub(super) fn between<'u, 't, 'a>(
    before: &'u [SentBlock],
    now: &'u [Unit<'_, 't, 'a>],
) -> Vec<Update<'u, 't, 'a>> {
    let name = |told: &'u SentBlock| (told.role, told.name.as_str());
    let identity = |told: &'u SentBlock| (name(told), &told.fingerprint);
    let (mut unmatched, mut uses) = (HashMap::<_, usize>::new(), HashMap::<_, (usize, usize)>::new());
    // Speech and attachments neither replace a block of the same name nor are replaced by one.
    let weight = |told: &SentBlock| if told.opening.is_some() { 1 } else { 2 };
    for told in before {
        *unmatched.entry(identity(told)).or_default() += 1;
        uses.entry(name(told)).or_default().0 += weight(told);
    }
    now.iter().for_each(|unit| uses.entry(name(&unit.told)).or_default().1 += weight(&unit.told));
    let mut take =
        |told| unmatched.get_mut(&identity(told)).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
    // Where a name has several uses, an update could not say which of them it replaces.
    let is_sole = |told| uses.get(&name(told)) == Some(&(1, 1));

    let are_unchanged: Vec<_> = now.iter().map(|unit| take(&unit.told)).collect();
    let gone: Vec<_> =
        before.iter().filter(|told| take(told) && told.opening.is_some() && !is_sole(told)).collect();
    // A notice takes back every use of its block that starts with those words, so any that still holds is restated.
    let noticed: HashSet<_> = gone.iter().map(|told| (name(told), &told.opening)).collect();
    let changed = now.iter().zip(are_unchanged).filter_map(|(unit, is_unchanged)| {
        (!is_unchanged || noticed.contains(&(name(&unit.told), &unit.told.opening))).then_some(unit)
    });
    let withdrawn =
        |told| Update { told, change: Change::Withdrawn, kind: Kind::Block, message: None, pieces: &[] };
    let sent = |unit: &'u Unit<'_, 't, 'a>| Update {
        told: &unit.told,
        change: if is_sole(&unit.told) { Change::Replaced } else { Change::Added },
        kind: unit.kind,
        message: Some(unit.message),
        pieces: unit.pieces,
    };
    gone.into_iter().map(withdrawn).chain(changed.map(sent)).collect()
}

impl<'u, 'a> Update<'u, 'u, 'a> {
    pub fn report(&self) -> Option<BlockUpdate> {
        (self.kind == Kind::Block).then(|| BlockUpdate { name: self.told.name.clone(), change: self.change })
    }

    /// Adds the update to the pieces of a message.
    pub fn write(&self, guard: &Guard, out: &mut Vec<Piece<'u, 'a>>) -> Result<(), Error> {
        if self.kind == Kind::Attachment {
            out.extend_from_slice(self.pieces);
            return Ok(());
        }
        if matches!(out.last(), Some(Piece::Text(..))) {
            out.push(Piece::Separator("\n\n"));
        }
        let name = self.told.name.as_str();
        let status = match self.change {
            Change::Added => "new",
            Change::Replaced => "replaces its earlier text",
            Change::Withdrawn => "withdrawn",
        };
        let [mut open, mut close] = [TaintedText::default(), TaintedText::default()];
        open.push_trusted(&format!("<{UPDATE_TAG} block=\"{name}\" status=\"{status}\">\n"));
        if self.change == Change::Withdrawn {
            open.push_trusted("The earlier text that starts with \"");
            open.push_value(self.told.opening.as_deref().unwrap_or_default(), Encoding::Text);
            open.push_trusted("\" no longer applies.");
            guard.neutralise(&mut open, End::Line)?;
        }
        close.push_trusted(&format!("\n</{UPDATE_TAG}>"));
        let edge = |text| Piece::Text(Cow::Owned(Rendered { text, level: Level::AUTHOR }), By::Update(name));
        out.push(edge(open));
        out.extend(self.pieces.iter().filter(|piece| piece.text().is_some()).cloned());
        out.push(edge(close));
        Ok(())
    }
}

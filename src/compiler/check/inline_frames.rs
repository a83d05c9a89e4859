//! Finds the prints that a template's own tags frame: on every path, a tag is opened before them and closed after.
//!
//! This is a must-analysis, run forwards for the opening tags and backwards for the closing ones.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::Checker;
use crate::plan::{Constant, Expression, Piece, Statement, Template};
use crate::runtime::guard::{self, WrittenTag};

/// A bit for each name of a tag. A template's names past the 128th frame nothing.
type TagSet = u128;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Forward,
    Backward,
}

struct TagFlow<'t> {
    direction: Direction,
    /// For each piece, its tags in order: the name's bit, and whether it closes.
    tags: &'t [Vec<(TagSet, bool)>],
    /// For each piece, the tags that certainly surround it on this side.
    around: Vec<TagSet>,
}

impl Checker<'_> {
    /// The indexes of the framed pieces.
    pub(super) fn framed_pieces(&self, template: &Template) -> HashSet<usize> {
        let texts: Vec<_> = template
            .pieces
            .iter()
            .map(|piece| if let Piece::Text(text) = piece { Some(&**text) } else { None })
            .collect();
        // A tag that an expression may close can end anywhere.
        let literals = template.walk().filter_map(|(_, part)| match part {
            Expression::Constant(Constant::String(text)) if text.contains("</") => Some(Some(&**text)),
            _ => None,
        });
        let in_literals: HashSet<_> =
            guard::written_tags(&Vec::from_iter(literals)).into_iter().map(|tag| tag.name).collect();
        let mut names = IndexSet::new();
        let mut tags = vec![Vec::new(); texts.len()];
        let mut in_brackets: Vec<TagSet> = vec![0; texts.len()];
        for WrittenTag { name, closes, pieces } in guard::written_tags(&texts) {
            let can_frame =
                !guard::is_unprotected_tag(&self.plan.delimiters, &name) && !in_literals.contains(&name);
            let bit = TagSet::checked_shl(can_frame.into(), names.insert_full(name).0 as u32).unwrap_or(0);
            tags.get_mut(*pieces.start()).into_iter().for_each(|own| own.push((bit, closes)));
            in_brackets.get_mut(pieces).into_iter().flatten().for_each(|set| *set |= bit);
        }
        let [opened, closed] = [Direction::Forward, Direction::Backward].map(|direction| {
            let mut flow = TagFlow { direction, tags: &tags, around: vec![0; texts.len()] };
            flow.statements(&template.body, 0, 0);
            flow.around
        });
        // An attribute's value is not escaped as a frame's own is, so its tag does not frame it.
        let frames =
            opened.iter().zip(closed).zip(in_brackets).map(|((opened, closed), own)| opened & closed & !own);
        frames.enumerate().filter(|(_, frames)| *frames != 0).map(|(piece, _)| piece).collect()
    }
}

impl TagFlow<'_> {
    /// The set after `statements`, given the set before them. `at_jump` holds wherever a `break` or `continue` lands.
    fn statements(&mut self, statements: &[Statement], before: TagSet, at_jump: TagSet) -> TagSet {
        let is_forward = self.direction == Direction::Forward;
        let step = |set, statement| self.statement(statement, set, at_jump);
        if is_forward {
            statements.iter().fold(before, step)
        } else {
            statements.iter().rev().fold(before, step)
        }
    }

    fn statement(&mut self, statement: &Statement, set: TagSet, at_jump: TagSet) -> TagSet {
        match statement {
            Statement::Text(piece) => {
                let tags = self.tags.get(*piece).into_iter().flatten();
                let pass = |set: TagSet, &(bit, closes): &(TagSet, bool)| {
                    if self.ends_frame(closes) { set & !bit } else { set | bit }
                };
                if self.direction == Direction::Forward {
                    tags.fold(set, pass)
                } else {
                    tags.rev().fold(set, pass)
                }
            }
            Statement::Print(piece, _) => {
                self.around.get_mut(*piece).into_iter().for_each(|around| *around = set);
                set
            }
            Statement::If { branches, otherwise } => {
                let bodies = branches.iter().map(|branch| &branch.body).chain([otherwise]);
                bodies.fold(TagSet::MAX, |all, body| all & self.statements(body, set, at_jump))
            }
            Statement::For(for_loop) => {
                // Only a tag that no round can end is sure to hold between rounds.
                let between_rounds = set & !self.ended_in(&for_loop.body);
                self.statements(&for_loop.body, between_rounds, between_rounds);
                between_rounds & self.statements(&for_loop.otherwise, set, at_jump)
            }
            Statement::Break | Statement::Continue if self.direction == Direction::Backward => at_jump,
            Statement::Break | Statement::Continue | Statement::Set(..) => set,
        }
    }

    fn ends_frame(&self, closes: bool) -> bool {
        closes == (self.direction == Direction::Forward)
    }

    fn ended_in(&self, statements: &[Statement]) -> TagSet {
        let tags = statements.iter().flat_map(Statement::walk).filter_map(|(_, statement)| match statement {
            Statement::Text(piece) => self.tags.get(*piece),
            _ => None,
        });
        tags.flatten().filter(|(_, closes)| self.ends_frame(*closes)).fold(0, |all, (bit, _)| all | bit)
    }
}

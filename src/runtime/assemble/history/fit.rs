//! Finds the least cut of a history that fits the room that a budget leaves it.
//!
//! Old turns go first. The latest turn that called tools is the task at hand, so it is cut inside instead: it loses
//! old results, then old steps, and then the middle of its newest results. Every search starts from the deepest cut,
//! so its cost is bounded by the budget, and not by the history.

use super::super::measure::greatest;
use super::trim::{CutDepth, Trim, Trimmer};
use crate::plan::{Limit, Unit};
use crate::runtime::error::Error;

impl Trimmer<'_, '_> {
    fn last_turn(&self) -> usize {
        self.replay.outline.turns.len().saturating_sub(1)
    }

    fn newest_step(&self) -> usize {
        self.replay.outline.steps.len().saturating_sub(1)
    }

    /// Whether the newest step could go, and leave the request an end that the model can answer.
    fn is_task_over(&self) -> bool {
        let outline = &self.replay.outline;
        let later = outline.last_reply.unwrap_or(0).max(outline.turn_start(self.last_turn()));
        outline.steps.last().is_none_or(|newest| newest.messages.end <= later)
    }

    /// The cut that starts at `turn`, clears the results of all steps but the newest, and drops those before `step`.
    fn without_steps(&self, turn: usize, step: usize) -> CutDepth {
        let dropped_until = self.replay.outline.steps.get(step).map_or(0, |step| step.messages.start);
        CutDepth { turn, cleared_steps: self.newest_step(), dropped_until, ..CutDepth::default() }
    }

    /// `depth`, or the same with no step dropped, if the note on those steps would be longer than they are.
    fn lighter(&self, depth: CutDepth, unit: Unit) -> Result<CutDepth, Error> {
        if self.replay.outline.steps.is_empty() {
            return Ok(depth);
        }
        let most = self.replay.size(&self.trim(depth), unit, usize::MAX)?;
        let undropped = CutDepth { dropped_until: 0, ..depth };
        Ok(if self.fits(undropped, Limit { unit, most })? { undropped } else { depth })
    }

    fn deepest(&self, turn: usize, unit: Unit) -> Result<CutDepth, Error> {
        let mut depth = self.without_steps(turn, self.newest_step());
        depth.newest_bytes = Some(0);
        depth.clears_newest_arguments = true;
        if let Some(newest) = self.replay.outline.steps.last().filter(|_| self.is_task_over()) {
            depth.dropped_until = newest.messages.end;
        }
        self.lighter(depth, unit)
    }

    /// The smallest that the history can be made.
    pub fn smallest(&self, unit: Unit) -> Result<Trim, Error> {
        Ok(self.trim(self.deepest(self.last_turn(), unit)?))
    }

    fn fits(&self, depth: CutDepth, room: Limit) -> Result<bool, Error> {
        Ok(self.replay.size(&self.trim(depth), room.unit, room.most)? <= room.most)
    }

    /// The least cut that fits `room`, if any does. Turns before the task come back only if `restores_old_turns`.
    pub fn fit(&self, room: Limit, restores_old_turns: bool) -> Result<Option<Trim>, Error> {
        // A conversation that filled its budget would break again at its very next turn.
        let headroom = if self.replay.job.conversation.is_some() { room.most / 4 } else { 0 };
        let target = Limit { most: room.most - headroom, ..room };
        let outline = &self.replay.outline;
        let last = self.last_turn();
        let newest_turn = outline.steps.last().map(|newest| outline.turn_of(newest.messages.start));
        let task = newest_turn.map_or(last, |turn| self.task_of(turn));
        let from = |turn| CutDepth { turn, ..CutDepth::default() };
        // Turns go in multiples counted from the history's start, so the first one stays the same as the history grows.
        let in_multiples = |turn: usize, most| turn.next_multiple_of(self.replay.spec.step.max(1)).min(most);

        if self.fits(from(task), target)? {
            let most = if restores_old_turns { task } else { 0 };
            let restored = greatest(most, |count| self.fits(from(task - count), target))?.unwrap_or(0);
            return Ok(Some(self.trim(from(in_multiples(task - restored, task)))));
        }
        let mut turn = task;
        if !self.fits(self.deepest(task, room.unit)?, room)? {
            let most = if restores_old_turns { last - task } else { 0 };
            turn = last
                - greatest(most, |count| self.fits(self.deepest(last - count, room.unit)?, target))?
                    .unwrap_or(0);
        }
        if Some(turn) > newest_turn {
            let depth = from(in_multiples(turn, last));
            return Ok(self.fits(depth, room)?.then(|| self.trim(depth)));
        }
        let depth = match self.cut_old_steps(turn, target)? {
            None => self.cut_newest_step(turn, room, target)?,
            found => found,
        };
        Ok(depth.map(|depth| self.trim(depth)))
    }

    /// The least cut that fits and spares the newest step.
    fn cut_old_steps(&self, turn: usize, room: Limit) -> Result<Option<CutDepth>, Error> {
        let outline = &self.replay.outline;
        let newest = self.newest_step();
        let first = outline.steps_before(outline.turn_start(turn).max(self.summarized)).min(newest);
        let cleared = |step| CutDepth { turn, cleared_steps: step, ..CutDepth::default() };
        let dropped = |step| self.without_steps(turn, step);
        for before in [&cleared as &dyn Fn(usize) -> CutDepth, &dropped] {
            let Some(spared) = greatest(newest - first, |count| self.fits(before(newest - count), room))?
            else {
                continue;
            };
            // With no state to hold the edge in place, it moves in strides of up to half of what is spared.
            let has_strides = self.replay.job.conversation.is_none() && spared < newest - first;
            let stride = if has_strides { 1 << spared.div_ceil(2).max(1).ilog2() } else { 1 };
            let rounded = before((newest - spared).next_multiple_of(stride).min(newest));
            return Ok(Some(if stride == 1 || self.fits(rounded, room)? {
                rounded
            } else {
                before(newest - spared)
            }));
        }
        Ok(None)
    }

    /// The least cut that fits, when the old steps are not enough. No headroom is made at the cost of unread results.
    fn cut_newest_step(&self, turn: usize, room: Limit, target: Limit) -> Result<Option<CutDepth>, Error> {
        let alone = self.lighter(self.without_steps(turn, self.newest_step()), room.unit)?;
        let outline = &self.replay.outline;
        let aim = if outline.unread_step().is_some() { room } else { target };
        if self.fits(alone, aim)? {
            return Ok(Some(alone));
        }
        let most =
            outline.steps.last().map_or(0, |step| self.replay.given_bytes(step.messages.start..outline.len));
        let clipped = |clears_newest_arguments| -> Result<_, Error> {
            let depth = |bytes| CutDepth { newest_bytes: Some(bytes), clears_newest_arguments, ..alone };
            Ok(greatest(most, |bytes| self.fits(depth(bytes), aim))?.map(|bytes| (bytes, depth(bytes))))
        };
        // The call's own arguments go only if they would leave the results little.
        let depth = match (clipped(false)?, clipped(true)?) {
            (Some((with, depth)), Some((without, _))) if with >= without / 2 => depth,
            (_, Some((_, depth))) | (Some((_, depth)), None) => depth,
            (None, None) => self.deepest(turn, room.unit)?,
        };
        Ok(self.fits(depth, room)?.then_some(depth))
    }

    /// The number of messages that a new summary should stand for, so that those after it take a third of `room`.
    /// `None` if it could replace nothing more.
    pub fn summary_end(&self, room: Limit) -> Result<Option<usize>, Error> {
        let outline = &self.replay.outline;
        let latest = outline.unread_step().map_or(outline.len, |step| step.messages.start);
        let starts =
            outline.turns.iter().copied().chain(outline.steps.iter().map(|step| step.messages.start));
        let mut ends: Vec<_> =
            starts.filter(|start| (self.summarized + 1..=latest).contains(start)).collect();
        ends.sort_unstable_by(|a, b| b.cmp(a));
        let until = |place: usize| {
            let mut trimmer = self.clone();
            trimmer.summarized = ends.get(place).copied().unwrap_or(self.summarized);
            trimmer
        };
        let tail = Limit { most: room.most / 3, ..room };
        let place =
            greatest(ends.len().saturating_sub(1), |place| until(place).fits(CutDepth::default(), tail))?;
        let chosen = until(place.unwrap_or(0));
        let kept = |trimmer: &Trimmer<'_, '_>| trimmer.whole().kept().map(|range| range.len()).sum::<usize>();
        Ok((kept(&chosen) < kept(self)).then_some(chosen.summarized))
    }
}

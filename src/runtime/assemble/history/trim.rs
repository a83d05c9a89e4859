//! Decides which messages of a history are sent at a given depth of cutting, and what stands in for the others.

use std::ops::Range;

use super::HistoryReplay;
use crate::plan::Level;
use crate::runtime::conversation::{CallCuts, Clearing, Clearings, ClippedCalls, Summary};
use crate::runtime::error::Error;
use crate::runtime::guard::{TaintedText, TokenFamilies, ValueEncoding};
use crate::runtime::history::{OutlinedCall, repairs, stand_ins};
use crate::runtime::message::{Message, Part, PartKind, Role};

/// The number of the user's latest messages that outlast the steps around them. It also bounds the number of
/// messages in a row that count as opening one task.
const KEPT_SPEECH: usize = 3;
/// A message of at most this many bytes, such as "go on", states no task of its own after long work.
const BRIEF_BYTES: usize = 80;
/// The fewest steps that are long work.
const LONG_WORK_STEPS: usize = 5;

/// The part of a history that is sent.
#[derive(Clone)]
pub(in crate::runtime::assemble) struct Trim {
    pub pieces: Vec<HistoryPiece>,
    pub cuts: CallCuts,
    /// The number of messages that a summary among the pieces stands for.
    pub summarized: usize,
}

#[derive(Clone)]
pub(in crate::runtime::assemble) enum HistoryPiece {
    Messages(Range<usize>),
    /// A summary, or a note on dropped messages.
    StandIn(Box<Message>, Level),
}

/// How far a history is cut. Each field can only grow as the cuts go deeper.
#[derive(Clone, Copy, Default)]
pub(super) struct CutDepth {
    /// The first turn that is sent.
    pub turn: usize,
    /// The number of the first step whose results stay.
    pub cleared_steps: usize,
    /// The message before which only the essentials of the turns stay.
    pub dropped_until: usize,
    /// The bytes that each of the newest step's results keeps.
    pub newest_bytes: Option<usize>,
    pub clears_newest_arguments: bool,
}

/// Makes the trims of one history.
#[derive(Clone)]
pub(in crate::runtime::assemble) struct Trimmer<'r, 'a> {
    pub(super) replay: &'r HistoryReplay<'a>,
    /// The cuts that the rules have made already.
    base: CallCuts,
    /// The number of messages that a summary replaces.
    pub(super) summarized: usize,
    summary: Option<HistoryPiece>,
    /// The messages that always stay: pinned steps, and words that await an answer.
    essentials: Vec<Range<usize>>,
    /// The user's latest messages.
    speech: Vec<usize>,
}

impl Trim {
    pub fn kept(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        self.pieces.iter().filter_map(|piece| match piece {
            HistoryPiece::Messages(range) => Some(range.clone()),
            HistoryPiece::StandIn(..) => None,
        })
    }
}

/// Whether a message has words of the user's, and not only results and stored blocks.
fn is_speech(skeleton: &Message) -> bool {
    let is_own = |part: &Part| {
        !matches!(part.kind, PartKind::ToolResult(_) | PartKind::Rendered { .. } | PartKind::Block { .. })
    };
    skeleton.role == Role::User && (skeleton.content.is_empty() || skeleton.content.iter().any(is_own))
}

fn stand_in(text: String, level: Level) -> HistoryPiece {
    HistoryPiece::StandIn(Box::new(Message::new(Role::User, vec![Part::text(text)])), level)
}

impl<'r, 'a> Trimmer<'r, 'a> {
    /// `base` has the cuts that the rules allow.
    pub fn new(replay: &'r HistoryReplay<'a>, base: CallCuts) -> Self {
        let outline = &replay.outline;
        let is_spoken = |index: &usize| replay.list().skeleton(*index).is_some_and(is_speech);
        let spoken = (0..outline.len).rev().filter(is_spoken);
        // Text beside a result may be the host's own note, which must not crowd out the user's messages.
        let opening_turns = outline.turns.iter().rev().copied().filter(is_spoken).take(KEPT_SPEECH);
        let speech: Vec<_> = spoken.take(KEPT_SPEECH).chain(opening_turns).collect();
        let unanswered = speech.first().copied().filter(|last| Some(*last) > outline.last_reply);
        let pinned = outline.calls.iter().filter(|call| replay.is_pinned(call)).map(|call| call.position.0);
        let essentials = pinned.chain(unanswered).map(|index| outline.unit_of(index));
        Trimmer { replay, base, summarized: 0, summary: None, essentials: essentials.collect(), speech }
    }

    /// The same, with the history's summary in place of its first messages, if it has one.
    pub fn with_summary(self) -> Result<Self, Error> {
        let Some(Summary { end, text, trust, .. }) = self.replay.summary() else { return Ok(self) };
        let job = self.replay.job;
        let value = TaintedText::exact_value(text.clone(), ValueEncoding::Text);
        let enclosed = job.program.guard.enclose(value, "summary", TokenFamilies::of(job.model()))?;
        let text = stand_ins::summary_heading(*end, self.replay.given_bytes(0..*end)) + enclosed.as_str();
        let summary = Some(stand_in(text, job.program.plan.level_named(trust)));
        Ok(Trimmer { summarized: *end, summary, ..self })
    }

    /// The trim with no cut of the budget's.
    pub fn whole(&self) -> Trim {
        self.trim(CutDepth::default())
    }

    /// The turn that opens the task to which `turn` belongs.
    pub(super) fn task_of(&self, turn: usize) -> usize {
        let outline = &self.replay.outline;
        let steps_before = |turn| outline.steps_before(outline.turn_start(turn));
        let is_brief = |turn| self.replay.given_bytes(self.opening(outline.turn_start(turn))) <= BRIEF_BYTES;
        let mut task = self.start_of_work(turn);
        let mut earlier = task;
        while let Some(previous) = earlier.checked_sub(1).map(|previous| self.start_of_work(previous))
            && steps_before(previous) < steps_before(earlier)
            && is_brief(earlier)
        {
            earlier = previous;
            if steps_before(task) - steps_before(earlier) >= LONG_WORK_STEPS {
                task = earlier;
            }
        }
        task
    }

    /// The turn at which the work of `turn` began. A turn that got no final answer was interrupted or steered, so its
    /// work goes on in the next.
    fn start_of_work(&self, mut turn: usize) -> usize {
        let (outline, list) = (&self.replay.outline, self.replay.list());
        let mut in_a_row = 1;
        while let Some(previous) = turn.checked_sub(1) {
            let start = outline.turn_start(previous);
            let mut messages = (start..outline.turn_start(turn)).rev();
            let is_reply =
                |index: &usize| list.skeleton(*index).is_some_and(|message| message.role == Role::Assistant);
            match messages.find(|index| is_reply(index) && !repairs::is_blank(list, *index)) {
                Some(reply) if outline.step_of(reply).is_some() => in_a_row = 1,
                None if in_a_row < KEPT_SPEECH => in_a_row += 1,
                _ => break,
            }
            turn = previous;
        }
        turn
    }

    /// The messages from `start` that come before any of the model's.
    fn opening(&self, start: usize) -> Range<usize> {
        let is_over = |index: &usize| {
            let message = self.replay.list().skeleton(*index);
            message.is_none_or(|message| message.role != Role::User || message.has_tool_result())
        };
        start..(start..self.replay.len()).find(is_over).unwrap_or(self.replay.len())
    }

    /// The messages from `start` on that stay while the steps around them go.
    fn essentials_of_task(&self, start: usize) -> Vec<Range<usize>> {
        let outline = &self.replay.outline;
        let last_turn = outline.turn_start(outline.turns.len().saturating_sub(1));
        let has_thinking = |messages: &Range<usize>| {
            messages
                .clone()
                .filter_map(|index| self.replay.list().skeleton(index))
                .any(Message::has_signed_thinking)
        };
        // Claude wants the tool loop that it is in to open with the thinking that it opened with.
        let first_step = outline.steps.get(outline.steps_before(last_turn)).map(|step| step.messages.clone());
        let speech = self.speech.iter().filter(|index| **index >= start).map(|index| outline.unit_of(*index));
        let openings = [self.opening(start), self.opening(last_turn)];
        speech.chain(openings).chain(first_step.filter(has_thinking)).collect()
    }

    pub(super) fn trim(&self, depth: CutDepth) -> Trim {
        let outline = &self.replay.outline;
        let summarized_task = (self.summarized > 0).then(|| self.task_of(outline.turn_of(self.summarized)));
        let start = outline.turn_start(depth.turn.max(summarized_task.unwrap_or(0)));
        let edge = start.max(depth.dropped_until).max(self.summarized);
        let mut kept = vec![0..outline.preamble, edge..outline.len];
        kept.extend_from_slice(&self.essentials);
        // A provider's summary hides all before it, so it goes once a summary of ours stands for it.
        let compaction = outline.compaction.filter(|index| *index >= self.summarized);
        kept.extend(compaction.map(|index| outline.unit_of(index)));
        if edge > start {
            kept.append(&mut self.essentials_of_task(start));
        }
        let pieces = self.pieces(merged(kept), start);
        Trim { pieces, cuts: self.cuts(depth, edge), summarized: self.summarized }
    }

    /// The kept messages with their stand-ins. Whole turns go with no note, as a conversation may start anywhere.
    fn pieces(&self, kept: Vec<Range<usize>>, start: usize) -> Vec<HistoryPiece> {
        let outline = &self.replay.outline;
        let first = kept.iter().flat_map(Range::clone).nth(outline.preamble);
        let opens_turn = self.summary.is_none() && first.is_none_or(|first| !self.opening(first).is_empty());
        let noted_from = if opens_turn { start.max(self.summarized) } else { self.summarized };
        let ends = [0].into_iter().chain(kept.iter().map(|range| range.end));
        let gaps = ends.zip(kept.iter().map(|range| range.start).chain([outline.len]));
        let gaps: Vec<_> =
            gaps.map(|(from, to)| from.max(noted_from)..to).filter(|gap| !gap.is_empty()).collect();
        let note = (!gaps.is_empty()).then(|| self.note(&gaps));
        let place = if opens_turn && note.is_some() { self.opening(start).end } else { outline.preamble };

        let messages = |range: Range<usize>| (!range.is_empty()).then_some(HistoryPiece::Messages(range));
        let before = kept.iter().filter_map(|range| messages(range.start..range.end.min(place)));
        let after = kept.iter().filter_map(|range| messages(range.start.max(place)..range.end));
        before.chain(self.summary.clone()).chain(note).chain(after).collect()
    }

    fn note(&self, gaps: &[Range<usize>]) -> HistoryPiece {
        let outline = &self.replay.outline;
        let messages = gaps.iter().map(Range::len).sum();
        let calls =
            gaps.iter().map(|gap| outline.calls_before(gap.end) - outline.calls_before(gap.start)).sum();
        let bytes = gaps.iter().map(|gap| self.replay.given_bytes(gap.clone())).sum();
        stand_in(stand_ins::dropped_note(messages, calls, bytes), Level::AUTHOR)
    }

    /// The cuts inside calls. A call before `edge` is sent only for the sake of its step, so it loses all that it can.
    fn cuts(&self, depth: CutDepth, edge: usize) -> CallCuts {
        let outline = &self.replay.outline;
        let past_edge = outline.calls_before(edge);
        let first_whole =
            outline.steps.get(depth.cleared_steps).map_or(outline.calls.len(), |step| step.calls.start);
        let newest = outline.steps.last().map_or(0..0, |step| step.calls.clone());
        let clearing = |(number, call): (usize, &OutlinedCall)| match number {
            _ if self.replay.is_pinned(call) => Clearing::Nothing,
            _ if number < past_edge => Clearing::ResultAndArguments,
            _ if number < first_whole => {
                call.eventual_clearing(&self.replay.spec.rules).max(Clearing::Result)
            }
            _ => Clearing::Nothing,
        };
        let forced: Clearings =
            outline.calls.iter().enumerate().take(past_edge.max(first_whole)).map(clearing).collect();
        let clipped = depth.newest_bytes.map(|bytes| ClippedCalls {
            calls: newest,
            bytes,
            clears_arguments: depth.clears_newest_arguments,
        });
        CallCuts { cleared: forced, clipped, ..CallCuts::default() }.with(&self.base)
    }
}

/// The union of some ranges, as ranges that are in order and apart.
fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    ranges
}

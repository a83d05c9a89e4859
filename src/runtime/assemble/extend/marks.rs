//! Places the cache marks (cache breakpoints) of a request that extends another.

use super::super::layout::LayoutPiece;
use super::append::ExtendedRequest;
use super::units::head_length;
use crate::runtime::conversation::{MarkSeconds, PlacedMark, Transcript};
use crate::runtime::limits::CACHE_MARKS;
use crate::runtime::message::Tool;

/// The approximate number of parts that Anthropic looks back from a mark for an earlier cache entry.
const LOOK_BACK: usize = 18;

/// The lifetimes of the two marks that move with each request: after the history, and at the very end.
pub(super) fn moving_marks(pieces: &[LayoutPiece<'_, '_>]) -> (Option<u64>, Option<u64>) {
    let mut after_history = None;
    let mut at_end = None;
    let mut follows_text = false;
    for piece in pieces.iter().skip(head_length(pieces)) {
        match piece {
            LayoutPiece::Text(..) | LayoutPiece::Media(..) => follows_text = true,
            LayoutPiece::Mark(seconds) if follows_text => at_end = at_end.max(Some(*seconds)),
            LayoutPiece::Mark(seconds) => after_history = after_history.max(Some(*seconds)),
            _ => {}
        }
    }
    (after_history, at_end)
}

/// Records the marks of a conversation's first request. `placed` has the position of each.
pub(super) fn record(
    transcript: &mut Transcript,
    pieces: &[LayoutPiece<'_, '_>],
    placed: &[Option<PlacedMark>],
) {
    let head =
        pieces.iter().take(head_length(pieces)).filter(|piece| matches!(piece, LayoutPiece::Mark(_))).count();
    transcript.marks = placed.iter().take(head).flatten().copied().collect();
    transcript.last_mark = placed.iter().skip(head).flatten().last().copied();
}

impl ExtendedRequest<'_, '_, '_> {
    pub fn place_marks(&mut self, tools: &mut [Tool]) {
        let Self { transcript, writer, .. } = self;
        let (after_history, at_end) = moving_marks(&self.fresh.fitted.pieces);
        // A reload may have changed the prompt's marks, and the provider's rules must hold for the mixture.
        let longest = transcript.marks.last().map_or(MarkSeconds::MAX, |last| last.lifetime);
        let end = writer.messages.len();
        let wanted = [(self.history_end.unwrap_or(end), after_history), (end, at_end)];
        let found = wanted.into_iter().filter_map(|(end, seconds)| writer.find_mark(end, tools, seconds?));
        let moved: Vec<_> =
            found.map(|mark| PlacedMark { lifetime: mark.lifetime.min(longest), ..mark }).collect();
        self.set_marks(tools, &moved);
    }

    /// Sets the `moved` marks, and the fixed ones that there is room for.
    pub fn set_marks(&mut self, tools: &mut [Tool], moved: &[PlacedMark]) {
        let Self { transcript, writer, .. } = self;
        tools.iter_mut().for_each(|tool| tool.cache = None);
        let mut room = CACHE_MARKS;
        for mark in moved.iter().chain(transcript.marks.iter().rev()) {
            if room > 0 && writer.set_mark(tools, *mark) {
                room -= 1;
            }
        }
        if let Some((last, next)) = transcript.last_mark.zip(moved.first()) {
            let between =
                writer.messages.iter().take(next.message.unwrap_or(0) + 1).skip(last.message.unwrap_or(0));
            let parts = writer.messages.iter().flat_map(|message| &message.content);
            let marks = parts.filter(|part| part.cache.is_some()).count()
                + tools.iter().filter(|tool| tool.cache.is_some()).count();
            if marks < CACHE_MARKS && between.map(|message| message.content.len()).sum::<usize>() > LOOK_BACK
            {
                writer.set_mark(tools, PlacedMark { lifetime: next.lifetime, ..last });
            }
        }
        transcript.last_mark = moved.last().copied();
    }
}

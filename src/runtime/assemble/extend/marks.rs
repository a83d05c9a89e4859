//! Places the cache marks of a request that extends another.

use super::super::layout::Piece;
use super::super::writer::Writer;
use super::units::head_length;
use crate::runtime::conversation::{Lifetime, Mark, Transcript};
use crate::runtime::limits::CACHE_MARKS;
use crate::runtime::message::Tool;

/// Anthropic looks about this many parts back from a mark for an earlier one's entry.
const LOOK_BACK: usize = 18;

/// The marks that the prompt has after its head, which move to the end with each request.
#[derive(Default)]
pub(super) struct Moving {
    pub after_history: Option<u64>,
    pub at_end: Option<u64>,
}

impl Moving {
    pub fn of(pieces: &[Piece<'_, '_>]) -> Moving {
        let (mut moving, mut follows_text) = (Moving::default(), false);
        for piece in pieces.iter().skip(head_length(pieces)) {
            match piece {
                Piece::Text(..) | Piece::Media(..) => follows_text = true,
                Piece::Mark(seconds) => {
                    let longest = if follows_text { &mut moving.at_end } else { &mut moving.after_history };
                    *longest = (*longest).max(Some(*seconds));
                }
                _ => {}
            }
        }
        moving
    }
}

/// Keeps the marks of a first request's head. `placed` has where each of its marks fell.
pub(super) fn record(transcript: &mut Transcript, pieces: &[Piece<'_, '_>], placed: &[Option<Mark>]) {
    let head =
        pieces.iter().take(head_length(pieces)).filter(|piece| matches!(piece, Piece::Mark(_))).count();
    transcript.marks = placed.iter().take(head).flatten().copied().collect();
    transcript.last_mark = placed.iter().skip(head).flatten().last().copied();
}

pub(super) fn place(
    transcript: &mut Transcript,
    moving: &Moving,
    history_end: Option<usize>,
    writer: &mut Writer,
    tools: &mut [Tool],
) {
    // A reload may have changed the prompt's marks, and the provider's rules must hold for the mixture.
    let longest = transcript.marks.last().map_or(Lifetime::MAX, |last| last.lifetime);
    let wanted = [
        (history_end.unwrap_or(writer.messages.len()), moving.after_history),
        (writer.messages.len(), moving.at_end),
    ];
    let found = wanted.into_iter().filter_map(|(end, seconds)| writer.find_mark(end, tools, seconds?));
    let moved: Vec<_> = found.map(|mark| Mark { lifetime: mark.lifetime.min(longest), ..mark }).collect();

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
        if marks < CACHE_MARKS && between.map(|message| message.content.len()).sum::<usize>() > LOOK_BACK {
            writer.set_mark(tools, Mark { lifetime: next.lifetime, ..last });
        }
    }
    transcript.last_mark = moved.last().copied();
}

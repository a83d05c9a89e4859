//! Makes messages of a run of pieces, and places the cache marks.

use std::collections::HashSet;

use super::Job;
use super::budget::Fitted;
use super::history::Prepared;
use super::layout::Piece;
use super::print::too_large;
use super::tally::Tally;
use super::tree::{Instance, Item, visit};
use crate::assembly::{Assembly, BlockStatus};
use crate::error::{Error, ErrorKind};
use crate::limits::PROMPT_BYTES;
use crate::message::{Counted, Form, Message, Part, PartKind, Role};
use crate::plan::{Level, Speaker, Unit};
use crate::target;
use crate::time::{format_lifetime, parse_duration};

fn role_of(speaker: Speaker) -> Role {
    match speaker {
        Speaker::System => Role::System,
        Speaker::User => Role::User,
        Speaker::Assistant => Role::Assistant,
    }
}

/// Gathers text and media into messages.
#[derive(Default)]
struct Writer {
    messages: Vec<Message>,
    /// Whether more text goes into the last part.
    in_text: bool,
}

impl Writer {
    fn write(&mut self, piece: &Piece<'_, '_>) {
        let in_text = std::mem::replace(&mut self.in_text, false);
        let parts = self.messages.last_mut().map(|message| &mut message.content);
        match (piece, piece.text(), parts) {
            (Piece::Open { role, .. }, ..) => self.messages.push(Message::new(role_of(*role), Vec::new())),
            (Piece::Media(media, _), _, Some(parts)) => {
                parts.push(Part::new(PartKind::Media((*media).clone())))
            }
            (Piece::Fate(..), ..) | (_, Some(""), _) => self.in_text = in_text,
            (_, Some(more), Some(parts)) => {
                match parts.last_mut().filter(|_| in_text) {
                    Some(Part { kind: PartKind::Text { text }, .. }) => text.push_str(more),
                    _ => parts.push(Part::text(more.to_owned())),
                }
                self.in_text = true;
            }
            _ => {}
        }
    }
}

/// The messages that the prompt adds itself.
pub(super) fn own_messages(pieces: &[Piece<'_, '_>]) -> Vec<Message> {
    let mut writer = Writer::default();
    pieces.iter().for_each(|piece| writer.write(piece));
    writer.messages
}

pub(super) fn build<'a>(
    job: Job<'a>,
    fitted: Fitted<'_, 'a>,
    mut tally: Tally<'a>,
) -> Result<Assembly, Error> {
    let (mut writer, mut assembly, mut lowest) = (Writer::default(), Assembly::default(), Level::AUTHOR);
    let mut cut = HashSet::new();
    for (index, piece) in fitted.pieces.iter().enumerate() {
        match piece {
            Piece::Open { role, durable } => {
                check_place(&writer.messages, *role)?;
                if *durable {
                    assembly
                        .durable
                        .push(durable_message(*role, fitted.pieces.get(index + 1..).unwrap_or_default()));
                }
            }
            Piece::Text(rendered, _) => lowest = lowest.max(rendered.level),
            Piece::Media(_, level) => lowest = lowest.max(*level),
            Piece::Tool(tool, level) => {
                lowest = lowest.max(*level);
                assembly.tools.push((*tool).clone());
            }
            Piece::History(replay) => {
                for prepared in replay.kept(fitted.dropped_turns(replay)) {
                    let Prepared { message, level, warnings, .. } = prepared?;
                    lowest = lowest.max(*level);
                    warnings.iter().for_each(|warning| tally.warn(warning.clone()));
                    writer.messages.extend(message.clone());
                }
            }
            Piece::Mark(seconds) => mark(&mut writer.messages, &mut assembly, *seconds),
            Piece::Fate(instance, status, bytes) => {
                tally.add(instance.section, *status, *bytes);
                if !matches!(status, BlockStatus::Shown | BlockStatus::Empty) {
                    cut.insert(instance.id);
                } else if !instance.receipts.is_empty() && is_whole(instance, &cut) {
                    let receipts = assembly.receipts.entry(instance.section.name.clone()).or_default();
                    receipts.extend(instance.receipts.iter().cloned());
                }
            }
            Piece::Separator(_) | Piece::Close => {}
        }
        writer.write(piece);
    }
    assembly.messages = writer.messages;
    assembly.budget = fitted.report;
    check_whole(&mut assembly)?;
    assembly.trust = job.program.plan.level_name(lowest).to_owned();
    (assembly.blocks, assembly.warnings) = (tally.reports(), tally.warnings);
    Ok(assembly)
}

/// The fates of an instance's items come before its own, so `cut` has them all.
fn is_whole(instance: &Instance<'_>, cut: &HashSet<usize>) -> bool {
    let mut is_whole = true;
    visit(&instance.items, &mut |item| {
        is_whole &= !matches!(item, Item::Section(inner) if cut.contains(&inner.id))
    });
    is_whole
}

fn check_place(before: &[Message], role: Speaker) -> Result<(), Error> {
    let follows_call = before
        .last()
        .is_some_and(|last| last.has_tool_call() || last.has_tool_result() || last.role == Role::Assistant);
    if follows_call && target::ends_with_open_call(before) {
        let role = role_of(role).name();
        let message = format!(
            "the history ends with a tool call that has no result, so a `{role}` message cannot follow it"
        );
        return Err(Error::new(ErrorKind::Data, message));
    }
    Ok(())
}

fn check_whole(assembly: &mut Assembly) -> Result<(), Error> {
    let (mut bytes, mut has_media) = (0, false);
    for message in &assembly.messages {
        message.for_each_counted(&mut |counted| match counted {
            Counted::Text(text) => bytes += text.len(),
            Counted::Media(_) => has_media = true,
        });
    }
    if let Some(budget) = assembly.budget.as_mut().filter(|budget| budget.unit == Unit::Tokens.name()) {
        budget.estimated |= has_media;
    }
    let mut names = HashSet::new();
    match assembly.tools.iter().find(|tool| !names.insert(&tool.name)) {
        Some(tool) => Err(Error::new(ErrorKind::Data, format!("two tools are named `{}`", tool.name))),
        None if bytes > PROMPT_BYTES => Err(too_large()),
        None => Ok(()),
    }
}

/// Marks the last thing that can take a mark. Marks that meet become the longer one.
fn mark(messages: &mut [Message], assembly: &mut Assembly, seconds: u64) {
    let part = messages.iter_mut().flat_map(|message| &mut message.content).rfind(|part| part.takes_mark());
    let Some(cache) =
        part.map(|part| &mut part.cache).or(assembly.tools.last_mut().map(|tool| &mut tool.cache))
    else {
        return;
    };
    if cache
        .as_deref()
        .and_then(parse_duration)
        .is_none_or(|earlier| earlier.as_secs().unsigned_abs() < seconds)
    {
        *cache = Some(format_lifetime(seconds));
    }
}

/// One part for each block, such that a replay gives the parts that were sent. Marks are not stored.
fn durable_message(role: Speaker, pieces: &[Piece<'_, '_>]) -> Message {
    // Frames and separators go with the block after them, unless the text ends first.
    let (mut parts, mut loose, mut form) = (Vec::<Part>::new(), String::new(), Form::Any);
    for piece in pieces {
        loose.push_str(piece.text().unwrap_or_default());
        if let Piece::Media(..) | Piece::Mark(_) | Piece::Close = piece
            && let Some(Part { kind: PartKind::Rendered { text, .. }, .. }) = parts.last_mut()
        {
            text.push_str(&std::mem::take(&mut loose));
            form = if matches!(piece, Piece::Mark(_)) { Form::Apart } else { Form::Any };
        }
        match piece {
            Piece::Text(_, Some(section)) => {
                let (name, text) = (section.name.clone(), std::mem::take(&mut loose));
                let mut part = Part::new(PartKind::Rendered { name, text });
                part.native.form = std::mem::take(&mut form);
                parts.push(part);
            }
            Piece::Media(media, _) => parts.push(Part::new(PartKind::Media((*media).clone()))),
            Piece::Close => break,
            _ => {}
        }
    }
    Message::new(role_of(role), parts)
}

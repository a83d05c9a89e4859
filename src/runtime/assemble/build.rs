//! Makes messages of a run of pieces, and places the cache marks.

use std::collections::HashSet;

use super::AssemblyJob;
use super::block_reports::BlockReports;
use super::budget::Fitted;
use super::history::Prepared;
use super::layout::{By, Piece};
use super::outline::{Origin, Outline, Reason};
use super::print::too_large;
use super::tree::Instance;
use super::writer::Writer;
use crate::plan::{Level, SectionKind, Speaker, Unit};
use crate::runtime::assembly::Assembly;
use crate::runtime::block_status::BlockStatus;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::limits::{HISTORY_ITEMS, PROMPT_BYTES};
use crate::runtime::message::{Form, Message, Part, PartKind, Role, TokenCountable};
use crate::runtime::providers;

pub(super) fn build<'a>(
    job: AssemblyJob<'a>,
    fitted: &Fitted<'_, 'a>,
    mut block_reports: BlockReports<'a>,
) -> Result<(Assembly, Outline), Error> {
    let (mut writer, mut assembly, mut lowest) = (Writer::default(), Assembly::default(), Level::AUTHOR);
    let mut stored = Vec::new();
    let mut history_items = 0;
    writer.spans.reserve(fitted.pieces.iter().filter_map(Piece::text).count());
    for (index, piece) in fitted.pieces.iter().enumerate() {
        match piece {
            Piece::Open(instance, role) => {
                check_place(&writer.messages, *role)?;
                if matches!(instance.section.kind, SectionKind::Message { durable: true, .. }) {
                    let pieces = fitted.pieces.get(index + 1..).unwrap_or_default();
                    assembly.durable.push(durable_message(*role, pieces));
                }
            }
            Piece::Tool(tool, level) => {
                lowest = lowest.max(*level);
                assembly.tools.push((*tool).clone());
            }
            Piece::History(replay) => {
                history_items += replay.kept_items(fitted.dropped_turns(replay));
                if history_items > HISTORY_ITEMS {
                    let message = format!(
                        "`{}` would send more than the limit of {HISTORY_ITEMS} messages and parts; give it a `priority`, and the prompt a `budget`",
                        replay.name
                    );
                    return Err(Error::new(ErrorKind::Budget, message));
                }
                for prepared in replay.kept(fitted.dropped_turns(replay)) {
                    let Prepared { index, message, level, warnings, shown, asides, .. } = prepared?;
                    stored.extend_from_slice(shown);
                    block_reports.asides.extend_from_slice(asides);
                    warnings.iter().for_each(|warning| block_reports.warn(warning.clone()));
                    if let Some(message) = message {
                        let origin = Origin::History { node: replay.node, index: *index };
                        writer.message(message.clone(), origin, *level);
                    }
                }
            }
            Piece::Mark(seconds) => writer.mark(&mut assembly.tools, *seconds),
            Piece::Fate(instance, status, bytes) => {
                if status.is_cut() {
                    block_reports.blame(instance.node, why_cut(instance, fitted));
                }
                let receipts = match instance.held.filter(|_| !status.is_cut()) {
                    Some(held) => block_reports.add_held(held),
                    None => {
                        block_reports.add(instance.section, *status, *bytes);
                        let receipts = instance.receipts().iter().filter(|_| fitted.is_whole(instance));
                        receipts.map(|receipt| (instance.section.name.as_str(), receipt.clone())).collect()
                    }
                };
                for (name, receipt) in receipts {
                    assembly.receipts.entry(name.to_owned()).or_default().push(receipt);
                }
            }
            Piece::Text(..) | Piece::Media(..) | Piece::Separator(_) | Piece::Close => {}
        }
        writer.write(piece);
        if matches!(piece, Piece::Open(..) | Piece::Mark(_)) {
            writer.expect(fitted.pieces.get(index + 1..).unwrap_or_default());
        }
    }
    let lowest = lowest.max(writer.lowest());
    assembly.messages = writer.messages;
    assembly.budget = fitted.report.clone();
    check_whole(&mut assembly)?;
    assembly.trust = job.program.plan.level_name(lowest).to_owned();
    (assembly.blocks, assembly.warnings) = (block_reports.reports(), block_reports.warnings);
    Ok((
        assembly,
        Outline {
            spans: writer.spans,
            reasons: block_reports.reasons.into_iter().collect(),
            marks: writer.marks,
            stored,
            asides: block_reports.asides,
        },
    ))
}

fn why_cut(instance: &Instance<'_>, fitted: &Fitted<'_, '_>) -> Reason {
    let first_form = instance.forms().first().map(|form| form.status);
    let is_whole_alone = instance.section.limits.is_empty() || first_form == Some(BlockStatus::Shown);
    match (fitted.has_cut(instance), is_whole_alone) {
        (true, _) => Reason::Budget,
        (false, false) => Reason::Size,
        (false, true) => Reason::Inside,
    }
}

fn check_place(before: &[Message], role: Speaker) -> Result<(), Error> {
    let follows_call = before
        .last()
        .is_some_and(|last| last.has_tool_call() || last.has_tool_result() || last.role == Role::Assistant);
    if follows_call && providers::ends_with_open_call(before) {
        let role = Role::from(role).name();
        let message = format!(
            "the history ends with a tool call that has no result, so a `{role}` message cannot follow it"
        );
        return Err(Error::new(ErrorKind::Data, message));
    }
    Ok(())
}

pub(super) fn check_whole(assembly: &mut Assembly) -> Result<(), Error> {
    let (mut bytes, mut has_media) = (0, false);
    for message in &assembly.messages {
        message.for_each_counted(&mut |counted| match counted {
            TokenCountable::Text(text) => bytes += text.len(),
            TokenCountable::Media(_) => has_media = true,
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
            Piece::Text(_, By::Body(instance)) => {
                let name = instance.held.and_then(|held| held.first_block.as_ref());
                let name = name.unwrap_or(&instance.section.name).clone();
                let text = std::mem::take(&mut loose);
                let mut part = Part::new(PartKind::Rendered { name, text });
                part.native.form = std::mem::take(&mut form);
                parts.push(part);
            }
            Piece::Media(media, _) => parts.push(Part::new(PartKind::Media((*media).clone()))),
            Piece::Close => break,
            _ => {}
        }
    }
    Message::new(role.into(), parts)
}

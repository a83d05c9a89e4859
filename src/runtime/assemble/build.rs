//! Builds the messages from the laid-out pieces, and places the cache marks.

use std::collections::HashSet;

use super::AssemblyJob;
use super::block_reports::BlockReports;
use super::budget::FittedPrompt;
use super::history::PreparedMessage;
use super::layout::{LayoutPiece, TextProducer};
use super::origins::{OriginMap, SpanOrigin, StatusReason};
use super::print::too_large;
use super::tree::SectionInstance;
use super::writer::MessageWriter;
use crate::plan::{Level, SectionKind, Speaker, Unit};
use crate::runtime::assembly::Assembly;
use crate::runtime::block_status::BlockStatus;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::limits::{HISTORY_ITEMS, PROMPT_BYTES};
use crate::runtime::message::{ContentForm, Message, Part, PartKind, Role, TokenCountable};
use crate::runtime::providers;

pub(super) fn build<'a>(
    job: AssemblyJob<'a>,
    fitted: &FittedPrompt<'_, 'a>,
    mut block_reports: BlockReports<'a>,
) -> Result<(Assembly, OriginMap), Error> {
    let mut writer = MessageWriter::default();
    let mut assembly = Assembly::default();
    let mut lowest = Level::AUTHOR;
    let mut stored = Vec::new();
    let mut history_items = 0;
    writer.spans.reserve(fitted.pieces.iter().filter_map(LayoutPiece::text).count());
    let mut pieces = fitted.pieces.iter();
    while let Some(piece) = pieces.next() {
        match piece {
            LayoutPiece::Open(instance, role) => {
                check_no_open_call(&writer.messages, *role)?;
                if matches!(instance.section.kind, SectionKind::Message { durable: true, .. }) {
                    assembly.durable.push(durable_message(*role, pieces.as_slice()));
                }
            }
            LayoutPiece::Tool(tool, level) => {
                lowest = lowest.max(*level);
                assembly.tools.push((*tool).clone());
            }
            LayoutPiece::History(replay) => {
                history_items += replay.kept_items(fitted.dropped_turns(replay));
                if history_items > HISTORY_ITEMS {
                    let message = format!(
                        "`{}` would send more than the limit of {HISTORY_ITEMS} messages and parts; give it a `priority`, and the prompt a `budget`",
                        replay.name
                    );
                    return Err(Error::new(ErrorKind::Budget, message));
                }
                for prepared in replay.kept(fitted.dropped_turns(replay)) {
                    let PreparedMessage { index, message, level, warnings, shown, detached, .. } = prepared?;
                    stored.extend_from_slice(shown);
                    block_reports.detached.extend_from_slice(detached);
                    warnings.iter().for_each(|warning| block_reports.warn(warning.clone()));
                    if let Some(message) = message {
                        let origin = SpanOrigin::History { node: replay.node, index: *index };
                        writer.message(message.clone(), origin, *level);
                    }
                }
            }
            LayoutPiece::Mark(seconds) => writer.mark(&mut assembly.tools, *seconds),
            LayoutPiece::Status(instance, status, bytes) => {
                if status.is_cut() {
                    block_reports.set_reason(instance.node, cut_reason(instance, fitted));
                }
                let receipts = match instance.frozen.filter(|_| !status.is_cut()) {
                    Some(frozen) => block_reports.add_frozen(frozen),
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
            LayoutPiece::Text(..)
            | LayoutPiece::Media(..)
            | LayoutPiece::Separator(_)
            | LayoutPiece::Close => {}
        }
        writer.write(piece);
        if matches!(piece, LayoutPiece::Open(..) | LayoutPiece::Mark(_)) {
            writer.reserve_text(pieces.as_slice());
        }
    }
    let lowest = lowest.max(writer.lowest_level());
    assembly.messages = writer.messages;
    assembly.budget = fitted.report.clone();
    check_totals(&mut assembly)?;
    assembly.trust = job.program.plan.level_name(lowest).to_owned();
    assembly.blocks = block_reports.reports();
    assembly.warnings = block_reports.warnings;
    let reasons = block_reports.reasons.into_iter().collect();
    let detached = block_reports.detached;
    Ok((assembly, OriginMap { spans: writer.spans, reasons, marks: writer.marks, stored, detached }))
}

fn cut_reason(instance: &SectionInstance<'_>, fitted: &FittedPrompt<'_, '_>) -> StatusReason {
    let first_form = instance.forms().first().map(|form| form.status);
    let is_whole_alone = instance.section.limits.is_empty() || first_form == Some(BlockStatus::Shown);
    match (fitted.has_cut(instance), is_whole_alone) {
        (true, _) => StatusReason::Budget,
        (false, false) => StatusReason::Size,
        (false, true) => StatusReason::Inside,
    }
}

fn check_no_open_call(before: &[Message], role: Speaker) -> Result<(), Error> {
    if providers::ends_with_open_call(before) {
        return Err(Error::data(format!(
            "the history ends with a tool call that has no result, so a `{}` message cannot follow it",
            Role::from(role).name()
        )));
    }
    Ok(())
}

pub(super) fn check_totals(assembly: &mut Assembly) -> Result<(), Error> {
    let mut bytes = 0;
    let mut has_media = false;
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
        Some(tool) => Err(Error::data(format!("two tools are named `{}`", tool.name))),
        None if bytes > PROMPT_BYTES => Err(too_large()),
        None => Ok(()),
    }
}

/// A durable message as stored: a part per block, so that a replay gives what was sent, and no cache marks.
fn durable_message(role: Speaker, pieces: &[LayoutPiece<'_, '_>]) -> Message {
    // Frames and separators go with the block after them, unless the text ends first.
    let mut parts = Vec::<Part>::new();
    let mut pending = String::new();
    let mut form = ContentForm::Any;
    for piece in pieces {
        pending.push_str(piece.text().unwrap_or_default());
        if let LayoutPiece::Media(..) | LayoutPiece::Mark(_) | LayoutPiece::Close = piece
            && let Some(Part { kind: PartKind::Rendered { text, .. }, .. }) = parts.last_mut()
        {
            text.push_str(&std::mem::take(&mut pending));
            form = if matches!(piece, LayoutPiece::Mark(_)) { ContentForm::Apart } else { ContentForm::Any };
        }
        match piece {
            LayoutPiece::Text(_, TextProducer::Body(instance)) => {
                let name = instance.frozen.and_then(|frozen| frozen.first_block.as_ref());
                let name = name.unwrap_or(&instance.section.name).clone();
                let text = std::mem::take(&mut pending);
                parts.push(Part::new(PartKind::Rendered { name, text }).with_form(std::mem::take(&mut form)));
            }
            LayoutPiece::Media(media, _) => parts.push(Part::new(PartKind::Media((*media).clone()))),
            LayoutPiece::Close => break,
            _ => {}
        }
    }
    Message::new(role.into(), parts)
}

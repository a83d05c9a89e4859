//! Builds an assembly from the laid-out pieces: first all that does not depend on its histories, then its messages.

use std::collections::HashSet;

use super::AssemblyJob;
use super::block_reports::BlockReports;
use super::budget::FittedPrompt;
use super::history::{HistoryPiece, HistoryReplay, SentHistory, Trim};
use super::layout::{LayoutPiece, TextProducer};
use super::origins::{OriginMap, SpanOrigin, StatusReason};
use super::print::too_large;
use super::tree::SectionInstance;
use super::writer::MessageWriter;
use crate::plan::{Level, SectionKind, Speaker, Unit};
use crate::runtime::assembly::Assembly;
use crate::runtime::block_status::BlockStatus;
use crate::runtime::edits::{Edit, EditKind};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::history::GivenHistories;
use crate::runtime::limits::{HISTORY_ITEMS, PROMPT_BYTES};
use crate::runtime::message::{ContentForm, Message, Part, PartKind, Role, TokenCountable, Tool};

/// An assembly under construction.
#[derive(Default)]
pub(super) struct Draft {
    pub assembly: Assembly,
    pub origins: OriginMap,
    /// The warnings of cuts that are not among the edits, which a conversation gives only once.
    pub cut_warnings: Vec<String>,
    /// The lowest trust level in the tools and in the prompt's own messages.
    pub level: Level,
    /// The last history's [`SentHistory::earlier_edge`].
    pub earlier_edge: Option<usize>,
}

impl Draft {
    /// A draft with everything but its messages.
    pub fn new<'a>(fitted: &FittedPrompt<'_, 'a>, mut block_reports: BlockReports<'a>) -> Draft {
        let mut assembly = Assembly::default();
        let mut lowest = Level::AUTHOR;
        let mut pieces = fitted.pieces.iter();
        while let Some(piece) = pieces.next() {
            match piece {
                LayoutPiece::Open(instance, role)
                    if matches!(instance.section.kind, SectionKind::Message { durable: true, .. }) =>
                {
                    assembly.durable.push(durable_message(*role, pieces.as_slice()));
                }
                LayoutPiece::Tool(tool, level) => {
                    lowest = lowest.max(*level);
                    assembly.tools.push((*tool).clone());
                }
                LayoutPiece::Text(rendered, TextProducer::Body(instance) | TextProducer::Frame(instance)) => {
                    lowest = lowest.max(rendered.level);
                    block_reports.add_guard_edits(&instance.section.name, rendered.text.counts);
                }
                LayoutPiece::Status(instance, status, bytes) => {
                    if status.is_cut() {
                        block_reports.set_reason(instance.node, cut_reason(instance, fitted));
                    }
                    let receipts = match instance.frozen.filter(|_| !status.is_cut()) {
                        Some(frozen) => block_reports.add_frozen(frozen),
                        None => {
                            block_reports.add(instance.section, *status, *bytes);
                            let receipts = instance.receipts().iter().filter(|_| fitted.is_whole(instance));
                            receipts
                                .map(|receipt| (instance.section.name.as_str(), receipt.clone()))
                                .collect()
                        }
                    };
                    for (name, receipt) in receipts {
                        assembly.receipts.entry(name.to_owned()).or_default().push(receipt);
                    }
                }
                _ => {}
            }
        }
        assembly.blocks = block_reports.reports();
        assembly.edits = block_reports.take_edits();
        assembly.warnings = block_reports.warnings;
        let cut = assembly.blocks.iter().filter(|block| block.status.is_cut());
        let of_blocks = cut.map(|block| format!("`{}` was {} to fit", block.name, block.status.name()));
        let cut_warnings = block_reports.cut_warnings.into_iter().chain(of_blocks).collect();
        let reasons = block_reports.reasons.into_iter().collect();
        let origins = OriginMap { reasons, detached: block_reports.detached, ..OriginMap::default() };
        Draft { assembly, origins, cut_warnings, level: lowest, earlier_edge: None }
    }

    /// Writes the prompt's messages as they stand, with each history cut to its trim.
    pub fn write(&mut self, pieces: &[LayoutPiece<'_, '_>], trims: &[Trim]) -> Result<MessageWriter, Error> {
        let mut writer = MessageWriter::default();
        writer.spans.reserve(pieces.len() / 2);
        let mut history_items = 0;
        let mut tools = 0;
        let mut pieces = pieces.iter();
        while let Some(piece) = pieces.next() {
            match piece {
                LayoutPiece::Tool(..) => tools += 1,
                LayoutPiece::History(replay) if let Some(trim) = trims.get(replay.number) => {
                    check_items(replay, trim, &mut history_items)?;
                    if replay.outline.compaction.is_some()
                        && writer.messages.iter().any(|own| own.role != Role::System)
                    {
                        let hides = "holds a provider's summary, which hides the prompt's messages before it; put them after it";
                        self.cut_warnings.push(format!("`{}` {hides}", replay.name));
                    }
                    writer.write_history(replay, trim)?;
                }
                LayoutPiece::Mark(seconds) => {
                    writer.mark(self.assembly.tools.split_at_mut(tools).0, *seconds)
                }
                _ => {}
            }
            writer.write(piece);
            if matches!(piece, LayoutPiece::Open(..) | LayoutPiece::Mark(_)) {
                writer.reserve_text(pieces.as_slice());
            }
        }
        Ok(writer)
    }

    /// Takes the written messages, with the reports on their `histories`, and uses the cache marks that are spare.
    pub fn finish(
        &mut self,
        job: AssemblyJob<'_>,
        mut writer: MessageWriter,
        histories: &[SentHistory<'_, '_>],
    ) -> Result<(), Error> {
        let Draft { assembly, origins, cut_warnings, level, earlier_edge } = self;
        for prepared in &writer.replayed {
            assembly.edits.extend_from_slice(&prepared.edits);
            cut_warnings.extend_from_slice(&prepared.cut_warnings);
            origins.stored.extend_from_slice(&prepared.shown);
            origins.detached.extend_from_slice(&prepared.detached);
        }
        assembly.edits.extend(histories.iter().flat_map(SentHistory::edits));
        assembly.histories = GivenHistories(histories.iter().map(|sent| sent.replay.value.clone()).collect());
        if let Some(last) = histories.last() {
            *earlier_edge = last.earlier_edge();
            assembly.context_management = last.context_management();
            let left_out = place_spare_marks(job, &mut writer, &mut assembly.tools, last);
            if left_out > 0 {
                let why =
                    "old cache marks are left out, as the provider would refuse their number or their order";
                let history = Some(last.replay.name.to_owned());
                assembly.edits.push(Edit {
                    history,
                    count: left_out,
                    ..Edit::new(EditKind::Repaired, Some(why))
                });
            }
        }
        assembly.trust = job.program.plan.level_name(writer.lowest_level().max(*level)).to_owned();
        assembly.messages = writer.messages;
        origins.spans = writer.spans;
        check_totals(assembly)
    }
}

impl MessageWriter {
    pub fn write_history(&mut self, replay: &HistoryReplay<'_>, trim: &Trim) -> Result<(), Error> {
        for piece in &trim.pieces {
            match piece {
                HistoryPiece::StandIn(message, level) => {
                    self.message(Message::clone(message), SpanOrigin::StandIn(replay.node), *level)
                }
                HistoryPiece::Messages(range) => {
                    for index in range.clone() {
                        self.replay(replay.node, replay.prepared(index, &|number| trim.cuts.sent(number))?);
                    }
                }
            }
        }
        Ok(())
    }
}

/// Adds the messages and parts that a history sends to `total`, which has a limit.
fn check_items(replay: &HistoryReplay<'_>, trim: &Trim, total: &mut usize) -> Result<(), Error> {
    let kept = trim.kept().flatten().filter_map(|index| replay.list().skeleton(index));
    // The skeleton of a plain message leaves out its one part.
    *total += kept.map(|message| 1 + message.content.len().max(1)).sum::<usize>();
    if *total > HISTORY_ITEMS {
        let message = format!(
            "`{}` would send more than the limit of {HISTORY_ITEMS} messages and parts; give it a `priority`, and the prompt a `budget`",
            replay.name
        );
        return Err(Error::new(ErrorKind::Budget, message));
    }
    Ok(())
}

/// Marks the edge of the cleared part, which the next clearing can then read from the cache. The last request's edge
/// comes first, since this request can read it. Returns the number of stored marks that find no room.
fn place_spare_marks(
    job: AssemblyJob<'_>,
    writer: &mut MessageWriter,
    tools: &mut [Tool],
    sent: &SentHistory<'_, '_>,
) -> usize {
    let edges: Vec<_> = sent.earlier_edge().into_iter().chain(sent.cleared_edge(&sent.cuts)).collect();
    if edges.is_empty() && writer.stored_marks.is_empty() {
        return 0;
    }
    let rules = job.cache_rules();
    for edge in edges {
        if let Some(end) = writer.end_of_history(sent.replay.node, edge) {
            writer.mark_if_spare(end, tools, &rules);
        }
    }
    writer.restore_stored_marks(&rules)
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

fn check_totals(assembly: &mut Assembly) -> Result<(), Error> {
    let mut bytes = 0;
    let mut has_media = false;
    let budget = assembly.budget.as_mut().filter(|budget| budget.unit == Unit::Tokens.name());
    if budget.is_some()
        || assembly.messages.iter().map(Message::max_counted_bytes).sum::<usize>() > PROMPT_BYTES
    {
        for message in &assembly.messages {
            message.for_each_counted(&mut |counted| match counted {
                TokenCountable::Text(text) => bytes += text.len(),
                TokenCountable::Media(_) => has_media = true,
            });
        }
    }
    if let Some(budget) = budget {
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

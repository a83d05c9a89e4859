//! Joins the tree into a flat list of pieces, leaving out what has been cut.

use std::borrow::Cow;

use super::AssemblyJob;
use super::block_reports::describe;
use super::fit_body::overflow_error;
use super::history::HistoryReplay;
use super::measure::greatest;
use super::origins::SpanOrigin;
use super::print::{RenderedText, too_large};
use super::tree::{SectionForm, SectionInstance, TreeItem, visit};
use crate::plan::{Level, Overflow, Section, SectionKind, Speaker};
use crate::runtime::block_status::BlockStatus;
use crate::runtime::error::Error;
use crate::runtime::guard::{TextEnd, is_line_break};
use crate::runtime::limits::PROMPT_BYTES;
use crate::runtime::message::{Media, Tool};

#[derive(Clone)]
pub(super) enum LayoutPiece<'t, 'a> {
    Text(Cow<'t, RenderedText>, TextProducer<'t, 'a>),
    Separator(&'a str),
    Mark(u64),
    Media(&'t Media, Level),
    Tool(&'t Tool, Level),
    History(&'t HistoryReplay<'a>),
    Open(&'t SectionInstance<'a>, Speaker),
    Close,
    /// The final status of an instance, and its size in bytes.
    Status(&'t SectionInstance<'a>, BlockStatus, usize),
}

#[derive(Clone, Copy)]
pub(super) enum TextProducer<'t, 'a> {
    Body(&'t SectionInstance<'a>),
    /// The frame of a section of items.
    Frame(&'t SectionInstance<'a>),
    /// A separator that has been through the guard.
    Separator,
    /// The wrapper around an update of the named block.
    Update(&'t str),
}

impl TextProducer<'_, '_> {
    pub fn origin(self) -> SpanOrigin {
        match self {
            TextProducer::Body(instance) => SpanOrigin::Body(instance.node),
            TextProducer::Frame(instance) => SpanOrigin::Frame(instance.node),
            TextProducer::Separator => SpanOrigin::Separator,
            TextProducer::Update(name) => SpanOrigin::Update(name.to_owned()),
        }
    }
}

type PieceList<'t, 'a> = Vec<LayoutPiece<'t, 'a>>;

impl<'t, 'a> LayoutPiece<'t, 'a> {
    /// The instance that this text or status belongs to.
    pub fn instance(&self) -> Option<&'t SectionInstance<'a>> {
        match self {
            LayoutPiece::Text(_, TextProducer::Body(instance) | TextProducer::Frame(instance))
            | LayoutPiece::Status(instance, ..) => Some(instance),
            _ => None,
        }
    }

    pub fn media(&self) -> Option<&'t Media> {
        match self {
            LayoutPiece::Media(media, _) => Some(media),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            LayoutPiece::Text(rendered, _) => Some(rendered.text.as_str()),
            LayoutPiece::Separator(text) => Some(text),
            _ => None,
        }
    }
}

pub(super) fn text_of(pieces: &[LayoutPiece<'_, '_>]) -> String {
    pieces.iter().filter_map(LayoutPiece::text).collect()
}

fn bytes_of(pieces: &[LayoutPiece<'_, '_>]) -> usize {
    pieces.iter().filter_map(LayoutPiece::text).map(str::len).sum()
}

pub(super) struct Layout<'c, 'a> {
    pub job: AssemblyJob<'a>,
    /// By instance, how many times the budget has cut it.
    pub cuts: &'c [usize],
}

impl<'a> Layout<'_, 'a> {
    pub fn uncut(job: AssemblyJob<'a>) -> Self {
        Layout { job, cuts: &[] }
    }

    pub fn items<'t>(
        &self,
        items: &'t [TreeItem<'a>],
        separator: &'a str,
    ) -> Result<PieceList<'t, 'a>, Error> {
        let mut out = Vec::with_capacity(3 * self.cuts.len() + 8);
        self.join(items, separator, &mut out, |_| {})?;
        Ok(out)
    }

    /// Lays out `items`, with a separator between their texts. The separator goes after any marks that an item
    /// starts with. `ended` is called with the end of each item in `out`.
    fn join<'t>(
        &self,
        items: &'t [TreeItem<'a>],
        separator: &'a str,
        out: &mut PieceList<'t, 'a>,
        mut ended: impl FnMut(usize),
    ) -> Result<(), Error> {
        let mut previous = None::<&Section>;
        for item in items {
            let start = out.len();
            match item {
                TreeItem::Section(instance) => self
                    .instance(instance, out)
                    .map_err(|error| error.in_section(|| describe(instance.section)))?,
                TreeItem::Mark(seconds) => out.push(LayoutPiece::Mark(*seconds)),
                TreeItem::Media(media, level) => out.push(LayoutPiece::Media(media, *level)),
                TreeItem::Tool(tool, level) => out.push(LayoutPiece::Tool(tool, *level)),
                TreeItem::History(replay) => out.push(LayoutPiece::History(replay)),
            }
            let mut own = out.iter().enumerate().skip(start);
            let first = own.find(|(_, piece)| matches!(piece, LayoutPiece::Text(..) | LayoutPiece::Open(..)));
            if let (TreeItem::Section(instance), Some((first, LayoutPiece::Text(..)))) = (item, first)
                && let Some(before) = previous.replace(instance.section)
            {
                let is_repetition = std::ptr::eq(before, instance.section);
                let separator = if is_repetition { instance.separator } else { separator };
                out.insert(first, LayoutPiece::Separator(separator));
            }
            ended(out.len());
        }
        Ok(())
    }

    fn instance<'t>(
        &self,
        instance: &'t SectionInstance<'a>,
        out: &mut PieceList<'t, 'a>,
    ) -> Result<(), Error> {
        let start = out.len();
        let cuts = self.cuts.get(instance.id).copied().unwrap_or(0);
        let status = match (instance.has_body(), cuts) {
            _ if instance.is_empty() && cuts == 0 => {
                self.join(&instance.items, instance.separator, out, |_| {})?;
                BlockStatus::Empty
            }
            (true, _) if cuts < instance.forms().len() => {
                let status = push_form(instance, instance.forms().get(cuts), out);
                self.join(&instance.items, instance.separator, out, |_| {})?;
                status
            }
            (true, _) => replace_items(instance, None, out),
            (false, 0) => self.group(instance, out)?,
            (false, _) => replace_items(instance, instance.forms().get(cuts - 1), out),
        };
        if let SectionKind::Message { role, .. } = instance.section.kind
            && has_content(out, start)
        {
            self.guard_joins(out.split_at_mut(start).1)?;
            out.insert(start, LayoutPiece::Open(instance, role));
            out.push(LayoutPiece::Close);
        }
        out.push(LayoutPiece::Status(instance, status, bytes_of(out.split_at(start).1)));
        Ok(())
    }

    /// Whether an instance lays out to nothing. An error is left for the final layout to report.
    pub fn leaves_nothing(&self, instance: &SectionInstance<'a>) -> bool {
        let mut pieces = Vec::new();
        self.instance(instance, &mut pieces).is_ok() && !has_content(&pieces, 0)
    }

    /// Lays out a section that has items rather than a body, and fits it to its size limit.
    fn group<'t>(
        &self,
        instance: &'t SectionInstance<'a>,
        out: &mut PieceList<'t, 'a>,
    ) -> Result<BlockStatus, Error> {
        let SectionInstance { section, items, .. } = instance;
        let start = out.len();
        let is_sized = !section.limits.is_empty();
        let mut ends = Vec::new();
        self.join(items, instance.separator, out, |end| ends.extend(is_sized.then_some(end)))?;
        // The length of `out` after the first `count` items.
        let end_of = |count: usize| ends.split_at(count).0.last().copied().unwrap_or(start);
        let excess_of = |count: usize| {
            let mut kept = out.split_at(end_of(count)).0.split_at(start).1.to_vec();
            self.frame(instance, &mut kept, 0)?;
            self.guard_joins(&mut kept)?;
            self.job.excess(&section.limits, &text_of(&kept))
        };
        let excess = if is_sized { excess_of(items.len())? } else { None };
        let (count, status) = match (excess, instance.forms().first(), section.overflow) {
            (None, ..) => (items.len(), BlockStatus::Shown),
            (Some(excess), None, Overflow::Fail) if !instance.may_vanish() => {
                return Err(overflow_error(excess));
            }
            (_, None, Overflow::Clip) if section.shorter.is_empty() => {
                let count = greatest(items.len(), |count| Ok(excess_of(count)?.is_none()))?.unwrap_or(0);
                out.truncate(end_of(count));
                (count, BlockStatus::Clipped)
            }
            (_, form, _) => {
                out.truncate(start);
                return Ok(replace_items(instance, form, out));
            }
        };
        self.frame(instance, out, start)?;
        let status = if has_content(out, start) { status } else { BlockStatus::Dropped };
        drop_items(items.split_at(count).1, out);
        Ok(status)
    }

    /// Frames the text of the pieces from `start` on.
    fn frame<'t>(
        &self,
        instance: &'t SectionInstance<'a>,
        pieces: &mut PieceList<'t, 'a>,
        start: usize,
    ) -> Result<(), Error> {
        let (_, own) = pieces.split_at(start);
        let is_text = |piece: &LayoutPiece<'_, '_>| piece.text().is_some();
        let ends = own.iter().position(is_text).zip(own.iter().rposition(is_text));
        let frame =
            instance.frame.as_ref().map(|frame| frame.around(own.iter().filter_map(LayoutPiece::text)));
        if let Some(((first, last), [open, close])) = ends.zip(frame) {
            for (at, mut edge) in [(last + 1, close), (first, open)] {
                self.job.program.guard.neutralise(&mut edge.to_mut().text, TextEnd::Line)?;
                pieces.insert(start + at, LayoutPiece::Text(edge, TextProducer::Frame(instance)));
            }
        }
        Ok(())
    }

    /// Guards the joins between pieces, where a delimiter could form that guarding each block alone would miss.
    pub fn guard_joins(&self, pieces: &mut [LayoutPiece<'_, 'a>]) -> Result<(), Error> {
        if bytes_of(pieces) > PROMPT_BYTES {
            return Err(too_large());
        }
        let guard = &self.job.program.guard;
        let mut texts = pieces.iter().filter_map(LayoutPiece::text).filter(|text| !text.is_empty());
        let mut left = texts.next().unwrap_or_default();
        if !texts.any(|right| guard.spans_lines() || can_bridge(std::mem::replace(&mut left, right), right)) {
            return Ok(());
        }
        let tainted = |piece: &LayoutPiece<'_, '_>| match piece {
            LayoutPiece::Text(rendered, _) => rendered.text.clone(),
            other => RenderedText::trusted(other.text().unwrap_or_default()).text,
        };
        let mut parts: Vec<_> = pieces.iter().map(tainted).collect();
        if guard.neutralise_joined(&mut parts)? > 0 {
            for (piece, text) in pieces.iter_mut().zip(parts) {
                match piece {
                    LayoutPiece::Text(rendered, _) => rendered.to_mut().text = text,
                    LayoutPiece::Separator(_) => {
                        let rendered = RenderedText { text, level: Level::AUTHOR };
                        *piece = LayoutPiece::Text(Cow::Owned(rendered), TextProducer::Separator);
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

/// Whether a delimiter could start in `left` and go on in `right`. Only a closing tag can span a line break.
fn can_bridge(left: &str, right: &str) -> bool {
    let may_start_tag = |c: char| matches!(c, '<' | '/') || !c.is_ascii() || c.is_control();
    !(left.ends_with(is_line_break) || right.starts_with(is_line_break))
        || left.trim_end().ends_with(may_start_tag)
}

fn has_content(pieces: &[LayoutPiece<'_, '_>], start: usize) -> bool {
    pieces.iter().skip(start).any(|piece| !matches!(piece, LayoutPiece::Mark(_) | LayoutPiece::Status(..)))
}

fn push_form<'t, 'a>(
    instance: &'t SectionInstance<'a>,
    form: Option<&'t SectionForm>,
    out: &mut PieceList<'t, 'a>,
) -> BlockStatus {
    let Some(form) = form else { return BlockStatus::Dropped };
    out.push(LayoutPiece::Text(Cow::Borrowed(&form.rendered), TextProducer::Body(instance)));
    form.status
}

fn replace_items<'t, 'a>(
    instance: &'t SectionInstance<'a>,
    form: Option<&'t SectionForm>,
    out: &mut PieceList<'t, 'a>,
) -> BlockStatus {
    let status = push_form(instance, form, out);
    drop_items(&instance.items, out);
    status
}

/// Adds what remains of dropped items: their statuses, and their cache marks, which move to the preceding text.
fn drop_items<'t, 'a>(items: &'t [TreeItem<'a>], pieces: &mut PieceList<'t, 'a>) {
    visit(items, &mut |item| match item {
        TreeItem::Section(instance) => {
            let status = if instance.is_empty() { BlockStatus::Empty } else { BlockStatus::Dropped };
            pieces.push(LayoutPiece::Status(instance, status, 0));
        }
        TreeItem::Mark(seconds) => pieces.push(LayoutPiece::Mark(*seconds)),
        _ => {}
    });
}

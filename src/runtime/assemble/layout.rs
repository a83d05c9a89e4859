//! Joins blocks into one flat run of pieces, leaving out what has been cut.

use std::borrow::Cow;

use super::AssemblyJob;
use super::block_reports::describe;
use super::fit::overflow_error;
use super::history::Replay;
use super::measure::greatest;
use super::outline::Origin;
use super::print::{Rendered, too_large};
use super::tree::{Form, Instance, Item, visit};
use crate::plan::{Level, Limit, Overflow, Section, SectionKind, Speaker};
use crate::runtime::block_status::BlockStatus;
use crate::runtime::error::Error;
use crate::runtime::guard::{End, TaintedText, is_line_break};
use crate::runtime::limits::PROMPT_BYTES;
use crate::runtime::message::{Media, Tool};

#[derive(Clone)]
pub(super) enum Piece<'t, 'a> {
    Text(Cow<'t, Rendered>, By<'t, 'a>),
    Separator(&'a str),
    Mark(u64),
    Media(&'t Media, Level),
    Tool(&'t Tool, Level),
    History(&'t Replay<'a>),
    Open(&'t Instance<'a>, Speaker),
    Close,
    /// What became of an instance, and its size.
    Fate(&'t Instance<'a>, BlockStatus, usize),
}

/// What wrote a text.
#[derive(Clone, Copy)]
pub(super) enum By<'t, 'a> {
    Body(&'t Instance<'a>),
    /// The frame of a section of items.
    Frame(&'t Instance<'a>),
    /// A separator that the guard has been over.
    Separator,
    /// Our own words around an update of this block.
    Update(&'t str),
}

impl By<'_, '_> {
    pub fn origin(self) -> Origin {
        match self {
            By::Body(instance) => Origin::Body(instance.node),
            By::Frame(instance) => Origin::Frame(instance.node),
            By::Separator => Origin::Separator,
            By::Update(name) => Origin::Update(name.to_owned()),
        }
    }
}

type Pieces<'t, 'a> = Vec<Piece<'t, 'a>>;

impl<'t, 'a> Piece<'t, 'a> {
    /// The instance whose text or fate it is.
    pub fn instance(&self) -> Option<&'t Instance<'a>> {
        match self {
            Piece::Text(_, By::Body(instance) | By::Frame(instance)) | Piece::Fate(instance, ..) => {
                Some(instance)
            }
            _ => None,
        }
    }

    pub fn media(&self) -> Option<&'t Media> {
        match self {
            Piece::Media(media, _) => Some(media),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Piece::Text(rendered, _) => Some(rendered.text.as_str()),
            Piece::Separator(text) => Some(text),
            _ => None,
        }
    }
}

pub(super) fn text_of(pieces: &[Piece<'_, '_>]) -> String {
    pieces.iter().filter_map(Piece::text).collect()
}

fn bytes_of(pieces: &[Piece<'_, '_>]) -> usize {
    pieces.iter().filter_map(Piece::text).map(str::len).sum()
}

pub(super) struct Layout<'a> {
    job: AssemblyJob<'a>,
    /// By instance, how many times the budget has cut it.
    pub cuts: Vec<usize>,
}

impl<'a> Layout<'a> {
    pub fn uncut(job: AssemblyJob<'a>) -> Self {
        Layout { job, cuts: Vec::new() }
    }

    pub fn items<'t>(&self, items: &'t [Item<'a>], separator: &'a str) -> Result<Pieces<'t, 'a>, Error> {
        let mut out = Vec::with_capacity(3 * self.cuts.len() + 8);
        self.join(items, separator, &mut out, |_| {})?;
        Ok(out)
    }

    /// Puts a separator before the text of each item that follows some, after any marks that the item starts with.
    /// `ended` is told where each item ends.
    fn join<'t>(
        &self,
        items: &'t [Item<'a>],
        separator: &'a str,
        out: &mut Pieces<'t, 'a>,
        mut ended: impl FnMut(usize),
    ) -> Result<(), Error> {
        let mut previous = None::<&Section>;
        for item in items {
            let start = out.len();
            self.item(item, out)?;
            let mut own = out.iter().enumerate().skip(start);
            let first = own.find(|(_, piece)| matches!(piece, Piece::Text(..) | Piece::Open(..)));
            if let (Item::Section(instance), Some((first, Piece::Text(..)))) = (item, first)
                && let Some(before) = previous.replace(instance.section)
            {
                let is_repetition = std::ptr::eq(before, instance.section);
                out.insert(
                    first,
                    Piece::Separator(if is_repetition { instance.separator } else { separator }),
                );
            }
            ended(out.len());
        }
        Ok(())
    }

    fn item<'t>(&self, item: &'t Item<'a>, out: &mut Pieces<'t, 'a>) -> Result<(), Error> {
        match item {
            Item::Section(instance) => self
                .instance(instance, out)
                .map_err(|error| error.in_section(|| describe(instance.section)))?,
            Item::Mark(seconds) => out.push(Piece::Mark(*seconds)),
            Item::Media(media, level) => out.push(Piece::Media(media, *level)),
            Item::Tool(tool, level) => out.push(Piece::Tool(tool, *level)),
            Item::History(replay) => out.push(Piece::History(replay)),
        }
        Ok(())
    }

    fn instance<'t>(&self, instance: &'t Instance<'a>, out: &mut Pieces<'t, 'a>) -> Result<(), Error> {
        let (start, cuts) = (out.len(), self.cuts.get(instance.id).copied().unwrap_or(0));
        let status = match (instance.has_body(), cuts) {
            _ if instance.is_empty() && cuts == 0 => {
                self.join(&instance.items, instance.separator, out, |_| {})?;
                BlockStatus::Empty
            }
            (true, _) if cuts < instance.forms().len() => {
                let status = alone(instance, instance.forms().get(cuts), out);
                self.join(&instance.items, instance.separator, out, |_| {})?;
                status
            }
            (true, _) => instead_of_items(instance, None, out),
            (false, 0) => self.group(instance, out)?,
            (false, _) => instead_of_items(instance, instance.forms().get(cuts - 1), out),
        };
        if let SectionKind::Message { role, .. } = instance.section.kind
            && has_content(out, start)
        {
            self.seal(out.get_mut(start..).unwrap_or_default())?;
            out.insert(start, Piece::Open(instance, role));
            out.push(Piece::Close);
        }
        out.push(Piece::Fate(instance, status, bytes_of(out.get(start..).unwrap_or_default())));
        Ok(())
    }

    /// An error is left for the final layout to report.
    pub fn leaves_nothing(&self, instance: &Instance<'a>) -> bool {
        let mut pieces = Vec::new();
        self.instance(instance, &mut pieces).is_ok() && !has_content(&pieces, 0)
    }

    /// A section of items, fitted to its size.
    fn group<'t>(&self, instance: &'t Instance<'a>, out: &mut Pieces<'t, 'a>) -> Result<BlockStatus, Error> {
        let (section, items, start) = (instance.section, instance.items.as_slice(), out.len());
        let (is_sized, mut ends) = (!section.limits.is_empty(), Vec::new());
        self.join(items, instance.separator, out, |end| ends.extend(is_sized.then_some(end)))?;
        let end_of =
            |count: usize| count.checked_sub(1).and_then(|last| ends.get(last).copied()).unwrap_or(start);
        let excess_of = |count: usize| {
            let mut first = out.get(start..end_of(count)).unwrap_or_default().to_vec();
            self.frame(instance, &mut first, 0)?;
            self.excess(&section.limits, first)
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
                return Ok(instead_of_items(instance, form, out));
            }
        };
        self.frame(instance, out, start)?;
        let status = if has_content(out, start) { status } else { BlockStatus::Dropped };
        drop_items(items.get(count..).unwrap_or_default(), out);
        Ok(status)
    }

    fn excess(&self, limits: &[Limit], mut pieces: Pieces<'_, 'a>) -> Result<Option<(Limit, usize)>, Error> {
        self.seal(&mut pieces)?;
        self.job.excess(limits, &text_of(&pieces))
    }

    /// Frames the text of the pieces from `start` on.
    fn frame<'t>(
        &self,
        instance: &'t Instance<'a>,
        pieces: &mut Pieces<'t, 'a>,
        start: usize,
    ) -> Result<(), Error> {
        let (own, is_text) =
            (pieces.get(start..).unwrap_or_default(), |piece: &Piece<'_, '_>| piece.text().is_some());
        let ends = own.iter().position(is_text).zip(own.iter().rposition(is_text));
        let edges =
            instance.edges.as_ref().and_then(|edges| edges.around(own.iter().filter_map(Piece::text)));
        if let Some(((first, last), [open, close])) = ends.zip(edges) {
            for (at, mut edge) in [(last + 1, close), (first, open)] {
                self.job.program.guard.neutralise(&mut edge.to_mut().text, End::Line)?;
                pieces.insert(start + at, Piece::Text(edge, By::Frame(instance)));
            }
        }
        Ok(())
    }

    /// Guards the joins, where each block's own guarding cannot have settled them.
    pub fn seal(&self, pieces: &mut [Piece<'_, 'a>]) -> Result<(), Error> {
        if bytes_of(pieces) > PROMPT_BYTES {
            return Err(too_large());
        }
        let guard = &self.job.program.guard;
        let mut texts = pieces.iter().filter_map(Piece::text).filter(|text| !text.is_empty());
        let mut left = texts.next().unwrap_or_default();
        if !texts.any(|right| guard.spans_lines() || can_bridge(std::mem::replace(&mut left, right), right)) {
            return Ok(());
        }
        let marked = |piece: &Piece<'_, '_>| match piece {
            Piece::Text(rendered, _) => rendered.text.clone(),
            other => {
                let mut text = TaintedText::default();
                text.push_trusted(other.text().unwrap_or_default());
                text
            }
        };
        let mut parts: Vec<_> = pieces.iter().map(marked).collect();
        if guard.neutralise_joined(&mut parts)? > 0 {
            for (piece, text) in pieces.iter_mut().zip(parts) {
                match piece {
                    Piece::Text(rendered, _) => rendered.to_mut().text = text,
                    Piece::Separator(_) => {
                        *piece =
                            Piece::Text(Cow::Owned(Rendered { text, level: Level::AUTHOR }), By::Separator)
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

/// Whether a key could start in `left` and go on in `right`. Only a closing tag can span a line break.
fn can_bridge(left: &str, right: &str) -> bool {
    let may_start_tag = |c: char| matches!(c, '<' | '/') || !c.is_ascii() || c.is_control();
    !(left.ends_with(is_line_break) || right.starts_with(is_line_break))
        || left.trim_end().ends_with(may_start_tag)
}

fn has_content(pieces: &[Piece<'_, '_>], start: usize) -> bool {
    pieces.iter().skip(start).any(|piece| !matches!(piece, Piece::Mark(_) | Piece::Fate(..)))
}

fn alone<'t, 'a>(
    instance: &'t Instance<'a>,
    form: Option<&'t Form>,
    out: &mut Pieces<'t, 'a>,
) -> BlockStatus {
    out.extend(form.map(|form| Piece::Text(Cow::Borrowed(&form.rendered), By::Body(instance))));
    form.map_or(BlockStatus::Dropped, |form| form.status)
}

fn instead_of_items<'t, 'a>(
    instance: &'t Instance<'a>,
    form: Option<&'t Form>,
    out: &mut Pieces<'t, 'a>,
) -> BlockStatus {
    let status = alone(instance, form, out);
    drop_items(&instance.items, out);
    status
}

/// Adds what is left of items that are cut: their fates, and their marks, which move back.
fn drop_items<'t, 'a>(items: &'t [Item<'a>], pieces: &mut Pieces<'t, 'a>) {
    visit(items, &mut |item| match item {
        Item::Section(instance) if instance.is_empty() => {
            pieces.push(Piece::Fate(instance, BlockStatus::Empty, 0))
        }
        Item::Section(instance) => pieces.push(Piece::Fate(instance, BlockStatus::Dropped, 0)),
        Item::Mark(seconds) => pieces.push(Piece::Mark(*seconds)),
        _ => {}
    });
}

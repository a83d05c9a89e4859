//! Cuts passages into stretches, by the assembly's trace, and marks the escapes among them.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::escapes::{Escape, Rules, in_string};
use super::outline::Outline;
use super::{Kind, Origin, Owner, Passage, Place, Stretch};
use crate::compiler::diagnostic::Location;
use crate::plan::{Form, Level, NodeId, Piece, TemplateId};
use crate::runtime::assemble::outline::{self, DetachedOwner, DetachedText, Extent, Span};
use crate::runtime::guard::Note;
use crate::runtime::template::Value;

/// The escapes that one explanation marks. Each takes a hundred times the memory of the text that causes it.
pub(super) const MARKED_ESCAPES: usize = 20_000;

type PieceId = (TemplateId, usize);

pub(super) struct Cutter<'a> {
    pub outline: &'a Outline<'a>,
    pub origins: IndexSet<Origin>,
    pub asides: HashMap<&'a DetachedOwner, Vec<&'a DetachedText>>,
    /// The value that the caller gave to each.
    pub histories: HashMap<NodeId, Option<Value>>,
    pub escapes_left: usize,
    /// Finding a line means reading its file, so each is found once.
    places: HashMap<(NodeId, Option<PieceId>), Option<String>>,
}

/// The stretches of one text, written from its start.
#[derive(Default)]
pub(super) struct Cut(pub Vec<Stretch>);

impl Cut {
    pub fn end(&self) -> usize {
        self.0.last().map_or(0, |last| last.range.end)
    }

    pub fn push(&mut self, bytes: usize, origin: usize, was: Option<&str>) {
        let start = self.end();
        match self.0.last_mut() {
            Some(last) if was.is_none() && last.was.is_none() && last.origin == origin => {
                last.range.end += bytes
            }
            _ if bytes == 0 && was.is_none() => {}
            _ => self.0.push(Stretch { range: start..start + bytes, origin, was: was.map(str::to_owned) }),
        }
    }

    /// Adds `sent`, which `rules` and the guard made of `raw`.
    pub fn push_escaped(
        &mut self,
        (raw, sent): (&str, &str),
        rules: &Rules,
        origin: usize,
        escapes_left: &mut usize,
    ) {
        let start = self.end();
        for Escape { was, range } in rules.find(raw, sent, *escapes_left) {
            *escapes_left -= 1;
            self.push(start + range.start - self.end(), origin, None);
            self.push(range.len(), origin, Some(was));
        }
        self.push(start + sent.len() - self.end(), origin, None);
    }
}

impl<'a> Cutter<'a> {
    pub fn new(outline: &'a Outline<'a>) -> Self {
        let mut asides = HashMap::<_, Vec<_>>::new();
        outline
            .trace
            .outline
            .asides
            .iter()
            .for_each(|aside| asides.entry(&aside.holder).or_default().push(aside));
        Cutter {
            outline,
            origins: IndexSet::new(),
            asides,
            histories: HashMap::new(),
            places: HashMap::new(),
            escapes_left: MARKED_ESCAPES,
        }
    }

    pub fn number(&mut self, origin: Origin) -> usize {
        self.origins.insert_full(Origin { trust: self.outline.level(origin.level), ..origin }).0
    }

    pub fn of_node(&mut self, node: NodeId) -> Origin {
        Origin {
            owner: self.outline.owner(node),
            place: self.place(node, None),
            node: Some(node),
            ..Origin::default()
        }
    }

    fn place(&mut self, node: NodeId, piece: Option<PieceId>) -> Option<String> {
        let debug_info = self.outline.debug_info?;
        let find = || {
            let exact = piece.and_then(|(template, index)| debug_info.piece(node, template, index));
            exact.or_else(|| debug_info.node(node)).as_ref().map(lines)
        };
        self.places.entry((node, piece)).or_insert_with(find).clone()
    }

    /// A passage that is all from one origin. Even an empty one has a stretch, to say whose it is.
    pub fn whole(&mut self, passage: &Passage, origin: Origin) -> Vec<Stretch> {
        vec![Stretch { range: 0..passage.text.len(), origin: self.number(origin), was: None }]
    }

    fn of_span(&mut self, span: &Span, passage: &Passage) -> Origin {
        let owner = match &span.origin {
            outline::Origin::Body(node)
            | outline::Origin::Frame(node)
            | outline::Origin::History { node, .. } => {
                let is_frame = span.origin == outline::Origin::Frame(*node);
                return Origin { level: span.level, is_frame, ..self.of_node(*node) };
            }
            outline::Origin::Separator => None,
            outline::Origin::Attachment => {
                Some(Owner::new(Kind::Attachment, passage.label.as_deref().unwrap_or_default()))
            }
            outline::Origin::Earlier => Some(Owner::new(Kind::Conversation, "earlier text")),
            outline::Origin::Update(_) => Some(Owner::new(Kind::Conversation, "updates")),
        };
        Origin { owner, level: span.level, ..Origin::default() }
    }

    /// A part of a message that the prompt adds. `spans` are the message's.
    pub fn part(&mut self, passage: &Passage, spans: &[Span]) -> Vec<Stretch> {
        let (Place::Part { part: own, .. }, mut cut) = (passage.place, Cut::default()) else {
            return Vec::new();
        };
        for span in spans {
            match &span.extent {
                Extent::Text { part, range } if *part == own => {
                    let origin = self.of_span(span, passage);
                    let text = passage.text.get(range.clone()).unwrap_or_default();
                    self.written(&mut cut, (text, &span.notes), origin, false);
                }
                Extent::Text { .. } => {}
                Extent::Part(part) if *part != own => {}
                Extent::Part(_) | Extent::Message => {
                    let origin = self.of_span(span, passage);
                    return self.whole(passage, origin);
                }
            }
        }
        cut.0
    }

    /// Adds a text that templates wrote. `is_json` is for one that is known to be JSON, however it was printed.
    pub fn written(&mut self, cut: &mut Cut, (text, notes): (&str, &[Note]), base: Origin, is_json: bool) {
        // Between notes there is only our own text, such as a fence.
        let (start, between) = (cut.end(), if notes.is_empty() { base.level } else { Level::AUTHOR });
        let fill = |cutter: &mut Self, cut: &mut Cut, end: usize| {
            if let Some(bytes @ 1..) = (start + end).checked_sub(cut.end()) {
                cut.push(bytes, cutter.number(Origin { level: between, ..base.clone() }), None);
            }
        };
        for note in notes {
            fill(self, cut, note.range.start);
            self.noted(cut, text.get(note.range.clone()).unwrap_or_default(), note, &base, is_json);
        }
        fill(self, cut, text.len());
    }

    fn noted(&mut self, cut: &mut Cut, sent: &str, note: &Note, base: &Origin, is_json: bool) {
        let holder = base.node.or_else(|| self.outline.user(note.template));
        let place = holder.and_then(|node| self.place(node, Some((note.template, note.piece))));
        let origin = Origin { place, level: Level::AUTHOR, ..base.clone() };
        let (raw, rules, origin) = match self.outline.piece(note.template, note.piece) {
            Some(Piece::Print(print)) => {
                let steps = print.escape_policy.rules.iter().chain(&print.placement);
                let rules =
                    Rules::new(steps, is_json || (print.form == Form::Json && print.placement.is_empty()));
                let origin =
                    Origin { expression: Some(print.source.clone()), ..origin.treated(&print.escape_policy) };
                (note.unescaped.as_deref().unwrap_or(sent), rules, origin)
            }
            Some(Piece::Text(text)) => (text.as_str(), Rules::default(), origin),
            None => (sent, Rules::default(), origin),
        };
        if !sent.is_empty() || !rules.find(raw, sent, 1).is_empty() {
            cut.push_escaped((raw, sent), &rules, self.number(origin), &mut self.escapes_left);
        }
    }

    /// A tool's description and its schema.
    pub fn tool(&mut self, passages: &[Passage]) -> Vec<Vec<Stretch>> {
        let Some((description, rest)) = passages.split_first() else { return Vec::new() };
        let name = description.label.clone().unwrap_or_default();
        let base = Origin { owner: Some(Owner::new(Kind::Tool, &name)), ..Origin::default() };
        let asides = self.asides.remove(&DetachedOwner::Tool(name)).unwrap_or_default();
        let Some((first, in_schema)) =
            asides.split_first().filter(|(first, _)| first.text == description.text)
        else {
            let supplied = Origin { level: Level::OPERATOR, ..base };
            return passages.iter().map(|passage| self.whole(passage, supplied.clone())).collect();
        };
        let mut cut = Cut::default();
        self.written(&mut cut, (&first.text, &first.notes), base.clone(), false);
        let mut cuts = vec![if cut.0.is_empty() { self.whole(description, base.clone()) } else { cut.0 }];
        cuts.extend(rest.iter().map(|schema| self.schema(&schema.text, in_schema, &base)));
        cuts
    }

    /// Finds the asides in a schema: JSON as it is, and descriptions as strings.
    fn schema(&mut self, schema: &str, asides: &[&DetachedText], base: &Origin) -> Vec<Stretch> {
        let (mut cut, own) = (Cut::default(), self.number(base.clone()));
        for aside in asides {
            let rest = schema.get(cut.end()..).unwrap_or_default();
            let key = "\"description\":\"";
            let as_string = rest.find(&format!("{key}{}\"", in_string(&aside.text))).map(|at| at + key.len());
            let Some(at) = as_string.or_else(|| rest.find(&aside.text)) else { continue };
            let mut inner = Cut::default();
            self.written(&mut inner, (&aside.text, &aside.notes), base.clone(), as_string.is_none());
            cut.push(at, own, None);
            for Stretch { range, origin, was } in inner.0 {
                let text = aside.text.get(range).unwrap_or_default();
                cut.push(
                    if as_string.is_some() { in_string(text).len() } else { text.len() },
                    origin,
                    was.as_deref(),
                );
            }
        }
        cut.push(schema.len().saturating_sub(cut.end()), own, None);
        cut.0
    }
}

fn lines(at: &Location) -> String {
    // What ends with a line break is placed as ending on the next line.
    match at.end_line - usize::from(at.end_column == 1) {
        last if last > at.line => format!("{}:{}-{last}", at.file, at.line),
        _ => format!("{}:{}", at.file, at.line),
    }
}

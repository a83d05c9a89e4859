//! Attributes each byte of a passage to its origin, using the assembly's trace, and marks the escapes.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::escapes::{AppliedRules, FoundEscape, json_escaped};
use super::node_tree::NodeTree;
use super::stretches::slice;
use super::{OwnerKind, Passage, RequestPlace, Stretch, TextOrigin, TextOwner};
use crate::compiler::diagnostic::Location;
use crate::plan::{Level, NodeId, Piece, PrintForm, TemplateId};
use crate::runtime::assemble::origins::{DetachedOwner, DetachedText, MessageSpan, SpanExtent, SpanOrigin};
use crate::runtime::guard::{ENCLOSURE_TAG, ProvenanceNote, enclosed_range};
use crate::runtime::template::Value;

/// The most escapes that one explanation marks. Each takes a hundred times the memory of the text that causes it.
pub(super) const MAX_ESCAPES: usize = 20_000;

type PieceId = (TemplateId, usize);

pub(super) struct Attributor<'a> {
    pub tree: &'a NodeTree<'a>,
    pub origins: IndexSet<TextOrigin>,
    /// The text that templates wrote outside messages: tool descriptions and stored blocks.
    pub detached: HashMap<&'a DetachedOwner, Vec<&'a DetachedText>>,
    /// The messages that the caller gave to each history.
    pub histories: HashMap<NodeId, Option<Value>>,
    pub escapes_left: usize,
    /// A cache of source locations, since finding a line means reading its file.
    locations: HashMap<(NodeId, Option<PieceId>), Option<String>>,
}

/// The stretches of one text, built from its start.
#[derive(Default)]
pub(super) struct StretchList(pub Vec<Stretch>);

impl StretchList {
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

    /// Adds `sent`, the result of escaping `raw`, with a stretch for each escape.
    pub fn push_escaped(
        &mut self,
        (raw, sent): (&str, &str),
        rules: &AppliedRules,
        origin: usize,
        escapes_left: &mut usize,
    ) {
        let start = self.end();
        // An enclosure's own lines are no escapes. One that is clipped, or inside JSON, cannot be aligned at all.
        let aligned = match sent.find(&format!("<{ENCLOSURE_TAG} ")).filter(|_| raw != sent) {
            Some(opening) => enclosed_range(sent, opening),
            None => Some(0..sent.len()),
        };
        let found = aligned.as_ref().map(|inside| rules.find(raw, slice(sent, inside), *escapes_left));
        let offset = start + aligned.map_or(0, |inside| inside.start);
        for FoundEscape { was, range } in found.into_iter().flatten() {
            *escapes_left -= 1;
            self.push(offset + range.start - self.end(), origin, None);
            self.push(range.len(), origin, Some(was));
        }
        self.push(start + sent.len() - self.end(), origin, None);
    }
}

impl<'a> Attributor<'a> {
    pub fn new(tree: &'a NodeTree<'a>) -> Self {
        let mut detached = HashMap::<_, Vec<_>>::new();
        for text in &tree.trace.origins.detached {
            detached.entry(&text.owner).or_default().push(text);
        }
        Attributor {
            tree,
            origins: IndexSet::new(),
            detached,
            histories: HashMap::new(),
            locations: HashMap::new(),
            escapes_left: MAX_ESCAPES,
        }
    }

    pub fn intern(&mut self, origin: TextOrigin) -> usize {
        self.origins.insert_full(TextOrigin { trust: self.tree.level_name(origin.level), ..origin }).0
    }

    pub fn of_node(&mut self, node: NodeId) -> TextOrigin {
        let place = self.location(node, None);
        TextOrigin { owner: self.tree.owner(node), place, node: Some(node), ..TextOrigin::default() }
    }

    fn location(&mut self, node: NodeId, piece: Option<PieceId>) -> Option<String> {
        let debug_info = self.tree.debug_info?;
        let find = || {
            let exact = piece.and_then(|(template, index)| debug_info.piece(node, template, index));
            exact.or_else(|| debug_info.node(node)).as_ref().map(lines)
        };
        self.locations.entry((node, piece)).or_insert_with(find).clone()
    }

    /// Attributes a whole passage to one origin. Even an empty passage gets a stretch, to record its owner.
    pub fn whole(&mut self, passage: &Passage, origin: TextOrigin) -> Vec<Stretch> {
        vec![Stretch { range: 0..passage.text.len(), origin: self.intern(origin), was: None }]
    }

    fn of_span(&mut self, span: &MessageSpan, passage: &Passage) -> TextOrigin {
        let owner = match &span.origin {
            SpanOrigin::Body(node)
            | SpanOrigin::Frame(node)
            | SpanOrigin::History { node, .. }
            | SpanOrigin::StandIn(node) => {
                let is_frame = span.origin == SpanOrigin::Frame(*node);
                return TextOrigin { level: span.level, is_frame, ..self.of_node(*node) };
            }
            SpanOrigin::Separator => None,
            SpanOrigin::Attachment => {
                Some(TextOwner::new(OwnerKind::Attachment, passage.label.as_deref().unwrap_or_default()))
            }
            SpanOrigin::Earlier => Some(TextOwner::new(OwnerKind::Conversation, "earlier text")),
            SpanOrigin::Update(_) => Some(TextOwner::new(OwnerKind::Conversation, "updates")),
        };
        TextOrigin { owner, level: span.level, ..TextOrigin::default() }
    }

    /// Attributes a part of a message that the prompt adds. `spans` are those of the whole message.
    pub fn part(&mut self, passage: &Passage, spans: &[MessageSpan]) -> Vec<Stretch> {
        let RequestPlace::Part { part: own, .. } = passage.place else { return Vec::new() };
        let mut list = StretchList::default();
        for span in spans {
            match &span.extent {
                SpanExtent::Text { part, range } if *part == own => {
                    let origin = self.of_span(span, passage);
                    self.push_rendered(&mut list, slice(&passage.text, range), &span.notes, origin, false);
                }
                SpanExtent::Text { .. } => {}
                SpanExtent::Part(part) if *part != own => {}
                SpanExtent::Part(_) | SpanExtent::Message => {
                    let origin = self.of_span(span, passage);
                    return self.whole(passage, origin);
                }
            }
        }
        list.0
    }

    /// Attributes text that templates wrote. `is_json` marks text that is known to be JSON, however it was printed.
    pub fn push_rendered(
        &mut self,
        list: &mut StretchList,
        text: &str,
        notes: &[ProvenanceNote],
        base: TextOrigin,
        is_json: bool,
    ) {
        // Text between notes is the runtime's own, such as a fence.
        let start = list.end();
        let between = if notes.is_empty() { base.level } else { Level::AUTHOR };
        let fill = |attributor: &mut Self, list: &mut StretchList, end: usize| {
            if let Some(bytes @ 1..) = (start + end).checked_sub(list.end()) {
                list.push(bytes, attributor.intern(TextOrigin { level: between, ..base.clone() }), None);
            }
        };
        for note in notes {
            fill(self, list, note.range.start);
            self.push_note(list, slice(text, &note.range), note, &base, is_json);
        }
        fill(self, list, text.len());
    }

    fn push_note(
        &mut self,
        list: &mut StretchList,
        sent: &str,
        note: &ProvenanceNote,
        base: &TextOrigin,
        is_json: bool,
    ) {
        let holder = base.node.or_else(|| self.tree.user(note.template));
        let place = holder.and_then(|node| self.location(node, Some((note.template, note.piece))));
        let origin = TextOrigin { place, level: Level::AUTHOR, ..base.clone() };
        let (raw, rules, origin) = match self.tree.piece(note.template, note.piece) {
            Some(Piece::Print(print)) => {
                let steps = print.escape_policy.rules.iter().chain(&print.placement);
                let prints_json = print.form == PrintForm::Json && print.placement.is_empty();
                let rules = AppliedRules::new(steps, is_json || prints_json);
                let origin = TextOrigin { expression: Some(print.source.clone()), ..origin };
                (note.unescaped.as_deref().unwrap_or(sent), rules, origin.with_policy(&print.escape_policy))
            }
            Some(Piece::Text(text)) => {
                let piece = holder.map(|node| (node, note.template, note.piece));
                let multiline_literal = piece.filter(|_| text.trim_end().contains('\n'));
                (text.as_str(), AppliedRules::default(), TextOrigin { multiline_literal, ..origin })
            }
            None => (sent, AppliedRules::default(), origin),
        };
        if !sent.is_empty() || !rules.find(raw, sent, 1).is_empty() {
            list.push_escaped((raw, sent), &rules, self.intern(origin), &mut self.escapes_left);
        }
    }

    /// Attributes a tool's description and its schema.
    pub fn tool(&mut self, passages: &[Passage]) -> Vec<Vec<Stretch>> {
        let Some((description, rest)) = passages.split_first() else { return Vec::new() };
        let name = description.label.clone().unwrap_or_default();
        let base =
            TextOrigin { owner: Some(TextOwner::new(OwnerKind::Tool, &name)), ..TextOrigin::default() };
        let detached = self.detached.remove(&DetachedOwner::Tool(name)).unwrap_or_default();
        let Some((first, in_schema)) =
            detached.split_first().filter(|(first, _)| first.text == description.text)
        else {
            let supplied = TextOrigin { level: Level::OPERATOR, ..base };
            return passages.iter().map(|passage| self.whole(passage, supplied.clone())).collect();
        };
        let mut list = StretchList::default();
        self.push_rendered(&mut list, &first.text, &first.notes, base.clone(), false);
        let mut lists = vec![if list.0.is_empty() { self.whole(description, base.clone()) } else { list.0 }];
        lists.extend(rest.iter().map(|schema| self.schema(&schema.text, in_schema, &base)));
        lists
    }

    /// Attributes a schema by searching it for each detached text: JSON verbatim, and descriptions as strings.
    fn schema(&mut self, schema: &str, detached: &[&DetachedText], base: &TextOrigin) -> Vec<Stretch> {
        let mut list = StretchList::default();
        let own = self.intern(base.clone());
        for DetachedText { text, notes, .. } in detached {
            let rest = slice(schema, &(list.end()..schema.len()));
            let key = "\"description\":\"";
            let as_string = rest.find(&format!("{key}{}\"", json_escaped(text))).map(|at| at + key.len());
            let Some(at) = as_string.or_else(|| rest.find(text.as_str())) else { continue };
            let mut inner = StretchList::default();
            self.push_rendered(&mut inner, text, notes, base.clone(), as_string.is_none());
            list.push(at, own, None);
            for Stretch { range, origin, was } in inner.0 {
                let piece = slice(text, &range);
                let bytes = if as_string.is_some() { json_escaped(piece).len() } else { piece.len() };
                list.push(bytes, origin, was.as_deref());
            }
        }
        list.push(schema.len().saturating_sub(list.end()), own, None);
        list.0
    }
}

fn lines(at: &Location) -> String {
    // A span that ends with a line break is located as ending on the next line.
    match at.end_line - usize::from(at.end_column == 1) {
        last if last > at.line => format!("{}:{}-{last}", at.file, at.line),
        _ => format!("{}:{}", at.file, at.line),
    }
}

//! A request as sizes and hashes, in the order in which a provider reads it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::makeup::{BlockDependencies, Survey};
use crate::engine::trace::Trace;
use crate::plan::{NOW, NodeId, TOOLS};
use crate::runtime::assemble::KnownValue;
use crate::runtime::assemble::outline::{Extent, Origin, Span};
use crate::runtime::assembly::Assembly;
use crate::runtime::message::{Message, Part, PartKind, Tool};
use crate::runtime::providers;
use crate::runtime::template::to_json;

pub(super) type Digest = u64;

/// What media count as, in bytes of text. Their own size says little of their tokens.
const IMAGE_BYTES: u64 = 6_000;
const DOCUMENT_BYTES: u64 = 40_000;

pub(super) fn digest<'a>(fields: impl IntoIterator<Item = &'a [u8]>) -> Digest {
    let mut hasher = blake3::Hasher::new();
    for field in fields {
        hasher.update(&(field.len() as u64).to_le_bytes()).update(field);
    }
    finish(&hasher)
}

fn finish(hasher: &blake3::Hasher) -> Digest {
    hasher.finalize().as_bytes().first_chunk().copied().map_or(0, u64::from_le_bytes)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Shape {
    pub pieces: Vec<Piece>,
    pub makeups: BTreeMap<String, BlockDependencies>,
    /// Of each value that a block or a tool depends on.
    pub values: BTreeMap<String, Digest>,
}

/// A tool, a block or a message of the history, with the separator before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Piece {
    pub of: Source,
    /// Of itself alone.
    pub content: Digest,
    /// Of the whole request up to its end, however that is divided into pieces and wherever its marks are.
    pub prefix: Digest,
    /// The size of the request up to its end.
    pub end: u64,
    /// How many of the provider's content blocks have begun by its end.
    pub parts: u32,
    /// The lifetime of a cache mark after it, in seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Source {
    Tool(String),
    Block(String),
    /// By its place in the history that the caller gave.
    History(usize),
    /// What an append-only conversation sent earlier.
    Replay,
    /// An attachment, or what the host put into the assembly.
    Other,
}

impl Piece {
    pub fn is_history(&self) -> bool {
        matches!(self.of, Source::History(_))
    }

    pub fn is_named(&self) -> bool {
        matches!(self.of, Source::Tool(_) | Source::Block(_))
    }
}

impl Shape {
    pub fn of(assembly: &Assembly, trace: &Trace, keeps_text: bool) -> Shape {
        let plan = &trace.program.plan;
        let survey = plan.prompts.get(&trace.prompt).map(|prompt| Survey::of(plan, prompt));
        let (makeups, names) = survey.map(|survey| (survey.makeups, survey.names)).unwrap_or_default();
        let mut reader = Reader { names, keeps_text, ..Reader::default() };
        assembly.tools.iter().for_each(|tool| reader.tool(tool));
        let tools = reader.pieces.last().map_or(0, |piece| piece.prefix);
        let spans = trace.outline.spans.chunk_by(|a, b| a.message == b.message);
        let spans: HashMap<_, _> = spans.filter_map(|spans| Some((spans.first()?.message, spans))).collect();
        for (index, message) in assembly.messages.iter().enumerate() {
            reader.message(message, spans.get(&index).copied().unwrap_or_default());
        }
        let read: BTreeSet<_> =
            makeups.values().flat_map(|makeup| makeup.reads.union(&makeup.gates)).collect();
        let value = |name: &str| if name == TOOLS { Some(tools) } else { value_digest(trace, name) };
        let values = read.into_iter().filter_map(|name| Some((name.clone(), value(name)?))).collect();
        Shape { pieces: reader.pieces, makeups, values }
    }

    /// The size of its first `count` pieces.
    pub fn bytes(&self, count: usize) -> u64 {
        count.checked_sub(1).and_then(|last| self.pieces.get(last)).map_or(0, |piece| piece.end)
    }

    /// Each piece, with its own size.
    pub fn sized(&self) -> impl Iterator<Item = (&Piece, u64)> {
        self.pieces
            .iter()
            .enumerate()
            .map(|(index, piece)| (piece, piece.end.saturating_sub(self.bytes(index))))
    }
}

fn value_digest(trace: &Trace, name: &str) -> Option<Digest> {
    let json = match trace.values.get(name) {
        _ if name == NOW => trace.now.to_string(),
        Some(KnownValue::Value(value)) => to_json(&value).unwrap_or_else(|_| format!("{value:?}")),
        Some(KnownValue::Omitted) => String::new(),
        None => return None,
    };
    Some(digest([json.as_bytes()]))
}

#[derive(Default)]
struct Reader {
    names: HashMap<NodeId, String>,
    keeps_text: bool,
    pieces: Vec<Piece>,
    whole: blake3::Hasher,
    bytes: u64,
    parts: u32,
    /// Of the piece under way.
    content: blake3::Hasher,
    text: String,
}

impl Reader {
    fn tool(&mut self, tool: &Tool) {
        self.structure("tool");
        let schema = tool.schema.as_ref().map(ToString::to_string).unwrap_or_default();
        self.write(&format!("{}\n{}\n{schema}", tool.name, tool.description.as_deref().unwrap_or_default()));
        self.parts += 1;
        self.close(Source::Tool(tool.name.clone()));
        self.mark(tool.cache.as_deref());
    }

    fn message(&mut self, message: &Message, spans: &[Span]) {
        self.structure(message.role.name());
        // Anthropic counts a run of calls or of results as one block.
        let is_of_tool = |part: &Part| part.is_tool_call() || part.is_tool_result();
        let runs = message.content.chunk_by(|a, b| is_of_tool(a) && is_of_tool(b));
        if let [Span { extent: Extent::Message, origin, .. }] = spans {
            self.parts += runs.count() as u32;
            message.content.iter().for_each(|part| self.part(part));
            self.close(self.source(origin));
            return message.content.iter().for_each(|part| self.marks(part));
        }
        // A block is the same block whether or not it opens its message.
        self.content.reset();
        let mut spans = spans.iter().peekable();
        for (index, part) in message.content.iter().enumerate() {
            let is_here = |span: &&Span| matches!(span.extent, Extent::Text { part, .. } | Extent::Part(part) if part == index);
            let here: Vec<_> = std::iter::from_fn(|| spans.next_if(is_here)).collect();
            self.parts += 1;
            match part.as_text() {
                Some(text) => self.text_part(text, &here),
                None => {
                    self.part(part);
                    self.close(here.first().map_or(Source::Other, |span| self.source(&span.origin)));
                }
            }
            self.marks(part);
        }
    }

    /// Goes by the text and not by its spans, since the host may have changed it.
    fn text_part(&mut self, mut rest: &str, spans: &[&Span]) {
        for span in spans {
            let length = if let Extent::Text { range, .. } = &span.extent { range.len() } else { rest.len() };
            let Some((text, after)) = rest.split_at_checked(length) else { break };
            rest = after;
            if span.origin == Origin::Separator {
                self.whole.update(text.as_bytes());
                self.bytes += text.len() as u64;
            } else {
                self.write(text);
                self.close(self.source(&span.origin));
            }
        }
        if !rest.is_empty() {
            self.write(rest);
            self.close(Source::Other);
        }
    }

    fn source(&self, origin: &Origin) -> Source {
        match origin {
            Origin::Body(id) | Origin::Frame(id) => {
                self.names.get(id).cloned().map_or(Source::Other, Source::Block)
            }
            Origin::History { index, .. } => Source::History(*index),
            Origin::Update(name) => Source::Block(name.clone()),
            Origin::Earlier => Source::Replay,
            Origin::Separator | Origin::Attachment => Source::Other,
        }
    }

    fn part(&mut self, part: &Part) {
        match &part.kind {
            PartKind::Text { text } | PartKind::Rendered { text, .. } => self.write(text),
            PartKind::Media(media) => {
                self.structure(&media.to_url());
                let guess = if media.is_image() { IMAGE_BYTES } else { DOCUMENT_BYTES };
                self.bytes += media.text().map_or(guess, |text| text.len() as u64);
            }
            PartKind::ToolResult(result) => {
                self.structure(&format!("result {}", serde_json::json!([result.id, result.is_error])));
                result.content.iter().for_each(|inner| self.part(inner));
            }
            other => {
                self.structure("part");
                self.write(&serde_json::to_string(other).unwrap_or_default());
            }
        }
    }

    /// What the provider sees and is not text. No text can pass for it, as UTF-8 has no byte 0xff.
    fn structure(&mut self, what: &str) {
        for hasher in [&mut self.whole, &mut self.content] {
            hasher.update(&[0xff]).update(what.as_bytes()).update(&[0xff]);
        }
    }

    fn write(&mut self, text: &str) {
        self.whole.update(text.as_bytes());
        self.content.update(text.as_bytes());
        self.bytes += text.len() as u64;
        if self.keeps_text {
            self.text.push_str(text);
        }
    }

    fn close(&mut self, of: Source) {
        let (content, text) = (finish(&std::mem::take(&mut self.content)), std::mem::take(&mut self.text));
        let (prefix, text) = (finish(&self.whole), self.keeps_text.then_some(text));
        self.pieces.push(Piece { of, content, prefix, end: self.bytes, parts: self.parts, mark: None, text });
    }

    fn marks(&mut self, part: &Part) {
        if let PartKind::ToolResult(result) = &part.kind {
            result.content.iter().for_each(|inner| self.marks(inner));
        }
        self.mark(part.cache.as_deref());
    }

    fn mark(&mut self, lifetime: Option<&str>) {
        if let Some(last) = self.pieces.last_mut() {
            last.mark =
                last.mark.max(lifetime.and_then(|lifetime| providers::lifetime_seconds(lifetime).ok()));
        }
    }
}

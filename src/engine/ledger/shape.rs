//! A request as sizes and hashes, in the order in which a provider reads it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::dependencies::{BlockDependencies, DependencyCollector};
use crate::engine::trace::AssemblyTrace;
use crate::plan::NodeId;
use crate::runtime::assemble::KnownValue;
use crate::runtime::assemble::origins::{MessageSpan, SpanExtent, SpanOrigin};
use crate::runtime::assembly::Assembly;
use crate::runtime::message::{Message, Part, PartKind, Tool};
use crate::runtime::providers;
use crate::runtime::template::to_json;

pub(super) type Digest = u64;

/// The sizes that media count as, in bytes of text. Their own size says little of their tokens.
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

#[derive(Serialize, Deserialize)]
pub(super) struct RequestShape {
    #[serde(rename = "pieces")]
    pub segments: Vec<ShapeSegment>,
    #[serde(rename = "makeups")]
    pub dependencies: BTreeMap<String, BlockDependencies>,
    /// The digest of each value that a block or a tool depends on.
    pub values: BTreeMap<String, Digest>,
    /// The number of segments up to the end of each tool and message. Only a simulation needs it, so it is not stored.
    #[serde(skip)]
    pub item_ends: Vec<usize>,
}

/// A tool, a block or a message of the history, with the separator before it.
#[derive(Serialize, Deserialize)]
pub(super) struct ShapeSegment {
    #[serde(rename = "of")]
    pub origin: SegmentOrigin,
    /// The digest of this segment alone.
    pub content: Digest,
    /// The digest of the request up to this segment's end, regardless of segment boundaries and marks.
    pub prefix: Digest,
    /// The size of the request up to this segment's end.
    pub end: u64,
    /// The number of the provider's content blocks that have begun by this segment's end.
    pub parts: u32,
    /// The lifetime of a cache mark after this segment, in seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum SegmentOrigin {
    Tool(String),
    Block(String),
    /// A message, by its index in the history that the caller gave.
    History(usize),
    /// Text that an append-only conversation sent earlier.
    Replay,
    /// An attachment, or content that the host put into the assembly.
    Other,
}

impl ShapeSegment {
    pub fn is_tool(&self) -> bool {
        matches!(self.origin, SegmentOrigin::Tool(_))
    }

    pub fn is_history(&self) -> bool {
        matches!(self.origin, SegmentOrigin::History(_))
    }

    pub fn is_named(&self) -> bool {
        matches!(self.origin, SegmentOrigin::Tool(_) | SegmentOrigin::Block(_))
    }
}

impl RequestShape {
    pub fn new(assembly: &Assembly, trace: &AssemblyTrace, keeps_text: bool) -> RequestShape {
        let plan = &trace.program.plan;
        let collector = plan.prompts.get(&trace.prompt).map(|prompt| DependencyCollector::new(plan, prompt));
        let (dependencies, names) =
            collector.map(|collector| (collector.dependencies, collector.names)).unwrap_or_default();
        let mut builder = ShapeBuilder { names, keeps_text, ..ShapeBuilder::default() };
        assembly.leading_tools().iter().for_each(|tool| builder.tool(tool));
        let tools = builder.segments.last().map_or(0, |segment| segment.prefix);
        let mut item_ends: Vec<_> = (1..=builder.segments.len()).collect();
        let spans = trace.origins.spans.chunk_by(|a, b| a.message == b.message);
        let spans: HashMap<_, _> = spans.filter_map(|spans| Some((spans.first()?.message, spans))).collect();
        for (index, message) in assembly.messages.iter().enumerate() {
            builder.message(message, spans.get(&index).copied().unwrap_or_default());
            item_ends.push(builder.segments.len());
        }
        let read: BTreeSet<_> =
            dependencies.values().flat_map(|entry| entry.reads.union(&entry.gates)).collect();
        let value = |name: &str| {
            if trace.program.plan.is_tool_list(name) { Some(tools) } else { value_digest(trace, name) }
        };
        let values = read.into_iter().filter_map(|name| Some((name.clone(), value(name)?))).collect();
        RequestShape { segments: builder.segments, dependencies, values, item_ends }
    }

    /// The size of the first `count` segments.
    pub fn bytes(&self, count: usize) -> u64 {
        count.checked_sub(1).and_then(|last| self.segments.get(last)).map_or(0, |segment| segment.end)
    }

    pub fn history(&self) -> impl Iterator<Item = &ShapeSegment> {
        self.segments.iter().filter(|segment| segment.is_history())
    }

    /// Each segment, with its own size.
    pub fn with_sizes(&self) -> impl Iterator<Item = (&ShapeSegment, u64)> {
        let segments = self.segments.iter().enumerate();
        segments.map(|(index, segment)| (segment, segment.end.saturating_sub(self.bytes(index))))
    }
}

fn value_digest(trace: &AssemblyTrace, name: &str) -> Option<Digest> {
    let json = match trace.values.get(name) {
        _ if trace.program.plan.is_clock(name) => trace.now.to_string(),
        Some(KnownValue::Value(value)) => to_json(&value).unwrap_or_else(|_| format!("{value:?}")),
        Some(KnownValue::Omitted) => String::new(),
        None => return None,
    };
    Some(digest([json.as_bytes()]))
}

#[derive(Default)]
struct ShapeBuilder {
    names: HashMap<NodeId, String>,
    keeps_text: bool,
    segments: Vec<ShapeSegment>,
    prefix_hasher: blake3::Hasher,
    bytes: u64,
    parts: u32,
    /// The hasher and the text of the segment that is being written.
    content: blake3::Hasher,
    text: String,
}

impl ShapeBuilder {
    fn tool(&mut self, tool: &Tool) {
        self.structure("tool");
        let schema = tool.schema.as_ref().map(ToString::to_string).unwrap_or_default();
        self.write(&format!("{}\n{}\n{schema}", tool.name, tool.description.as_deref().unwrap_or_default()));
        if let Some(extras) = tool.extras() {
            self.structure(&extras);
        }
        self.parts += 1;
        self.close(SegmentOrigin::Tool(tool.name.clone()));
        self.mark(tool.cache.as_deref());
    }

    fn message(&mut self, message: &Message, spans: &[MessageSpan]) {
        self.structure(message.role.name());
        // Anthropic counts a run of calls or of results as one block.
        let is_of_tool = |part: &Part| part.is_tool_call() || part.is_tool_result();
        let runs = message.content.chunk_by(|a, b| is_of_tool(a) && is_of_tool(b));
        if let [MessageSpan { extent: SpanExtent::Message, origin, .. }] = spans {
            self.parts += runs.count() as u32;
            message.content.iter().for_each(|part| self.part(part));
            self.close(self.segment_origin(origin));
            return message.content.iter().for_each(|part| self.marks(part));
        }
        // A block is the same block whether or not it opens its message.
        self.content.reset();
        let mut spans = spans.iter().peekable();
        for (index, part) in message.content.iter().enumerate() {
            let is_here = |span: &&MessageSpan| matches!(span.extent, SpanExtent::Text { part, .. } | SpanExtent::Part(part) if part == index);
            let here: Vec<_> = std::iter::from_fn(|| spans.next_if(is_here)).collect();
            self.parts += 1;
            match part.as_text() {
                Some(text) => self.text_part(text, &here),
                None => {
                    self.part(part);
                    let origin = here.first().map(|span| self.segment_origin(&span.origin));
                    self.close(origin.unwrap_or(SegmentOrigin::Other));
                }
            }
            self.marks(part);
        }
    }

    /// Hashes the actual text, which may not match the spans, since the host may have changed it.
    fn text_part(&mut self, mut rest: &str, spans: &[&MessageSpan]) {
        for span in spans {
            let length =
                if let SpanExtent::Text { range, .. } = &span.extent { range.len() } else { rest.len() };
            let Some((text, after)) = rest.split_at_checked(length) else { break };
            rest = after;
            if span.origin == SpanOrigin::Separator {
                self.prefix_hasher.update(text.as_bytes());
                self.bytes += text.len() as u64;
            } else {
                self.write(text);
                self.close(self.segment_origin(&span.origin));
            }
        }
        if !rest.is_empty() {
            self.write(rest);
            self.close(SegmentOrigin::Other);
        }
    }

    fn segment_origin(&self, origin: &SpanOrigin) -> SegmentOrigin {
        match origin {
            SpanOrigin::Body(id) | SpanOrigin::Frame(id) => {
                self.names.get(id).cloned().map_or(SegmentOrigin::Other, SegmentOrigin::Block)
            }
            SpanOrigin::History { index, .. } => SegmentOrigin::History(*index),
            SpanOrigin::Update(name) => SegmentOrigin::Block(name.clone()),
            SpanOrigin::Earlier | SpanOrigin::StandIn(_) => SegmentOrigin::Replay,
            SpanOrigin::Separator | SpanOrigin::Attachment => SegmentOrigin::Other,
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

    /// Hashes structure, such as a role. No text can collide with structure, as UTF-8 has no byte 0xff.
    fn structure(&mut self, what: &str) {
        for hasher in [&mut self.prefix_hasher, &mut self.content] {
            hasher.update(&[0xff]).update(what.as_bytes()).update(&[0xff]);
        }
    }

    fn write(&mut self, text: &str) {
        self.prefix_hasher.update(text.as_bytes());
        self.content.update(text.as_bytes());
        self.bytes += text.len() as u64;
        if self.keeps_text {
            self.text.push_str(text);
        }
    }

    fn close(&mut self, origin: SegmentOrigin) {
        let content = finish(&std::mem::take(&mut self.content));
        let prefix = finish(&self.prefix_hasher);
        let text = self.keeps_text.then(|| std::mem::take(&mut self.text));
        let Self { bytes: end, parts, .. } = *self;
        self.segments.push(ShapeSegment { origin, content, prefix, end, parts, mark: None, text });
    }

    fn marks(&mut self, part: &Part) {
        if let PartKind::ToolResult(result) = &part.kind {
            result.content.iter().for_each(|inner| self.marks(inner));
        }
        self.mark(part.cache.as_deref());
    }

    fn mark(&mut self, lifetime: Option<&str>) {
        if let Some(last) = self.segments.last_mut() {
            last.mark =
                last.mark.max(lifetime.and_then(|lifetime| providers::lifetime_seconds(lifetime).ok()));
        }
    }
}

//! Describes assemblies and calls to a tracer, with the names of OpenTelemetry's GenAI conventions.

use serde_json::{Map, Value as Json, json};
use tracing::Span;
use tracing::field::Empty;

use crate::engine::ledger::Entry;
use crate::plan::Api;
use crate::runtime::assembly::Assembly;
use crate::runtime::block_status::BlockStatus;
use crate::runtime::message::{Message, Part, PartKind, Role, Usage};

/// A span's attributes: strings, numbers, flags and lists of strings.
pub type SpanAttributes = Map<String, Json>;

fn attributes<const N: usize>(entries: [(&str, Json); N]) -> SpanAttributes {
    let known = entries.into_iter().filter(|(_, value)| !value.is_null());
    known.map(|(name, value)| (name.to_owned(), value)).collect()
}

fn provider_name(api: Api) -> &'static str {
    match api {
        Api::Anthropic => "anthropic",
        Api::OpenaiChat | Api::OpenaiResponses => "openai",
        Api::Gemini => "gcp.gemini",
        Api::Bedrock => "aws.bedrock",
    }
}

fn operation_name(api: Option<Api>) -> &'static str {
    if api == Some(Api::Gemini) { "generate_content" } else { "chat" }
}

impl Assembly {
    /// The attributes of a span for this assembly. They hold no text of the prompt or of the data, unless `with_text`.
    pub fn span_attributes(&self, with_text: bool) -> SpanAttributes {
        let is_shown =
            |status| matches!(status, BlockStatus::Shown | BlockStatus::Shortened | BlockStatus::Clipped);
        let shown = self.blocks.iter().filter(|block| is_shown(block.status)).map(|block| &block.name);
        let prefix = self.prefix.as_ref();
        let mut all = attributes([
            ("gen_ai.prompt.name", json!(self.trace().map(|trace| &trace.prompt))),
            ("gen_ai.prompt.version", json!(self.version)),
            ("promptplan.plan", json!(self.plan)),
            ("promptplan.run", json!(self.trace().map(|trace| &trace.stamp.run))),
            ("promptplan.model", json!(self.model_name)),
            ("promptplan.blocks", json!(Vec::from_iter(shown))),
            ("promptplan.trust", json!(self.trust)),
            ("promptplan.warnings", json!(self.warnings.len())),
            ("promptplan.budget.used", json!(self.budget.as_ref().map(|budget| budget.used))),
            ("promptplan.prefix.status", json!(prefix.map(|prefix| prefix.status))),
            ("promptplan.prefix.cause", json!(prefix.and_then(|prefix| prefix.cause))),
        ]);
        for source in &self.sources {
            let names =
                all.entry(format!("promptplan.sources.{}", source.status.name())).or_insert(json!([]));
            if let Json::Array(names) = names {
                names.push(source.name.as_str().into());
            }
        }
        if with_text {
            all.extend(self.text_attributes());
        }
        all
    }

    /// The attributes of a span for the call that sends this assembly to its model.
    pub fn call_attributes(&self) -> SpanAttributes {
        let model = self.model.as_ref().map(|(_, model)| model);
        let api = model.and_then(|model| model.api);
        attributes([
            ("gen_ai.operation.name", json!(operation_name(api))),
            ("gen_ai.provider.name", json!(api.map(provider_name))),
            (
                "gen_ai.request.model",
                json!(model.and_then(|model| model.id.as_ref()).or(self.model_name.as_ref())),
            ),
            ("gen_ai.prompt.name", json!(self.trace().map(|trace| &trace.prompt))),
            ("gen_ai.prompt.version", json!(self.version)),
        ])
    }

    /// The conventions take each of these as JSON text.
    fn text_attributes(&self) -> SpanAttributes {
        let leading = self.messages.iter().take_while(|message| message.role == Role::System).count();
        let (system, turns) = self.messages.split_at(leading);
        let parts = |message: &Message| Vec::from_iter(message.content.iter().map(described));
        let turns = turns.iter().map(|message| json!({"role": message.role, "parts": parts(message)}));
        let tools = self.tools.iter().map(|tool| {
            json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema})
        });
        attributes([
            ("gen_ai.system_instructions", Json::from_iter(system.iter().flat_map(parts)).to_string().into()),
            ("gen_ai.input.messages", Json::from_iter(turns).to_string().into()),
            ("gen_ai.tool.definitions", Json::from_iter(tools).to_string().into()),
        ])
    }
}

/// A part in the conventions' shape. Media and a provider's own parts are only named.
fn described(part: &Part) -> Json {
    match &part.kind {
        PartKind::ToolCall(call) => {
            json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments})
        }
        PartKind::ToolResult(result) => {
            json!({"type": "tool_call_response", "id": result.id, "response": Json::from_iter(result.content.iter().map(described))})
        }
        PartKind::Json { value } => json!({"type": "text", "content": value.to_value().to_string()}),
        PartKind::Media(media) => json!({"type": "media", "mime_type": media.media_type()}),
        PartKind::Provider(_) => json!({"type": "provider"}),
        _ => json!({"type": "text", "content": part.as_text()}),
    }
}

impl Usage {
    /// These tokens as the attributes of a span.
    pub fn span_attributes(&self) -> SpanAttributes {
        attributes([
            ("gen_ai.usage.input_tokens", self.prompt_tokens().into()),
            ("gen_ai.usage.output_tokens", self.output.into()),
            ("gen_ai.usage.cache_read.input_tokens", self.cache_read.into()),
            ("gen_ai.usage.cache_write.input_tokens", self.cache_write.into()),
        ])
    }
}

impl Entry {
    /// The attributes of a span for this recorded request.
    pub fn span_attributes(&self) -> SpanAttributes {
        let miss = self.miss.as_ref();
        let mut all = attributes([
            ("gen_ai.request.model", json!(self.model)),
            ("gen_ai.prompt.name", json!(self.prompt)),
            ("gen_ai.prompt.version", json!(self.version)),
            ("promptplan.trace_id", json!(self.trace_id)),
            ("promptplan.cost", json!(self.cost)),
            ("promptplan.miss.cause", json!(miss.map(|miss| miss.cause))),
            ("promptplan.miss.block", json!(miss.and_then(|miss| miss.block.as_ref()))),
        ]);
        all.extend(self.usage.span_attributes());
        all
    }
}

/// A `tracing` span for one call of a model.
pub(super) fn call_span(api: Option<Api>) -> Span {
    tracing::info_span!(
        "call",
        gen_ai.operation.name = operation_name(api),
        gen_ai.provider.name = api.map(provider_name),
        gen_ai.request.model = Empty,
        gen_ai.prompt.name = Empty,
        gen_ai.prompt.version = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_write.input_tokens = Empty,
        promptplan.trace_id = Empty,
        promptplan.cost = Empty,
        promptplan.miss.cause = Empty,
        promptplan.miss.block = Empty,
    )
}

pub(super) fn record_in_span(span: &Span, entry: &Entry) {
    for (name, value) in entry.span_attributes() {
        // OpenTelemetry has no unsigned attributes, and its bridge would write a `u64` as text.
        match value.as_i64() {
            Some(count) => span.record(name.as_str(), count),
            None if value.is_number() => span.record(name.as_str(), value.as_f64()),
            None => span.record(name.as_str(), value.as_str()),
        };
    }
}

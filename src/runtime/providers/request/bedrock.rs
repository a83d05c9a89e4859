//! Amazon Bedrock Converse.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::output::AnswerFormat;
use super::tools::{AdaptedTool, Function};
use super::turns::ApiTurn;
use super::write::{self, non_empty, object, with_unread};
use super::{AdaptedRequest, Target};
use crate::runtime::message::{Media, Part, PartKind, ToolCall, ToolResult};
use crate::runtime::wording::quoted;

pub(super) fn body(target: &mut Target, mut adapted: AdaptedRequest) -> Result<Value, String> {
    add_requirements(target, &mut adapted);
    let max_tokens = target.model.max_output_tokens;
    let mut writer = ConverseWriter { target, document_names: HashSet::new() };
    let system = adapted.system.iter().map(|turn| writer.blocks(turn)).collect::<Result<Vec<_>, _>>()?;
    let messages = adapted.turns.iter().map(|turn| writer.message(turn)).collect::<Result<Value, _>>()?;
    Ok(object! {
        "toolConfig": non_empty(adapted.tools.into_iter().flat_map(tool)).map(|tools| object! {"tools": tools}),
        "system": non_empty(system.into_iter().flatten()),
        "messages": messages,
        "inferenceConfig": max_tokens.map(|tokens| object! {"maxTokens": tokens}),
        "outputConfig": adapted.format.map(output_config),
    })
}

/// Adds what Converse requires of any request with a call or with a document.
fn add_requirements(target: &mut Target, adapted: &mut AdaptedRequest) {
    for ApiTurn { index, message } in &mut adapted.turns {
        if message.has_tool_call() && adapted.tools.is_empty() {
            target.warn(
                *index,
                "takes tool calls in a history only when a tool is offered, so a placeholder is",
            );
            adapted.tools.push(placeholder_tool());
        }
        let is_said = |part: &Part| part.as_text().is_some() || part.is_tool_result();
        if message.content.iter().any(Part::is_document) && !message.content.iter().any(is_said) {
            target.warn(*index, "takes a document only with text in the same turn, so a line was added");
            message.content.insert(0, Part::text("(A document is attached.)".into()));
        }
    }
}

fn placeholder_tool() -> AdaptedTool {
    let function = Function {
        description: Some("No tool is available now. Never call this one.".into()),
        schema: json!({"type": "object", "properties": {}}),
        is_strict: false,
    };
    let name = "no_tool".into();
    AdaptedTool {
        name,
        function: Some(function),
        fields: Map::new(),
        is_deferred: false,
        cache: None,
        marker: None,
    }
}

fn tool(tool: AdaptedTool) -> impl Iterator<Item = Value> {
    let written = match tool.function {
        Some(Function { description, schema, is_strict }) => {
            let spec = object! {
                "name": tool.name,
                "description": description,
                "inputSchema": object! {"json": schema},
                "strict": is_strict.then_some(true),
            };
            object! {"toolSpec": write::with_fields(spec, &tool.fields)}
        }
        None => tool.fields.into(),
    };
    std::iter::once(written).chain(tool.marker.map(cache_point))
}

fn cache_point(marker: Value) -> Value {
    object! {"cachePoint": marker}
}

fn output_config(format: AnswerFormat) -> Value {
    let definition = object! {"name": AnswerFormat::NAME, "schema": format.schema.to_string()};
    object! {"textFormat": object! {"type": "json_schema", "structure": object! {"jsonSchema": definition}}}
}

struct ConverseWriter<'a, 'b> {
    target: &'a mut Target<'b>,
    /// No two documents of a request may share a name.
    document_names: HashSet<String>,
}

impl ConverseWriter<'_, '_> {
    fn message(&mut self, turn: &ApiTurn) -> Result<Value, String> {
        let written = object! {"role": turn.wire_role().name(), "content": self.blocks(turn)?};
        Ok(with_unread(written, &turn.message.native))
    }

    fn blocks(&mut self, turn: &ApiTurn) -> Result<Vec<Value>, String> {
        let mut blocks = Vec::new();
        for part in &turn.message.content {
            blocks.push(self.block(turn.index, part)?);
            blocks.extend(part.native.marker.clone().map(cache_point));
        }
        Ok(blocks)
    }

    fn block(&mut self, index: usize, part: &Part) -> Result<Value, String> {
        let written = match &part.kind {
            PartKind::Media(media) => self.media(index, media)?,
            PartKind::ToolCall(call @ ToolCall { id, name, .. }) => {
                let input = write::arguments(call);
                object! {"toolUse": object! {"toolUseId": id.as_deref(), "name": name.as_str(), "input": input}}
            }
            PartKind::ToolResult(result) => self.result(index, result)?,
            PartKind::Json { value } => json!({"json": value}),
            PartKind::Provider(provider) => provider.value.clone(),
            _ => object! {"text": part.as_text()},
        };
        Ok(with_unread(written, &part.native))
    }

    fn result(&mut self, index: usize, result: &ToolResult) -> Result<Value, String> {
        let content =
            result.content.iter().map(|inner| self.block(index, inner)).collect::<Result<Value, _>>()?;
        let status = result.is_error.then_some("error");
        let result = object! {"toolUseId": result.id.as_deref(), "content": content, "status": status};
        Ok(object! {"toolResult": result})
    }

    fn media(&mut self, index: usize, media: &Media) -> Result<Value, String> {
        let source = match media.url() {
            None => object! {"bytes": media.base64()},
            Some(_) if !self.target.profile.s3_media => {
                return Err(self
                    .target
                    .error(index, &format!("takes media only as bytes for {}", quoted(self.target.id))));
            }
            Some(uri) if uri.starts_with("s3://") => object! {"s3Location": object! {"uri": uri}},
            Some(_) => {
                return Err(self.target.error(index, "takes media only as bytes or by an `s3://` URL"));
            }
        };
        let Some(format) = media.extension().or(media.text().and(Some("txt"))) else {
            return Err(self.target.error(index, &format!("takes no {}", quoted(media.media_type()))));
        };
        if !media.is_document() {
            let kind = if media.is_image() {
                "image"
            } else if media.is_audio() {
                "audio"
            } else {
                "video"
            };
            return Ok(Value::from_iter([(kind, object! {"format": format, "source": source})]));
        }
        let name = self.document_name(index, media.name());
        Ok(object! {"document": object! {"format": format, "name": name, "source": source}})
    }

    fn document_name(&mut self, index: usize, given: Option<&str>) -> String {
        let base = allowed_name(given.unwrap_or_default());
        let mut name = base.clone();
        let mut number = self.document_names.len();
        while !self.document_names.insert(name.clone()) {
            number += 1;
            name =
                format!("{} {number}", base.chars().take(MAX_NAME_LEN - 20).collect::<String>().trim_end());
        }
        if given.is_some_and(|given| given != name) {
            let predicate =
                "takes only distinct document names of letters, digits and `-()[]`, so one was rewritten";
            self.target.warn(index, predicate);
        }
        name
    }
}

const MAX_NAME_LEN: usize = 200;

fn allowed_name(given: &str) -> String {
    let sanitize = |punctuation: &str| {
        let words = given.split(|c: char| !c.is_ascii_alphanumeric() && !punctuation.contains(c));
        let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        name.truncate(MAX_NAME_LEN);
        String::from(name.trim_end())
    };
    // A rewritten name loses its brackets: tidying their contents could forge a header after the guard has run.
    let name = Some(sanitize("-()[]")).filter(|name| name == given).unwrap_or_else(|| sanitize("-()"));
    if name.is_empty() { "document".into() } else { name }
}

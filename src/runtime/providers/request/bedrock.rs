//! Amazon Bedrock Converse.

use std::collections::HashSet;

use serde_json::Value;

use super::tools::{AdaptedTool, AnswerFormat};
use super::turns::ApiTurn;
use super::write::{self, non_empty, object, with_unread};
use super::{AdaptedRequest, Target};
use crate::runtime::message::{Media, Part, PartKind, Role, ToolCall, ToolResult};
use crate::runtime::suggest::quoted;

pub(super) fn body(target: &mut Target, adapted: AdaptedRequest) -> Result<Value, String> {
    check(target, &adapted)?;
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

fn check(target: &Target, adapted: &AdaptedRequest) -> Result<(), String> {
    let is_document = |part: &Part| matches!(&part.kind, PartKind::Media(media) if !media.is_image());
    for (position, turn) in adapted.turns.iter().enumerate() {
        let message = &turn.message;
        let has_document = message.content.iter().any(is_document);
        let predicate = if position == 0 && message.role == Role::Assistant {
            "needs the conversation to start with a user message"
        } else if message.has_tool_call() && adapted.tools.is_empty() {
            "takes tool calls in a history only when the prompt offers a tool"
        } else if has_document && message.has_tool_result() {
            "takes no document in the same turn as a tool result"
        } else if has_document && message.content.iter().all(|part| part.as_text().is_none()) {
            "takes a document only with text in the same turn"
        } else {
            continue;
        };
        return Err(target.error(turn.index, predicate));
    }
    Ok(())
}

fn tool(tool: AdaptedTool) -> impl Iterator<Item = Value> {
    let schema = object! {"json": tool.schema};
    let spec = object! {"name": tool.name, "description": tool.description, "inputSchema": schema};
    std::iter::once(object! {"toolSpec": spec}).chain(tool.marker.map(cache_point))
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
            PartKind::Json { value } => serde_json::json!({"json": value}),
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
            Some(uri) if uri.starts_with("s3://") => object! {"s3Location": object! {"uri": uri}},
            Some(_) => {
                return Err(self.target.error(index, "takes media only as bytes or by an `s3://` URL"));
            }
        };
        let Some(format) = media.extension().or(media.text().and(Some("txt"))) else {
            return Err(self.target.error(index, &format!("takes no {}", quoted(media.media_type()))));
        };
        if media.is_image() {
            return Ok(object! {"image": object! {"format": format, "source": source}});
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

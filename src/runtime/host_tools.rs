//! Reads the host's definitions of the tools that a project declares by name alone.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use crate::plan::{Api, Plan, ProviderFields, is_tool_name};
use crate::runtime::error::Error;
use crate::runtime::message::{SCHEMA_KEYS, Tool, ToolOrigin};
use crate::runtime::wording::quoted;

/// The keys of an MCP tool that are for the host, and that no API has a place for.
const FOR_THE_HOST: [&str; 6] = ["title", "annotations", "outputSchema", "execution", "icons", "_meta"];

pub(super) fn read_host_tools(
    plan: &Plan,
    json: &Json,
    warnings: &mut Vec<String>,
) -> Result<Vec<Tool>, Error> {
    let list = json
        .as_array()
        .ok_or_else(|| Error::data("`tools` must be a list of `{name, description, schema}`"))?;
    let mut names = BTreeSet::new();
    let mut tools = Vec::new();
    for (index, given) in list.iter().enumerate() {
        let mut fields = given.as_object().cloned().unwrap_or_default();
        unwrap_chat_function(&mut fields);
        fields.retain(|key, value| !value.is_null() && !FOR_THE_HOST.contains(&key.as_str()));
        let tool =
            take_tool(&mut fields).map_err(|cause| Error::data(format!("`tools[{index}]` {cause}")))?;
        if !names.insert(tool.name.clone()) {
            return Err(Error::data(format!("`tools` has two tools named `{}`", tool.name)));
        }
        if !plan.declares_tool(&tool.name) {
            let name = &tool.name;
            warnings.push(format!(
                "tool `{name}` is left out; declare `tool {name}`, and list it in the prompt's `tools`"
            ));
        } else if !fields.is_empty() {
            let keys = Vec::from_iter(fields.keys().take(10).map(|key| quoted(key))).join(", ");
            let help = "to send an API's own fields, give them as `provider: {API: {…}}`";
            warnings.push(format!("tool `{}` is sent without its {keys}; {help}", tool.name));
        }
        tools.push(tool);
    }
    Ok(tools)
}

/// OpenAI's Chat nests a tool's definition under `function`, where it may have no `parameters`.
fn unwrap_chat_function(fields: &mut Map<String, Json>) {
    if let Some(function) = fields.get_mut("function").and_then(Json::as_object_mut).map(std::mem::take) {
        fields.shift_remove("function");
        fields.insert("parameters".into(), json!({"type": "object", "properties": {}}));
        fields.extend(function.into_iter().filter(|(_, value)| !value.is_null()));
    }
}

/// Takes the keys that it reads out of `fields`. The error completes a sentence about the tool.
fn take_tool(fields: &mut Map<String, Json>) -> Result<Tool, String> {
    const NEEDS: &str = "needs a valid `name`, and a `schema` object or a provider's `type`";
    let name = fields.get("name").and_then(Json::as_str).filter(|name| is_tool_name(name));
    let mut tool = Tool { origin: ToolOrigin::Schema, ..Tool::named(name.ok_or(NEEDS)?) };
    if fields.get("type").is_some_and(|kind| kind != "function" && kind != "custom") {
        // Only these APIs name their own tools by a `type`.
        let definition = std::mem::take(fields);
        tool.provider = [Api::Anthropic, Api::OpenaiResponses].map(|api| (api, definition.clone())).into();
        if let Some(unnamed) = tool.provider.get_mut(&Api::OpenaiResponses) {
            unnamed.shift_remove("name");
        }
        return Ok(tool);
    }
    fields.retain(|key, _| key != "name" && key != "type");
    tool.description = take(fields, "description", "a string")?;
    tool.strict = take(fields, "strict", "a bool")?;
    tool.defer_loading = take(fields, "defer_loading", "a bool")?.unwrap_or(false);
    tool.provider =
        take::<ProviderFields>(fields, "provider", "an object of fields for each API")?.unwrap_or_default();
    tool.schema = SCHEMA_KEYS.iter().find_map(|key| fields.shift_remove(*key));
    if tool.schema.as_ref().is_some_and(Json::is_object) || tool.is_providers_own() {
        Ok(tool)
    } else {
        Err(NEEDS.into())
    }
}

fn take<T: for<'de> Deserialize<'de>>(
    fields: &mut Map<String, Json>,
    key: &str,
    kind: &str,
) -> Result<Option<T>, String> {
    let read = |value| serde_json::from_value(value).map_err(|_| format!("has a `{key}` that is not {kind}"));
    fields.shift_remove(key).map(read).transpose()
}

//! Adapts tool definitions to a provider.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::Target;
use super::names::{NameRules, mapped_tool_name};
use crate::plan::Api;
use crate::runtime::message::{Tool, ToolOrigin};
use crate::runtime::providers::models::Vendor;
use crate::runtime::providers::schema::{self, ClaudeAllowance, FittedSchema, Reading};
use crate::runtime::wording::quoted;

const MAX_CHAT_TOOLS: usize = 128;

/// A tool definition that the provider accepts.
#[derive(Default)]
pub(super) struct AdaptedTool {
    /// The name that is sent.
    pub name: String,
    /// `None` for a tool of the provider's own, which `fields` define.
    pub function: Option<Function>,
    /// The project's or the host's fields for this API.
    pub fields: Map<String, Value>,
    pub is_deferred: bool,
    pub cache: Option<String>,
    /// The provider's JSON for a cache mark, set by the `cache_marks` pass.
    pub marker: Option<Value>,
}

/// A tool that the host runs.
pub(super) struct Function {
    pub description: Option<String>,
    pub schema: Value,
    pub is_strict: bool,
}

/// Adapts the tools of one request, which share some limits.
pub(super) struct ToolAdapter {
    pub allowance: ClaudeAllowance,
    /// The reason why no tool can be deferred, if there is one.
    why_not_deferred: Option<String>,
    /// The names by which the model calls the provider's own tools.
    providers_names: HashSet<String>,
}

impl ToolAdapter {
    pub fn new(target: &Target, tools: &[Tool]) -> ToolAdapter {
        let is_search = |tool: &Tool| {
            tool.provider
                .get(&target.api)
                .and_then(|fields| fields.get("type"))
                .is_some_and(|kind| kind == "tool_search")
        };
        let why_not_deferred = match target.api {
            _ if !target.profile.deferred_tools => {
                Some(format!("cannot defer a tool for {}", target.model_name()))
            }
            Api::OpenaiResponses if !tools.iter().any(is_search) => {
                Some("defers tools only beside its own `tool_search`".into())
            }
            // On Anthropic, any tool can search, by returning references.
            _ => tools.iter().all(|tool| tool.defer_loading).then(|| "cannot defer every tool".into()),
        };
        let own_name = |tool: &Tool| Some(tool.provider.get(&target.api)?.get("name")?.as_str()?.to_owned());
        ToolAdapter {
            allowance: ClaudeAllowance::new(target.profile.large_schemas),
            why_not_deferred,
            providers_names: tools
                .iter()
                .filter(|tool| tool.is_providers_own())
                .filter_map(own_name)
                .collect(),
        }
    }

    pub fn adapt_all(&mut self, target: &mut Target, tools: &[Tool]) -> Result<Vec<AdaptedTool>, String> {
        let mut adapted = Vec::<AdaptedTool>::new();
        let mut names = HashSet::new();
        for tool in tools {
            match self.adapt(target, tool)? {
                Some(sent) if !names.insert(sent.name.clone()) => {
                    return Err(format!("the tool {} is offered twice", quoted(&sent.name)));
                }
                Some(sent) => adapted.push(sent),
                // The cache mark moves to the previous tool, unless that has a mark: an earlier mark lives longer.
                None => {
                    if let Some(last) = adapted.last_mut().filter(|last| last.cache.is_none()) {
                        last.cache.clone_from(&tool.cache);
                    }
                }
            }
        }
        if target.api == Api::OpenaiChat
            && target.profile.vendor == Vendor::OpenAi
            && adapted.len() > MAX_CHAT_TOOLS
        {
            let count = adapted.len();
            return Err(
                target.sentence(&format!("takes at most {MAX_CHAT_TOOLS} tools, but {count} are offered"))
            );
        }
        let functions = adapted.iter().filter(|tool| tool.function.is_some()).count();
        if !target.profile.combines_tools && (1..adapted.len()).contains(&functions) {
            let predicate = format!("takes no tool of its own beside others for {}", target.model_name());
            return Err(target.sentence(&predicate));
        }
        Ok(adapted)
    }

    /// `None` if the tool is left out, with a warning. Only a tool from data, or one that the host has not supplied, is.
    pub fn adapt(&mut self, target: &mut Target, tool: &Tool) -> Result<Option<AdaptedTool>, String> {
        let location = format!("tool {}", quoted(&tool.name));
        if tool.is_unsupplied() {
            target
                .warnings
                .push(format!("{location} is left out: the host must supply it, in the data's `tools`"));
            return Ok(None);
        }
        let fields = tool.provider.get(&target.api).cloned();
        let function = match self.function(target, &location, tool) {
            Ok(None) if fields.is_none() => {
                let predicate =
                    format!("has no definition of it; give it `provider {} …`", target.api.name());
                return Err(format!("{location}: {}", target.sentence(&predicate)));
            }
            Ok(function) => function,
            Err(cause) if tool.origin == ToolOrigin::Data => {
                target.warnings.push(format!("{location} is left out: {cause}"));
                return Ok(None);
            }
            Err(cause) => return Err(format!("{location}: {cause}")),
        };
        if let Some(why) = self.why_not_deferred.as_ref().filter(|_| tool.defer_loading) {
            target.warn_at(&location, &format!("{why}, so deferred tools are loaded from the start"));
        }
        Ok(Some(AdaptedTool {
            name: sent_name(target, &location, &tool.name),
            function,
            fields: fields.unwrap_or_default(),
            is_deferred: tool.defer_loading && self.why_not_deferred.is_none(),
            cache: tool.cache.clone(),
            marker: None,
        }))
    }

    fn function(
        &mut self,
        target: &mut Target,
        location: &str,
        tool: &Tool,
    ) -> Result<Option<Function>, String> {
        if tool.is_providers_own() {
            return Ok(None);
        }
        if self.providers_names.contains(&tool.name) {
            return Err("one of the provider's own tools has its name".into());
        }
        let no_parameters = json!({"type": "object", "properties": {}, "additionalProperties": false});
        let given = tool.schema.as_ref().unwrap_or(&no_parameters);
        let FittedSchema { schema, is_loosened } =
            schema::fit(target.api, given).map_err(|cause| format!("its schema {cause}"))?;
        check_parameter_names(target, &schema)?;
        if is_loosened {
            let predicate =
                "takes no alternatives or conditions at a schema's root, so they are only described";
            target.warn_always(location, predicate);
        }
        let strict = self.strict_schema(target, location, tool, &schema, is_loosened);
        let description = tool.description.clone().filter(|description| !description.trim().is_empty());
        Ok(Some(Function { description, is_strict: strict.is_some(), schema: strict.unwrap_or(schema) }))
    }

    /// The strict form of a schema, if the tool asks for one, or if the model's default is to be strict and that changes
    /// nothing that the tool accepts.
    fn strict_schema(
        &mut self,
        target: &mut Target,
        location: &str,
        tool: &Tool,
        schema: &Value,
        is_loosened: bool,
    ) -> Option<Value> {
        if !tool.strict.unwrap_or(target.profile.strict_tools) {
            return None;
        }
        let is_wanted = tool.strict.is_some() || tool.origin == ToolOrigin::Params;
        let reading = if is_wanted { Reading::Record } else { Reading::Literal };
        let can_be_strict =
            target.api.is_openai() || target.api.follows_anthropic() && target.profile.structured_output;
        let strict = match is_loosened {
            _ if !can_be_strict => Err("a tool's schema on this model"),
            true => Err("alternatives at the root"),
            false => {
                target.strict_schema(location, schema, reading, |schema| self.allowance.take(schema, true))
            }
        };
        if let Some(feature) = strict.as_ref().err().filter(|_| is_wanted) {
            target.warn_always(location, &format!("cannot enforce {feature}, so the schema is not strict"));
        }
        strict.ok()
    }
}

fn check_parameter_names(target: &Target, schema: &Value) -> Result<(), String> {
    if !target.is_claude() && target.profile.vendor != Vendor::Claude {
        return Ok(());
    }
    let rules = NameRules::CLAUDE_PARAMETER;
    let mut names = schema.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    match names.find(|name| !rules.allows(name)) {
        Some(name) => {
            Err(target.sentence(&format!("takes only parameter names of {rules}, not {}", quoted(name))))
        }
        None => Ok(()),
    }
}

fn sent_name(target: &mut Target, location: &str, name: &str) -> String {
    let rules = NameRules::for_names(target.api);
    if rules.allows(name) {
        return name.to_owned();
    }
    let mapped = mapped_tool_name(name);
    let predicate = format!(
        "takes only names of {rules}, so some tools are sent under others; `tool_names` maps calls back"
    );
    target.warn_at(location, &predicate);
    target.tool_names.insert(mapped.clone(), name.to_owned());
    mapped
}

impl Target<'_> {
    /// The strict form of a schema, with a warning for the constraints that it only describes. `take_share` is called
    /// where Claude's limits apply.
    pub(super) fn strict_schema(
        &mut self,
        location: &str,
        schema: &Value,
        reading: Reading,
        take_share: impl FnOnce(&Value) -> Result<(), &'static str>,
    ) -> Result<Value, &'static str> {
        let strict = schema::strict(self.api, schema, reading)?;
        if self.is_claude() {
            take_share(&strict.schema)?;
        }
        if !strict.relaxed.is_empty() {
            let keywords = Vec::from_iter(strict.relaxed.iter().map(|word| quoted(word))).join(", ");
            self.warn_always(
                location,
                &format!("cannot enforce {keywords}, so the schema only describes it"),
            );
        }
        Ok(strict.schema)
    }
}

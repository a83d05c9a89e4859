//! What each model accepts and obeys: an id is read by one rule (`id`), and looked up in one table (`table`).

mod id;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use self::id::{ModelId, Spelling};
use crate::plan::{Ability, Api, Counter, Model};

/// The maker of a model, whose conventions hold on whichever API serves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vendor {
    Claude,
    /// OpenAI's own models, on OpenAI's APIs.
    OpenAi,
    Gemini,
    Mistral,
    Other,
    Unknown,
}

/// The changes to a conversation's tools that can be appended to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ToolChanges {
    None,
    /// New tools and new definitions, but no withdrawals.
    Additions,
    All,
}

/// The abilities of one model on one API.
#[derive(Clone, Debug)]
pub(crate) struct ModelProfile {
    pub api: Api,
    pub vendor: Vendor,
    pub tokenizer: Counter,

    /// It obeys a system message that comes after the first turn.
    pub later_system: bool,
    pub leading_assistant: bool,
    /// A request may end with an assistant message.
    pub prefill: bool,
    /// The user's content may directly follow tool results.
    pub content_after_results: bool,
    pub documents_after_results: bool,
    pub media_in_results: bool,
    pub s3_media: bool,
    /// A tool result can say that the tool failed.
    pub error_flag: bool,

    /// The provider holds an answer to a JSON Schema.
    pub structured_output: bool,
    /// The provider holds an answer to being JSON, of any shape.
    pub json_mode: bool,
    /// Claude's limits on the optional and union-typed properties of strict schemas are lifted.
    pub large_schemas: bool,
    /// Tools are strict without being asked to be, where that changes nothing that they accept.
    pub strict_tools: bool,
    /// A request can make the model call a tool.
    pub forced_tools: bool,
    pub deferred_tools: bool,
    /// The host's tools may be offered beside the provider's own, or beside a schema for the answer.
    pub combines_tools: bool,
    pub tool_changes: ToolChanges,

    /// Chat's limit on an answer is `max_completion_tokens`. Several servers silently ignore that field.
    pub max_completion_tokens: bool,
    pub sampling: bool,
    pub temperature_with_top_p: bool,
    pub reasons_by_default: bool,
    pub sampling_while_reasoning: bool,
    pub tools_while_reasoning: bool,
    pub thinking_budget: bool,
    /// The provider refuses signed thinking once the system text, the tools or the messages before it have changed.
    pub bound_thinking: bool,
    /// A tool call must have a thought signature.
    pub thought_signatures: bool,

    /// The lifetimes that a cache mark can have. Empty if the model takes no marks.
    pub mark_lifetimes: &'static [&'static str],
    pub marks_on_tools: bool,
    /// Marks may come after the system prompt.
    pub marks_on_turns: bool,
    /// OpenAI's extended retention is the default.
    pub retains_for_a_day: bool,
}

/// The model's declared tokenizer, or else the one that its id implies.
pub(crate) fn counter_of(model: &Model) -> Counter {
    let implied = || model.api.map(|_| ModelProfile::of(model).tokenizer);
    model.tokenizer.clone().or_else(implied).unwrap_or_default()
}

impl ModelProfile {
    /// The profile of a model on its own API. A model that the host calls is taken to be on its maker's.
    pub fn of(model: &Model) -> ModelProfile {
        let by_maker = || match ModelProfile::on(Api::Anthropic, model).vendor {
            Vendor::Claude => Api::Anthropic,
            _ => Api::OpenaiChat,
        };
        ModelProfile::on(model.api.unwrap_or_else(by_maker), model)
    }

    pub fn on(api: Api, model: &Model) -> ModelProfile {
        let id = ModelId::parse(model.known_as());
        let mut profile = ModelProfile::cautious(api, &id);
        for row in table::TABLE.iter().filter(|row| row.apis.contains(&api)) {
            if row.families.split_whitespace().any(|family| id.is_in(family, row.from)) {
                (row.facts)(&mut profile);
            }
        }
        profile.allow_for_platform(model);
        model.abilities.iter().for_each(|(ability, has)| profile.set(*ability, *has));
        profile
    }

    /// The profile of an unknown model. It is sent only what its API's servers share, and is refused nothing that some
    /// model takes: a provider's error is loud, and a feature that is ignored is not.
    fn cautious(api: Api, id: &ModelId) -> ModelProfile {
        // On Bedrock, most vendors reject a cache mark. An id that names none is trusted to suit the prompt's marks.
        let takes_marks =
            api == Api::Anthropic || api == Api::Bedrock && !matches!(id.spelling, Spelling::Bedrock { .. });
        ModelProfile {
            api,
            vendor: Vendor::Unknown,
            tokenizer: Counter::Estimate,
            later_system: false,
            leading_assistant: api != Api::Bedrock,
            prefill: true,
            content_after_results: true,
            documents_after_results: true,
            media_in_results: api != Api::OpenaiChat,
            s3_media: true,
            error_flag: !api.is_openai(),
            structured_output: !api.follows_anthropic(),
            json_mode: false,
            large_schemas: false,
            strict_tools: false,
            forced_tools: true,
            deferred_tools: false,
            combines_tools: true,
            tool_changes: ToolChanges::None,
            max_completion_tokens: false,
            sampling: true,
            temperature_with_top_p: true,
            reasons_by_default: false,
            sampling_while_reasoning: true,
            tools_while_reasoning: true,
            thinking_budget: true,
            bound_thinking: false,
            thought_signatures: api == Api::Gemini,
            mark_lifetimes: if takes_marks { &["5m", "1h"] } else { &[] },
            marks_on_tools: !api.is_openai(),
            marks_on_turns: true,
            retains_for_a_day: false,
        }
    }

    /// Corrects for what stands between the request and the model, which the model's own id reveals and `like` does not.
    fn allow_for_platform(&mut self, model: &Model) {
        let spelling = ModelId::parse(model.id.as_deref().unwrap_or_default()).spelling;
        if spelling == Spelling::Routed {
            // A router translates these for the model, and knows only the older field.
            self.sampling_while_reasoning = true;
            self.tools_while_reasoning = true;
            self.max_completion_tokens = false;
        }
        // Only the makers' own servers are known to take tool changes, and another would fail in mid-conversation.
        if model.base_url.is_some() || !matches!(spelling, Spelling::Plain | Spelling::FineTune) {
            self.tool_changes = ToolChanges::None;
        }
        // Responses withdraws a tool through `tool_choice`.
        if self.api == Api::OpenaiResponses && model.parameters.contains_key("tool_choice") {
            self.tool_changes = self.tool_changes.min(ToolChanges::Additions);
        }
    }

    fn set(&mut self, ability: Ability, has: bool) {
        match ability {
            Ability::LaterSystem => self.later_system = has && self.api != Api::Gemini,
            Ability::StructuredOutput => self.structured_output = has,
            Ability::StrictTools => self.strict_tools = has,
            Ability::ForcedTools => self.forced_tools = has,
            Ability::DeferredTools => self.deferred_tools = has && self.api.has_tool_search(),
            Ability::ToolChanges if has && self.api.has_tool_search() => self.tool_changes = ToolChanges::All,
            Ability::ToolChanges => self.tool_changes = ToolChanges::None,
            Ability::ToolsWhileReasoning => self.tools_while_reasoning = has,
            Ability::MaxCompletionTokens => self.max_completion_tokens = has,
            Ability::Prefill => self.prefill = has,
            Ability::BoundThinking => self.bound_thinking = has && self.api.follows_anthropic(),
            Ability::Sampling => {
                self.sampling = has;
                self.sampling_while_reasoning = has;
                self.temperature_with_top_p = has;
            }
            Ability::CacheMarks => {
                self.mark_lifetimes = match self.mark_format() {
                    Api::Anthropic | Api::Bedrock if has => &["5m", "1h"],
                    Api::OpenaiChat if has => &["30m"],
                    Api::OpenaiResponses if has => &["30m", "12h"],
                    _ => &[],
                }
            }
        }
    }

    /// The API whose markers this model takes. On Chat, all but OpenAI have adopted Anthropic's `cache_control`.
    pub fn mark_format(&self) -> Api {
        if self.api == Api::OpenaiChat && self.vendor != Vendor::OpenAi { Api::Anthropic } else { self.api }
    }

    /// The positions at which a conversation's updates to the system text can be system messages.
    pub fn system_updates(&self) -> SystemUpdates {
        match self.later_system {
            false => SystemUpdates::Never,
            true if self.api.follows_anthropic() => SystemUpdates::BeforeAnswer,
            true => SystemUpdates::Anywhere,
        }
    }
}

/// Whether some row of the table is for this id.
#[cfg(feature = "compiler")]
pub(crate) fn is_known_model(id: &str) -> bool {
    let model = Model { id: Some(id.to_owned()), ..Model::default() };
    ModelProfile::of(&model).vendor != Vendor::Unknown
}

pub(super) fn id(model: &Model) -> Result<&str, String> {
    let id = model.id.as_deref().filter(|id| !id.is_empty());
    id.ok_or_else(|| "the request needs a model id: add `id=` to the prompt's model".into())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SystemUpdates {
    /// Updates are sent as user messages, which every model reads.
    Never,
    /// Only between a user's turn and the model's answer.
    BeforeAnswer,
    Anywhere,
}

impl SystemUpdates {
    pub fn is_allowed(self, follows_user: bool) -> bool {
        self == SystemUpdates::Anywhere || self == SystemUpdates::BeforeAnswer && follows_user
    }
}

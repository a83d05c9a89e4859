//! The contract with the adapters of agent frameworks, which run the tool loop and write the body themselves.
//!
//! At each step an adapter converts what its framework is about to send into a [`FrameworkStep`], and converts the
//! [`FrameworkRequest`] back. Every decision is made here, so an adapter only converts.
//!
//! Messages cross in promptplan's own shape. To get its own objects back, an adapter numbers them, and gives each
//! message and part `"native": {"origin": NUMBER}`. The number survives every edit, and what promptplan adds has none.
//! A part with no text from a user or a tool, and no neutral form, is a `provider` part whose `value` has the `type`
//! `framework`. Claude's thinking takes Anthropic's shape, so that it is known to be signed.
//! The `value` may state a `kind`: `result` for that of a tool which the provider ran, or `note` for a part that a
//! request can do without, such as an approval.
//! A stranger's text in a user's message, such as a framework's own summary, is a `provider` part whose `value` has the
//! `type` `framework_result` and a `text`. It is guarded and trusted as a tool's result, and comes back as text.
//!
//! Where the messages outlive the adapter's objects, `"native": {"framework": …}` holds their other fields instead.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json};

use crate::plan::{Ability, Api, Model, Node, Plan, Prompt, Refuser, SectionKind, ToolChoice};
use crate::runtime::assemble::Program;
use crate::runtime::data::{self, DATA};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::message::{Message, Part, Tool};
use crate::runtime::providers::ModelProfile;
use crate::runtime::template::tape::{JsonView, Tape};
use crate::runtime::wording::quoted;

/// What a framework is about to send to its model. Read it from JSON.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FrameworkStep {
    /// The API of the framework's model, if it is one of ours.
    api: Option<Api>,
    /// The provider's name for that model.
    model_id: Option<String>,
    /// The agent's own settings that concern the cache and thinking, as fields of that API's body.
    #[serde(default)]
    parameters: Map<String, Json>,
    /// Whether the framework sends a system message after the first turn as it is.
    #[serde(default)]
    later_system: bool,
    /// The agent's own instructions, which the adapter sends ahead of ours. A budget counts them.
    #[serde(default)]
    pub(crate) instructions: Vec<String>,
    /// The history, without those instructions.
    messages: Box<RawValue>,
    /// The tools that the framework can run.
    #[serde(default)]
    pub(crate) tools: Vec<Tool>,
}

/// A request for a framework to send, with its marks and its thinking fitted to the model.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct FrameworkRequest {
    /// The API that it is fitted to: the framework's, or else the declared model's.
    pub api: Option<Api>,
    /// The API whose kind of cache marker that model takes.
    pub mark_format: Option<Api>,
    /// The parts of the leading system messages.
    pub system: Vec<Part>,
    /// The other messages. Each `cache` is a lifetime that the provider offers, on a part that it can mark.
    pub messages: Vec<Message>,
    /// The tools to offer, in order. One that has only `provider` fields is the provider's own.
    pub tools: Vec<Tool>,
    /// Whether the model must call a tool, if the prompt says.
    pub tool_choice: Option<ToolChoice>,
    /// Fields to set in the provider's body, each in place of the agent's own: `thinking`, `context_management`, or
    /// Bedrock's `additionalModelRequestFields`.
    pub parameters: Map<String, Json>,
    /// The values that those fields need in the header `anthropic-beta`.
    pub betas: Vec<String>,
    /// What the provider could not take, and what was done about it.
    pub warnings: Vec<String>,
}

/// How a prompt suits a framework, for its adapter to report at set-up.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FrameworkFit {
    /// The input that takes the framework's messages, if the prompt has one.
    pub history: Option<String>,
    /// Whether any tool of the project states its `effect`, for a resumed call that has no turn to ask.
    pub declares_effects: bool,
    /// Whether any model refuses private text, so that an adapter must not send a request to another than it names.
    pub refuses_private: bool,
    /// One for each thing in the prompt that the framework cannot carry.
    pub warnings: Vec<String>,
}

/// A step, with the model that it really goes to.
pub(crate) struct FrameworkTarget<'s> {
    pub step: &'s FrameworkStep,
    pub model: Model,
    pub profile: ModelProfile,
    pub warning: Option<String>,
}

impl<'s> FrameworkTarget<'s> {
    pub fn new(plan: &Plan, name: Option<&str>, step: &'s FrameworkStep) -> FrameworkTarget<'s> {
        let declared = name.and_then(|name| plan.models.get(name));
        let other_id = step
            .model_id
            .as_ref()
            .filter(|id| declared.is_some_and(|it| it.id.is_some() && !step.is_for(it)) && !id.is_empty());
        let warning = name.zip(other_id).map(|(name, id)| {
            format!(
                "the agent calls {}, which is not model `{name}`; declare a `model` with that `id`",
                quoted(id)
            )
        });
        // Of a model with an unknown API, such as a framework's stand-in for tests, the declaration says the most.
        let mut model =
            declared.filter(|_| other_id.is_none() || step.api.is_none()).cloned().unwrap_or_default();
        model.api = step.api.or(model.api);
        model.id = model.id.or(step.model_id.clone());
        model.parameters = step.parameters.clone();
        model.headers.clear();
        model.abilities.insert(Ability::ToolChanges, false);
        if !step.later_system {
            model.abilities.insert(Ability::LaterSystem, false);
        }
        FrameworkTarget { step, profile: ModelProfile::of(&model), model, warning }
    }
}

impl FrameworkStep {
    fn is_for(&self, model: &Model) -> bool {
        model.id.is_some() && model.id == self.model_id
    }

    /// The declared model that the framework calls, so that its own fallback and routing choose among ours.
    pub(crate) fn declared_model<'p>(&self, plan: &'p Plan, prompt: &Prompt) -> Option<&'p str> {
        let candidates = plan.models.iter().filter(|(_, model)| self.is_for(model));
        let best = candidates
            .min_by_key(|(name, model)| (prompt.model.as_ref() != Some(name), model.api != self.api));
        best.map(|(name, _)| name.as_str())
    }

    /// Adds the framework's messages to the host's data.
    pub(crate) fn add_history(&self, program: &Program, prompt: &str, data: Tape) -> Result<Tape, Error> {
        let Some(input) = history_input(program, program.prompt(prompt)?) else {
            let message = format!(
                "prompt `{prompt}` has no place for the agent's messages; declare `input conversation messages trust=user`, and add `history conversation` to it"
            );
            return Err(Error::new(ErrorKind::Setup, message));
        };
        let given = data::object(DATA, &data)?.get(input).map(|given| given.view());
        if matches!(given, Some(JsonView::List(messages)) if messages.len() > 0) {
            return Err(Error::data(format!(
                "the data gives `{input}`, which takes the agent's own messages; give yours to the agent"
            )));
        }
        let data = if data.root().is_null() { Tape::empty_object() } else { data };
        data.with_entry(input, &self.messages)
            .map_err(|error| Error::data(format!("the agent's messages cannot be read: {error}")))
    }
}

/// The value that the prompt's last `history` replays.
fn history_input<'p>(program: &'p Program, prompt: &Prompt) -> Option<&'p str> {
    let plan = &program.plan;
    let last = plan
        .histories_of(prompt)
        .into_iter()
        .next()
        .filter(|history| program.is_bare_name(history.messages))?;
    let name = program.template(last.messages).ok()?.reads.first()?;
    (plan.inputs.contains_key(name) || plan.sources.contains_key(name)).then_some(name)
}

impl FrameworkFit {
    /// `cannot` has those of `tool-choice`, `defer`, `provider` and `durable` that the adapter does not carry.
    pub(crate) fn new(
        program: &Program,
        name: &str,
        framework: &str,
        cannot: &[&str],
    ) -> Result<FrameworkFit, Error> {
        let prompt = program.prompt(name)?;
        let model = prompt.model.as_ref().and_then(|model| program.plan.models.get(model));
        let mut lost = Vec::new();
        let mut lose = |is_lost: bool, what: &str| lost.extend(is_lost.then(|| what.to_owned()));
        lose(prompt.output.is_some(), "its `output`");
        lose(model.is_some_and(|model| !model.parameters.is_empty()), "its model's `parameters`");
        lose(model.is_some_and(|model| !model.headers.is_empty()), "its model's headers");
        let chooses = prompt.tool_choice.as_ref().is_some_and(|choice| *choice != ToolChoice::Auto);
        lose(chooses && cannot.contains(&"tool-choice"), "its `tool-choice`");
        let nodes = program.plan.nodes_of(prompt);
        for node in nodes.iter().rev() {
            let (what, options, has_provider) = match node {
                Node::Tool(tool) => {
                    (format!("tool `{}`", tool.name), tool.options, !tool.provider.is_empty())
                }
                Node::ToolsFrom(from) => ("its `tools`".to_owned(), from.options, false),
                _ => continue,
            };
            lose(options.defer == Some(true) && cannot.contains(&"defer"), &format!("`defer` of {what}"));
            lose(has_provider && cannot.contains(&"provider"), &format!("`provider` of {what}"));
        }
        let warning = |what| format!("{framework} is not given {what}; set that on the agent");
        let mut warnings: Vec<_> = lost.into_iter().map(warning).collect();
        let is_durable = |node: &&Node| matches!(node, Node::Section(it) if matches!(it.kind, SectionKind::Message { durable: true, .. }));
        if cannot.contains(&"durable") && nodes.iter().any(is_durable) {
            warnings.push(format!(
                "its `durable` messages are not added to the history that {framework} keeps, so they last only until the prefix breaks"
            ));
        }
        Ok(FrameworkFit {
            history: history_input(program, prompt).map(str::to_owned),
            declares_effects: program.plan.flow.declares_effects(),
            refuses_private: program
                .plan
                .flow
                .refusers
                .iter()
                .any(|refuser| matches!(refuser, Refuser::Model(_))),
            warnings,
        })
    }
}

//! The result of assembling a prompt.

use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::Serialize;
use serde::ser::{SerializeStruct, Serializer};
use serde_json::Value as Json;

use crate::plan::{Api, Model, ToolChoice};
use crate::runtime::block_status::BlockStatus;
use crate::runtime::conversation::{ConversationState, PrefixReport, ToolChange};
use crate::runtime::edits::Edit;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::framework::FrameworkRequest;
use crate::runtime::history::{GivenHistories, RecalledCall};
use crate::runtime::long_integers::{self, Exact};
use crate::runtime::message::{Message, Tool};
use crate::runtime::providers;
use crate::runtime::review::ReviewContext;

/// An assembled prompt, and an account of what went into it.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Assembly {
    /// The messages, in order.
    pub messages: Vec<Message>,
    /// The tools on offer. One that the host should have supplied and did not has only its name.
    pub tools: Vec<Tool>,
    /// Whether the model must call a tool, if the prompt says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_choice: Option<ToolChoice>,
    /// In a conversation, the changes to its first tools, which a request appends. `tools` has their outcome.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_changes: Vec<ToolChange>,
    /// The messages marked `durable`, for the host to add to its stored history.
    pub durable: Vec<Message>,
    /// The lowest trust level whose text is in the prompt; `author` if there is only the project's own.
    pub trust: String,
    /// By block, the receipts of the bodies that went in whole.
    pub receipts: BTreeMap<String, Vec<Json>>,
    /// What went wrong without failing the assembly.
    pub warnings: Vec<String>,
    /// Each block and group that the prompt can hold.
    pub blocks: Vec<BlockReport>,
    /// Each escape, enclosure and repair, and each cut in a history.
    pub edits: Vec<Edit>,
    /// Each source that the prompt can reach.
    pub sources: Vec<SourceReport>,
    /// How the prompt stands against its budget, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<BudgetReport>,
    /// The JSON Schema of the answer, if the prompt asks for a typed one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Json>,
    /// Anthropic's `context_management`, if the provider is to clear old results. A request's body has it already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_management: Option<Json>,
    /// In a conversation, how this request stands to the one before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<PrefixReport>,
    /// In a conversation, the state to give with the next request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<ConversationState>,
    /// The hash of the plan that it came from.
    pub plan: String,
    /// A hash of the prompt's own text and settings. Data leaves it alone, unless it decides a rollout by `bucket`.
    pub version: String,
    /// The name of the declared model that the request is for.
    #[serde(rename = "model", default, skip_serializing_if = "Option::is_none")]
    pub model_name: Option<String>,
    #[serde(skip)]
    pub(crate) model: Option<(String, Model)>,
    /// The tools of the conversation's first request, if there are `tool_changes`.
    #[serde(skip)]
    pub(crate) first_tools: Option<Vec<Tool>>,
    /// Those of the warnings that tell of a cut or a repair.
    #[serde(skip)]
    pub(crate) edit_warnings: Vec<String>,
    #[serde(skip)]
    pub(crate) histories: GivenHistories,
    #[serde(skip)]
    pub(crate) review_context: ReviewContext,
    /// Whether the provider is asked to clear more than in the last request, which misses its cache.
    #[serde(skip)]
    pub(crate) delegates_more: bool,
    /// The engine's trace of this assembly. Its type is erased, since the runtime must not depend on the engine.
    #[serde(skip)]
    pub(crate) provenance: Option<Arc<dyn Any + Send + Sync>>,
}

/// What became of a block or a group, over all its uses and repetitions.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct BlockReport {
    /// Its name.
    pub name: String,
    /// Whether it is in the prompt.
    pub status: BlockStatus,
    /// Its size in the prompt, frame and escapes included.
    pub bytes: usize,
}

/// Where a source's value came from.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SourceReport {
    /// Its name.
    pub name: String,
    /// With `each`, the worst status among its items.
    pub status: SourceStatus,
    /// Why it failed or is stale.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Where a source's value came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SourceStatus {
    /// Its driver ran for this request.
    Fetched,
    /// From the cache, or from an earlier request of the run.
    Cached,
    /// An expired value stands in.
    Stale,
    /// The caller gave it.
    Given,
    /// Nothing that is on needed it, or its `when` was false.
    Skipped,
    /// There is no value, and its `on-error` let the assembly go on.
    Failed,
}

impl SourceStatus {
    /// The name used in JSON, such as `cached`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// How a prompt stands against its budget.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct BudgetReport {
    /// `tokens` or `bytes`.
    pub unit: String,
    /// The budget.
    pub limit: usize,
    /// What the prompt takes.
    pub used: usize,
    /// What counted the tokens: `estimate`, `o200k_base`, `cl100k_base`, `host` or a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counter: Option<String>,
    /// Whether `used` is wholly or partly a guess.
    pub estimated: bool,
    /// How many of the history's messages were left out or summarized.
    pub dropped_messages: usize,
}

/// A request in a provider's format.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// The JSON to send. A `Value` cannot hold an integer past 64 bits, so here one is a string of its digits;
    /// [`Request::exact_body`] has it as a number.
    pub body: Json,
    /// The headers to send, beside the content type and the API key.
    pub headers: Vec<(String, String)>,
    /// A warning for each thing that the provider could not take, saying what was done instead.
    pub warnings: Vec<String>,
    /// For each tool whose name the provider rejects, its own name by the one that the model calls it by.
    pub tool_names: BTreeMap<String, String>,
    /// The JSON pointers of the body's long integers.
    pub(crate) long_integers: Vec<String>,
}

impl Request {
    /// The body, for serde_json to write with every integer as a number.
    pub fn exact_body(&self) -> impl Serialize {
        struct ExactBody<'r>(Cow<'r, Json>);
        impl Serialize for ExactBody<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                Exact(&self.0).serialize(serializer)
            }
        }
        ExactBody(self.marked_body())
    }

    /// Whether the body has an integer past 64 bits, and so differs from [`Request::exact_body`].
    pub fn has_long_integers(&self) -> bool {
        !self.long_integers.is_empty()
    }

    pub(crate) fn marked_body(&self) -> Cow<'_, Json> {
        long_integers::restore_markers(&self.body, &self.long_integers)
    }
}

impl Serialize for Request {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Request", 4)?;
        fields.serialize_field("body", &self.exact_body())?;
        fields.serialize_field("headers", &self.headers)?;
        fields.serialize_field("warnings", &self.warnings)?;
        fields.serialize_field("tool_names", &self.tool_names)?;
        fields.end()
    }
}

impl Assembly {
    /// Builds the request for a provider. Fails, naming the cause, where the provider is known to refuse.
    pub fn request(&self, api: Api) -> Result<Request, Error> {
        // Only the model's own API was asked whether it can append a change of tools.
        let appends = self.model.as_ref().is_some_and(|(_, model)| model.api == Some(api));
        providers::build_body(api, &self.request_input(appends))
            .map_err(|cause| Error::new(ErrorKind::Target, cause))
    }

    /// The request for the framework whose [step](crate::FrameworkStep) this is, which writes the body itself.
    pub fn framework_request(&self) -> Result<FrameworkRequest, Error> {
        providers::adapt_for_framework(&self.request_input(false))
            .map_err(|cause| Error::new(ErrorKind::Target, cause))
    }

    fn request_input(&self, appends: bool) -> providers::RequestInput<'_> {
        static UNDECLARED: LazyLock<Model> = LazyLock::new(Model::default);
        providers::RequestInput {
            model: self.model.as_ref().map_or(&UNDECLARED, |(_, model)| model),
            messages: &self.messages,
            tools: if appends { self.leading_tools() } else { &self.tools },
            tool_changes: if appends { &self.tool_changes } else { &[] },
            tool_choice: self.tool_choice.as_ref(),
            output: self.output.as_ref(),
            is_repeated: self.state.is_some(),
            has_stale_thinking: self.has_stale_thinking() || !appends && !self.tool_changes.is_empty(),
            context_management: self.context_management.as_ref(),
        }
    }

    /// The tools as they stand at the start of a request for the model's own API.
    pub(crate) fn leading_tools(&self) -> &[Tool] {
        self.first_tools.as_deref().unwrap_or(&self.tools)
    }

    /// Whether signed thinking may be stale. Only a conversation state can show that its prefix is unchanged.
    pub(crate) fn has_stale_thinking(&self) -> bool {
        self.state.as_ref().is_none_or(|state| state.0.has_stale_thinking)
    }

    /// The call with this id and its result, whole, as the history was given. A stand-in for cut text shows the id.
    pub fn recall(&self, id: &str) -> Option<RecalledCall> {
        self.histories.recall(id)
    }

    /// The report on one block or group.
    pub fn block(&self, name: &str) -> Option<&BlockReport> {
        self.blocks.iter().find(|block| block.name == name)
    }

    /// The report on one source.
    pub fn source(&self, name: &str) -> Option<&SourceReport> {
        self.sources.iter().find(|source| source.name == name)
    }
}

//! Gets a model's answer to a prompt: for the caller, or for an `ask` source.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::assemble::RequestData;
use super::{AssembleOptions, Run, executor, setup_error};
use crate::engine::sources::{GivenValues, ModelAnswer, ModelCall, Requester};
use crate::plan::{Driver, Source, Type, json_schema};
use crate::runtime::assembly::Assembly;
use crate::runtime::error::{BoxError, Error, ErrorKind};
use crate::runtime::json_text;
use crate::runtime::long_integers;
use crate::runtime::message::Usage;
use crate::runtime::providers;
use crate::runtime::suggest::nearest;
use crate::runtime::template::tape::Tape;
use crate::runtime::template::{to_json_value, validate_input};
use crate::runtime::wording::{one_line, quoted};

pub(super) type HostModel =
    Arc<dyn Fn(Run, Assembly) -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync>;

/// A model's answer.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Answer {
    /// Its text.
    pub text: String,
    /// The text as a checked value, if the prompt has an `output` and the model called no tool.
    pub value: Option<Json>,
    /// The model's turn, tool calls included, as messages to add to a history. A `Value` cannot hold an integer past 64
    /// bits, so here one is `{"$integer": "DIGITS"}`, which a history reads back and serde_json writes as a number.
    #[serde(serialize_with = "long_integers::serialize_exact")]
    pub messages: Json,
    /// The tokens that the call used, if the provider said.
    pub usage: Option<Usage>,
    /// Whether the model had not finished, as at `max-output-tokens`, or the provider did not say that it had.
    pub cut_short: bool,
    /// The provider's word for why the model stopped.
    pub finish_reason: Option<String>,
    /// The warnings of the assembly and of the provider's request.
    pub warnings: Vec<String>,
}

/// Takes each piece of an answer's text.
pub(super) type TextSink<'s> = &'s mut (dyn FnMut(&str) + Send);

impl Answer {
    /// What is wrong with an answer that is cut short.
    pub(crate) fn why_cut_short(&self) -> String {
        match self.finish_reason.as_deref() {
            Some("max_tokens" | "length" | "max_output_tokens" | "MAX_TOKENS") => {
                "the answer was cut off; raise the model's `max-output-tokens`".to_owned()
            }
            Some(reason) => format!("the answer was cut off: the model stopped with {}", quoted(reason)),
            None => "the answer may be cut off: the provider gave no finish reason".to_owned(),
        }
    }

    fn calls_tool(&self) -> bool {
        providers::decode_history("answer", &self.messages)
            .is_ok_and(|turn| providers::ends_with_open_call(&turn))
    }
}

fn model_error(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Model, cause)
}

impl Run {
    /// Assembles a prompt and gets its model's answer, through the host's function or else our client.
    pub async fn send(&self, prompt: &str, data: impl Serialize) -> Result<Answer, Error> {
        self.send_assembled(self.assemble(prompt, data).await?).await
    }

    /// Gets the model's answer to a prompt that this run has assembled, such as a conversation's next request.
    pub async fn send_assembled(&self, assembly: Assembly) -> Result<Answer, Error> {
        self.send_streaming(assembly, |_| {}).await
    }

    /// [`Run::send_assembled`], giving `on_text` each piece of the answer's text as it comes. If the call then fails,
    /// the pieces so far are no answer.
    pub async fn send_streaming(
        &self,
        assembly: Assembly,
        mut on_text: impl FnMut(&str) + Send,
    ) -> Result<Answer, Error> {
        let trace = assembly.trace().filter(|trace| Arc::ptr_eq(&trace.program, &self.state.program));
        let trace = trace.ok_or_else(|| setup_error("the assembly is not from this run's plan"))?;
        let output = self.state.program.prompt(&trace.prompt)?.output.as_ref();
        let mut given = String::new();
        let mut give = |text: &str| {
            if !text.is_empty() {
                given.push_str(text);
                on_text(text);
            }
        };
        let answer = executor::with_runtime(self.answer(assembly, output, &mut give)).await?;
        // A host's function and an unstreamed response give all their text at once.
        if let Some(rest) = answer.text.strip_prefix(&given).filter(|rest| !rest.is_empty()) {
            on_text(rest);
        }
        Ok(answer)
    }

    /// [`Run::send`], blocking the thread.
    pub fn send_blocking(&self, prompt: &str, data: impl Serialize) -> Result<Answer, Error> {
        executor::block_on(self.send(prompt, data))
    }

    /// [`Run::send_assembled`], blocking the thread.
    pub fn send_assembled_blocking(&self, assembly: Assembly) -> Result<Answer, Error> {
        executor::block_on(self.send_assembled(assembly))
    }

    /// Assembles the prompt of the `ask` source `name`.
    async fn assemble_asked(self, name: String, given: GivenValues) -> Result<ModelCall, Error> {
        let plan = self.plan();
        let Some(Source { driver: Driver::Ask(prompt), ty, .. }) = plan.sources.get(&name) else {
            return Err(model_error("it asks no prompt"));
        };
        let typed = (*ty.required() != Type::String).then(|| ty.clone());
        let schema =
            typed.as_ref().map(|ty| json_schema(ty, &plan.types)).transpose().map_err(model_error)?;
        let options = AssembleOptions { output: Some(schema.as_ref()), ..AssembleOptions::default() };
        let mut assembly = self.assemble_checked(prompt, RequestData::new(given), options).await?;
        let lineage = assembly.trace().map(|trace| trace.values.lineage()).unwrap_or_default();
        let warnings = prefix_warnings(&name, std::mem::take(&mut assembly.warnings));
        let hash = self.request_hash(&assembly)?;
        let send = move || self.clone().ask(name.clone(), assembly.clone(), typed.clone()).boxed();
        Ok(ModelCall { hash, lineage, warnings, send: Box::new(send) })
    }

    /// A hash of everything that the model would read, and of the credentials, which identify the account.
    pub(super) fn request_hash(&self, assembly: &Assembly) -> Result<blake3::Hash, Error> {
        let variable = assembly.model.as_ref().and_then(|(_, model)| self.plan().key_variable(model));
        let key = variable.and_then(|variable| self.state.core.sources.environment.key(variable));
        let headers = assembly.model.iter().flat_map(|(_, model)| model.secret_headers.values());
        let secrets = headers
            .map(|header| self.state.core.sources.environment.secret(self.plan(), &header.secret).ok());
        let request = serde_json::to_vec(&(
            &assembly.messages,
            &assembly.tools,
            &assembly.tool_choice,
            Vec::from_iter(secrets),
            &assembly.output,
            &assembly.model,
            key,
        ));
        Ok(blake3::hash(&request.map_err(|error| model_error(error.to_string()))?))
    }

    async fn ask(self, source: String, assembly: Assembly, ty: Option<Type>) -> Result<ModelAnswer, Error> {
        let Answer { text, value, warnings, .. } = self.complete_answer(assembly, ty.as_ref()).await?;
        Ok(ModelAnswer { value: value.unwrap_or(text.into()), warnings: prefix_warnings(&source, warnings) })
    }

    /// An answer that can go into a prompt: one that is not cut off, and calls no tool.
    pub(super) async fn complete_answer(
        &self,
        assembly: Assembly,
        ty: Option<&Type>,
    ) -> Result<Answer, Error> {
        match self.answer(assembly, ty, &mut |_| {}).await? {
            answer if answer.calls_tool() => Err(model_error("the model called a tool instead of answering")),
            answer if answer.cut_short => Err(model_error(answer.why_cut_short())),
            answer => Ok(answer),
        }
    }

    async fn answer(
        &self,
        assembly: Assembly,
        ty: Option<&Type>,
        on_text: TextSink<'_>,
    ) -> Result<Answer, Error> {
        let Some((name, _)) = assembly.model.clone() else {
            return Err(setup_error("the prompt names no model; add `model=NAME` to it"));
        };
        let schema = assembly.output.clone();
        let warnings = assembly.warnings.clone();
        let in_model = |error: Error| {
            self.secrets().redact_error(error.clone()).with_context(error.kind(), format!("model `{name}`"))
        };
        let host_function = self.state.core.models.get(&name);
        let mut answer = match host_function {
            Some(function) => {
                let text = function(self.clone(), assembly)
                    .await
                    .map_err(|cause| in_model(Error::from_host(ErrorKind::Model, cause)))?;
                let messages = json!([{"role": "assistant", "content": text}]);
                Answer { text, messages, ..Answer::default() }
            }
            None => self.call_provider(assembly, on_text).await.map_err(in_model)?,
        };
        answer.warnings.splice(0..0, warnings);
        if let Some((ty, schema)) = ty.zip(schema).filter(|_| !answer.calls_tool()) {
            if answer.cut_short {
                return Err(in_model(model_error(answer.why_cut_short())));
            }
            let check = |json| to_json_value(&validate_input("answer", &json, ty, &self.plan().types)?.value);
            let after_tools = providers::text_after_tools(&answer.messages);
            let text = after_tools.as_deref().unwrap_or(&answer.text);
            let as_requested = || providers::parse_typed_answer(text, &schema).and_then(check);
            // A host's function may return the bare value, or a provider's answer to the assembly's request.
            let checked = match host_function
                .and_then(|_| serde_json::from_str(&json_text::well_formed(&answer.text)).ok())
            {
                Some(json) => check(json).or_else(|cause| as_requested().map_err(|_| cause)),
                None => as_requested(),
            };
            answer.value = Some(checked.map_err(|cause| in_model(model_error(one_line(&cause))))?);
        }
        Ok(answer)
    }

    #[cfg(not(feature = "http"))]
    async fn call_provider(&self, _: Assembly, _: TextSink<'_>) -> Result<Answer, Error> {
        Err(setup_error("the host has no function for it, and this build lacks the `http` feature"))
    }
}

impl Requester for Run {
    fn call_function(
        &self,
        source: &str,
        args: Json,
    ) -> Result<BoxFuture<'static, Result<Tape, BoxError>>, Error> {
        let functions = &self.state.core.functions;
        let function = functions.get(source).ok_or_else(|| {
            let help = match nearest(source, functions.keys().map(String::as_str)) {
                Some(near) => format!("it has `{near}`"),
                None => "register one, or give its value in the data".to_owned(),
            };
            let message = format!("it has no driver, and the host has no function of this name; {help}");
            Error::new(ErrorKind::Source, message)
        })?;
        Ok(function(self.clone(), args))
    }

    fn prepare_ask(
        &self,
        source: String,
        given: GivenValues,
    ) -> BoxFuture<'static, Result<ModelCall, Error>> {
        self.clone().assemble_asked(source, given).boxed()
    }
}

fn prefix_warnings(name: &str, warnings: Vec<String>) -> Vec<String> {
    warnings.into_iter().map(|warning| format!("source `{name}`: {warning}")).collect()
}

//! Gets a model's answer to a prompt: for the caller, or for an `ask` source.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::run::Data;
use super::{Options, Run};
use crate::engine::executor;
use crate::engine::sources::{Given, ModelAnswer, ModelCall, Requester, Secrets};
use crate::plan::{Driver, Type, json_schema};
use crate::runtime::assembly::Assembly;
use crate::runtime::error::{BoxError, Error, ErrorKind};
use crate::runtime::message::Usage;
use crate::runtime::providers;
use crate::runtime::suggest::{nearest, one_line};
use crate::runtime::template::tape::Tape;
use crate::runtime::template::{to_json_value, validate_input};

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
    /// The model's turn, tool calls included, as messages to add to a history.
    pub messages: Json,
    /// The tokens that the call used, if the provider said.
    pub usage: Option<Usage>,
    /// Whether it stopped at `max-output-tokens`.
    pub cut_short: bool,
    /// The warnings of the assembly and of the provider's request.
    pub warnings: Vec<String>,
}

impl Answer {
    fn calls_tool(&self) -> bool {
        providers::decode_history("answer", &self.messages)
            .is_ok_and(|turn| providers::ends_with_open_call(&turn))
    }
}

fn unusable(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Model, cause)
}

impl Run {
    /// Assembles a prompt and gets its model's answer, through the host's function or else our client.
    pub async fn send(&self, prompt: &str, data: impl Serialize) -> Result<Answer, Error> {
        self.send_assembled(self.assemble(prompt, data).await?).await
    }

    /// Gets the model's answer to a prompt that this run has assembled, such as a conversation's next request.
    pub async fn send_assembled(&self, assembly: Assembly) -> Result<Answer, Error> {
        let trace = assembly.trace().filter(|trace| Arc::ptr_eq(&trace.program, &self.state.program));
        let trace =
            trace.ok_or_else(|| Error::new(ErrorKind::Setup, "the assembly is not from this run's plan"))?;
        let output = self.state.program.prompt(&trace.prompt)?.output.as_ref();
        executor::with_runtime(self.answer(assembly, output)).await
    }

    /// [`Run::send`], blocking the thread.
    pub fn send_blocking(&self, prompt: &str, data: impl Serialize) -> Result<Answer, Error> {
        executor::block_on(self.send(prompt, data))
    }

    /// [`Run::send_assembled`], blocking the thread.
    pub fn send_assembled_blocking(&self, assembly: Assembly) -> Result<Answer, Error> {
        executor::block_on(self.send_assembled(assembly))
    }

    /// Assembles the prompt that the source `name` asks.
    fn assemble_asked(self, name: String, given: Given) -> BoxFuture<'static, Result<ModelCall, Error>> {
        async move {
            let plan = &self.state.program.plan;
            let Some((Driver::Ask(prompt), ty)) =
                plan.sources.get(&name).map(|source| (&source.driver, &source.ty))
            else {
                return Err(unusable("it asks no prompt"));
            };
            let mut assembly = self.assemble_checked(prompt, Data::new(given), Options::default()).await?;
            let lineage = assembly.trace().map(|trace| trace.values.lineage()).unwrap_or_default();
            let typed = (*ty.required() != Type::String).then(|| ty.clone());
            assembly.output =
                typed.as_ref().map(|ty| json_schema(ty, &plan.types)).transpose().map_err(unusable)?;
            let warnings = of_source(&name, std::mem::take(&mut assembly.warnings));
            let hash = self.request_hash(&assembly)?;
            let send = move || self.clone().ask(name.clone(), assembly.clone(), typed.clone()).boxed();
            Ok(ModelCall { hash, lineage, warnings, send: Box::new(send) })
        }
        .boxed()
    }

    /// Covers what the model would read, and the account that would be asked.
    fn request_hash(&self, assembly: &Assembly) -> Result<blake3::Hash, Error> {
        let plan = &self.state.program.plan;
        let model = assembly.model.as_ref().map(|(_, model)| model);
        let key =
            model.and_then(|model| self.state.shared.sources.environment.key(plan.key_variable(model)?));
        let request = serde_json::to_vec(&(&assembly.messages, &assembly.tools, &assembly.output, key));
        Ok(blake3::hash(&request.map_err(|error| unusable(error.to_string()))?))
    }

    async fn ask(self, source: String, assembly: Assembly, ty: Option<Type>) -> Result<ModelAnswer, Error> {
        let answer = self.answer(assembly, ty.as_ref()).await?;
        if answer.calls_tool() {
            return Err(unusable("the model called a tool instead of answering"));
        }
        let Answer { text, value, cut_short, warnings, .. } = answer;
        if cut_short {
            return Err(cut_off());
        }
        Ok(ModelAnswer { value: value.unwrap_or(text.into()), warnings: of_source(&source, warnings) })
    }

    async fn answer(&self, assembly: Assembly, ty: Option<&Type>) -> Result<Answer, Error> {
        let Some((name, _)) = assembly.model.clone() else {
            return Err(Error::new(ErrorKind::Setup, "the prompt names no model; add `model=NAME` to it"));
        };
        let (schema, warnings) = (assembly.output.clone(), assembly.warnings.clone());
        let in_model = |error: Error| {
            let secrets = Secrets::of(&self.state.program.plan, &self.state.shared.sources.environment);
            secrets.redact_error(error.clone()).within(error.kind(), format!("model `{name}`"))
        };
        let hosts = self.state.shared.models.get(&name);
        let mut answer = match hosts {
            Some(function) => {
                let text = function(self.clone(), assembly)
                    .await
                    .map_err(|cause| in_model(Error::from_host(ErrorKind::Model, cause)))?;
                let messages = json!([{"role": "assistant", "content": text}]);
                Answer { text, messages, ..Answer::default() }
            }
            None => self.call_provider(assembly).await.map_err(in_model)?,
        };
        answer.warnings.splice(0..0, warnings);
        if let Some((ty, schema)) = ty.zip(schema).filter(|_| !answer.calls_tool()) {
            if answer.cut_short {
                return Err(in_model(cut_off()));
            }
            let check = |json| {
                to_json_value(&validate_input("answer", &json, ty, &self.state.program.plan.types)?.value)
            };
            let as_requested = || providers::read_typed(&answer.text, &schema).and_then(check);
            // A host's function gives the value itself, or else a provider's answer to the assembly's request.
            let checked = match hosts.and_then(|_| serde_json::from_str(&answer.text).ok()) {
                Some(json) => check(json).or_else(|cause| as_requested().map_err(|_| cause)),
                None => as_requested(),
            };
            answer.value = Some(checked.map_err(|cause| in_model(unusable(one_line(&cause))))?);
        }
        Ok(answer)
    }

    #[cfg(not(feature = "http"))]
    async fn call_provider(&self, _: Assembly) -> Result<Answer, Error> {
        Err(Error::new(
            ErrorKind::Setup,
            "the host has no function for it, and this build lacks the `http` feature",
        ))
    }
}

impl Requester for Run {
    fn call_function(
        &self,
        source: &str,
        args: Json,
    ) -> Result<BoxFuture<'static, Result<Tape, BoxError>>, Error> {
        let functions = &self.state.shared.functions;
        let function = functions.get(source).ok_or_else(|| {
            let help = match nearest(source, functions.keys().map(String::as_str)) {
                Some(near) => format!("it has `{near}`"),
                None => "register one, or give its value in the data".to_owned(),
            };
            Error::new(
                ErrorKind::Source,
                format!("it has no driver, and the host has no function of this name; {help}"),
            )
        })?;
        Ok(function(self.clone(), args))
    }

    fn prepare_ask(&self, source: String, given: Given) -> BoxFuture<'static, Result<ModelCall, Error>> {
        self.clone().assemble_asked(source, given)
    }
}

fn of_source(name: &str, warnings: Vec<String>) -> Vec<String> {
    warnings.into_iter().map(|warning| format!("source `{name}`: {warning}")).collect()
}

fn cut_off() -> Error {
    unusable("the answer was cut off; raise the model's `max-output-tokens`")
}

//! A run, and the calls that a host makes on it.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::assemble::AssembleOptions;
use super::recording::RunIds;
use super::{Engine, EngineCore, executor};
use crate::engine::sources::{RunCache, Secrets, ValuePool};
use crate::plan::Plan;
use crate::runtime::assemble::{KnownValue, Program, ReachableValues};
use crate::runtime::assembly::Assembly;
use crate::runtime::call::CallOptions;
use crate::runtime::conversation::ConversationState;
use crate::runtime::data::{self, DATA, Data};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::suggest;
use crate::runtime::template::{Value, timestamp_of, to_json_value};
use crate::runtime::wording::quoted;

/// One piece of work, such as a tool loop. It pins the plan, the clock and each source's value, so that all
/// its requests start with the same bytes. Clones are the same run.
#[derive(Clone)]
pub struct Run {
    pub(super) state: Arc<RunState>,
    pub(super) ids: RunIds,
    context: Option<Arc<dyn Any + Send + Sync>>,
}

pub(super) struct RunState {
    pub core: Arc<EngineCore>,
    pub program: Arc<Program>,
    /// The run's time, and its value in templates.
    pub now: Result<(SystemTime, Value), Error>,
    pub cache: RunCache,
}

impl Run {
    /// `now` defaults to the engine's time, truncated to the second. The run's values are counted in `pool`, if any.
    pub(super) fn new(engine: &Engine, now: Option<SystemTime>, pool: Option<Arc<ValuePool>>) -> Run {
        let to_the_second = |now: SystemTime| {
            let nanos = now.duration_since(UNIX_EPOCH).unwrap_or_default().subsec_nanos();
            now - Duration::from_nanos(nanos.into())
        };
        let now = now.map_or_else(|| engine.core.sources.now().map(to_the_second), Ok);
        let now = now.and_then(|now| Ok((now, timestamp_of(now)?)));
        let program = engine.program();
        let cache = RunCache::new(program.plan.sources.len(), pool);
        let state = Arc::new(RunState { core: engine.core.clone(), program, now, cache });
        Run { state, ids: RunIds::new(), context: None }
    }

    /// The time that the run's templates see. If the clock failed, this is the error that its requests fail with.
    pub fn now(&self) -> Result<SystemTime, Error> {
        self.state.now.clone().map(|(now, _)| now)
    }

    pub(super) fn plan(&self) -> &Plan {
        &self.state.program.plan
    }

    pub(super) fn secrets(&self) -> Secrets {
        Secrets::of(self.plan(), &self.state.core.sources.environment)
    }

    /// The same run, with a value for the host's functions to read by [`Run::context`], such as a request's
    /// database transaction.
    ///
    /// The context is in no cache key, so anything that decides a cached source's value must be an argument.
    #[must_use]
    pub fn with_context(mut self, context: impl Any + Send + Sync) -> Run {
        self.context = Some(Arc::new(context));
        self
    }

    /// The value given to [`Run::with_context`], if it is a `T`.
    pub fn context<T: Any>(&self) -> Option<&T> {
        self.context.as_ref()?.downcast_ref()
    }

    /// Fetches what the prompt needs and assembles it.
    ///
    /// `data` is an object of inputs, or `()` for none. It may also give a source's value: that source then
    /// does not run, and the value is never cached. Dropping the future cancels the fetches that nobody else
    /// waits for.
    pub async fn assemble(&self, prompt: &str, data: impl Serialize) -> Result<Assembly, Error> {
        self.assemble_tape(prompt, data::tape(DATA, data)?, AssembleOptions::default()).await
    }

    /// [`Run::assemble`], blocking the thread.
    pub fn assemble_blocking(&self, prompt: &str, data: impl Serialize) -> Result<Assembly, Error> {
        executor::block_on(self.assemble(prompt, data))
    }

    /// Assembles a conversation's next request, which extends the one that `state` was returned with.
    ///
    /// What has changed since is appended as updates. The result has the [`state`](Assembly::state) to keep, and
    /// its [`prefix`](Assembly::prefix) says whether it had to start afresh.
    pub async fn assemble_next(
        &self,
        prompt: &str,
        data: impl Serialize,
        state: &ConversationState,
    ) -> Result<Assembly, Error> {
        let options = AssembleOptions { state: Some(state), ..AssembleOptions::default() };
        self.assemble_tape(prompt, data::tape(DATA, data)?, options).await
    }

    /// [`Run::assemble_next`], blocking the thread.
    pub fn assemble_next_blocking(
        &self,
        prompt: &str,
        data: impl Serialize,
        state: &ConversationState,
    ) -> Result<Assembly, Error> {
        executor::block_on(self.assemble_next(prompt, data, state))
    }

    /// [`Run::assemble`], with all the options of a call: a state, another model, or a framework's step.
    pub async fn assemble_with(
        &self,
        prompt: &str,
        data: impl Serialize,
        options: &CallOptions,
    ) -> Result<Assembly, Error> {
        self.assemble_data(prompt, Data::new(data)?, options).await
    }

    /// [`Run::assemble_with`], for data that has been copied already.
    pub async fn assemble_data(
        &self,
        prompt: &str,
        data: Data,
        options: &CallOptions,
    ) -> Result<Assembly, Error> {
        let options = AssembleOptions {
            state: options.state.as_ref(),
            model: options.model.as_deref(),
            framework: options.framework.as_ref(),
            ..AssembleOptions::default()
        };
        self.assemble_tape(prompt, data.0, options).await
    }

    /// [`Run::assemble_with`], blocking the thread.
    pub fn assemble_with_blocking(
        &self,
        prompt: &str,
        data: impl Serialize,
        options: &CallOptions,
    ) -> Result<Assembly, Error> {
        executor::block_on(self.assemble_with(prompt, data, options))
    }

    /// The value of a source as this run's prompts see it, fetched if none has needed it yet. `data` gives the
    /// inputs that its arguments read. A source that is omitted reads as none.
    pub async fn value<T: DeserializeOwned>(&self, source: &str, data: impl Serialize) -> Result<T, Error> {
        let plan = self.plan();
        let Some((name, _)) = plan.sources.get_key_value(source) else {
            let help = suggest::help(source, "sources", plan.sources.keys().map(String::as_str));
            let message = format!("unknown source {}; {help}", quoted(source));
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        let data = self.validate_data(data::tape(DATA, data)?, |named| {
            ReachableValues::new(plan, [name], |name| named.contains_key(name)).into()
        })?;
        let value = match executor::with_runtime(self.resolver(data.given)?.value(name)).await? {
            KnownValue::Value(value) => to_json_value(&value),
            KnownValue::Omitted => Ok(Json::Null),
        };
        let value = value.and_then(|value| serde_json::from_value(value).map_err(|error| error.to_string()));
        value.map_err(|cause| Error::data(format!("cannot read source `{name}` as that type: {cause}")))
    }

    /// [`Run::value`], blocking the thread.
    pub fn value_blocking<T: DeserializeOwned>(
        &self,
        source: &str,
        data: impl Serialize,
    ) -> Result<T, Error> {
        executor::block_on(self.value(source, data))
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Run").field("plan", &self.state.program.hash).finish_non_exhaustive()
    }
}

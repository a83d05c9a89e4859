//! A run, and its loop of assembling and fetching.

use std::any::Any;
use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use tracing::Instrument;
use tracing::field::Empty;

use super::recording::RunIds;
use super::{Engine, EngineCore, executor};
use crate::engine::sources::{GivenValues, Resolver, RunCache, Secrets, SharedValue, ValuePool};
use crate::engine::trace::AssemblyTrace;
use crate::plan::Plan;
use crate::runtime::assemble::{
    AssemblyJob, AssemblyStop, KnownValue, MissingValues, Program, ReachableValues, SummaryRequest,
    SummarySlot,
};
use crate::runtime::assembly::Assembly;
use crate::runtime::call::{CallOptions, CallTarget};
use crate::runtime::conversation::ConversationState;
use crate::runtime::data::{self, DATA, Data, DataEntries};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::framework::FrameworkStep;
use crate::runtime::suggest::{self, quoted};
use crate::runtime::template::tape::Tape;
use crate::runtime::template::{Value, timestamp_of, to_json_value};

pub(super) type RequestData = data::ValidatedData<Arc<SharedValue>>;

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
    now: Result<(SystemTime, Value), Error>,
    cache: RunCache,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct AssembleOptions<'a> {
    pub state: Option<&'a ConversationState>,
    /// The name of a model to use in place of the prompt's own.
    pub model: Option<&'a str>,
    pub framework: Option<&'a FrameworkStep>,
    /// Whether the trace gets a note on each piece of each template.
    pub is_detailed: bool,
    /// Answers a request for a summary in the model's place, for a simulation.
    pub summarizer: Option<&'a (dyn Fn(&Assembly) -> String + Sync)>,
    /// The JSON Schema of the answer, or none, in place of the prompt's own.
    pub output: Option<Option<&'a Json>>,
    /// The part of a conversation that the prompt asks a summary of.
    pub summarized: Option<&'a SummaryRequest>,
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

    pub(crate) async fn assemble_tape(
        &self,
        name: &str,
        mut data: Tape,
        options: AssembleOptions<'_>,
    ) -> Result<Assembly, Error> {
        let program = &self.state.program;
        let prompt = program.prompt(name)?;
        options.state.map_or(Ok(()), |state| state.verify(&self.state.core.signing_keys))?;
        if let Some(step) = options.framework {
            data = step.add_history(program, name, data)?;
        }
        let data =
            self.validate_data(data, |named| program.reach(name, prompt, |name| named.contains_key(name)))?;
        executor::with_runtime(self.assemble_checked(name, data, options)).await
    }

    /// Validates the caller's data. Only the inputs that `reach` returns are checked.
    fn validate_data(
        &self,
        tape: Tape,
        reach: impl FnOnce(&DataEntries<'_>) -> Arc<ReachableValues>,
    ) -> Result<RequestData, Error> {
        let named = data::object(DATA, &tape)?;
        RequestData::read(&self.state.program, &tape, &named, &reach(&named).inputs)
    }

    fn resolver(&self, given: GivenValues) -> Result<Resolver<'_>, Error> {
        let RunState { core, program, now, cache } = &*self.state;
        let (_, now) = now.as_ref().map_err(Error::clone)?;
        Resolver::new(&core.sources, program, cache, now, Arc::new(self.clone()), given)
    }

    pub(super) async fn assemble_checked(
        &self,
        name: &str,
        data: RequestData,
        options: AssembleOptions<'_>,
    ) -> Result<Assembly, Error> {
        let model = options.summarized.map_or(options.model, |request| request.model.as_deref());
        let target = CallTarget::new(&self.state.program, name, model, options.framework)?;
        let plan = &self.state.program.hash;
        let span = tracing::info_span!("assemble", prompt = name, plan, version = Empty, outcome = Empty);
        let done = self.fetch_and_assemble(name, &target, data, options).instrument(span.clone()).await;
        match &done {
            Ok(assembly) => span.record("outcome", "ok").record("version", assembly.version.as_str()),
            // The message may quote data, so only the kind is logged.
            Err(error) => span.record("outcome", tracing::field::debug(error.kind())),
        };
        done
    }

    async fn fetch_and_assemble(
        &self,
        name: &str,
        target: &CallTarget<'_>,
        data: RequestData,
        options: AssembleOptions<'_>,
    ) -> Result<Assembly, Error> {
        let RunState { core, program, .. } = &*self.state;
        let prompt = &*target.prompt;
        let reach = program.reach(name, prompt, |name| data.given.contains_key(name));
        // Only a conversation can need a summary, whose prompt reads the same data.
        let given = options.state.map(|_| data.given.clone());
        let resolver = self.resolver(data.given)?;
        let now = resolver.now;
        let (recorded_tokens, ledger_warning) = self.recorded_tokens(options.state).await;
        let job = AssemblyJob {
            program,
            name,
            prompt,
            model: prompt.model.as_deref(),
            framework: target.framework.as_ref(),
            signing_keys: &core.signing_keys,
            output: options.output.unwrap_or(program.output(name)),
            values: &|name| resolver.value_now(name),
            is_degraded: &|name| resolver.is_degraded(name),
            now,
            host_tools: &data.host_tools,
            count_tokens: &|text| core.counters.count(&prompt.counter, text, Some(self)),
            conversation: options.state.map(|state| &*state.0),
            recorded_tokens,
            summary: SummarySlot::Open,
            is_detailed: options.is_detailed,
        };
        let mut outcome = job.assemble();
        if matches!(outcome, Err(AssemblyStop::Missing)) {
            Box::pin(fetch_needs(job, &resolver)).await?;
            outcome = job.assemble();
        }
        if let (Err(AssemblyStop::NeedsSummary(request)), Some(given)) = (&outcome, given) {
            outcome = self.assemble_with_summary(job, request, given, options).await;
        }
        let (mut assembly, mut origins) = outcome.map_err(|stop| match stop {
            AssemblyStop::Failed(error) => error,
            _ => Error::new(ErrorKind::Plan, "the plan reads more than it asks for"),
        })?;
        assembly.warnings.extend(ledger_warning);
        if let Some(request) = options.summarized {
            request.prepend_to(&mut assembly, &mut origins, job);
        }
        let times = if options.is_detailed { resolver.times()? } else { Default::default() };
        let (values, warnings) = resolver.finish();
        assembly.sources = reach.sources.iter().map(|source| values.report(source)).collect();
        assembly.warnings.splice(0..0, data.warnings.into_iter().chain(warnings));
        let trace = AssemblyTrace {
            program: program.clone(),
            prompt: name.to_owned(),
            rerouted: matches!(target.prompt, Cow::Owned(_)).then(|| prompt.clone()),
            values,
            now: now.clone(),
            origins,
            times,
            stamp: self.stamp()?,
        };
        assembly.provenance = Some(Arc::new(trace));
        Ok(assembly)
    }
}

/// Concurrently fetches every value that the enabled blocks need.
async fn fetch_needs(job: AssemblyJob<'_>, resolver: &Resolver<'_>) -> Result<(), Error> {
    let mut fetches = FuturesUnordered::new();
    let mut started = HashSet::new();
    loop {
        let MissingValues { names: mut waiting, may_grow } = job.needs()?;
        if waiting.is_empty() {
            return Ok(());
        }
        for name in waiting.iter().filter(|name| started.insert((*name).clone())).cloned() {
            fetches.push(async move { resolver.value(&name).await.map(|_| name) });
        }
        // If a value could enable more blocks, look for new needs after each result rather than after all of them.
        let mut next = fetches.next().await;
        while let Some(done) = next {
            waiting.remove(&done?);
            next = if may_grow || waiting.is_empty() {
                fetches.next().now_or_never().flatten()
            } else {
                fetches.next().await
            };
        }
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Run").field("plan", &self.state.program.hash).finish_non_exhaustive()
    }
}

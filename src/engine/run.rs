//! A run, and its loop of assembling and fetching.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use tracing::Instrument;

use super::recording::Label;
use super::{Engine, Shared};
use crate::engine::executor;
use crate::engine::sources::{Given, Resolver, RunCache, SharedValue};
use crate::engine::trace::Trace;
use crate::plan::Prompt;
use crate::runtime::assemble::{AssemblyJob, KnownValue, Needs, Program, ReachableValues};
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::ConversationState;
use crate::runtime::data::{self, DATA, Named};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::suggest::{self, quoted};
use crate::runtime::template::tape::Tape;
use crate::runtime::template::{Value, timestamp_of, to_json_value};

pub(super) type Data = data::Data<Arc<SharedValue>>;

/// One piece of work, such as a tool loop. It pins the plan, the clock and each source's value, so that all
/// its requests start with the same bytes. Clones are the same run.
#[derive(Clone)]
pub struct Run {
    pub(super) state: Arc<State>,
    pub(super) label: Label,
    context: Option<Arc<dyn Any + Send + Sync>>,
}

pub(super) struct State {
    pub shared: Arc<Shared>,
    pub program: Arc<Program>,
    now: Result<Value, Error>,
    values: RunCache,
}

/// How to assemble, beyond the prompt and its data.
#[derive(Clone, Copy, Default)]
pub(crate) struct Options<'a> {
    pub state: Option<&'a ConversationState>,
    /// Whether the trace is to have a note on each piece of each template.
    pub is_detailed: bool,
}

impl Run {
    /// Without a time, it starts at the engine's, to the second.
    pub(super) fn new(
        engine: &Engine,
        now: Option<SystemTime>,
        values: impl FnOnce(&Program) -> RunCache,
    ) -> Run {
        let to_the_second = |now: SystemTime| {
            now - Duration::from_nanos(
                now.duration_since(UNIX_EPOCH).unwrap_or_default().subsec_nanos().into(),
            )
        };
        let now =
            now.map_or_else(|| engine.shared.sources.now().map(to_the_second), Ok).and_then(timestamp_of);
        let (shared, program) = (engine.shared.clone(), engine.program());
        let values = values(&program);
        Run { state: Arc::new(State { shared, program, now, values }), label: Label::new(), context: None }
    }

    /// The same run, with a value for the host's functions to read by [`Run::context`], such as a request's
    /// database transaction.
    ///
    /// The context is in no cache key, so what decides a cached source's value must be an argument.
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
        self.assemble_with(prompt, data::tape(DATA, data)?, Options::default()).await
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
        let options = Options { state: Some(state), ..Options::default() };
        self.assemble_with(prompt, data::tape(DATA, data)?, options).await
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

    /// The value of a source as this run's prompts see it, fetched if none has needed it yet. `data` gives the
    /// inputs that its arguments read. A source that is omitted reads as none.
    pub async fn value<T: DeserializeOwned>(&self, source: &str, data: impl Serialize) -> Result<T, Error> {
        let plan = &self.state.program.plan;
        let Some((name, _)) = plan.sources.get_key_value(source) else {
            let help = suggest::help(source, "sources", plan.sources.keys().map(String::as_str));
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("unknown source {}; {help}", quoted(source)),
            ));
        };
        let data = self.read(data::tape(DATA, data)?, |named| {
            ReachableValues::new(plan, [name], |name| named.contains_key(name)).into()
        })?;
        let value = match executor::with_runtime(self.resolver(data.given)?.known(name)).await? {
            KnownValue::Value(value) => to_json_value(&value),
            KnownValue::Omitted => Ok(Json::Null),
        };
        let value = value.and_then(|value| serde_json::from_value(value).map_err(|error| error.to_string()));
        value.map_err(|cause| {
            Error::new(ErrorKind::Data, format!("cannot read source `{name}` as that type: {cause}"))
        })
    }

    /// [`Run::value`], blocking the thread.
    pub fn value_blocking<T: DeserializeOwned>(
        &self,
        source: &str,
        data: impl Serialize,
    ) -> Result<T, Error> {
        executor::block_on(self.value(source, data))
    }

    pub(crate) async fn assemble_with(
        &self,
        name: &str,
        data: Tape,
        options: Options<'_>,
    ) -> Result<Assembly, Error> {
        let (program, prompt) = (&self.state.program, self.state.program.prompt(name)?);
        let data = self.read(data, |named| program.reach(name, prompt, |name| named.contains_key(name)))?;
        executor::with_runtime(self.assemble_checked(name, data, options)).await
    }

    /// Checks the inputs that are within `reach`.
    fn read(
        &self,
        tape: Tape,
        reach: impl FnOnce(&Named<'_>) -> Arc<ReachableValues>,
    ) -> Result<Data, Error> {
        let named = data::object(DATA, &tape)?;
        Data::read(&self.state.program.plan, &tape, &named, &reach(&named).inputs)
    }

    fn resolver(&self, given: Given) -> Result<Resolver<'_>, Error> {
        let State { shared, program, now, values } = &*self.state;
        Resolver::new(
            &shared.sources,
            program,
            values,
            now.as_ref().map_err(Error::clone)?,
            Arc::new(self.clone()),
            given,
        )
    }

    pub(super) async fn assemble_checked(
        &self,
        name: &str,
        data: Data,
        options: Options<'_>,
    ) -> Result<Assembly, Error> {
        let (prompt, program) = (self.state.program.prompt(name)?, &self.state.program);
        let span = tracing::info_span!(
            "assemble",
            prompt = name,
            plan = program.hash,
            outcome = tracing::field::Empty
        );
        let done = self.fetch_and_assemble((name, prompt), data, options).instrument(span.clone()).await;
        match &done {
            Ok(_) => span.record("outcome", "ok"),
            // The message may quote data, so only the kind is logged.
            Err(error) => span.record("outcome", tracing::field::debug(error.kind())),
        };
        done
    }

    async fn fetch_and_assemble(
        &self,
        (name, prompt): (&str, &Prompt),
        data: Data,
        options: Options<'_>,
    ) -> Result<Assembly, Error> {
        let State { shared, program, now, .. } = &*self.state;
        let reach = program.reach(name, prompt, |name| data.given.contains_key(name));
        let (resolver, now) = (self.resolver(data.given)?, now.as_ref().map_err(Error::clone)?);
        let job = AssemblyJob {
            program,
            name,
            prompt,
            values: &|name| resolver.ready(name),
            is_degraded: &|name| resolver.is_degraded(name),
            now,
            host_tools: &data.host_tools,
            count_tokens: &|text| shared.counters.count(&prompt.counter, text, Some(self)),
            conversation: options.state.map(|state| &*state.0),
            is_detailed: options.is_detailed,
        };
        let (mut assembly, outline) = match job.assemble()? {
            Some(done) => done,
            None => {
                Box::pin(fetch(job, &resolver)).await?;
                job.assemble()?
                    .ok_or_else(|| Error::new(ErrorKind::Plan, "the plan reads more than it asks for"))?
            }
        };
        let times = if options.is_detailed { resolver.times()? } else { Default::default() };
        let (values, warnings) = resolver.finish();
        assembly.sources = reach.sources.iter().map(|source| values.report(source)).collect();
        assembly.warnings.splice(0..0, data.warnings.into_iter().chain(warnings));
        let (program, prompt, now) = (program.clone(), name.to_owned(), now.clone());
        let stamp = self.stamp()?;
        assembly.provenance = Some(Arc::new(Trace { program, prompt, values, now, outline, times, stamp }));
        Ok(assembly)
    }
}

/// Gets all that the blocks which are on need, side by side.
async fn fetch(job: AssemblyJob<'_>, resolver: &Resolver<'_>) -> Result<(), Error> {
    let (mut fetches, mut asked) = (FuturesUnordered::new(), HashSet::new());
    loop {
        let Needs { names: mut waiting, may_grow } = job.needs()?;
        if waiting.is_empty() {
            return Ok(());
        }
        for name in waiting.iter().filter(|name| asked.insert((*name).clone())).cloned() {
            fetches.push(async move { resolver.known(&name).await.map(|_| name) });
        }
        // If more may be needed, it is started as soon as any value can decide that.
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

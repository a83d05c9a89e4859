//! A run's loop of assembling a prompt and fetching what it lacks.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value as Json;
use tracing::Instrument;
use tracing::field::Empty;

use super::executor;
use super::run::{Run, RunState};
use crate::engine::sources::{GivenValues, Resolver, SharedValue};
use crate::engine::trace::AssemblyTrace;
use crate::runtime::assemble::{
    AssemblyJob, AssemblyStop, MissingValues, ReachableValues, SummaryRequest, SummarySlot,
};
use crate::runtime::assembly::Assembly;
use crate::runtime::call::CallTarget;
use crate::runtime::conversation::ConversationState;
use crate::runtime::data::{self, DATA, DataEntries};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::framework::FrameworkStep;
use crate::runtime::template::tape::Tape;

pub(super) type RequestData = data::ValidatedData<Arc<SharedValue>>;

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
    pub(super) fn validate_data(
        &self,
        tape: Tape,
        reach: impl FnOnce(&DataEntries<'_>) -> Arc<ReachableValues>,
    ) -> Result<RequestData, Error> {
        let named = data::object(DATA, &tape)?;
        RequestData::read(&self.state.program, &tape, &named, &reach(&named).inputs)
    }

    pub(super) fn resolver(&self, given: GivenValues) -> Result<Resolver<'_>, Error> {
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

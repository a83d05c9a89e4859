//! The runtime's entry, for a host that fetches its own data.

use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;

use super::assemble::{AssemblyJob, AssemblyStop, KnownValue, Program, SummarySlot};
use super::assembly::{Assembly, SourceReport, SourceStatus};
use super::call::{CallOptions, CallTarget};
use super::conversation::ConversationState;
use super::data::{self, ValidatedData};
use super::error::{BoxError, Error};
use super::signing::SigningKeys;
use super::template::{ValidatedValue, timestamp_of};
use super::tokens::{self, CachedCounters};

type HostCounter = Arc<dyn Fn(&str) -> Result<usize, BoxError> + Send + Sync>;

/// Assembles the prompts of a built plan, as a pure function of its arguments.
///
/// An assembler runs no source, so the data must give the value of each source that a prompt needs.
pub struct Assembler {
    program: Program,
    counters: CachedCounters,
    host_counter: Option<HostCounter>,
    signing_keys: SigningKeys,
}

/// The result of [`Assembler::assemble`].
#[derive(Debug)]
pub enum Outcome {
    /// The prompt, assembled.
    Assembled(Box<Assembly>),
    /// The sources to add to the data, sorted. Their values may turn on blocks that need more.
    Needs(Vec<String>),
}

impl Assembler {
    /// Loads the text that `promptplan build` writes.
    pub fn from_plan(json: &str) -> Result<Assembler, Error> {
        Ok(Assembler {
            program: Program::from_json(json)?,
            counters: CachedCounters::default(),
            host_counter: None,
            signing_keys: SigningKeys::default(),
        })
    }

    /// Counts tokens for the prompts that say `tokenizer=host`, or that name a tokenizer's file.
    #[must_use]
    pub fn token_counter<E: Into<BoxError>>(
        mut self,
        count: impl Fn(&str) -> Result<usize, E> + Send + Sync + 'static,
    ) -> Assembler {
        self.host_counter = Some(Arc::new(move |text| count(text).map_err(Into::into)));
        self
    }

    /// Signs each state and durable message, and takes back only signed ones. The first key given signs, and all are
    /// accepted. A key is a secret of at least 32 bytes.
    pub fn signing_key(mut self, key: impl AsRef<[u8]>) -> Result<Assembler, Error> {
        self.signing_keys.add(key.as_ref())?;
        Ok(self)
    }

    /// Assembles a prompt from `data`, which is an object of inputs and sources' values, or `()` for none.
    ///
    /// Templates see `now` as the time. With a `state`, the request extends the request that returned the state.
    pub fn assemble(
        &self,
        prompt: &str,
        data: impl Serialize,
        now: SystemTime,
        state: Option<&ConversationState>,
    ) -> Result<Outcome, Error> {
        self.assemble_with(
            prompt,
            data,
            now,
            &CallOptions { state: state.cloned(), ..CallOptions::default() },
        )
    }

    /// [`Assembler::assemble`], with all the options of a call.
    pub fn assemble_with(
        &self,
        prompt: &str,
        data: impl Serialize,
        now: SystemTime,
        options: &CallOptions,
    ) -> Result<Outcome, Error> {
        let CallOptions { state, model, framework } = options;
        let name = prompt;
        let target = CallTarget::new(&self.program, name, model.as_deref(), framework.as_ref())?;
        let prompt = &*target.prompt;
        state.iter().try_for_each(|state| state.verify(&self.signing_keys))?;
        let mut tape = data::tape(data::DATA, data)?;
        if let Some(step) = framework {
            tape = step.add_history(&self.program, name, tape)?;
        }
        let entries = data::object(data::DATA, &tape)?;
        let reach = self.program.reach(name, prompt, |source| entries.contains_key(source));
        let data = ValidatedData::<ValidatedValue>::read(&self.program, &tape, &entries, &reach.inputs)?;
        let by_host = |text: &str| {
            tokens::host_count(&prompt.counter, self.host_counter.as_ref().map(|count| count(text)))
        };
        let job = AssemblyJob {
            program: &self.program,
            name,
            prompt,
            model: prompt.model.as_deref(),
            framework: target.framework.as_ref(),
            signing_keys: &self.signing_keys,
            output: self.program.output(name),
            values: &|name| data.given.get(name).map(|given| KnownValue::Value(given.value.clone())),
            is_degraded: &|_| false,
            now: &timestamp_of(now)?,
            host_tools: &data.host_tools,
            count_tokens: &|text| self.counters.count(&prompt.counter, text, || by_host(text)),
            conversation: state.as_ref().map(|state| &*state.0),
            recorded_tokens: None,
            summary: SummarySlot::Unavailable("an `Assembler` calls no model"),
            is_detailed: false,
        };
        let mut assembly = match job.assemble() {
            Ok((assembly, _)) => assembly,
            Err(AssemblyStop::Failed(error)) => return Err(error),
            Err(_) => return Ok(Outcome::Needs(job.needs()?.names.into_iter().collect())),
        };
        let report = |name: &String| {
            let status =
                if data.given.contains_key(name) { SourceStatus::Given } else { SourceStatus::Skipped };
            SourceReport { name: name.clone(), status, error: None }
        };
        assembly.sources = reach.sources.iter().map(report).collect();
        assembly.warnings.splice(0..0, data.warnings);
        Ok(Outcome::Assembled(Box::new(assembly)))
    }
}

impl std::fmt::Debug for Assembler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Assembler").field("plan", &self.program.hash).finish_non_exhaustive()
    }
}

//! The engine: reloads the plan, fetches and caches values, calls models and keeps the ledger.

// The tools use parts of this layer that the library's API does not.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]

mod assemble;
mod builder;
mod compatibility;
mod executor;
#[cfg(feature = "http")]
mod http;
mod introspection;
pub mod ledger;
pub(crate) mod limits;
#[cfg(any(feature = "cli", all(fuzzing, feature = "compiler")))]
mod offline;
#[cfg(feature = "http")]
mod provider;
mod recording;
mod reload;
mod run;
mod send;
mod signing;
pub(crate) mod sources;
mod spans;
mod stack;
mod summaries;
pub(crate) mod token_counters;
pub(crate) mod trace;
#[cfg(feature = "watch")]
mod watch;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;

pub(crate) use assemble::AssembleOptions;
pub use builder::Builder;
pub(crate) use compatibility::{HostCapabilities, HostCapability};
pub use introspection::TimeField;
pub(crate) use reload::PlanOrigin;
pub use reload::Status;
pub use run::Run;
pub use send::Answer;
pub use spans::SpanAttributes;
#[cfg(feature = "server")]
pub(crate) use watch::content_hash;

use crate::runtime::assemble::Program;
use crate::runtime::assembly::Assembly;
use crate::runtime::data;
use crate::runtime::error::{Error, ErrorKind};

/// A loaded project, with its sources and their cache. Clones are cheap and share all of it.
#[derive(Clone)]
pub struct Engine {
    core: Arc<EngineCore>,
}

/// The state that an engine's clones and runs share.
struct EngineCore {
    reloader: reload::Reloader,
    sources: Arc<sources::SourceContext>,
    functions: HashMap<String, builder::HostFunction>,
    models: HashMap<String, send::HostModel>,
    counters: token_counters::TokenCounters,
    ledger: ledger::Ledger,
    summaries: summaries::RecentSummaries,
    signing_keys: crate::runtime::signing::SigningKeys,
}

fn setup_error(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Setup, cause)
}

impl Engine {
    /// Loads a `.kdl` file, a folder of them or a built plan, with no host functions and no reloading.
    pub fn load(path: impl AsRef<Path>) -> Result<Engine, Error> {
        Engine::builder(path).load()
    }

    /// Starts to set up an engine for a `.kdl` file, a folder of them or a built plan.
    pub fn builder(path: impl AsRef<Path>) -> Builder {
        Builder::new(PlanOrigin::Path(path.as_ref().to_owned()))
    }

    /// Starts to set up an engine for the text of a built plan, such as one from `include_str!`.
    pub fn builder_from_plan(json: impl Into<String>) -> Builder {
        Builder::new(PlanOrigin::Text(json.into()))
    }

    /// Starts a run at the engine's present time, to the second.
    pub fn run(&self) -> Run {
        Run::new(self, None, None)
    }

    /// Starts a run whose templates see `now`. Caches still expire by the engine's own clock.
    pub fn run_at(&self, now: SystemTime) -> Run {
        Run::new(self, Some(now), None)
    }

    /// Starts a run whose values are counted in `pool`.
    pub(crate) fn pooled_run(&self, now: Option<SystemTime>, pool: &Arc<sources::ValuePool>) -> Run {
        Run::new(self, now, Some(pool.clone()))
    }

    /// Assembles a prompt in a run of its own. See [`Run::assemble`].
    pub async fn assemble(&self, prompt: &str, data: impl Serialize) -> Result<Assembly, Error> {
        self.run().assemble(prompt, data).await
    }

    /// [`Engine::assemble`], blocking the thread.
    pub fn assemble_blocking(&self, prompt: &str, data: impl Serialize) -> Result<Assembly, Error> {
        self.run().assemble_blocking(prompt, data)
    }

    /// Drops the cached values of the sources that have `invalidate-on` this event and whose arguments match, and
    /// of the sources that read them.
    ///
    /// `args` is an object, or `()` to match all. A source ignores the names and fields that it lacks. Once this has
    /// returned, no new run on any replica sees an older value. The call fails if a shared cache cannot be reached.
    pub async fn invalidate(&self, event: &str, args: impl Serialize) -> Result<(), Error> {
        const WHAT: &str = "an event's arguments";
        let program = self.program();
        let tape = data::tape(WHAT, args)?;
        let args =
            data::object(WHAT, &tape)?.iter().map(|(name, arg)| ((*name).into(), arg.to_json())).collect();
        executor::with_runtime(self.core.sources.invalidate(&program.plan, event, args)).await
    }

    /// [`Engine::invalidate`], blocking the thread.
    pub fn invalidate_blocking(&self, event: &str, args: impl Serialize) -> Result<(), Error> {
        executor::block_on(self.invalidate(event, args))
    }

    /// Loads the project again, and swaps the plan if it has changed. On an error, the last good plan stays.
    pub fn reload(&self) -> Result<(), Error> {
        self.core.reload()
    }

    /// The plan in use, and the error that keeps a newer plan out, if any.
    pub fn status(&self) -> Status {
        self.core.reloader.status()
    }

    /// The names of the prompts, sorted.
    pub fn prompts(&self) -> Vec<String> {
        self.program().plan.prompts.keys().cloned().collect()
    }

    pub(crate) fn counters(&self) -> &token_counters::TokenCounters {
        &self.core.counters
    }

    pub(crate) fn program(&self) -> Arc<Program> {
        self.core.reloader.program()
    }
}

/// Accessors for the server, and for its inspector, which reads the project itself.
#[cfg(feature = "server")]
impl Engine {
    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.core.reloader.origin {
            PlanOrigin::Path(path) => Some(path),
            PlanOrigin::Text(_) => None,
        }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.core.sources.root
    }

    /// Waits for the model calls in flight, so that answers that were paid for are cached and recorded.
    pub(crate) async fn finish_calls(&self) {
        self.core.sources.unattended_calls.finished().await;
    }

    pub(crate) fn is_watching(&self) -> bool {
        self.core.reloader.options.watch
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").field("status", &self.status()).finish_non_exhaustive()
    }
}

//! Assembles a test's prompt without running any driver.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::compiler::suite::Test;
use crate::engine::Engine;
use crate::plan::{FetchPolicy, Plan};
use crate::runtime::assembly::Assembly;
use crate::runtime::call::CallOptions;
use crate::runtime::error::Error;
use crate::runtime::wording;
use crate::tooling::cli::start_runtime;

/// Longer than any test, so that no result depends on the machine's speed.
const TIMEOUT_MILLIS: u64 = 3_600_000;

pub(super) struct OfflineEngine {
    engine: Engine,
    /// With one thread, fetches end in the order that they were started.
    runtime: tokio::runtime::Runtime,
    /// The sources that the current test has tried to fetch.
    tried: Arc<Mutex<BTreeSet<String>>>,
}

impl OfflineEngine {
    /// Turns off caching, so that no value carries over from one test to the next.
    pub fn new(mut plan: Plan, folder: &Path) -> Result<OfflineEngine, Error> {
        for source in plan.sources.values_mut() {
            source.policy = FetchPolicy {
                timeout: TIMEOUT_MILLIS,
                on_error: source.policy.on_error,
                ..FetchPolicy::default()
            };
        }
        let tried = Arc::<Mutex<BTreeSet<String>>>::default();
        let recorder = tried.clone();
        let engine = Engine::offline(plan, folder, move |source| {
            recorder.lock().insert(source.to_owned());
            "it is unavailable"
        })?;
        let runtime = start_runtime(tokio::runtime::Builder::new_current_thread())?;
        Ok(OfflineEngine { engine, runtime, tried })
    }

    /// The inner result is the assembly's. The outer error is a mistake in the test, which `fails` cannot expect.
    pub fn assemble(&self, test: &Test) -> Result<Result<Assembly, Error>, Error> {
        let data = test.data()?;
        let options = CallOptions { model: test.model.clone(), ..CallOptions::default() };
        let assembled = self.runtime.block_on(async {
            let assembled = self.engine.run_at(test.now).assemble_with(&test.prompt, &data, &options).await;
            // Fetches that a failure has cancelled must not be counted against the next test.
            tokio::task::yield_now().await;
            assembled
        });
        let tried = std::mem::take(&mut *self.tried.lock());
        // Under `on-error=omit`, a source that the test forgot would look like a block that is off.
        let forgotten: Vec<_> = tried.difference(&test.unavailable).collect();
        if forgotten.is_empty() {
            return Ok(assembled);
        }
        let (noun, them) = if forgotten.len() == 1 { ("source", "it") } else { ("sources", "them") };
        let names = wording::list(&forgotten);
        let message =
            format!("no value for the {noun} {names}; put {them} in the data, or use `set` or `unavailable`");
        Err(Error::data(message))
    }
}

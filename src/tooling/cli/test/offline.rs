//! Assembles a test's prompt, with no driver.

use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crate::compiler::suite::Test;
use crate::engine::Engine;
use crate::plan::{Plan, Policy};
use crate::runtime::assembly::Assembly;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::suggest;

/// Longer than any test, so that no result depends on the machine's speed.
const TIMEOUT_MILLIS: u64 = 3_600_000;

pub(super) struct Offline {
    engine: Engine,
    /// With one thread, fetches end in the order that they were started.
    runtime: tokio::runtime::Runtime,
    /// The sources that the test under way has tried to fetch.
    tried: Arc<Mutex<BTreeSet<String>>>,
}

impl Offline {
    /// Nothing is kept from test to test.
    pub fn new(mut plan: Plan, folder: &Path) -> Result<Offline, Error> {
        for source in plan.sources.values_mut() {
            source.policy =
                Policy { timeout: TIMEOUT_MILLIS, on_error: source.policy.on_error, ..Policy::default() };
        }
        let tried = Arc::<Mutex<BTreeSet<String>>>::default();
        let noted = tried.clone();
        let engine = Engine::offline(plan, folder, move |source| {
            noted.lock().insert(source.to_owned());
            "it is unavailable"
        })?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime
            .map_err(|error| Error::new(ErrorKind::Setup, format!("cannot start a runtime: {error}")))?;
        Ok(Offline { engine, runtime, tried })
    }

    /// The inner result is the assembly's. The outer error is a fault of the test, which no `fails` can expect.
    pub fn assemble(&self, test: &Test) -> Result<Result<Assembly, Error>, Error> {
        let data = test.data()?;
        let assembled = self.runtime.block_on(async {
            let assembled = self.engine.run_at(test.now).assemble(&test.prompt, &data).await;
            // Fetches that a failure has cancelled must not be counted against the next test.
            tokio::task::yield_now().await;
            assembled
        });
        let tried = std::mem::take(&mut *self.tried.lock());
        // Under `on-error=omit`, a source that was forgotten would pass for a block that is off.
        let forgotten: Vec<_> = tried.difference(&test.unavailable).collect();
        if forgotten.is_empty() {
            return Ok(assembled);
        }
        let (noun, them) = if forgotten.len() == 1 { ("source", "it") } else { ("sources", "them") };
        let names = suggest::list(&forgotten);
        let message =
            format!("no value for the {noun} {names}; put {them} in the data, or use `set` or `unavailable`");
        Err(Error::new(ErrorKind::Data, message))
    }
}

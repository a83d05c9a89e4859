//! The age of a source's value and the duration of its fetch, in milliseconds of the engine's clock.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Resolver;
use crate::runtime::error::Error;

#[derive(Clone, Copy, Default)]
pub(super) struct FetchTiming {
    /// The time at which the driver returned the value.
    pub fetched_at: Option<u64>,
    /// The time that the driver took, if this request waited for it.
    pub took: Option<u64>,
}

/// A source's times, for `explain`. They differ between requests, so they are not part of an assembly's JSON.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct SourceTimes {
    pub age_ms: Option<u64>,
    pub fetch_ms: Option<u64>,
}

impl FetchTiming {
    /// Merges the timings of two items of an `each`, keeping the older value and the slower fetch.
    pub fn merge(self, other: FetchTiming) -> FetchTiming {
        FetchTiming {
            fetched_at: self.fetched_at.into_iter().chain(other.fetched_at).min(),
            took: self.took.max(other.took),
        }
    }
}

impl Resolver<'_> {
    /// The times of each source that this request has resolved.
    pub fn times(&self) -> Result<BTreeMap<String, SourceTimes>, Error> {
        let now = self.sources.millis()?;
        let times = |name: &String| {
            let FetchTiming { fetched_at, took } = self.resolved(name)?.timing;
            let age_ms = fetched_at.map(|at| now.saturating_sub(at));
            Some((name.clone(), SourceTimes { age_ms, fetch_ms: took }))
        };
        Ok(self.program.plan.sources.keys().filter_map(times).collect())
    }
}

#[cfg(test)]
#[cfg(feature = "compiler")]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering};
    use std::time::{Duration, SystemTime};

    use serde_json::Value as Json;

    use crate::engine::{AssembleOptions, Engine, Run};

    const MINUTE: u64 = 60_000;

    /// The status, the age and the time of the only source.
    async fn state(run: &Run) -> String {
        let options = AssembleOptions { is_detailed: true, ..AssembleOptions::default() };
        let assembly = run.assemble_tape("p", Default::default(), options).await.unwrap();
        let times = assembly.trace().unwrap().times["n"];
        format!("{} {:?} {:?}", assembly.sources[0].status.name(), times.age_ms, times.fetch_ms)
    }

    #[tokio::test]
    async fn a_value_ages_from_the_end_of_its_fetch() {
        let folder = tempfile::tempdir().unwrap();
        let kdl = "source n int ttl=\"5m\" stale-for=\"1h\"\nprompt p { user text=\"{{ n }}\" }";
        std::fs::write(folder.path().join("main.kdl"), kdl).unwrap();
        let millis = Arc::new(AtomicU64::new(0));
        let read = millis.clone();
        let moved = millis.clone();
        let fetch = move |_: Json| {
            let is_first = moved.fetch_add(40, Ordering::SeqCst) == 0;
            std::future::ready(is_first.then_some(1).ok_or("down"))
        };
        let clock = move || SystemTime::UNIX_EPOCH + Duration::from_millis(read.load(Ordering::SeqCst));
        let engine = Engine::builder(folder.path()).clock(clock).source("n", fetch).load().unwrap();

        let run = engine.run();
        assert_eq!(state(&run).await, "fetched Some(0) Some(40)");
        millis.fetch_add(MINUTE, Ordering::SeqCst);
        assert_eq!(state(&run).await, "cached Some(60000) None");
        assert_eq!(state(&engine.run()).await, "cached Some(60000) None");
        millis.fetch_add(9 * MINUTE, Ordering::SeqCst);
        assert_eq!(state(&engine.run()).await, "stale Some(600040) Some(40)");
    }
}

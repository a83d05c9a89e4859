//! How old a source's value is, and how long its fetch took. Both go by the engine's clock, in milliseconds.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Resolver;
use crate::runtime::error::Error;

#[derive(Clone, Copy, Default)]
pub(super) struct Timing {
    /// When its driver gave the value.
    pub fetched_at: Option<u64>,
    /// How long its driver ran, if this request waited for that.
    pub took: Option<u64>,
}

/// These differ from one request to the next, so they are no part of an assembly's own JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct SourceTimes {
    pub age_ms: Option<u64>,
    pub fetch_ms: Option<u64>,
}

impl Timing {
    pub fn kept_since(stored_at: u64) -> Timing {
        Timing { fetched_at: Some(stored_at), took: None }
    }

    /// For the items of an `each`: the older value and the slower fetch.
    pub fn worse(self, other: Timing) -> Timing {
        Timing {
            fetched_at: self.fetched_at.into_iter().chain(other.fetched_at).min(),
            took: self.took.max(other.took),
        }
    }
}

impl Resolver<'_> {
    /// By source, for those that this request has needed.
    pub fn times(&self) -> Result<BTreeMap<String, SourceTimes>, Error> {
        let now = self.sources.millis()?;
        let times = |name: &String| {
            let Timing { fetched_at, took } = self.settled(name)?.timing;
            Some((
                name.clone(),
                SourceTimes { age_ms: fetched_at.map(|at| now.saturating_sub(at)), fetch_ms: took },
            ))
        };
        Ok(self.program.plan.sources.keys().filter_map(times).collect())
    }
}

#[cfg(all(test, feature = "compiler"))]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering};
    use std::time::{Duration, SystemTime};

    use serde_json::Value as Json;

    use crate::engine::{Engine, Options, Run};

    const MINUTE: u64 = 60_000;

    /// The status, the age and the time of the only source.
    async fn state(run: &Run) -> String {
        let options = Options { is_detailed: true, ..Options::default() };
        let assembly = run.assemble_with("p", Default::default(), options).await.unwrap();
        let times = assembly.trace().unwrap().times["n"];
        format!("{} {:?} {:?}", assembly.sources[0].status.name(), times.age_ms, times.fetch_ms)
    }

    #[tokio::test]
    async fn a_value_ages_from_the_end_of_its_fetch() {
        let folder = tempfile::tempdir().unwrap();
        let kdl = "source n int ttl=\"5m\" stale-for=\"1h\"\nprompt p { user text=\"{{ n }}\" }";
        std::fs::write(folder.path().join("main.kdl"), kdl).unwrap();
        let millis = Arc::new(AtomicU64::new(0));
        let (read, moved) = (millis.clone(), millis.clone());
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

//! The live runs, by the ids that callers give them. A run ends when its caller ends it or leaves it idle. A run is
//! never evicted to make room, as its next request would then silently see other values.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::error::{ApiError, ErrorCode};
use crate::engine::sources::ValuePool;
use crate::engine::{Engine, Run};
use crate::runtime::wording::quoted;

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// The memory of a run, apart from its id and its values.
const EMPTY_RUN_BYTES: usize = 768;

#[derive(Clone, Copy)]
pub(crate) struct RunLimits {
    /// How long a run lasts without a request.
    pub idle: Duration,
    pub runs: usize,
    pub bytes: usize,
}

pub(super) struct LiveRuns {
    engine: Engine,
    limits: RunLimits,
    values: Arc<ValuePool>,
    table: Mutex<RunTable>,
}

struct RunTable {
    /// Ordered by last use, so that the expired runs are at the end.
    entries: LruCache<String, RunEntry>,
    /// The memory of the entries, apart from their values.
    bytes: usize,
    started: u64,
    /// Whether the last new run was refused. Only the first refusal is logged.
    is_refusing: bool,
}

struct RunEntry {
    run: Run,
    /// Distinguishes the run from a later run with the same id.
    serial: u64,
    /// The `now` of the run's first request.
    now: Option<SystemTime>,
    in_flight: usize,
    has_succeeded: bool,
    last_used: Instant,
}

/// One request's use of a run. The run cannot expire while a lease exists.
pub(super) struct RunLease<'a> {
    runs: &'a LiveRuns,
    id: &'a str,
    serial: u64,
    pub run: Run,
    pub is_first: bool,
    /// Set once the request has succeeded. A run with no success is dropped: nobody relies on it, and it would only
    /// pin the failure.
    pub has_succeeded: bool,
}

fn entry_bytes(id: &str) -> usize {
    EMPTY_RUN_BYTES + 2 * id.len()
}

impl RunTable {
    fn remove(&mut self, id: &str) {
        if self.entries.pop(id).is_some() {
            self.bytes -= entry_bytes(id);
        }
    }

    fn remove_expired(&mut self, idle: Duration) {
        while let Some((id, oldest)) = self.entries.peek_lru()
            && oldest.last_used.elapsed() >= idle
        {
            let id = id.clone();
            match self.entries.get_mut(&id).filter(|entry| entry.in_flight > 0) {
                Some(busy) => busy.last_used = Instant::now(),
                None => self.remove(&id),
            }
        }
    }
}

impl LiveRuns {
    pub fn new(engine: Engine, limits: RunLimits) -> LiveRuns {
        let table = RunTable { entries: LruCache::unbounded(), bytes: 0, started: 0, is_refusing: false };
        LiveRuns { engine, limits, values: Arc::default(), table: Mutex::new(table) }
    }

    /// Locks the table, and removes the expired runs.
    fn live_table(&self) -> parking_lot::MutexGuard<'_, RunTable> {
        let mut table = self.table.lock();
        table.remove_expired(self.limits.idle);
        table
    }

    /// Joins the run of this id, or starts it.
    pub fn join<'a>(&'a self, id: &'a str, now: Option<SystemTime>) -> Result<RunLease<'a>, ApiError> {
        let table = &mut *self.live_table();
        let is_first = !table.entries.contains(id);
        self.admit(table, is_first)?;
        if is_first {
            table.bytes += entry_bytes(id);
            table.started += 1;
        }
        let entry = table.entries.get_or_insert_mut_ref(id, || RunEntry {
            run: self.engine.pooled_run(now, &self.values).with_id(id),
            serial: table.started,
            now,
            in_flight: 0,
            has_succeeded: false,
            last_used: Instant::now(),
        });
        entry.last_used = Instant::now();
        if now.is_some() && now != entry.now {
            let message = format!("run {} started at another time; leave `now` out", quoted(id));
            return Err(ApiError::new(ErrorCode::RunConflict, message));
        }
        entry.in_flight += 1;
        let run = entry.run.clone();
        Ok(RunLease { runs: self, id, serial: entry.serial, run, is_first, has_succeeded: false })
    }

    /// New runs are refused before the bound is reached, which leaves room for the live ones to finish.
    fn admit(&self, table: &mut RunTable, is_new: bool) -> Result<(), ApiError> {
        let RunLimits { runs, bytes, .. } = self.limits;
        let byte_limit = if is_new { bytes - bytes / 8 } else { bytes };
        let reached = if is_new && table.entries.len() >= runs {
            Some(format!("--max-runs {runs}"))
        } else {
            (table.bytes + self.values.bytes() >= byte_limit).then(|| format!("--run-bytes {bytes}"))
        };
        if is_new {
            if let Some(limit) = reached.as_ref().filter(|_| !table.is_refusing) {
                tracing::warn!(limit, "new runs are refused until others end");
            }
            table.is_refusing = reached.is_some();
        }
        reached.map_or(Ok(()), |limit| {
            let message = format!("the server has reached `{limit}`; end each run with `DELETE /v1/runs/ID` once its work is done");
            Err(ApiError::new(ErrorCode::TooManyRuns, message))
        })
    }

    /// Ends a run, if it is live. Its requests in flight continue.
    pub fn end(&self, id: &str) {
        self.table.lock().remove(id);
    }

    /// The number of live runs, and their memory in bytes.
    pub fn usage(&self) -> (usize, usize) {
        let table = self.live_table();
        (table.entries.len(), table.bytes + self.values.bytes())
    }

    /// Loops forever, freeing the plans and values that expired runs pin.
    pub async fn sweep_forever(&self) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            self.table.lock().remove_expired(self.limits.idle);
        }
    }
}

impl Drop for RunLease<'_> {
    fn drop(&mut self) {
        let mut table = self.runs.table.lock();
        let Some(entry) = table.entries.peek_mut(self.id).filter(|entry| entry.serial == self.serial) else {
            return;
        };
        entry.in_flight -= 1;
        entry.has_succeeded |= self.has_succeeded;
        entry.last_used = Instant::now();
        if entry.in_flight == 0 && !entry.has_succeeded {
            table.remove(self.id);
        } else {
            table.entries.promote(self.id);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const IDLE: Duration = Duration::from_secs(600);
    const SECOND: Duration = Duration::from_secs(1);

    fn runs(max_runs: usize) -> LiveRuns {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("main.kdl"), "prompt p { user text=hi }").unwrap();
        let limits = RunLimits { idle: IDLE, runs: max_runs, bytes: crate::tooling::limits::RUN_BYTES };
        LiveRuns::new(Engine::load(folder.path()).unwrap(), limits)
    }

    /// Makes a request that succeeds, and returns whether it started the run.
    fn starts(runs: &LiveRuns, id: &str) -> bool {
        let mut lease = runs.join(id, None).unwrap();
        lease.has_succeeded = true;
        lease.is_first
    }

    #[tokio::test(start_paused = true)]
    async fn a_run_expires_only_when_left_alone_for_the_whole_time() {
        let runs = runs(9);
        assert!(starts(&runs, "a"));
        for _ in 0..3 {
            advance(IDLE - SECOND).await;
            assert!(!starts(&runs, "a"));
        }
        advance(IDLE).await;
        assert_eq!(runs.usage(), (0, 0));
        assert!(starts(&runs, "a"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_run_outlasts_a_slow_request() {
        let runs = runs(1);
        let mut slow = runs.join("a", None).unwrap();
        advance(IDLE * 2).await;
        assert_eq!(runs.join("b", None).err().unwrap().code, ErrorCode::TooManyRuns);
        slow.has_succeeded = true;
        drop(slow);
        advance(IDLE - SECOND).await;
        assert!(!starts(&runs, "a"));
    }

    #[tokio::test(start_paused = true)]
    async fn an_expired_run_makes_room() {
        let runs = runs(1);
        assert!(starts(&runs, "a"));
        advance(IDLE).await;
        assert!(starts(&runs, "b"));
    }

    #[tokio::test(start_paused = true)]
    async fn an_expired_run_is_freed_without_a_further_request() {
        let runs = runs(9);
        starts(&runs, "a");
        let _ = tokio::time::timeout(IDLE + SWEEP_INTERVAL * 2, runs.sweep_forever()).await;
        assert!(runs.table.lock().entries.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_outlasts_its_run_leaves_the_next_of_that_id_alone() {
        let runs = runs(9);
        let slow = runs.join("a", None).unwrap();
        runs.end("a");
        assert!(starts(&runs, "a"));
        drop(slow);
        assert!(!starts(&runs, "a"));
    }

    #[tokio::test(start_paused = true)]
    async fn the_defaults_take_a_hundred_runs_a_second_that_nobody_ends() {
        let runs = runs(crate::tooling::limits::LIVE_RUNS);
        for second in 0..3_600 {
            for number in 0..100 {
                assert!(starts(&runs, &format!("{second:018}{number:018}")));
            }
            advance(SECOND).await;
        }
        assert_eq!(runs.usage().0, 599 * 100);
    }
}

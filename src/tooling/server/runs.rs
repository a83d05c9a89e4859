//! Runs by the ids that callers give them. A run ends when its caller says so or leaves it idle. It is never
//! evicted to make room, as its next request would then silently see other values.

use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lru::LruCache;
use tokio::time::Instant;

use super::refusal::{Code, Refusal};
use crate::engine::sources::ValuePool;
use crate::engine::{Engine, Run};
use crate::runtime::suggest::quoted;

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// What a run costs beside its id and its values.
const EMPTY_RUN_BYTES: usize = 768;

#[derive(Clone, Copy)]
pub(crate) struct RunLimits {
    /// How long a run lasts without a request.
    pub idle: Duration,
    pub runs: usize,
    pub bytes: usize,
}

pub(super) struct Runs {
    engine: Engine,
    limits: RunLimits,
    values: Arc<ValuePool>,
    table: Mutex<Table>,
}

struct Table {
    /// In the order of their last use, so that the lapsed ones are at the end.
    entries: LruCache<String, Entry>,
    /// What the entries cost beside their values.
    bytes: usize,
    started: u64,
    /// Whether the last new run was refused. Only the first refusal is logged.
    is_refusing: bool,
}

struct Entry {
    run: Run,
    /// Tells the run from a later one with the same id.
    number: u64,
    /// As its first request gave it.
    now: Option<SystemTime>,
    under_way: usize,
    has_answered: bool,
    last_used: Instant,
}

/// One request's hold on a run, which cannot lapse meanwhile.
pub(super) struct Lease<'a> {
    runs: &'a Runs,
    id: &'a str,
    number: u64,
    pub run: Run,
    pub is_first: bool,
    /// Until a request has succeeded, nobody relies on the run, and it would only pin the failure.
    pub has_answered: bool,
}

fn entry_bytes(id: &str) -> usize {
    EMPTY_RUN_BYTES + 2 * id.len()
}

impl Table {
    fn remove(&mut self, id: &str) {
        if self.entries.pop(id).is_some() {
            self.bytes -= entry_bytes(id);
        }
    }

    fn remove_lapsed(&mut self, idle: Duration) {
        while let Some((id, oldest)) = self.entries.peek_lru()
            && oldest.last_used.elapsed() >= idle
        {
            let id = id.clone();
            match self.entries.get_mut(&id).filter(|entry| entry.under_way > 0) {
                Some(busy) => busy.last_used = Instant::now(),
                None => self.remove(&id),
            }
        }
    }
}

impl Runs {
    pub fn new(engine: Engine, limits: RunLimits) -> Runs {
        let table = Table { entries: LruCache::unbounded(), bytes: 0, started: 0, is_refusing: false };
        Runs { engine, limits, values: Arc::default(), table: Mutex::new(table) }
    }

    /// The table, with only live runs in it.
    fn live_table(&self) -> parking_lot::MutexGuard<'_, Table> {
        let mut table = self.table.lock();
        table.remove_lapsed(self.limits.idle);
        table
    }

    /// Joins the run of this id, or starts it.
    pub fn join<'a>(&'a self, id: &'a str, now: Option<SystemTime>) -> Result<Lease<'a>, Refusal> {
        let table = &mut *self.live_table();
        let is_first = !table.entries.contains(id);
        self.admit(table, is_first)?;
        if is_first {
            table.bytes += entry_bytes(id);
            table.started += 1;
        }
        let entry = table.entries.get_or_insert_mut_ref(id, || Entry {
            run: self.engine.pooled_run(now, &self.values).with_id(id),
            number: table.started,
            now,
            under_way: 0,
            has_answered: false,
            last_used: Instant::now(),
        });
        entry.last_used = Instant::now();
        if now.is_some() && now != entry.now {
            let message = format!("run {} started at another time; leave `now` out", quoted(id));
            return Err(Refusal::new(Code::RunConflict, message));
        }
        entry.under_way += 1;
        Ok(Lease {
            runs: self,
            id,
            number: entry.number,
            run: entry.run.clone(),
            is_first,
            has_answered: false,
        })
    }

    /// New runs are refused before the bound is reached, which leaves room for the live ones to finish.
    fn admit(&self, table: &mut Table, is_new: bool) -> Result<(), Refusal> {
        let RunLimits { runs, bytes, .. } = self.limits;
        let room = if is_new { bytes - bytes / 8 } else { bytes };
        let reached = if is_new && table.entries.len() >= runs {
            Some(format!("--max-runs {runs}"))
        } else {
            (table.bytes + self.values.bytes() >= room).then(|| format!("--run-bytes {bytes}"))
        };
        if is_new {
            if let Some(limit) = reached.as_ref().filter(|_| !table.is_refusing) {
                tracing::warn!(limit, "new runs are refused until others end");
            }
            table.is_refusing = reached.is_some();
        }
        reached.map_or(Ok(()), |limit| {
            let message = format!("the server has reached `{limit}`; end each run with `DELETE /v1/runs/ID` once its work is done");
            Err(Refusal::new(Code::TooManyRuns, message))
        })
    }

    /// Ends a run, if it is live. Its requests under way go on.
    pub fn end(&self, id: &str) {
        self.table.lock().remove(id);
    }

    /// How many runs are live, and the bytes that they hold.
    pub fn usage(&self) -> (usize, usize) {
        let table = self.live_table();
        (table.entries.len(), table.bytes + self.values.bytes())
    }

    /// Frees the plans and values that lapsed runs pin. It never ends.
    pub async fn keep_swept(&self) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            self.table.lock().remove_lapsed(self.limits.idle);
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut table = self.runs.table.lock();
        let Some(entry) = table.entries.peek_mut(self.id).filter(|entry| entry.number == self.number) else {
            return;
        };
        entry.under_way -= 1;
        entry.has_answered |= self.has_answered;
        entry.last_used = Instant::now();
        if entry.under_way == 0 && !entry.has_answered {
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

    fn runs(most: usize) -> Runs {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("main.kdl"), "prompt p { user text=hi }").unwrap();
        Runs::new(
            Engine::load(folder.path()).unwrap(),
            RunLimits { idle: IDLE, runs: most, bytes: crate::tooling::limits::RUN_BYTES },
        )
    }

    /// Makes a request that succeeds, and returns whether it started the run.
    fn starts(runs: &Runs, id: &str) -> bool {
        let mut lease = runs.join(id, None).unwrap();
        lease.has_answered = true;
        lease.is_first
    }

    #[tokio::test(start_paused = true)]
    async fn a_run_lapses_only_when_left_alone_for_the_whole_time() {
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
        assert_eq!(runs.join("b", None).err().unwrap().code, Code::TooManyRuns);
        slow.has_answered = true;
        drop(slow);
        advance(IDLE - SECOND).await;
        assert!(!starts(&runs, "a"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_lapsed_run_makes_room() {
        let runs = runs(1);
        assert!(starts(&runs, "a"));
        advance(IDLE).await;
        assert!(starts(&runs, "b"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_lapsed_run_is_freed_without_a_further_request() {
        let runs = runs(9);
        starts(&runs, "a");
        let _ = tokio::time::timeout(IDLE + SWEEP_INTERVAL * 2, runs.keep_swept()).await;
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

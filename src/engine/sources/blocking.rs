//! Runs blocking calls on threads, such that a stuck call ties up one thread rather than one for each request.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinError;
use tokio::time::Instant;

use super::Hash;

/// The time for which each stuck call delays later calls of its key. It may never return, so they then go ahead.
const STUCK_CALL_WAIT: Duration = Duration::from_secs(15);

/// The abandoned calls by key, each with the time at which its caller stopped waiting.
#[derive(Default)]
pub(crate) struct BlockingCalls(Mutex<HashMap<Hash, Vec<(RunningSignal, Instant)>>>);

/// A channel that closes when its call returns.
type RunningSignal = watch::Receiver<()>;

/// A guard that lists its call as abandoned if dropped before the call returns.
struct AbandonGuard<'a> {
    calls: &'a BlockingCalls,
    key: Hash,
    running: RunningSignal,
}

fn is_running(running: &RunningSignal) -> bool {
    running.has_changed().is_ok()
}

impl BlockingCalls {
    /// Runs `call` after any abandoned call of the same `key`, whose result belongs to another run and is never used.
    pub async fn run<T: Send + 'static>(
        &self,
        key: Hash,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let abandoned = self.0.lock().get(&key).and_then(|stuck| {
            let (running, since) = stuck.last()?;
            (since.elapsed() < STUCK_CALL_WAIT * stuck.len() as u32).then(|| running.clone())
        });
        if let Some(mut running) = abandoned {
            let _ = running.changed().await;
        }
        let (closes_on_return, running) = watch::channel(());
        let _guard = AbandonGuard { calls: self, key, running };
        tokio::task::spawn_blocking(move || {
            let _open = closes_on_return;
            call()
        })
        .await
    }
}

impl Drop for AbandonGuard<'_> {
    fn drop(&mut self) {
        if is_running(&self.running) {
            let mut calls = self.calls.0.lock();
            calls.values_mut().for_each(|stuck| stuck.retain(|(running, _)| is_running(running)));
            calls.retain(|_, stuck| !stuck.is_empty());
            calls.entry(self.key).or_default().push((self.running.clone(), Instant::now()));
        }
    }
}

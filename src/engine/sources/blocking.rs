//! Runs blocking calls on threads, so that one which is stuck holds one thread and not one for each request.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinError;
use tokio::time::Instant;

use super::Hash;

/// How long each stuck call of a key holds up later ones. It may never return, so then another is let through.
const STUCK_CALL_WAIT: Duration = Duration::from_secs(15);

/// By key, the calls that nobody waits for any more, and when each was given up.
#[derive(Default)]
pub(crate) struct BlockingCalls(Mutex<HashMap<Hash, Vec<(Running, Instant)>>>);

/// Closes when its call returns.
type Running = watch::Receiver<()>;

/// Lists its call as abandoned, unless that has returned by the time this is dropped.
struct Waiter<'a> {
    calls: &'a BlockingCalls,
    key: Hash,
    running: Running,
}

fn is_running(running: &Running) -> bool {
    running.has_changed().is_ok()
}

impl BlockingCalls {
    /// First waits for an abandoned call of the same `key`. That call's result is never used: it is another run's.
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
        let _waiter = Waiter { calls: self, key, running };
        tokio::task::spawn_blocking(move || {
            let _open = closes_on_return;
            call()
        })
        .await
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if is_running(&self.running) {
            let mut calls = self.calls.0.lock();
            calls.values_mut().for_each(|stuck| stuck.retain(|(running, _)| is_running(running)));
            calls.retain(|_, stuck| !stuck.is_empty());
            calls.entry(self.key).or_default().push((self.running.clone(), Instant::now()));
        }
    }
}

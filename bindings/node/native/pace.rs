//! Learns which assemblies are quick enough to run on the event loop, where they spare two hops between threads.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::time::{Duration, Instant};

/// How long an assembly may compute on the event loop.
const QUICK: Duration = Duration::from_millis(2);

/// By prompt, the most bytes of data with which it has been quick since it last was not.
#[derive(Default)]
pub(crate) struct Paces(Mutex<HashMap<String, usize>>);

impl Paces {
    /// A first call never is, since it may have to load a tokenizer.
    pub fn is_likely_quick(&self, prompt: &str, bytes: usize) -> bool {
        self.0.lock().get(prompt).is_some_and(|known| bytes / 2 <= *known)
    }

    /// Runs `work`, and notes the time that it computed for. A failure may have come early, so it shows only slowness.
    pub async fn learn<T, E>(
        &self,
        prompt: &str,
        bytes: usize,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let mut work = pin!(work);
        let mut spent = Duration::ZERO;
        let timed = poll_fn(|context| {
            let start = Instant::now();
            let polled = work.as_mut().poll(context);
            spent += start.elapsed();
            polled
        });
        let outcome = timed.await;
        let mut paces = self.0.lock();
        if spent > QUICK {
            paces.remove(prompt);
        } else if outcome.is_ok() {
            let known = paces.entry(prompt.to_owned()).or_default();
            *known = bytes.max(*known);
        }
        outcome
    }
}

//! Bounds the calls to models that go on once their callers have gone, since each holds a connection.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const UNATTENDED_CALLS: u32 = 256;

pub(crate) struct UnattendedCalls(Arc<Semaphore>);

impl Default for UnattendedCalls {
    fn default() -> Self {
        UnattendedCalls(Arc::new(Semaphore::new(UNATTENDED_CALLS as usize)))
    }
}

impl UnattendedCalls {
    /// A call that gets no permit must end with its caller.
    pub fn permit(&self) -> Option<OwnedSemaphorePermit> {
        self.0.clone().try_acquire_owned().ok()
    }

    /// Waits until no unattended call is in flight.
    pub async fn finished(&self) {
        drop(self.0.acquire_many(UNATTENDED_CALLS).await);
    }
}

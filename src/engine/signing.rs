//! The engine's signing keys.

use serde::Serialize;
use serde_json::Value as Json;

use super::{Builder, Engine};
use crate::runtime::data;
use crate::runtime::error::Error;

impl Builder {
    /// Signs each state and durable message, and takes back only signed ones, so that clients may hold them.
    ///
    /// A key is a secret of at least 32 bytes. The first key given signs, and all are accepted.
    pub fn signing_key(mut self, key: impl AsRef<[u8]>) -> Builder {
        self.signing_keys.push(key.as_ref().to_owned());
        self
    }
}

impl Engine {
    /// Signs a conversation's state, or the stored blocks in a list of messages, with the first
    /// [key](Builder::signing_key). Give it only what is your own: events that you make, and what you stored unsigned.
    pub fn sign(&self, stored: impl Serialize) -> Result<Json, Error> {
        const WHAT: &str = "what is to be signed";
        let json = data::tape(WHAT, stored)?.root().to_bounded_json();
        self.core.signing_keys.sign_stored(json.map_err(|cause| Error::data(format!("{WHAT} {cause}")))?)
    }
}

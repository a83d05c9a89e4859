//! Signs the text that is sent unguarded when a host gives it back: conversation states and stored parts.
//!
//! A signature is a keyed BLAKE3 hash. It shows that the content came from a holder of the key, and hides nothing.

use serde_json::{Value as Json, json};

use crate::plan::hash_of;
use crate::runtime::conversation::ConversationState;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::message::{Message, Part, PartKind, Role};
use crate::runtime::providers::decode_history;

const MIN_KEY_BYTES: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct SigningKey([u8; blake3::KEY_LEN]);

impl SigningKey {
    /// The signature of some content, given by its hash. `kind` keeps one kind of content from passing for another.
    pub fn sign(&self, kind: &str, content: &str) -> blake3::Hash {
        blake3::keyed_hash(&self.0, format!("{kind} {content}").as_bytes())
    }
}

/// A host's keys. The first signs, and all are accepted, so that a key can be replaced.
#[derive(Clone, Default)]
pub(crate) struct SigningKeys(Vec<SigningKey>);

impl SigningKeys {
    pub const NONE: &SigningKeys = &SigningKeys(Vec::new());

    #[cfg(feature = "engine")]
    pub fn new(secrets: Vec<Vec<u8>>) -> Result<SigningKeys, Error> {
        let mut keys = SigningKeys::default();
        secrets.iter().try_for_each(|secret| keys.add(secret))?;
        Ok(keys)
    }

    pub fn add(&mut self, secret: &[u8]) -> Result<(), Error> {
        if secret.len() < MIN_KEY_BYTES {
            let message = format!(
                "a signing key needs at least {MIN_KEY_BYTES} bytes; make one with `openssl rand -hex 32`"
            );
            return Err(Error::new(ErrorKind::Setup, message));
        }
        self.0.push(SigningKey(blake3::derive_key("promptplan signing key", secret)));
        Ok(())
    }

    pub fn current(&self) -> Option<SigningKey> {
        self.0.first().copied()
    }

    /// Signs a conversation's state, or the stored parts in a list of messages.
    pub fn sign_stored(&self, mut stored: Json) -> Result<Json, Error> {
        let key = self.current().ok_or_else(|| {
            Error::new(ErrorKind::Setup, "nothing can be signed, as there is no signing key")
        })?;
        if stored.is_array() {
            key.sign_history(&mut stored)?;
            return Ok(stored);
        }
        Ok(json!(ConversationState::new(ConversationState::from_value(stored)?.0, Some(key))))
    }

    /// Checks a signature in constant time. The error completes a sentence about the content.
    pub fn verify(&self, kind: &str, content: &str, signature: Option<&str>) -> Result<(), &'static str> {
        if self.0.is_empty() {
            return Err(
                "could have come from a client, so it is taken only if signed; load the project with a signing key",
            );
        }
        let signature = signature.ok_or("is not signed; if it is your own, pass it through `sign`")?;
        let matches = |given| self.0.iter().any(|key| key.sign(kind, content) == given);
        match blake3::Hash::from_hex(signature) {
            Ok(given) if matches(given) => Ok(()),
            _ => Err("does not match its signature: it was changed, or signed with another key"),
        }
    }

    /// Checks each run of a message's stored parts: a signed part and the unsigned ones after it.
    pub fn verify_stored_parts(&self, message: &Message) -> Result<(), &'static str> {
        let stored = stored_parts(message);
        stored.chunk_by(|_, next| next.native.signature.is_none()).try_for_each(|run| {
            let signature = run.first().and_then(|first| first.native.signature.as_deref());
            self.verify(STORED_PARTS, &hash_of_run(message.role, run), signature)
        })
    }
}

const STORED_PARTS: &str = "parts";

fn stored_parts(message: &Message) -> Vec<&Part> {
    message.content.iter().filter(|part| part.is_stored()).collect()
}

/// The parts are signed together, as a frame may open in one and close in another.
fn hash_of_run(role: Role, parts: &[&Part]) -> String {
    let mut content = json!([role, Vec::<&PartKind>::from_iter(parts.iter().map(|part| &part.kind))]);
    // Some stores do not keep the order of keys.
    content.sort_all_objects();
    hash_of(&content)
}

impl SigningKey {
    fn signature_of(&self, message: &Message) -> String {
        self.sign(STORED_PARTS, &hash_of_run(message.role, &stored_parts(message))).to_string()
    }

    pub fn sign_message(&self, message: &mut Message) {
        let signature = self.signature_of(message);
        if let Some(first) = message.content.iter_mut().find(|part| part.is_stored()) {
            first.native.signature = Some(signature.into());
        }
    }

    /// Signs the stored parts in a list of messages, and changes nothing else.
    fn sign_history(&self, history: &mut Json) -> Result<(), Error> {
        let decoded = decode_history("messages", history).map_err(Error::data)?;
        for (given, message) in history.as_array_mut().into_iter().flatten().zip(&decoded) {
            let parts = given.get_mut("content").and_then(Json::as_array_mut).into_iter().flatten();
            let stored = parts.zip(&message.content).filter(|(_, part)| part.is_stored());
            for (index, fields) in stored.filter_map(|(given, _)| given.as_object_mut()).enumerate() {
                let mut native = fields
                    .shift_remove("native")
                    .and_then(|native| native.as_object().cloned())
                    .unwrap_or_default();
                native.shift_remove("signature");
                native.extend(
                    (index == 0).then(|| ("signature".to_owned(), self.signature_of(message).into())),
                );
                fields.extend((!native.is_empty()).then(|| ("native".to_owned(), native.into())));
            }
        }
        Ok(())
    }
}

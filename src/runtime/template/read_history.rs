//! Reads a history from a tape. A conversation gives the same messages at every step, so decoded ones are cached.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::tape::{JsonView, Tape, TapeItems, TapeValue};
use crate::runtime::generational_cache::GenerationalCache;
use crate::runtime::limits::DECODED_MESSAGE_BYTES;
use crate::runtime::message::{MessageIdentity, MessageList, RichMessage, Role};
use crate::runtime::providers::{self, HistoryDecoder};

/// Decoded messages, by a hash of their JSON. A hit also compares the JSON, so the cache can change no result.
#[derive(Default)]
pub(crate) struct DecodeCache {
    entries: GenerationalCache<u64, Arc<(Tape, RichMessage)>, DECODED_MESSAGE_BYTES>,
}

impl DecodeCache {
    fn get(&self, hash: u64, json: TapeValue<'_>) -> Option<RichMessage> {
        let (known, message) = &*self.entries.get(&hash)?;
        (known.root() == json).then(|| message.clone())
    }

    /// Keeps a message, and gives it an identity, unless it is too large.
    fn put(&self, hash: u64, json: TapeValue<'_>, message: &mut RichMessage) {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let tape_bytes = json.tape_bytes();
        // A message takes no more than the tree that it was decoded from.
        let bytes = tape_bytes + json.tree_bytes();
        if self.entries.admits(tape_bytes + bytes) {
            let serial = SERIALS.fetch_add(1, Ordering::Relaxed);
            message.identity = Some(MessageIdentity { serial, inferred_api: None, bytes });
            self.entries.put(hash, Arc::new((json.to_tape(), message.clone())), tape_bytes + bytes);
        }
    }
}

/// An error starts with `name` and the index of the message at fault.
pub(super) fn read_history(
    name: &str,
    elements: TapeItems<'_>,
    cache: Option<&DecodeCache>,
) -> Result<MessageList, String> {
    let bytes = elements.clone().filter_map(plain_message).map(|(_, text)| text.len()).sum();
    let mut list = MessageList::with_capacity(elements.len(), bytes);
    let mut decoder = HistoryDecoder::default();
    for (index, element) in elements.enumerate() {
        if let Some((role, text)) = plain_message(element) {
            list.push_plain(role, text);
            continue;
        }
        let slot =
            cache.filter(|_| decoder.is_stateless()).map(|cache| (cache, cache.entries.hash_of(&element)));
        if let Some(known) = slot.and_then(|(cache, hash)| cache.get(hash, element)) {
            list.push(known);
            continue;
        }
        let message = Arc::new(decoder.message(name, index, &element.to_json())?);
        let mut rich = RichMessage { message, identity: None };
        if let Some((cache, hash)) = slot.filter(|_| decoder.is_stateless()) {
            cache.put(hash, element, &mut rich);
        }
        list.push(rich);
    }
    infer_source_apis(&mut list.rich);
    Ok(list)
}

/// Copies only the messages that lack an API, since the others are shared with the cache.
fn infer_source_apis(messages: &mut [RichMessage]) {
    let Some(history_api) = messages.iter().find_map(|rich| providers::detected_api(&rich.message)) else {
        return;
    };
    for RichMessage { message, identity } in
        messages.iter_mut().filter(|rich| providers::lacks_api(&rich.message))
    {
        providers::infer_source_api(Arc::make_mut(message), history_api);
        if let Some(identity) = identity {
            identity.inferred_api = Some(history_api);
        }
    }
}

/// A message that is a role and a string, and so shows no sign of any one provider.
pub(super) fn plain_message(element: TapeValue<'_>) -> Option<(Role, &str)> {
    let JsonView::Object(mut entries) = element.view() else { return None };
    let ([("role", role), ("content", text)] | [("content", text), ("role", role)]) =
        [entries.next()?, entries.next().filter(|_| entries.len() == 0)?]
    else {
        return None;
    };
    let role = [Role::User, Role::Assistant].into_iter().find(|known| role.as_str() == Some(known.name()))?;
    Some((role, text.as_str()?))
}

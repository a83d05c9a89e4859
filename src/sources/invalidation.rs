use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::cache::Invalidation;
use super::{Hash, Sources, failure};
use crate::error::{Error, ErrorKind};
use crate::plan::Plan;
use crate::suggest::{self, quoted};
use crate::template::{Value, conform, to_json_value};

/// The hash by which an invalidation's argument is matched. The order of an object's keys does not count.
pub(super) fn matching_hash(value: &Value) -> Result<Hash, Error> {
    to_json_value(value).map(sorted_hash).map_err(failure)
}

fn sorted_hash(mut json: Json) -> Hash {
    json.sort_all_objects();
    blake3::hash(json.to_string().as_bytes())
}

impl Sources {
    /// Once this has returned, no new run on any replica sees a matching value from before it.
    pub async fn invalidate(
        &self,
        plan: &Plan,
        event: &str,
        args: serde_json::Map<String, Json>,
    ) -> Result<(), Error> {
        let listeners: Vec<_> =
            plan.sources.values().filter(|source| source.policy.invalidate_on.contains(event)).collect();
        if listeners.is_empty() {
            let known: BTreeSet<_> = plan.events().collect();
            let message =
                format!("unknown event {}; {}", quoted(event), suggest::help(event, "events", known));
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        let mut hashes = BTreeMap::new();
        for (name, json) in args {
            let types =
                listeners.iter().flat_map(|source| source.arguments()).filter(|(own, _)| *own == name);
            let readings: Vec<_> = types.map(|(_, ty)| conform(&name, &json, ty, &plan.types)).collect();
            // Kept, it would only take up room in the journal.
            if readings.is_empty() {
                continue;
            }
            // A value of the wrong type would match nothing, and the old entries would silently stay.
            if let Some(Err(cause)) = readings.first().filter(|_| readings.iter().all(Result::is_err)) {
                return Err(Error::new(ErrorKind::Data, cause.clone()));
            }
            let mut all = vec![sorted_hash(json)];
            for reading in readings.into_iter().flatten() {
                all.push(matching_hash(&reading.value)?);
            }
            all.dedup();
            hashes.insert(name, all);
        }
        self.cache.publish(Invalidation { event: event.to_owned(), args: hashes }).await
    }
}

//! Fans out a source with `each`: one fetch for each item, with bounded concurrency.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Semaphore;

use super::cache_policy::FetchResult;
use super::resolve_source::ResolveError;
use super::resolver::Resolver;
use super::{Lineage, SharedValue, failure};
use crate::engine::limits::{FAN_OUT_BYTES, FAN_OUT_ITEMS, mebibytes};
use crate::plan::{FanOut, Source};
use crate::runtime::error::Error;
use crate::runtime::template::{ValueExt, map_of};
use crate::runtime::wording::quoted;

pub(super) struct FanOutItem<'a> {
    pub fan_out: &'a FanOut,
    pub value: Arc<SharedValue>,
    /// Limits the background refreshes, which outlive the request.
    pub refresh_permits: &'a Arc<Semaphore>,
}

/// An item with its key in the map of results.
type KeyedItem = (Arc<str>, Arc<SharedValue>);

impl Resolver<'_> {
    /// Fetches every item. Returns the map of values, and each item's result.
    pub(super) async fn fan_out(
        &self,
        name: &str,
        source: &Source,
        fan_out: &FanOut,
        lineage: Lineage,
    ) -> Result<(Arc<SharedValue>, Vec<FetchResult>), ResolveError> {
        let concurrency = fan_out.concurrency.clamp(1, FAN_OUT_ITEMS);
        let refresh_permits = &Arc::new(Semaphore::new(concurrency));
        let mut items = self.items(fan_out)?.into_iter().enumerate();
        let mut in_flight = FuturesUnordered::new();
        let mut done = BTreeMap::new();
        let mut bytes = 0;
        loop {
            for (index, (key, value)) in items.by_ref().take(concurrency - in_flight.len()) {
                let fetch = self.fetch(name, Some(FanOutItem { fan_out, value, refresh_permits }), lineage);
                in_flight.push(async move { (index, key, fetch.await.unwrap_or_else(FetchResult::failed)) });
            }
            let Some((index, key, outcome)) = in_flight.next().await else { break };
            let what = || format!("source `{name}` for {}", quoted(&key));
            let value = self.value_or_fallback(what, source, &outcome).map_err(ResolveError::Fatal)?;
            bytes += value.as_ref().map_or(0, |value| value.weight);
            if bytes > FAN_OUT_BYTES {
                let limit = mebibytes(FAN_OUT_BYTES);
                let message = format!("its items together are larger than the limit of {limit}");
                return Err(failure(message).into());
            }
            done.insert(index, (value.map(|shared| (key, shared.value.clone())), outcome));
        }
        let (entries, outcomes): (Vec<_>, Vec<_>) = done.into_values().unzip();
        Ok((SharedValue::derived(map_of(entries.into_iter().flatten())), outcomes))
    }

    /// The distinct items whose condition holds, in the order first seen.
    fn items(&self, fan_out: &FanOut) -> Result<Vec<KeyedItem>, Error> {
        let mut seen = HashSet::new();
        let mut items = Vec::new();
        for item in self.evaluate(fan_out.each.items, &[])?.value.items().iter() {
            let key =
                Arc::<str>::from(item.text().ok_or_else(|| failure("an item of its `each` is no key"))?);
            let item = SharedValue::derived(item.clone());
            let slots = [(fan_out.each.slot.as_str(), item.clone())];
            if seen.insert(key.clone()) && self.is_enabled(fan_out.each.when, &slots)? {
                items.push((key, item));
            }
            if items.len() > FAN_OUT_ITEMS {
                return Err(failure(format!("its `each` has more than the limit of {FAN_OUT_ITEMS} items")));
            }
        }
        Ok(items)
    }
}

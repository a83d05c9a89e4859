//! A source with `each`: one fetch for each item, so many at a time.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Semaphore;

use super::cache_policy::Fetched;
use super::resolve_source::Halt;
use super::resolver::Resolver;
use super::{Lineage, SharedValue, failure};
use crate::engine::limits::{FAN_OUT_BYTES, FAN_OUT_ITEMS, mebibytes};
use crate::plan::{FanOut, Source};
use crate::runtime::error::Error;
use crate::runtime::suggest::quoted;
use crate::runtime::template::{ValueExt, map_of};

pub(super) struct Item<'a> {
    pub of: &'a FanOut,
    pub datum: Arc<SharedValue>,
    /// For the refreshes that go on after the request.
    pub turns: &'a Arc<Semaphore>,
}

/// An item under its key in the map.
type Keyed = (Arc<str>, Arc<SharedValue>);

impl Resolver<'_> {
    /// The map of results, and how each item went.
    pub(super) async fn fan_out(
        &self,
        name: &str,
        source: &Source,
        of: &FanOut,
        lineage: Lineage,
    ) -> Result<(Arc<SharedValue>, Vec<Fetched>), Halt> {
        let concurrency = of.concurrency.clamp(1, FAN_OUT_ITEMS);
        let turns = &Arc::new(Semaphore::new(concurrency));
        let mut items = self.items(of)?.into_iter().enumerate();
        let (mut under_way, mut done, mut bytes) = (FuturesUnordered::new(), BTreeMap::new(), 0);
        loop {
            for (place, (key, datum)) in items.by_ref().take(concurrency - under_way.len()) {
                let fetch = self.fetch(name, Some(Item { of, datum, turns }), lineage);
                under_way.push(async move { (place, key, fetch.await) });
            }
            let Some((place, key, outcome)) = under_way.next().await else { break };
            let what = || format!("source `{name}` for {}", quoted(&key));
            let datum = self.value_of(what, source, &outcome).map_err(Halt::Fatal)?;
            bytes += datum.as_ref().map_or(0, |datum| datum.weight);
            if bytes > FAN_OUT_BYTES {
                let limit = mebibytes(FAN_OUT_BYTES);
                return Err(
                    failure(format!("its items together are larger than the limit of {limit}")).into()
                );
            }
            done.insert(place, (datum.map(|datum| (key, datum.value.clone())), outcome));
        }
        let (entries, outcomes): (Vec<_>, Vec<_>) = done.into_values().unzip();
        Ok((SharedValue::derived(map_of(entries.into_iter().flatten())), outcomes))
    }

    /// The distinct items that are on, in the order first seen.
    fn items(&self, fan_out: &FanOut) -> Result<Vec<Keyed>, Error> {
        let (mut seen, mut items) = (HashSet::new(), Vec::new());
        for item in self.evaluate(fan_out.each.items, &Vec::new())?.value.items().iter() {
            let (key, item) =
                (Arc::<str>::from(item.text().unwrap_or_default()), SharedValue::derived(item.clone()));
            let slots = vec![(fan_out.each.slot.as_str(), item.clone())];
            let is_on = |when| self.evaluate(when, &slots).map(|on| on.value.is_true());
            if seen.insert(key.clone()) && fan_out.each.when.map_or(Ok(true), is_on)? {
                items.push((key, item));
            }
            if items.len() > FAN_OUT_ITEMS {
                return Err(failure(format!("its `each` has more than the limit of {FAN_OUT_ITEMS} items")));
            }
        }
        Ok(items)
    }
}

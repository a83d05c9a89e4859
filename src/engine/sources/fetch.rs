//! One fetch of a request: its arguments, its key, and its pin in the run.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::cache_policy::{Fetch, Fetched, unshared};
use super::drivers::Call;
use super::fan_out::Item;
use super::keys::run_key;
use super::resolver::{Resolver, Slots};
use super::{Arguments, Hash, Lineage, SharedValue};
use crate::plan::{Driver, Source, Ttl};
use crate::runtime::assemble::LiveSource;
use crate::runtime::assembly::SourceStatus;
use crate::runtime::error::Error;

/// Where the value of one fetch is to be found.
pub(super) enum Address<'s> {
    /// A `value` that is not cached needs no key.
    Computed(Fetched),
    Keyed {
        run_key: Hash,
        args: Arguments,
        slots: Slots<'s>,
    },
}

impl Resolver<'_> {
    /// One fetch: the source's only one, or an item's. `lineage` is that of its arguments and its version.
    pub(super) async fn fetch(&self, name: &str, item: Option<Item<'_>>, lineage: Lineage) -> Fetched {
        self.try_fetch(name, item, lineage).await.unwrap_or_else(Fetched::failed)
    }

    async fn try_fetch(
        &self,
        name: &str,
        item: Option<Item<'_>>,
        lineage: Lineage,
    ) -> Result<Fetched, Error> {
        let live = self.program.source(name)?;
        let (run_key, args, slots) = match self.address(live, item.as_ref())? {
            Address::Computed(fetched) => return Ok(fetched),
            Address::Keyed { run_key, args, slots } => (run_key, args, slots),
        };
        let policy = &live.source.policy;
        let pin = (policy.ttl != Ttl::Request).then(|| self.run_cache.of(run_key));
        if let Some(fetched) = pin.as_ref().and_then(|pin| pin.earlier()) {
            return Ok(fetched);
        }
        let version = self.version(&live.source, &slots)?;
        let is_connected =
            policy.invalidate_on.is_empty() || *self.is_caught_up.get_or_init(|| self.catch_up()).await;
        let call = Call {
            sources: self.sources.clone(),
            program: self.program.clone(),
            requester: self.requester.clone(),
            name: name.to_owned(),
            now: self.now.clone(),
            slots: slots.into_iter().map(|(slot, datum)| (slot.to_owned(), datum)).collect(),
            args,
        };
        let turns = item.map(|item| item.turns.clone());
        let fetch = Fetch { call, policy: policy.clone(), run_key, version, lineage, is_connected, turns };
        Ok(match pin {
            Some(pin) => self.run_cache.fill(&pin, fetch).await,
            None => fetch.get().await,
        })
    }

    pub(super) fn address<'s>(
        &self,
        live: &'s LiveSource,
        item: Option<&Item<'s>>,
    ) -> Result<Address<'s>, Error> {
        let source = &live.source;
        let mut slots: Slots<'_> =
            item.iter().map(|item| (item.of.each.slot.as_str(), item.datum.clone())).collect();
        let mut args = Vec::new();
        for arg in &source.args {
            let value = self.evaluate(arg.value, &slots)?;
            args.push((arg.name.clone(), value.clone()));
            slots.push((&arg.slot, value));
        }
        if let (Driver::Value(expression), false) = (&source.driver, source.policy.is_cached()) {
            let value = self.evaluate(*expression, &slots)?;
            return Ok(Address::Computed(Fetched::good(value, SourceStatus::Fetched, Lineage::default())));
        }
        args.extend(item.map(|item| (item.of.name.clone(), item.datum.clone())));
        if matches!(source.driver, Driver::Ask(_)) {
            args.extend(self.given_to_ask(source, &args));
        }
        Ok(Address::Keyed { run_key: run_key(live, &args)?, args, slots })
    }

    pub(super) fn version(&self, source: &Source, slots: &Slots<'_>) -> Result<Option<Hash>, Error> {
        source.version.map(|version| self.evaluate(version, slots)?.hash()).transpose()
    }

    /// The caller's values for sources that an asked prompt reads. They count as its arguments.
    fn given_to_ask(&self, source: &Source, args: &[(String, Arc<SharedValue>)]) -> Arguments {
        let (plan, mut given) = (&self.program.plan, BTreeMap::new());
        let is_bound = |name: &str| args.iter().any(|(arg, _)| arg == name);
        let (mut pending, mut seen) = (vec![source], HashSet::new());
        while let Some(source) = pending.pop() {
            let Some(prompt) = source.asked(plan) else { continue };
            for name in plan.reach(&prompt.reads, |name| is_bound(name) || self.given.contains_key(name)) {
                match (
                    plan.sources.get(name).filter(|_| !is_bound(name) && seen.insert(name)),
                    self.given.get(name),
                ) {
                    (Some(_), Some(datum)) => drop(given.insert(name.to_owned(), datum.clone())),
                    (behind, _) => pending.extend(behind),
                }
            }
        }
        given.into_iter().collect()
    }

    async fn catch_up(&self) -> bool {
        let caught_up = self.sources.cache.catch_up().await;
        caught_up.map_err(|error| self.warnings.lock().insert(unshared(&error))).is_ok()
    }
}

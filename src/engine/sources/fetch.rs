//! Prepares one fetch: evaluates its arguments, derives its key, and pins its result in the run.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::cache_policy::{FetchResult, PendingFetch, cache_warning};
use super::drivers::DriverCall;
use super::fan_out::FanOutItem;
use super::keys::run_key;
use super::resolver::{Resolver, Slots};
use super::{FetchArgs, Hash, Lineage, SharedValue};
use crate::plan::{Driver, Source, Ttl};
use crate::runtime::assemble::LiveSource;
use crate::runtime::assembly::SourceStatus;
use crate::runtime::error::Error;

/// A fetch after its arguments are evaluated: either its value, or the key under which to look for it.
pub(super) enum FetchTarget<'s> {
    /// A `value` that is not cached needs no key.
    Computed(FetchResult),
    Keyed {
        run_key: Hash,
        args: FetchArgs,
        slots: Vec<(&'s str, Arc<SharedValue>)>,
    },
}

impl Resolver<'_> {
    /// Fetches a source, or one `item` of its `each`. `lineage` comes from the arguments and the version.
    pub(super) async fn fetch(
        &self,
        name: &str,
        item: Option<FanOutItem<'_>>,
        lineage: Lineage,
    ) -> Result<FetchResult, Error> {
        let live = self.program.source(name)?;
        let (run_key, args, slots) = match self.fetch_target(live, item.as_ref())? {
            FetchTarget::Computed(fetched) => return Ok(fetched),
            FetchTarget::Keyed { run_key, args, slots } => (run_key, args, slots),
        };
        let policy = &live.source.policy;
        let pin = (policy.ttl != Ttl::Request).then(|| self.run_cache.pin(run_key));
        if let Some(fetched) = pin.as_ref().and_then(|pin| pin.result()) {
            return Ok(fetched);
        }
        let version = self.version(&live.source, &slots)?;
        let is_connected =
            policy.invalidate_on.is_empty() || *self.is_caught_up.get_or_init(|| self.catch_up()).await;
        let call = DriverCall {
            sources: self.sources.clone(),
            program: self.program.clone(),
            requester: self.requester.clone(),
            name: name.to_owned(),
            now: self.now.clone(),
            slots: slots.into_iter().map(|(slot, value)| (slot.to_owned(), value)).collect(),
            args,
        };
        let refresh_permits = item.map(|item| item.refresh_permits.clone());
        let policy = policy.clone();
        let fetch = PendingFetch { call, policy, run_key, version, lineage, is_connected, refresh_permits };
        Ok(match pin {
            Some(pin) => self.run_cache.join_or_fetch(&pin, fetch).await,
            None => fetch.get().await,
        })
    }

    pub(super) fn fetch_target<'s>(
        &self,
        live: &'s LiveSource,
        item: Option<&FanOutItem<'s>>,
    ) -> Result<FetchTarget<'s>, Error> {
        let source = &live.source;
        let mut slots =
            Vec::from_iter(item.map(|item| (item.fan_out.each.slot.as_str(), item.value.clone())));
        let mut args = Vec::new();
        for arg in &source.args {
            let value = self.evaluate(arg.value, &slots)?;
            args.push((arg.name.clone(), value.clone()));
            slots.push((&arg.slot, value));
        }
        if let Driver::Value(expression) = source.driver
            && !source.policy.is_cached()
        {
            let value = self.evaluate(expression, &slots)?;
            let computed = FetchResult::new(Some(value), SourceStatus::Fetched, Lineage::default());
            return Ok(FetchTarget::Computed(computed));
        }
        args.extend(item.map(|item| (item.fan_out.name.clone(), item.value.clone())));
        if matches!(source.driver, Driver::Ask(_)) {
            args.extend(self.given_to_ask(source, &args));
        }
        Ok(FetchTarget::Keyed { run_key: run_key(live, &args)?, args, slots })
    }

    pub(super) fn version(&self, source: &Source, slots: &Slots<'_>) -> Result<Option<Hash>, Error> {
        source.version.map(|version| self.evaluate(version, slots)?.hash()).transpose()
    }

    /// The caller's values for sources that an `ask` source's prompt reads. They count as arguments of the `ask`.
    fn given_to_ask(&self, source: &Source, args: &[(String, Arc<SharedValue>)]) -> FetchArgs {
        let plan = &self.program.plan;
        let mut given = BTreeMap::new();
        let is_bound = |name: &str| args.iter().any(|(arg, _)| arg == name);
        let mut pending = vec![source];
        let mut seen = HashSet::new();
        while let Some(source) = pending.pop() {
            let Some(prompt) = source.asked_prompt(plan) else { continue };
            for name in plan.reach(&prompt.reads, |name| is_bound(name) || self.given.contains_key(name)) {
                let read = plan.sources.get(name).filter(|_| !is_bound(name) && seen.insert(name));
                match self.given.get(name) {
                    Some(value) => given.extend(read.map(|_| (name.to_owned(), value.clone()))),
                    None => pending.extend(read),
                }
            }
        }
        given.into_iter().collect()
    }

    async fn catch_up(&self) -> bool {
        let caught_up = self.sources.cache.catch_up().await;
        caught_up.map_err(|error| self.warnings.lock().insert(cache_warning(&error))).is_ok()
    }
}

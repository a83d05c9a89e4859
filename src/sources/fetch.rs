//! One fetch of a request: its arguments, its key, and its pin in the run.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::drivers::Call;
use super::fan_out::Item;
use super::invalidation::matching_hash;
use super::keeping::{Fetched, Lookup, unshared};
use super::resolver::{Resolver, Slots};
use super::settle::Outcome;
use super::{Datum, Hash, Lineage, lock};
use crate::assemble::LiveSource;
use crate::assembly::SourceStatus;
use crate::error::Error;
use crate::plan::{Driver, Source, Ttl};

/// Where the value of one fetch is to be found.
pub(super) enum Address<'s> {
    /// A `value` that is not cached needs no key.
    Computed(Fetched),
    Keyed {
        key: Hash,
        args: Vec<(String, Arc<Datum>)>,
        slots: Slots<'s>,
    },
}

impl Resolver<'_> {
    /// One fetch and its key: the source's only one, or an item's.
    pub(super) async fn one(
        &self,
        name: &str,
        source: &Source,
        item: Option<Item<'_>>,
        lineage: &Lineage,
    ) -> Outcome {
        self.try_one(name, source, item, lineage).await.unwrap_or_else(|error| (None, Fetched::failed(error)))
    }

    async fn try_one(
        &self,
        name: &str,
        source: &Source,
        item: Option<Item<'_>>,
        lineage: &Lineage,
    ) -> Result<Outcome, Error> {
        let (key, args, slots) = match self.address(self.live(name)?, item.as_ref())? {
            Address::Computed(fetched) => return Ok((None, fetched)),
            Address::Keyed { key, args, slots } => (key, args, slots),
        };
        let pin = (source.policy.ttl != Ttl::Request).then(|| self.pins.of(key));
        if let Some(fetched) = pin.as_ref().and_then(|pin| pin.earlier()) {
            return Ok((Some(key), fetched));
        }
        let lookup = self.lookup(name, source, key, (args, slots), lineage).await?;
        let lookup = Lookup { turns: item.map(|item| item.turns.clone()), ..lookup };
        let fetched = match pin {
            Some(pin) => pin.fill(lookup).await,
            None => lookup.get().await,
        };
        Ok((Some(key), fetched))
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
        if let (Driver::Value(expression), false) = (&source.driver, source.policy.is_kept()) {
            let value = self.evaluate(*expression, &slots)?;
            return Ok(Address::Computed(Fetched::good(value, SourceStatus::Fetched, Lineage::default())));
        }
        args.extend(item.map(|item| (item.of.name.clone(), item.datum.clone())));
        if matches!(source.driver, Driver::Ask(_)) {
            args.extend(self.given_to_ask(source, &args));
        }
        Ok(Address::Keyed { key: self.key(live, &args)?, args, slots })
    }

    pub(super) fn version(&self, source: &Source, slots: &Slots<'_>) -> Result<Option<Hash>, Error> {
        source.version.map(|version| self.evaluate(version, slots)?.hash()).transpose()
    }

    /// The caller's values for sources that an asked prompt reads. They count as its arguments.
    fn given_to_ask(&self, source: &Source, args: &[(String, Arc<Datum>)]) -> Vec<(String, Arc<Datum>)> {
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

    async fn lookup(
        &self,
        name: &str,
        source: &Source,
        key: Hash,
        (args, slots): (Vec<(String, Arc<Datum>)>, Slots<'_>),
        lineage: &Lineage,
    ) -> Result<Lookup, Error> {
        let policy = source.policy.clone();
        let version = self.version(source, &slots)?;
        let listened = args.iter().filter(|_| !policy.invalidate_on.is_empty());
        let matched = listened
            .map(|(name, arg)| Ok((name.clone(), matching_hash(&arg.value)?)))
            .collect::<Result<_, Error>>()?;
        let can_lapse = !policy.invalidate_on.is_empty() || lineage.can_lapse();
        let is_caught_up = can_lapse && *self.is_caught_up.get_or_init(|| self.catch_up()).await;
        let (is_connected, lineage) = (is_caught_up || !can_lapse, lineage.clone());
        let call = Call {
            sources: self.sources.clone(),
            program: self.program.clone(),
            ask: self.ask.clone(),
            name: name.to_owned(),
            ty: source.ty.clone(),
            now: self.now.clone(),
            slots: slots.into_iter().map(|(slot, datum)| (slot.to_owned(), datum.value.clone())).collect(),
            args,
        };
        Ok(Lookup { call, policy, key, version, matched, lineage, is_connected, is_caught_up, turns: None })
    }

    async fn catch_up(&self) -> bool {
        let caught_up = self.sources.cache.catch_up().await;
        caught_up.map_err(|error| lock(&self.warnings).insert(unshared(&error))).is_ok()
    }
}

//! One fetch of a request: its arguments, its key, and its pin in the run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

use super::drivers::Call;
use super::invalidation::matching_hash;
use super::keeping::{Fetched, Lineage, Lookup, unshared};
use super::resolver::{Resolver, Slots};
use super::{Datum, Hash, lock};
use crate::assembly::SourceStatus;
use crate::error::Error;
use crate::plan::{Driver, FanOut, Source, Ttl};

/// The values that a run has seen, by key, so that each of its requests gets the same ones.
#[derive(Default)]
pub(crate) struct Pins(Mutex<HashMap<Hash, Arc<OnceCell<Fetched>>>>);

impl Resolver<'_> {
    /// One fetch and its key: the source's only one, or an item's.
    pub(super) async fn one(
        &self,
        name: &str,
        source: &Source,
        item: Option<(&FanOut, Arc<Datum>)>,
        lineage: &Lineage,
    ) -> (Option<Hash>, Fetched) {
        self.try_one(name, source, item, lineage).await.unwrap_or_else(|error| (None, Fetched::failed(error)))
    }

    async fn try_one(
        &self,
        name: &str,
        source: &Source,
        item: Option<(&FanOut, Arc<Datum>)>,
        lineage: &Lineage,
    ) -> Result<(Option<Hash>, Fetched), Error> {
        let mut slots: Slots<'_> =
            item.iter().map(|(fan_out, item)| (fan_out.each.slot.as_str(), item.clone())).collect();
        let mut args = Vec::new();
        for arg in &source.args {
            let value = self.evaluate(arg.value, &slots)?;
            args.push((arg.name.clone(), value.clone()));
            slots.push((&arg.slot, value));
        }
        if let (Driver::Value(expression), false) = (&source.driver, source.policy.is_kept()) {
            return Ok((
                None,
                Fetched::good(self.evaluate(*expression, &slots)?, SourceStatus::Fetched, Lineage::default()),
            ));
        }
        args.extend(item.map(|(fan_out, item)| (fan_out.name.clone(), item)));
        args.extend(self.given_to_ask(source, &args));
        let key = self.key(source, &args)?;
        let lookup = self.lookup(name, source, key, (args, slots), lineage);
        if source.policy.ttl == Ttl::Request {
            return Ok((Some(key), lookup.await?.get().await));
        }
        let (pin, mut is_new) = (lock(&self.pins.0).entry(key).or_default().clone(), false);
        let first = || async {
            is_new = true;
            Ok::<_, Error>(lookup.await?.get().await)
        };
        let mut fetched = pin.get_or_try_init(first).await?.clone();
        if !is_new && fetched.status == SourceStatus::Fetched {
            fetched.status = SourceStatus::Cached;
        }
        Ok((Some(key), fetched))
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
        let version = source.version.map(|version| self.evaluate(version, &slots)?.hash()).transpose()?;
        let listened = args.iter().filter(|_| !policy.invalidate_on.is_empty());
        let matched = listened
            .map(|(name, arg)| Ok((name.clone(), matching_hash(&arg.value)?)))
            .collect::<Result<_, Error>>()?;
        let needs_cache = policy.is_kept() || !policy.invalidate_on.is_empty() || !lineage.claims.is_empty();
        let is_connected = needs_cache && *self.is_connected.get_or_init(|| self.catch_up()).await;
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
        Ok(Lookup { call, policy, key, version, matched, lineage: lineage.clone(), is_connected })
    }

    async fn catch_up(&self) -> bool {
        self.sources
            .cache
            .catch_up()
            .await
            .map_err(|error| lock(&self.warnings).insert(unshared(&error)))
            .is_ok()
    }
}

//! Settles a source at once, if the run or this process's cache has its value.
//!
//! That is the usual case in a live agent, and it needs no task, no future and no copy of the source's definition.
//! Anything else, a failure included, is left to [`Resolver::known`].

use std::sync::Arc;

use super::fetch::Address;
use super::resolver::{Progress, Resolver, span};
use super::settle::{Outcome, Settled, none};
use super::{Lineage, lock};
use crate::assemble::{Known, LiveSource};
use crate::plan::{TemplateId, Ttl};

impl Resolver<'_> {
    pub fn ready(&self, name: &str) -> Option<Known> {
        match self.given.get(name) {
            Some(datum) => Some(Known::Value(datum.value.clone())),
            None => self.settle_now(name, Settled::known),
        }
    }

    /// Gives nothing if the value would have to be waited for.
    fn settle_now<T>(&self, name: &str, read: impl FnOnce(&Settled) -> T) -> Option<T> {
        let (place, _, live) = self.program.live.get_full(name)?;
        if let Some(progress) = lock(&self.progress).get(place)? {
            return progress.settled().map(|settled| read(settled));
        }
        let settled = match self.given.get(name) {
            Some(datum) => Settled::given(datum),
            None => {
                let settled = self.attempt_now(name, live.as_ref()?)?;
                span(name).record("status", settled.status.name());
                settled
            }
        };
        let ready = Progress::Ready(Arc::new(settled));
        lock(&self.progress).get_mut(place)?.get_or_insert(ready).settled().map(|settled| read(settled))
    }

    fn attempt_now(&self, name: &str, live: &LiveSource) -> Option<Settled> {
        let source = &live.source;
        let mut lineage = Lineage::default();
        if let Some(when) = source.when {
            self.gather_now([when], &mut lineage)?;
            if !self.evaluate(when, &Vec::new()).ok()?.value.is_true() {
                return Some(Settled::of(Some(none()), &[], lineage));
            }
        }
        if source.each.is_some() {
            return None;
        }
        self.gather_now(source.args.iter().map(|arg| arg.value).chain(source.version), &mut lineage)?;
        let outcome = self.one_now(live)?;
        let datum = self.value_of(|| format!("source `{name}`"), source, &outcome.1).ok()?;
        Some(Settled::of(datum, &[outcome], lineage))
    }

    fn gather_now(
        &self,
        templates: impl IntoIterator<Item = TemplateId>,
        lineage: &mut Lineage,
    ) -> Option<()> {
        for id in templates {
            let reads = self.program.template(id).ok()?.reads.iter();
            for name in reads.filter(|name| self.program.live.contains_key(*name)) {
                let add = |read: &Settled| read.datum.as_ref().map(|_| lineage.extend(&read.lineage));
                // Sources can read each other in a long chain.
                crate::stack::grown(|| self.settle_now(name, add))??;
            }
        }
        Some(())
    }

    fn one_now(&self, live: &LiveSource) -> Option<Outcome> {
        let (key, slots) = match self.address(live, None).ok()? {
            Address::Computed(fetched) => return Some((None, fetched)),
            Address::Keyed { key, slots, .. } => (key, slots),
        };
        let fresh = || {
            let Ttl::Kept(lifetime) = live.source.policy.ttl else { return None };
            let entry = self.sources.cache.peek(&key)?;
            let is_fresh = entry.version == self.version(&live.source, &slots).ok()?
                && self.began < lifetime.after(entry.stored_at);
            is_fresh.then_some(entry)
        };
        self.pins.earlier_or(key, fresh()).map(|fetched| (Some(key), fetched))
    }
}

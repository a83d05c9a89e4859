//! Settles a source at once, if the run or this process's cache has its value.
//!
//! That is the usual case in a live agent, and it needs no task, no future and no copy of the source's definition.
//! Anything else, a failure included, is left to [`Resolver::known`].

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::cache::Entry;
use super::fetch::Address;
use super::keeping::Fetched;
use super::pins::Pinned;
use super::resolver::{Progress, Resolver, Slots, span};
use super::settle::{Settled, none};
use super::{Hash, Lineage, lock};
use crate::assemble::{Known, LiveSource};
use crate::assembly::SourceStatus;
use crate::plan::{Source, TemplateId, Ttl};

impl Resolver<'_> {
    pub fn ready(&self, name: &str) -> Option<Known> {
        match self.given.get(name) {
            Some(datum) => Some(Known::Value(datum.value.clone())),
            None => self.settle_now(name, Progress::known),
        }
    }

    /// Gives nothing if the value would have to be waited for.
    fn settle_now<T>(&self, name: &str, read: impl FnOnce(&Progress) -> Option<T>) -> Option<T> {
        let (place, _, live) = self.program.live.get_full(name)?;
        if let Some(progress) = lock(&self.progress).get(place)? {
            return read(progress);
        }
        let progress = match self.given.get(name) {
            Some(datum) => Progress::Ready(Arc::new(Settled::given(datum))),
            // A miss is remembered, or each block that reads it would work out its arguments again.
            None => self.attempt_now(name, live.as_ref()?).unwrap_or_else(Progress::unsettled),
        };
        read(lock(&self.progress).get_mut(place)?.get_or_insert(progress))
    }

    fn attempt_now(&self, name: &str, live: &LiveSource) -> Option<Progress> {
        let ready = |settled: Settled| {
            span(name).record("status", settled.status.name());
            Some(Progress::Ready(Arc::new(settled)))
        };
        let (source, mut lineage) = (&live.source, Lineage::default());
        if let Some(when) = source.when {
            self.gather_now([when], &mut lineage)?;
            if !self.evaluate(when, &Vec::new()).ok()?.value.is_true() {
                return ready(Settled::of(Some(none()), &[], lineage));
            }
        }
        if source.each.is_some() {
            return None;
        }
        self.gather_now(source.args.iter().map(|arg| arg.value).chain(source.version), &mut lineage)?;
        let outcome = match self.address(live, None).ok()? {
            Address::Computed(fetched) => (None, fetched),
            Address::Keyed { key, slots, .. } => {
                match self.pins.earlier_or(key, self.fresh(source, key, &slots))? {
                    Pinned::Cached(entry) if lineage.is_empty() => {
                        span(name).record("status", SourceStatus::Cached.name());
                        return Some(Progress::Cached(key, entry));
                    }
                    Pinned::Cached(entry) => (Some(key), Fetched::cached(&entry)?),
                    Pinned::Pin(pin) => (Some(key), pin.earlier()?),
                }
            }
        };
        let datum = self.value_of(|| format!("source `{name}`"), source, &outcome.1).ok()?;
        ready(Settled::of(datum, &[outcome], lineage))
    }

    fn gather_now(
        &self,
        templates: impl IntoIterator<Item = TemplateId>,
        lineage: &mut Lineage,
    ) -> Option<()> {
        for id in templates {
            let reads = self.program.template(id).ok()?.reads.iter();
            for name in reads.filter(|name| self.program.live.contains_key(*name)) {
                // Sources can read each other in a long chain.
                let read = crate::stack::grown(|| self.settle_now(name, Progress::settled))?;
                read.datum.as_ref()?;
                lineage.extend(&read.lineage);
            }
        }
        Some(())
    }

    fn fresh(&self, source: &Source, key: Hash, slots: &Slots<'_>) -> Option<Arc<Entry>> {
        let Ttl::Kept(lifetime) = source.policy.ttl else { return None };
        let entry = self.sources.cache.peek(&key)?;
        let is_fresh = entry.outcome.is_ok()
            && entry.version == self.version(source, slots).ok()?
            && self.awake_at.load(Ordering::Relaxed) < lifetime.after(entry.stored_at);
        is_fresh.then_some(entry)
    }
}

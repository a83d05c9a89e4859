//! Settles a source at once, if the run or this process's cache has its value.
//!
//! That is the usual case in a live agent, and it needs no task, no future and no copy of the source's definition.
//! Anything else, a failure included, is left to [`Resolver::known`].

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::cache::Entry;
use super::cache_policy::Fetched;
use super::drivers::Bindings;
use super::fetch::Address;
use super::keys::cache_key;
use super::resolve_source::{ResolvedSource, none};
use super::resolver::{Progress, Resolver, Slots, span};
use super::run_cache::Pinned;
use super::{Arguments, Hash, Lineage};
use crate::plan::{TemplateId, Ttl};
use crate::runtime::assemble::{KnownValue, LiveSource};
use crate::runtime::assembly::SourceStatus;

impl Resolver<'_> {
    pub fn ready(&self, name: &str) -> Option<KnownValue> {
        match self.given.get(name) {
            Some(datum) => Some(KnownValue::Value(datum.value.clone())),
            None => self.resolve_now(name, Progress::known),
        }
    }

    /// Gives nothing if the value would have to be waited for.
    fn resolve_now<T>(&self, name: &str, read: impl FnOnce(&Progress) -> Option<T>) -> Option<T> {
        let (place, _, live) = self.program.live.get_full(name)?;
        if let Some(progress) = self.progress.lock().get(place)? {
            return read(progress);
        }
        let progress = match self.given.get(name) {
            Some(datum) => Progress::Ready(Arc::new(ResolvedSource::given(datum))),
            // A miss is remembered, or each block that reads it would work out its arguments again.
            None => self.attempt_now(name, live.as_ref()?).unwrap_or_else(Progress::unsettled),
        };
        read(self.progress.lock().get_mut(place)?.get_or_insert(progress))
    }

    fn attempt_now(&self, name: &str, live: &LiveSource) -> Option<Progress> {
        let ready = |settled: ResolvedSource| {
            span(name).record("status", settled.status.name());
            Some(Progress::Ready(Arc::new(settled)))
        };
        let source = &live.source;
        let of_condition = self.gather_now(source.when)?;
        if let Some(when) = source.when
            && !self.evaluate(when, &Vec::new()).ok()?.value.is_true()
        {
            return ready(ResolvedSource::of(Some(none()), &[], of_condition));
        }
        if source.each.is_some() {
            return None;
        }
        let of_fetch = self.gather_now(source.args.iter().map(|arg| arg.value).chain(source.version))?;
        let lineage = of_fetch.and(of_condition);
        let outcome = match self.address(live, None).ok()? {
            Address::Computed(fetched) => fetched,
            Address::Keyed { run_key, args, slots } => {
                let fresh = self
                    .fresh(live, (run_key, &args), &slots)
                    .filter(|entry| entry.claim.is_newer_than(of_fetch));
                match self.run_cache.earlier_or(run_key, fresh)? {
                    Pinned::Cached(entry) if lineage == Lineage::default() => {
                        span(name).record("status", SourceStatus::Cached.name());
                        return Some(Progress::Cached(entry));
                    }
                    Pinned::Cached(entry) => Fetched::cached(&entry)?,
                    Pinned::Pin(pin) => pin.earlier()?,
                }
            }
        };
        let datum = self.value_of(|| format!("source `{name}`"), source, &outcome).ok()?;
        ready(ResolvedSource::of(datum, &[outcome], lineage))
    }

    fn gather_now(&self, templates: impl IntoIterator<Item = TemplateId>) -> Option<Lineage> {
        let mut lineage = Lineage::default();
        for id in templates {
            let reads = self.program.template(id).ok()?.reads.iter();
            for name in reads.filter(|name| self.program.live.contains_key(*name)) {
                // Sources can read each other in a long chain.
                let read = crate::engine::stack::grown(|| self.resolve_now(name, Progress::settled))?;
                read.datum.as_ref()?;
                lineage = lineage.and(read.lineage);
            }
        }
        Some(lineage)
    }

    fn fresh(
        &self,
        live: &LiveSource,
        (run_key, args): (Hash, &Arguments),
        slots: &Slots<'_>,
    ) -> Option<Arc<Entry>> {
        let source = &live.source;
        let Ttl::Cached(lifetime) = source.policy.ttl else { return None };
        let bindings = Bindings { sources: self.sources, program: self.program, now: self.now, slots };
        let question = bindings.question(&source.driver).ok()??;
        let entry =
            self.sources.cache.peek(&cache_key(self.program, live, run_key, args, &question).ok()?)?;
        let is_fresh = entry.outcome.is_ok()
            && entry.version == self.version(source, slots).ok()?
            && self.awake_at.load(Ordering::Relaxed) < lifetime.after(entry.stored_at);
        is_fresh.then_some(entry)
    }
}

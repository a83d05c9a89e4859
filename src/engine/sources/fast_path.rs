//! The synchronous fast path: resolves a source at once if the run or the in-process cache has its value.
//!
//! That is the usual case in a live agent, and it needs no task, no future and no copy of the source's definition.
//! Anything else, a failure included, is left to [`Resolver::value`].

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::cache::CacheEntry;
use super::cache_policy::FetchResult;
use super::drivers::DriverScope;
use super::fetch::FetchTarget;
use super::keys::cache_key;
use super::resolve_source::ResolvedSource;
use super::resolver::{Resolution, Resolver, Slots, span};
use super::run_cache::PinnedFetch;
use super::{FetchArgs, Hash, Lineage};
use crate::plan::{TemplateId, Ttl};
use crate::runtime::assemble::{KnownValue, LiveSource};
use crate::runtime::assembly::SourceStatus;

impl Resolver<'_> {
    pub fn value_now(&self, name: &str) -> Option<KnownValue> {
        self.given.get(name).map(|given| given.known()).or_else(|| self.resolve_now(name, Resolution::known))
    }

    /// Resolves `name` and passes the outcome to `read`. None if that would need waiting.
    fn resolve_now<T>(&self, name: &str, read: impl FnOnce(&Resolution) -> Option<T>) -> Option<T> {
        let (index, _, live) = self.program.live.get_full(name)?;
        if let Some(resolution) = self.resolutions.lock().get(index)? {
            return read(resolution);
        }
        let resolution = match self.given.get(name) {
            Some(value) => Resolution::Ready(Arc::new(ResolvedSource::given(value))),
            // A miss is recorded too, or each block that reads the source would evaluate its arguments again.
            None => self.attempt_now(name, live.as_ref()?).unwrap_or_else(Resolution::pending),
        };
        read(self.resolutions.lock().get_mut(index)?.get_or_insert(resolution))
    }

    fn attempt_now(&self, name: &str, live: &LiveSource) -> Option<Resolution> {
        let ready = |resolved: ResolvedSource| {
            span(name).record("status", resolved.status.name());
            Some(Resolution::Ready(Arc::new(resolved)))
        };
        let source = &live.source;
        let when_lineage = self.resolve_reads_now(source.when)?;
        if !self.is_enabled(source.when, &[]).ok()? {
            return ready(ResolvedSource::skipped(when_lineage));
        }
        if source.each.is_some() {
            return None;
        }
        let fetch_lineage =
            self.resolve_reads_now(source.args.iter().map(|arg| arg.value).chain(source.version))?;
        let lineage = fetch_lineage.merge(when_lineage);
        let outcome = match self.fetch_target(live, None).ok()? {
            FetchTarget::Computed(fetched) => fetched,
            FetchTarget::Keyed { run_key, args, slots } => {
                let fresh = self.fresh_entry(live, run_key, &args, &slots);
                let fresh = fresh.filter(|entry| entry.token.is_newer_than(fetch_lineage));
                match self.run_cache.get_or_pin(run_key, fresh)? {
                    PinnedFetch::Cached(entry)
                        if lineage == Lineage::default() && entry.omissions.is_empty() =>
                    {
                        span(name).record("status", SourceStatus::Cached.name());
                        return Some(Resolution::Cached(entry));
                    }
                    PinnedFetch::Cached(entry) => FetchResult::cached(&entry)?,
                    PinnedFetch::Cell(pin) => pin.result()?,
                }
            }
        };
        let value = self.value_or_fallback(|| format!("source `{name}`"), source, &outcome).ok()?;
        ready(ResolvedSource::of(value, &[outcome], lineage))
    }

    fn resolve_reads_now(&self, templates: impl IntoIterator<Item = TemplateId>) -> Option<Lineage> {
        let mut lineage = Lineage::default();
        for id in templates {
            for name in self.live_reads(id).ok()? {
                // Sources can read each other in a long chain.
                let read = crate::engine::stack::with_stack(|| self.resolve_now(name, Resolution::resolved))?;
                read.value.as_ref()?;
                lineage = lineage.merge(read.lineage);
            }
        }
        Some(lineage)
    }

    fn fresh_entry(
        &self,
        live: &LiveSource,
        run_key: Hash,
        args: &FetchArgs,
        slots: &Slots<'_>,
    ) -> Option<Arc<CacheEntry>> {
        let source = &live.source;
        let ttl @ (Ttl::Cached(_) | Ttl::Server) = source.policy.ttl else { return None };
        let scope = DriverScope { sources: self.sources, program: self.program, now: self.now, slots };
        let query = scope.query(&source.driver).ok()??;
        let entry = self.sources.cache.peek(&cache_key(self.program, live, run_key, args, &query).ok()?)?;
        let version = query.version(self.version(source, slots).ok()?, self.sources).ok()?;
        entry.is_fresh(ttl, version, self.awake_at.load(Ordering::Relaxed)).then_some(entry)
    }
}

//! Resolves the values of one request: each at most once, and independent values concurrently.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tracing::Instrument;

use super::cache::CacheEntry;
use super::cache_policy::FetchResult;
use super::resolve_source::{ResolveError, ResolvedSource};
use super::{GivenValues, Lineage, Requester, RunCache, SharedValue, SourceContext, failure};
use crate::engine::limits::ASSEMBLY_STEPS;
use crate::engine::stack;
use crate::plan::TemplateId;
use crate::runtime::assemble::{KnownValue, Program};
use crate::runtime::error::Error;
use crate::runtime::template::Value;

pub(crate) struct Resolver<'a> {
    pub(super) sources: &'a Arc<SourceContext>,
    pub(super) program: &'a Arc<Program>,
    pub(super) run_cache: &'a RunCache,
    pub now: &'a Value,
    pub(super) requester: Arc<dyn Requester>,
    /// The state of each input and source, indexed like the program's `live` names.
    pub(super) resolutions: Mutex<Vec<Option<Resolution>>>,
    /// The time at which the request began or last stopped waiting, which spares the fast path a clock read.
    pub(super) awake_at: AtomicU64,
    pub(super) given: GivenValues,
    /// Whether this request has read all earlier invalidations from the shared journal.
    pub(super) is_caught_up: OnceCell<bool>,
    pub(super) warnings: Mutex<BTreeSet<String>>,
    /// The evaluation steps that the sources' expressions have taken so far.
    steps: AtomicU64,
}

type ResolveResult = Result<Arc<ResolvedSource>, Error>;

#[derive(Clone)]
pub(super) enum Resolution {
    /// A fresh entry with an empty lineage. This is the common case, and usually only the value is read, so no
    /// [`ResolvedSource`] is built.
    Cached(Arc<CacheEntry>),
    /// Any other source that the fast path resolved.
    Ready(Arc<ResolvedSource>),
    Started(Arc<OnceCell<ResolveResult>>),
}

impl Resolution {
    pub fn pending() -> Resolution {
        Resolution::Started(Arc::default())
    }

    pub fn resolved(&self) -> Option<Arc<ResolvedSource>> {
        match self {
            Resolution::Cached(entry) => {
                let fetched = FetchResult::cached(entry)?;
                Some(Arc::new(ResolvedSource::of(fetched.value.clone(), &[fetched], Lineage::default())))
            }
            Resolution::Ready(resolved) => Some(resolved.clone()),
            Resolution::Started(cell) => cell.get()?.clone().ok(),
        }
    }

    pub fn known(&self) -> Option<KnownValue> {
        match self {
            Resolution::Cached(entry) => Some(entry.outcome.as_ref().ok()?.known()),
            other => Some(other.resolved()?.known()),
        }
    }
}

pub(super) fn span(name: &str) -> tracing::Span {
    tracing::info_span!("source", name, status = tracing::field::Empty)
}

/// A fetch's item and arguments, under the names by which the source's templates read them.
pub(super) type Slots<'a> = [(&'a str, Arc<SharedValue>)];

impl<'a> Resolver<'a> {
    pub fn new(
        sources: &'a Arc<SourceContext>,
        program: &'a Arc<Program>,
        run_cache: &'a RunCache,
        now: &'a Value,
        requester: Arc<dyn Requester>,
        given: GivenValues,
    ) -> Result<Self, Error> {
        Ok(Resolver {
            sources,
            program,
            run_cache,
            now,
            requester,
            resolutions: Mutex::new(vec![None; program.live.len()]),
            awake_at: sources.millis()?.into(),
            given,
            is_caught_up: OnceCell::new(),
            warnings: Mutex::default(),
            steps: AtomicU64::new(0),
        })
    }

    pub async fn value(&self, name: &str) -> Result<KnownValue, Error> {
        let resolved = self.resolve(name).await?;
        self.awake_at.store(self.sources.millis()?, Ordering::Relaxed);
        Ok(resolved.known())
    }

    /// Whether a source's value or a dependency is stale, or is the fallback for a failure.
    pub fn is_degraded(&self, name: &str) -> bool {
        self.resolved(name).is_some_and(|resolved| resolved.lineage.is_degraded)
    }

    pub(super) fn resolved(&self, name: &str) -> Option<Arc<ResolvedSource>> {
        let index = self.program.live.get_index_of(name)?;
        self.resolutions.lock().get(index)?.as_ref()?.resolved()
    }

    fn resolve<'s>(&'s self, name: &'s str) -> BoxFuture<'s, ResolveResult> {
        let missing = move || Error::data(format!("input `{name}` is missing"));
        let resolution = self.program.live.get_index_of(name).and_then(|index| {
            Some(self.resolutions.lock().get_mut(index)?.get_or_insert_with(Resolution::pending).clone())
        });
        let cell = match resolution {
            Some(Resolution::Started(cell)) => cell,
            done => {
                return std::future::ready(done.and_then(|done| done.resolved()).ok_or_else(missing)).boxed();
            }
        };
        let resolve_source = move || async move {
            match (self.given.get(name), self.program.plan.sources.get(name)) {
                (Some(value), _) => Ok(Arc::new(ResolvedSource::given(value))),
                (None, Some(source)) => {
                    let span = span(name);
                    let resolved = self.resolve_source(name, source).instrument(span.clone()).await;
                    let status = resolved.as_ref().map_or("failed", |resolved| resolved.status.name());
                    span.record("status", status);
                    resolved.map(Arc::new)
                }
                (None, None) => Err(missing()),
            }
        };
        stack::poll_with_stack(async move { cell.get_or_init(resolve_source).await.clone() }.boxed()).boxed()
    }

    /// The inputs and sources that a template reads.
    pub(super) fn live_reads(&self, id: TemplateId) -> Result<impl Iterator<Item = &String>, Error> {
        Ok(self.program.template(id)?.reads.iter().filter(|name| self.program.live.contains_key(*name)))
    }

    /// Resolves all the inputs and sources that `templates` read, and returns their merged lineage.
    pub(super) async fn resolve_reads(
        &self,
        templates: impl IntoIterator<Item = TemplateId>,
    ) -> Result<Lineage, ResolveError> {
        let mut lineage = Lineage::default();
        let mut names = BTreeSet::new();
        for id in templates {
            names.extend(self.live_reads(id)?);
        }
        let reads: Vec<_> = names.iter().map(|name| self.resolve(name)).collect();
        for (name, read) in names.iter().zip(try_join_all(reads).await.map_err(ResolveError::Fatal)?) {
            read.value.as_ref().ok_or_else(|| ResolveError::Omitted((*name).clone()))?;
            lineage = lineage.merge(read.lineage);
        }
        Ok(lineage)
    }

    pub(super) fn is_enabled(&self, when: Option<TemplateId>, slots: &Slots<'_>) -> Result<bool, Error> {
        when.map_or(Ok(true), |when| Ok(self.evaluate(when, slots)?.value.is_true()))
    }

    /// Evaluates an expression whose reads have been resolved.
    pub(super) fn evaluate(&self, id: TemplateId, slots: &Slots<'_>) -> Result<Arc<SharedValue>, Error> {
        let find = |name: &String| match slots.iter().rfind(|(slot, _)| slot == name) {
            Some((_, value)) => Some(value.clone()),
            None if self.program.plan.is_clock(name) => Some(SharedValue::derived(self.now.clone())),
            None => match self.program.constant(name) {
                Some(constant) => Some(SharedValue::derived(constant.clone())),
                None => self.resolved(name)?.value.clone(),
            },
        };
        let reads: Option<Vec<_>> = self.program.template(id)?.reads.iter().map(find).collect();
        let reads = reads.ok_or_else(|| failure("the plan reads a value that it does not declare"))?;
        match reads.as_slice() {
            // Returning the same `Arc` keeps its memoised hash.
            [only] if self.program.is_bare_name(id) => Ok(only.clone()),
            _ if self.steps.load(Ordering::Relaxed) > ASSEMBLY_STEPS => Err(failure(format!(
                "the sources' expressions take more than the limit of {ASSEMBLY_STEPS} steps"
            ))),
            _ => {
                let values: Vec<_> = reads.iter().map(|read| read.value.clone()).collect();
                let (value, steps) = self.program.evaluate(id, &values)?;
                self.steps.fetch_add(steps, Ordering::Relaxed);
                Ok(SharedValue::derived(value))
            }
        }
    }
}

//! The values of one request, each worked out at most once, and independent ones side by side.

use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, try_join_all};
use tokio::sync::OnceCell;
use tracing::Instrument;

use super::cache::Entry;
use super::cache_policy::Fetched;
use super::resolve_source::{Halt, ResolvedSource};
use super::{Given, Lineage, Requester, RunCache, SharedValue, Sources, failure};
use crate::engine::limits::ASSEMBLY_STEPS;
use crate::engine::stack;
use crate::plan::{NOW, TemplateId};
use crate::runtime::assemble::{KnownValue, Program};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::template::Value;

pub(crate) struct Resolver<'a> {
    pub(super) sources: &'a Arc<Sources>,
    pub(super) program: &'a Arc<Program>,
    pub(super) run_cache: &'a RunCache,
    pub(super) now: &'a Value,
    pub(super) requester: Arc<dyn Requester>,
    /// By the places of the program's `live` names.
    pub(super) progress: Mutex<Vec<Option<Progress>>>,
    /// When the request began or last stopped waiting, which spares each cached source a reading of the clock.
    pub(super) awake_at: AtomicU64,
    pub(super) given: Given,
    /// Whether this request has learnt of all earlier invalidations.
    pub(super) is_caught_up: OnceCell<bool>,
    pub(super) warnings: Mutex<BTreeSet<String>>,
    /// What the sources' expressions have taken.
    steps: AtomicU64,
}

type Resolved = Result<Arc<ResolvedSource>, Error>;

#[derive(Clone)]
pub(super) enum Progress {
    /// A fresh entry that rests on nothing else. That is most sources of a live agent, and all that is mostly
    /// asked of them is their value.
    Cached(Arc<Entry>),
    /// It needed no waiting.
    Ready(Arc<ResolvedSource>),
    Started(Arc<OnceCell<Resolved>>),
}

impl Progress {
    pub fn unsettled() -> Progress {
        Progress::Started(Arc::default())
    }

    pub fn settled(&self) -> Option<Arc<ResolvedSource>> {
        match self {
            Progress::Cached(entry) => {
                let fetched = Fetched::cached(entry)?;
                Some(Arc::new(ResolvedSource::of(fetched.datum.clone(), &[fetched], Lineage::default())))
            }
            Progress::Ready(settled) => Some(settled.clone()),
            Progress::Started(cell) => cell.get()?.clone().ok(),
        }
    }

    pub fn known(&self) -> Option<KnownValue> {
        match self {
            Progress::Cached(entry) => Some(KnownValue::Value(entry.outcome.as_ref().ok()?.value.clone())),
            other => Some(other.settled()?.known()),
        }
    }
}

pub(super) fn span(name: &str) -> tracing::Span {
    tracing::info_span!("source", name, status = tracing::field::Empty)
}

pub(super) type Slots<'a> = Vec<(&'a str, Arc<SharedValue>)>;

impl<'a> Resolver<'a> {
    pub fn new(
        sources: &'a Arc<Sources>,
        program: &'a Arc<Program>,
        run_cache: &'a RunCache,
        now: &'a Value,
        requester: Arc<dyn Requester>,
        given: Given,
    ) -> Result<Self, Error> {
        let (progress, awake_at) = (Mutex::new(vec![None; program.live.len()]), sources.millis()?.into());
        let (is_caught_up, warnings, steps) = Default::default();
        Ok(Resolver {
            sources,
            program,
            run_cache,
            now,
            requester,
            progress,
            awake_at,
            given,
            is_caught_up,
            warnings,
            steps,
        })
    }

    pub async fn known(&self, name: &str) -> Result<KnownValue, Error> {
        let settled = self.resolve(name).await?;
        self.awake_at.store(self.sources.millis()?, Ordering::Relaxed);
        Ok(settled.known())
    }

    /// Whether a source's value, or one that it was made from, is stale or stands in for a failure.
    pub fn is_degraded(&self, name: &str) -> bool {
        self.settled(name).is_some_and(|settled| settled.lineage.is_degraded)
    }

    pub(super) fn settled(&self, name: &str) -> Option<Arc<ResolvedSource>> {
        let place = self.program.live.get_index_of(name)?;
        self.progress.lock().get(place)?.as_ref()?.settled()
    }

    fn resolve<'s>(&'s self, name: &'s str) -> BoxFuture<'s, Resolved> {
        let missing = move || Error::new(ErrorKind::Data, format!("input `{name}` is missing"));
        let progress = self.program.live.get_index_of(name).and_then(|place| {
            Some(self.progress.lock().get_mut(place)?.get_or_insert_with(Progress::unsettled).clone())
        });
        let cell = match progress {
            Some(Progress::Started(cell)) => cell,
            done => {
                return std::future::ready(done.and_then(|done| done.settled()).ok_or_else(missing)).boxed();
            }
        };
        let resolve_source = move || async move {
            match (self.given.get(name), self.program.plan.sources.get(name)) {
                (Some(datum), _) => Ok(Arc::new(ResolvedSource::given(datum))),
                (None, Some(source)) => {
                    let span = span(name);
                    let settled = self.resolve_source(name, source).instrument(span.clone()).await;
                    span.record("status", settled.as_ref().map_or("failed", |settled| settled.status.name()));
                    settled.map(Arc::new)
                }
                (None, None) => Err(missing()),
            }
        };
        stack::growing(async move { cell.get_or_init(resolve_source).await.clone() }.boxed()).boxed()
    }

    /// The inputs and sources that `templates` read.
    fn live_reads(
        &self,
        templates: impl IntoIterator<Item = TemplateId>,
    ) -> Result<BTreeSet<&'a String>, Error> {
        let is_live = |name: &&String| self.program.live.contains_key(*name);
        let mut names = BTreeSet::new();
        for id in templates {
            names.extend(self.program.template(id)?.reads.iter().filter(is_live));
        }
        Ok(names)
    }

    /// Resolves all the inputs and sources that `templates` read.
    pub(super) async fn gather(
        &self,
        templates: impl IntoIterator<Item = TemplateId>,
    ) -> Result<Lineage, Halt> {
        let mut lineage = Lineage::default();
        let names = self.live_reads(templates)?;
        let reads: Vec<_> = names.iter().map(|name| self.resolve(name)).collect();
        for (name, read) in names.iter().zip(try_join_all(reads).await.map_err(Halt::Fatal)?) {
            read.datum.as_ref().ok_or_else(|| Halt::Omitted((*name).clone()))?;
            lineage = lineage.and(read.lineage);
        }
        Ok(lineage)
    }

    /// Evaluates an expression whose reads have been gathered.
    pub(super) fn evaluate(&self, id: TemplateId, slots: &Slots<'_>) -> Result<Arc<SharedValue>, Error> {
        let find = |name: &String| match slots.iter().rfind(|(slot, _)| slot == name) {
            Some((_, datum)) => Some(datum.clone()),
            None if name == NOW => Some(SharedValue::derived(self.now.clone())),
            None => self
                .program
                .constant(name)
                .cloned()
                .map(SharedValue::derived)
                .or_else(|| self.settled(name)?.datum.clone()),
        };
        let reads: Option<Vec<_>> = self.program.template(id)?.reads.iter().map(find).collect();
        let reads = reads.ok_or_else(|| failure("the plan reads a value that it does not declare"))?;
        match reads.as_slice() {
            // The very same datum keeps its hash.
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

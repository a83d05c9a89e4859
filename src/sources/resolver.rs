//! Works out the sources of one request, each at most once, and independent ones side by side.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::future::{BoxFuture, try_join_all};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;
use tracing::Instrument;

use super::keeping::{Fetched, Lineage};
use super::{Ask, Datum, Given, Hash, Pins, Sources, failure, lock};
use crate::assemble::{Known, Program};
use crate::assembly::{SourceReport, SourceStatus};
use crate::error::{Error, ErrorKind};
use crate::limits::FAN_OUT_ITEMS;
use crate::plan::{FanOut, NOW, OnError, Source, TemplateId};
use crate::suggest::quoted;
use crate::template::{Value, ValueExt, map_of};

pub(crate) struct Resolver<'a> {
    pub(super) sources: &'a Arc<Sources>,
    pub(super) program: &'a Arc<Program>,
    pub(super) pins: &'a Pins,
    pub(super) now: &'a Value,
    pub(super) ask: Ask,
    values: Mutex<HashMap<String, Arc<OnceCell<Resolved>>>>,
    pub(super) given: Given,
    /// Whether this request has learnt of all earlier invalidations.
    pub(super) is_connected: OnceCell<bool>,
    pub(super) warnings: Mutex<BTreeSet<String>>,
}

/// What became of an input or a source.
pub(super) struct Settled {
    /// Absent if it is omitted.
    pub datum: Option<Arc<Datum>>,
    pub origin: Origin,
    pub identity: OnceLock<Result<Hash, Error>>,
    status: SourceStatus,
    error: Option<String>,
    lineage: Lineage,
}

pub(super) enum Origin {
    Given,
    /// Under these keys: one, one for each item, or none if it was skipped.
    Fetched(Vec<Hash>),
    /// A `value` that is not cached, and so has no key.
    Computed,
}

/// Why a source has no value.
enum Halt {
    /// One that it reads has failed the assembly.
    Fatal(Error),
    /// It reads this omitted source.
    Omitted(String),
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Failed(error)
    }
}

type Resolved = Result<Arc<Settled>, Error>;
/// An item of an `each`, with its key in the map.
type Item = (Arc<str>, Arc<Datum>);
pub(super) type Slots<'a> = Vec<(&'a str, Arc<Datum>)>;

impl Settled {
    fn new(datum: Option<Arc<Datum>>, origin: Origin, status: SourceStatus) -> Settled {
        Settled { datum, origin, identity: OnceLock::new(), status, error: None, lineage: Lineage::default() }
    }
}

fn none() -> Arc<Datum> {
    Datum::derived(Value::from(()))
}

impl<'a> Resolver<'a> {
    pub fn new(
        sources: &'a Arc<Sources>,
        program: &'a Arc<Program>,
        pins: &'a Pins,
        now: &'a Value,
        ask: Ask,
        given: Given,
    ) -> Self {
        let (values, is_connected, warnings) = Default::default();
        Resolver { sources, program, pins, now, ask, values, given, is_connected, warnings }
    }

    pub async fn known(&self, name: &str) -> Result<Known, Error> {
        let settled = self.resolve(name).await?;
        Ok(settled.datum.as_ref().map_or(Known::Omitted, |datum| Known::Value(datum.value.clone())))
    }

    pub(super) fn settled(&self, name: &str) -> Option<Arc<Settled>> {
        lock(&self.values).get(name)?.get()?.as_ref().ok().cloned()
    }

    /// The reports on those of `names` that are sources, this request's warnings, and what its values rest on.
    pub fn account<'n>(
        &self,
        names: impl IntoIterator<Item = &'n str>,
    ) -> (Vec<SourceReport>, Vec<String>, Lineage) {
        let (mut reports, mut lineage) = (Vec::new(), Lineage::default());
        for name in names.into_iter().filter(|name| self.program.plan.sources.contains_key(*name)) {
            let unread =
                if self.given.contains_key(name) { SourceStatus::Given } else { SourceStatus::Skipped };
            let settled = self.settled(name);
            settled.iter().for_each(|settled| lineage.extend(&settled.lineage));
            let (status, error) =
                settled.map_or((unread, None), |settled| (settled.status, settled.error.clone()));
            reports.push(SourceReport { name: name.to_owned(), status, error });
        }
        (reports, lock(&self.warnings).iter().cloned().collect(), lineage)
    }

    fn resolve<'s>(&'s self, name: &'s str) -> BoxFuture<'s, Resolved> {
        let cell = lock(&self.values).entry(name.to_owned()).or_default().clone();
        let settle = move || async move {
            match (self.given.get(name), self.program.plan.sources.get(name)) {
                (Some(datum), _) => {
                    Ok(Arc::new(Settled::new(Some(datum.clone()), Origin::Given, SourceStatus::Given)))
                }
                (None, Some(source)) => {
                    let span = tracing::info_span!("source", name, status = tracing::field::Empty);
                    let settled = self.source(name, source).instrument(span.clone()).await;
                    span.record("status", settled.as_ref().map_or("failed", |settled| settled.status.name()));
                    settled.map(Arc::new)
                }
                (None, None) => Err(Error::new(ErrorKind::Data, format!("input `{name}` is missing"))),
            }
        };
        async move { cell.get_or_init(settle).await.clone() }.boxed()
    }

    async fn source(&self, name: &str, source: &Source) -> Result<Settled, Error> {
        let (datum, error) = match self.attempt(name, source).await {
            Ok(settled) => return Ok(settled),
            Err(Halt::Fatal(error)) => return Err(error),
            Err(Halt::Omitted(read)) => (None, format!("it reads `{read}`, which failed")),
            Err(Halt::Failed(error)) => {
                let cause = error.to_string();
                // A map is never none, so one that could not even be started is empty.
                let nothing = |datum| if source.each.is_some() { Datum::derived(map_of([])) } else { datum };
                (self.absorb(&format!("source `{name}`"), source, error)?.map(nothing), cause)
            }
        };
        let settled = Settled::new(datum, Origin::Computed, SourceStatus::Failed);
        Ok(Settled { error: Some(error), lineage: Lineage::doubtful(), ..settled })
    }

    /// Applies `on-error`: gives none, or nothing for `omit`.
    fn absorb(&self, what: &str, source: &Source, error: Error) -> Result<Option<Arc<Datum>>, Error> {
        let error = error.within(ErrorKind::Source, format!("{what} failed"));
        if source.policy.on_error == OnError::Fail {
            return Err(error);
        }
        lock(&self.warnings).insert(error.to_string());
        Ok((source.policy.on_error == OnError::None).then(none))
    }

    async fn attempt(&self, name: &str, source: &Source) -> Result<Settled, Halt> {
        let mut lineage = Lineage::default();
        if let Some(when) = source.when {
            self.gather([when], &mut lineage).await?;
            if !self.evaluate(when, &Vec::new())?.value.is_true() {
                return Ok(Settled {
                    lineage,
                    ..Settled::new(Some(none()), Origin::Fetched(Vec::new()), SourceStatus::Skipped)
                });
            }
        }
        let of_fetch = source.args.iter().map(|arg| arg.value).chain(source.version);
        let (datum, outcomes) = match &source.each {
            Some(fan_out) => {
                self.gather(of_fetch.chain([fan_out.each.items]).chain(fan_out.each.when), &mut lineage)
                    .await?;
                self.fan_out(name, source, fan_out, &lineage).await?
            }
            None => {
                self.gather(of_fetch, &mut lineage).await?;
                let outcome = self.one(name, source, None, &lineage).await;
                (
                    self.value_of(&format!("source `{name}`"), source, &outcome.1).map_err(Halt::Fatal)?,
                    vec![outcome],
                )
            }
        };
        outcomes.iter().for_each(|(_, fetched)| lineage.extend(&fetched.lineage));
        lineage.deduplicate();
        let keys: Option<_> = outcomes.iter().map(|(key, _)| *key).collect();
        let rank = |status| {
            [SourceStatus::Fetched, SourceStatus::Stale, SourceStatus::Failed]
                .iter()
                .position(|s| *s == status)
        };
        let worst =
            outcomes.iter().rev().map(|(_, fetched)| fetched).max_by_key(|fetched| rank(fetched.status));
        let status = worst.map_or(SourceStatus::Skipped, |worst| worst.status);
        let error = worst.and_then(|worst| worst.error.as_ref()).map(ToString::to_string);
        Ok(Settled {
            error,
            lineage,
            ..Settled::new(datum, keys.map_or(Origin::Computed, Origin::Fetched), status)
        })
    }

    fn value_of(&self, what: &str, source: &Source, fetched: &Fetched) -> Result<Option<Arc<Datum>>, Error> {
        lock(&self.warnings).extend(fetched.warnings.iter().cloned());
        match (&fetched.datum, &fetched.error) {
            (None, Some(error)) => return self.absorb(what, source, error.clone()),
            (_, Some(error)) => drop(
                lock(&self.warnings).insert(format!("{what} failed, so its last value is used: {error}")),
            ),
            _ => {}
        }
        Ok(fetched.datum.clone())
    }

    async fn fan_out(
        &self,
        name: &str,
        source: &Source,
        fan_out: &FanOut,
        lineage: &Lineage,
    ) -> Result<(Option<Arc<Datum>>, Vec<(Option<Hash>, Fetched)>), Halt> {
        let fetch = |(key, item): Item| async move {
            let outcome = self.one(name, source, Some((fan_out, item)), lineage).await;
            let datum =
                self.value_of(&format!("source `{name}` for {}", quoted(&key)), source, &outcome.1)?;
            Ok::<_, Error>((datum.map(|datum| (key, datum.value.clone())), outcome))
        };
        // Unordered, so that one slow item does not hold the others' turns.
        let fetches: Vec<_> = self
            .items(fan_out)?
            .into_iter()
            .map(fetch)
            .enumerate()
            .map(|(n, fetch)| fetch.map(move |done| Ok((n, done?))))
            .collect();
        let fetches = stream::iter(fetches).buffer_unordered(fan_out.concurrency.max(1)).try_collect();
        let done: BTreeMap<usize, _> = fetches.await.map_err(Halt::Fatal)?;
        let (entries, outcomes): (Vec<_>, Vec<_>) = done.into_values().unzip();
        Ok((Some(Datum::derived(map_of(entries.into_iter().flatten()))), outcomes))
    }

    /// The distinct items that are on, in the order first seen.
    fn items(&self, fan_out: &FanOut) -> Result<Vec<Item>, Error> {
        let (mut seen, mut items) = (HashSet::new(), Vec::new());
        for item in self.evaluate(fan_out.each.items, &Vec::new())?.value.items().iter() {
            let (key, item) =
                (Arc::<str>::from(item.text().unwrap_or_default()), Datum::derived(item.clone()));
            let slots = vec![(fan_out.each.slot.as_str(), item.clone())];
            let is_on = |when| self.evaluate(when, &slots).map(|on| on.value.is_true());
            if seen.insert(key.clone()) && fan_out.each.when.map_or(Ok(true), is_on)? {
                items.push((key, item));
            }
            if items.len() > FAN_OUT_ITEMS {
                return Err(failure(format!("its `each` has more than the limit of {FAN_OUT_ITEMS} items")));
            }
        }
        Ok(items)
    }

    /// Resolves all the inputs and sources that `templates` read.
    async fn gather(
        &self,
        templates: impl IntoIterator<Item = TemplateId>,
        lineage: &mut Lineage,
    ) -> Result<(), Halt> {
        let (plan, mut names) = (&self.program.plan, BTreeSet::new());
        for id in templates {
            let is_live =
                |name: &&String| plan.inputs.contains_key(*name) || plan.sources.contains_key(*name);
            names.extend(self.program.template(id)?.reads.iter().filter(is_live));
        }
        let reads: Vec<_> = names.iter().map(|name| self.resolve(name)).collect();
        for (name, read) in names.iter().zip(try_join_all(reads).await.map_err(Halt::Fatal)?) {
            read.datum.as_ref().ok_or_else(|| Halt::Omitted((*name).clone()))?;
            lineage.extend(&read.lineage);
        }
        lineage.deduplicate();
        Ok(())
    }

    /// Evaluates an expression whose reads have been gathered.
    pub(super) fn evaluate(&self, id: TemplateId, slots: &Slots<'_>) -> Result<Arc<Datum>, Error> {
        let find = |name: &String| match slots.iter().rfind(|(slot, _)| slot == name) {
            Some((_, datum)) => Some(datum.clone()),
            None if name == NOW => Some(Datum::derived(self.now.clone())),
            None => self
                .program
                .constant(name)
                .cloned()
                .map(Datum::derived)
                .or_else(|| self.settled(name)?.datum.clone()),
        };
        let reads: Option<Vec<_>> = self.program.template(id)?.reads.iter().map(find).collect();
        let reads = reads.ok_or_else(|| failure("the plan reads a value that it does not declare"))?;
        match reads.as_slice() {
            // The very same datum keeps its hash.
            [only] if self.program.is_bare_name(id) => Ok(only.clone()),
            _ => {
                let (puts, _) =
                    self.program.run(id, reads.iter().map(|read| read.value.clone()).collect())?;
                Ok(Datum::derived(Program::result(puts)))
            }
        }
    }
}

//! The values of one request, each worked out at most once, and independent ones side by side.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, try_join_all};
use tokio::sync::OnceCell;
use tracing::Instrument;

use super::settle::{Halt, Origin, Settled};
use super::{Ask, Datum, Given, Lineage, Pins, Sources, failure, lock};
use crate::assemble::{Known, Program};
use crate::assembly::{SourceReport, SourceStatus};
use crate::error::{Error, ErrorKind};
use crate::plan::{NOW, TemplateId};
use crate::stack;
use crate::template::Value;

pub(crate) struct Resolver<'a> {
    pub(super) sources: &'a Arc<Sources>,
    pub(super) program: &'a Arc<Program>,
    pub(super) pins: &'a Pins,
    pub(super) now: &'a Value,
    pub(super) ask: Ask,
    values: Mutex<HashMap<String, Arc<OnceCell<Resolved>>>>,
    pub(super) given: Given,
    /// Whether this request has learnt of all earlier invalidations.
    pub(super) is_caught_up: OnceCell<bool>,
    pub(super) warnings: Mutex<BTreeSet<String>>,
}

type Resolved = Result<Arc<Settled>, Error>;
pub(super) type Slots<'a> = Vec<(&'a str, Arc<Datum>)>;

impl<'a> Resolver<'a> {
    pub fn new(
        sources: &'a Arc<Sources>,
        program: &'a Arc<Program>,
        pins: &'a Pins,
        now: &'a Value,
        ask: Ask,
        given: Given,
    ) -> Self {
        let (values, is_caught_up, warnings) = Default::default();
        Resolver { sources, program, pins, now, ask, values, given, is_caught_up, warnings }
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
                    let settled = self.settle(name, source).instrument(span.clone()).await;
                    span.record("status", settled.as_ref().map_or("failed", |settled| settled.status.name()));
                    settled.map(Arc::new)
                }
                (None, None) => Err(Error::new(ErrorKind::Data, format!("input `{name}` is missing"))),
            }
        };
        stack::growing(async move { cell.get_or_init(settle).await.clone() }.boxed()).boxed()
    }

    /// Resolves all the inputs and sources that `templates` read.
    pub(super) async fn gather(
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
        lineage.compact();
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

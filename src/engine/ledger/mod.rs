//! What requests cost, and why the provider's cache was missed.
//!
//! The host hands each response's usage to [`Engine::record`](crate::Engine::record), and reads the sums from
//! [`Engine::cache_report`](crate::Engine::cache_report). Money is in US dollars.

mod compare;
mod dependencies;
mod diagnose;
mod entry;
mod first_difference;
mod memory;
mod price_table;
mod prices;
mod report;
mod request;
mod shape;
#[cfg(feature = "cli")]
mod simulation;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;

use std::path::PathBuf;

use parking_lot::Mutex;

pub use entry::{Bill, Cause, Entry, Excerpt, Miss};
pub use report::{BlockCost, CauseCost, Period, Report, RunBill, VersionBill};
pub(crate) use report::{ReportQuery, TraceUrl, parse_since};
pub(crate) use request::RequestSnapshot;
#[cfg(feature = "cli")]
pub(crate) use simulation::{SimulatedCall, SimulatedProvider};
pub(crate) use store::Retention;

use super::setup_error;
use crate::runtime::conversation::Fingerprint;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::providers;
pub(crate) use crate::runtime::providers::ReportedUsage;
use crate::runtime::wording::quoted;
use request::RecordedRequest;
use store::LedgerStore;

#[derive(Default)]
pub(crate) struct LedgerSettings {
    pub file: Option<PathBuf>,
    pub retention: Retention,
    pub keeps_text: bool,
    pub trace_url: Option<String>,
}

/// The record of requests and their costs. All times in this module are milliseconds since 1970.
pub(crate) struct Ledger {
    store: Mutex<Box<dyn LedgerStore>>,
    pub keeps_text: bool,
    pub is_on_disk: bool,
    trace_url: Option<TraceUrl>,
}

impl ReportedUsage {
    pub(crate) fn read(json: &serde_json::Value) -> Result<ReportedUsage, Error> {
        providers::read_usage(json).map_err(|cause| Error::data(format!("cannot read the usage: {cause}")))
    }
}

impl Ledger {
    pub fn open(settings: &LedgerSettings) -> Result<Ledger, Error> {
        let trace_url = settings.trace_url.as_deref().map(TraceUrl::new).transpose().map_err(setup_error)?;
        let store: Box<dyn LedgerStore> = match &settings.file {
            #[cfg(feature = "sqlite")]
            Some(path) => Box::new(sqlite::SqliteLedger::open(path, settings.retention)?),
            #[cfg(not(feature = "sqlite"))]
            Some(_) => return Err(setup_error("a ledger in a file needs a build with the `sqlite` feature")),
            None => Box::new(memory::MemoryLedger::new(settings.retention)),
        };
        Ok(Ledger {
            store: Mutex::new(store),
            keeps_text: settings.keeps_text,
            is_on_disk: settings.file.is_some(),
            trace_url,
        })
    }

    pub fn record(&self, request: RequestSnapshot, usage: ReportedUsage, now: u64) -> Result<Entry, Error> {
        self.in_transaction(|store| record_in(store, request, usage, now))
    }

    /// Keeps a request until its usage comes, replacing any pending request with the same id.
    pub fn store_pending(&self, id: &str, request: RequestSnapshot) -> Result<(), Error> {
        self.in_transaction(|store| store.store_pending(id, request))
    }

    /// Records the pending request `id`, which is then no longer pending.
    pub fn record_usage(&self, id: &str, usage: ReportedUsage, now: u64) -> Result<Entry, Error> {
        self.in_transaction(|store| {
            let request = store.take_pending(id)?.ok_or_else(|| {
                let which = if id.is_empty() { "without an id".to_owned() } else { quoted(id) };
                Error::new(ErrorKind::NotFound, format!("no request {which} is waiting for its usage"))
            })?;
            record_in(store, request, usage, now)
        })
    }

    /// The tokens that the provider counted in a conversation's request, if it has been recorded.
    pub fn prompt_tokens(&self, request: &Fingerprint) -> Result<Option<u64>, Error> {
        let store = self.store.lock();
        let found = store.find(store::request_key(request))?.map(|number| store.get(number)).transpose()?;
        Ok(found.flatten().map(|recorded| recorded.usage.prompt_tokens()).filter(|tokens| *tokens > 0))
    }

    pub fn report(&self, query: &ReportQuery) -> Result<Report, Error> {
        let read = self.store.lock().entries();
        Ok(Report::new(read()?, query, self.trace_url.as_ref()))
    }

    fn in_transaction<T>(
        &self,
        work: impl FnOnce(&mut dyn LedgerStore) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut store = self.store.lock();
        store.begin()?;
        let done = work(&mut **store);
        store.end(done.is_ok())?;
        done
    }
}

fn record_in(
    store: &mut dyn LedgerStore,
    request: RequestSnapshot,
    usage: ReportedUsage,
    now: u64,
) -> Result<Entry, Error> {
    let mut current = RecordedRequest::new(request, &usage, now);
    let earlier = store::candidates(store, &current)?;
    // An assembly that is recorded again was sent again, and later than it was made.
    let mut same_stamp = earlier.iter().filter(|other| other.snapshot.stamp == current.snapshot.stamp);
    if same_stamp.any(|other| other.digest() == current.digest()) {
        current.sent = now;
    }
    let entry = current.entry(&usage, diagnose::diagnose_miss(&current, &earlier));
    store.add(&entry, current)?;
    Ok(entry)
}

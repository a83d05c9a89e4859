//! What requests cost, and why the provider's cache was missed.
//!
//! The host hands each response's usage to [`Engine::record`](crate::Engine::record), and reads the sums from
//! [`Engine::cache_report`](crate::Engine::cache_report). Money is in US dollars.

mod blame;
mod compare;
mod entry;
#[cfg(feature = "sqlite")]
mod file;
mod makeup;
mod memory;
mod prices;
mod report;
mod request;
mod shape;
mod store;
mod verdict;

use parking_lot::Mutex;
use std::path::{Path, PathBuf};

pub use entry::{Bill, Cause, Entry, Excerpt, Miss};
#[cfg(feature = "cli")]
pub(crate) use report::parse_since;
pub use report::{BlockCost, CauseCost, Period, Report, RunBill};
pub(crate) use report::{Query, TraceUrl};
pub(crate) use request::Request;
pub(crate) use store::Retention;

use crate::plan::Api;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::message::Usage;
use crate::runtime::providers;
use request::RecordedRequest;
use store::Store;

/// How a host has set its ledger up.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub file: Option<PathBuf>,
    pub retention: Retention,
    pub keeps_text: bool,
    pub trace_url: Option<String>,
}

/// Its times are milliseconds since 1970.
pub(crate) struct Ledger {
    store: Mutex<Box<dyn Store>>,
    pub keeps_text: bool,
    trace_url: Option<TraceUrl>,
}

/// A response's usage.
#[derive(Clone, Copy)]
pub(crate) struct ReportedUsage {
    usage: Usage,
    /// Whose shape it had.
    pub api: Option<Api>,
    omits_lifetimes: bool,
}

impl ReportedUsage {
    pub fn read(json: &serde_json::Value) -> Result<ReportedUsage, Error> {
        let (usage, api) = providers::read_usage(json)
            .map_err(|cause| Error::new(ErrorKind::Data, format!("cannot read the usage: {cause}")))?;
        Ok(ReportedUsage { usage, api, omits_lifetimes: providers::omits_lifetimes(json) })
    }
}

impl Ledger {
    pub fn open(settings: &Settings) -> Result<Ledger, Error> {
        let trace_url = settings.trace_url.as_deref().map(TraceUrl::new).transpose();
        let trace_url = trace_url.map_err(|cause| Error::new(ErrorKind::Setup, cause))?;
        let store = match &settings.file {
            Some(path) => open_file(path, settings.retention)?,
            None => Box::new(memory::Memory::new(settings.retention)),
        };
        Ok(Ledger { store: Mutex::new(store), keeps_text: settings.keeps_text, trace_url })
    }

    pub fn record(&self, request: Request, used: ReportedUsage, now: u64) -> Result<Entry, Error> {
        self.in_transaction(|store| enter(store, request, used, now))
    }

    /// Keeps a request until its usage comes, in the place of any other of that id.
    #[cfg(feature = "cli")]
    pub fn store_pending(&self, id: &str, request: Request) -> Result<(), Error> {
        self.in_transaction(|store| store.store_pending(id, request))
    }

    /// Records the request that is held under `id`, which is then held no more.
    #[cfg(feature = "cli")]
    pub fn record_usage(&self, id: &str, used: ReportedUsage, now: u64) -> Result<Entry, Error> {
        self.in_transaction(|store| {
            let request = store.take(id)?.ok_or_else(|| {
                let which = if id.is_empty() {
                    "without an id".to_owned()
                } else {
                    crate::runtime::suggest::quoted(id)
                };
                Error::new(ErrorKind::NotFound, format!("no request {which} is waiting for its usage"))
            })?;
            enter(store, request, used, now)
        })
    }

    pub fn report(&self, query: &Query) -> Result<Report, Error> {
        let read = self.store.lock().entries();
        Ok(Report::new(read()?, query, self.trace_url.as_ref()))
    }

    fn in_transaction<T>(&self, work: impl FnOnce(&mut dyn Store) -> Result<T, Error>) -> Result<T, Error> {
        let mut store = self.store.lock();
        store.begin()?;
        let done = work(&mut **store);
        store.end(done.is_ok())?;
        done
    }
}

fn enter(store: &mut dyn Store, request: Request, used: ReportedUsage, now: u64) -> Result<Entry, Error> {
    let mut this = RecordedRequest::new(request, used, now);
    let earlier = store::candidates(store, &this)?;
    // An assembly that is recorded again was sent again, and later than it was made.
    if earlier.iter().any(|past| past.request.stamp == this.request.stamp && past.end() == this.end()) {
        this.sent = now;
    }
    let entry = this.entry(verdict::judge(&this, &earlier));
    store.add(&entry, this)?;
    Ok(entry)
}

#[cfg(feature = "sqlite")]
fn open_file(path: &Path, retention: Retention) -> Result<Box<dyn Store>, Error> {
    Ok(Box::new(file::File::open(path, retention)?))
}

#[cfg(not(feature = "sqlite"))]
fn open_file(_: &Path, _: Retention) -> Result<Box<dyn Store>, Error> {
    Err(Error::new(ErrorKind::Setup, "a ledger in a file needs a build with the `sqlite` feature"))
}

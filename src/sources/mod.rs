//! Gets the values that a prompt needs: from the cache, a driver or the host's function.
//!
//! `resolver` holds one request's values. `settle` works out one source, `fan_out` its items and `fetch` their
//! arguments. `run_cache` has what the run has seen of a fetch. Otherwise `drivers` render its question, `keys` hash
//! that, `cache_policy` decides whether it is served or fetched, and `single_flight` shares a fetch among all who
//! wait for it. `ready` is a short cut for values that are at hand.

mod blocking;
mod cache;
mod cache_policy;
mod drivers;
mod environment;
mod fan_out;
mod fetch;
mod invalidation;
mod keys;
mod lineage;
mod ready;
mod resolver;
mod run_cache;
mod secrets;
mod settle;
mod single_flight;
mod timing;
mod unattended;
mod value_pool;
mod values;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::future::BoxFuture;
use serde_json::Value as Json;

pub(crate) use blocking::BlockingCalls;
pub(crate) use cache::Cache;
pub(crate) use environment::Environment;
pub(crate) use lineage::Lineage;
pub(crate) use resolver::Resolver;
pub(crate) use run_cache::RunCache;
pub(crate) use secrets::Secrets;
pub(crate) use timing::Times;
use timing::Timing;
#[cfg(feature = "server")]
pub(crate) use value_pool::ValuePool;
pub(crate) use values::Values;

use crate::error::{BoxError, Error, ErrorKind};
use crate::lock::lock;
use crate::template::tape::Tape;
use crate::template::{Conformed, Value, to_json};

pub(crate) type Hash = blake3::Hash;
pub(crate) type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;
pub(crate) type HostFunction = Arc<dyn Fn(Json) -> BoxFuture<'static, Result<Tape, BoxError>> + Send + Sync>;

/// Assembles the prompt of an `ask` source: takes the source's name and the values to give its prompt.
pub(crate) type Ask =
    Arc<dyn Fn(String, Given) -> BoxFuture<'static, Result<ModelCall, Error>> + Send + Sync>;

/// A fetch's arguments by name: the declared ones, then its item and whatever else it is given.
type Arguments = Vec<(String, Arc<Datum>)>;

/// Inputs, and the sources whose values the caller gave.
pub(crate) type Given = foldhash::HashMap<String, Arc<Datum>>;

/// An asked prompt that has been assembled, and not yet sent.
pub(crate) struct ModelCall {
    /// Of all that the model would be sent.
    pub hash: Hash,
    /// Inherited from the sources that the prompt read.
    pub lineage: Lineage,
    pub warnings: Vec<String>,
    pub send: Box<dyn Fn() -> BoxFuture<'static, Result<ModelAnswer, Error>> + Send + Sync>,
}

pub(crate) struct ModelAnswer {
    pub value: Json,
    pub warnings: Vec<String>,
}

/// What all the requests of an engine share.
pub(crate) struct Sources {
    pub cache: Cache,
    pub flights: single_flight::Flights,
    pub unattended_calls: unattended::UnattendedCalls,
    pub file_reads: BlockingCalls,
    pub functions: HashMap<String, HostFunction>,
    pub clock: Clock,
    pub environment: Environment,
    /// The folder that paths start from.
    pub root: PathBuf,
    pub allow_exec: bool,
    #[cfg(feature = "http")]
    pub http: crate::http::Client,
    #[cfg(feature = "http")]
    pub pauses: drivers::Pauses,
}

impl Sources {
    /// The engine's own time in milliseconds. A request's `now` never expires anything.
    pub fn millis(&self) -> u64 {
        (self.clock)()
            .duration_since(UNIX_EPOCH)
            .map_or(0, |since| since.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

/// A value that has been checked against its type.
#[derive(Debug)]
pub(crate) struct Datum {
    pub value: Value,
    weight: usize,
    hash: OnceLock<Hash>,
}

impl Datum {
    pub fn new(Conformed { value, weight }: Conformed) -> Arc<Datum> {
        Arc::new(Datum { value, weight, hash: OnceLock::new() })
    }

    /// A value made of others, whose weight is theirs to count.
    fn derived(value: Value) -> Arc<Datum> {
        Datum::new(Conformed { value, weight: 0 })
    }

    fn hash(&self) -> Result<Hash, Error> {
        if let Some(hash) = self.hash.get() {
            return Ok(*hash);
        }
        let json = to_json(&self.value).map_err(failure)?;
        Ok(*self.hash.get_or_init(|| blake3::hash(json.as_bytes())))
    }
}

fn failure(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Source, cause)
}

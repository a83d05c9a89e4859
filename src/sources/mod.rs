//! Gets the values that a prompt needs: from the cache, a driver or the host's function.
//!
//! `resolver` holds one request's values. `settle` works out one source, `fan_out` its items and `fetch` their
//! keys. `pins` has what the run has seen of a key. Otherwise `keeping` decides whether it is served or fetched,
//! `flights` shares a fetch among all who wait for it, and `drivers` do the work. `ready` is a short cut for
//! values that are at hand.

mod cache;
mod drivers;
mod environment;
mod fan_out;
mod fetch;
mod flights;
mod invalidation;
mod keeping;
mod keys;
mod lineage;
mod pins;
mod ready;
mod resolver;
mod settle;
mod timing;
mod values;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::future::BoxFuture;
use serde_json::Value as Json;

pub(crate) use cache::Cache;
pub(crate) use environment::Environment;
pub(crate) use lineage::Lineage;
pub(crate) use pins::Pins;
pub(crate) use resolver::Resolver;
pub(crate) use timing::Times;
use timing::Timing;
pub(crate) use values::Values;

use crate::error::{BoxError, Error, ErrorKind};
use crate::lock::lock;
use crate::template::tape::Tape;
use crate::template::{Conformed, Value, to_json};

pub(crate) type Hash = blake3::Hash;
pub(crate) type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;
pub(crate) type HostFunction = Arc<dyn Fn(Json) -> BoxFuture<'static, Result<Tape, BoxError>> + Send + Sync>;

/// Gets a model's answer for a source: takes the source's name and the values to give its prompt.
pub(crate) type Ask = Arc<dyn Fn(String, Given) -> BoxFuture<'static, Result<Asked, Error>> + Send + Sync>;

/// Inputs, and the sources whose values the caller gave.
pub(crate) type Given = foldhash::HashMap<String, Arc<Datum>>;

pub(crate) struct Asked {
    pub answer: Json,
    /// That of the sources which the prompt read.
    pub lineage: Lineage,
    pub warnings: Vec<String>,
}

/// What all the requests of an engine share.
pub(crate) struct Sources {
    pub cache: Cache,
    pub flights: flights::Flights,
    pub functions: HashMap<String, HostFunction>,
    pub clock: Clock,
    pub environment: Environment,
    /// The folder that paths start from.
    pub root: PathBuf,
    pub allow_exec: bool,
    #[cfg(feature = "http")]
    pub http: crate::http::Client,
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

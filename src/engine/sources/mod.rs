//! Gets the values that a prompt needs: from the cache, a driver or the host's function.
//!
//! `resolver` holds one request's values, and `fast_path` serves those that need no waiting. Otherwise
//! `resolve_source` resolves one source, `fan_out` its items and `fetch` their arguments. `run_cache` has the results
//! that the run has pinned. On a miss there, `drivers` render the query, `keys` hash it, `cache_policy` decides
//! whether to serve or to fetch, and `single_flight` shares a fetch among its callers.

mod blocking;
mod cache;
mod cache_policy;
mod drivers;
mod environment;
mod fan_out;
mod fast_path;
mod fetch;
mod invalidation;
mod keys;
mod lineage;
mod request_values;
mod resolve_source;
mod resolver;
mod run_cache;
mod secrets;
mod single_flight;
mod timing;
mod unattended;
mod value_pool;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::future::BoxFuture;
use serde_json::Value as Json;

pub(crate) use blocking::BlockingCalls;
pub(crate) use cache::SourceCache;
pub(crate) use environment::Environment;
pub(crate) use lineage::Lineage;
pub(crate) use request_values::RequestValues;
pub(crate) use resolver::Resolver;
pub(crate) use run_cache::RunCache;
pub(crate) use secrets::Secrets;
use timing::FetchTiming;
pub(crate) use timing::SourceTimes;
pub(crate) use value_pool::ValuePool;

use crate::runtime::assemble::KnownValue;
use crate::runtime::error::{BoxError, Error, ErrorKind};
use crate::runtime::template::tape::Tape;
use crate::runtime::template::{ValidatedValue, Value, to_json};

pub(crate) type Hash = blake3::Hash;
pub(crate) type Clock = Arc<dyn Fn() -> Result<SystemTime, BoxError> + Send + Sync>;

/// The run that a fetch is made for, which has the host's functions and models.
pub(crate) trait Requester: Send + Sync {
    /// Starts the host's function for `source`.
    fn call_function(
        &self,
        source: &str,
        args: Json,
    ) -> Result<BoxFuture<'static, Result<Tape, BoxError>>, Error>;

    /// Assembles the prompt that `source` asks, from the values `given`.
    fn prepare_ask(&self, source: String, given: GivenValues)
    -> BoxFuture<'static, Result<ModelCall, Error>>;
}

/// A fetch's arguments by name: the declared arguments, then its `each` item, then the values given to an `ask`.
type FetchArgs = Vec<(String, Arc<SharedValue>)>;

/// Inputs, and the sources whose values the caller gave.
pub(crate) type GivenValues = foldhash::HashMap<String, Arc<SharedValue>>;

/// The prompt of an `ask` source, assembled but not yet sent.
pub(crate) struct ModelCall {
    /// A hash of everything that the model would be sent.
    pub hash: Hash,
    /// The merged lineage of the sources that the prompt read.
    pub lineage: Lineage,
    pub warnings: Vec<String>,
    pub send: Box<dyn Fn() -> BoxFuture<'static, Result<ModelAnswer, Error>> + Send + Sync>,
}

pub(crate) struct ModelAnswer {
    pub value: Json,
    pub warnings: Vec<String>,
}

/// The cache, clients and settings that all of an engine's fetches share.
pub(crate) struct SourceContext {
    pub cache: SourceCache,
    pub flights: single_flight::SingleFlight,
    pub unattended_calls: unattended::UnattendedCalls,
    pub file_reads: BlockingCalls,
    pub clock: Clock,
    pub environment: Environment,
    /// The folder that paths start from.
    pub root: PathBuf,
    pub allow_exec: bool,
    #[cfg(feature = "http")]
    pub http: crate::engine::http::HttpClient,
    #[cfg(feature = "http")]
    pub pauses: drivers::RateLimitPauses,
    #[cfg(feature = "mcp")]
    pub servers: drivers::ServerPool,
}

impl SourceContext {
    /// The engine's own time. A request's `now` never expires anything.
    pub fn now(&self) -> Result<SystemTime, Error> {
        (self.clock)().map_err(|cause| Error::from_hook("clock", cause))
    }

    /// [`SourceContext::now`], in milliseconds since the Unix epoch.
    pub fn millis(&self) -> Result<u64, Error> {
        let since = self.now()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        Ok(since.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

/// A value that has been validated against its type, with its size in bytes and a lazily computed hash.
pub(crate) struct SharedValue {
    pub value: Value,
    weight: usize,
    hash: OnceLock<Hash>,
}

impl SharedValue {
    pub fn new(ValidatedValue { value, weight }: ValidatedValue) -> Arc<SharedValue> {
        Arc::new(SharedValue { value, weight, hash: OnceLock::new() })
    }

    /// Wraps a value computed from others. Its weight is zero, since they count the memory.
    fn derived(value: Value) -> Arc<SharedValue> {
        SharedValue::new(ValidatedValue { value, weight: 0 })
    }

    fn known(&self) -> KnownValue {
        KnownValue::Value(self.value.clone())
    }

    fn hash(&self) -> Result<Hash, Error> {
        if let Some(hash) = self.hash.get() {
            return Ok(*hash);
        }
        let json = to_json(&self.value).map_err(failure)?;
        Ok(*self.hash.get_or_init(|| blake3::hash(json.as_bytes())))
    }
}

impl From<ValidatedValue> for Arc<SharedValue> {
    fn from(validated: ValidatedValue) -> Arc<SharedValue> {
        SharedValue::new(validated)
    }
}

fn failure(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Source, cause)
}

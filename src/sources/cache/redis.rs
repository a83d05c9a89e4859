//! Entries and the journal in Redis or Valkey.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, InfoDict, RedisError, RedisResult, Script};
use serde::{Deserialize, Serialize};

use super::{Claim, Entry, Invalidation, Journal, weighed};
use crate::error::{Error, ErrorKind};
use crate::limits::JOURNAL_ENTRIES;
use crate::plan::{Type, Types};
use crate::runtime;
use crate::sources::{Datum, Hash, failure, lock};
use crate::template::{conform, to_json_value};

const TIMEOUT: Duration = Duration::from_secs(1);
/// How long assemblies leave a server alone once it has timed out, so that they do not each wait for it.
const PAUSE: Duration = Duration::from_secs(2);
/// Redis refuses an expiry that overflows its clock. This is a thousand years.
const LONGEST_EXPIRY_MILLIS: u64 = 1_000 * 365 * 86_400_000;
/// An entry that has outlived this many invalidations is written back, before the journal forgets them.
const RENEWAL_LAG: u64 = JOURNAL_ENTRIES as u64 / 20;

static RENEW: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("renew.lua")));
static JOURNAL: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("journal.lua")));

pub(super) struct Shared {
    client: Client,
    /// Names the layout of what is stored too, so that another one starts with an empty cache.
    prefix: String,
    link: tokio::sync::Mutex<Option<Link>>,
    paused: Mutex<Option<(Instant, Error)>>,
}

#[derive(Clone)]
struct Link {
    connection: MultiplexedConnection,
    /// Changes whenever the server restarts or is replaced.
    run_id: Arc<str>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    outcome: Result<serde_json::Value, String>,
    stored_at: u64,
    version: Option<Hash>,
    superseded_at: Option<u64>,
    claim: Arc<Claim>,
}

impl Stored {
    fn encode(&self) -> Result<Vec<u8>, Error> {
        serde_json::to_vec(self).map_err(|error| failure(error.to_string()))
    }

    fn decode(self, ty: &Type, types: &Types) -> Option<Entry> {
        let Stored { outcome, stored_at, version, superseded_at, claim } = self;
        let outcome = match outcome {
            Ok(json) => Ok(Datum::new(weighed(conform("", &json, ty, types).ok()?, ty, types))),
            Err(cause) => Err(failure(cause)),
        };
        Some(Entry { outcome, stored_at, version, superseded_at, claim })
    }
}

fn unreachable(error: &RedisError) -> Error {
    Error::new(ErrorKind::Cache, format!("the shared cache cannot be reached: {error}"))
}

impl Shared {
    pub fn new(url: &str, namespace: &str) -> Result<Shared, Error> {
        // The URL may hold a password, so it is never quoted.
        let bad_url = |_| Error::new(ErrorKind::Setup, "the cache's URL is not like `redis://host:6379/0`");
        let (client, prefix) = (Client::open(url).map_err(bad_url)?, format!("promptplan:1:{namespace}:"));
        Ok(Shared { client, prefix, link: tokio::sync::Mutex::new(None), paused: Mutex::new(None) })
    }

    fn check_pause(&self) -> Result<(), Error> {
        lock(&self.paused)
            .as_ref()
            .filter(|(since, _)| since.elapsed() < PAUSE)
            .map_or(Ok(()), |(_, why)| Err(why.clone()))
    }

    fn failed(&self, error: &RedisError) -> Error {
        tracing::warn!(%error, "the shared cache cannot be reached");
        if error.is_timeout() {
            *lock(&self.paused) = Some((Instant::now(), unreachable(error)));
        }
        unreachable(error)
    }

    async fn connect(&self) -> Result<Link, Error> {
        let client = self.client.clone();
        let open = async move {
            let config = AsyncConnectionConfig::new()
                .set_connection_timeout(Some(TIMEOUT))
                .set_response_timeout(Some(TIMEOUT));
            let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
            let info: InfoDict = redis::cmd("INFO").arg("server").query_async(&mut connection).await?;
            Ok((connection, info.get::<String>("run_id")))
        };
        let (connection, run_id) = runtime::on_own(open).await?.map_err(|error| self.failed(&error))?;
        let anonymous = "the shared cache gives no `run_id` in `INFO`, so its restarts could not be noticed";
        Ok(Link { connection, run_id: run_id.ok_or_else(|| Error::new(ErrorKind::Cache, anonymous))?.into() })
    }

    /// Runs a command, on a new connection if the old one has gone. Doing any of ours twice does no harm.
    async fn run<T, F>(&self, insist: bool, command: impl Fn(Link) -> F) -> Result<T, Error>
    where
        F: Future<Output = RedisResult<T>>,
    {
        loop {
            let mut current = self.link.lock().await;
            if !insist {
                self.check_pause()?;
            }
            let (link, is_new) = match current.clone() {
                Some(link) => (link, false),
                None => (current.insert(self.connect().await?).clone(), true),
            };
            drop(current);
            let run_id = link.run_id.clone();
            let error = match command(link).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            self.link.lock().await.take_if(|link| Arc::ptr_eq(&link.run_id, &run_id));
            if is_new || error.is_timeout() || !error.is_io_error() {
                return Err(self.failed(&error));
            }
        }
    }

    /// Publishes an invalidation, if there is one, and brings `journal` up to date.
    pub async fn exchange(&self, journal: &Journal, invalidation: Option<Invalidation>) -> Result<(), Error> {
        let entry =
            invalidation.as_ref().and_then(|given| serde_json::to_string(given).ok()).unwrap_or_default();
        let (key, entry) = (&format!("{}journal", self.prefix), &entry);
        let call = |mut link: Link| async move {
            let (new_epoch, (epoch, seen)) =
                (RandomState::new().hash_one(Instant::now()), journal.position());
            let mut call = JOURNAL.key(key);
            call.arg(&*link.run_id).arg(new_epoch).arg(epoch).arg(seen).arg(JOURNAL_ENTRIES).arg(entry);
            Ok((epoch, call.invoke_async::<(u64, u64, Vec<String>)>(&mut link.connection).await?))
        };
        loop {
            let (asked_in, (epoch, count, unseen)) = self.run(invalidation.is_some(), call).await?;
            let unseen: Result<_, _> = unseen.iter().map(|entry| serde_json::from_str(entry)).collect();
            // Without the entries, the journal voids every claim from before them.
            if journal.mirror(asked_in, (epoch, count), unseen.unwrap_or_default()) {
                return Ok(());
            }
        }
    }

    /// An entry that `journal` upholds. One that cannot be read counts as absent, and the next fetch replaces it.
    pub async fn get(
        &self,
        key: &Hash,
        ty: &Type,
        types: &Types,
        journal: &Journal,
    ) -> Result<Option<Entry>, Error> {
        let key = &format!("{}{key}", self.prefix);
        let call = |mut link: Link| async move {
            redis::cmd("GET").arg(key).query_async(&mut link.connection).await
        };
        let Some::<Vec<u8>>(bytes) = self.run(false, call).await? else { return Ok(None) };
        let Ok::<Stored, _>(stored) = serde_json::from_slice(&bytes) else { return Ok(None) };
        let outlived = stored.claim.outlived();
        if !journal.upholds(&stored.claim) {
            return Ok(None);
        }
        if stored.claim.outlived() - outlived >= RENEWAL_LAG {
            let mut renew = RENEW.key(key);
            let renew = &*renew.arg(bytes).arg(stored.encode()?);
            let call = |mut link: Link| async move { renew.invoke_async::<()>(&mut link.connection).await };
            self.run(false, call).await?;
        }
        Ok(stored.decode(ty, types))
    }

    pub async fn put(&self, key: &Hash, entry: &Entry, millis: u64) -> Result<(), Error> {
        let Entry { outcome, stored_at, version, superseded_at, claim } = entry.clone();
        let outcome = match outcome {
            Ok(datum) => Ok(to_json_value(&datum.value).map_err(failure)?),
            Err(error) => Err(error.to_string()),
        };
        let stored = Stored { outcome, stored_at, version, superseded_at, claim };
        let mut set = redis::cmd("SET");
        set.arg(format!("{}{key}", self.prefix)).arg(stored.encode()?);
        if millis < LONGEST_EXPIRY_MILLIS {
            set.arg("PX").arg(millis.max(1));
        }
        let set = &set;
        self.run(false, |mut link: Link| async move { set.query_async(&mut link.connection).await }).await
    }
}

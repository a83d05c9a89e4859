//! Keeps entries and the journal in Redis or Valkey. Each command touches one key, so a cluster works too.

mod connection;

use std::sync::{Arc, LazyLock};

use redis::Script;
use serde::Serialize;

use super::{CacheEntry, Invalidation, Journal, JournalPosition};
use crate::engine::limits::JOURNAL_ENTRIES;
use crate::engine::sources::{Hash, SharedValue, failure};
use crate::plan::{Type, Types};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::template::{to_json_value, validate_input};
use connection::{Connection, Connector};

/// Redis refuses an expiry that overflows its clock. This is a thousand years.
const LONGEST_EXPIRY_MILLIS: u64 = 1_000 * 365 * 86_400_000;
/// An entry that has outlived this many invalidations is written back, before the journal drops them and so voids it.
const RENEWAL_LAG: u64 = JOURNAL_ENTRIES as u64 / 20;

static RENEW: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("renew.lua")));
static JOURNAL: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("journal.lua")));

pub(super) struct RedisStore {
    connector: Arc<Connector>,
    /// The prefix of every key. It includes a format version, so that a new format starts with an empty cache.
    prefix: String,
}

type StoredEntry = CacheEntry<serde_json::Value, String>;

impl<T, E> CacheEntry<T, E> {
    fn with_outcome<U, F>(&self, outcome: Result<U, F>) -> CacheEntry<U, F> {
        let CacheEntry { stored_at, server_ttl, version, superseded_at, .. } = *self;
        let omissions = self.omissions.clone();
        CacheEntry {
            outcome,
            omissions,
            stored_at,
            server_ttl,
            version,
            superseded_at,
            token: self.token.clone(),
        }
    }
}

fn encode(stored: &impl Serialize) -> Result<String, Error> {
    serde_json::to_string(stored).map_err(|error| failure(error.to_string()))
}

impl RedisStore {
    pub fn new(url: &str, namespace: &str) -> Result<RedisStore, Error> {
        if namespace.trim().is_empty() {
            let message = "a shared cache needs a cache namespace: a name that only the replicas of this deployment use, such as `shop-production`";
            return Err(Error::new(ErrorKind::Setup, message));
        }
        Ok(RedisStore { connector: Connector::new(url)?, prefix: format!("promptplan:2:{namespace}:") })
    }

    /// Publishes an invalidation, if there is one, and brings `journal` up to date.
    pub async fn sync_journal(
        &self,
        journal: &Journal,
        invalidation: Option<Invalidation>,
    ) -> Result<(), Error> {
        let entry = &invalidation.as_ref().map(encode).transpose()?.unwrap_or_default();
        let key = &format!("{}journal", self.prefix);
        let call = |mut connection: Connection| async move {
            let JournalPosition { epoch, count: seen } = journal.position();
            let new_epoch = fastrand::u64(..) ^ u64::from(std::process::id());
            let mut call = JOURNAL.key(key);
            call.arg(new_epoch).arg(epoch).arg(seen).arg(JOURNAL_ENTRIES).arg(entry);
            Ok((epoch, call.invoke_async::<(u64, u64, Vec<String>)>(&mut connection).await?))
        };
        loop {
            let (asked_in, (epoch, count, unseen)) = match invalidation {
                Some(_) => self.connector.force_run(key, call).await?,
                None => self.connector.run(key, call).await?,
            };
            let unseen: Result<_, _> = unseen.iter().map(|entry| serde_json::from_str(entry)).collect();
            // Unreadable entries leave a gap, and the journal then treats every earlier token as invalid.
            if journal.merge_shared(asked_in, (epoch, count), unseen.unwrap_or_default()) {
                return Ok(());
            }
        }
    }

    /// The entry under `key`, if its token is valid. An unreadable entry is a miss, and the next fetch replaces it.
    pub async fn get(
        &self,
        key: &Hash,
        ty: &Type,
        types: &Types,
        journal: &Journal,
    ) -> Result<Option<CacheEntry>, Error> {
        let key = &format!("{}{key}", self.prefix);
        let call = |mut connection: Connection| async move {
            redis::cmd("GET").arg(key).query_async(&mut connection).await
        };
        let Some::<Vec<u8>>(bytes) = self.connector.run(key, call).await? else { return Ok(None) };
        let Ok::<StoredEntry, _>(stored) = serde_json::from_slice(&bytes) else { return Ok(None) };
        let outlived = stored.token.outlived();
        if !journal.is_valid(&stored.token) {
            return Ok(None);
        }
        if stored.token.outlived() - outlived >= RENEWAL_LAG {
            let mut renew = RENEW.key(key);
            let renew = &*renew.arg(bytes).arg(encode(&stored)?);
            let call =
                |mut connection: Connection| async move { renew.invoke_async::<()>(&mut connection).await };
            self.connector.run(key, call).await?;
        }
        let outcome = match &stored.outcome {
            Ok(json) => validate_input("", json, ty, types).ok().map(SharedValue::new).map(Ok),
            Err(cause) => Some(Err(failure(cause))),
        };
        Ok(outcome.map(|outcome| stored.with_outcome(outcome)))
    }

    pub async fn put(&self, key: &Hash, entry: &CacheEntry, millis: u64) -> Result<(), Error> {
        let outcome = match &entry.outcome {
            Ok(shared) => Ok(to_json_value(&shared.value).map_err(failure)?),
            Err(error) => Err(error.to_string()),
        };
        let mut set = redis::cmd("SET");
        let key = format!("{}{key}", self.prefix);
        set.arg(&key).arg(encode(&entry.with_outcome(outcome))?);
        if millis < LONGEST_EXPIRY_MILLIS {
            set.arg("PX").arg(millis.max(1));
        }
        let set = &set;
        let call = |mut connection: Connection| async move { set.query_async(&mut connection).await };
        self.connector.run(&key, call).await
    }
}

//! Entries and the journal in Redis or Valkey. Each command touches one key, so a cluster serves as one server does.

mod connection;

use std::sync::{Arc, LazyLock};

use redis::Script;
use serde::{Deserialize, Serialize};

use super::{Entry, Invalidation, InvalidationToken, Journal, Position};
use crate::engine::limits::JOURNAL_ENTRIES;
use crate::engine::sources::{Hash, SharedValue, failure};
use crate::plan::{Type, Types};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::template::{to_json_value, validate_input};
use connection::{Connection, Connector};

/// Redis refuses an expiry that overflows its clock. This is a thousand years.
const LONGEST_EXPIRY_MILLIS: u64 = 1_000 * 365 * 86_400_000;
/// An entry that has outlived this many invalidations is written back, before the journal forgets them.
const RENEWAL_LAG: u64 = JOURNAL_ENTRIES as u64 / 20;

static RENEW: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("renew.lua")));
static JOURNAL: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("journal.lua")));

pub(super) struct Shared {
    connector: Arc<Connector>,
    /// Names the layout of what is stored too, so that another one starts with an empty cache.
    prefix: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    outcome: Result<serde_json::Value, String>,
    stored_at: u64,
    version: Option<Hash>,
    superseded_at: Option<u64>,
    claim: Arc<InvalidationToken>,
}

impl Stored {
    fn encode(&self) -> Result<Vec<u8>, Error> {
        serde_json::to_vec(self).map_err(|error| failure(error.to_string()))
    }

    fn decode(self, ty: &Type, types: &Types) -> Option<Entry> {
        let Stored { outcome, stored_at, version, superseded_at, claim } = self;
        let outcome = match outcome {
            Ok(json) => Ok(SharedValue::new(validate_input("", &json, ty, types).ok()?)),
            Err(cause) => Err(failure(cause)),
        };
        Some(Entry { outcome, stored_at, version, superseded_at, claim })
    }
}

impl Shared {
    pub fn new(url: &str, namespace: &str) -> Result<Shared, Error> {
        if namespace.trim().is_empty() {
            let message = "a shared cache needs a cache namespace: a name that only the replicas of this deployment use, such as `shop-production`";
            return Err(Error::new(ErrorKind::Setup, message));
        }
        Ok(Shared { connector: Connector::new(url)?, prefix: format!("promptplan:2:{namespace}:") })
    }

    /// Publishes an invalidation, if there is one, and brings `journal` up to date.
    pub async fn exchange(&self, journal: &Journal, invalidation: Option<Invalidation>) -> Result<(), Error> {
        let entry =
            invalidation.as_ref().and_then(|given| serde_json::to_string(given).ok()).unwrap_or_default();
        let (key, entry) = (&format!("{}journal", self.prefix), &entry);
        let call = |mut connection: Connection| async move {
            let Position { epoch, count: seen } = journal.position();
            let new_epoch = fastrand::u64(..) ^ u64::from(std::process::id());
            let mut call = JOURNAL.key(key);
            call.arg(new_epoch).arg(epoch).arg(seen).arg(JOURNAL_ENTRIES).arg(entry);
            Ok((epoch, call.invoke_async::<(u64, u64, Vec<String>)>(&mut connection).await?))
        };
        loop {
            let (asked_in, (epoch, count, unseen)) = match invalidation {
                Some(_) => self.connector.insist(key, call).await?,
                None => self.connector.run(key, call).await?,
            };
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
        let call = |mut connection: Connection| async move {
            redis::cmd("GET").arg(key).query_async(&mut connection).await
        };
        let Some::<Vec<u8>>(bytes) = self.connector.run(key, call).await? else { return Ok(None) };
        let Ok::<Stored, _>(stored) = serde_json::from_slice(&bytes) else { return Ok(None) };
        let outlived = stored.claim.outlived();
        if !journal.is_valid(&stored.claim) {
            return Ok(None);
        }
        if stored.claim.outlived() - outlived >= RENEWAL_LAG {
            let mut renew = RENEW.key(key);
            let renew = &*renew.arg(bytes).arg(stored.encode()?);
            let call =
                |mut connection: Connection| async move { renew.invoke_async::<()>(&mut connection).await };
            self.connector.run(key, call).await?;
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
        let key = format!("{}{key}", self.prefix);
        set.arg(&key).arg(stored.encode()?);
        if millis < LONGEST_EXPIRY_MILLIS {
            set.arg("PX").arg(millis.max(1));
        }
        let set = &set;
        self.connector
            .run(&key, |mut connection: Connection| async move { set.query_async(&mut connection).await })
            .await
    }
}

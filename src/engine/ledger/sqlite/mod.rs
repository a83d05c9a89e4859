//! A ledger in SQLite, which several processes may share. Each request is one transaction.

mod open;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OptionalExtension, Params};
use serde::de::DeserializeOwned;

use super::entry::Entry;
use super::request::{RecordedRequest, RequestSnapshot};
use super::shape::Digest;
use super::store::{DeferredRead, LedgerStore, Retention, index_keys};
use crate::disk;
use crate::engine::limits::LEDGER_SHAPE_BYTES;
use crate::runtime::error::{Error, ErrorKind};

const DAMAGED: &str = "it is damaged; move it away to start a new one";

pub(super) struct SqliteLedger {
    connection: Connection,
    path: PathBuf,
    shown_path: String,
}

/// A cause, worded to complete a sentence about the file.
struct FileError(String);

impl From<serde_json::Error> for FileError {
    fn from(_: serde_json::Error) -> FileError {
        FileError(DAMAGED.into())
    }
}

impl From<rusqlite::Error> for FileError {
    fn from(error: rusqlite::Error) -> FileError {
        FileError(match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => "another process keeps it locked".into(),
            // All our statements are sound, so a plain error is a missing table, or a value of the wrong type.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
                DAMAGED.into()
            }
            Some(_) => crate::runtime::wording::one_line(&error.to_string()),
        })
    }
}

fn unusable(shown_path: &str, FileError(cause): FileError) -> Error {
    Error::new(ErrorKind::Ledger, format!("cannot use the ledger `{shown_path}`: {cause}"))
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl SqliteLedger {
    pub fn open(path: &Path, retention: Retention) -> Result<SqliteLedger, Error> {
        let shown_path = disk::display_path(path);
        let path = std::path::absolute(path)
            .map_err(|error| unusable(&shown_path, FileError(disk::describe_error(&error))))?;
        let connection = open::open(&path).map_err(|error| unusable(&shown_path, error))?;
        let file = SqliteLedger { connection, path, shown_path };
        file.with(|file| {
            // Fails if a table is missing.
            file.connection.prepare("SELECT entry, shape, key, request FROM entries, shapes, keys, held")?;
            file.retention()?;
            open::use_write_ahead_log(&file.connection)?;
            if retention.requests.is_some() || retention.age.is_some() {
                let given =
                    (retention.requests.map(signed), retention.age.map(|_| signed(retention.millis())));
                let sql =
                    "UPDATE retention SET requests = coalesce(?, requests), millis = coalesce(?, millis)";
                file.execute(sql, given)?;
            }
            Ok(())
        })?;
        Ok(file)
    }

    fn with<T>(&self, work: impl FnOnce(&SqliteLedger) -> Result<T, FileError>) -> Result<T, Error> {
        work(self).map_err(|error| unusable(&self.shown_path, error))
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<(), FileError> {
        Ok(self.connection.prepare(sql)?.execute(params).map(drop)?)
    }

    fn query_json<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Option<T>, FileError> {
        let text: Option<String> = self.connection.query_row(sql, params, |row| row.get(0)).optional()?;
        Ok(text.map(|text| serde_json::from_str(&text)).transpose()?)
    }

    fn retention(&self) -> Result<Retention, FileError> {
        let (requests, millis): (Option<i64>, Option<i64>) =
            self.connection.query_row("SELECT requests, millis FROM retention", [], |row| row.try_into())?;
        let age = millis.map(|millis| Duration::from_millis(millis.unsigned_abs()));
        Ok(Retention { requests: requests.map(i64::unsigned_abs), age })
    }

    fn prune(&self, newest: i64, now: u64) -> Result<(), FileError> {
        let retention = self.retention()?;
        let oldest = signed(now.saturating_sub(retention.millis()));
        let last_surplus = newest.saturating_sub(signed(retention.requests()));
        self.execute("DELETE FROM entries WHERE number <= ?", [last_surplus])?;
        self.execute("DELETE FROM entries WHERE recorded < ?", [oldest])?;
        self.execute("DELETE FROM held WHERE at < ?", [oldest])?;
        let sql = "DELETE FROM shapes WHERE number < (SELECT coalesce(min(number), ? + 1) FROM entries)";
        self.execute(sql, [newest])?;
        self.keep_newest_bytes("shapes")?;
        let sql = "DELETE FROM keys WHERE number < (SELECT coalesce(min(number), ? + 1) FROM shapes)";
        self.execute(sql, [newest])
    }

    fn keep_newest_bytes(&self, table: &str) -> Result<(), FileError> {
        let sql = format!("DELETE FROM {table} WHERE total < (SELECT max(total) FROM {table}) - ?");
        self.execute(&sql, [signed(LEDGER_SHAPE_BYTES as u64)])
    }
}

impl LedgerStore for SqliteLedger {
    fn begin(&mut self) -> Result<(), Error> {
        self.with(|file| file.execute("BEGIN IMMEDIATE", []))?;
        // A newer promptplan may have changed the file since we opened it.
        self.with(|file| open::is_empty(&file.connection).map(drop)).inspect_err(|_| drop(self.end(false)))
    }

    fn end(&mut self, commit: bool) -> Result<(), Error> {
        let save = |file: &SqliteLedger| {
            file.execute("COMMIT", []).and_then(|()| open::checkpoint(&file.connection))
        };
        let done = if commit { self.with(save) } else { Ok(()) };
        if !self.connection.is_autocommit() {
            let _ = self.execute("ROLLBACK", []);
        }
        done
    }

    fn find(&self, key: Digest) -> Result<Option<i64>, Error> {
        let sql = "SELECT number FROM keys WHERE key = ?";
        self.with(|file| {
            Ok(file.connection.query_row(sql, [key.cast_signed()], |row| row.get(0)).optional()?)
        })
    }

    fn get(&self, number: i64) -> Result<Option<Arc<RecordedRequest>>, Error> {
        self.with(|file| file.query_json("SELECT shape FROM shapes WHERE number = ?", [number]))
    }

    fn add(&mut self, entry: &Entry, request: RecordedRequest) -> Result<(), Error> {
        self.with(|file| {
            let entry = serde_json::to_string(entry)?;
            let shape = serde_json::to_string(&request)?;
            file.execute(
                "INSERT INTO entries (recorded, entry) VALUES (?, ?)",
                (signed(request.recorded), entry),
            )?;
            let number = file.connection.last_insert_rowid();
            let sql =
                "INSERT INTO shapes SELECT ?1, coalesce(max(total), 0) + octet_length(?2), ?2 FROM shapes";
            file.execute(sql, (number, shape))?;
            let mut insert_key = file.connection.prepare("INSERT OR REPLACE INTO keys VALUES (?, ?)")?;
            for key in index_keys(&request) {
                insert_key.execute([key.cast_signed(), number])?;
            }
            file.prune(number, request.recorded)
        })
    }

    /// Reads on a connection of its own.
    fn entries(&self) -> DeferredRead {
        let path = self.path.clone();
        let shown_path = self.shown_path.clone();
        let read = move || {
            let connection = open::connect(&path)?;
            let mut select = connection.prepare("SELECT entry FROM entries ORDER BY number")?;
            let texts = select.query_map([], |row| row.get::<_, String>(0))?;
            texts.map(|text| Ok(serde_json::from_str(&text?)?)).collect::<Result<_, FileError>>()
        };
        Box::new(move || read().map_err(|error| unusable(&shown_path, error)))
    }

    fn store_pending(&mut self, id: &str, request: RequestSnapshot) -> Result<(), Error> {
        self.with(|file| {
            let sql = "INSERT OR REPLACE INTO held SELECT ?1, ?2, coalesce(max(total), 0) + octet_length(?3), ?3 FROM held";
            file.execute(sql, (id, signed(request.stamp.at), serde_json::to_string(&request)?))?;
            file.keep_newest_bytes("held")
        })
    }

    fn take_pending(&mut self, id: &str) -> Result<Option<RequestSnapshot>, Error> {
        self.with(|file| file.query_json("DELETE FROM held WHERE id = ? RETURNING request", [id]))
    }
}

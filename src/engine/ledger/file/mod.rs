//! A ledger in SQLite, which several processes may share. Each request is one transaction.

mod open;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OptionalExtension, Params};
use serde::de::DeserializeOwned;

use super::entry::Entry;
use super::request::RecordedRequest;
use super::shape::Digest;
use super::store::{Reading, Retention, Store, keys};
use crate::disk;
use crate::engine::limits::LEDGER_SHAPE_BYTES;
use crate::runtime::error::{Error, ErrorKind};

const DAMAGED: &str = "it is damaged; move it away to start a new one";

pub(super) struct File {
    connection: Connection,
    path: PathBuf,
    shown: String,
}

/// Completes a sentence about the file.
struct FileError(String);

impl From<&str> for FileError {
    fn from(cause: &str) -> FileError {
        FileError(cause.to_owned())
    }
}

impl From<String> for FileError {
    fn from(cause: String) -> FileError {
        FileError(cause)
    }
}

impl From<serde_json::Error> for FileError {
    fn from(_: serde_json::Error) -> FileError {
        DAMAGED.into()
    }
}

impl From<rusqlite::Error> for FileError {
    fn from(error: rusqlite::Error) -> FileError {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => "another process keeps it locked".into(),
            // All our statements are sound, so a plain error is a missing table, or a value of the wrong type.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
                DAMAGED.into()
            }
            Some(_) => crate::runtime::suggest::one_line(&error.to_string()).into(),
        }
    }
}

fn unusable(shown: &str, FileError(cause): FileError) -> Error {
    Error::new(ErrorKind::Ledger, format!("cannot use the ledger `{shown}`: {cause}"))
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl File {
    pub fn open(path: &Path, retention: Retention) -> Result<File, Error> {
        let shown = disk::shown(path);
        let path = std::path::absolute(path).map_err(|error| unusable(&shown, disk::cause(&error).into()))?;
        let connection = open::open(&path).map_err(|fault| unusable(&shown, fault))?;
        let file = File { connection, path, shown };
        file.with(|file| {
            file.connection.prepare("SELECT entry, shape, key, request FROM entries, shapes, keys, held")?;
            file.retention()?;
            open::use_write_ahead_log(&file.connection)?;
            if retention.requests.is_some() || retention.age.is_some() {
                let given =
                    (retention.requests.map(signed), retention.age.map(|_| signed(retention.millis())));
                let sql =
                    "UPDATE retention SET requests = coalesce(?, requests), millis = coalesce(?, millis)";
                file.run(sql, given)?;
            }
            Ok(())
        })?;
        Ok(file)
    }

    fn with<T>(&self, work: impl FnOnce(&File) -> Result<T, FileError>) -> Result<T, Error> {
        work(self).map_err(|fault| unusable(&self.shown, fault))
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<(), FileError> {
        Ok(self.connection.prepare(sql)?.execute(params).map(drop)?)
    }

    fn json<T: DeserializeOwned>(&self, sql: &str, params: impl Params) -> Result<Option<T>, FileError> {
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
        self.run(
            "DELETE FROM entries WHERE number <= ?",
            [newest.saturating_sub(signed(retention.requests()))],
        )?;
        self.run("DELETE FROM entries WHERE recorded < ?", [oldest])?;
        self.run("DELETE FROM held WHERE at < ?", [oldest])?;
        self.run(
            "DELETE FROM shapes WHERE number < (SELECT coalesce(min(number), ? + 1) FROM entries)",
            [newest],
        )?;
        self.keep_newest_bytes("shapes")?;
        self.run(
            "DELETE FROM keys WHERE number < (SELECT coalesce(min(number), ? + 1) FROM shapes)",
            [newest],
        )
    }

    fn keep_newest_bytes(&self, table: &str) -> Result<(), FileError> {
        let sql = format!("DELETE FROM {table} WHERE total < (SELECT max(total) FROM {table}) - ?");
        self.run(&sql, [signed(LEDGER_SHAPE_BYTES as u64)])
    }
}

impl Store for File {
    fn begin(&mut self) -> Result<(), Error> {
        self.with(|file| file.run("BEGIN IMMEDIATE", []))?;
        // A newer promptplan may have changed the file since we opened it.
        self.with(|file| open::is_empty(&file.connection).map(drop)).inspect_err(|_| drop(self.end(false)))
    }

    fn end(&mut self, commit: bool) -> Result<(), Error> {
        let save = |file: &File| file.run("COMMIT", []).and_then(|()| open::checkpoint(&file.connection));
        let done = if commit { self.with(save) } else { Ok(()) };
        if !self.connection.is_autocommit() {
            let _ = self.run("ROLLBACK", []);
        }
        done
    }

    fn find(&self, key: Digest) -> Result<Option<i64>, Error> {
        let sql = "SELECT number FROM keys WHERE key = ?";
        self.with(|file| {
            Ok(file.connection.query_row(sql, [key.cast_signed()], |row| row.get(0)).optional()?)
        })
    }

    fn past(&self, number: i64) -> Result<Option<Arc<RecordedRequest>>, Error> {
        self.with(|file| file.json("SELECT shape FROM shapes WHERE number = ?", [number]))
    }

    fn add(&mut self, entry: &Entry, past: RecordedRequest) -> Result<(), Error> {
        self.with(|file| {
            let (entry, shape) = (serde_json::to_string(entry)?, serde_json::to_string(&past)?);
            file.run("INSERT INTO entries (recorded, entry) VALUES (?, ?)", (signed(past.recorded), entry))?;
            let number = file.connection.last_insert_rowid();
            let sql =
                "INSERT INTO shapes SELECT ?1, coalesce(max(total), 0) + octet_length(?2), ?2 FROM shapes";
            file.run(sql, (number, shape))?;
            let mut file_under = file.connection.prepare("INSERT OR REPLACE INTO keys VALUES (?, ?)")?;
            for key in keys(&past) {
                file_under.execute([key.cast_signed(), number])?;
            }
            file.prune(number, past.recorded)
        })
    }

    /// Reads on a connection of its own.
    fn entries(&self) -> Reading {
        let (path, shown) = (self.path.clone(), self.shown.clone());
        let read = move || {
            let connection = open::connect(&path)?;
            let mut select = connection.prepare("SELECT entry FROM entries ORDER BY number")?;
            let texts = select.query_map([], |row| row.get::<_, String>(0))?;
            texts.map(|text| Ok(serde_json::from_str(&text?)?)).collect::<Result<_, FileError>>()
        };
        Box::new(move || read().map_err(|fault| unusable(&shown, fault)))
    }

    #[cfg(feature = "cli")]
    fn store_pending(&mut self, id: &str, request: super::Request) -> Result<(), Error> {
        self.with(|file| {
            let sql = "INSERT OR REPLACE INTO held SELECT ?1, ?2, coalesce(max(total), 0) + octet_length(?3), ?3 FROM held";
            file.run(sql, (id, signed(request.stamp.at), serde_json::to_string(&request)?))?;
            file.keep_newest_bytes("held")
        })
    }

    #[cfg(feature = "cli")]
    fn take(&mut self, id: &str) -> Result<Option<super::Request>, Error> {
        self.with(|file| file.json("DELETE FROM held WHERE id = ? RETURNING request", [id]))
    }
}

//! Opens a ledger's file, or makes it. Nothing is written to a file before it is known to be ours and whole.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::FileError;
use crate::disk;

/// `PPLG`, in the header where SQLite lets a program name its files.
const APPLICATION_ID: i32 = 0x5050_4c47;
const VERSION: i32 = 1;
/// The busy timeout: the time to wait for another process to finish its write.
const PATIENCE: Duration = Duration::from_secs(30);
const SMALLEST_DATABASE: u64 = 512;
const FOREIGN: &str = "it is not a promptplan ledger";

/// `path` is absolute, so SQLite cannot take it for a URI or for `:memory:`.
pub(super) fn open(path: &Path) -> Result<Connection, FileError> {
    match std::fs::metadata(path) {
        Ok(found) if found.is_dir() => return Err(FileError("it is a folder".into())),
        // SQLite would take a file of one byte for an empty one.
        Ok(found) if !found.is_file() || (1..SMALLEST_DATABASE).contains(&found.len()) => {
            return Err(FileError(FOREIGN.into()));
        }
        Ok(_) => check_identity_read_only(path)?,
        Err(_) => create(path).map_err(|error| FileError(disk::describe_error(&error)))?,
    }
    let mut connection = connect(path)?;
    // The rows that retention deletes may hold a prompt's text.
    connection.pragma_update(None, "secure_delete", true)?;
    if is_empty(&*connection.transaction()?)? {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if is_empty(&transaction)? {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", VERSION)?;
        }
        transaction.commit()?;
    }
    match connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))?.as_str() {
        "ok" => Ok(connection),
        _ => Err(FileError(super::DAMAGED.into())),
    }
}

/// Switches to a write-ahead log, under which no reader of the file holds up a writer.
pub(super) fn use_write_ahead_log(connection: &Connection) -> Result<(), FileError> {
    let started = Instant::now();
    loop {
        let Err(error) = connection.pragma_update(None, "journal_mode", "wal") else { return Ok(()) };
        match error.sqlite_error_code() {
            // A file that cannot be written can still be reported on.
            Some(ErrorCode::ReadOnly) => return Ok(()),
            // SQLite does not wait when two processes switch at once.
            Some(ErrorCode::DatabaseBusy) if started.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_millis(5))
            }
            _ => return Err(error.into()),
        }
    }
}

/// Moves the log into the file and empties it, so that the file is whole by itself and dropped text is gone.
/// If a reader is in the way, the next write does that.
pub(super) fn checkpoint(connection: &Connection) -> Result<(), FileError> {
    connection.busy_timeout(Duration::ZERO)?;
    let done = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
    connection.busy_timeout(PATIENCE)?;
    match done {
        Err(error) if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) => Err(error.into()),
        _ => Ok(()),
    }
}

/// Connects to a file that is known to be a ledger, or empty.
pub(super) fn connect(path: &Path) -> Result<Connection, FileError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(PATIENCE)?;
    Ok(connection)
}

fn create(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    match disk::create_private(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Checks whose file this is, without changing it.
///
/// An ordinary connection would replay another program's journal into its file. Reading the header ourselves is
/// no better: closing a file drops the locks that this process holds on it.
fn check_identity_read_only(path: &Path) -> Result<(), FileError> {
    let escaped: String =
        path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let header = Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags);
    match header.and_then(|connection| identity(&connection)) {
        // All that another program has written may still be in its write-ahead log.
        Ok(FileIdentity { application: 0, pages: 1.., .. }) => Err(FileError(FOREIGN.into())),
        Ok(identity) => identity.check().map(drop),
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => {
            Err(FileError(FOREIGN.into()))
        }
        // This check takes no lock, so it may have met a write under way.
        Err(_) => Ok(()),
    }
}

struct FileIdentity {
    application: i32,
    version: i32,
    pages: i32,
}

fn identity(connection: &Connection) -> rusqlite::Result<FileIdentity> {
    let number = |name| connection.pragma_query_value(None, name, |row| row.get(0));
    // Pages first: once a ledger has any, it has its id too.
    let pages = number("page_count")?;
    Ok(FileIdentity { pages, application: number("application_id")?, version: number("user_version")? })
}

impl FileIdentity {
    /// Returns whether the file is still empty.
    fn check(self) -> Result<bool, FileError> {
        match self {
            FileIdentity { application: APPLICATION_ID, version: VERSION, .. } => Ok(false),
            FileIdentity { application: APPLICATION_ID, version, .. } if version > VERSION => Err(FileError(
                format!("it has version {version}, and this promptplan reads version {VERSION}; upgrade it"),
            )),
            FileIdentity { application: APPLICATION_ID, .. } => Err(FileError(super::DAMAGED.into())),
            // A transaction that writes gives an empty database its first page.
            FileIdentity { application: 0, version: 0, pages: 0 | 1 } => Ok(true),
            _ => Err(FileError(FOREIGN.into())),
        }
    }
}

/// Fails if the file is neither empty nor a ledger of our version.
pub(super) fn is_empty(connection: &Connection) -> Result<bool, FileError> {
    identity(connection)?.check()
}

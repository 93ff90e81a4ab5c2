//! Documents in a file, through SQLite.
//!
//! One thread has the connection. It commits all changes that are waiting together, so many runs share
//! each wait for the disk.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::path::Path;
use std::sync::mpsc;
use std::thread::JoinHandle;

use bytes::Bytes;
use rusqlite::{Connection, ErrorCode, OptionalExtension, params};
use tokio::sync::oneshot;

use super::{ABSENT, Address, Change, Digest, Found, INDEX, Place, Written, now, size};
use crate::resume::store::error::{StoreError, StoreErrorKind};

const VERSION: u32 = 1;

/// It marks a database as ours, and reads "AGUI".
const APPLICATION_ID: u32 = 0x4147_5549;

/// `FULL` makes a commit outlast a power cut, or an approval could act twice. Deleted text is
/// overwritten, and the log shrinks again after a large write.
const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 4194304;";

type Reply<T> = oneshot::Sender<Result<T, StoreError>>;

enum Job {
    Change(Box<Change>, Reply<Written>),
    Other(Box<dyn FnOnce(&mut Connection) + Send>),
}

pub(in crate::resume) struct Sqlite {
    /// Absent only while this is dropped.
    worker: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
    /// Live runs are in one process's memory, so a second would take the first one's for dead.
    _lock: File,
}

impl Sqlite {
    pub(in crate::resume::store) fn open(path: &Path) -> Result<Self, StoreError> {
        let unusable = |cause: &dyn std::fmt::Display| {
            StoreError(StoreErrorKind::File(format!("{}: {cause}", path.display())))
        };
        // SQLite gives its log the permissions of the database. It takes no absolute path for a URI.
        let path =
            (create_private(path).and_then(|_| path.canonicalize())).map_err(|it| unusable(&it))?;
        // Closing any handle of the database would release SQLite's own locks, so this is another file.
        let mut lock_path = path.clone().into_os_string();
        lock_path.push("-lock");
        let lock = create_private(lock_path.as_ref()).map_err(|it| unusable(&it))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                unusable(&"another process has it; give each its own file, or share a Redis")
            }
            TryLockError::Error(error) => unusable(&error),
        })?;
        let connection = Connection::open(&path).map_err(|it| unusable(&it))?;
        match prepare(&connection).map_err(|it| unusable(&it))? {
            (APPLICATION_ID, VERSION) => {}
            (APPLICATION_ID, found) => return Err(StoreError::version(found, VERSION)),
            _ => return Err(unusable(&"it is another program's database")),
        }
        let (jobs, received) = mpsc::channel();
        let thread = std::thread::Builder::new().name("agui-wire-sqlite".into());
        let thread = thread.spawn(move || work(connection, &received));
        Ok(Self {
            worker: Some((jobs, thread.map_err(|it| unusable(&it))?)),
            _lock: lock,
        })
    }

    pub(super) async fn parts(
        &self,
        address: Address,
        names: Vec<String>,
    ) -> Result<Found<Option<Bytes>>, StoreError> {
        self.find(address, move |connection, id| {
            let sql = "SELECT value FROM parts WHERE document = ?1 AND name = ?2";
            let mut select = connection.prepare_cached(sql)?;
            let read = |name| select.query_row(params![id, name], |row| bytes(row, 0));
            names.iter().map(read).map(|it| it.optional()).collect()
        })
        .await
    }

    pub(super) async fn index(
        &self,
        address: Address,
    ) -> Result<Found<(String, Bytes)>, StoreError> {
        self.find(address, |connection, id| {
            let sql = "SELECT name, value FROM parts WHERE document = ?1 AND name BETWEEN ?2 AND ?2 || '~'";
            let mut select = connection.prepare_cached(sql)?;
            let rows = select.query_map(params![id, INDEX], |row| Ok((row.get(0)?, bytes(row, 1)?)));
            rows?.collect()
        })
        .await
    }

    pub(super) async fn change(&self, change: Change) -> Result<Written, StoreError> {
        self.ask(|reply| Job::Change(Box::new(change), reply)).await
    }

    pub(super) async fn delete(&self, address: Address, revision: u64) -> Result<bool, StoreError> {
        self.call(move |connection| {
            let transaction = connection.transaction()?;
            let (id, found) = locate(&transaction, address)?;
            if found != revision {
                return Ok(found == ABSENT);
            }
            let sql = "DELETE FROM documents WHERE id = ?1 RETURNING bytes";
            let freed = transaction.query_row(sql, [id], |row| row.get::<_, i64>(0));
            add_user_bytes(&transaction, address, -freed.optional()?.unwrap_or(0))?;
            transaction.execute("DELETE FROM parts WHERE document = ?1", [id])?;
            transaction.commit()?;
            // The log still has a deleted thread's text. If the disk is too full to empty it, later
            // writes replace that. A delivery is removed after every run, which is too often for this.
            if address.list != super::outbox() {
                let _ = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
            }
            Ok(true)
        })
        .await
    }

    pub(super) async fn list(
        &self,
        _user: Digest,
        list: Digest,
        start: Option<Place>,
        count: usize,
    ) -> Result<Vec<Place>, StoreError> {
        self.call(move |connection| {
            let (time, key) = start.unwrap_or((u64::MAX, list));
            let time = i64::try_from(time).unwrap_or(i64::MAX);
            let sql =
                "SELECT updated, key FROM documents WHERE list = ?1 AND (updated, key) < (?2, ?3)
                ORDER BY updated DESC, key DESC LIMIT ?4";
            let mut select = connection.prepare_cached(sql)?;
            let values = params![list.as_str(), time, key.as_str(), count as i64];
            let rows = select.query_map(values, |row| Ok((number(row, 0)?, digest(row, 1)?)));
            rows?.collect()
        })
        .await
    }

    pub(super) async fn unused_since(
        &self,
        time: u64,
        count: usize,
    ) -> Result<Vec<Address>, StoreError> {
        self.call(move |connection| {
            let sql =
                "SELECT user, list, key FROM documents WHERE used < ?1 AND list != ?3 ORDER BY used LIMIT ?2";
            let mut select = connection.prepare_cached(sql)?;
            let outbox = super::outbox();
            let rows = select.query_map(params![time as i64, count as i64, outbox.as_str()], |row| {
                let (user, list, key) = (digest(row, 0)?, digest(row, 1)?, digest(row, 2)?);
                Ok(Address { user, list, key })
            });
            rows?.collect()
        })
        .await
    }

    async fn find<T: Send + 'static>(
        &self,
        address: Address,
        read: impl FnOnce(&Connection, Option<i64>) -> rusqlite::Result<Vec<T>> + Send + 'static,
    ) -> Result<Found<T>, StoreError> {
        self.call(move |connection| {
            // Outside a transaction, each statement would lock the file anew.
            let transaction = connection.transaction()?;
            let (id, revision) = locate(&transaction, address)?;
            let mut select =
                transaction.prepare_cached("SELECT bytes FROM users WHERE user = ?1")?;
            let user_bytes = select.query_row([address.user.as_str()], |row| number(row, 0));
            Ok(Found {
                revision,
                user_bytes: user_bytes.optional()?.unwrap_or(0),
                parts: read(&transaction, id)?,
            })
        })
        .await
    }

    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let job = |reply: Reply<T>| {
            Job::Other(Box::new(move |connection| {
                let _ = reply.send(work(connection).map_err(unavailable));
            }))
        };
        self.ask(job).await
    }

    async fn ask<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        if let Some((jobs, _)) = &self.worker {
            let _ = jobs.send(job(reply));
        }
        answer.await.unwrap_or_else(|error| Err(unavailable(error)))
    }
}

/// The file is closed before its lock is released, so it can be opened again at once.
impl Drop for Sqlite {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.worker.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).truncate(false).write(true).open(path)
}

/// Makes the tables of an empty database, and gives its application id and its version.
fn prepare(connection: &Connection) -> rusqlite::Result<(u32, u32)> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    if pragma("schema_version")? == 0 {
        let schema = include_str!("schema.sql");
        connection.execute_batch(&format!(
            "BEGIN; {schema} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; COMMIT;"
        ))?;
    }
    let found = (pragma("application_id")?, pragma("user_version")?);
    if found == (APPLICATION_ID, VERSION) {
        connection.execute_batch(SETTINGS)?;
    }
    Ok(found)
}

fn work(mut connection: Connection, jobs: &mpsc::Receiver<Job>) {
    const MOST_TOGETHER: usize = 1000;
    while let Ok(first) = jobs.recv() {
        let mut changes = Vec::new();
        for job in [first]
            .into_iter()
            .chain(jobs.try_iter().take(MOST_TOGETHER))
        {
            match job {
                Job::Change(change, reply) => changes.push((change, reply)),
                Job::Other(job) => job(&mut connection),
            }
        }
        let together = commit(&mut connection, changes.iter().map(|it| &*it.0));
        for (index, (change, reply)) in changes.into_iter().enumerate() {
            // One change that the disk has no room for must not fail the others.
            let written = match &together {
                Ok(all) => Ok(all[index]),
                Err(_) => commit(&mut connection, [&*change].into_iter()).map(|it| it[0]),
            };
            let _ = reply.send(written.or_else(|error| match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => Ok(Written::Full),
                _ => Err(unavailable(error)),
            }));
        }
    }
}

fn commit<'c>(
    connection: &mut Connection,
    changes: impl Iterator<Item = &'c Change>,
) -> rusqlite::Result<Vec<Written>> {
    let transaction = connection.transaction()?;
    let written = changes.map(|change| apply(&transaction, change));
    let written = written.collect::<Result<_, _>>()?;
    transaction.commit().map(|()| written)
}

fn apply(connection: &Connection, change: &Change) -> rusqlite::Result<Written> {
    let Address { user, list, key } = &change.address;
    if !change.may_follow(locate(connection, change.address)?.1) {
        return Ok(Written::Conflict);
    }
    let sql = "INSERT INTO documents (key, user, list, revision, updated, used, bytes) VALUES (?1, ?2, ?3, ?4, ?5, ?5, 0)
        ON CONFLICT DO UPDATE SET revision = ?4, updated = iif(revision = ?4, updated, ?5), used = ?5 RETURNING id";
    let values = params![
        key.as_str(),
        user.as_str(),
        list.as_str(),
        change.to as i64,
        now() as i64
    ];
    let id: i64 = (connection.prepare_cached(sql)?).query_row(values, |row| row.get(0))?;

    let sql = "DELETE FROM parts WHERE document = ?1 AND name = ?2 RETURNING length(name) + length(value)";
    let mut remove = connection.prepare_cached(sql)?;
    let mut insert = connection.prepare_cached("INSERT INTO parts VALUES (?1, ?2, ?3)")?;
    let mut growth = 0;
    for (name, value) in &change.parts {
        let freed = remove.query_row(params![id, name], |row| row.get::<_, i64>(0));
        growth += size(name, value.as_ref()) as i64 - freed.optional()?.unwrap_or(0);
        if let Some(value) = value {
            insert.execute(params![id, name, &value[..]])?;
        }
    }
    let sql = "UPDATE documents SET bytes = bytes + ?2 WHERE id = ?1";
    connection.prepare_cached(sql)?.execute([id, growth])?;
    add_user_bytes(connection, change.address, growth).map(|()| Written::Yes)
}

fn add_user_bytes(connection: &Connection, address: Address, growth: i64) -> rusqlite::Result<()> {
    let sql = "INSERT INTO users VALUES (?1, ?2) ON CONFLICT DO UPDATE SET bytes = bytes + ?2";
    let values = params![address.user.as_str(), growth];
    connection.prepare_cached(sql)?.execute(values).map(drop)
}

/// A document's id, if it exists, and its revision.
fn locate(connection: &Connection, address: Address) -> rusqlite::Result<(Option<i64>, u64)> {
    let mut select =
        connection.prepare_cached("SELECT id, revision FROM documents WHERE key = ?1")?;
    let found = select.query_row([address.key.as_str()], |row| {
        Ok((row.get(0)?, number(row, 1)?))
    });
    Ok(found.optional()?.unwrap_or((None, ABSENT)))
}

fn number(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(i64::cast_unsigned)
}

fn bytes(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<Bytes> {
    row.get::<_, Vec<u8>>(column).map(Bytes::from)
}

fn digest(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<Digest> {
    let digest = Digest::parse(row.get_ref(column)?.as_str()?);
    Ok(digest.ok_or(rusqlite::types::FromSqlError::InvalidType)?)
}

fn unavailable(cause: impl ToString) -> StoreError {
    StoreError(StoreErrorKind::Unavailable(cause.to_string()))
}

"""The board as one private, synced SQLite file."""

import os
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from taskctl.errors import TaskctlError, Unavailable
from taskctl.store.engine import ENGINE_OPTIONS, LOCK_TRY_SECONDS, LOCK_WAIT_SECONDS, STALL_SECONDS, Engine, Values
from taskctl.store.lock_holder import Holder, file_lock_holders
from taskctl.store.statements import driver_of, execute_sql

try:
    import pysqlite3.dbapi2 as driver
except ImportError:  # It has no wheel for this platform.
    import sqlite3 as driver

# Where SQLite's file format puts a writer's lock: in the -shm file with WAL, and otherwise in the database.
_WAL_WRITER_BYTE = 120
_JOURNAL_WRITER_BYTE = 2**30 + 1
_WAL_READER_BYTES = range(123, 128)
# Several times what a busy board needs.
LARGE_WAL_BYTES = 64 << 20
_NETWORK_FILE_SYSTEMS = (
    *("nfs", "cifs", "smb", "afs", "ceph", "gluster", "lustre", "gpfs", "beegfs", "gfs", "ocfs"),
    *("9p", "fuse", "virtiofs", "vboxsf", "drvfs"),
)


def has_wal_reset_bug(version: tuple[int, ...]) -> bool:
    return not (version >= (3, 51, 3) or (3, 50, 7) <= version < (3, 51) or (3, 44, 6) <= version < (3, 45))


def is_local(path: Path, mounts: str) -> bool:
    """Whether a table in the form of /proc/mounts puts the path on a local disk."""
    holders = [
        (len(point), order, kind)
        for order, (_, point, kind, *_) in enumerate(line.split() for line in mounts.splitlines())
        if f"{path}/".startswith(point.replace("\\040", " ").rstrip("/") + "/")
    ]
    return bool(holders) and not max(holders)[2].startswith(_NETWORK_FILE_SYSTEMS)


def _is_on_local_disk(path: Path) -> bool:
    mounts = Path("/proc/mounts")
    return mounts.exists() and is_local(path.resolve(), mounts.read_text(errors="replace"))


class SqliteEngine(Engine):
    name = "sqlite"
    clock_sql = "NULL"

    def __init__(self, path: Path) -> None:
        self.path = path
        self.location = str(path)
        self.pool = sa.create_engine(
            "sqlite://", module=driver, creator=self._open, poolclass=sa.QueuePool, **ENGINE_OPTIONS
        )
        self._file_identity: tuple[int, int] | None = None
        self._is_on_local_disk = False

    def connect(self) -> sa.Connection:
        try:
            identity = self._identify_file()
        except OSError as error:
            raise Unavailable(f"Cannot open the board at {self.path}: {error.strerror}") from None
        if identity != self._file_identity:
            # Open connections would go on writing to a file that has been deleted or replaced.
            self.pool.dispose()
            self._is_on_local_disk = _is_on_local_disk(self.path)
            self._file_identity = identity
        return super().connect()

    def close(self) -> None:
        """The last connection to close folds the log into the file, but two that close at once may both leave it."""
        super().close()
        if self._side_file("wal").exists() and self.path.exists():
            with suppress(driver.Error), closing(driver.connect(self.path, timeout=LOCK_TRY_SECONDS)) as connection:
                give_up_at = time.monotonic() + LOCK_TRY_SECONDS
                # It is busy only while another process does the same.
                while connection.execute("PRAGMA wal_checkpoint").fetchall()[0][0] and time.monotonic() < give_up_at:
                    time.sleep(0.01)

    def checkpoint(self) -> None:
        with self.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()

    def lock_holder(self, connection: sa.Connection) -> Holder | None:
        # The caller's connection may be in a snapshot.
        with closing(driver.connect(self.path, timeout=0, isolation_level=None)) as probe:
            try:
                probe.executescript("BEGIN IMMEDIATE; ROLLBACK")
                return None
            except driver.Error as error:
                if not _is_locked(error):
                    return None
        try:
            locked, byte, turn = self._side_file("shm"), _WAL_WRITER_BYTE, self._side_file("wal").stat().st_mtime_ns
        except FileNotFoundError:
            locked, byte, turn = self.path, _JOURNAL_WRITER_BYTE, self.path.stat().st_mtime_ns
        return next(file_lock_holders(locked, "WRITE", range(byte, byte + 1), turn), Holder(turn=turn))

    def stalled_reader(self) -> str | None:
        with suppress(FileNotFoundError):
            if (size := self._side_file("wal").stat().st_size) > LARGE_WAL_BYTES:
                for reader in file_lock_holders(self._side_file("shm"), "READ", _WAL_READER_BYTES):
                    if reader.is_stopped:
                        return f"The board's log has grown to {size >> 20:,} MiB behind {reader.name}, which is stopped"
        return None

    def copy_to(self, empty_file: Path) -> None:
        """One snapshot, whatever its format. With WAL, writers are not held up."""
        try:
            with closing(driver.connect(self.path, timeout=LOCK_WAIT_SECONDS)) as source:
                source.execute("VACUUM INTO ?", [str(empty_file)])
        except driver.Error as error:
            raise Unavailable(f"Cannot copy the board at {self.path}: {error}", "Nothing was saved.") from None

    def compact(self) -> str | None:
        """Free pages, the gaps within pages and the log all hold old versions of rows, so the file is rebuilt."""
        try:
            with closing(self._open()) as connection:
                connection.execute("VACUUM")
                # Writers wait for as long as this does.
                connection.execute(f"PRAGMA busy_timeout={STALL_SECONDS * 1000}").close()
                if not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
                    return None
                reason = "another process is in the middle of a long read"
        except driver.Error as error:
            reason = str(error)
        return f"Deleted text is still in the board's files ({reason}). Run this later: taskctl db compact"

    def insert(self, table: sa.Table) -> Any:
        return insert(table)

    def translate(self, error: sa.exc.DBAPIError) -> TaskctlError:
        reason = str(error.orig)
        if _is_locked(error.orig):
            return Unavailable(f"Another process has held the board for over {LOCK_WAIT_SECONDS} s", "Try again.")
        if any(sign in reason for sign in ("disk", "unable to open", "readonly", "not a database")):
            hint = (
                "Make it writable, and its -wal and -shm files too." if "readonly" in reason else "Run: taskctl doctor"
            )
            return Unavailable(f"Cannot use the board at {self.path}: {reason}", hint)
        return TaskctlError(f"SQLite: {reason}")

    def describe(self, connection: sa.Connection) -> dict[str, Any]:
        return {
            "version": driver.sqlite_version,
            "journal_mode": connection.exec_driver_sql("PRAGMA journal_mode").scalar(),
            "syncs_commits": connection.exec_driver_sql("PRAGMA synchronous").scalar_one() >= 2,
        }

    def _try_begin(
        self, connection: sa.Connection, write: bool, first_query: str, values: Values
    ) -> Sequence[Any] | None:
        if not write:
            execute_sql(connection, "BEGIN")
        elif not _try_lock(connection):
            return None
        row: Sequence[Any] = execute_sql(connection, first_query % {name: f":{name}" for name in values}, values)[0]
        return row

    def _side_file(self, kind: str) -> Path:
        return Path(f"{self.path.resolve()}-{kind}")

    def _identify_file(self) -> tuple[int, int]:
        if not self.path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Made private before SQLite writes to it, which gives its side files the same mode. O_EXCL matters:
            # closing a descriptor on an existing board would drop this process's locks.
            with suppress(FileExistsError):
                os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        status = self.path.stat()
        return status.st_dev, status.st_ino

    def _open(self) -> Any:
        connection = driver.connect(
            self.path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False, cached_statements=512
        )
        try:
            may_use_wal = self._is_on_local_disk and not has_wal_reset_bug(driver.sqlite_version_info)
            _set_journal_mode(connection, "wal" if may_use_wal else "delete")
            # EXTRA is FULL plus a sync of the folder, which a rollback journal needs to make a commit last.
            connection.executescript(
                "PRAGMA synchronous=EXTRA; PRAGMA fullfsync=ON; PRAGMA foreign_keys=ON;"
                "PRAGMA cache_size=-32000; PRAGMA journal_size_limit=16000000"
            )
        except BaseException:
            connection.close()
            raise
        return connection


def _try_lock(connection: sa.Connection) -> bool:
    """Other statements keep the long wait: without WAL, a read or a commit waits for other processes too."""
    link = driver_of(connection)
    link.execute(f"PRAGMA busy_timeout={LOCK_TRY_SECONDS * 1000:.0f}").close()
    try:
        execute_sql(connection, "BEGIN IMMEDIATE")
    except sa.exc.OperationalError as error:
        if not _is_locked(error.orig):
            raise
        return False
    finally:
        link.execute(f"PRAGMA busy_timeout={LOCK_WAIT_SECONDS * 1000}").close()
    return True


def _is_locked(error: BaseException | None) -> bool:
    return "locked" in str(error)


def _set_journal_mode(connection: Any, mode: str) -> None:
    """A change of mode does not wait for other connections as statements do, so it is retried."""
    give_up_at = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute(f"PRAGMA journal_mode={mode}").fetchall()
            return
        except driver.OperationalError as error:
            if not _is_locked(error) or time.monotonic() > give_up_at:
                raise
            time.sleep(0.005)

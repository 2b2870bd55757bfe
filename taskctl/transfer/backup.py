"""A backup: one snapshot of the whole board, in one file."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from taskctl.errors import Conflict, Invalid, NotFound, Unavailable
from taskctl.formats.files import replacing
from taskctl.formats.jsonio import Json
from taskctl.store import revision
from taskctl.store.board import Board
from taskctl.store.sqlite import SqliteEngine
from taskctl.transfer.export import export_board
from taskctl.transfer.spool import Spool, empty_spool

_SQLITE_HEADER = b"SQLite format 3\0"


def back_up(board: Board, typed: str, force: bool) -> Json:
    engine = board.engine
    # Under cron, a missing variable would otherwise save a new, empty board every night.
    if not _exists(board):
        raise NotFound(f"There is no board at {engine.location}", "Check TASKCTL_HOME and TASKCTL_DATABASE_URL.")
    try:
        path = _destination(typed, ".db" if isinstance(engine, SqliteEngine) else ".jsonl")
        _require_free(board, path, force)
        with replacing(path) as draft:
            if isinstance(engine, SqliteEngine):
                engine.copy_to(draft)
            else:
                with draft.open("wb") as file:
                    export_board(board, file.write, with_secrets=True)
    except OSError as error:
        raise Unavailable(f"Cannot write the backup to {typed}: {error.strerror}", "Nothing was saved.") from None
    restore = f"taskctl import board {shlex.quote(str(path))}"
    return {"path": str(path), "bytes": path.stat().st_size, "engine": engine.name, "restore": restore}


@contextmanager
def as_export(board: Board, spool: Spool) -> Iterator[Spool]:
    """The file as it is, unless it is a backup from SQLite."""
    if spool.read("Checking").read(len(_SQLITE_HEADER)) != _SQLITE_HEADER:
        yield spool
        return
    if os.path.exists(f"{os.path.realpath(os.path.expanduser(spool.name))}-wal"):
        raise Invalid(
            f"{spool.name} is in use, and part of it is in its -wal file", "Copy it with: taskctl backup PATH"
        )
    with empty_spool(spool.name, spool.progress) as exported, tempfile.TemporaryDirectory() as folder:
        engine = SqliteEngine(Path(folder, "backup.db"))
        with engine.path.open("wb") as copy:
            shutil.copyfileobj(spool.read("Reading"), copy)
        source = replace(board, engine=engine)
        try:
            if not _exists(source):
                raise Invalid(f"{spool.name} is a SQLite database, but not a taskctl board")
            export_board(source, exported.file.write, with_secrets=True)
        except Unavailable as error:
            raise Invalid(f"Cannot read {spool.name}: {error.message.rpartition(': ')[2]}") from None
        finally:
            engine.close()
        yield exported


def _exists(board: Board) -> bool:
    if isinstance(board.engine, SqliteEngine) and not board.engine.path.exists():
        return False
    with board.connection() as connection:
        return revision.stored(connection) is not None


def _destination(typed: str, suffix: str) -> Path:
    if typed.strip() in ("", "-"):
        raise Invalid("A backup needs a file or a folder", "For stdout, use: taskctl export --with-secrets")
    path = Path(os.path.realpath(os.path.expanduser(typed)))
    if path.is_dir() or typed.endswith(os.sep):
        path /= f"taskctl-{datetime.now(UTC):%Y%m%dT%H%M%SZ}{suffix}"
    if not path.parent.is_dir():
        raise NotFound(f"There is no folder {path.parent}")
    return path


def _require_free(board: Board, path: Path, force: bool) -> None:
    own = [os.path.realpath(board.engine.location) + suffix for suffix in ("", "-wal", "-shm", "-journal")]
    if str(path) in (*own, os.path.realpath(board.config.path)):
        raise Invalid(f"{path} is one of the board's own files", "Choose another path.")
    if path.exists() and not path.is_file():
        raise Invalid(f"{path} is not a file", "For a pipe, use: taskctl export --with-secrets")
    if Path(f"{path}-wal").exists():
        # SQLite would apply that log to the new file.
        raise Conflict(f"{path} is a database that is in use, or was not closed", "Choose another path.")
    if path.exists() and not force:
        raise Conflict(f"{path} already exists", "Add --force to replace it, or name a folder.")

"""Runs the checks in order. Those that need a sound database are skipped without one."""

from collections.abc import Callable, Iterator
from functools import cache, partial

from taskctl.config.host import HostConfig
from taskctl.doctor import host, work
from taskctl.doctor.finding import Finding, some_of
from taskctl.errors import Forbidden, as_taskctl_error
from taskctl.formats.jsonio import Json
from taskctl.store import integrity, revision
from taskctl.store.board import Board
from taskctl.store.transaction import Tx

_RESTORE = "Keep a copy of the database, then restore a backup into an empty one: taskctl import board FILE"
_ON_THE_BOARD = {
    "transports": host.check_transports,
    "workers": host.check_workers,
    "task checks": host.check_task_checks,
    "scheduler": work.check_scheduler,
    "messages": work.check_messages,
    "work": work.check_work,
}


def examine(config: HostConfig, open_board: Callable[[], Board]) -> Json:
    board = cache(open_board)
    checks: dict[str, Callable[[], Iterator[Finding]]] = {
        "clock": lambda: host.check_clock(config),
        "config": lambda: host.check_config(config),
        "database": lambda: _check_database(board()),
        "migrations": lambda: _check_migrations(board()),
        "integrity": lambda: _check_integrity(board()),
    }
    on_the_board = {"locks": _check_locks} | _ON_THE_BOARD
    checks |= {name: partial(_in_snapshot, board, check) for name, check in on_the_board.items()}
    verdicts, findings = dict.fromkeys(checks, "skipped"), []
    for name, check in checks.items():
        try:
            found, may_go_on = list(check()), True
        except Forbidden:
            raise
        except Exception as error:
            found, may_go_on = [_from_error(name, error)], name in on_the_board
        verdicts[name] = min((finding.level for finding in found), default="ok")
        findings += [{"check": name} | finding._asdict() for finding in found]
        if not may_go_on or (found and name in ("migrations", "integrity")):
            break
    return {"ok": "problem" not in verdicts.values(), "checks": verdicts, "findings": findings}


def _from_error(check: str, error: Exception) -> Finding:
    failure = as_taskctl_error(error)
    if check == "config":
        return Finding(failure.message, "Correct the file. Until then this host can send no message.")
    if "malformed" in failure.message or "not a database" in failure.message:
        return Finding(failure.message, _RESTORE)
    if failure.hint is None or "doctor" in failure.hint:
        return Finding(failure.message, "Check the database's URL or path, its permissions, and the free disk space.")
    return Finding(failure.message, failure.hint)


def _in_snapshot(board: Callable[[], Board], check: Callable[[Tx], Iterator[Finding]]) -> Iterator[Finding]:
    with board().read() as tx:
        yield from check(tx)


def _check_database(board: Board) -> Iterator[Finding]:
    with board.connection() as connection:
        if not board.engine.describe(connection)["syncs_commits"]:
            yield Finding(
                "The database server does not sync commits, so a power cut can lose acknowledged work.",
                "Turn on fsync and synchronous_commit in the server's settings.",
                "warning",
            )


def _check_locks(tx: Tx) -> Iterator[Finding]:
    if locked := tx.board.engine.stalled_writer(tx.connection):
        yield Finding(f"{locked.message}.", str(locked.hint))
    if reader := tx.board.engine.stalled_reader():
        yield Finding(f"{reader}.", "Let it go on, or end it.", "warning")


def _check_migrations(board: Board) -> Iterator[Finding]:
    with board.connection() as connection:
        found = revision.stored(connection)
    if found is None:
        yield Finding(
            f"There is no board at {board.engine.location} yet.",
            "The first command sets one up. If you expected one, check TASKCTL_HOME and TASKCTL_DATABASE_URL.",
            "warning",
        )
    else:
        revision.require_current(found)


def _check_integrity(board: Board) -> Iterator[Finding]:
    with board.connection() as connection:
        if faults := integrity.damage(connection):
            yield Finding(f"The database is damaged: {some_of(faults)}.", _RESTORE)

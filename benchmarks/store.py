"""What the store adds to the bare driver, and a backup beside the engine's own tool."""

import subprocess
from collections.abc import Iterator
from contextlib import closing

import psycopg2
from psycopg2.extras import execute_values

from benchmarks.harness import Bench, Row, median_ms, milliseconds
from taskctl.store.sqlite import driver as sqlite
from taskctl.store.tables.tasks import tasks
from taskctl.transfer.backup import back_up
from tests.harness import Fleet

_SET = 64
_RUNS = 300


def measure(bench: Bench) -> Iterator[Row]:
    for label, fleet in bench.boards("10k"):
        yield from _statements(fleet, label)
    for label, fleet in bench.boards("100", "fleet", "10xfleet"):
        ours = milliseconds(lambda fleet=fleet: back_up(fleet.board(), str(bench.scratch()), force=False))
        yield Row("backup", label, ours, "ms", *_own_backup(bench, fleet))


def _statements(fleet: Fleet, label: str) -> Iterator[Row]:
    board, ids = fleet.board(), range(1, _SET + 1)

    def transaction() -> None:
        with board.write():
            pass

    def time(work, runs: int = _RUNS) -> float:
        return median_ms(work, runs) * 1000

    ours = {"begin, lock and commit": time(transaction)}
    with board.write(dry_run=True) as tx:
        ours["read a task by id"] = time(lambda: tx.find(tasks, 7))
        ours[f"update {_SET} tasks"] = time(lambda: tx.update_many(tasks, {it: {"title": "x"} for it in ids}), 50)
    link = psycopg2.connect(fleet.url) if fleet.url else sqlite.connect(fleet.home / "taskctl.db", isolation_level=None)
    with closing(link):
        cursor, rows = link.cursor(), [("x", it) for it in ids]
        if fleet.url:
            link.autocommit, begin = True, "BEGIN; SELECT pg_advisory_xact_lock(1)"
            sql = "UPDATE tasks SET title = new.title FROM (VALUES %s) AS new (title, id) WHERE tasks.id = new.id"
            update = lambda: execute_values(cursor, sql, rows)  # noqa: E731
        else:
            begin = "BEGIN IMMEDIATE"
            update = lambda: cursor.executemany("UPDATE tasks SET title = ? WHERE id = ?", rows)  # noqa: E731
        theirs = [time(lambda: (cursor.execute(begin), cursor.execute("COMMIT")))]
        cursor.execute(begin)
        theirs += [
            time(lambda: (cursor.execute("SELECT * FROM tasks WHERE id = 7"), cursor.fetchall())),
            time(update, 50),
        ]
    for (work, figure), bare in zip(ours.items(), theirs, strict=True):
        yield Row(work, label, figure, "µs", "bare driver", bare)


def _own_backup(bench: Bench, fleet: Fleet) -> tuple[str, float]:
    copy = bench.scratch() / "copy"
    if fleet.url:
        command = [bench.postgres.binaries / "pg_dump", "--file", copy, fleet.url]
        return "pg_dump", milliseconds(lambda: subprocess.run(command, check=True))
    with closing(sqlite.connect(fleet.home / "taskctl.db")) as source, closing(sqlite.connect(copy)) as target:
        return "SQLite's .backup", milliseconds(lambda: source.backup(target))

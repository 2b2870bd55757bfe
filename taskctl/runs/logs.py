"""What programs and checks print. It is kept in chunks that make no events, and a long log loses its middle."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from taskctl.errors import NotFound
from taskctl.formats.chunks import KEPT_BYTES, Chunk, gap_line
from taskctl.formats.jsonio import Json
from taskctl.store.columns import constant
from taskctl.store.constructs import among
from taskctl.store.tables.runs import run_logs, runs
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.fields import OUTSIDE_TEXT_NOTICE, get_task

# The log of checks that ran before the task's first run.
NO_RUN = 0
_PAGE_BYTES, _PAGE_ROWS = 256 * 1024, 1000
_TAIL_BYTES = 128 * 1024
# A backlog goes a little each cycle, so that no writer waits long.
_PRUNED_ROWS = 2000


def _last(column: sa.Column[int], task_id: Any, run_id: Any) -> sa.ColumnElement[int]:
    chunks = sa.select(column).where(run_logs.c.task_id == task_id, run_logs.c.run_id == run_id)
    return sa.func.coalesce(chunks.order_by(run_logs.c.end.desc()).limit(constant(1)).scalar_subquery(), constant(0))


def _ends(task_id: Any, run_id: Any) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*(_last(run_logs.c[name], task_id, run_id).label(name) for name in ("end", "printed")))


_ENDS_OF_RUNS = _ends(runs.c.task_id, runs.c.id).add_columns(runs.c.id, runs.c.task_id).where(among(runs.c.id, "ids"))
_ENDS_OF_ONE = _ends(sa.bindparam("task_id"), sa.bindparam("run_id"))
_OF_RUN = (run_logs.c.task_id == sa.bindparam("task_id")) & (run_logs.c.run_id == sa.bindparam("run_id"))
_DROP_MIDDLE = run_logs.delete().where(
    _OF_RUN, run_logs.c.end > KEPT_BYTES // 2, run_logs.c.start < sa.bindparam("tail_start")
)
_FOLLOWING = run_logs.select().where(_OF_RUN, run_logs.c.end > sa.bindparam("after")).order_by(run_logs.c.end)
_PAGE_END = sa.select(sa.func.min(run_logs.c.end)).where(_OF_RUN, run_logs.c.end >= sa.bindparam("least"))
_RUNS = sa.select(runs.c.id, runs.c.ended_at, runs.c.slot, runs.c.lease_expires_at, runs.c.output).where(
    runs.c.task_id == sa.bindparam("task_id")
)
_LAST_RUN = sa.select(sa.func.max(runs.c.id)).where(runs.c.task_id == sa.bindparam("task_id"))
_OLD = sa.select(run_logs.c.id).where(run_logs.c.created_at < sa.bindparam("cutoff")).limit(_PRUNED_ROWS)
_PRUNE = run_logs.delete().where(run_logs.c.id.in_(_OLD))


def append_output(tx: Tx, printed: Mapping[int, Sequence[Chunk]]) -> None:
    """What workers' programs have printed, by run. A chunk that comes again is ignored."""
    rows = []
    for log in tx.rows(_ENDS_OF_RUNS, ids=list(printed)) if printed else ():
        for chunk in printed[log["id"]]:
            if (skipped := chunk.offset - log["printed"]) >= 0:
                start, size = log["end"] + skipped, len(chunk.text.encode())
                log |= {"end": start + size, "printed": chunk.offset + size}
                rows.append(_row(tx, log["task_id"], log["id"], start, log, chunk))
    _store(tx, rows)


def append_check_output(tx: Tx, task_id: int, chunks: Sequence[Chunk], already_stored: int) -> None:
    """It joins the log of the task's latest run. `already_stored` is the offset at which the last call left off."""
    run_id = tx.value(_LAST_RUN, task_id=task_id) or NO_RUN
    [log], rows = tx.rows(_ENDS_OF_ONE, task_id=task_id, run_id=run_id), []
    shift = log["end"] - already_stored
    for chunk in chunks:
        start = chunk.offset + shift
        rows.append(_row(tx, task_id, run_id, start, log | {"end": start + len(chunk.text.encode())}, chunk))
    _store(tx, rows)


def _row(tx: Tx, task_id: int, run_id: int, start: int, log: Row, chunk: Chunk) -> Row:
    place = {"task_id": task_id, "run_id": run_id, "start": start, "end": log["end"], "printed": log["printed"]}
    return place | {"created_at": tx.now, "text": chunk.text, "steps": chunk.steps}


def _store(tx: Tx, rows: list[Row]) -> None:
    tx.insert_many(run_logs, rows)
    for (task_id, run_id), end in {(row["task_id"], row["run_id"]): row["end"] for row in rows}.items():
        if end > KEPT_BYTES:
            tx.execute(_DROP_MIDDLE, task_id=task_id, run_id=run_id, tail_start=end - KEPT_BYTES // 2)


def read_log(tx: Tx, task_id: int, run_id: int | None, after: int, raw: bool, tail: bool) -> Json:
    """One page. `live` says that more may yet be printed."""
    task = get_task(tx, task_id)
    run = _chosen_run(tx, task["id"], run_id)
    log = {"task_id": task["id"], "run_id": run["id"] if run else NO_RUN}
    if tail:
        after = max(after, tx.rows(_ENDS_OF_ONE, **log)[0]["end"] - _TAIL_BYTES)
    page_end = tx.value(_PAGE_END, least=after + _PAGE_BYTES, **log)
    page = _FOLLOWING.where(run_logs.c.end <= page_end) if page_end else _FOLLOWING
    chunks, parts, cursor = tx.rows(page.limit(_PAGE_ROWS), after=after, **log), [], after
    for chunk in chunks:
        parts += [gap_line(chunk["start"] - cursor)] if chunk["start"] > cursor else []
        parts.append(chunk["text"] if raw or chunk["steps"] is None else chunk["steps"])
        cursor = chunk["end"]
    if run and run["output"] and not cursor:
        # The end of the output outlasts the log.
        parts = [f"[only the end of this log is kept]\n{run['output']}\n"]
    if run:
        live = run["ended_at"] is None or (run["slot"] is not None and run["lease_expires_at"] > tx.now)
    else:
        live = task["status"] == "todo" and run_id is None
    result = log | {"text": "".join(parts), "cursor": cursor, "live": live}
    result["more"] = bool(page_end) or len(chunks) == _PAGE_ROWS
    return result | ({"notice": OUTSIDE_TEXT_NOTICE} if task["untrusted"] else {})


def _chosen_run(tx: Tx, task_id: int, run_id: int | None) -> Row | None:
    if run_id is None:
        return tx.row(_RUNS.order_by(runs.c.id.desc()).limit(1), task_id=task_id)
    run = tx.row(_RUNS.where(runs.c.id == run_id), task_id=task_id)
    if run is None and run_id != NO_RUN:
        raise NotFound(f"Task {task_id} has no run {run_id}", f"See their ids: taskctl task runs {task_id}")
    return run


def prune_logs(tx: Tx, cutoff: datetime) -> int:
    return tx.execute(_PRUNE, cutoff=cutoff)

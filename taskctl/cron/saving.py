"""Storing task templates and wake jobs, so that `next_run_at` is always true."""

import sqlalchemy as sa

from taskctl.cron.schedules import next_run, schedule_of
from taskctl.cron.wakes import withdraw
from taskctl.errors import Conflict
from taskctl.formats.text import one_line
from taskctl.store.tables.cron import cron_jobs
from taskctl.store.transaction import Row, Tx


def create(tx: Tx, table: sa.Table, fields: Row) -> Row:
    row = tx.insert(table, fields | {"next_run_at": next_run(tx, fields), "created_at": tx.now, "updated_at": tx.now})
    _announce(tx, table, row, "created")
    return row


def namesake(tx: Tx, table: sa.Table, fields: Row) -> Row | None:
    """Names are an agent's own, so that two agents can each have a `standup`."""
    agent = "agent_id" if table is cron_jobs else "assigned_to_agent"
    theirs = tx.rows(table.select().where(table.c[agent] == fields[agent]).order_by(table.c.id))
    return next((row for row in theirs if row["name"].casefold() == fields["name"].casefold()), None)


def as_repeat(command: str, first: Row, wanted: Row) -> Row:
    """The answer to creating `first` again. Other settings are refused, since either set would be lost."""
    if differing := [name for name, value in wanted.items() if name != "name" and value != first[name]]:
        raise Conflict(
            f"{one_line(first['name'], 60)!r} exists already, with another {', '.join(differing)}",
            f"Change it with `taskctl {command} {first['id']}`, or choose another name.",
            {"name": "already in use"},
        )
    return first | {"duplicate": True}


def change(tx: Tx, table: sa.Table, row: Row, wanted: Row) -> Row:
    """A tick that is already due survives any edit but one to the schedule or to `enabled`."""
    changed = row | wanted
    if changed == row:
        return row
    if any(changed.get(name) != row.get(name) for name in ("name", "agent_id", "assigned_to_agent")):
        other = namesake(tx, table, changed) or row
        if other["id"] != row["id"]:
            raise Conflict(
                f"The {kind_of(table)} {other['id']} has that name already", fields={"name": "already in use"}
            )
    changes = wanted | {"updated_at": tx.now}
    if changed["enabled"] != row["enabled"] or schedule_of(changed) != schedule_of(row) or not row["next_run_at"]:
        changes["next_run_at"] = next_run(tx, changed)
    if table is cron_jobs and (not changed["enabled"] or changed["agent_id"] != row["agent_id"]):
        withdraw(tx, row)
    tx.update(table, row["id"], changes)
    _announce(tx, table, changed, "updated")
    return row | changes


def delete(tx: Tx, table: sa.Table, row: Row) -> Row:
    if table is cron_jobs:
        withdraw(tx, row)
    tx.delete(table, row["id"])
    _announce(tx, table, row, "deleted")
    return {"id": row["id"], "name": row["name"], "deleted": True}


def kind_of(table: sa.Table) -> str:
    return "job" if table is cron_jobs else "template"


def _announce(tx: Tx, table: sa.Table, row: Row, what: str) -> None:
    tx.emit(f"cron.{kind_of(table)}_{what}", {"id": row["id"], "name": row["name"]})

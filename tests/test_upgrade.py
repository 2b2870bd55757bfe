"""What format 0001 stored opens whole. The released code wrote the files in format_0001/."""

import gzip
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg2
import pytest
import sqlalchemy as sa

from taskctl.errors import Conflict
from taskctl.store.tables import all_tables

STORED = Path(__file__).with_name("format_0001")


def stored(name):
    return gzip.decompress((STORED / f"{name}.gz").read_bytes())


def rows_of(connection, tables):
    """As the driver gives them, so that no code of ours stands between the two readings."""
    found = {}
    with closing(connection):
        cursor = connection.cursor()
        for table in tables:
            cursor.execute(f"SELECT * FROM {table} ORDER BY 1, 2")
            names = [column[0] for column in cursor.description]
            found[table] = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
    return found


def require_whole(before, after):
    for table, rows in before.items():
        assert rows, table
        for row in rows:
            assert any(row.items() <= kept.items() for kept in after[table]), (table, row)


def old_tables():
    created = re.findall(r"CREATE TABLE public\.(\w+)", stored("postgresql.sql").decode())
    return [name for name in created if name in all_tables().tables]


def require_that_work_goes_on(fleet):
    live = {run["task_id"]: run for run in fleet.items("run_query", live=True)}
    assert {task: run["agent_id"] for task, run in live.items()} == {1: "pushed", 2: "claimer", 3: "worker"}
    assert "prerequisite of its parent #4" in fleet.call("task_query", action="why", id=5)["reason"]
    with pytest.raises(Conflict, match="May I drop it"):
        fleet.status(6, "in_progress", by="idle")
    fleet.status(1, "done", by="pushed")
    fleet.status(2, "done", by="claimer", run_id=live[2]["id"])
    ending = {"run_id": live[3]["id"], "how": "exited", "exit_code": 0, "done_on_exit": True}
    assert fleet.call("worker", by="worker", action="finish", **ending)["status"] == "done"
    assert fleet.call("task_claim", by="claimer")["id"] == 5
    assert [task["id"] for task in fleet.items("task_query", action="search", query="世界")] == [1]
    assert fleet.cycle()["errors"] == []


def test_a_sqlite_board_upgrades_itself_once_while_twenty_calls_race(make_fleet):
    with make_fleet("sqlite", empty=True) as fleet:
        path = fleet.home / "taskctl.db"
        path.write_bytes(stored("taskctl.db"))
        before = rows_of(sqlite3.connect(path), old_tables())
        calls = [fleet.spawn("task", "create", f"Race {number}", "--triage") for number in range(20)]
        outputs = [call.communicate() for call in calls]
        assert [call.returncode for call in calls] == [0] * 20, outputs
        assert len({json.loads(printed)["id"] for printed, _ in outputs}) == 20
        require_whole(before, rows_of(sqlite3.connect(path), before))
        assert [copy.name for copy in fleet.home.glob("*.bak")] == ["taskctl.db.0001.bak"]
        assert rows_of(sqlite3.connect(fleet.home / "taskctl.db.0001.bak"), before) == before
        require_that_work_goes_on(fleet)


def test_a_postgresql_board_waits_for_db_upgrade(make_fleet):
    with make_fleet("postgresql", empty=True) as fleet:
        with closing(psycopg2.connect(fleet.url)) as connection, connection:
            connection.cursor().execute(stored("postgresql.sql").decode())
        before = rows_of(psycopg2.connect(fleet.url), old_tables())
        assert "db upgrade" in fleet.cli("task", "list").stderr
        fleet.json("db", "upgrade")
        require_whole(before, rows_of(psycopg2.connect(fleet.url), before))
        require_that_work_goes_on(fleet)


def test_an_export_restores_to_what_its_board_upgrades_to(make_fleet, engine):
    def contents(fleet):
        with fleet.board().read() as tx:
            tables = [table for table in all_tables().sorted_tables if table.name != "events"]
            return {table.name: tx.rows(sa.select(table).order_by(*table.primary_key)) for table in tables}

    with make_fleet("sqlite", empty=True) as upgraded, make_fleet(engine, empty=True) as restored:
        (upgraded.home / "taskctl.db").write_bytes(stored("taskctl.db"))
        restored.json("import", "board", "-", input=stored("export.jsonl"))
        assert contents(restored) == contents(upgraded)
        require_that_work_goes_on(restored)

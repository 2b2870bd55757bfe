"""Wrote the files beside it. Run it from the root of a checkout of commit 95f483f, with that one's Python."""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, ".")
from taskctl.store.revision import CURRENT
from taskctl.store.tables import all_tables
from taskctl.webhooks.arrivals import Request
from taskctl.webhooks.intake import receive
from tests.harness import Fleet
from tests.postgres import PostgresServer, find_binaries
from tests.serving import add_source, add_template, signed, token_for

HERE = Path(__file__).parent


def fill(fleet):
    for name in ("pushed", "claimer", "worker", "idle"):
        fleet.agent(name, max_concurrent_tasks=2)
    fleet.task("Started with task status", assigned_to_agent="pushed", description="世界 🙂", tags=["a"])
    fleet.status(1, "in_progress", by="pushed")
    fleet.call("task_claim", by="claimer", task_id=fleet.task("Claimed", metadata={"z": [1.5, None]}))
    fleet.task("Run by a worker", assigned_to_agent="worker")
    times = {"lease_minutes": 5, "time_limit_minutes": 60}
    fleet.call("worker", by="worker", action="start", worker_id="w")
    fleet.call("worker", by="worker", action="claim", worker_id="w", slot=0, **times)
    fleet.task("An epic", depends_on=[1])
    fleet.task("Its subtask", parent_task_id=4)
    fleet.task("Asked about", assigned_to_agent="idle")
    fleet.call("escalation_trigger", by="idle", task_id=6, reason="May I drop it?")
    fleet.status(6, "blocked", by="idle", note="Waiting for an answer")
    fleet.status(fleet.task("Finished"), "done", note="It works", time_spent_minutes=5)
    fleet.call("handoff", by="pushed", action="create", to_agent="idle", next_action="Review it", done=["Wrote it"])
    fleet.call("task_comment", task_id=1, content="A comment")
    for agent, value in (("pushed", 1), ("claimer", 2)):
        fleet.call("output_record", by=agent, task_id=7, key="total", value=value)
    fleet.call("consistency_check", task_id=7, key="total")
    fleet.json("cron", "create", "morning", "--agent", "idle", "--cron", "0 9 * * *", "--message", "Wake up")
    fleet.json("template", "create", "daily", "--cron", "0 8 * * *", "--title", "Tidy up")
    add_source(fleet)
    add_template(fleet)
    body = b'{"title": "From a webhook"}'
    receive(fleet.board(), [Request("ci", {name.lower(): it for name, it in signed(body).items()}, body)])
    token_for(fleet, "claimer")
    fleet.cycle()
    with fleet.board().read() as tx:
        assert [table.name for table in all_tables().sorted_tables if not tx.rows(table.select())] == []
    fleet.board().engine.pool.dispose()


def save(name, data):
    (HERE / name).write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    assert CURRENT == "0001"
    with tempfile.TemporaryDirectory() as home, PostgresServer() as server:
        sqlite, postgres = Fleet(Path(home), None), Fleet(Path(home), server.create_database("board"))
        fill(sqlite)
        fill(postgres)
        save("export.jsonl.gz", sqlite.cli("export", "--with-secrets").stdout_bytes)
        sqlite.board().engine.pool.dispose()
        save("taskctl.db.gz", (Path(home) / "taskctl.db").read_bytes())
        dump = [find_binaries() / "pg_dump", "--inserts", "--no-owner", "--no-privileges", postgres.url]
        lines = subprocess.run(dump, capture_output=True, check=True).stdout.splitlines(keepends=True)
        save("postgresql.sql.gz", b"".join(line for line in lines if not line.startswith((b"\\", b"--"))))

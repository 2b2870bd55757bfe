"""Draws board.svg from a throwaway board: `python docs/images/board.py`."""

import asyncio
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from taskctl.config.host import HostConfig
from taskctl.store.board import Board
from taskctl.tools.session import Session
from taskctl.tui.api import Api
from taskctl.tui.app import TaskctlApp

NOW = datetime(2027, 1, 4, 9, 30, tzinfo=UTC)
# Hours old, status, priority, assignee, deadline and title.
TASKS = [
    (30, "done", "high", "coder", None, "Retry failed card payments with backoff"),
    (27, "done", "normal", "writer", None, "Draft the January release notes"),
    (22, "done", "normal", "reviewer", None, "Review the search indexing change"),
    (20, "done", "low", "ops", None, "Rotate the staging certificates"),
    (19, "cancelled", "low", None, None, "Try the old CSV importer again"),
    (9, "blocked", "high", "ops", "+8h", "Drop the legacy sessions table"),
    (7, "blocked", "normal", "writer", None, "Publish the API migration guide"),
    (6, "todo", "normal", "reviewer", "+2d", "Audit the OAuth scopes that we ask for"),
    (5, "todo", "low", None, None, "Tidy the flaky checkout tests"),
    (4, "in_progress", "high", "reviewer", "+9h", "Review the rate limiter"),
    (3, "todo", "high", "coder", "+7h", "Paginate the invoices endpoint"),
    (3, "in_progress", "normal", "writer", "+1d", "Document the webhook retries"),
    (2, "todo", "normal", None, None, "Find out why exports are slow"),
    (1, "in_progress", "urgent", "coder", "+3h", "Fix the login loop on Safari"),
]


def fill(home: Path) -> Session:
    config = HostConfig(home / "config.toml", home / "taskctl.db", None, NOW - timedelta(days=14))
    config.path.write_text('[transports.default]\ncommand = ["true"]\n[transports.human]\ncommand = ["true"]\n')
    session = Session(Board.open(config))
    session.call("config_set", {"key": "timezone", "value": "UTC"})
    session.call("config_set", {"key": "scheduler.priority_aging_minutes", "value": 0})
    for agent in ("coder", "ops", "reviewer", "writer"):
        session.call("agent_availability_set", {"agent_id": agent})
    session.call("scheduler_run_cycle")
    for hours, status, priority, assignee, deadline, title in TASKS:
        config.fixed_now = NOW - timedelta(hours=hours)
        fields = {"title": title, "priority": priority, "assigned_to_agent": assignee, "deadline": deadline}
        task = session.call("task_create", fields)
        config.fixed_now = NOW
        session.call("task_status", {"task_id": task["id"], "status": status, "note": "Waiting for a decision"})
    for agent in ("coder", "ops", "reviewer", "writer"):
        session.call("agent_heartbeat", {"agent_id": agent})
    session.call("escalation_trigger", {"task_id": 6, "reason": "May I drop the table?", "from_agent": "ops"})
    session.call("scheduler_run_cycle")
    return session


async def draw(session: Session) -> str:
    shell = TaskctlApp(Api(session))
    async with shell.run_test(size=(130, 25)) as pilot:
        await pilot.press("2", "right")
        await pilot.pause(1)
        return shell.export_screenshot(title="taskctl tui", simplify=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(__file__).with_suffix(".svg").write_text(asyncio.run(draw(fill(Path(folder)))))

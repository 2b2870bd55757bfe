"""The operator's part in the demo. It acts only on what the board's events say has happened."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from taskctl.errors import Conflict, TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.store.board import Board
from taskctl.tools.session import Session

AGENTS = {"architect": ["design"], "coder": ["python"], "reviewer": ["review", "release"]}
PLAN: list[Json] = [
    {"key": "design", "title": "Design the users API", "assigned_to_agent": "architect"},
    {"key": "schema", "title": "Write the database schema", "requires": ["python"], "depends_on": ["design"]},
    {"key": "guide", "title": "Write the API guide", "assigned_to_agent": "architect", "depends_on": ["design"]},
    {"key": "endpoints", "title": "Build the endpoints", "assigned_to_agent": "coder", "depends_on": ["schema"]},
    {"key": "release", "title": "Release 1.0", "requires": ["release"], "depends_on": ["guide", "endpoints"]},
]
_RESULTS = {"design": "REST, with one users resource", "guide": "The guide is written", "release": "1.0 is out"}
_HOTFIX = {"title": "Hotfix: login is down", "priority": "urgent", "metadata": {"result": "Login is back"}}
_SILENCE = timedelta(minutes=31)


class Story:
    def __init__(
        self, board: Board, tell: Callable[[Json], None], pace_seconds: float, patience_seconds: float
    ) -> None:
        """`tell` gets each event. The story fails if what it waits for takes longer than its patience."""
        self._board, self._client, self._tell = board, Session(board), tell
        self._pace_seconds, self._patience_seconds = pace_seconds, patience_seconds
        self._events: list[Json] = []

    def play(self) -> Json:
        ids = self._plan()
        self._until("coder to start the schema", "task.status_change", ids["schema"], status_to="in_progress")
        self._act("task_create", **_HOTFIX, assigned_to_agent="coder")
        self._until("the preemption", "task.status_change", ids["schema"], status_to="todo")
        self._until("the check", "task.check", ids["schema"])
        self._until("the schema to land", "task.status_change", ids["schema"], status_to="done")
        self._until("the handoff", "task.handoff", ids["endpoints"])
        found = self._until("the contradiction", "contradiction.found", ids["endpoints"])
        self._until("reviewer to stop", "task.status_change", ids["endpoints"], status_to="blocked")
        # In the TUI a person may have settled it first.
        with suppress(Conflict):
            self._act("contradiction_resolve", id=found["id"], accept_agent="coder", note="The server assigns ids")
        self._until("the review", "task.status_change", ids["endpoints"], status_to="done")
        self._let_time_pass(ids["guide"])
        self._until("architect to time out", "agent.timeout", None, agent_id="architect")
        self._until("the alert", "escalation.raised", None, trigger_condition="agent_timeout")
        self._act("task_assign", task_id=ids["guide"], assigned_to_agent="reviewer", note="architect is not answering")
        self._until("the release", "task.status_change", ids["release"], status_to="done")
        tasks = self._client.call("task_query", {"action": "list", "all": True})["items"]
        if unfinished := [task["id"] for task in tasks if task["status"] != "done"]:
            raise TaskctlError(f"The demo ended with these tasks not done: {unfinished}")
        return {"done": len(tasks), "events": len(self._events)}

    def _plan(self) -> dict[str, int]:
        for name, capabilities in AGENTS.items():
            self._client.call("agent_availability_set", {"agent_id": name, "capabilities": capabilities})
        checked = {"check": "schema", "project": next(iter(self._board.config.file.projects), None)}
        tasks = [
            task
            | {"idempotency_key": task["key"]}
            | (checked if task["key"] == "schema" else {})
            | {"metadata": {"result": _RESULTS[task["key"]]} if task["key"] in _RESULTS else {}}
            for task in PLAN
        ]
        return {task["key"]: task["id"] for task in self._client.call("task_plan", {"tasks": tasks})["items"]}

    def _let_time_pass(self, silent_task: int) -> None:
        def turns_are_over() -> bool:
            return not self._client.call("message_query", {"action": "list", "status": "sending"})["items"]

        self._until("architect to start the guide", "task.status_change", silent_task, status_to="in_progress")
        # A turn that spanned the jump would look lost.
        self._follow_until("every turn to end", turns_are_over)
        config = self._board.config
        assert config.fixed_now
        config.fixed_now += _SILENCE
        self._tell({"kind": "demo.clock", "data": {"minutes": _SILENCE // timedelta(minutes=1)}})
        # The scheduler runs a cycle on every change.
        self._act("task_comment", task_id=silent_task, content="Any news?")

    def _act(self, tool: str, **arguments: object) -> None:
        # A person takes longer than an agent.
        self._board.stop.wait(3 * self._pace_seconds)
        self._client.call(tool, arguments)

    def _until(self, what: str, kind: str, task_id: int | None, **data: object) -> Json:
        """Returns the data of the first such event, which may have come already."""

        def matching() -> list[Json]:
            alike = (event for event in self._events if (event["kind"], event["task_id"]) == (kind, task_id))
            return [event["data"] for event in alike if data.items() <= event["data"].items()]

        self._follow_until(what, matching)
        return matching()[0]

    def _follow_until(self, what: str, has_happened: Callable[[], object]) -> None:
        give_up_at = time.monotonic() + self._patience_seconds
        while not has_happened():
            if self._board.stop.is_set() or time.monotonic() > give_up_at:
                raise TaskctlError(f"The demo stalled while waiting for {what}")
            cursor = self._events[-1]["id"] if self._events else 0
            for event in self._client.call("event_query", {"since": cursor, "wait_seconds": 1})["items"]:
                self._events.append(event)
                self._tell(event)
                if event["kind"] in ("message.failed", "message.dead"):
                    failed = self._client.call("message_query", {"action": "get", "id": event["data"]["id"]})
                    raise TaskctlError(f"A turn of {failed['recipient']} failed: {failed['last_error']}")

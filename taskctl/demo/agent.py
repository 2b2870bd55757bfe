"""One turn of a scripted agent: `agent.py PACE_SECONDS`, started by a command transport with the wake on stdin.

Like a real agent, it knows the board only through its messages and the `taskctl` command.
"""

import fcntl
import json
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# The demo holds a lock on this file, in the folder where agents run, for as long as it lasts.
CURTAIN = "demo.lock"
PROJECT, SCHEMA = "api", "schema.sql"


class Refused(Exception):
    """The board answered with `conflict`."""


class Agent:
    def __init__(self, pace_seconds: float) -> None:
        self.name, self._pace_seconds = os.environ["TASKCTL_AGENT"], pace_seconds
        batch = [sys.executable, "-P", "-m", "taskctl", "call", "--batch"]
        self.cli = subprocess.Popen(batch, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def call(self, tool: str, **arguments: Any) -> Json:
        assert self.cli.stdin and self.cli.stdout
        print(json.dumps({"tool": tool, "args": arguments}), file=self.cli.stdin, flush=True)
        answer: Json = json.loads(self.cli.stdout.readline())
        if error := answer.get("error"):
            raise (Refused if error["code"] == "conflict" else RuntimeError)(error["message"])
        time.sleep(self._pace_seconds)
        return answer

    def report(self, task: Json, status: str, note: str | None = None) -> None:
        self.call("task_status", task_id=task["id"], status=status, note=note)

    def take_up(self, task_id: int) -> None:
        task = self.call("task_query", action="get", id=task_id)
        self.report(task, "in_progress")
        if note := SCRIPTS.get((task["idempotency_key"], self.name), _just_do_it)(self, task):
            self.report(task, "done", note)

    def review(self, task_id: int) -> None:
        change = self.call("task_diff", task_id=task_id)
        if "email TEXT UNIQUE" in change["diff"]:
            self.call(
                "task_approve", task_id=task_id, commit=change["commit"], note="I read the diff, and emails are unique"
            )
        else:
            self.call("task_reject", task_id=task_id, reason="Two users could share an email")


# Each script returns the closing note, or None if it leaves the task unfinished.
def _just_do_it(agent: Agent, task: Json) -> str | None:
    return str(task["metadata"].get("result", "Done"))


def _write_schema(agent: Agent, task: Json) -> str | None:
    if not task["comments"]:
        # Long work, which lasts until the agent is told to put it down.
        while agent.call("task_query", action="get", id=task["id"])["status"] == "in_progress":
            time.sleep(0.1)
        return None
    schema = Path(agent.call("task_worktree", task_id=task["id"])["path"] if task["project"] else ".", SCHEMA)
    try:
        schema.write_text("CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT UNIQUE,);\n")
        agent.report(task, "done", "Written")
    except Refused:
        schema.write_text("CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT UNIQUE);\n")
    return "Removed a stray comma, and the schema loads"


def _build_endpoints(agent: Agent, task: Json) -> str | None:
    agent.call("output_record", task_id=task["id"], key="api_design", value="POST /users")
    account = {"done": ["The endpoints and their tests"], "not_done": ["Review"], "next_action": "Review the routes"}
    agent.call("handoff", action="create", task_id=task["id"], to_agent="reviewer", **account)
    return None


def _review_endpoints(agent: Agent, task: Json) -> str | None:
    if not task["contradictions"]:
        agent.call("output_record", task_id=task["id"], key="api_design", value="PUT /users/{id}")
    if agent.call("consistency_check", task_id=task["id"], agents=["coder", "reviewer"])["consistent"]:
        return "Reviewed against the settled design"
    agent.report(task, "blocked", "coder and I disagree on api_design")
    return None


def _fall_silent(agent: Agent, task: Json) -> str | None:
    return None


SCRIPTS = {
    ("schema", "coder"): _write_schema,
    ("endpoints", "coder"): _build_endpoints,
    ("endpoints", "reviewer"): _review_endpoints,
    ("guide", "architect"): _fall_silent,
}


def _leave_with_the_demo(agent: Agent) -> None:
    with open(CURTAIN) as curtain:
        fcntl.flock(curtain, fcntl.LOCK_SH)
    agent.cli.kill()
    os._exit(0)


def main() -> None:
    wake = sys.stdin.read()
    orders = ("PAUSE", "START", "REVIEW")
    paused, started, to_review = (re.findall(rf"^{order} #(\d+)", wake, re.MULTILINE) for order in orders)
    if not paused + started + to_review:
        return
    agent = Agent(float(sys.argv[1]))
    threading.Thread(target=_leave_with_the_demo, args=(agent,), daemon=True).start()
    with agent.cli:
        for task_id in paused:
            agent.call("task_comment", task_id=task_id, content="Paused with the users table half written")
        for task_id in to_review:
            agent.review(int(task_id))
        for task_id in started:
            agent.take_up(int(task_id))


if __name__ == "__main__":
    main()

"""What a worker's program reads on stdin."""

from dataclasses import dataclass, field
from typing import Any

import orjson

from taskctl.formats.jsonio import Json
from taskctl.tasks.wording import command_for, task_line

PROMPT_BYTES = 32_000
INSTRUCTIONS_BYTES = 16_000
DIFF_BYTES = 20_000

_USES = {
    "done": "When it is finished",
    "blocked": "If it must wait for something",
    "escalate": "To ask a person, and then exit",
    "handoff": "To pass it to another agent",
}
_VERDICTS = {"approve": "If it does what the task asks, and does it well", "reject": "If it must change"}
# The board's own bookkeeping would only cost the agent tokens.
_LEFT_OUT = (
    *("commands", "uuid", "assigned_at", "updated_at", "status_changed_at", "last_activity_at", "lease_expires_at"),
    *("original_priority", "idempotency_key", "escalation_level", "not_before", "notice", "allowance_usd"),
    *("input_tokens", "cached_tokens", "output_tokens", "cost_usd", "model", "session_id"),
)
# The parts of a task that grow as it is worked on, and the field that names the author of each row.
_AUTHORS = {"comments": "author", "handoffs": "from_agent", "history": "agent_id"}
# The lines between the blocks of JSON.
_HEADING_BYTES = 1000
_NARROWEST = 60


@dataclass(frozen=True)
class Briefing:
    """Users' text stays inside JSON strings, where it cannot pose as a part of these instructions."""

    task: Json
    agent: str
    instructions: str = ""
    # How the program must spell the command.
    taskctl: str = "taskctl"
    # More lines about how to do this task.
    advice: list[str] = field(default_factory=list)

    def fresh(self) -> str:
        lines = [self.instructions, ""] if self.instructions else []
        lines += self._orders()
        if self.task["role"] == "work" and (runs := self.task["runs"]):
            ended = f"The last attempt ended as {runs[-1]['outcome']}."
            lines += ["", f'{ended} Read "runs" and "history" below before you start.']
        return self._with_task(lines, _filled(self.task))

    def resumed(self, last_run: Json) -> str:
        """For the session of that run, which has seen everything before it."""
        rest = ["", *([self.instructions, ""] if self.instructions else []), *self._orders()]
        opening = f"Go on with task {self.task['id']}. Your last run ended as {last_run['outcome']}."
        lines = [f"{opening} Report with the commands below, which are new. The whole task: {self._get_command}"]
        if news := self._news(last_run["started_at"]):
            lines += ["", "What is new:", _fitted(news, _room(rest) * 2 // 3).decode()]
        seen = (*_AUTHORS, "runs", "escalations")
        return self._with_task(lines + rest, _filled({key: it for key, it in self.task.items() if key not in seen}))

    def _orders(self) -> list[str]:
        task = self.task
        duty = "you are the reviewer of this task" if task["role"] == "review" else "this task is yours"
        lines = [f"You are {self.agent}, and {duty}: {task_line(task, 1000)}", ""]
        if notice := task.get("notice"):
            lines += [notice, ""]
        if task["role"] == "review":
            return lines + self._review_orders() + self.advice
        lines += ["Do it, then report with one of these commands. Exiting is not a report."]
        lines += [f"{use}: {self._spelled(task['commands'][name])}" for name, use in _USES.items()]
        if task["check"]:
            lines += ["Reporting it done runs its check. If that fails, fix the cause and report again."]
        if task["branch"]:
            lines += [
                "Work only in this folder, the task's own Git worktree. Leave your changes in it: taskctl commits, "
                "checks and merges them. Do not push or switch branch."
            ]
        if task["review"] and task["review"]["status"] in ("rejected", "returned"):
            lines += ['Your earlier work came back. Start with the "reason" under "review" below.']
        return lines + self.advice

    def _review_orders(self) -> list[str]:
        commands = {name: self._spelled(command) for name, command in self.task["commands"].items()}
        lines = ['The summary is under "review" below. Judge the work, and change nothing.']
        if "diff" in commands:
            lines += [f'This folder is a copy of the work. The change is under "diff", and in full: {commands["diff"]}']
        lines += ["Give your verdict with one of these commands. Exiting is not a verdict."]
        return lines + [f"{use}: {commands[name]}" for name, use in _VERDICTS.items()]

    def _news(self, since: str) -> Json:
        answers = [row for row in self.task["escalations"] if row["response_received"]]
        others = {
            part: [row for row in self.task[part] if row["created_at"] >= since and row[author] != self.agent]
            for part, author in _AUTHORS.items()
        }
        return _filled({"answers": answers, "review": self.task.get("review")} | others)

    def _with_task(self, lines: list[str], context: Json) -> str:
        """The description and the rest each get half of the room, and whatever the other leaves."""
        room, shown = _room(lines), _json(context)
        if len(shown) > room:
            description = {"description": context.pop("description")} if "description" in context else {}
            described = _fitted(description, max(room // 2, room - len(_json(context))))
            shown = b"\n".join([described, _fitted(context, room - len(described))][not description :])
            lines = [
                *lines,
                "",
                f"Long texts and older rows are left out below. Read the rest with: {self._get_command}",
            ]
        return "\n".join([*lines, "", "The task:", shown.decode(), ""])

    @property
    def _get_command(self) -> str:
        return self._spelled(command_for(self.agent, f"task get {self.task['id']}"))

    def _spelled(self, command: str) -> str:
        return self.taskctl + command.removeprefix("taskctl")


def _room(lines: list[str]) -> int:
    return PROMPT_BYTES - _HEADING_BYTES - len("\n".join(lines).encode())


def _json(value: Json) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2)


def _fitted(fields: Json, size: int) -> bytes:
    text, width = _json(fields), size
    while len(text) > size and width > _NARROWEST:
        text, width = _json({name: _clipped(value, width) for name, value in fields.items()}), width * 4 // 5
    return text if len(text) <= size else b"{}"


def _clipped(value: Any, width: int) -> Any:
    """A text keeps its start and its end. A list keeps its latest rows, the very latest at the greatest length."""
    if isinstance(value, list):
        rows = value[-max(1, width // 200) :]
        return [_clipped_row(row, max(width // (len(rows) - place), _NARROWEST)) for place, row in enumerate(rows)]
    text = _json(value).decode() if isinstance(value, dict) else value
    if isinstance(text, str) and len(text) > width:
        return f"{text[: width * 2 // 3]}[… {len(text) - width:,} characters left out …]{text[-width // 3 :]}"
    return value


def _clipped_row(row: Any, width: int) -> Any:
    return (
        {name: _clipped(value, width) for name, value in row.items()} if isinstance(row, dict) else _clipped(row, width)
    )


def _filled(fields: Json) -> Json:
    """Without bookkeeping or empty fields, here and in the rows of its parts."""
    return {
        name: [_filled(row) if isinstance(row, dict) else row for row in value] if isinstance(value, list) else value
        for name, value in fields.items()
        if name not in _LEFT_OUT and (value or (name, value) == ("exit_code", 0))
    }

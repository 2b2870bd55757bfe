"""Completes task ids and agent names from the board."""

from collections.abc import Sequence
from typing import Any

from taskctl.cli.invocation import current
from taskctl.cli.names import AGENT_PARAMETERS
from taskctl.errors import TaskctlError
from taskctl.formats.text import one_line


def _rows(tool: str, fields: list[str], **filters: Any) -> list[dict[str, Any]]:
    try:
        return list(current().call(tool, {"action": "list", "limit": 2000, "fields": fields} | filters)["items"])
    except TaskctlError:  # An error would be printed into the middle of the line being typed.
        return []


def complete_task(incomplete: str) -> list[tuple[str, str]]:
    tasks = _rows("task_query", ["id", "title"], status="open")
    # Shell scripts evaluate the description, so it keeps only plain characters.
    return [
        (str(task["id"]), "".join(c if c.isalnum() or c in " .,-" else " " for c in one_line(task["title"], 60)))
        for task in [task for task in tasks if str(task["id"]).startswith(incomplete)][:100]
    ]


def complete_agent(incomplete: str) -> list[str]:
    return [agent["agent_id"] for agent in _rows("agent_query", ["agent_id"])]


def offers(parameter: str, noun: str, incomplete: str) -> Sequence[str | tuple[str, str]]:
    if parameter.endswith(("task_id", "task_ids")) or parameter == "depends_on" or (parameter, noun) == ("id", "task"):
        return complete_task(incomplete)
    return complete_agent(incomplete) if parameter in (*AGENT_PARAMETERS, "agents", "accept_agent") else []

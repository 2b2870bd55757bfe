"""Names typed where a tool wants an id."""

from typing import TYPE_CHECKING

from taskctl.cli.aliases import is_id
from taskctl.cli.invocation import current
from taskctl.errors import Forbidden, Invalid, NotFound
from taskctl.formats.jsonio import Json

if TYPE_CHECKING:
    from taskctl.tools.declaration import Usage

AGENT_PARAMETERS = (
    "agent_id",
    "agentId",
    "assigned_to",
    "assigned_to_agent",
    "from_agent",
    "to_agent",
    "reports_to",
    "recipient",
    "reviewer",
    "created_by",
)
_MAY_BE_NONE = ("assigned_to_agent", "reviewer", "deadline", "not_before", "parent_task_id")
# gh's reasons for closing an issue without doing it. What depends on such a task must not start.
_NOT_DONE = ("not planned", "not_planned", "duplicate")
# By noun, the command that lists its things, and the fields that name one.
_LISTS = {
    "cron": (("cron", "jobs"), ("name",)),
    "rule": (("rule", "list"), ("name",)),
    "template": (("template", "list"), ("name",)),
    "token": (("token", "list"), ("name", "agent_id")),
    "webhook-template": (("webhook-template", "list"), ("name",)),
}


def with_names_resolved(usage: "Usage", arguments: Json) -> Json:
    """`me` is the caller, `none` empties a field, and a template, rule, job or token may be given by its name."""
    noun, resolved = usage.stands_for[0], dict(arguments)
    for name, value in arguments.items():
        if name in AGENT_PARAMETERS and (value == "@me" or (value == "me" and not _is_an_agent(value))):
            resolved[name] = current().call("board_info")["caller"]
        elif usage.action.writes and noun == "task" and _means_none(name, value):
            resolved[name] = None
    if arguments.get("priority") == "0":  # Beads' highest. To a tool, 0 means that none was given.
        resolved["priority"] = "urgent"
    if usage.command == ("task", "close") and arguments.get("note") in _NOT_DONE:
        resolved["status"] = "cancelled"
    typed = arguments.get("id")
    if noun in _LISTS and typed and not is_id(typed) and "source" not in arguments:
        resolved["id"] = _id_of(noun, typed)
    return resolved


def _means_none(name: str, value: object) -> bool:
    is_none = name in _MAY_BE_NONE and value in ("none", "nobody")
    return is_none and not (name in AGENT_PARAMETERS and _is_an_agent(str(value)))


def _is_an_agent(name: str) -> bool:
    try:
        current().call("agent_query", {"action": "get", "agent_id": name})
    except (NotFound, Forbidden):
        return False
    return True


def _id_of(noun: str, typed: str) -> int:
    from taskctl.tools.catalog import usage_for

    command, fields = _LISTS[noun]
    usage = usage_for(command)
    assert usage
    rows = current().call(usage.action.tool, usage.action.arguments({"all": True}))["items"]
    ids = [int(row["id"]) for row in rows if typed.casefold() in (str(row[name] or "").casefold() for name in fields)]
    if len(ids) == 1:
        return ids[0]
    if ids:
        raise Invalid(f"Several have the name {typed[:60]!r}", f"Give the id: {', '.join(map(str, ids[:20]))}.")
    hint = f"See: taskctl {' '.join(command)}" + ". For one of OpenClaw's own jobs, add --source openclaw" * (
        noun == "cron"
    )
    raise Invalid(f"id: {typed[:60]!r} is neither an id nor a known name", hint, {"id": "not known"})

"""Permission groups, their aliases, and what a caller's entry expands to."""

from collections.abc import Mapping, Sequence

from taskctl.formats.values import HUMAN

GROUPS = (
    *("tasks_read", "tasks_write", "worklogs_read", "worklogs_write"),
    *("agents_read", "agents_write", "agents_admin"),
    *("escalation_read", "escalation_write", "escalation_admin"),
    *("webhook_read", "webhook_admin", "scheduler_read", "scheduler_admin", "cron_read", "cron_admin", "system"),
)
# No entry can grant the first of these, and none can take away the second.
OPERATOR = "operator"
ANYONE = "anyone"
EVERY_AGENT = "*"

_TASK_AREAS = ("tasks", "worklogs", "agents", "escalation")
ALIASES = {
    "full": GROUPS,
    "read_all": (*(group for group in GROUPS if group.endswith("_read")), "system"),
    "write_all": tuple(group for group in GROUPS if group.endswith(("_write", "_admin"))),
    "task_ops": ("system", "webhook_read", *(f"{area}_{use}" for area in _TASK_AREAS for use in ("read", "write"))),
}


def expand(names: Sequence[str]) -> set[str]:
    return {group for name in names for group in ALIASES.get(name, (name,))}


def groups_of(caller: str, entries: Mapping[str, Sequence[str]]) -> set[str]:
    """An agent's own entry replaces the `*` entry."""
    if caller == HUMAN:
        return {*GROUPS, OPERATOR, ANYONE}
    return expand(entries.get(caller, entries.get(EVERY_AGENT, ()))) | {ANYONE}

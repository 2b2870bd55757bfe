"""Imports the plugin's tasks, their history and its agents."""

from collections.abc import Iterator

from taskctl.agents.fields import Availability
from taskctl.agents.registry import all_agents
from taskctl.formats.values import HUMAN, STATUSES, SYSTEM
from taskctl.store.row_sets import default_of
from taskctl.store.tables.agents import agents
from taskctl.store.tables.comments import task_comments
from taskctl.store.tables.tasks import tasks, work_logs
from taskctl.store.transaction import Row
from taskctl.transfer import plugin_automation, plugin_escalations
from taskctl.transfer.links import closing_edges
from taskctl.transfer.loader import Loader
from taskctl.transfer.plugin_copier import Copier
from taskctl.transfer.plugin_source import PluginData
from taskctl.transfer.records import Record, own_uuid

_LATER_STATUSES = {"unblocked": "todo", "waiting": "blocked"}
_AUTOMATIC_CREATORS = ("webhook", "cron-template")


def import_plugin(loader: Loader, data: PluginData) -> None:
    copier = Copier(loader, data)
    loader.load(_tasks(copier), with_history=True)
    for where, edge in data.rows("task_dependencies"):
        if task_id := copier.task_id(edge["task_id"]):
            loader.link(task_id, str(edge["depends_on_task_id"]), edge["dependency_type"], where, edge["created_at"])
    copier.copy("work_logs", work_logs, _work_log)
    copier.copy("task_comments", task_comments, _comment)
    _copy_agents(copier)
    plugin_escalations.copy_escalations(copier)
    plugin_automation.copy_webhooks(copier)
    plugin_automation.copy_task_templates(copier)
    if loader.new_ids and not loader.board_was_empty:
        loader.report.afterwards.append(
            "The board had tasks already, so these have new ids. Each has its old id as plugin_id in its metadata."
        )


def _tasks(copier: Copier) -> Iterator[Record]:
    for where, row in copier.data.rows("tasks"):
        parent, uuid = row.pop("parent_task_id", None), own_uuid("plugin", row.pop("uuid"))
        if (chosen := _priority_before_ageing(row, row.pop("priority_set_by", SYSTEM))) is not None:
            row["original_priority"] = chosen
            copier.report.changed(
                "Its priority had only aged, so alerts and preemption use the one that was set", where
            )
        extra = {name: row.pop(name) for name in list(row) if name not in tasks.c}
        if not isinstance(row.get("metadata", {}), dict):
            extra["metadata"] = row.pop("metadata")
        if not copier.loader.board_was_empty:
            extra["plugin_id"] = row["id"]
        if (status := row["status"]) not in STATUSES:
            row["status"], extra["plugin_status"] = _LATER_STATUSES.get(status, "blocked"), status
            copier.report.changed(f"The status {status} became {row['status']}", where)
        if (creator := row["created_by_agent"]) in _AUTOMATIC_CREATORS:
            row |= {"created_by_agent": SYSTEM, "untrusted": creator == "webhook"}
            copier.report.changed(f"The creator {creator} became {SYSTEM}", where)
        row["closed_at"] = row.get("status_changed_at")
        row["tags"] = [tag for tag in row.get("tags", ()) if isinstance(tag, str)]
        yield Record(where, uuid, (str(row["id"]),), row, extra, parent and str(parent))


def _priority_before_ageing(row: Row, last_set_by: str) -> int | None:
    """The plugin ages the priority itself, so that most of a backlog would arrive as urgent."""
    chosen = row["metadata"].get("original_priority") if isinstance(row.get("metadata"), dict) else None
    return chosen if last_set_by == SYSTEM and type(chosen) is int and row["priority"] < chosen <= 4 else None


def _work_log(where: str, row: Row) -> Row:
    # The plugin writes 0 on every row that logs no time.
    return row | {"time_spent_minutes": row.get("time_spent_minutes") or None}


def _comment(where: str, row: Row) -> Row:
    edited_at = row.pop("updated_at", row["created_at"])
    return row | ({"updated_at": edited_at} if edited_at != row["created_at"] else {})


def _copy_agents(copier: Copier) -> None:
    """An agent that is registered already, as `config import` leaves it, gains what has not been set here."""
    tx, report = copier.tx, copier.report
    here: dict[str, Row] = {agent["agent_id"]: dict(agent) for agent in all_agents(tx)}
    arriving: dict[str, Row] = {}
    for where, row in copier.data.rows("agent_availability"):
        agent = copier.fit(agents, where, row)
        ours = here.get(agent["agent_id"])
        if agent["agent_id"].lower() in (HUMAN, SYSTEM) or agent["agent_id"] in arriving:
            report.skipped("The agent's id is reserved or taken", where)
        elif ours and ours["created_at"] == agent["created_at"]:
            report.already_here["agents"] += 1
        else:
            set_here = {name: value for name, value in (ours or {}).items() if value != default_of(agents.c[name])}
            arriving[agent["agent_id"]] = _agent(copier, where, agent) | set_here | {"created_at": agent["created_at"]}
    if watching := sorted(name for name, agent in arriving.items() if agent.get("current_status") == "observation"):
        report.afterwards.append(
            f"Agents with the status observation got work in the plugin, and get none here: {', '.join(watching)}. "
            "To give one work: taskctl agent status available --agent AGENT"
        )
    reports_to = [
        (name, agent["reports_to"]) for name, agent in (arriving | here | arriving).items() if agent.get("reports_to")
    ]
    for name, superior in closing_edges(reports_to):
        arriving.setdefault(name, here.get(name, {}))["reports_to"] = None
        report.skipped("The reports_to would close a cycle", f"agent_availability {name}: {superior}")
    for name in arriving.keys() & here.keys():
        tx.update(agents, name, arriving.pop(name))
        report.imported["agents"] += 1
    copier.loader.write("agents", agents, list(arriving.values()))


def _agent(copier: Copier, where: str, agent: Row) -> Row:
    if agent.get("working_days") == []:
        del agent["working_days"]
        agent["current_status"] = "off_duty"
        copier.report.changed("The agent has no working days, so it is off_duty", where)
    accepted, faults = copier.checked(Availability, agent)
    for name, fault in faults.items():
        agent["metadata"] = agent["metadata"] | {name: agent.pop(name)}
        copier.report.changed("taskctl refuses this value, so it is in the metadata", f"{where}: {fault}")
    seen = {
        "current_task_id": copier.task_id(agent.get("current_task_id")),
        "last_seen_at": agent.get("last_heartbeat"),
    }
    return agent | accepted | seen

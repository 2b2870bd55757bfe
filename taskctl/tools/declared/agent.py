"""Agents and their health."""

from typing import Annotated

from taskctl.agents import registry
from taskctl.agents.fields import AgentStatus, Availability
from taskctl.agents.hours import WORKING_STATUSES
from taskctl.agents.liveness import note_signs_of_life, silent_agents
from taskctl.formats.inputs import Flags, Input, optional, required, seldom
from taskctl.formats.jsonio import Json
from taskctl.formats.values import AgentId, Capabilities, Id, Minutes, Name
from taskctl.formats.versions import Guarded, require_version, version_of
from taskctl.runs.leases import live_runs_of, renew_claims
from taskctl.runs.trouble import end_trouble
from taskctl.runs.updates import runs_of_caller, take_updates
from taskctl.store.paging import Listing, page_of
from taskctl.store.rows import Agent
from taskctl.store.tables.agents import agents
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import get_task
from taskctl.tools.declaration import action

_COLUMNS = "agent_id role current_status trouble current_task_id last_seen_at capabilities"


class OwnAgent(Input):
    agent_id: AgentId | None = optional("Default: the caller")


class NamedAgent(Input):
    agent_id: AgentId = required("The agent")


class Heartbeat(OwnAgent):
    run_id: Id | None = seldom("The caller's run")


class Agents(Listing):
    agent_id: AgentId | None = optional("The agent")
    status: AgentStatus | None = seldom("Only those with this status")
    capabilities: Annotated[Capabilities, Flags("--capability")] = seldom("Only those with these", [])

    def described(self, tx: Tx) -> list[Json]:
        return [
            agent
            for agent in registry.describe_agents(tx, registry.all_agents(tx))
            if self.status in (None, agent["current_status"]) and set(self.capabilities) <= set(agent["capabilities"])
        ]


class AgentChanges(Guarded, Availability):
    role: Name | None = seldom("What it does")


class StatusUpdate(OwnAgent):
    status: AgentStatus = required("Only available and busy agents get work")
    current_task_id: Annotated[Id | None, Flags("--task")] = optional("What it is working on")


class Registration(OwnAgent):
    role: Name | None = optional("What it does")
    channel: Name | None = optional("Where its messages go")


class HealthCheck(Input):
    timeout_minutes: Annotated[Minutes | None, Flags("--timeout")] = optional("Default: the board's setting")


def _shown(tx: Tx, agent: Agent) -> Json:
    return registry.describe_agents(tx, [agent])[0] | {"version": version_of(agent, Availability.model_fields)}


def _heard_from(tx: Tx, named: str | None) -> str:
    agent_id = registry.subject_agent(tx, named)
    registry.ensure_agent(tx, agent_id)
    note_signs_of_life(tx, [agent_id])
    return agent_id


@action("agent_register", "agents_write", "agent register AGENT_ID", "agent register coder --role backend")
def register(tx: Tx, args: Registration) -> Json:
    """Register an agent, or change its role and channel."""
    return _shown(tx, registry.save_agent(tx, registry.subject_agent(tx, args.agent_id), args.given("agent_id")))


@action("agent_deregister", "agents_write", "agent deregister AGENT_ID", "agent deregister coder")
def deregister(tx: Tx, args: OwnAgent) -> Json:
    """Remove an agent and release its open tasks."""
    agent_id = registry.subject_agent(tx, args.agent_id)
    end_trouble(tx, tx.get(agents, agent_id, "agent"))
    return {"agent_id": agent_id, "released_tasks": registry.remove_agent(tx, agent_id, tx.caller)}


@action(
    "agent_availability_set",
    "agents_admin",
    "agent set AGENT_ID",
    "agent set coder --start 9:00 --end 17:00 --days mon-fri --capability python,sql --slots 2",
    edits=True,
    aliases=("agent hours|config",),
    fallbacks=("agent register",),
)
def set_availability(tx: Tx, args: AgentChanges) -> Json:
    """Set an agent's hours, capacity, capabilities and transport."""
    current = version_of(tx.find(agents, args.agent_id), Availability.model_fields)
    require_version(args.if_version, current, f"The agent {args.agent_id}")
    return _shown(tx, registry.save_agent(tx, args.agent_id, args.given("agent_id")))


@action(
    "agent_status_update",
    "agents_write",
    "agent status STATUS",
    "agent status off_duty --as coder",
    aliases=("agent set-status", "agent pause|disable|stop|suspend AGENT_ID status=off_duty"),
    fallbacks=("agent status|set-status|set AGENT_ID STATUS",),
)
def update_status(tx: Tx, args: StatusUpdate) -> Json:
    """Set an agent's status."""
    agent_id = registry.subject_agent(tx, args.agent_id)
    if args.status in WORKING_STATUSES:
        # Whoever says that it is working vouches for it, which ends a timeout.
        _heard_from(tx, agent_id)
    task_id = args.current_task_id and get_task(tx, args.current_task_id)["id"]
    return _shown(tx, registry.save_agent(tx, agent_id, {"current_status": args.status, "current_task_id": task_id}))


@action(
    "agent_resume",
    "agents_admin",
    "agent resume AGENT_ID",
    "agent resume coder",
    aliases=("agent unpause|retry|enable",),
    fallbacks=("resume",),
)
def resume(tx: Tx, args: NamedAgent) -> Json:
    """End an agent's pause, whether its trouble or its status made it."""
    agent = tx.get(agents, args.agent_id, "agent")
    end_trouble(tx, agent)
    tx.update(agents, args.agent_id, {"pauses": 0})
    status = {} if agent["current_status"] in WORKING_STATUSES else {"current_status": "available"}
    return _shown(tx, registry.save_agent(tx, args.agent_id, status))


@action(
    "agent_heartbeat",
    "agents_write",
    "agent heartbeat AGENT_ID",
    "agent heartbeat --as coder",
    environment={"run_id": "TASKCTL_RUN"},
    aliases=("heartbeat", "agent ping", "task heartbeat|renew agent_id="),
)
def heartbeat(tx: Tx, args: Heartbeat) -> Json:
    """Show that an agent is alive, renew its claims, and hear of changes to its tasks."""
    agent_id = _heard_from(tx, args.agent_id)
    tx.update(agents, agent_id, {"last_heartbeat": tx.now})
    renew_claims(tx, live_runs_of(tx, agent_id))
    updates = take_updates(tx, runs_of_caller(tx, agent_id, args.run_id))
    return {"agent_id": agent_id, "last_heartbeat": tx.now, "updates": updates}


@action(
    "agent_query.list",
    "agents_read",
    "agent list",
    "agent list",
    columns=_COLUMNS,
    aliases=("workers",),
    fallbacks=("agent status",),
)
def list_all(tx: Tx, args: Agents) -> Json:
    """List agents."""
    return page_of(args, args.described(tx), long=("metadata",))


@action("agent_query.get", "agents_read", "agent get AGENT_ID", "agent get coder", fallbacks=("agent", "agent status"))
def get(tx: Tx, args: OwnAgent) -> Json:
    """Show an agent."""
    return _shown(tx, tx.get(agents, args.agent_id or registry.subject_agent(tx, None), "agent"))


@action("agent_query.who_is_available", "agents_read", "agent available", "agent available", columns=_COLUMNS)
def available(tx: Tx, args: Agents) -> Json:
    """List agents that could take a task now."""
    return page_of(args, [agent for agent in args.described(tx) if agent["can_take_work"]], long=("metadata",))


@action(
    "agent_health_check",
    "agents_read",
    "agent health",
    "agent health --timeout 10",
    problem=lambda report: bool(report["timed_out"]),
)
def health_check(tx: Tx, args: HealthCheck) -> Json:
    """List silent agents, and those that share a channel."""
    minutes = tx.settings.scheduler.agent_timeout_minutes if args.timeout_minutes is None else args.timeout_minutes
    timed_out = [
        {"agent_id": agent["agent_id"], "last_seen_at": agent["last_seen_at"], "tasks": agent["tasks"]}
        | {"silent_minutes": int((tx.now - agent["silent_since"]).total_seconds() // 60)}
        for agent in silent_agents(tx, minutes)
    ]
    return {"timeout_minutes": minutes, "timed_out": timed_out, "shared_channels": registry.shared_channels(tx)}

"""Jobs that wake an agent on a schedule: the board's own, or OpenClaw's."""

from collections.abc import Callable
from functools import partial
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field

from taskctl.config.permissions import ANYONE
from taskctl.cron import jobs, overview
from taskctl.cron.expressions import Expression
from taskctl.cron.job_fields import JobChanges, JobRef, NewJob, Sourced, Toggle
from taskctl.cron.openclaw_jobs import OpenClawJobs
from taskctl.cron.schedules import next_tick
from taskctl.formats.inputs import Flags, Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.times import local_text
from taskctl.formats.values import AgentId, Count, StartTime, Zone
from taskctl.formats.versions import versioned
from taskctl.store.paging import Listing, page_of
from taskctl.store.transaction import Tx
from taskctl.tools.declaration import Outcome, action


class Jobs(Listing, Sourced):
    agent_id: AgentId | None = optional("Only this agent's")


class Preview(Input):
    expr: Expression = required("Five cron fields, in quotes")
    tz: Zone | None = optional("Its time zone; by default the board's")
    count: Annotated[Count, Field(ge=1, le=1000), Flags("-n")] = optional("How many times", 5)
    after: Annotated[StartTime | None, Flags("--from")] = optional("Default: now")


def _openclaw(tx: Tx) -> OpenClawJobs:
    return OpenClawJobs(tx.board.config, tx.settings.timezone)


@action(
    "cron_list",
    "cron_read",
    "cron list",
    "cron list",
    "cron list --source openclaw",
    listed=False,
    columns="kind id name enabled schedule agent_id next_run_at",
)
def list_all(tx: Tx, args: Jobs) -> Outcome:
    """List task templates and wake jobs, soonest first."""
    if args.source == "openclaw":
        return lambda: page_of(args, overview.soonest_first([], _openclaw(tx).listed(args.agent_id)))
    templates = overview.templates_for(tx, args.agent_id)
    return page_of(args, overview.soonest_first(templates, jobs.listed(tx, args.agent_id)))


@action(
    "cron_preview",
    ANYONE,
    "cron preview EXPR",
    'cron preview "30 2 * * *" --tz America/Toronto',
    listed=False,
    aliases=("cron next",),
)
def preview(tx: Tx, args: Preview) -> Json:
    """Show the next times at which a cron expression fires."""
    schedule = {"kind": "cron", "expr": args.expr, "tz": args.tz or tx.settings.timezone}
    zone, tick, items = ZoneInfo(schedule["tz"]), args.after or tx.now, []
    for _ in range(args.count):
        tick = next_tick(schedule, tick)
        items.append({"at": tick, "local": f"{tick.astimezone(zone):%a} {local_text(tick, zone)}"})
    return {"items": items, "next_offset": None}


@action(
    "task_system_cron_query",
    "cron_read",
    "cron jobs",
    "cron jobs --agent coder",
    columns="id name agentId enabled message next_run_at",
)
def query(tx: Tx, args: Jobs) -> Outcome:
    """List jobs that wake an agent on a schedule."""
    if args.source == "openclaw":
        return lambda: page_of(args, [versioned(job) for job in _openclaw(tx).listed(args.agent_id)], long=("version",))
    return page_of(args, [versioned(job) for job in jobs.listed(tx, args.agent_id)], long=("version",))


@action(
    "task_system_cron_manage.create",
    "cron_admin",
    "cron create NAME",
    'cron create inbox --agent coder --cron "0 9 * * mon-fri" -m "Go through the mail of {{date}}"',
    'cron create watch --agent ops --every 15m -m "Check the queue" --source openclaw',
    fallbacks=("cron create name=$message",),
)
def create(tx: Tx, args: NewJob) -> Outcome:
    """Wake an agent with a message, on a schedule."""
    return partial(_openclaw(tx).create, args) if args.source == "openclaw" else jobs.create(tx, args)


@action("task_system_cron_manage.update", "cron_admin", "cron update ID", "cron update 1 --every 1h", edits=True)
def update(tx: Tx, args: JobChanges) -> Outcome:
    """Change a wake job."""

    def require_unchanged(listed: Callable[[None], list[Json]]) -> JobChanges:
        for job in listed(None) if args.if_version else ():
            if str(job["id"]) == args.id.removeprefix("#"):
                args.unchanged(job, f"Job {args.id}")
        return args

    if args.source == "openclaw":
        theirs = _openclaw(tx)
        return lambda: theirs.update(require_unchanged(theirs.listed))
    return jobs.update(tx, require_unchanged(partial(jobs.listed, tx)))


@action(
    "task_system_cron_manage.toggle",
    "cron_admin",
    "cron toggle ID",
    "cron toggle 1",
    "cron toggle 1 --no-enabled",
    aliases=("cron enable|resume enabled=true", "cron disable|pause enabled=false"),
)
def toggle(tx: Tx, args: Toggle) -> Outcome:
    """Turn a wake job on or off."""
    return partial(_openclaw(tx).toggle, args) if args.source == "openclaw" else jobs.toggle(tx, args)


@action("task_system_cron_manage.delete", "cron_admin", "cron delete ID", "cron delete 1")
def delete(tx: Tx, args: JobRef) -> Outcome:
    """Delete a wake job."""
    return partial(_openclaw(tx).delete, args) if args.source == "openclaw" else jobs.delete(tx, args)

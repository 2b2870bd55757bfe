"""The board's own wake jobs."""

from taskctl.cron import saving
from taskctl.cron.job_fields import JobChanges, JobFields, JobRef, NewJob, Toggle
from taskctl.cron.schedules import TickTemplate
from taskctl.errors import Invalid
from taskctl.formats.inputs import Input
from taskctl.formats.values import HUMAN, Id
from taskctl.store.paging import equal_to
from taskctl.store.tables.agents import agents
from taskctl.store.tables.cron import cron_jobs
from taskctl.store.transaction import Row, Tx

_COLUMNS = {
    "name": "name",
    "agentId": "agent_id",
    "enabled": "enabled",
    "message": "message",
    "timeoutSeconds": "timeout_seconds",
    "sessionTarget": "session_target",
    "wakeMode": "wake_mode",
}
_PARAMETERS = {column: parameter for parameter, column in _COLUMNS.items()}


class _Stricter(Input):
    """What holds for our jobs but not for OpenClaw's."""

    id: Id | None = None
    message: TickTemplate | None = None


def listed(tx: Tx, agent_id: str | None) -> list[Row]:
    statement = cron_jobs.select().where(*equal_to(cron_jobs, agent_id=agent_id)).order_by(cron_jobs.c.id)
    return [_public(job) for job in tx.rows(statement)]


def create(tx: Tx, args: NewJob) -> Row:
    if args.agentId is None and tx.is_operator:
        raise Invalid("agentId: required", "Name the agent to wake with --agent.", {"agentId": "required"})
    fields = dict.fromkeys(_PARAMETERS) | {"agent_id": tx.caller, "enabled": True} | _columns(tx, args, None)
    if first := saving.namesake(tx, cron_jobs, fields):
        return saving.as_repeat("cron update", _with_warning(tx, first), _public(fields))
    return _with_warning(tx, saving.create(tx, cron_jobs, fields))


def update(tx: Tx, args: JobChanges) -> Row:
    job = _job(tx, args)
    return _with_warning(tx, saving.change(tx, cron_jobs, job, _columns(tx, args, job["schedule"])))


def toggle(tx: Tx, args: Toggle) -> Row:
    job = _job(tx, args)
    enabled = not job["enabled"] if args.enabled is None else args.enabled
    return _public(saving.change(tx, cron_jobs, job, {"enabled": enabled}))


def delete(tx: Tx, args: JobRef) -> Row:
    return saving.delete(tx, cron_jobs, _job(tx, args))


def _job(tx: Tx, args: JobRef) -> Row:
    try:
        job_id = _Stricter.parse({"id": args.id}).id
    except Invalid as error:
        raise Invalid(error.message, "For one of OpenClaw's own jobs, add --source openclaw.", error.fields) from None
    assert job_id is not None
    return tx.get(cron_jobs, job_id, "cron job")


def _columns(tx: Tx, args: JobFields, current_schedule: Row | None) -> Row:
    _Stricter.parse({"message": args.message})
    columns = {_COLUMNS[name]: value for name, value in args.given().items() if name in _COLUMNS}
    schedule = args.new_schedule(current_schedule, tx.settings.timezone)
    return columns | ({"schedule": schedule} if schedule else {})


def _with_warning(tx: Tx, job: Row) -> Row:
    if job["agent_id"] == HUMAN or tx.find(agents, job["agent_id"]):
        return _public(job)
    return _public(job) | {"warning": f"{job['agent_id']} is not registered, so nothing will wake it."}


def _public(job: Row) -> Row:
    return {_PARAMETERS.get(name, name): value for name, value in job.items()} | {"source": "taskctl"}

"""OpenClaw's own jobs, read and changed through its command line and shown in the shape of ours."""

from dataclasses import dataclass
from datetime import UTC, datetime

from taskctl.config.host import HostConfig
from taskctl.cron.job_fields import JobChanges, JobFields, JobRef, NewJob, Toggle
from taskctl.cron.saving import as_repeat
from taskctl.cron.schedules import interval_text
from taskctl.errors import Invalid, NotFound
from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.programs.openclaw import ask_openclaw, options

# Jobs with any other payload run a command or a script.
_MESSAGE_KEYS = {"agentTurn": "message", "systemEvent": "text"}


@dataclass(frozen=True)
class OpenClawJobs:
    config: HostConfig
    board_zone: str

    def listed(self, agent_id: str | None = None) -> list[Json]:
        jobs = map(_public, ask_openclaw(self.config, "cron", "list", "--all", "--json")["jobs"])
        return [job for job in jobs if agent_id in (None, job["agentId"])]

    def create(self, args: NewJob) -> Json:
        session = args.sessionTarget or "isolated"
        for first in self.listed(args.agentId):
            if (first["name"] or "").casefold() == args.name.casefold():
                # OpenClaw adds keys of its own to a schedule.
                schedule = (first["schedule"] or {}) | (args.new_schedule(None, self.board_zone) or {})
                wanted = args.given("source", "tz") | {"schedule": schedule, "enabled": args.enabled}
                return as_repeat("cron update --source openclaw", first, wanted)
        switches = [] if args.enabled else ["--disabled"]
        # An isolated job would otherwise announce its answer in the agent's last chat.
        switches += ["--no-deliver"] if session == "isolated" else []
        return self._change("add", *self._flags(args, None, session, args.message), *switches)

    def update(self, args: JobChanges) -> Json:
        job = self._job(args)
        if cleared := [name for name, value in args.given().items() if value is None]:
            raise Invalid(f"{cleared[0]}: cannot be cleared on an OpenClaw job", "Give it a new value.")
        # The main session takes another kind of payload, so a move sends the message again.
        message = args.message or (job["message"] if args.sessionTarget else None)
        flags = self._flags(args, job["schedule"], args.sessionTarget or job["sessionTarget"], message)
        if "enabled" in args.model_fields_set:
            flags.append("--enable" if args.enabled else "--disable")
        return self._change("edit", job["id"], *flags) if flags else job

    def toggle(self, args: Toggle) -> Json:
        job = self._job(args)
        enabled = not job["enabled"] if args.enabled is None else args.enabled
        return self._change("enable" if enabled else "disable", job["id"])

    def delete(self, args: JobRef) -> Json:
        job = self._job(args)
        ask_openclaw(self.config, "cron", "rm", job["id"])
        return {"id": job["id"], "name": job["name"], "deleted": True}

    def _job(self, args: JobRef) -> Json:
        """Only an id that OpenClaw itself gave reaches its command line."""
        for job in self.listed():
            if job["id"] == args.id:
                return job
        raise NotFound(f"OpenClaw has no cron job {one_line(args.id, 60)}")

    def _change(self, *arguments: str) -> Json:
        return _public(ask_openclaw(self.config, "cron", *arguments))

    def _flags(self, args: JobFields, current_schedule: Json | None, session: str, message: str | None) -> list[str]:
        if session == "main" and args.timeoutSeconds:
            raise Invalid("timeoutSeconds: OpenClaw has no timeout for a job in the main session")
        flags = options(name=args.name, agent=args.agentId, wake=args.wakeMode, timeout_seconds=args.timeoutSeconds)
        flags += options(session=session if current_schedule is None else args.sessionTarget)
        flags += options(system_event=message) if session == "main" else options(message=message)
        schedule = args.new_schedule(current_schedule, self.board_zone)
        if schedule and schedule["kind"] == "cron":
            # Without --exact, OpenClaw moves hourly jobs by up to five minutes.
            flags += [*options(cron=schedule["expr"], tz=schedule["tz"]), "--exact"]
        elif schedule:
            flags += options(every=interval_text(schedule["everyMs"]))
        return flags


def _public(job: Json) -> Json:
    payload, state = job.get("payload", {}), job.get("state", {})
    return {
        "id": job["id"],
        "name": job.get("name"),
        "agentId": job.get("agentId") or job.get("effectiveAgentId"),
        "enabled": job.get("enabled"),
        "schedule": job.get("schedule"),
        "message": payload.get(_MESSAGE_KEYS.get(payload.get("kind"))),
        "timeoutSeconds": payload.get("timeoutSeconds"),
        "sessionTarget": job.get("sessionTarget"),
        "wakeMode": job.get("wakeMode"),
        "last_run_at": _moment(state.get("lastRunAtMs")),
        "next_run_at": _moment(state.get("nextRunAtMs")),
        "created_at": _moment(job.get("createdAtMs")),
        "updated_at": _moment(job.get("updatedAtMs")),
        "source": "openclaw",
    }


def _moment(milliseconds: int | None) -> datetime | None:
    return datetime.fromtimestamp(milliseconds / 1000, UTC) if milliseconds else None

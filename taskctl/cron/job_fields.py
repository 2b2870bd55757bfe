"""The parameters of wake jobs, under the plugin's camelCase names."""

from typing import Annotated

from pydantic import Field, WithJsonSchema

from taskctl.cron.schedules import Schedule, TypedSchedule
from taskctl.errors import Invalid
from taskctl.formats.inputs import Flags, Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import AgentId, Count, FilledText, Name, Zone, one_of
from taskctl.formats.versions import Guarded

_Schedule = Annotated[TypedSchedule, Flags("--cron --every")]
_Message = Annotated[FilledText, Flags("-m")]
_WakeMode = Annotated[str, one_of("now", "next-heartbeat", synonyms={"scheduled": "next-heartbeat"})]
_WHEN = 'When: "0 9 * * mon-fri", "every 15m", or {kind, expr, tz, everyMs}'


class Sourced(Input):
    source: Annotated[str, one_of("taskctl", "openclaw")] = optional("Whose jobs", "taskctl")


class JobRef(Sourced):
    id: Annotated[Name, WithJsonSchema({"type": ["integer", "string"]})] = required("The job")


class Toggle(JobRef):
    enabled: bool | None = optional("Default: the opposite of what it is")


class JobFields(Sourced):
    name: Name = optional("What to call it")
    agentId: Annotated[AgentId, Flags("--agent")] = optional("The agent to wake")
    schedule: _Schedule = optional(_WHEN)
    tz: Zone = optional("The schedule's time zone; by default the board's")
    message: _Message = optional("What the agent is told")
    enabled: bool = optional("Whether it fires", True)
    timeoutSeconds: Annotated[
        Annotated[Count, Field(ge=1, le=7 * 86400)] | None, Flags("--timeout --timeout-seconds")
    ] = optional("The longest that the turn may take")
    sessionTarget: Annotated[Annotated[str, one_of("main", "isolated")] | None, Flags("--session")] = optional(
        "OpenClaw's session"
    )
    wakeMode: Annotated[_WakeMode | None, Flags("--wake")] = optional("For OpenClaw's own jobs")

    def new_schedule(self, current: Json | None, board_zone: str) -> Json | None:
        """None if it is to stay as it is. A new expression keeps the job's zone."""
        schedule: Schedule | None = self.schedule
        if schedule is None:
            if self.tz and current and current["kind"] != "cron":
                raise Invalid("tz: only a cron schedule has a time zone", fields={"tz": "not for this schedule"})
            return current | {"tz": self.tz} if self.tz and current else None
        if self.tz and schedule.tz not in (None, self.tz):
            raise Invalid("tz: the schedule names another time zone", fields={"tz": "given twice"})
        return schedule.stored(self.tz or (current or {}).get("tz") or board_zone)


class NewJob(JobFields):
    name: Name = required("What to call it")
    schedule: _Schedule = required(_WHEN)
    message: _Message = required("What the agent is told")


class JobChanges(Guarded, JobFields, JobRef):
    pass

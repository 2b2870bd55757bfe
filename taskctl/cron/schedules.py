"""A schedule, `{kind: "cron", expr, tz}` or `{kind: "every", everyMs}`: its ticks, and their template variables."""

import re
from datetime import datetime, timedelta
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, model_validator

from taskctl.cron import expressions
from taskctl.errors import Invalid
from taskctl.formats import jsonio, times
from taskctl.formats.inputs import Input, Kind
from taskctl.formats.jsonio import Json
from taskctl.formats.templates import Template, only_variables
from taskctl.formats.values import MAX_MINUTES, Zone, one_of
from taskctl.store.transaction import Row, Tx

_FORMATS = {
    "date": "%Y-%m-%d",
    "time": "%H:%M",
    "datetime": "%Y-%m-%d %H:%M",
    "day": "%A",
    "day_short": "%a",
    "month": "%B",
    "year": "%Y",
}
VARIABLES = (*_FORMATS, "week_number", "timestamp")
TickTemplate = Annotated[Template, only_variables(*VARIABLES)]
_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


class Schedule(Input):
    kind: Annotated[str, one_of("cron", "every")]
    expr: expressions.Expression | None = None
    tz: Zone | None = None
    everyMs: int | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.kind == "cron" and (self.expr is None or self.everyMs is not None):
            raise ValueError("a cron schedule takes expr, and no everyMs")
        if self.kind == "every" and (self.everyMs is None or self.expr is not None):
            raise ValueError("an every schedule takes everyMs, and no expr")
        if self.everyMs is not None and not 1000 <= self.everyMs <= MAX_MINUTES * 60_000:
            raise ValueError("the interval must be between one second (everyMs 1000) and ten years")
        return self

    def stored(self, zone: str) -> Json:
        """`zone` applies where the schedule names none."""
        if self.kind == "every":
            return {"kind": "every", "everyMs": self.everyMs}
        return {"kind": "cron", "expr": self.expr, "tz": self.tz or zone}


def _from_text(typed: Any) -> Any:
    if not isinstance(typed, str):
        return typed
    text = typed.strip()
    if text.startswith("{"):
        return jsonio.loads(text, "schedule")
    if (span := times.parse_span(text.lower().removeprefix("every").strip())) is not None:
        return {"kind": "every", "everyMs": round(span.total_seconds() * 1000)}
    if text.lower().startswith("every") or re.fullmatch(r"\w+", text):
        raise ValueError(
            'write an interval with its unit, as in "every 15m", or a cron expression such as "0 9 * * mon-fri"'
        )
    return {"kind": "cron", "expr": text}


TypedSchedule = Annotated[Schedule, BeforeValidator(_from_text), Kind("text")]


def schedule_of(row: Row) -> Json:
    """Of a wake job or a task template."""
    return row.get("schedule") or {"kind": "cron", "expr": row["schedule_expr"], "tz": row["schedule_tz"]}


def next_tick(schedule: Json, after: datetime) -> datetime:
    if schedule["kind"] == "every":
        return after + timedelta(milliseconds=schedule["everyMs"])
    try:
        return expressions.next_tick(schedule["expr"], ZoneInfo(schedule["tz"]), after)
    except ValueError as error:
        raise Invalid(f"schedule: {error}") from None


def latest_tick(schedule: Json, first: datetime, now: datetime) -> tuple[datetime, datetime]:
    """Collapses the ticks from `first` up to `now` into the last. Gives it, and the one after."""
    if schedule["kind"] == "cron":
        return expressions.latest_tick(schedule["expr"], ZoneInfo(schedule["tz"]), first, now)
    interval = timedelta(milliseconds=schedule["everyMs"])
    latest = now - (now - first) % interval
    return latest, latest + interval


def next_run(tx: Tx, row: Row) -> datetime | None:
    """For a row that is new, newly enabled or rescheduled. A clock set back cannot repeat a tick."""
    if not row["enabled"]:
        return None
    return next_tick(schedule_of(row), max(tx.now, row.get("last_run_at") or tx.now))


def tick_variables(tx: Tx, row: Row, tick: datetime) -> Json:
    zone = schedule_of(row).get("tz")
    return variables_at(tick, ZoneInfo(zone) if zone else tx.zone)


def variables_at(tick: datetime, zone: ZoneInfo) -> Json:
    local = tick.astimezone(zone)
    spelled = {name: local.strftime(pattern) for name, pattern in _FORMATS.items()}
    return spelled | {"week_number": local.isocalendar().week, "timestamp": tick}


def interval_text(milliseconds: int) -> str:
    return next(f"{milliseconds // size}{unit}" for unit, size in _UNITS.items() if milliseconds % size == 0)


def schedule_text(schedule: Json) -> str:
    """OpenClaw's other kinds are shown by name."""
    if schedule["kind"] == "every":
        return f"every {interval_text(schedule['everyMs'])}"
    return " ".join(str(schedule[key]) for key in ("expr", "tz", "at") if schedule.get(key)) or str(schedule["kind"])

"""Wake jobs and task templates in one list, with an editor that shows the next runs."""

from collections.abc import Hashable
from datetime import datetime
from functools import partial

from rich.console import RenderableType
from rich.text import Text

from taskctl.errors import NotFound
from taskctl.formats.jsonio import Json
from taskctl.formats.times import local_text, parse_span
from taskctl.formats.values import HUMAN
from taskctl.tui import formatting as fmt
from taskctl.tui.commands import Command
from taskctl.tui.views.editable_table import EditableTable
from taskctl.tui.views.table import Column

_TOOLS = {"template": "task_template_manage", "job": "task_system_cron_manage"}
_KINDS = {"template": "task template", "job": "wake job"}
_ASK = {
    "template": "name schedule_expr schedule_tz task_title_template assigned_to_agent ...",
    "job": "name schedule tz agentId message ... -source -sessionTarget -wakeMode",
}
_RUNS_SHOWN = 6


class Schedules(EditableTable):
    action = "cron_list"
    areas = ("cron",)
    noun = "schedule"
    advice = "Nothing is scheduled. Press n to create a task on a schedule, or w to wake an agent on one."
    filter_by = "agent_id source"
    columns = (
        Column("enabled", 7),
        Column("kind", 6, heading="Makes", draw=lambda clock, it: Text("task" if it["kind"] == "template" else "wake")),
        Column("name"),
        Column("schedule"),
        Column("agent_id", 10),
        Column("next_run_at", 8),
        Column("last_run_at", 9, needs=90),
    )

    def identify(self, row: Json) -> Hashable:
        return row["kind"], row["id"]

    def row_commands(self) -> list[Command]:
        template, job = _TOOLS.values()
        return [
            Command("n", "New template", partial(self._edit, "template", None), f"{template}.create"),
            Command("w", "New wake job", partial(self._edit, "job", None), f"{job}.create"),
            self.on_row("e", "Edit", lambda row: self._edit(row["kind"], row), f"{template}.update"),
            self.on_row("space", "On/off", self.toggle, f"{template}.update"),
            self.on_row("D", "Delete", self.delete, f"{template}.delete"),
        ]

    def tool_and_key(self, row: Json) -> tuple[str, Json]:
        return _TOOLS[row["kind"]], {"id": row["id"]} | ({"source": row["source"]} if row["kind"] == "job" else {})

    async def whole(self, row: Json) -> Json:
        if row["kind"] == "template":
            return await self.api.call_if_allowed("task_template_manage.get", id=row["id"])
        jobs = await self.api.items("task_system_cron_query", source=row["source"], all=True, fields="*")
        if (job := next((it for it in jobs if it["id"] == row["id"]), None)) is None:
            raise NotFound(f"The wake job {row['name']} has been deleted")
        return job | {"schedule": job["schedule"].get("expr") or row["schedule"], "tz": job["schedule"].get("tz")}

    async def describe(self, row: Json) -> RenderableType:
        whole = await self.whole(row) or row
        is_ours = row["enabled"] and row["source"] == "taskctl" and whole is not row
        next_runs = await self._next_runs(whole) if is_ours else None
        return fmt.sections((_KINDS[row["kind"]].capitalize(), fmt.details(self.api, whole)), ("", next_runs))

    async def _next_runs(self, values: Json) -> RenderableType:
        expression = (values.get("schedule_expr") or values.get("schedule") or "").strip()
        if not expression:
            return Text("Type a schedule to see its next runs:\nminute hour day month weekday", fmt.MUTED)
        span = parse_span(expression.lower().removeprefix("every").strip())
        if "schedule" in values and span and span.days < 3660:
            first = datetime.fromisoformat(values["next_run_at"]) if values.get("next_run_at") else self.api.now + span
            moments = [first + span * step for step in range(_RUNS_SHOWN)]
            runs = [{"at": it.isoformat(), "local": local_text(it, self.api.zone)} for it in moments]
        else:
            zone = values.get("schedule_tz") or values.get("tz")
            runs = await self.api.items("cron_preview", expr=expression, tz=zone, count=_RUNS_SHOWN)
        times = (Text.assemble(it["local"], (f"  {fmt.relative(self.api, it['at'])}", fmt.MUTED)) for it in runs)
        return fmt.sections(("Next runs", fmt.lines(times)))

    async def _edit(self, kind: str, row: Json | None) -> None:
        plan: Json = {"ask": _ASK[kind], "preview": self._next_runs}
        if row:
            plan |= {
                "fixed": self.tool_and_key(row)[1],
                "editing": await self.whole(row),
                "look": partial(self.whole, row),
            }
        elif kind == "job" and self.api.caller == HUMAN:
            plan["require"] = "agentId"
        heading, verb = (f"Edit {row['name']}", "update") if row else (f"New {_KINDS[kind]}", "create")
        if saved := await self.form(heading, f"{_TOOLS[kind]}.{verb}", **plan):
            await self.saved(saved | {"kind": kind})

    def deletion_question(self, row: Json) -> str:
        return f"Delete the {_KINDS[row['kind']]} {row['name']}?"

"""Webhook events, sources and templates, and the tester."""

from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import orjson
from rich.console import RenderableType
from rich.text import Text

from taskctl.errors import Invalid, TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count, listed
from taskctl.tui import formatting as fmt
from taskctl.tui.api import parameter_of
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask, confirm
from taskctl.tui.dialogs.picker import Picker
from taskctl.tui.dialogs.reader import Secret
from taskctl.tui.views.editable_table import EditableTable
from taskctl.tui.views.table import Column, TableView
from taskctl.webhooks.schemes import UNSIGNED

_TEMPLATES, _SOURCES = "webhook_template_manage", "webhook_source_manage"
_TRIED = "match_rules task_title_template task_priority_expr headers payload task_description_template"
_RESULT = "title priority assigned_to_agent deadline category tags external_ref_id description"
# An editor is slow with more text than this.
_LARGEST_SAMPLE = 200_000


def _payload_of(event: Json) -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(event["body"] or "")
    return None


def _verdict(view: TableView, trial: Json) -> RenderableType:
    rules = [
        Text.assemble(
            ("✓ ", "green") if rule["matched"] else ("✗ ", "red"),
            fmt.line(f"{rule['path']} {rule['op']} {fmt.plain_text(rule.get('value'))}"),
            "  ",
            fmt.line("(missing)" if rule["actual"] is None else f"(is {fmt.plain_text(rule['actual'])})", fmt.MUTED),
        )
        for rule in trial["rules"]
    ]
    outcome = Text("✓ It matches", "bold green") if trial["matched"] else Text("✗ It does not match", "bold red")
    notes = [f"No value for {path}" for path in trial["missing"]] + trial["warnings"]
    return fmt.sections(
        ("", fmt.lines([outcome, *rules, *(fmt.line(f"! {note}", "yellow") for note in notes)])),
        ("The task it would create", trial["task"] and fmt.details(view.api, trial["task"], _RESULT.split())),
    )


async def _open_tester(view: TableView, template_id: int, event_id: int | None) -> None:
    """Tries the template on that event, or on whatever is typed. Saving keeps the changes to the template."""
    api = view.api
    look = partial(api.call, f"{_TEMPLATES}.get", id=template_id)
    template = await look()
    event = await api.call("webhook_event.get", webhook_log_id=event_id) if event_id else None
    is_usable = event and len(event["body"] or "") <= _LARGEST_SAMPLE
    sample = {"payload": _payload_of(event), "headers": event["headers"]} if event and is_usable else {}
    extra = [
        replace(parameter_of("webhook_test", name), required=False, nullable=True) for name in ("payload", "headers")
    ]

    def changes_in(values: Json) -> Json:
        return {name: value for name, value in values.items() if name not in ("payload", "headers")}

    async def preview(values: Json) -> RenderableType:
        given = {"payload": values["payload"] or {}, "headers": values["headers"], "changes": changes_in(values)}
        return _verdict(view, await api.call("webhook_test", template_id=template_id, **given))

    def save(values: Json) -> Awaitable[Json]:
        return api.call(f"{_TEMPLATES}.update", id=template_id, **changes_in(values))

    plan: Json = {"ask": _TRIED, "extra": extra, "preview": preview, "submit": save, "look": look}
    if event and not is_usable:
        plan["intro"] = f"The body of event {event_id} is too large to edit here, so the payload starts empty."
    if saved := await view.form(f"Test {template['name']}", f"{_TEMPLATES}.update", editing=template | sample, **plan):
        view.say(f"Saved {saved['name']}", saved)


def _replay_outcome(result: Json) -> str:
    def tasks(verb: str, ids: list[int]) -> str:
        return f"{verb} {listed([f'#{it}' for it in ids], 5)}" if ids else ""

    made = (tasks("created", result["created_tasks"]), tasks("commented on", result["commented_tasks"]))
    return ", ".join(filter(None, made)) or "no new task"


class Events(TableView):
    action = "webhook_query"
    areas = ("webhook",)
    noun = "event"
    advice = "No events yet. Add a sender on the Sources page, and point it at `taskctl serve`."
    filter_by = "source_id processing_status task_id date_from date_to"
    can_search = False
    columns = (
        Column("id", 7, heading="#"),
        Column("created_at", 9, heading="When"),
        Column("source", 12),
        Column("event_name", heading="Event"),
        Column("processing_status", 14),
        Column("created_task_id", 7, heading="Task"),
        Column("error_message", needs=100, heading="Error"),
    )

    def row_commands(self) -> list[Command]:
        return [
            self.on_row("r", "Replay", self._replay, "webhook_replay"),
            self.on_row("x", "Test", self._test, "webhook_test"),
            self.on_row("t", "Task", self.open_its_task, "task_query.get"),
            Command("R", "Replay unmatched", self._replay_unmatched, "webhook_replay"),
        ]

    async def whole(self, row: Json) -> Json:
        return await self.api.call("webhook_event.get", webhook_log_id=row["id"])

    async def describe(self, row: Json) -> RenderableType:
        event = await self.whole(row)
        payload = _payload_of(event) if len(event["body"] or "") <= _LARGEST_SAMPLE else None
        return fmt.sections(
            ("", fmt.details(self.api, row, [name for name in row if row[name] and name != "source_id"])),
            (
                "Headers",
                fmt.grid((name, fmt.block(it)) for name, it in event["headers"].items()) if event["headers"] else None,
            ),
            ("Body", fmt.block(event["body"] if payload is None else fmt.indented(payload))),
        )

    async def _replay(self, event: Json) -> None:
        result = await self.api.call("webhook_replay", webhook_log_id=event["id"])
        if result["processing_status"] == "error" and not result["created_tasks"]:
            self.reload()
            raise TaskctlError(f"The replay of event {event['id']} failed", result["error_message"])
        unmatched = "No template matches it." if result["processing_status"] == "unmatched" else None
        result["warning"] = result["error_message"] or unmatched
        self.say(f"Replayed event {event['id']}: {_replay_outcome(result)}", result, moves_on=True)

    async def _replay_unmatched(self) -> None:
        if await confirm("Run every unmatched event through today's templates? That may create tasks."):
            result = await self.api.call("webhook_replay", unmatched=True, source_id=self.filters.get("source_id"))
            left = {"errors": "failed", "unmatched": "still matched nothing"}
            result["warnings"] = [f"{count(result[it], 'event')} {how}." for it, how in left.items() if result[it]]
            self.say(f"Replayed {count(result['replayed'], 'event')}: {_replay_outcome(result)}", result, moves_on=True)

    async def _test(self, event: Json) -> None:
        templates = await self.api.items(f"{_TEMPLATES}.list", source_id=event["source_id"], all=True)
        if not templates:
            raise Invalid("Its source has no template to test", "Add one on the Templates page.")
        options = [(fmt.line(it["name"]), it["id"]) for it in templates]
        if template_id := options[0][1] if len(options) == 1 else await ask(Picker("Test with", options)):
            await _open_tester(self, template_id, event["id"])


class Sources(EditableTable):
    tool = _SOURCES
    action = f"{tool}.list"
    areas = ("webhook",)
    noun = "source"
    advice = "No sources yet. Press p to set up a well-known sender such as GitHub, or n for your own."
    ask = "name slug scheme secret ... -rotate_secret"
    columns = (
        Column("enabled", 7),
        Column("name"),
        Column("slug", heading="Receives at", draw=lambda clock, it: fmt.line(f"/webhooks/{it['slug']}")),
        Column("scheme", 12),
        Column("forward_url", needs=100, heading="Forwards to"),
    )

    def row_commands(self) -> list[Command]:
        preset = Command("p", "Preset", self._add_preset, "webhook_preset")
        return [preset, *super().row_commands(), self.on_row("K", "New secret", self._rotate, f"{self.tool}.update")]

    async def saved(self, row: Json) -> None:
        if row.get("secret"):
            # First, so that no failure can come between the secret and the person.
            await ask(
                Secret(f"It is shown only now. Give it to the sender, with the path {row['path']}.", row["secret"])
            )
        await super().saved(row)

    def question_before(self, row: Json, changes: Json) -> str | None:
        if row["has_secret"] and changes.get("scheme") == UNSIGNED:
            return f"Delete the secret of {row['name']}? With the scheme {UNSIGNED}, anyone can send it events."
        if row["has_secret"] and changes.get("secret"):
            return f"Replace the secret of {row['name']}? The old one stops working at once."
        return None

    async def _add_preset(self) -> None:
        if made := await self.form("Add a well-known sender", "webhook_preset"):
            await self.saved(made)

    async def _rotate(self, source: Json) -> None:
        if await confirm(f"Replace the secret of {source['name']}? The old one stops working at once."):
            await self.saved(await self.api.call(f"{self.tool}.update", id=source["id"], rotate_secret=True))

    def deletion_question(self, row: Json) -> str:
        return f"Delete the source {row['name']} and all its templates?"


class Templates(EditableTable):
    tool = _TEMPLATES
    action = f"{tool}.list"
    areas = ("webhook",)
    noun = "template"
    advice = "No templates yet, so events make no tasks. Press n to add one."
    ask = "name source_id match_rules task_title_template ..."
    filter_by = "source_id"
    columns = (
        Column("enabled", 7),
        Column("name"),
        Column("source", 12),
        Column("match_rules", 8, heading="Rules", draw=lambda clock, it: Text(count(len(it["match_rules"]), "rule"))),
        Column("task_title_template", heading="Title"),
        Column("assigned_to_agent", 10, needs=90),
    )

    async def fetch(self, **page: Any) -> Json:
        slugs = {it["id"]: it["slug"] for it in await self.api.items(f"{_SOURCES}.list", all=True)}
        found = await super().fetch(**page)
        return found | {"items": [it | {"source": slugs.get(it["source_id"])} for it in found["items"]]}

    def row_commands(self) -> list[Command]:
        return [self.on_row("x", "Test", self._test, "webhook_test"), *super().row_commands()]

    async def _test(self, template: Json) -> None:
        recent = await self.api.items("webhook_query", source_id=template["source_id"], limit=20)
        await _open_tester(self, template["id"], next((it["id"] for it in recent if it["body_bytes"]), None))

"""The scheduler's settings, permissions, transports and the outbox."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from rich.console import RenderableType
from rich.text import Text

from taskctl.config.permissions import ALIASES, EVERY_AGENT, GROUPS, expand
from taskctl.errors import Unavailable
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count
from taskctl.tui import formatting as fmt
from taskctl.tui.api import parameter_of
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask, confirm
from taskctl.tui.dialogs.picker import Picker
from taskctl.tui.views.table import Column, TableView, words


class Scheduler(TableView):
    DEFAULT_CLASSES = "-without-preview"
    action = "config_query.list"
    key = "key"
    noun = "setting"
    advice = ""
    columns = (
        Column("key", 26, heading="Setting", draw=lambda clock, it: Text(it["key"].removeprefix("scheduler."))),
        Column("value", 16, draw=lambda clock, it: fmt.line(it["value"], "bold")),
        Column("description"),
    )

    async def fetch(self, **page: Any) -> Json:
        settings = await self.api.call(self.action, all=True)
        return self.page_of([it for it in settings["items"] if not it["key"].startswith("permissions.")], **page)

    def row_commands(self) -> list[Command]:
        return [self.on_row("e enter", "Change", self._change, "config_set")]

    async def _change(self, row: Json) -> None:
        kind = "switch" if isinstance(row["value"], bool) else "text"
        plan = {
            "extra": [replace(parameter_of("config_set", "value"), kind=kind, required=False, nullable=True)],
            "editing": row,
            "submit": lambda given: self.api.call(
                "config_set", **given | ({"value": "none"} if given["value"] is None else {})
            ),
            "start": {"value": row["value"]},
            "look": partial(self.api.call, "config_query.get", key=row["key"]),
        }
        if saved := await self.form(
            row["key"], "config_set", intro=row["description"], fixed={"key": row["key"]}, **plan
        ):
            self.say(f"{row['key']} is {fmt.plain_text(saved['value']) or 'not set'}", saved)


class Permissions(TableView):
    action = "permission_query.list"
    areas = ("agent",)
    key = "agent_id"
    noun = "permissions"
    advice = ""
    columns = (
        Column("agent_id", 20, draw=lambda clock, it: fmt.line(it["agent_id"].replace(EVERY_AGENT, "* (the default)"))),
        Column(
            "groups",
            draw=lambda clock, it: (
                Text("as *", fmt.MUTED) if it["groups"] is None else fmt.line(it["groups"] or "none")
            ),
        ),
    )

    async def fetch(self, **page: Any) -> Json:
        """The entries, then the agents that have none."""
        entries = {it["agent_id"]: it for it in (await self.api.call(self.action, all=True))["items"]}
        default = entries.get(EVERY_AGENT, {}).get("effective", [])
        others = [
            {"agent_id": it, "groups": None, "effective": default}
            for it in await self.api.agent_ids()
            if it not in entries
        ]
        return self.page_of(sorted([*entries.values(), *others], key=lambda it: it["agent_id"]), **page)

    def row_commands(self) -> list[Command]:
        return [
            self.on_row("+", "Grant", lambda row: self._change(row, "grant"), "permission_manage.grant"),
            self.on_row("-", "Revoke", lambda row: self._change(row, "revoke"), "permission_manage.revoke"),
            self.on_row("e", "Edit", self._edit, "permission_manage.set"),
            Command("n", "New", self._create, "permission_manage.set"),
            self.on_row("D", "Reset", self._reset, "permission_manage.reset"),
        ]

    async def describe(self, row: Json) -> RenderableType:
        held = (Text(f"✓ {it}", "green") if it in row["effective"] else Text(f"· {it}", fmt.MUTED) for it in GROUPS)
        return fmt.sections((row["agent_id"], fmt.lines(held)))

    async def _change(self, row: Json, verb: str) -> None:
        names = (
            row["effective"] if verb == "revoke" else [*(it for it in GROUPS if it not in row["effective"]), *ALIASES]
        )
        agent, options = row["agent_id"], [(Text(name), name) for name in names]
        if group := await ask(Picker(f"{verb.capitalize()}: {agent}", options)):
            entry = await self.api.call(f"permission_manage.{verb}", agent_id=agent, groups=[group])
            has = expand([group]) <= {*entry["effective"]}
            self.say(f"{agent} {'has' if has else 'no longer has'} {group}", entry)

    async def _create(self) -> None:
        await self._saved(await self.form("New entry", "permission_manage.set", is_new=True))

    async def _saved(self, entry: Json | None) -> None:
        if entry:
            self.say(f"{entry['agent_id']} has {count(len(entry['effective']), 'group')}", entry)
            await self.show_row(entry["agent_id"])

    async def _edit(self, row: Json) -> None:
        intro = f"Groups, or the aliases {', '.join(ALIASES)}, with commas between."
        plan: Json = {"fixed": {"agent_id": row["agent_id"]}, "start": {"groups": row["groups"]}, "intro": intro}
        plan |= {"editing": row, "look": partial(self.api.call, "permission_query.get", agent_id=row["agent_id"])}
        await self._saved(await self.form(f"Permissions of {row['agent_id']}", "permission_manage.set", **plan))

    async def _reset(self, row: Json) -> None:
        outcome = (
            "Agents without an entry may then do nothing."
            if row["agent_id"] == EVERY_AGENT
            else "It then has the default."
        )
        if await confirm(f"Remove the entry for {row['agent_id']}? {outcome}"):
            entry = await self.api.call("permission_manage.reset", agent_id=row["agent_id"])
            self.say(f"Removed the entry for {entry['agent_id']}", entry, moves_on=True)


class Transports(TableView):
    DEFAULT_CLASSES = "-without-preview"
    action = "transport_query"
    areas = ("agent",)
    key = "name"
    noun = "transport"
    advice = "No transports. Add [transports.default] to config.toml to wake agents, and [transports.human] to be told."
    columns = (Column("name", 18), Column("kind", 10), Column("max_minutes", 11), Column("recipients"))

    def row_commands(self) -> list[Command]:
        return [self.on_row("x", "Send a test", self._test, "transport_test")]

    async def _test(self, row: Json) -> None:
        if await confirm(f"Send a test message through {row['name']}?"):
            result = await self.api.call("transport_test", name=row["name"])
            if not result["delivered"]:
                raise Unavailable(f"{row['name']} failed: {result['failure']}")
            self.say(f"{row['name']} reached {result['recipient']}", result)


class Messages(TableView):
    DEFAULT_CLASSES = "-with-preview"
    action = "message_query.list"
    areas = ("message", "scheduler", "escalation")
    noun = "message"
    advice = "Every message has been delivered. Press f to see those that were."
    filter_by = "status recipient"
    first_filters: ClassVar[Json] = {"status": "undelivered"}
    can_search = False
    columns = (
        Column("status", 10),
        Column("recipient", 12, roomy=22),
        Column("kind", 11, draw=words("kind")),
        Column("created_at", 8, heading="When"),
        Column("attempts", 5, heading="Tries"),
        Column("last_error", draw=lambda clock, it: fmt.line(it["last_error"], "red")),
    )

    def row_commands(self) -> list[Command]:
        return [
            self.on_row("r", "Retry", lambda row: self._retry(id=row["id"]), "message_retry"),
            Command("R", "Retry all dead", lambda: self._retry(all_dead=True), "message_retry"),
        ]

    async def whole(self, row: Json) -> Json:
        return await self.api.call("message_query.get", id=row["id"])

    async def describe(self, row: Json) -> RenderableType:
        message = await self.whole(row)
        facts = fmt.details(self.api, message, ("recipient", "status", "attempts", "due_at", "last_error"))
        return fmt.sections(("", facts), ("Text", fmt.block(message["text"])))

    async def _retry(self, **which: Any) -> None:
        result = await self.api.call("message_retry", **which)
        dropped = result["dropped"] and f"Dropped {count(len(result['dropped']), 'message')} that no longer applied"
        if result["retried"]:
            self.say(f"Queued {count(len(result['retried']), 'message')} again", result | {"warning": dropped})
        else:
            self.note(dropped or "No message is dead")
            self.let_go()
            self.reload()

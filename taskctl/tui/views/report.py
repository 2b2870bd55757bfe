"""The morning report, in which every line opens what it is about."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from rich.text import Text
from textual.app import ComposeResult

from taskctl.formats.jsonio import Json
from taskctl.formats.text import count
from taskctl.scheduler import report_text
from taskctl.tui import formatting as fmt
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask
from taskctl.tui.dialogs.reader import Reader
from taskctl.tui.messages import PressKey
from taskctl.tui.views.searchable import SearchableView
from taskctl.tui.widgets.rows import Rows

Go = Callable[[], Awaitable[object]]


def _entry(key: object, text: Text, go: Go | None = None, aside: str = "", copied: object = None) -> Json:
    return {"key": key, "text": text, "go": go, "aside": aside, "copied": str(copied or text.plain)}


class Report(SearchableView):
    action = "report"
    areas = ("task", "escalation", "run", "budget", "usage")
    filter_by = "since project"
    can_search = False

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self._rows = Rows(self._fetch, self._draw, lambda entry: entry["key"], lambda: "")
        self._entries: list[Json] | None = None

    @property
    def rows(self) -> Rows:
        return self._rows

    def compose(self) -> ComposeResult:
        yield from (self.top_line(), self.rows)

    @property
    def is_waiting(self) -> bool:
        return self.rows.is_waiting

    def reload(self) -> None:
        self._entries = None
        self.rows.refetch()

    def restart(self) -> None:
        self._entries = None
        self.rows.restart()

    async def check_filters(self, filters: Json) -> None:
        await self.api.call(self.action, **filters)

    async def _fetch(self, offset: int, limit: int, total: bool) -> Json:
        if (entries := self._entries) is None:
            filters = self.filters
            report = await self.api.call(self.action, **filters)
            entries = list(self._entries_of(report))
            self._entries = entries if filters is self.filters else None
            self.count_line.update(Text(f"since {fmt.when(self.api, report['since'])}"), layout=False)
        return {"items": entries[offset : offset + limit], "total": len(entries)}

    def _entries_of(self, report: Json) -> Iterator[Json]:
        def tasks(**filters: object) -> Go:
            return partial(
                self.go_to, "Tasks", "", filters | ({"project": report["project"]} if report["project"] else {})
            )

        def task(part: str, it: Json, remark: Text | None, aside: str = "") -> Json:
            text = fmt.joined(Text.assemble((f"#{it['id']} ", fmt.MUTED), fmt.line(it["title"])), remark)
            return _entry((part, it["id"]), text, partial(self.open_task, it["id"]), aside, it["id"])

        def said(words: str, style: str = "", copied: str | None = None) -> Json:
            return _entry(
                words, fmt.line(words, style), lambda: ask(Reader("Report", fmt.block(words), words)), "", copied
            )

        needs, finished, failed, running, waiting = (
            report[name] for name in ("needs_you", "finished", "failed", "running", "waiting")
        )
        inbox = partial(self.go_to, "Escalations", "Inbox", {})
        asked = [
            _entry(
                ("need", it["id"]),
                _question(it),
                partial(inbox, it["id"]),
                fmt.age(self.api, it["created_at"]),
                it["id"],
            )
            if it["id"]
            else said(it["reason"])
            for it in needs["items"]
        ]
        landed = f", {finished['landed']:,} landed" * bool(finished["landed"])
        merges = [
            said(
                f"{it['name']}, {count(it['unmerged_commits'], 'commit')}: {it['merge_command']}",
                "",
                it["merge_command"],
            )
            if it["merge_command"]
            else said(f"{it['name']}: {it['problem']}", "yellow")
            for it in report["projects"]
            if it["merge_command"] or it["problem"]
        ]
        costs = [report_text.spending(report["cost"]), *map(report_text.budget_line, report["budgets"])]
        sections: list[tuple[str, Json | None, Go | None, list[Json]]] = [
            (f"Needs you ({needs['total']:,})", needs, inbox, asked or [said("Nothing.", fmt.MUTED)]),
            ("Yours to merge", None, None, merges),
            ("Cost", None, None, [said(it) for it in costs]),
            ("Warnings", None, None, [said(it, "yellow") for it in report["warnings"]]),
            (
                f"Failed ({failed['total']:,})",
                failed,
                tasks(status="blocked"),
                [task("failed", it, fmt.line(report_text.failure(it), "red")) for it in failed["items"]],
            ),
            (
                f"Finished ({finished['total']:,}{landed})",
                finished,
                tasks(status="done", since=report["since"]),
                [task("done", it, None, " · ".join(report_text.finished_facts(it))) for it in finished["items"]],
            ),
            (
                f"Running ({running['total']:,})",
                running,
                tasks(status="in_progress"),
                [
                    task(
                        "running", it, None, f"{it['assigned_to_agent']} · {fmt.age(self.api, it['status_changed_at'])}"
                    )
                    for it in running["items"]
                ],
            ),
            (
                f"Waiting ({waiting['total']:,})",
                None,
                tasks(status="todo"),
                [said(f"{count(it['tasks'], 'task')}: {it['reason']}") for it in waiting["items"]],
            ),
        ]
        for heading, part, go, entries in sections:
            if entries:
                yield _entry(heading.partition(" (")[0], fmt.line(heading, "bold blue"), go) | {"is_heading": True}
                yield from entries
            if part and (rest := part["total"] - len(part["items"])):
                yield _entry((heading.partition(" (")[0], "more"), fmt.line(f"… and {rest:,} more", fmt.MUTED), go)

    def _draw(self, entry: Json, width: int) -> list[Text]:
        indent = Text("" if entry.get("is_heading") else "  ")
        return [fmt.spread(indent + entry["text"], fmt.line(entry["aside"], fmt.MUTED), width)]

    def commands(self) -> list[Command]:
        found = []
        if entry := self.rows.target:
            found += [Command("enter", "Open", entry["go"])] if entry["go"] else []
            found += [Command("y", "Copy", partial(self.copy, entry["copied"]))]
        return [*found, *super().commands(), *self.rows.commands()]

    def on_rows_clicked(self, event: Rows.Clicked) -> None:
        if event.twice:
            self.post_message(PressKey("enter"))


def _question(need: Json) -> Text:
    number = Text(f"#{need['task_id']} " if need["task_id"] else "", fmt.MUTED)
    asker = f"{need['from_agent']} asks: " if need["trigger_condition"] == "permission_required" else ""
    return Text.assemble(("⚑ ", "bold yellow"), number, fmt.line(asker + need["reason"]))

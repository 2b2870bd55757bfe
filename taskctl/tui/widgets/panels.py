"""The overview's panels: counts, a chart, and what has just happened."""

from collections.abc import Callable
from datetime import date
from itertools import groupby, islice

from rich.text import Text

from taskctl.formats.inputs import Clock
from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui.task_text import what_happened
from taskctl.tui.widgets.loader import Loader

_ROUTINE = ("message.queued", "message.sent", "run.recorded", "task.escalation", "task.worktree")


class Panel(Loader):
    DEFAULT_CLASSES = "panel"

    def __init__(self, title: str, draw: Callable[[Json, int, int], Text], id: str | None = None) -> None:
        super().__init__(id=id)
        self.border_title, self._draw = title, draw
        self._data: Json | None = None

    def show(self, data: Json) -> None:
        if data != self._data:
            self._data = data
            self.refresh()

    def render(self) -> Text:
        if not self._data:
            return fmt.line("…" if self._data is None else "You may not read this.", fmt.MUTED)
        return self._draw(self._data, *self.size)


def by_status(summary: Json, width: int, height: int) -> Text:
    return fmt.bars(
        [
            (fmt.status(name), number)
            for name, number in summary["by_status"].items()
            if name != "cancelled" or height > 5
        ],
        width,
    )


def by_priority(summary: Json, width: int, height: int) -> Text:
    counts = [(fmt.priority(int(level)), number) for level, number in summary["by_priority"].items()]
    return fmt.bars([*counts, (fmt.line("! overdue", "red"), summary["overdue"])], width)


def by_agent(summary: Json, width: int, height: int) -> Text:
    busiest = sorted(summary["by_agent"].items(), key=lambda pair: -pair[1])
    counts = [(fmt.line("unassigned", fmt.MUTED), summary["unassigned"])]
    counts += [(fmt.line(agent, "cyan"), number) for agent, number in busiest]
    shown = counts if len(counts) <= height else counts[: max(height - 1, 0)]
    return fmt.bars(shown, width) + Text(f"\n+{len(counts) - len(shown)} more" * (shown != counts), fmt.MUTED)


def throughput(stats: Json, width: int, height: int) -> Text:
    days, rows = stats["by_day"][-max(width // 2, 1) :], max(height - 2, 1)
    step, most = max(width // len(days), 2), max(day["completed"] for day in days)
    heights = [-(-8 * rows * day["completed"] // (most or 1)) for day in days]
    chart = [
        Text("".join(" ▁▂▃▄▅▆▇█"[max(min(it - 8 * level, 8), 0)] * (step - 1) + " " for it in heights), "green")
        for level in reversed(range(rows))
    ]
    first = f"{date.fromisoformat(days[0]['date']):%b %d}"
    axis = fmt.spread(Text(first), Text(f"today {days[-1]['completed']:,}"), step * len(days) - 1)
    axis.style = fmt.MUTED
    minutes = stats["avg_resolution_minutes"]
    mean = f"{fmt.duration(round(minutes))} from creation to done" if minutes is not None and width > 55 else None
    return fmt.lines(
        [fmt.joined(f"{stats['completed']:,} in {stats['days']}d", f"peak {most:,}", mean), *chart, axis], wrap=False
    )


def activity(clock: Clock, events: Json, width: int, height: int) -> Text:
    def line(event: Json) -> Text:
        data, (area, _, what) = event["data"], event["kind"].partition(".")
        about = (
            f"#{event['task_id']}" if event["task_id"] else data.get("agent_id") or data.get("name") or data.get("key")
        )
        kind = "" if data.get("status_to") and what != "created" else what if area == "task" else f"{area} {what}"
        when, actor = (
            Text(fmt.when(clock, event["created_at"]), fmt.MUTED),
            fmt.line(event["actor"], "cyan"),
        )
        detail = None if what == "created" else what_happened(clock, data)
        return fmt.joined(when, actor, kind.replace("_", " "), fmt.line(about), detail, between=" ")

    def with_repeats(text: Text, times: int) -> Text:
        return fmt.fitted(text + Text(f" ({times} times)" * (times > 1), fmt.MUTED), width)

    worth_telling = [it for it in events["items"] if it["kind"] not in _ROUTINE]
    runs = groupby(map(line, reversed(worth_telling or events["items"])))
    latest = [with_repeats(text, len(list(same))) for text, same in islice(runs, height)]
    return fmt.lines(latest, wrap=False) or fmt.line("Nothing has happened yet. Press n to add a task.", fmt.MUTED)

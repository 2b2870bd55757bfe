"""Values as styled text. All of it is built as plain text, so nothing a user wrote is read as markup."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import orjson
from rich.console import Group, RenderableType
from rich.style import StyleType
from rich.table import Table
from rich.text import Text

from taskctl.formats.inputs import Clock
from taskctl.formats.jsonio import Json, dumps
from taskctl.formats.text import count, one_line, printable
from taskctl.formats.times import JSON_TIME, local_text
from taskctl.formats.usage import dollars
from taskctl.formats.values import PRIORITY_NAMES

MUTED = "bright_black"
NOTHING: tuple[Any, ...] = (None, "", [], {})
_LONGEST_TEXT = 20_000
_PRIORITIES = {1: ("‼", "bold red"), 2: ("▲", "yellow"), 3: ("◇", ""), 4: ("▽", MUTED)}
_LOOKS = {
    ("○", "blue"): "todo received",
    ("◐", "cyan"): "in_progress busy sending acknowledged",
    ("◆", "magenta"): "review submitted approved",
    ("‖", "bold yellow"): "paused",
    ("■", "red"): "blocked",
    ("✓", "green"): "done resolved sent read task_created forwarded matched accepted agreed landed",
    ("●", "green"): "available",
    ("!", "bold yellow"): "pending open unmatched",
    ("✗", "red"): "dead error rejected failed silent",
    ("–", MUTED): "cancelled expired dropped superseded off_duty observation maintenance",
}
_STATUS_LOOKS = {word: look for look, words in _LOOKS.items() for word in words.split()}
_LABELS = {
    "assigned_to_agent": "assignee",
    "assigned_to": "assignee",
    "created_by_agent": "created by",
    "agent_id": "agent",
    "agentId": "agent",
    "trigger_condition": "trigger",
    "current_status": "status",
    "processing_status": "status",
    "time_spent_minutes": "minutes",
    "after_hours_auth": "after hours",
    "external_ref_id": "external id",
    "external_ref_id_expr": "external id",
    "task_title_template": "task title",
    "task_description_template": "task description",
    "deadline_offset_minutes": "minutes until due",
    "sms_template": "message",
    "schedule_tz": "time zone",
    "tz": "time zone",
    "depends_on_task_id": "prerequisite",
    "accept_agent": "agent",
    "escalation_id": "alert",
    "cost_usd": "cost",
    "usd": "dollars",
    "spent_usd": "spent",
}


def label(name: str) -> str:
    words = _LABELS.get(name) or re.sub(r"_(at|id|expr)$", "", name).replace("_", " ")
    return one_line(words[:1].upper() + re.sub(r"(?<=[a-z])[A-Z]", lambda it: f" {it[0].lower()}", words[1:]))


def styled(text: str, style: str) -> Text:
    """Textual would read a colour in a text's own style as a web colour, and not as the theme's."""
    return Text.assemble((text, style))


def line(value: Any, style: str = "") -> Text:
    return styled(one_line(plain_text(value), 300), style)


def block(value: Any, style: str = "", *, whole: bool = False) -> Text:
    text = plain_text(value)
    return styled(printable(text if whole else shortened(text)), style)


def shortened(text: str) -> str:
    if len(text) <= _LONGEST_TEXT:
        return text
    return f"{text[:_LONGEST_TEXT]}\n\n… and {len(text) - _LONGEST_TEXT:,} more characters. V shows the whole text."


def plain_text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return ", ".join(map(str, value))
    return dumps(value).decode() if isinstance(value, dict | list) else "" if value is None else str(value)


def indented(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()


def joined(*parts: Text | str | None, between: str = " · ") -> Text:
    texts = [line(part) if isinstance(part, str) else part for part in parts if part]
    return Text("").join(piece for at, text in enumerate(texts) for piece in (Text(between * bool(at), MUTED), text))


def fitted(text: Text, width: int, *, pad: bool = True) -> Text:
    cut = text.copy()
    cut.truncate(max(width, 1), overflow="ellipsis", pad=pad)
    return cut


def spread(left: Text, right: Text, width: int) -> Text:
    """One line, in which the left part gives way."""
    return fitted(Text.assemble(fitted(left, width - right.cell_len - 1), " ", right), width)


def status(word: str | None) -> Text:
    symbol, style = _STATUS_LOOKS.get(word or "", ("·", ""))
    return line(f"{symbol} {word.replace('_', ' ')}", style) if word else Text()


def priority(chosen: int, current: int | None = None, *, short: bool = False) -> Text:
    """An arrow says that waiting has raised it above the priority that was set."""
    symbol, style = _PRIORITIES[chosen]
    word = f"p{chosen}" if short else PRIORITY_NAMES[chosen]
    return styled(f"{symbol} {word}{'↑' if (current or chosen) < chosen else ''}", style)


def span(length: timedelta) -> str:
    minutes = int(abs(length.total_seconds()) + 5) // 60
    return f"{minutes}m" if minutes < 100 else f"{minutes // 60}h" if minutes < 48 * 60 else f"{minutes // 1440}d"


def duration(minutes: int) -> str:
    hours, rest = divmod(minutes, 60)
    return f"{hours}h {rest:02}m" if hours else f"{rest}m"


def tokens(number: int) -> str:
    return (
        f"{number / 1e6:.1f}M" if number >= 999_500 else f"{number / 1e3:.0f}k" if number >= 10_000 else f"{number:,}"
    )


def cost(row: Json) -> str:
    """One that is not known is never shown as zero, and `+` says that some of its runs reported none."""
    return dollars(row.get("cost_usd")) + "+" * bool(row.get("runs_without_cost")) if row.get("cost_usd") else "unknown"


def usage(row: Json) -> str:
    """The cost and tokens of a run, a task or a sum of them."""
    used = (row.get("input_tokens") or 0) + (row.get("output_tokens") or 0)
    money = cost(row) if row.get("cost_usd") else "cost unknown" * bool(used)
    return f"{money} · {tokens(used)} tokens" if used else money


def age(clock: Clock, moment: str) -> str:
    return span(clock.now - datetime.fromisoformat(moment))


def relative(clock: Clock, moment: str) -> str:
    length = age(clock, moment)
    return "now" if length == "0m" else f"in {length}" if is_future(clock, moment) else f"{length} ago"


def is_future(clock: Clock, moment: str) -> bool:
    return datetime.fromisoformat(moment) > clock.now


def when(clock: Clock, moment: str) -> str:
    local = datetime.fromisoformat(moment).astimezone(clock.zone)
    return local.strftime("%H:%M" if local.date() == clock.now.astimezone(clock.zone).date() else "%b %d %H:%M")


def deadline(clock: Clock, task: Json) -> Text:
    if not task["deadline"] or task.get("closed_at"):
        return Text()
    left = age(clock, task["deadline"])
    return Text(f"due {left}") if is_future(clock, task["deadline"]) else Text(f"{left} late", "bold red")


def cell(clock: Clock, row: Json, name: str, *, whole: bool = False) -> Text:
    """A field on one line, or with `whole` in full."""
    value = row.get(name)
    if isinstance(value, int) and name in ("priority", "task_priority", "priority_override"):
        return priority(row.get("original_priority", value), value)
    if isinstance(value, int) and (name == "id" or name.endswith("task_id")):
        return Text(f"#{value}", MUTED if name == "id" else "")
    if isinstance(value, str) and name.endswith("status"):
        return status(value)
    if isinstance(value, str) and name.endswith(("_at", "deadline", "before", "until", "heartbeat", "since")):
        if JSON_TIME.fullmatch(value) and whole:
            return Text.assemble(
                local_text(datetime.fromisoformat(value), clock.zone), (f"  {relative(clock, value)}", MUTED)
            )
        if JSON_TIME.fullmatch(value):
            return Text(relative(clock, value), MUTED)
    if isinstance(value, int | float) and name.endswith("usd"):
        return Text(dollars(value))
    if isinstance(value, int) and name.endswith("tokens"):
        return Text(f"{value:,}" if whole else tokens(value))
    if name == "enabled":
        return Text("● on", "green") if value else Text("○ off", MUTED)
    return block(value) if whole else line(value)


def grid(rows: Iterable[tuple[str, RenderableType]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style=MUTED, no_wrap=True, max_width=28)
    table.add_column(overflow="fold")
    for name, value in rows:
        table.add_row(line(name), value)
    return table


def details(clock: Clock, row: Json, names: Iterable[str] | None = None) -> Table:
    filled = [name for name in (row if names is None else names) if row.get(name) not in NOTHING and name != "version"]
    return grid((label(name), cell(clock, row, name, whole=True)) for name in filled)


def sections(*parts: tuple[str, RenderableType | None]) -> Group:
    """Headed parts with a blank line between them. Empty ones are left out."""
    shown: list[RenderableType] = []
    for heading, body in parts:
        if body:
            shown += [Text()] * bool(shown) + [line(heading, "bold blue")] * bool(heading) + [body]
    return Group(*shown)


def lines(texts: Iterable[Text], *, wrap: bool = True) -> Text:
    return Text("\n", no_wrap=not wrap, overflow="fold" if wrap else "ellipsis").join(texts)


def left_out(number: int, noun: str, advice: str) -> Text:
    return styled(f"… {count(number, noun)} · {advice}", f"italic {MUTED}")


def with_gaps(shown: Mapping[int, Text], total: int, advice: str) -> Iterator[Text]:
    """Some of a text's lines by their number, with a mark wherever others are left out."""
    expected = 0
    for at in [*sorted(shown), total]:
        if at > expected:
            yield left_out(at - expected, "line", advice)
        if at < total:
            yield shown[at]
        expected = at + 1


def bar(value: float, most: float, width: int, style: StyleType = "blue") -> Text:
    return Text(("▇" * round(width * value / most) or "▏") if value > 0 else "", style)


def bars(counts: Sequence[tuple[Text, int]], width: int) -> Text:
    """A label, its count and a bar on each line."""
    names = min(max((name.cell_len for name, _ in counts), default=0), max(width // 2, 13))
    most = max((number for _, number in counts), default=0)
    digits = len(f"{most:,}")
    room = width - names - digits - 2
    return lines(
        (
            Text.assemble(
                fitted(name, names),
                f" {n:>{digits},} ",
                bar(n, most, room, name.spans[0].style if name.spans else "blue"),
            )
            for name, n in counts
        ),
        wrap=False,
    )

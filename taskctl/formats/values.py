"""The types of tool parameters. Each forgives case and spelling, and enforces its limit."""

import re
from datetime import UTC, date, datetime
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo, WithJsonSchema

from taskctl.errors import did_you_mean
from taskctl.formats import limits, times
from taskctl.formats.inputs import Kind

HUMAN = "human"
SYSTEM = "system"
PRIORITY_NAMES = {1: "urgent", 2: "high", 3: "normal", 4: "low"}
NO_PROJECT = "none"
OPEN_STATUSES = ("todo", "in_progress", "blocked", "review")
CLOSED_STATUSES = ("done", "cancelled")
STATUSES = OPEN_STATUSES + CLOSED_STATUSES
MAX_MINUTES = 10 * 366 * 24 * 60

_STATUS_SYNONYMS = {"canceled": "cancelled", "completed": "done", "started": "in_progress"}
# The plugin's own, which its agents are told to send.
_STATUS_SYNONYMS |= {"unblocked": "todo", "waiting": "blocked"}
# Those of other trackers.
_STATUS_SYNONYMS |= {"open": "todo", "pending": "todo", "closed": "done", "complete": "done", "finished": "done"}
_STATUS_SYNONYMS |= dict.fromkeys(("active", "doing", "running", "wip"), "in_progress") | {"inreview": "review"}
_STATUS_SYNONYMS |= dict.fromkeys(("needsreview", "pendingreview", "awaitingreview"), "review")
_PRIORITY_SYNONYMS = {"medium": "normal", "critical": "urgent", "p0": "urgent", "h": "high", "m": "normal", "l": "low"}
_PRIORITY_SYNONYMS |= {prefix + str(number): name for number, name in PRIORITY_NAMES.items() for prefix in ("", "p")}


def _letters(word: object) -> str:
    return re.sub(r"[\s_-]", "", str(word)[:100]).lower()


def choose(value: object, names: tuple[str, ...], synonyms: dict[str, str] | None = None) -> str:
    if value in names:
        return str(value)
    spellings = {_letters(name): name for name in names} | (synonyms or {})
    if (name := spellings.get(_letters(value))) is None:
        raise ValueError(f"{str(value)[:60]!r} is not known. {did_you_mean(str(value), names)}")
    return name


def one_of(*names: str, synonyms: dict[str, str] | None = None) -> Any:
    """Annotates `str` as a choice: `Annotated[str, one_of("list", "get")]`."""
    return _Annotations(
        PlainValidator(lambda value: choose(value, names, synonyms)),
        WithJsonSchema({"type": "string", "enum": list(names)}),
        Kind("choice", names),
    )


class _Annotations:
    """Several annotations as one; pydantic unpacks whatever has this marker."""

    __is_annotated_types_grouped_metadata__ = True

    def __init__(self, *annotations: Any) -> None:
        self.annotations = annotations

    def __iter__(self) -> Any:
        return iter(self.annotations)


def parse_priority(value: object) -> int:
    names = tuple(PRIORITY_NAMES.values())
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return names.index(choose(whole, names, _PRIORITY_SYNONYMS)) + 1


def parse_status(value: object) -> str:
    return choose(value, STATUSES, _STATUS_SYNONYMS)


def parse_agent_id(text: str) -> str:
    name = text.strip()
    if not re.fullmatch(r"\w[\w.@:+-]{0,99}", name):
        raise ValueError(f"{name[:60]!r} is not an agent id: use 1 to 100 letters, digits and . _ - @ : +")
    return HUMAN if name.lower() == HUMAN else name


def parse_project_name(text: str) -> str:
    """It also names a folder, so it is kept to one case and to safe characters."""
    name = text.strip().lower()
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise ValueError(f"{text[:60]!r} is not a project's name: use 1 to 60 letters, digits and . _ -")
    return name


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _id(value: object) -> object:
    if isinstance(value, str) and not value.strip():
        raise ValueError("the id is empty")
    if isinstance(value, str) and not any(map(str.isdigit, value)):
        raise ValueError(f"{value[:60]!r} is not an id, which is a number")
    return value.strip().removeprefix("#") if isinstance(value, str) else _number(value)


def _minutes(value: object) -> object:
    span = times.parse_span(value.strip().lower()) if isinstance(value, str) else None
    return _number(value) if span is None else span.total_seconds() / 60


def _seconds(value: object) -> object:
    span = times.parse_span(value.strip().lower()) if isinstance(value, str) else None
    return _number(value) if span is None else span.total_seconds()


def _line(limit: int) -> AfterValidator:
    def check(text: str) -> str:
        if len(text) > limit:
            raise ValueError(f"longer than the limit of {limit:,} characters")
        return _not_blank(text).strip()

    return AfterValidator(check)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("cannot be empty")
    return text


def _within_text_limit(value: Any) -> Any:
    try:
        size = len(value.encode() if isinstance(value, str) else orjson.dumps(value))
    except TypeError as error:
        raise ValueError(f"cannot be stored as JSON: {error}") from None
    if size > limits.TEXT_BYTES:
        raise ValueError("larger than the limit of 1 MiB")
    return value


def split_commas(value: object) -> object:
    """Lets a list be given as `a,b`, or as its only item."""
    if isinstance(value, str):
        value = [part.strip() for part in value.split(",") if part.strip()] if value.strip() else [value]
    if isinstance(value, list) and len(value) > limits.LIST_ITEMS:
        raise ValueError(f"more items than the limit of {limits.LIST_ITEMS:,}")
    return [value] if isinstance(value, int) else value


def _distinct_tags(names: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(names))
    if len(distinct) > limits.TAGS:
        raise ValueError(f"more than the limit of {limits.TAGS}")
    return distinct


def _time(*, day_end: bool, past: bool) -> Any:
    def parse(value: object, info: ValidationInfo) -> datetime:
        if isinstance(value, datetime) and value.tzinfo:
            return times.within_range(value).astimezone(UTC)
        if not isinstance(value, str | date):
            raise ValueError("should be a time such as 2027-03-04T09:00 or +2h")
        assert info.context is not None
        now, zone = info.context.now, info.context.zone
        typed = times.with_year(str(value), now.astimezone(zone).date(), past)
        return times.parse_time(typed, now, zone, day_end=day_end, past=past)

    return _Annotations(BeforeValidator(parse), WithJsonSchema({"type": "string"}), Kind("time"))


Id = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(_id), WithJsonSchema({"type": "integer"})]
Ids = Annotated[list[Id], BeforeValidator(split_commas)]
Count = Annotated[int, Field(ge=0, le=1_000_000_000), BeforeValidator(_number), WithJsonSchema({"type": "integer"})]
Minutes = Annotated[int, Field(ge=0, le=MAX_MINUTES), BeforeValidator(_minutes), WithJsonSchema({"type": "integer"})]
Span = Annotated[float, Field(gt=0, le=MAX_MINUTES), BeforeValidator(_minutes), WithJsonSchema({"type": "number"})]
Seconds = Annotated[float, Field(ge=0, le=MAX_MINUTES), BeforeValidator(_seconds), WithJsonSchema({"type": "number"})]

Title = Annotated[str, _line(limits.TITLE_CHARACTERS)]
Name = Annotated[str, _line(limits.NAME_CHARACTERS)]
Names = Annotated[list[Name], BeforeValidator(split_commas), AfterValidator(_distinct_tags)]
Capabilities = Annotated[Names, AfterValidator(lambda names: sorted({name.casefold() for name in names}))]
AgentId = Annotated[str, AfterValidator(parse_agent_id)]
ProjectName = Annotated[str, AfterValidator(parse_project_name)]
Text = Annotated[str, AfterValidator(_within_text_limit), Kind("long_text")]
FilledText = Annotated[Text, AfterValidator(_not_blank)]
JsonObject = Annotated[dict[str, Any], AfterValidator(_within_text_limit), WithJsonSchema({"type": "object"})]
JsonValue = Annotated[Any, AfterValidator(_within_text_limit), Kind("long_text")]
Zone = Annotated[Name, AfterValidator(times.zone_name)]

Priority = Annotated[
    int,
    BeforeValidator(parse_priority),
    WithJsonSchema({"type": ["integer", "string"]}),
    Kind("choice", tuple(PRIORITY_NAMES.values())),
]
Status = Annotated[str, one_of(*STATUSES, synonyms=_STATUS_SYNONYMS)]

Deadline = Annotated[datetime, _time(day_end=True, past=False)]
StartTime = Annotated[datetime, _time(day_end=False, past=False)]
Since = Annotated[datetime, _time(day_end=False, past=True)]
Until = Annotated[datetime, _time(day_end=True, past=True)]

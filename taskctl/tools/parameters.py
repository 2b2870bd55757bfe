"""An input model's fields, described for commands, forms and the reference."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from taskctl.formats.inputs import Flags, Input, Kind, nullable_fields

# Short spellings that hold wherever the parameter appears.
_USUAL_FLAGS = {
    "agent_id": "--agent",
    "assigned_to_agent": "--assign --assignee -a",
    "category": "-c",
    "description": "-d",
    "from_agent": "--from",
    "note": "-m",
    "parent_task_id": "--parent",
    "priority": "-p",
    "run_id": "--run",
    "source_id": "--source",
    "status": "-s",
    "tags": "--tag -t",
    "task_id": "--task",
    "time_spent_minutes": "--minutes",
    "to_agent": "--to",
}


@dataclass(frozen=True)
class Parameter:
    name: str
    # text, long_text, number, time, choice, switch, list or json. All but the last three are typed as plain text.
    kind: str
    description: str
    required: bool
    nullable: bool
    default: Any
    choices: tuple[str, ...]
    flags: tuple[str, ...]
    bare: str | None
    whole_items: bool


@cache
def parameters_of(model: type[Input]) -> tuple[Parameter, ...]:
    return tuple(_describe(name, field, nullable_fields(model)[name]) for name, field in model.model_fields.items())


def _describe(name: str, field: FieldInfo, nullable: bool) -> Parameter:
    base, marks = _unwrap(field.annotation, list(field.metadata))
    marks = list(_flatten(marks))
    kind = next((mark for mark in marks if isinstance(mark, Kind)), None) or Kind(_kind_of(base))
    short = next((mark for mark in marks if isinstance(mark, Flags)), Flags(_USUAL_FLAGS.get(name, "")))
    return Parameter(
        name=name,
        kind=kind.name,
        description=field.description or "",
        required=field.is_required(),
        nullable=nullable,
        default=None if field.is_required() else field.get_default(call_default_factory=True),
        choices=kind.choices,
        flags=tuple(dict.fromkeys([*short.spellings.split(), "--" + name.replace("_", "-")])),
        bare=short.bare,
        whole_items=kind.whole_items,
    )


def _unwrap(annotation: Any, marks: list[Any]) -> tuple[Any, list[Any]]:
    if get_origin(annotation) is Annotated:
        return _unwrap(annotation.__origin__, [*marks, *annotation.__metadata__])
    if get_origin(annotation) in (Union, UnionType):
        return _unwrap(next(option for option in get_args(annotation) if option is not NoneType), marks)
    return annotation, marks


def _flatten(marks: list[Any]) -> Iterator[Any]:
    for mark in marks:
        yield from getattr(mark, "annotations", (mark,))


def _kind_of(base: Any) -> str:
    if get_origin(base) is list:
        return "json" if _kind_of(_unwrap(get_args(base)[0], [])[0]) == "json" else "list"
    return {bool: "switch", int: "number", float: "number", str: "text"}.get(base, "json")

"""The base of every input model, and how its faults are worded."""

from dataclasses import dataclass
from datetime import datetime
from functools import cache
from types import NoneType
from typing import Any, Protocol, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from taskctl.errors import Invalid, did_you_mean


class Clock(Protocol):
    """What typed times are read against. A transaction is one."""

    @property
    def now(self) -> datetime: ...
    @property
    def zone(self) -> ZoneInfo: ...


@dataclass(frozen=True)
class Flags:
    """Annotates a field with the short spellings of its command-line option."""

    spellings: str
    # What the option means when no value follows it.
    bare: str | None = None


@dataclass(frozen=True)
class Kind:
    """Annotates a type with how commands and forms ask for it."""

    name: str
    choices: tuple[str, ...] = ()
    # For a list whose items may hold commas.
    whole_items: bool = False


def required(description: str) -> Any:
    return Field(description=description)


def optional(description: str, default: Any = None) -> Any:
    return Field(default, description=description)


def seldom(description: str, default: Any = None) -> Any:
    """Optional, and left out of the MCP tool list, which an agent pays for in every conversation."""
    return Field(default, description=description, json_schema_extra={"x-seldom": True})


class Input(BaseModel):
    """Unknown keys are refused. A null clears a field that may be null, and otherwise counts as not given."""

    model_config = ConfigDict(extra="forbid", defer_build=True, frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        nullable = nullable_fields(cls)
        for key, value in data.items():
            if key not in nullable and value is not None:
                advice = did_you_mean(str(key), nullable) if nullable else "None is taken."
                raise ValueError(f"unknown key {str(key)[:100]!r}. {advice}")
        return {key: value for key, value in data.items() if value is not None or nullable.get(key)}

    @classmethod
    def parse(cls, data: Any, clock: Clock | None = None) -> Self:
        try:
            return cls.model_validate(data, context=clock)
        except ValidationError as error:
            faults = {".".join(map(str, fault["loc"])): _reason(fault) for fault in error.errors()[:10]}
            message = "; ".join(f"{place}: {reason}" if place else reason for place, reason in faults.items())
            raise Invalid(message, fields={place: reason for place, reason in faults.items() if place}) from None

    @classmethod
    def parse_ignoring_blanks(cls, data: dict[str, Any], clock: Clock) -> Self:
        """Models fill in every parameter, with "" or 0 for no value. Where that would be refused, it is not given."""
        blanks = {key for key, value in data.items() if value in ("", 0) and value is not False}
        if not blanks:
            return cls.parse(data, clock)
        data = {key: value for key, value in data.items() if key in cls.model_fields or key not in blanks}
        try:
            return cls.parse(data, clock)
        except Invalid as error:
            at_fault = blanks & {place.partition(".")[0] for place in error.fields}
            if not (unset := {key for key in at_fault if not cls.model_fields[key].is_required()}):
                raise
        return cls.parse_ignoring_blanks({key: value for key, value in data.items() if key not in unset}, clock)

    def given(self, *without: str) -> dict[str, Any]:
        """The fields that the caller set."""
        return self.model_dump(include=self.model_fields_set - set(without))


@cache
def nullable_fields(model: type[Input]) -> dict[str, bool]:
    return {name: NoneType in get_args(field.annotation) for name, field in model.model_fields.items()}


def _reason(fault: ErrorDetails) -> str:
    if fault["type"] == "missing":
        return "required"
    if fault["type"] == "model_type":
        return "should be an object"
    return fault["msg"].removeprefix("Value error, ").removeprefix("Input ")

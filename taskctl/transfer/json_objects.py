"""Reads JSON objects one at a time: an array of them, or one after another, in any layout."""

import json
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import IO, Any, TypeVar

from taskctl.errors import Invalid
from taskctl.formats import limits
from taskctl.formats.jsonio import Json
from taskctl.formats.times import within_range
from taskctl.transfer.spool import Spool

_CHUNK = 1 << 18
_GAP = re.compile(r"[\s,]*")
# Taskwarrior writes some control characters unescaped.
_decode = json.JSONDecoder(strict=False).raw_decode
_KINDS: dict[type, str] = {str: "text", int: "a whole number", list: "a list", dict: "an object"}
T = TypeVar("T")


def converted(spool: Spool, convert: Callable[[str, Json], T | None]) -> Iterator[T]:
    """`convert` is given each object's place and the object. Its ValueErrors are reported with that place."""
    with spool.text("Importing") as file:
        for line, thing in _objects(file):
            try:
                result = convert(f"line {line}", thing)
            except ValueError as error:
                raise Invalid(f"line {line}: {error}") from None
            if result is not None:
                yield result


def take(thing: Json, key: str, kind: type) -> Any:
    """Removes the key, so that what remains at the end is what we have no field for."""
    value = thing.pop(key, None)
    if value is None or value == "":
        return None
    if type(value) is kind:
        return value
    if kind is str and type(value) in (int, float):
        return str(value)
    if kind is int and re.fullmatch(r"-?\d{1,18}(\.0*)?", str(value)):
        return int(str(value).partition(".")[0])
    raise ValueError(f"{key} should be {_KINDS[kind]}")


def take_list(thing: Json, key: str, kind: type) -> list[Any]:
    if not (value := thing.pop(key, None)):
        return []
    if kind is str and isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    if not isinstance(value, list) or set(map(type, value)) != {kind}:
        raise ValueError(f"{key} should be a list, and each of its items {_KINDS[kind]}")
    return value


def take_time(thing: Json, key: str) -> datetime | None:
    """Any ISO 8601 form; UTC unless it says otherwise."""
    text = thing.pop(key, None)
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo is UTC and 1900 <= moment.year <= 9000:
            return moment
        # Year 1 is how Go writes a time that was never set.
        if moment.year == 1:
            return None
        return within_range(moment).astimezone(UTC) if moment.tzinfo else within_range(moment).replace(tzinfo=UTC)
    except (TypeError, ValueError):
        raise ValueError(f"{key}: {str(text)[:60]!r} is not an ISO 8601 time between the years 1900 and 9000") from None


def _objects(file: IO[str]) -> Iterator[tuple[int, Json]]:
    buffer, position, line, in_array = "", 0, 1, False
    while True:
        gap = _GAP.match(buffer, position)
        assert gap is not None
        line, position = line + gap[0].count("\n"), gap.end()
        if position == len(buffer):
            if not (buffer := file.read(_CHUNK)):
                break
            position = 0
        elif buffer[position] == "[]"[in_array]:
            in_array, position = not in_array, position + 1
        elif buffer[position] != "{":
            found = buffer[position : position + 40].splitlines()[0]
            raise Invalid(f"line {line}: expected a JSON object, but found {found!r}")
        else:
            try:
                thing, end = _decode(buffer, position)
            except (ValueError, RecursionError) as error:
                buffer, position = buffer[position:] + _more(file, buffer, position, line, error), 0
                continue
            yield line, thing
            line, position = line + buffer.count("\n", position, end), end
    if in_array:
        raise Invalid(f"line {line}: the list is never closed, so the file is cut short")


def _more(file: IO[str], buffer: str, start: int, line: int, error: Exception) -> str:
    """The next text, where the object that failed may only have been incomplete."""
    if not isinstance(error, json.JSONDecodeError):
        raise Invalid(f"line {line}: nested deeper than the limit of {limits.JSON_DEPTH}, or a number is too long")
    ran_out = error.msg.startswith("Unterminated string") or error.pos >= len(buffer) - 16
    if ran_out and len(buffer) - start > limits.DOCUMENT_BYTES:
        raise Invalid(f"line {line}: one object is larger than the limit of 32 MiB")
    if ran_out and (more := file.read(max(_CHUNK, len(buffer) - start))):
        return more
    reason = "the file ends inside this object" if error.pos == len(buffer) else error.msg.removesuffix(" starting at")
    line += buffer.count("\n", start, error.pos) if error.pos < len(buffer) else 0
    raise Invalid(f"line {line}: not valid JSON: {reason}")

"""JSON as taskctl reads and prints it."""

import json
from typing import Any

import orjson

from taskctl.errors import Invalid

Json = dict[str, Any]
NO_BREAK_SPACE = "a no-break space (U+00A0); type an ordinary space"
_SLIPS = {
    "\xa0": NO_BREAK_SPACE,
    **dict.fromkeys(("//", "/*"), "a comment, which JSON does not allow; remove it"),
    **dict.fromkeys("“”„‘’", 'a curly quote; type a straight one (")'),
}


def dumps(value: Any) -> bytes:
    """Times come out as RFC 3339 UTC, to the second."""
    return orjson.dumps(value, option=orjson.OPT_UTC_Z | orjson.OPT_OMIT_MICROSECONDS)


def loads(text: str | bytes, what: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise Invalid(f"{what} is not valid JSON: {named_fault(error) or error}") from None


def named_fault(error: json.JSONDecodeError) -> str | None:
    """What the parser stopped at, where that is a known slip which it would call an unexpected character."""
    name = next((name for start, name in _SLIPS.items() if error.doc.startswith(start, error.pos)), None)
    return name and f"line {error.lineno}, column {error.colno} has {name}"


def plain(value: Any) -> Any:
    """The value as a remote caller would receive it."""
    return orjson.loads(dumps(value))

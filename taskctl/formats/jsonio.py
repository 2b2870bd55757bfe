"""JSON as taskctl reads and prints it."""

from typing import Any

import orjson

from taskctl.errors import Invalid

Json = dict[str, Any]


def dumps(value: Any) -> bytes:
    """Times come out as RFC 3339 UTC, to the second."""
    return orjson.dumps(value, option=orjson.OPT_UTC_Z | orjson.OPT_OMIT_MICROSECONDS)


def loads(text: str | bytes, what: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise Invalid(f"{what} is not valid JSON: {error}") from None


def plain(value: Any) -> Any:
    """The value as a remote caller would receive it."""
    return orjson.loads(dumps(value))

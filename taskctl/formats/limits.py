"""The sizes past which input is refused, and the values that no engine can store."""

import math
import re
from typing import Any

from taskctl.errors import Invalid

TITLE_CHARACTERS = 1_000
# Names and keys are indexed, and a PostgreSQL index entry holds about 2,700 bytes.
NAME_CHARACTERS = 500
TEXT_BYTES = 1024 * 1024
TAGS = 100
LIST_ITEMS = 10_000
JSON_DEPTH = 64
WEBHOOK_BODY_BYTES = 25 * 1024 * 1024
DOCUMENT_BYTES = 32 * 1024 * 1024
DOCUMENT_VALUES = 2_000_000

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str, size: int = TEXT_BYTES) -> str:
    """For text that must be kept whatever it holds: replaces what cannot be stored, and cuts it to `size` bytes."""
    return _UNSTORABLE.sub("\ufffd", text[:size]).encode()[:size].decode(errors="ignore")


def check_values(arguments: dict[Any, Any]) -> None:
    """Refuses NUL, lone surrogates, NaN, huge integers and deep nesting, wherever they sit."""
    remaining = DOCUMENT_VALUES
    for name, argument in arguments.items():
        pending = [(name, 1), (argument, 1)]
        while pending:
            value, depth = pending.pop()
            if isinstance(value, dict | list):
                # YAML aliases can make a small file hold billions of values.
                remaining -= len(value)
                inner = [*value, *value.values()] if isinstance(value, dict) else value
                pending += [(item, depth + 1) for item in inner]
            if fault := _fault(value, depth, remaining):
                field = storable(str(name), 100)
                raise Invalid(f"{field}: {fault}", fields={field: fault})


def _fault(value: Any, depth: int, remaining: int) -> str | None:
    if isinstance(value, str):
        found = _UNSTORABLE.search(value)
        if found is None:
            return None
        return "text cannot hold a NUL character" if found[0] == "\x00" else "text is not valid Unicode"
    if isinstance(value, float) and not math.isfinite(value):
        return "a number must be finite"
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return "a whole number must fit in 64 bits"
    if isinstance(value, dict | list) and depth > JSON_DEPTH:
        return f"nested deeper than the limit of {JSON_DEPTH}"
    return f"more values than the limit of {DOCUMENT_VALUES:,}" if remaining < 0 else None

"""Dotted paths into JSON, as rules and templates write them."""

from collections.abc import Mapping
from typing import Any, Final

from taskctl.formats import jsonio

MISSING: Final[Any] = object()
# A union is rebuilt at each use, and the check for a plain dict is far quicker than that for a Mapping.
_MAPPINGS = (dict, Mapping)


class Overlaid(dict[str, Any]):
    """Keys laid over another value, which is still what a path that ends here gives."""

    beneath: Any = MISSING


class Matches(list[Any]):
    """What a path with `*` found."""

    visited = 0


def lookup(variables: Any, path: str) -> Any:
    """The value at a dotted path, or MISSING. Lists take an index and `length`; a key may itself hold dots.
    `*` stands for every item, and makes the result a list."""
    value, unmatched, parts = variables, "", path.split(".")
    for position, part in enumerate(parts):
        if part == "*" and not unmatched and isinstance(value, Mapping | list | tuple):
            return _every(value, ".".join(parts[position + 1 :]))
        if isinstance(value, _MAPPINGS):
            found = value.get(unmatched + part, MISSING)
            value, unmatched = (value, f"{unmatched}{part}.") if found is MISSING else (found, "")
        elif part == "length" and isinstance(value, list | tuple | str):
            value = len(value)
        elif isinstance(value, list | tuple) and part.isdecimal() and len(part) < 10 and int(part) < len(value):
            value = value[int(part)]
        else:
            return MISSING
    return MISSING if unmatched else value.beneath if type(value) is Overlaid else value


def _every(container: Any, rest: str) -> Matches:
    matches = Matches()
    matches.visited = len(container)
    for item in container.values() if isinstance(container, Mapping) else container:
        found = lookup(item, rest) if rest else item
        if type(found) is Matches:
            matches += found
            matches.visited += found.visited
        elif found is not MISSING and found is not None:
            matches.append(found)
    return matches


def as_text(value: Any) -> str:
    """Missing and null are empty; anything else that is not text reads as it does in JSON."""
    if value is None or value is MISSING:
        return ""
    if isinstance(value, str):
        return value
    return jsonio.dumps(dict(value) if isinstance(value, Mapping) else value).decode().strip('"')

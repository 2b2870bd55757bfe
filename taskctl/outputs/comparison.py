"""Whether agents' values agree, and where they do not."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any

from taskctl.errors import Invalid
from taskctl.formats import limits
from taskctl.formats.jsonio import Json, dumps

MOST_DIFFERENCES = 50
# A diff takes quadratic time, so it covers this many lines from the first difference.
_DIFF_LINES = 200
_DIFF_CONTEXT = 3


def agree(values: Mapping[str, Any]) -> bool:
    return next(_differing_paths(_understood(values), "$"), None) is None


def differences(values: Mapping[str, Any]) -> list[Json]:
    """For each path that differs, every agent's value there or its absence. Text comes with a diff."""
    found = []
    for path, present in islice(_differing_paths(_understood(values), "$"), MOST_DIFFERENCES):
        difference: Json = {"path": path, "values": present}
        if absent := [agent for agent in values if agent not in present]:
            difference["absent"] = absent
        elif all(isinstance(value, str) for value in present.values()):
            difference["diff"] = _diff(present)
        found.append(difference)
    return found


def _understood(values: Mapping[str, Any]) -> dict[str, Any]:
    return {agent: _tidy(_as_typed(value)) for agent, value in values.items()}


def _as_typed(value: Any) -> Any:
    """A command line has only text, so JSON in text is structure, and a bare 42 is the same as "42"."""
    if not isinstance(value, str):
        return value if isinstance(value, dict | list) else dumps(value).decode()
    if value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError, Invalid):
            # The standard parser keeps every digit of a long number.
            parsed = json.loads(value.strip())
            limits.check_values({"value": parsed})
            return parsed
    return value


def _tidy(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace("\r\n", "\n").replace("\r", "\n").strip()
    if isinstance(value, dict):
        return {key: _tidy(item) for key, item in value.items()}
    return [_tidy(item) for item in value] if isinstance(value, list) else value


def _differing_paths(values: dict[str, Any], path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if all(isinstance(value, list) for value in values.values()):
        parts: dict[str, dict[Any, Any]] = {agent: dict(enumerate(value)) for agent, value in values.items()}
    elif all(isinstance(value, dict) for value in values.values()):
        parts = values
    else:
        first, *others = values.values()
        # Python holds that True == 1.
        if any(other != first or isinstance(other, bool) != isinstance(first, bool) for other in others):
            yield path, values
        return
    for key in sorted({key for part in parts.values() for key in part}):
        present = {agent: part[key] for agent, part in parts.items() if key in part}
        inner = f"{path}.{key}" if re.fullmatch(r"[^\W\d]\w*", str(key)) else f"{path}[{dumps(key).decode()}]"
        yield from _differing_paths(present, inner) if len(present) == len(parts) else [(inner, present)]


def _diff(texts: dict[str, str]) -> str:
    (first, base), *others = ((agent, text.split("\n")) for agent, text in texts.items())
    diff: list[str] = []
    for agent, lines in others:
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(base, lines, strict=False)))
        start = max(0, shared - _DIFF_CONTEXT) if max(len(base), len(lines)) > _DIFF_LINES else 0
        shown, where = slice(start, start + _DIFF_LINES), f"from line {start + 1}" if start else ""
        diff += difflib.unified_diff(base[shown], lines[shown], first, agent, where, where, _DIFF_CONTEXT, "")
    return "\n".join(diff)

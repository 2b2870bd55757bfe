"""Match rules: which are accepted, and when one holds."""

import operator
import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import model_validator

from taskctl.formats.inputs import Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.paths import MISSING, Matches, as_text, lookup
from taskctl.formats.values import JsonValue, Name, one_of, split_commas
from taskctl.webhooks.payloads import is_credential

# Patterns are compiled when saved, under the write lock, in time that grows with these.
_PATTERN_CHARACTERS = 2_000
_PATTERN_MEMORY = 1024 * 1024
_NUMBER = re.compile(r"\s*[-+]?(\d{1,100}(\.\d{0,100})?|\.\d{1,100})([eE][-+]?\d{1,3})?\s*")


def _number(value: Any) -> Decimal | None:
    is_number = isinstance(value, int | float | str) and _NUMBER.fullmatch(str(value))
    return Decimal(str(value)) if is_number else None


def _time(value: Any) -> datetime | None:
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _equal(actual: Any, wanted: Any) -> bool:
    if actual is None or wanted is None or isinstance(actual, dict | list):
        return bool(actual == wanted)
    if isinstance(actual, str) and isinstance(wanted, str):
        return actual == wanted
    number = _number(actual)
    return as_text(actual) == as_text(wanted) if number is None else number == _number(wanted)


def _ordered(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def holds(actual: Any, bound: Any) -> bool:
        read = _time if _number(bound) is None else _number
        return (found := read(actual)) is not None and compare(found, read(bound))

    return holds


@lru_cache(maxsize=512)
def _regex(pattern: str) -> Any:
    """RE2, whose time is linear in the text whatever the pattern."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = _PATTERN_MEMORY
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise ValueError(f"not a valid RE2 pattern, which has no lookaround or backreference: {reason}") from None


@lru_cache(maxsize=512)
def _glob(pattern: str) -> Any:
    """Brackets are plain text, as in `*[bot]`. `{a,b}` is either choice, or itself."""

    def plain(text: str) -> str:
        return "".join({"*": ".*", "?": "."}.get(character) or f"\\x{{{ord(character):x}}}" for character in text)

    parts = re.split(r"(\{(?=[^{}]*,)[^{}]*\})", pattern)
    choices = ([part, *part[1:-1].split(",")] if index % 2 else [part] for index, part in enumerate(parts))
    return _regex(r"(?s)\A" + "".join(f"(?:{'|'.join(map(plain, some))})" for some in choices) + r"\z")


def _found_by(compile_pattern: Callable[[str], Any]) -> Callable[[Any, Any], bool]:
    return lambda actual, pattern: (
        actual is not None and compile_pattern(as_text(pattern)).search(as_text(actual).encode()) is not None
    )


def _options(wanted: Any) -> list[Any]:
    listed = split_commas(wanted)
    return listed if isinstance(listed, list) else [listed]


_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": _equal,
    "glob": _found_by(_glob),
    "regex": _found_by(_regex),
    "in": lambda actual, wanted: any(_equal(actual, option) for option in _options(wanted)),
    "gt": _ordered(operator.gt),
    "lt": _ordered(operator.lt),
    "exists": lambda actual, _: actual is not None,
}
# Each holds when its opposite does not.
_NEGATIONS = {"neq": "eq", "not_in": "in", "not_glob": "glob", "not_regex": "regex"}
_NOT_A_PATH = re.compile(r"\{\{|\[(\d*|\*|['\"].*['\"])\]|^\$\.|^/|\|\||==|\s\.|\.\s")


class Rule(Input):
    path: Name = required("A dotted path; * is any item")
    op: Annotated[str, one_of(*_OPERATORS, *_NEGATIONS, synonyms={"ne": "neq"})] = optional("The test", "eq")
    value: JsonValue = optional("What to compare with")

    @model_validator(mode="after")
    def _can_be_tested(self) -> Self:
        if fault := _path_fault(self.path):
            raise ValueError(fault)
        op = _NEGATIONS.get(self.op, self.op)
        if self.op == "exists":
            if as_text(self.value).lower() not in ("", "true", "false"):
                raise ValueError("exists takes true, false or no value")
        elif self.value is None:
            raise ValueError(f"{self.op} needs a value; exists tests for a missing or null one")
        elif self.op in ("gt", "lt") and _number(self.value) is None and _time(self.value) is None:
            raise ValueError(f"{self.op} needs a number or an ISO time")
        elif op == "in" and (isinstance(self.value, dict) or self.value in ("", [])):
            raise ValueError(f"{self.op} needs a list of values")
        elif op == "eq" and isinstance(self.value, dict | list) and self.path.startswith("headers."):
            raise ValueError("a header is text; for one of several values use in")
        elif op in ("glob", "regex"):
            if isinstance(self.value, dict | list) or len(as_text(self.value)) > _PATTERN_CHARACTERS:
                raise ValueError(f"{self.op} needs one pattern, of at most {_PATTERN_CHARACTERS:,} characters")
            (_glob if op == "glob" else _regex)(as_text(self.value))
        return self


def _path_fault(path: str) -> str | None:
    parts = path.split(".")
    if "" in parts or _NOT_A_PATH.search(path):
        return "write the path as plain names and indexes between dots, such as commits.0.id or labels.*.name"
    if any("*" in part and part != "*" for part in parts):
        return "* stands for a whole part of a path, as in labels.*.name"
    if parts[0] == "headers" and parts[1:] and is_credential(parts[1].lower()):
        return "a header that looks like a credential is never kept; to check one, give the source a scheme"
    if parts[0] == "*":
        return "for the items of a body that is a list, start the path with payload.*"
    if any(re.fullmatch(r"-\d{1,2}", part) for part in parts[1:]):
        return "an index counts from 0, and never from the end; * is any item"
    if (parts[0] == "now" and parts[1:]) or (parts[0] == "source" and parts[2:] and parts[1] in ("name", "slug")):
        return f"that is taskctl's own text, which has no parts; for the body's, write payload.{path}"
    return None


def value_at(variables: Json, path: str) -> Any:
    """Rules treat a missing value as null."""
    found = lookup(variables, path)
    return None if found is MISSING else found


def holds(rule: Json, variables: Json) -> bool:
    """A test holds for a list if it does for any item."""
    op, wanted, actual = rule["op"], rule.get("value"), value_at(variables, rule["path"])
    candidates = [actual]
    if isinstance(actual, list):
        candidates = actual if isinstance(actual, Matches) else [*actual, actual]
    test = _OPERATORS[_NEGATIONS.get(op) or op]
    negated = op in _NEGATIONS or (op == "exists" and as_text(wanted).lower() == "false")
    return any(test(candidate, wanted) for candidate in candidates) != negated

"""YAML read so that what a person typed stays what they meant."""

import re
from typing import Any

import orjson
import yaml

from taskctl.errors import Invalid
from taskctl.formats import limits
from taskctl.formats.jsonio import NO_BREAK_SPACE, named_fault

_NUMBER_AS_COMMENT = re.compile(r"[ \t]+(#\d+)")
_FENCED = re.compile(
    r"^(?P<fence>`{3,}|~{3,})[ \t]*(?P<language>\w*)[^\n]*\n(?P<body>.*?)(?:(?P<end>^(?P=fence)[ \t\r]*$)|\Z)",
    re.MULTILINE | re.DOTALL,
)
_KEY = re.compile(r"^[ \t-]*[a-z_]+:(\s|$)", re.MULTILINE)
# Where YAML needs a real space: in an indent, after a dash, and after a key's colon.
_NO_BREAK_IN_SYNTAX = re.compile(r"(?:(?<![^\s-])|(?<=:))\xa0")


class _Loader(yaml.CSafeLoader):
    """Only JSON's scalars are typed: YAML 1.1 would turn `no`, `9:30`, `010` and `1.10` into other values."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} appears twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "0|-?[1-9][0-9]{0,17}",
    "float": r"-?(0|[1-9][0-9]{0,7})\.([0-9]{0,6}[1-9]|0)",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def parse_yaml(text: str, name: str) -> Any:
    text = _inside_fence(text, name)
    try:
        # JSON is YAML but for tabs and surrogate pairs, and its own parser is far quicker.
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        # YAML would read these slips as part of the text.
        if fault := named_fault(error):
            raise Invalid(f"{name} is not valid JSON: {fault}") from None
    try:
        _check_events(text, name)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}" if error.problem_mark else ""
        _refuse_no_break_space(text, name, 0, len(text))
        hint = "Indent with spaces, not tabs." if re.search(r"^ *\t", text, re.MULTILINE) else None
        raise Invalid(f"{name}{line} is not valid YAML or JSON: {error.problem}", hint) from None
    except (yaml.YAMLError, ValueError) as error:
        raise Invalid(f"{name} is not valid YAML or JSON: {error}") from None


def _inside_fence(text: str, name: str) -> str:
    """The Markdown code block in which an agent wrote the document, on its own line numbers; or all of the text."""
    blocks = list(_FENCED.finditer(text)) if "```" in text or "~~~" in text else []
    if not blocks:
        return text
    block, *others = [one for one in blocks if one["language"].lower() in ("yaml", "yml", "json")] or blocks
    if others or not block["end"]:
        fault = f"has {len(others) + 1} code blocks" if others else "has a code block that is never closed"
        raise Invalid(f"{name} {fault}", "Give one whole block of YAML or JSON.")
    if stray := _KEY.search(text, 0, block.start()) or _KEY.search(text, block.end()):
        raise Invalid(
            f"{name} line {_line_at(text, stray.start())} has a key outside the code block",
            "Put the whole document in the block. Indent a block that is part of a value.",
        )
    return "\n" * text.count("\n", 0, block.start("body")) + block["body"]


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _refuse_no_break_space(text: str, name: str, start: int, end: int) -> None:
    if found := _NO_BREAK_IN_SYNTAX.search(text, start, end):
        raise Invalid(f"{name} line {_line_at(text, found.end() - 1)} has {NO_BREAK_SPACE}")


def _check_events(text: str, name: str) -> None:
    """Before loading, because the loader recurses in C and forgets comments."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > limits.JSON_DEPTH + 1:
            raise Invalid(f"{name} is nested deeper than the limit of {limits.JSON_DEPTH}")
        if not (isinstance(event, yaml.ScalarEvent) and not event.style and event.start_mark and event.end_mark):
            continue
        if "\xa0" in event.value:
            _refuse_no_break_space(text, name, event.start_mark.index, event.end_mark.index)
        if cut := _NUMBER_AS_COMMENT.match(text, event.end_mark.index):
            place = f"{name} line {event.end_mark.line + 1}"
            raise Invalid(
                f"{place}: YAML would drop {cut[1]} and what follows as a comment", "Put the value in quotes."
            )

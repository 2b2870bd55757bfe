"""YAML read so that what a person typed stays what they meant."""

import re
from typing import Any

import orjson
import yaml

from taskctl.errors import Invalid
from taskctl.formats import limits

_NUMBER_AS_COMMENT = re.compile(r"[ \t]+(#\d+)")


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
    try:
        # JSON is YAML but for tabs and surrogate pairs, and its own parser is far quicker.
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    try:
        _check_events(text, name)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "Indent with spaces, not tabs." if re.search(r"^ *\t", text, re.MULTILINE) else None
        raise Invalid(f"{name}{line} is not valid YAML or JSON: {error.problem}", hint) from None
    except (yaml.YAMLError, ValueError) as error:
        raise Invalid(f"{name} is not valid YAML or JSON: {error}") from None


def _check_events(text: str, name: str) -> None:
    """Before loading, because the loader recurses in C and forgets comments."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > limits.JSON_DEPTH + 1:
            raise Invalid(f"{name} is nested deeper than the limit of {limits.JSON_DEPTH}")
        is_unquoted = isinstance(event, yaml.ScalarEvent) and not event.style
        if is_unquoted and event.end_mark and (cut := _NUMBER_AS_COMMENT.match(text, event.end_mark.index)):
            place = f"{name} line {event.end_mark.line + 1}"
            raise Invalid(
                f"{place}: YAML would drop {cut[1]} and what follows as a comment", "Put the value in quotes."
            )

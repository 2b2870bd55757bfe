"""The one template engine: `{{path}}`, `{{a || "text"}}`, `{{a ? "yes" : "no"}}` and `{{#each path}}…{{/each}}`."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Final

from pydantic import AfterValidator

from taskctl.errors import did_you_mean
from taskctl.formats import jsonio, limits
from taskctl.formats.text import one_line
from taskctl.formats.values import Text

MISSING: Final[Any] = object()
LOOP_VARIABLES = ("value", "@index", "@number")
TAG_CHARACTERS = 2_000
LOOP_DEPTH = 8
# Loops multiply, so rendering stops after this many steps: one for each turn of a loop and each part of a path.
RENDER_STEPS = 200_000

_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_PATH = r"""[^\s{}|?:"'“”‘’#/.=!<>()\[\]][^\s{}|?:"'“”‘’=<>()\[\]]*+"""
_OPERAND = rf"{_QUOTED}|{_PATH}"
_OPENING = re.compile(r"\{\{(?!\{)")
_TAG = re.compile(rf"""\{{\{{((?:{_QUOTED}|[^{{}}"'])*+)\}}\}}""", re.DOTALL)
_FALLBACKS = re.compile(rf"(?:{_OPERAND})(?:\s*\|\|\s*(?:{_OPERAND}))*", re.DOTALL)
_CONDITION = re.compile(rf"({_PATH})\s*\?\s*({_OPERAND})\s*:\s*({_OPERAND})", re.DOTALL)
_EACH = re.compile(rf"#each\s+({_PATH})")
_FORMS = 'write {{path}}, {{path || "fallback"}}, {{path ? "yes" : "no"}} or {{#each path}}…{{/each}}'


@dataclass(frozen=True, slots=True)
class _Path:
    text: str


_Operand = _Path | str


@dataclass(frozen=True, slots=True)
class _Fallbacks:
    operands: tuple[_Operand, ...]


@dataclass(frozen=True, slots=True)
class _Condition:
    test: _Path
    yes: _Operand
    no: _Operand


@dataclass(frozen=True, slots=True)
class _Each:
    items: _Path
    body: list["_Node"]


_Node = str | _Fallbacks | _Condition | _Each


def render(template: str, variables: Mapping[str, Any], *, missing: list[str] | None = None) -> str:
    """Adds to `missing` each path that left a gap. Raises ValueError for a template that `Template` would refuse."""
    if "{{" not in template:
        return limits.storable(template)
    rendering = _Rendering()
    rendering.write(_parse(template), variables)
    if missing is not None:
        missing += [path for path in rendering.gaps if path not in missing]
    return limits.storable("".join(rendering.pieces))


def lookup(variables: Mapping[str, Any], path: str) -> Any:
    """The value at a dotted path, or MISSING. Lists take an index and `length`; a key may itself hold dots."""
    value: Any = variables
    unmatched = ""
    for part in path.split("."):
        if isinstance(value, Mapping):
            found = value.get(unmatched + part, MISSING)
            value, unmatched = (value, f"{unmatched}{part}.") if found is MISSING else (found, "")
        elif part == "length" and isinstance(value, list | tuple | str):
            value = len(value)
        elif isinstance(value, list | tuple) and part.isdecimal() and len(part) < 10 and int(part) < len(value):
            value = value[int(part)]
        else:
            return MISSING
    return MISSING if unmatched else value


def as_text(value: Any) -> str:
    """Missing and null are empty; anything else that is not text reads as it does in JSON."""
    if value is None or value is MISSING:
        return ""
    if isinstance(value, str):
        return value
    return jsonio.dumps(dict(value) if isinstance(value, Mapping) else value).decode().strip('"')


def only_variables(*names: str) -> AfterValidator:
    """Annotates a template whose variables are known ahead: `Annotated[Template, only_variables("date")]`."""

    def check(template: str) -> str:
        for name in _outer_variables(_parse(template)):
            if name not in names:
                raise ValueError(f"{one_line(name, 60)!r} is not a variable here. {did_you_mean(name, names)}")
        return template

    return AfterValidator(check)


def _well_formed(template: str) -> str:
    _parse(template)
    return template


Template = Annotated[Text, AfterValidator(_well_formed)]


@lru_cache(maxsize=256)
def _parse(template: str) -> list[_Node]:
    open_bodies: list[list[_Node]] = [[]]
    position = 0
    while opening := _OPENING.search(template, position):
        start = opening.start()
        tag = _TAG.match(template, start, start + TAG_CHARACTERS)
        if tag is None:
            raise ValueError(
                f"{one_line(template[start : start + 60], 40)!r} lacks its closing }}}} or quote, "
                f"or is longer than the limit of {TAG_CHARACTERS:,} characters"
            )
        if start > position:
            open_bodies[-1].append(template[position:start])
        position = tag.end()
        inside = tag[1].strip()
        if each := _EACH.fullmatch(inside):
            if len(open_bodies) > LOOP_DEPTH:
                raise ValueError(f"{{{{#each}}}} is nested deeper than the limit of {LOOP_DEPTH}")
            loop = _Each(_path(each[1]), [])
            open_bodies[-1].append(loop)
            open_bodies.append(loop.body)
        elif inside == "/each":
            if len(open_bodies) == 1:
                raise ValueError("{{/each}} has no {{#each path}} before it")
            open_bodies.pop()
        else:
            open_bodies[-1].append(_expression(inside))
    if len(open_bodies) > 1:
        raise ValueError("{{#each}} lacks its {{/each}}")
    return [*open_bodies[0], template[position:]]


def _expression(inside: str) -> _Node:
    if condition := _CONDITION.fullmatch(inside):
        return _Condition(_path(condition[1]), _operand(condition[2]), _operand(condition[3]))
    if _FALLBACKS.fullmatch(inside):
        first, *others = re.findall(_OPERAND, inside, re.DOTALL)
        # Digits in first place are an index into a list-shaped payload, not a number.
        return _Fallbacks((_path(first) if first[0].isdigit() else _operand(first), *map(_operand, others)))
    advice = "use straight quotes" if re.search("[“”‘’]", inside) else _FORMS
    raise ValueError(f"{{{{{one_line(inside, 60)}}}}} is not understood; {advice}")


def _operand(text: str) -> _Operand:
    if text[0] in "\"'":
        return re.sub(r"""\\(["'\\n])""", lambda escape: escape[1].replace("n", "\n"), text[1:-1])
    return text if re.fullmatch(r"-?\d+(\.\d+)?", text) else _path(text)


def _path(text: str) -> _Path:
    if "" in text.split("."):
        raise ValueError(f"the path {one_line(text, 60)!r} has an empty part")
    return _Path(text)


def _outer_variables(nodes: list[_Node]) -> Iterator[str]:
    for node in nodes:
        operands: tuple[_Operand, ...] = ()
        if isinstance(node, _Each):
            operands = (node.items,)
            yield from (name for name in _outer_variables(node.body) if name not in LOOP_VARIABLES)
        elif isinstance(node, _Condition):
            operands = (node.test, node.yes, node.no)
        elif isinstance(node, _Fallbacks):
            operands = node.operands
        yield from (operand.text.partition(".")[0] for operand in operands if isinstance(operand, _Path))


class _Rendering:
    """Values go straight into `pieces` and are never scanned, so they cannot be expanded again."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.gaps: dict[str, None] = {}
        self.characters_left = limits.TEXT_BYTES
        self.steps_left = RENDER_STEPS

    @property
    def spent(self) -> bool:
        return self.characters_left <= 0 or self.steps_left <= 0

    def write(self, nodes: list[_Node], variables: Mapping[str, Any]) -> None:
        for node in nodes:
            if self.spent:
                return
            if isinstance(node, _Each):
                self._loop(node, variables)
            else:
                piece = node if isinstance(node, str) else as_text(self._evaluate(node, variables))
                self.pieces.append(piece)
                self.characters_left -= len(piece)
                self.steps_left -= 1

    def _loop(self, loop: _Each, variables: Mapping[str, Any]) -> None:
        items = self._required(loop.items, variables)
        if isinstance(items, Mapping):
            items = items.values()
        elif not isinstance(items, list | tuple):
            items = () if items is None or items is MISSING else (items,)
        turn: dict[str, Any] = {}
        inner = ChainMap(turn, variables)  # type: ignore[arg-type]
        for index, item in enumerate(items):
            if self.spent:
                return
            self.steps_left -= 1
            turn.update(zip(LOOP_VARIABLES, (item, index, index + 1), strict=True))
            self.write(loop.body, inner)

    def _evaluate(self, node: _Fallbacks | _Condition, variables: Mapping[str, Any]) -> Any:
        if isinstance(node, _Condition):
            test = self._value(node.test, variables)
            holds = test is not MISSING and test != "false" and bool(test)
            return self._required(node.yes if holds else node.no, variables)
        for operand in node.operands[:-1]:
            value = self._value(operand, variables)
            if value is not MISSING and value is not None and value != "":
                return value
        return self._required(node.operands[-1], variables)

    def _required(self, operand: _Operand, variables: Mapping[str, Any]) -> Any:
        value = self._value(operand, variables)
        if isinstance(operand, _Path) and (value is MISSING or value is None):
            self.gaps[operand.text] = None
        return value

    def _value(self, operand: _Operand, variables: Mapping[str, Any]) -> Any:
        if isinstance(operand, str):
            return operand
        self.steps_left -= 1 + operand.text.count(".")
        return lookup(variables, operand.text)

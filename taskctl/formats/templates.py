"""The one template engine: `{{path}}`, `{{a || "text"}}`, `{{a ? "yes" : "no"}}` and `{{#each path}}…{{/each}}`."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator

from taskctl.errors import did_you_mean
from taskctl.formats import limits
from taskctl.formats.paths import MISSING, Matches, as_text, lookup
from taskctl.formats.text import one_line
from taskctl.formats.values import Text

LOOP_VARIABLES = ("value", "@index", "@number")
TAG_CHARACTERS = 2_000
LOOP_DEPTH = 8
# Loops multiply, so rendering stops after this many steps: one for each turn of a loop and each part of a path.
RENDER_STEPS = 200_000

_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_BRACKETED = r"\[(?:[^\]\\]|\\.)++\]"
_PATH = rf"""(?:{_BRACKETED}|[^\s{{}}|?:"'“”‘’#/.=!<>()\[\]][^\s{{}}|?:"'“”‘’=<>()\[\]]*+)"""
_OPERAND = rf"(?:{_QUOTED}|{_PATH})"
_CHAIN = rf"{_OPERAND}(?:\s*\|\|\s*{_OPERAND})*"
_OPENING = re.compile(r"\{\{(?!\{)")
_TAG = re.compile(rf"""\{{\{{((?:{_QUOTED}|{_BRACKETED}|[^{{}}"'])*+)\}}\}}""", re.DOTALL)
_EXPRESSION = re.compile(
    rf"(?P<first>{_CHAIN})(?:(?:\s*==\s*(?P<equals>{_OPERAND}))?\s*\?\s*(?P<yes>{_CHAIN})\s*:\s*(?P<no>{_CHAIN}))?"
    r"(?:\s*\|\s*(?P<filter>\w+))?",
    re.DOTALL,
)
_EACH = re.compile(rf"#each\s+({_PATH})")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_FORMS = 'write {{path}}, {{path || "fallback"}}, {{path ? "yes" : "no"}} or {{#each path}}…{{/each}}'


@dataclass(frozen=True, slots=True)
class _Path:
    text: str


_Operand = _Path | str
_Chain = tuple[_Operand, ...]


@dataclass(frozen=True, slots=True)
class _Expression:
    # The value; or, with `yes` and `no`, the test.
    first: _Chain
    equals: _Chain
    yes: _Chain
    no: _Chain
    as_text: Callable[[Any], str]


@dataclass(frozen=True, slots=True)
class _Each:
    items: _Path
    body: list["_Node"]


_Node = str | _Expression | _Each


def render(template: str, variables: Mapping[str, Any], *, missing: list[str] | None = None) -> str:
    """Adds to `missing` each path that left a gap. Raises ValueError for a template that `Template` would refuse."""
    if "{{" not in template:
        return limits.storable(template)
    rendering = _Rendering()
    rendering.write(_parse(template), variables)
    if missing is not None:
        missing += [path for path in rendering.gaps if path not in missing]
    return limits.storable("".join(rendering.pieces))


def _joined(value: Any) -> str:
    return ",".join(map(_joined, value)) if isinstance(value, list | tuple) else as_text(value)


def _leading_integer(value: Any) -> str:
    return found[1] if (found := re.match(r"\s*\+?0*(\d+)", _joined(value))) else ""


_FILTERS = {"join": _joined, "integer": _leading_integer}


def quoted(text: str) -> str:
    """The operand that stands for this text."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def spelled(path: str) -> str:
    """The operand that stands for this path, whatever its keys hold."""
    is_plain = re.fullmatch(_PATH, path) and not path.startswith("[") and not _NUMBER.fullmatch(path)
    return path if is_plain else "[" + re.sub(r"[\]\\]", r"\\\g<0>", path) + "]"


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
    if not (found := _EXPRESSION.fullmatch(inside)):
        advice = "use straight quotes" if re.search("[“”‘’]", inside) else _FORMS
        if re.fullmatch(r"\w[\w.-]* [\w. -]+", inside):
            advice = f"for a key with spaces write {{{{[{one_line(inside, 60)}]}}}}"
        raise ValueError(f"{{{{{one_line(inside, 60)}}}}} is not understood; {advice}")
    if (name := found["filter"]) and name not in _FILTERS:
        raise ValueError(f"{one_line(name, 60)!r} is not a filter; use join or integer, or || for a fallback")
    first, *others = (re.findall(_OPERAND, found[part] or "", re.DOTALL) for part in ("first", "equals", "yes", "no"))
    # Digits in first place are an index into a list-shaped payload, not a number.
    opening = (_path(first[0]) if first[0][0].isdigit() else _operand(first[0]), *map(_operand, first[1:]))
    equals, yes, no = (tuple(map(_operand, chain)) for chain in others)
    return _Expression(opening, equals, yes, no, _FILTERS[name] if name else as_text)


def _operand(text: str) -> _Operand:
    if text[0] in "\"'":
        return re.sub(r"""\\(["'\\n])""", lambda escape: escape[1].replace("n", "\n"), text[1:-1])
    return text if _NUMBER.fullmatch(text) else _path(text)


def _path(text: str) -> _Path:
    text = re.sub(r"\\(.)", r"\1", text[1:-1]) if text[0] == "[" else text
    if "" in text.split("."):
        raise ValueError(f"the path {one_line(text, 60)!r} has an empty part")
    return _Path(text)


def _outer_variables(nodes: list[_Node]) -> Iterator[str]:
    for node in nodes:
        operands: tuple[_Operand, ...] = ()
        if isinstance(node, _Each):
            operands = (node.items,)
            yield from (name for name in _outer_variables(node.body) if name not in LOOP_VARIABLES)
        elif isinstance(node, _Expression):
            operands = (*node.first, *node.equals, *node.yes, *node.no)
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
                piece = node if isinstance(node, str) else node.as_text(self._evaluate(node, variables))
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
        # A bare name is a variable, or else a field of the nearest item that has it.
        _, root, *outer_items = variables.maps if isinstance(variables, ChainMap) else (None, variables)
        inner = ChainMap[str, Any](turn, root, {}, *outer_items)  # type: ignore[arg-type]
        for index, item in enumerate(items):
            if self.spent:
                return
            self.steps_left -= 1
            turn.update(zip(LOOP_VARIABLES, (item, index, index + 1), strict=True))
            inner.maps[2] = item if isinstance(item, dict) else {}
            self.write(loop.body, inner)

    def _evaluate(self, node: _Expression, variables: Mapping[str, Any]) -> Any:
        chain = node.first
        if node.yes:
            test = self._value(self._first_filled(chain, variables), variables)
            if node.equals:
                holds = as_text(test) == as_text(self._value(node.equals[0], variables))
            else:
                holds = test is not MISSING and test != "false" and bool(test)
            chain = node.yes if holds else node.no
        return self._required(self._first_filled(chain, variables), variables)

    def _first_filled(self, chain: _Chain, variables: Mapping[str, Any]) -> _Operand:
        for operand in chain[:-1]:
            value = self._value(operand, variables)
            if value is not MISSING and value is not None and value != "":
                return operand
        return chain[-1]

    def _required(self, operand: _Operand, variables: Mapping[str, Any]) -> Any:
        value = self._value(operand, variables)
        if isinstance(operand, _Path) and (value is MISSING or value is None):
            self.gaps[operand.text] = None
        return value

    def _value(self, operand: _Operand, variables: Mapping[str, Any]) -> Any:
        if isinstance(operand, str):
            return operand
        self.steps_left -= 1 + operand.text.count(".")
        found = lookup(variables, operand.text)
        self.steps_left -= found.visited if type(found) is Matches else 0
        return found

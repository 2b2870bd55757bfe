"""Rewrites the plugin's `{{…}}` text and match rules in our syntax, so that they mean what they meant there."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from taskctl.errors import Invalid
from taskctl.formats.jsonio import Json, loads
from taskctl.formats.paths import MISSING, Matches, as_text, lookup
from taskctl.formats.templates import quoted, spelled
from taskctl.transfer.plugin_globs import glob_rules

_TAG = re.compile(r"\{\{(.+?)\}\}")
_EACH = re.compile(r"#each\s+(.+)")
_CHOICE = re.compile(r"""([^?|]+?)\s*\?\s*("[^"]*"|'[^']*'|.+?)\s*:\s*(.+)""")
_FALLBACK = re.compile(r'\s*\|\|\s*(?=[^"]*(?:"[^"]*"[^"]*)*$)')
_OTHERWISE = "Where a {{a ? x : y}} finds no a, the plugin gave x. taskctl gives y"
_COMPARISON = "The plugin cannot compare in a {{a == b ? x : y}}, and always gave x. So does this, until edited"
_CHAIN = "The plugin printed the rest of an {{a || b || c}} as text. taskctl tries each in turn"
_NOW = "{{now}} is an ISO time here, not the plugin's Toronto time in words"
_WEEK = "{{week_number}} is the ISO week here, which can differ by one from the plugin's"
_IN_TEXT = "The plugin never matched an `in` rule whose value is text. taskctl reads it as a list between commas"


@dataclass
class Translator:
    # Our operands for one of the plugin's names, in the order to try them. None of them, if it can have no value.
    operands: Callable[[str], list[str]]
    # Bodies that show which paths never hold a list. None where no variable can.
    samples: list[Any] | None = None
    # What will differ even so.
    differences: dict[str, None] = field(default_factory=dict)

    def text(self, template: str, as_integer: bool = False) -> str:
        pieces = _TAG.split(template)
        has_loops = self.samples is not None and _loops_balance([tag.strip() for tag in pieces[1::2]])
        loops: list[str] = []
        for position, piece in enumerate(pieces):
            if position % 2 == 0:
                pieces[position] = piece.replace("{{", '{{"{{"}}')
            elif has_loops and (each := _EACH.fullmatch(piece.strip())):
                pieces[position] = "{{#each " + self.operands(each[1])[0] + "}}"
                loops.append(each[1])
            elif has_loops and piece.strip() == "/each":
                pieces[position] = "{{/each}}"
                loops.pop()
            else:
                pieces[position] = "{{" + self._expression(piece, loops, as_integer) + "}}"
        return "".join(pieces)

    def priority(self, expression: str) -> str:
        """The plugin reads a leading number, and takes anything else as normal."""
        if _TAG.match(expression.strip()):
            return self.text(expression.strip(), as_integer=True)
        number = re.match(r"\s*([-+]?\d{1,9})", expression)
        return str(min(max(int(number[1]) or 3, 1), 4)) if number else "3"

    def _expression(self, tag: str, loops: list[str], as_integer: bool) -> str:
        names: list[str] = []

        def variable(name: str) -> list[str]:
            if loops and name in ("@index", "@number"):
                return [name]
            if difference := {"now": _NOW, "week_number": _WEEK}.get(name):
                self.differences[difference] = None
            if "" in name.split(".") or re.search("[{}]", name):
                return []
            names.append(name)
            of_the_item = [spelled(f"value.{name}")] if loops else []
            return of_the_item + self.operands(name)

        def value(word: str) -> list[str]:
            """An unquoted word is a variable if there is one, and otherwise itself."""
            if len(word) > 1 and word[0] == word[-1] and word[0] in "\"'":
                return [quoted(word[1:-1])]
            return [quoted(word)] if word.isdigit() else [*variable(word), quoted(word)]

        if choice := _CHOICE.fullmatch(tag.strip()):
            yes = _chain(value(choice[2]))
            if is_comparison := bool(re.search("[=<>]", choice[1])):
                self.differences[_COMPARISON] = None
            if is_comparison or not (test := variable(choice[1])):
                return yes + (" | integer" if as_integer else "")
            if self.samples is not None:
                self.differences[_OTHERWISE] = None
            names.pop()
            written = f"{_chain(test)} ? {yes} : {_chain(value(choice[3]))}"
        else:
            first, *fallbacks = _FALLBACK.split(tag.strip())
            if fallbacks[1:]:
                self.differences[_CHAIN] = None
            operands = [one for name in (first, *fallbacks[:-1]) for one in variable(name)]
            written = _chain(operands + (value(fallbacks[-1]) if fallbacks else [])) or quoted("{{" + tag + "}}")
            # A last word that no body has ever had is plain text.
            names[1:] = [name for name in names[1:] if self._seen(name, loops)]
        if as_integer:
            return f"{written} | integer"
        return f"{written} | join" if any(self._may_be_a_list(name, loops) for name in names) else written

    def _seen(self, name: str, loops: list[str]) -> list[Any]:
        paths = [name, *(f"{loop}.*" if name == "value" else f"{loop}.*.{name}" for loop in loops)]
        found = (lookup(body, path) for body in self.samples or () for path in paths)
        values = (one for it in found for one in (it if isinstance(it, Matches) else [it]))
        return [value for value in values if value is not MISSING and value is not None]

    def _may_be_a_list(self, name: str, loops: list[str]) -> bool:
        """The plugin prints a list as `x,y`, and we as JSON."""
        if self.samples is None or name in ("now", "source.name", "source.slug") or name.startswith("headers."):
            return False
        seen = self._seen(name, loops)
        return not seen or any(isinstance(value, list) for value in seen)

    def rules(self, theirs: Any, path_of: Callable[[str], str]) -> Any:
        """Raises ValueError for a glob with no translation. Anything malformed is left for validation to refuse."""
        with suppress(Invalid):
            theirs = loads(theirs, "match_rules") if isinstance(theirs, str) else theirs
        if not isinstance(theirs, list) or not all(isinstance(rule, dict) for rule in theirs):
            return theirs
        return [ours for rule in theirs for ours in self._rule(path_of(as_text(rule.get("path"))), rule)]

    def _rule(self, path: str, rule: Json) -> list[Json]:
        op, value = rule.get("op") or "(none)", rule.get("value")
        if op == "glob":
            return glob_rules(path, as_text(value))
        if op == "exists":
            value = not (value is False or value in ("false", "no"))
        elif op in ("eq", "neq") and value is None:
            op, value = "exists", op == "neq"
        elif op == "in" and isinstance(value, str):
            self.differences[_IN_TEXT] = None
        return [{"path": path, "op": op, "value": value}]


def of_known_variables(ours_by_name: Mapping[str, list[str]]) -> Translator:
    """For a schedule or an escalation rule. The plugin leaves any other name in the text."""
    return Translator(lambda name: ours_by_name.get(name, []))


def _chain(operands: list[str]) -> str:
    return " || ".join(operands)


def _loops_balance(tags: list[str]) -> bool:
    depth = 0
    for tag in tags:
        depth += bool(_EACH.fullmatch(tag)) - (tag == "/each")
        if depth < 0:
            return False
    return depth == 0

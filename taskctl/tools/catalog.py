"""Finds declarations, loading only as many of their modules as it must."""

import importlib
import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from types import ModuleType

from taskctl.errors import Invalid, did_you_mean
from taskctl.formats.jsonio import Json
from taskctl.formats.values import choose
from taskctl.tools import declared
from taskctl.tools.declaration import COMMANDS, FALLBACKS, TOOLS, Action, Usage, spellings

_FALLBACK = "fallback for"


@cache
def _modules() -> list[str]:
    return sorted(name[:-3] for name in os.listdir(declared.__path__[0]) if name.endswith(".py") and name[0] != "_")


def source_of(package: ModuleType, module: str) -> str:
    with open(f"{package.__path__[0]}/{module}.py", encoding="utf-8") as file:
        return file.read()


def commands_named_in(source: str) -> Iterator[tuple[str, ...]]:
    for words in re.findall(r'"([a-z][a-z|-]*(?: [a-z][a-z|-]*){0,2})[ "]', source):
        yield from spellings(words)


@cache
def _index() -> dict[str | tuple[str, ...], list[str]]:
    """The modules that may declare each tool and command. Reading their text costs far less than importing them."""
    index: dict[str | tuple[str, ...], list[str]] = {}
    for module in _modules():
        for declaration in source_of(declared, module).split("\n@action(")[1:]:
            _, tool, rest = declaration.partition("\ndef ")[0].split('"', 2)
            index.setdefault(tool.partition(".")[0], []).append(module)
            before, _, rest = rest.partition("fallbacks=(")
            fallbacks, _, after = rest.partition(")")
            for command in commands_named_in(before + after):
                index.setdefault(command, []).append(module)
            for command in commands_named_in(fallbacks):
                index.setdefault((_FALLBACK, *command), []).append(module)
    return index


def _load_until(found: Callable[[], bool], name: str | tuple[str, ...]) -> None:
    for module in () if found() else _index().get(name, ()):
        importlib.import_module(f"{declared.__name__}.{module}")
        if found():
            return


@cache
def all_tools() -> dict[str, dict[str | None, Action]]:
    for module in _modules():
        importlib.import_module(f"{declared.__name__}.{module}")
    return dict(sorted(TOOLS.items()))


def all_actions() -> list[Action]:
    return [action for actions in all_tools().values() for action in actions.values()]


def all_usages() -> list[Usage]:
    all_tools()
    return sorted(COMMANDS.values(), key=lambda usage: usage.action.tool)


def usage_for(command: tuple[str, ...]) -> Usage | None:
    _load_until(lambda: command in COMMANDS, command)
    return COMMANDS.get(command)


def fallbacks_for(command: tuple[str, ...]) -> list[Usage]:
    _load_until(lambda: False, (_FALLBACK, *command))
    # Those that only read are tried first, whatever order their modules were loaded in.
    return sorted(FALLBACKS.get(command, ()), key=lambda usage: (usage.action.writes, usage.action.tool))


def resolve(tool: str, arguments: Json) -> tuple[Action, Json]:
    """The action that a call names, and its arguments without `action`."""
    _load_until(lambda: tool in TOOLS, tool)
    if tool not in TOOLS and tool not in all_tools():
        raise Invalid(f"There is no tool {tool[:100]!r}", did_you_mean(tool, all_tools()))
    actions = TOOLS[tool]
    if None in actions:
        return actions[None], arguments
    names = tuple(map(str, actions))
    if arguments.get("action") is None:
        raise Invalid("action: required", f"Use one of: {', '.join(names)}.", {"action": "required"})
    try:
        name = choose(arguments["action"], names)
    except ValueError as error:
        raise Invalid(f"action: {error}", fields={"action": str(error)}) from None
    return actions[name], {key: value for key, value in arguments.items() if key != "action"}

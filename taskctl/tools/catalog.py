"""Finds declarations, loading only as many of their modules as it must."""

import importlib
import os
from collections.abc import Callable
from functools import cache

from taskctl.errors import Invalid, did_you_mean
from taskctl.formats.jsonio import Json
from taskctl.formats.values import choose
from taskctl.tools import declared
from taskctl.tools.declaration import COMMANDS, TOOLS, Action


@cache
def _modules() -> list[str]:
    return sorted(name[:-3] for name in os.listdir(declared.__path__[0]) if name.endswith(".py") and name[0] != "_")


def _load_until(found: Callable[[], bool], likely_name: str) -> None:
    if found():
        return
    for module in sorted(_modules(), key=lambda name: -len(os.path.commonprefix([name, likely_name]))):  # noqa: RUF071
        importlib.import_module(f"{declared.__name__}.{module}")
        if found():
            return


@cache
def all_tools() -> dict[str, dict[str | None, Action]]:
    _load_until(lambda: False, "")
    return dict(sorted(TOOLS.items()))


def all_actions() -> list[Action]:
    return [action for actions in all_tools().values() for action in actions.values()]


def action_for_command(command: tuple[str, ...]) -> Action | None:
    _load_until(lambda: command in COMMANDS, "_".join(command))
    return COMMANDS.get(command)


def resolve(tool: str, arguments: Json) -> tuple[Action, Json]:
    """The action that a call names, and its arguments without `action`."""
    _load_until(lambda: tool in TOOLS, tool)
    if tool not in TOOLS:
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

"""Finds the plugin's settings and OpenClaw's agents in `openclaw.json`, or in the settings block alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import json5

from taskctl.errors import Invalid
from taskctl.formats import limits
from taskctl.formats.documents import STDIN, read_text
from taskctl.formats.jsonio import Json

SETTINGS = ("database", "webUI", "scheduler", "dispatcher", "escalation", "agentPermissions", "timezone")
_INCLUDE_DEPTH = 10


@dataclass(frozen=True)
class OpenClawConfig:
    # None where the plugin is not set up.
    settings: Json | None
    # Each agent's id, and its name if it has one.
    agents: dict[str, Any]


def read_config(path: str) -> OpenClawConfig:
    document = _document(path, 0)
    if not isinstance(document, dict):
        raise Invalid(f"{path} should hold one object: openclaw.json, or the plugin's settings")
    limits.check_values(document)
    agents, plugin = section(document, "agents"), section(document, "plugins", "entries", "task-system")
    listed = agents.get("list", [])
    if not isinstance(listed, list) or not all(isinstance(agent, dict) and "id" in agent for agent in listed):
        raise Invalid("agents.list should be a list of objects, each with an id")
    names = {str(agent["id"]): agent.get("name") for agent in listed}
    names |= {name: section(agents, "entries", name).get("name") for name in section(agents, "entries")}
    settings = section(plugin, "config") if plugin else document if document.keys() & SETTINGS else None
    if settings is None and not names:
        raise Invalid(f"{path} has no agents, no plugins.entries.task-system, and none of: {', '.join(SETTINGS)}")
    return OpenClawConfig(settings, names)


def section(document: Json, *keys: str) -> Json:
    for depth, key in enumerate(keys, 1):
        if not isinstance(document := document.get(key) or {}, dict):
            raise Invalid(f"{'.'.join(keys[:depth])} should be an object")
    return document


def _document(path: str, depth: int) -> Any:
    if depth > _INCLUDE_DEPTH:
        raise Invalid(f"{path}: $include goes round in a circle, or deeper than {_INCLUDE_DEPTH} files")
    text = read_text(path)
    if len(text) > limits.TEXT_BYTES:
        raise Invalid(f"{path} is larger than the limit of 1 MiB")
    try:
        return _with_includes(json5.loads(text), Path() if path == STDIN else Path(path).parent, depth)
    except ValueError as error:
        raise Invalid(f"{path} is not valid JSON5: {str(error).replace('<string>:', 'line ')}") from None
    except RecursionError:
        raise Invalid(f"{path} is nested too deeply") from None


def _with_includes(value: Any, folder: Path, depth: int) -> Any:
    """Included files merge in order, and the keys beside `$include` come last."""
    if isinstance(value, list):
        return [_with_includes(item, folder, depth) for item in value]
    if not isinstance(value, dict):
        return value
    own = {key: _with_includes(item, folder, depth) for key, item in value.items() if key != "$include"}
    names, merged = value.get("$include", []), None
    for name in names if isinstance(names, list) else [names]:
        merged = _merged(merged, _document(str(folder / str(name)), depth + 1))
    return _merged(merged, own) if own or merged is None else merged


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _merged(under.get(key), value) for key, value in over.items()}
    return under + over if isinstance(under, list) and isinstance(over, list) else over

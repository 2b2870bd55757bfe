"""Every command, declared or written by hand, as the command line really builds it."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from taskctl.cli.app import root_command
from taskctl.cli.groups import LazyGroup
from taskctl.tools.catalog import usage_for
from taskctl.tools.declaration import Action


@dataclass(frozen=True)
class Command:
    path: tuple[str, ...]
    built: Any
    action: Action | None
    description: str
    examples: list[str]

    @property
    def name(self) -> str:
        return " ".join(self.path)

    @property
    def own_parameters(self) -> list[Any]:
        return [one for one in self.built.params if one.expose_value and not one.hidden]


def all_commands(group: Any = None, path: tuple[str, ...] = ()) -> Iterator[Command]:
    group = group or root_command()
    for name in sorted(group.list_commands(None)):
        built = group.get_command(None, name)
        if isinstance(built, LazyGroup):
            yield from all_commands(built, (*path, name))
            continue
        text = f"{inspect.cleandoc(built.help or '')}\n{built.epilog or ''}".replace("\b", "")
        description, *rest = re.split(r"^Examples?:", text, maxsplit=1, flags=re.MULTILINE)
        examples = [line.strip() for line in "".join(rest).splitlines() if line.strip()]
        usage = usage_for((*path, name))
        yield Command((*path, name), built, usage and usage.action, description.strip(), examples)

"""The tree of commands, each built only when it is used."""

import importlib
import os
import re
from functools import cache
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperGroup
from typer.main import get_command

from taskctl.cli import aliases, commands
from taskctl.cli.aliases import Path
from taskctl.cli.arguments import Command
from taskctl.cli.global_options import global_options
from taskctl.cli.nouns import NOUNS

if TYPE_CHECKING:
    from taskctl.tools.declaration import Usage


class LazyGroup(TyperGroup):
    """Lists what help and completion offer. `find_command` resolves what was typed."""

    path: Path = ()

    def list_commands(self, ctx: Any) -> list[str]:
        names = [path[-1] for path in listed_paths() if path[:-1] == self.path]
        return names if self.path else [*NOUNS, *sorted(names)]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        path = (*self.path, cmd_name)
        return _group(cmd_name) if cmd_name in NOUNS and not self.path else _command(path) if _exists(path) else None

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if not ctx.resilient_parsing and self.get_command(ctx, args[0]) is None:
            from taskctl.cli.hints import unknown_command

            raise unknown_command(self.path, args)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        from taskctl.cli.help import write_commands

        write_commands(self, ctx, formatter)


def find_command(words: list[str]) -> tuple[str, Any, list[str]] | None:
    """The name of the command or group that the words mean, it, and its arguments."""
    if found := aliases.resolve(words, _exists):
        command = _command(found[0])
        added = [] if command.path == found[0] else _aliases_by_hand()[found[0]][1]
        return " ".join(command.path), command, [*added, *found[1]]
    noun = aliases.noun_of(words[0])
    return (noun, _group(noun), words[1:]) if noun else None


def listed_paths() -> list[Path]:
    from taskctl.tools.catalog import all_usages

    return list(dict.fromkeys([*(usage.command for usage in all_usages() if usage.summary), *_written_by_hand()]))


def other_names() -> dict[Path, Path]:
    """Each declared alias, and the command that help lists for it."""
    from taskctl.tools.catalog import all_usages

    declared = {usage.command: usage.stands_for for usage in all_usages() if not usage.summary}
    return declared | {alias: path for alias, (path, _) in _aliases_by_hand().items()}


@cache
def _written_by_hand() -> dict[Path, str]:
    """Each module in `commands`, by the command that it holds."""
    found: dict[Path, str] = {}
    for file_name in sorted(os.listdir(commands.__path__[0])):
        if file_name.endswith(".py") and not file_name.startswith("_"):
            dashed = file_name[:-3].replace("_", "-")
            noun = max((noun for noun in NOUNS if dashed.startswith(f"{noun}-")), key=len, default=None)
            found[(noun, dashed.removeprefix(f"{noun}-")) if noun else (dashed,)] = file_name[:-3]
    return found


@cache
def _aliases_by_hand() -> dict[Path, tuple[Path, list[str]]]:
    """Each with its command and the options that it adds. Reading the modules' text costs less than importing them."""
    from taskctl.tools.catalog import source_of
    from taskctl.tools.declaration import spellings

    return {
        alias: (path, options.split())
        for path, module in _written_by_hand().items()
        for line in re.findall(r'\nALIASES = (\([^)]*\)|"[^"]*")', source_of(commands, module))
        for words, options in re.findall(r'"([^"]+?)( --[^"]+)?"', line)
        for alias in spellings(words)
    }


def _exists(path: Path) -> bool:
    if path in _written_by_hand():
        return True
    from taskctl.tools.catalog import usage_for

    return usage_for(path) is not None or path in _aliases_by_hand()


@cache
def _group(noun: str) -> LazyGroup:
    group = LazyGroup(
        name=noun, help=NOUNS[noun], no_args_is_help=True, params=list(global_options()), rich_markup_mode=None
    )
    group.path = (noun,)
    return group


@cache
def _command(path: Path) -> Any:
    if module_name := _written_by_hand().get(path):
        module = importlib.import_module(f"{commands.__name__}.{module_name}")
        return _built(path, module.command, cls=Command, context_settings=getattr(module, "CONTEXT_SETTINGS", None))
    from taskctl.tools.catalog import usage_for

    usage = usage_for(path)
    return command_for(usage) if usage else _command(_aliases_by_hand()[path][0])


def command_for(usage: "Usage") -> Any:
    from taskctl.cli.generated import function_for

    function, settings = function_for(usage)
    return _built(usage.command, function, name=usage.stands_for[-1], **settings)


def _built(path: Path, function: Any, name: str | None = None, **settings: Any) -> Any:
    holder = typer.Typer(add_completion=False, rich_markup_mode=None)
    holder.command(name or path[-1], **settings)(function)
    command: Any = get_command(holder)
    command.params += global_options()
    command.path = path
    return command

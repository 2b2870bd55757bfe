"""Command groups that build a command only when it is used."""

import importlib
import os
from functools import cache
from typing import Any

import typer
from typer.core import TyperGroup
from typer.main import get_command

from taskctl.cli import commands
from taskctl.cli.global_options import global_options
from taskctl.cli.nouns import NOUNS
from taskctl.errors import Invalid, did_you_mean

Path = tuple[str, ...]


class LazyGroup(TyperGroup):
    path: Path = ()

    def list_commands(self, ctx: Any) -> list[str]:
        return _names_under(self.path)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.commands and (command := _build((*self.path, cmd_name))):
            self.commands[cmd_name] = command
        return self.commands.get(cmd_name)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if not ctx.resilient_parsing and self.get_command(ctx, args[0]) is None:
            typed = " ".join((*self.path, args[0][:100]))
            raise Invalid(f"There is no command `{typed}`", did_you_mean(args[0], self.list_commands(ctx)))
        return super().resolve_command(ctx, args)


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


def _names_under(path: Path) -> list[str]:
    from taskctl.tools.catalog import all_actions

    paths = dict.fromkeys([*(action.command for action in all_actions()), *_written_by_hand()])
    names = [command[-1] for command in paths if command and command[:-1] == path]
    return names if path else [*NOUNS, *sorted(names)]


def _build(path: Path) -> Any:
    if len(path) == 1 and path[0] in NOUNS:
        group = LazyGroup(
            name=path[0],
            help=NOUNS[path[0]],
            no_args_is_help=True,
            params=list(global_options()),
            rich_markup_mode=None,
        )
        group.path = path
        return group
    holder = typer.Typer(add_completion=False, rich_markup_mode=None)
    if module_name := _written_by_hand().get(path):
        module = importlib.import_module(f"{commands.__name__}.{module_name}")
        holder.command(path[-1], context_settings=getattr(module, "CONTEXT_SETTINGS", None))(module.command)
    else:
        from taskctl.cli.generated import command_class, function_for
        from taskctl.tools.catalog import action_for_command

        if (action := action_for_command(path)) is None:
            return None
        # \b keeps the lines from being rewrapped.
        examples = "\b\nExamples:" + "".join(f"\n  taskctl {example}" for example in action.examples)
        holder.command(path[-1], cls=command_class(action), epilog=examples)(function_for(action))
    command = get_command(holder)
    command.params += global_options()
    return command

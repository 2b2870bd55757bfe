"""The Typer app, and the one place where errors become exit codes."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import typer
from typer._click.exceptions import ClickException, NoArgsIsHelpError
from typer.completion import completion_init  # type: ignore[attr-defined]
from typer.main import get_command

from taskctl import __version__
from taskctl.cli.global_options import global_options, split_global_options
from taskctl.cli.groups import LazyGroup, find_command
from taskctl.cli.invocation import CURRENT, Invocation, Misuse, current
from taskctl.cli.output import print_error
from taskctl.errors import Invalid, as_taskctl_error


class Root(LazyGroup):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.params += global_options()
        completion_init()

    def main(self, args: Sequence[str] | None = None, *_: Any, **options: Any) -> Any:
        token = CURRENT.set(Invocation())
        try:
            sys.exit(self._exit_code(sys.argv[1:] if args is None else args))
        finally:
            CURRENT.reset(token)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing and not split_global_options(args)[1] and (args or current().format == "table"):
            args = [*args, "status"]
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        options, words = split_global_options(args)
        if words[0] in ("help", "version") and not ctx.resilient_parsing:
            words = [*words[1:], f"--{words[0]}"]
            if words[0].startswith("-"):
                self.parse_args(ctx, words)
        current().words, current().options = words, options
        if (found := find_command(words)) is None:
            return super().resolve_command(ctx, args)
        name, command, rest = found
        if not ctx.resilient_parsing:
            current().command = command
        return name, command, options + rest

    def _run(self, args: Sequence[str]) -> int:
        try:
            return super().main(args, "taskctl", standalone_mode=False) or 0
        except NoArgsIsHelpError:
            raise
        except (ClickException, Invalid) as refusal:
            from taskctl.cli.fallbacks import run_fallback

            return run_fallback(refusal)

    def _exit_code(self, args: Sequence[str]) -> int:
        try:
            return self._run(args)
        except NoArgsIsHelpError as help_request:
            print(help_request.format_message())
            return Invalid.exit_code
        except typer.Abort:
            return 130
        except Exception as error:
            if os.environ.get("TASKCTL_DEBUG"):
                sys.__excepthook__(type(error), error, error.__traceback__)
            failure = as_taskctl_error(error)
        if isinstance(failure, Misuse):
            _choose_format(args)
        if isinstance(failure, Misuse) or "required" in failure.fields.values():
            from taskctl.cli.hints import example_of

            failure.hint = failure.hint or example_of(current().command)
        print_error(failure)
        return failure.exit_code


def _choose_format(args: Sequence[str]) -> None:
    """Parsing may have stopped before it had read the options that do."""
    for format_name, flag in (("json", "--as"), ("json", "--json"), ("table", "--table")):
        if flag in args:
            current().forced_format = format_name


def _print_version(value: bool) -> None:
    if value:
        print(f"taskctl {__version__}")
        raise typer.Exit


# Plain help, because agents read it too and pay for every box-drawing character.
app = typer.Typer(
    cls=Root,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
)


@app.callback()
def taskctl(
    version: Annotated[
        bool, typer.Option("--version", "-V", "-v", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Run a fleet of AI agents: tasks, dispatch, escalation, webhooks and cron."""


@cache
def root_command() -> Any:
    return get_command(app)


def run(args: Sequence[str]) -> int:
    try:
        root_command().main(args)
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    raise AssertionError("main always exits")

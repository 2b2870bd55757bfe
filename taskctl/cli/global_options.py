"""Options that work before or after any subcommand."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

import typer
from typer.main import get_command

from taskctl.cli.invocation import Misuse, current


def _option(flag: str, description: str, callback: Callable[[Any], None], **more: Any) -> Any:
    return typer.Option(flag, help=description, callback=callback, expose_value=False, **more)


def _format_option(name: str, description: str) -> Any:
    def force(value: bool) -> None:
        if value:
            if (earlier := current().forced_format) not in (None, name):
                raise Misuse(f"--{earlier} and --{name} ask for different formats", "Give one of them.")
            current().forced_format = name

    return _option(f"--{name}", description, force)


def _set_agent(values: list[str] | None) -> None:
    for value in values or ():
        if current().agent not in (None, value):
            raise Misuse("--as was given twice, with different values", "Give it once.")
        current().agent = value


def _add_fields(values: list[str] | None) -> None:
    names = [name.strip() for value in values or () for name in value.split(",") if name.strip()]
    current().fields = tuple(dict.fromkeys([*current().fields, *names]))


def _complete_agent(incomplete: str) -> list[str]:
    from taskctl.cli.completion import complete_agent

    return complete_agent(incomplete)


def _declarations(
    global_as: Annotated[
        list[str] | None,
        _option("--as", "Call as this agent.", _set_agent, metavar="AGENT", autocompletion=_complete_agent),
    ] = None,
    global_json: Annotated[bool, _format_option("json", "Print JSON.")] = False,
    global_table: Annotated[bool, _format_option("table", "Print a table.")] = False,
    global_jsonl: Annotated[bool, _format_option("jsonl", "Print every row, one JSON object a line.")] = False,
    global_csv: Annotated[bool, _format_option("csv", "Print every row as CSV.")] = False,
    global_fields: Annotated[
        list[str] | None, _option("--fields", "Print these keys.", _add_fields, metavar="A,B")
    ] = None,
) -> None:
    """Typer reads options from a signature."""


@cache
def global_options() -> list[Any]:
    holder = typer.Typer(add_completion=False)
    holder.command()(_declarations)
    return get_command(holder).params


def split_global_options(args: list[str]) -> tuple[list[str], list[str]]:
    """The global options that stand among the first two words, which name the command, and all the rest."""
    lengths = {flag: 1 if option.is_flag else 2 for option in global_options() for flag in option.opts}
    options: list[str] = []
    words: list[str] = []
    while args and len(words) < 2:
        flag, equals, _ = args[0].partition("=")
        length = 1 if equals else lengths.get(flag, 1)
        if args[0].startswith("-") and (flag not in lengths or length > len(args)):
            break
        (options if flag in lengths else words).extend(args[:length])
        args = args[length:]
    return options, words + args

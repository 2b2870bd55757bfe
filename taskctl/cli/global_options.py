"""Options that work before or after any subcommand."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

import typer
from typer.main import get_command

from taskctl.cli.completion import complete_agent
from taskctl.cli.invocation import current


def _option(flag: str, description: str, callback: Callable[[Any], None], **more: Any) -> Any:
    return typer.Option(flag, help=description, callback=callback, expose_value=False, **more)


def _format_option(name: str, description: str) -> Any:
    def force(value: bool) -> None:
        if value:
            current().forced_format = name

    return _option(f"--{name}", description, force)


def _set_agent(value: str | None) -> None:
    if value is not None:
        current().agent = value


def _set_fields(value: str | None) -> None:
    if value is not None:
        current().fields = tuple(name.strip() for name in value.split(",") if name.strip())


def _declarations(
    global_as: Annotated[
        str | None, _option("--as", "Call as this agent.", _set_agent, metavar="AGENT", autocompletion=complete_agent)
    ] = None,
    global_json: Annotated[bool, _format_option("json", "Print JSON.")] = False,
    global_table: Annotated[bool, _format_option("table", "Print a table.")] = False,
    global_jsonl: Annotated[bool, _format_option("jsonl", "Print every row, one JSON object a line.")] = False,
    global_csv: Annotated[bool, _format_option("csv", "Print every row as CSV.")] = False,
    global_fields: Annotated[str | None, _option("--fields", "Print these keys.", _set_fields, metavar="A,B")] = None,
) -> None:
    """Typer reads options from a signature."""


@cache
def global_options() -> list[Any]:
    holder = typer.Typer(add_completion=False)
    holder.command()(_declarations)
    return get_command(holder).params

"""Prints results and errors in the format that the caller wants."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import typer

from taskctl.cli.invocation import current
from taskctl.errors import EXIT_PROBLEM_FOUND, Invalid, TaskctlError, did_you_mean
from taskctl.formats.jsonio import Json, dumps, plain
from taskctl.formats.text import printable

if TYPE_CHECKING:
    from taskctl.tools.declaration import Action


def call_and_show(action: "Action", arguments: Json, for_people: Callable[[Json], Json] | None = None) -> None:
    invocation = current()
    is_list = "fields" in action.model.model_fields
    if is_list and (invocation.fields or invocation.format == "csv"):
        arguments = arguments | {"fields": list(invocation.fields or arguments.get("fields") or ["*"])}
    if is_list and (invocation.format in ("jsonl", "csv") or invocation.only_ids) and "limit" not in arguments:
        # These formats have no place to say that more rows follow.
        arguments = arguments | {"all": True}
    if is_list and invocation.format == "jsonl":
        from taskctl.formats.backlog import Backlog

        with Backlog(print_bytes) as backlog:
            result = invocation.client.call(
                action.tool, action.arguments(arguments), sink=lambda rows: backlog.put(_as_lines(rows))
            )
    else:
        result = invocation.client.call(action.tool, action.arguments(arguments))
    reworded = for_people(result) if for_people and invocation.format == "table" and not invocation.fields else result
    show(reworded, action.columns, already_done=action.writes, is_narrowed=is_list)
    if action.problem and action.problem(result):
        raise typer.Exit(EXIT_PROBLEM_FOUND)


def show(result: Json, columns: Sequence[str] = (), *, already_done: bool = True, is_narrowed: bool = False) -> None:
    """`columns` are those that a table of a list shows. `is_narrowed` says that the tool has applied `--fields`."""
    invocation = current()
    if invocation.only_ids and not invocation.forced_format:
        # A new token or secret is shown only this once.
        shown = ("token", "secret", "id", "agent_id")
        names = (next(filter(None, map(row.get, shown)), None) for row in result.get("items", [result]))
        print_bytes("".join(f"{name}\n" for name in names if name is not None).encode())
        return
    if invocation.fields not in ((), ("*",)) and not (is_narrowed and "items" in result):
        result = _narrowed(result, invocation.fields, already_done)
    match invocation.format:
        case "json":
            print_lines([result])
        case "jsonl":
            print_lines(result.get("items", [result]))
        case "csv":
            from taskctl.cli.csv_output import print_csv

            print_csv(plain(result), invocation.fields or columns)
        case _:
            from taskctl.cli.tables import print_for_people

            print_for_people(plain(result), invocation.fields or columns)


def print_lines(rows: Sequence[Json]) -> None:
    print_bytes(_as_lines(rows))


def _as_lines(rows: Sequence[Json]) -> bytes:
    return b"".join(dumps(row) + b"\n" for row in rows)


def print_bytes(data: bytes) -> None:
    # Under PYTHONUNBUFFERED a write may take only a part, and a full disk would pass for success.
    rest = memoryview(data)
    while rest:
        rest = rest[sys.stdout.buffer.write(rest) :]
    sys.stdout.buffer.flush()


def print_error(error: TaskctlError) -> None:
    error.message, error.hint = printable(error.message), error.hint and printable(error.hint)
    if current().format in ("table", "csv"):
        print(f"Error: {error.message}", *filter(None, [error.hint]), sep="\n", file=sys.stderr)
    else:
        sys.stderr.buffer.write(dumps(error.to_json()) + b"\n")
    sys.stderr.flush()


def _narrowed(result: Json, fields: Sequence[str], already_done: bool) -> Json:
    """After a write, a misspelt field gives the whole result: an error would invite a repeat."""
    rows = result.get("items", [result])
    known = dict.fromkeys(name for row in rows for name in row)
    for name in fields:
        if rows and name not in known:
            if already_done:
                return result
            raise Invalid(f"--fields: there is no field {name!r}", did_you_mean(name, known))
    narrowed = [{name: row.get(name) for name in fields} for row in rows]
    return result | {"items": narrowed} if "items" in result else narrowed[0]

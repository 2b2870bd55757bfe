"""`taskctl call`: tools by name, one at a time or a line each."""

import sys
from typing import Annotated, Any

import typer

from taskctl.cli.generated import with_environment
from taskctl.cli.invocation import current
from taskctl.cli.output import call_and_show, print_lines
from taskctl.errors import Invalid, as_taskctl_error
from taskctl.formats import limits
from taskctl.formats.documents import STDIN, read_text
from taskctl.formats.jsonio import Json, loads
from taskctl.programs.own_process import require_own_process
from taskctl.tools.catalog import all_tools, resolve
from taskctl.tools.declaration import Action


def command(
    tool: Annotated[
        str | None, typer.Argument(help="A tool's name.", autocompletion=lambda incomplete: list(all_tools()))
    ] = None,
    arguments: Annotated[str, typer.Argument(metavar="JSON", help="Its parameters, or - for stdin.")] = "{}",
    batch: Annotated[bool, typer.Option("--batch", help='Read one {"tool":…,"args":{…}} a line from stdin.')] = False,
) -> None:
    """Call a tool by name with JSON parameters.

    Example: taskctl call task_create '{"title": "Fix login", "priority": 2}'
    """
    if batch == (tool is not None):
        raise Invalid("Give either a tool's name or --batch", "See: taskctl call --help")
    if tool is None:
        raise typer.Exit(_run_batch())
    call_and_show(*_resolved(tool, loads(read_text(STDIN) if arguments == STDIN else arguments, "The argument")))


def _resolved(tool: str, arguments: Any) -> tuple[Action, Json]:
    if not isinstance(arguments, dict):
        raise Invalid("A tool's arguments must be a JSON object")
    action, given = resolve(tool, arguments)
    return action, with_environment(action, given)


def _run_batch() -> int:
    """Each line is its own transaction, answered before the next is read. Returns the first failure's exit code."""
    require_own_process()
    exit_code = 0
    while line := sys.stdin.buffer.readline(limits.DOCUMENT_BYTES):
        if not line.strip():
            continue
        try:
            answer = _answer(line)
        except Exception as error:
            failure = as_taskctl_error(error)
            answer, exit_code = failure.to_json(), exit_code or failure.exit_code
        print_lines([answer])
    return exit_code


def _answer(line: bytes) -> Json:
    if len(line) == limits.DOCUMENT_BYTES and not line.endswith(b"\n"):
        while line and not line.endswith(b"\n"):
            line = sys.stdin.buffer.readline(limits.DOCUMENT_BYTES)
        raise Invalid("The line is longer than the limit of 32 MiB")
    request = loads(line.removeprefix(b"\xef\xbb\xbf"), "The line")
    if not isinstance(request, dict) or not isinstance(request.get("tool"), str) or request.keys() - {"tool", "args"}:
        raise Invalid('Each line must be {"tool": NAME, "args": {…}}')
    action, given = _resolved(request["tool"], {} if request.get("args") is None else request["args"])
    return current().call(action.tool, action.arguments(given))

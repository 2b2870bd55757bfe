import sys
import time
from collections import deque
from typing import Annotated

import typer

from taskctl.cli.completion import complete_task
from taskctl.cli.invocation import current
from taskctl.cli.output import print_bytes, print_lines
from taskctl.formats.jsonio import Json
from taskctl.formats.text import printable
from taskctl.programs.own_process import require_own_process

ALIASES = ("task tail|watch|attach|follow --follow",)
_POLL_SECONDS = 0.15


def command(
    task_id: Annotated[str, typer.Argument(metavar="TASK_ID", help="The task.", autocompletion=complete_task)],
    run: Annotated[int | None, typer.Option(metavar="N", help="A run's id. Default: the task's latest run.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the run is over.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Print an agent's JSON lines, not its steps.")] = False,
    tail: Annotated[int | None, typer.Option("--tail", "-n", metavar="N", min=0, help="Only the last lines.")] = None,
) -> None:
    """Print what a task's program and checks printed, as text even in a pipe.

    Example: taskctl task logs 7 --follow
    """
    if follow:
        require_own_process()
    asked = {"task_id": task_id, "run_id": run, "raw": raw}
    while True:
        page = current().call("task_logs", asked)
        if tail is not None:
            page, tail = _last_lines(asked, page, tail), None
        if current().forced_format not in ("json", "jsonl"):
            print_bytes((page["text"] if raw and not sys.stdout.isatty() else printable(page["text"])).encode())
        elif page["text"] or not follow:
            print_lines([page])
        if not page["more"] and not (follow and page["live"]):
            if not (page["cursor"] or page["text"]) and current().format == "table":
                print("No worker's program or check has printed anything for this task.", file=sys.stderr)
            return
        if page["run_id"] or page["more"]:
            asked |= {"run_id": page["run_id"], "after": page["cursor"]}
        if not page["more"]:
            time.sleep(_POLL_SECONDS)


def _last_lines(asked: Json, page: Json, most: int) -> Json:
    """Of all that has been printed so far, as one page."""
    lines = deque(page["text"].splitlines(keepends=True), most + 1)
    while page["more"]:
        page = current().call("task_logs", asked | {"run_id": page["run_id"], "after": page["cursor"]})
        # A page may end within a line.
        lines.extend(((lines.pop() if lines else "") + page["text"]).splitlines(keepends=True))
    return page | {"text": "".join(list(lines)[-most:] if most else ())}

import shutil
import signal
import sys
from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import print_lines
from taskctl.errors import Invalid
from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.programs.own_process import require_own_process

# Whatever follows the program's name is the program's, with or without `--`.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def command(
    program: Annotated[
        list[str], typer.Argument(metavar="PROGRAM", help="The command to run for each task, after --.")
    ],
    concurrency: Annotated[int, typer.Option("--concurrency", "-j", help="Tasks at once.")] = 1,
    time_limit: Annotated[
        str, typer.Option("--time-limit", "--timeout", metavar="TIME", help="For one run: minutes, or 90s, 2h.")
    ] = "60",
    drain: Annotated[bool, typer.Option("--drain", help="Stop when the queue is empty.")] = False,
    done_on_exit: Annotated[
        bool, typer.Option("--done-on-exit", help="Exit 0 finishes a task that has no check.")
    ] = False,
    lease: Annotated[str, typer.Option(metavar="TIME", help="How long a task waits for a worker that died.")] = "5",
    backoff: Annotated[str, typer.Option(metavar="TIME", help="The wait before the first retry.")] = "10s",
    json_input: Annotated[bool, typer.Option("--json-input", help="Pass the claim as JSON, not as a prompt.")] = False,
) -> None:
    """Turn a program into an agent: claim a task, run the program, record the outcome, and repeat.

    The program gets the task on stdin, and TASKCTL_AGENT, TASKCTL_TASK and TASKCTL_RUN. The status that it sets
    stands. Exit 0 alone finishes a task only if its check passes or with --done-on-exit. Exit 75 means rate-limited.
    Anything else is a failed attempt, and the third blocks the task and escalates.

    \b
    Examples:
      taskctl work --as coder -- claude -p
      taskctl work --as builder --concurrency 4 --drain --done-on-exit -- ./build.sh
    """
    require_own_process()
    from taskctl.worker.loop import Worker
    from taskctl.worker.options import Options

    if not shutil.which(program[0]):
        raise Invalid(f"Cannot run {one_line(program[0])}: there is no such program, or it is not executable")
    options = Options.parse(
        {"command": program, "concurrency": concurrency, "time_limit": time_limit, "lease": lease, "backoff": backoff}
        | {"drain": drain, "done_on_exit": done_on_exit, "json_input": json_input}
    )
    report = _print_for_people if current().format == "table" else lambda event: print_lines([event])
    # A shell starts a background job with SIGINT ignored, and `nohup` means its SIGHUP to stay so.
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    for number in (signal.SIGINT, signal.SIGTERM, *hang_up):
        signal.signal(number, _leave)
    Worker(current().client, options, report).run()


def _leave(number: int, _frame: object) -> None:
    # A repeat must not cut the release short: `timeout` and supervisors often signal both a process and its group.
    for repeated in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(repeated, lambda *_: None)
    sys.exit(130 if number == signal.SIGINT else 0)


def _print_for_people(event: Json) -> None:
    match event["event"]:
        case "started":
            line = f"#{event['task_id']} started as run {event['run_id']}: {event['title']}"
        case "ended":
            line = f"#{event['task_id']} {event['outcome']}" + (f": {event['note']}" if event["note"] else "")
        case _:
            line = event["message"]
    sys.stdout.write(one_line(line, 300) + "\n")
    sys.stdout.flush()

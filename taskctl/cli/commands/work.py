import shutil
import signal
import sys
from typing import Annotated, Any

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import print_lines
from taskctl.errors import Invalid
from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.programs.own_process import require_own_process

# Whatever follows the program's name is the program's, with or without `--`.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}

ALIASES = ("worker", "agent run|work")


def _time(*flags: str, help: str) -> Any:
    return typer.Option(*flags, metavar="TIME", help=help)


def command(
    program: Annotated[
        list[str] | None,
        typer.Argument(metavar="PROGRAM", help="After --: the command to run, or more arguments for the runner."),
    ] = None,
    runner: Annotated[
        str | None, typer.Option(metavar="NAME", help="claude or codex: build that program's command line.")
    ] = None,
    instructions: Annotated[
        str | None, typer.Option(metavar="FILE", help="The agent's role, which is a part of every prompt.")
    ] = None,
    cwd: Annotated[str | None, typer.Option(metavar="FOLDER", help="Where the program runs. Default: here.")] = None,
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Take only this project's tasks.")] = None,
    concurrency: Annotated[int | None, typer.Option("--concurrency", "-j", help="Tasks at once. Default: 1.")] = None,
    time_limit: Annotated[
        str | None, _time("--time-limit", "--timeout", help="For one run: minutes, or 90s, 2h. Default: 60.")
    ] = None,
    drain: Annotated[bool | None, typer.Option("--drain", help="Stop when the queue is empty.")] = None,
    done_on_exit: Annotated[
        bool | None, typer.Option("--done-on-exit", help="Exit 0 finishes a task that has no check.")
    ] = None,
    lease: Annotated[str | None, _time(help="How long a task waits for a worker that died. Default: 5.")] = None,
    backoff: Annotated[str | None, _time(help="The wait before the first retry. Default: 10s.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Passed to the runner as --model.")] = None,
    json_input: Annotated[
        bool | None, typer.Option("--json-input", help="Pass the claim as JSON, not as a prompt.")
    ] = None,
) -> None:
    """Turn a program into an agent: claim a task, run the program, record the outcome, and repeat.

    The program gets the task on stdin, and TASKCTL_AGENT, TASKCTL_TASK and TASKCTL_RUN. The status that it sets
    stands. Exit 0 alone finishes a task only if its check passes or with --done-on-exit. Exit 75 means rate-limited.
    Anything else is a failed attempt, and the third blocks the task and escalates. A provider's error, or failures on
    three tasks in a row, pause the agent instead.

    Options that are not given come from [workers.AGENT] in config.toml.

    \b
    Examples:
      taskctl work --as coder --runner claude
      taskctl work --as builder --concurrency 4 --drain --done-on-exit -- ./build.sh
    """
    require_own_process()
    if sys.stdout.isatty():
        # The agent is who works, but a person is who watches.
        current().forced_format = current().forced_format or "table"
    from taskctl.config.host import load_config
    from taskctl.config.identity import named_caller
    from taskctl.worker.loop import Worker
    from taskctl.worker.options import options_for

    flags = {"runner": runner, "instructions": instructions, "cwd": cwd, "concurrency": concurrency}
    flags |= {"project": project, "time_limit": time_limit, "lease": lease, "backoff": backoff}
    flags |= {"drain": drain, "done_on_exit": done_on_exit, "json_input": json_input}
    # Through a server, the token alone may name the agent.
    agent = named_caller(current().agent) or current().call("board_info")["caller"]
    config = load_config()
    options = options_for(config, agent, program or [], flags)
    if model and not options.runner:
        raise Invalid("--model is for --runner claude or codex", "Give it to your own program after its name.")
    if model:
        options = options_for(
            config, agent, [*(program or options.args), "--model", model], flags | {"runner": options.runner}
        )
    if not shutil.which(name := options.runner or options.command[0]):
        raise Invalid(f"Cannot run {one_line(name)}: there is no such program, or it is not executable")
    report = _print_for_people if current().format == "table" else lambda event: print_lines([event])
    # A shell starts a background job with SIGINT ignored, and `nohup` means its SIGHUP to stay so.
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    for number in (signal.SIGINT, signal.SIGTERM, *hang_up):
        signal.signal(number, _leave)
    Worker(current().client, config, options, report).run()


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

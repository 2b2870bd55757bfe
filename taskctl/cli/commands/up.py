import signal
import time
from contextlib import suppress
from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import print_bytes
from taskctl.errors import Invalid, Unavailable
from taskctl.formats.jsonio import Json, dumps
from taskctl.formats.text import one_line
from taskctl.programs.own_process import require_own_process


def command(
    host: Annotated[str | None, typer.Option(help="The server's address. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 18790. 0 takes any free port.")] = None,
) -> None:
    """Run the server, the scheduler and every [workers.*] of config.toml, until Ctrl-C.

    Whatever dies is started again. `taskctl service install` runs this under systemd.

    Example: taskctl up
    """
    require_own_process()
    from taskctl.formats.backlog import Backlog
    from taskctl.service.supervisor import Supervisor

    if host is not None and not host.strip():
        raise Invalid("The host is empty", "To listen on every interface, write 0.0.0.0.")
    options = [f"--{name}={value}" for name, value in (("host", host), ("port", port)) if value is not None]
    board, as_json = current().operator_board("up"), current().format != "table"

    def report(event: Json) -> None:
        with suppress(Unavailable, ValueError):  # No room for it, or `up` is ending.
            backlog.put(dumps(event) + b"\n" if as_json else _for_people(event))

    with Backlog(_print_if_possible) as backlog:
        supervisor = Supervisor(board, options, as_json, report)
        if not board.config.file.workers:
            advice = f"{board.config.path} has no [workers.*] yet. Add one with: taskctl setup claude"
            report({"process": "up", "event": "warning", "message": advice})
        # `nohup` means its SIGHUP to stay ignored.
        hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
        for number in (signal.SIGINT, signal.SIGTERM, *hang_up):
            signal.signal(number, lambda *_: supervisor.stop())
        supervisor.run()
        # What is left to print may wait for a reader that has stalled.
        signal.alarm(5)


def _for_people(event: Json) -> bytes:
    return f"{time.strftime('%H:%M:%S')} {event['process']:<16} {one_line(event['message'], 1000)}\n".encode()


def _print_if_possible(data: bytes) -> None:
    """The work goes on when its log cannot be written."""
    with suppress(OSError):
        print_bytes(data)

from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.errors import Invalid
from taskctl.programs.own_process import require_own_process

ALIASES = ("server",)


def command(
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 18790. 0 takes any free port.")] = None,
    scheduler: Annotated[bool, typer.Option(help="Run the scheduler loop too.")] = True,
) -> None:
    """Serve webhooks, the HTTP API and live events, and run the scheduler.

    Example: taskctl serve --port 8080 --no-scheduler
    """
    require_own_process()
    board = current().operator_board("serve")
    configured = board.config.file.server
    if not (address := (configured.host if host is None else host).strip()):
        raise Invalid("The host is empty", "To listen on every interface, write 0.0.0.0.")
    from taskctl.server.running import serve

    def announce(url: str) -> None:
        show({"url": url, "scheduler": scheduler})

    serve(board, address, configured.port if port is None else port, scheduler, announce)

import logging
import signal
from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import call_and_show
from taskctl.errors import Invalid
from taskctl.formats.jsonio import Json
from taskctl.programs.own_process import require_own_process
from taskctl.tools.catalog import resolve
from taskctl.tools.session import require_group

ALIASES = ("dispatch|tick", "scheduler tick|cycle|once", "scheduler|daemon start --loop")


def _what_happened(report: Json) -> Json:
    """Only the steps that did something, with a row for each agent that was given work."""
    steps = {
        name: {key: it for key, it in step.items() if it} for name, step in report.items() if isinstance(step, dict)
    }
    seatings = steps.get("dispatch", {}).pop("agents", [])
    did = {name: step for name, step in steps.items() if step} | ({"offers": seatings} if seatings else {})
    outcome = "A dry run: nothing was changed" if report["dry_run"] else "Done" if did else "Nothing to do"
    return {"cycle": f"{outcome} ({report['duration_ms']:.0f} ms)", "errors": report["errors"]} | did


def command(
    loop: Annotated[bool, typer.Option("--loop", help="Stay up, and react to changes as they happen.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what it would do, and change nothing.")] = False,
    urgent_only: Annotated[
        bool, typer.Option("--urgent-only", help="Only escalate and dispatch urgent tasks.")
    ] = False,
) -> None:
    """Run one cycle: cron, escalations, ageing, dispatch, cleanup and delivery.

    Safe to call every minute, and from several hosts at once.

    Example: taskctl scheduler run --loop
    """
    require_own_process()
    action, arguments = resolve("scheduler_run_cycle", {"dry_run": dry_run, "urgent_only": urgent_only})
    if not loop:
        call_and_show(action, arguments, for_people=_what_happened)
        return
    if dry_run or urgent_only:
        raise Invalid("--loop cannot be combined with --dry-run or --urgent-only")
    from taskctl.scheduler.loop import run_loop

    board = current().board()
    with board.read() as tx:
        require_group(tx, action)
    logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
    for stopping in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stopping, lambda *_: board.stop.set())
    run_loop(board)

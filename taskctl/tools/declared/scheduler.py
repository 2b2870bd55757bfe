"""The scheduler."""

from typing import Annotated

from pydantic import model_validator

from taskctl.formats.inputs import Flags, Input, optional
from taskctl.formats.jsonio import Json
from taskctl.formats.values import Minutes
from taskctl.store.board import Board
from taskctl.store.transaction import Tx
from taskctl.tools.declaration import NoInput, Outcome, action


class Cycle(Input):
    urgent_only: bool = optional("Only escalate and dispatch urgent tasks", False)
    dry_run: bool = optional("Show what it would do, and change nothing", False)

    @model_validator(mode="before")
    @classmethod
    def _full_is_the_default(cls, data: Json) -> Json:
        """The plugin's scheduler agent is told to send `"action": "full"`."""
        return {key: value for key, value in data.items() if (key, value) != ("action", "full")}


class Stuck(Input):
    threshold_minutes: Annotated[Minutes | None, Flags("--threshold")] = optional("Instead of each rule's own")


class Deadlines(Input):
    warning_minutes: Annotated[Minutes | None, Flags("--warning")] = optional("Instead of each rule's own")


def _run(board: Board, args: Cycle) -> Json:
    from taskctl.delivery.sender import deliver_all
    from taskctl.scheduler.cycle import decide
    from taskctl.scheduler.monitor import Monitor

    if args.dry_run:
        return decide(board, urgent_only=args.urgent_only, dry_run=True)
    monitor = Monitor(board)
    with monitor.watching():
        report = decide(board, urgent_only=args.urgent_only)
    report["delivery"] = deliver_all(board)
    if not args.urgent_only and (rounds := _land(board)):
        report["landing"] = {"projects": rounds}
        # Tasks have become ready, or a person is to be told.
        report["errors"] += decide(board)["errors"]
        deliver_all(board)
    if not report["errors"] and not args.urgent_only and (failure := monitor.ping()):
        report["heartbeat"] = {"failure": failure}
    return report


def _land(board: Board) -> list[Json]:
    """The rounds in which something happened."""
    if not board.config.file.projects:
        return []
    from taskctl.projects.lander import SHORTEST_REST_ON_REQUEST, Lander, landed_projects
    from taskctl.runs.landings import direct

    landers = [Lander(board.config, name, direct(board), board.stop) for name in landed_projects(board.config)]
    rounds = [lander.run_round(shortest_rest=SHORTEST_REST_ON_REQUEST) for lander in landers]
    return [vars(one) for one in rounds if one.landed or one.returned or one.obstacle]


def _check(tx: Tx, thresholds: dict[str, int | None]) -> Json:
    from taskctl.escalation.detect import watch
    from taskctl.escalation.notify import tell_due
    from taskctl.escalation.rules import enabled_rules

    return watch(tx, enabled_rules(tx), tuple(thresholds), thresholds) | {"told": tell_due(tx)["told"]}


def _has_errors(report: Json) -> bool:
    return bool(report["errors"])


@action("scheduler_run_cycle", "scheduler_admin", "", writes=False, problem=_has_errors)
def run_cycle(tx: Tx, args: Cycle) -> Outcome:
    """Run one cycle: cron, escalations, ageing, dispatch, cleanup and delivery."""
    return lambda: _run(tx.board, args)


@action(
    "scheduler_check_stuck",
    "scheduler_admin",
    "scheduler check-stuck",
    "scheduler check-stuck --threshold 10",
    problem=_has_errors,
)
def check_stuck(tx: Tx, args: Stuck) -> Json:
    """Escalate tasks in progress that show no activity. The next cycle sends the alerts."""
    return _check(tx, {"timeout": args.threshold_minutes})


@action(
    "scheduler_check_deadlines",
    "scheduler_admin",
    "scheduler check-deadlines",
    "scheduler check-deadlines --warning 2h",
    problem=_has_errors,
)
def check_deadlines(tx: Tx, args: Deadlines) -> Json:
    """Escalate near and missed deadlines. The next cycle sends the alerts."""
    return _check(tx, {"deadline_approaching": args.warning_minutes, "deadline_missed": None})


@action("scheduler_status", "scheduler_read", "scheduler status", "scheduler status")
def status(tx: Tx, args: NoInput) -> Json:
    """Show the backlog, the last cycle, and anything that would let work stall."""
    from taskctl.scheduler.status import scheduler_status

    return scheduler_status(tx)

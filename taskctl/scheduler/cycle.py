"""One cycle's decisions, in one transaction. The write lock makes overlapping cycles take turns."""

import time
from collections.abc import Callable

from taskctl.cron.firing import fire_due
from taskctl.dispatch.ageing import age_tasks
from taskctl.dispatch.offers import dispatch
from taskctl.errors import as_taskctl_error
from taskctl.escalation.agent_timeouts import watch_agents
from taskctl.escalation.detect import watch
from taskctl.escalation.notify import remind, tell_due
from taskctl.escalation.rules import enabled_rules
from taskctl.formats.jsonio import Json
from taskctl.runs.budget_states import watch_budgets
from taskctl.runs.leases import release_lapsed
from taskctl.scheduler.cleanup import clean_up
from taskctl.scheduler.report import report_is_due, send_daily_report
from taskctl.scheduler.status import reaches_a_person
from taskctl.scheduler.watchdog import recall, watch_stalls
from taskctl.store.board import Board
from taskctl.store.tables.board import board as board_table
from taskctl.store.transaction import Tx
from taskctl.webhooks.housekeeping import finish_unprocessed

_URGENT_STEPS = ("leases", "urgent", "dispatch", "alerts")


def _steps(tx: Tx, urgent_only: bool, in_loop: bool) -> dict[str, Callable[[], Json]]:
    rules = enabled_rules(tx)
    return {
        "leases": lambda: {"released": release_lapsed(tx)},
        "budgets": lambda: watch_budgets(tx),
        "webhooks": lambda: finish_unprocessed(tx),
        "cron": lambda: fire_due(tx),
        "agents": lambda: watch_agents(tx, rules),
        "stuck": lambda: watch(tx, rules, ("timeout",)),
        "deadlines": lambda: watch(tx, rules, ("deadline_approaching", "deadline_missed")),
        "blocked": lambda: watch(tx, rules, ("blocked",)),
        "after_hours": lambda: watch(tx, rules, ("after_hours",)),
        "ageing": lambda: {"aged": age_tasks(tx)},
        "dispatch": lambda: dispatch(tx, urgent_only),
        "ignored": lambda: watch(tx, rules, ("handoff_ignored",)),
        "watchdog": lambda: watch_stalls(tx, in_loop),
        "urgent": lambda: watch(tx, rules, ("priority_urgent",), explained=recall(tx).explained),
        "alerts": lambda: tell_due(tx) | {"reminded": remind(tx)},
        "cleanup": lambda: clean_up(tx),
    }


def decide(board: Board, *, urgent_only: bool = False, dry_run: bool = False, in_loop: bool = False) -> Json:
    """A dry run takes the very same steps, and rolls them back."""
    started = time.perf_counter()
    report: Json = {"dry_run": dry_run}
    errors: list[str] = []
    with board.write(dry_run=dry_run) as tx:
        for name, step in _steps(tx, urgent_only, in_loop).items():
            if urgent_only and name not in _URGENT_STEPS:
                continue
            outcome = tx.attempt(step)
            report[name] = (
                {"errors": [as_taskctl_error(outcome).message]} if isinstance(outcome, Exception) else outcome
            )
            errors += [f"{name}: {error}" for error in report[name].pop("errors", ())]
        if not urgent_only:
            summary = {"errors": errors[:20], "reaches_a_person": reaches_a_person(tx)}
            tx.update(board_table, 1, {"last_cycle_at": tx.now, "last_cycle": summary})
        sends_report = not urgent_only and report_is_due(tx)
    if sends_report:
        try:
            report["daily_report"] = {"sent": dry_run or send_daily_report(board)}
        except Exception as error:
            errors.append(f"daily_report: {as_taskctl_error(error).message}")
    return report | {"errors": errors, "duration_ms": round((time.perf_counter() - started) * 1000, 1)}

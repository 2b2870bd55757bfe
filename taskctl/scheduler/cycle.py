"""One cycle's decisions. Each step looks in a snapshot, and those with something to write share one transaction.

They decide afresh under the write lock, so overlapping cycles take turns.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

import sqlalchemy as sa

from taskctl.cron.firing import fire_due
from taskctl.dispatch.ageing import age_tasks
from taskctl.dispatch.offers import dispatch
from taskctl.errors import as_taskctl_error
from taskctl.escalation.agent_timeouts import watch_agents
from taskctl.escalation.detect import watch
from taskctl.escalation.notify import remind, tell_due
from taskctl.escalation.raising import clear_alert, raise_alert
from taskctl.escalation.rules import enabled_rules
from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.runs.budget_states import watch_budgets
from taskctl.runs.leases import release_lapsed
from taskctl.runs.trouble import tell_of_trouble
from taskctl.scheduler.cleanup import clean_up
from taskctl.scheduler.report import report_is_due, send_daily_report
from taskctl.scheduler.status import reaches_a_person
from taskctl.scheduler.watchdog import recall, watch_stalls
from taskctl.store.board import Board
from taskctl.store.looking import WouldWrite, looking
from taskctl.store.tables.board import board as board_table
from taskctl.store.transaction import Row, Tx
from taskctl.webhooks.housekeeping import finish_unprocessed

_URGENT_STEPS = ("leases", "urgent", "dispatch", "trouble", "alerts")
# These act on what an earlier step of the same cycle has done.
_AFTER_ANY_CHANGE = ("dispatch", "watchdog", "urgent", "alerts")
# A loop runs a cycle on every change, and need not take the lock each time only to say so.
_LOOP_RECORD_GAP = timedelta(seconds=10)
_LAST_CYCLE = sa.select(board_table.c.last_cycle_at, board_table.c.last_cycle)
Step = Callable[[Tx], Json]


def _steps(rules: list[Row], urgent_only: bool, in_loop: bool) -> dict[str, Step]:
    return {
        "leases": lambda tx: {"released": release_lapsed(tx)},
        "budgets": lambda tx: watch_budgets(tx),
        "webhooks": lambda tx: finish_unprocessed(tx),
        "cron": lambda tx: fire_due(tx),
        "agents": lambda tx: watch_agents(tx, rules),
        "stuck": lambda tx: watch(tx, rules, ("timeout",)),
        "deadlines": lambda tx: watch(tx, rules, ("deadline_approaching", "deadline_missed")),
        "blocked": lambda tx: watch(tx, rules, ("blocked",)),
        "after_hours": lambda tx: watch(tx, rules, ("after_hours",)),
        "ageing": lambda tx: {"aged": age_tasks(tx)},
        "dispatch": lambda tx: dispatch(tx, urgent_only),
        "ignored": lambda tx: watch(tx, rules, ("handoff_ignored",)),
        "watchdog": lambda tx: watch_stalls(tx, in_loop),
        "trouble": lambda tx: {"told_of": tell_of_trouble(tx)},
        "urgent": lambda tx: watch(tx, rules, ("priority_urgent",), explained=recall(tx).explained),
        "alerts": lambda tx: tell_due(tx) | {"reminded": remind(tx)},
        "cleanup": lambda tx: clean_up(tx),
    }


def decide(board: Board, *, urgent_only: bool = False, dry_run: bool = False, in_loop: bool = False) -> Json:
    """A dry run takes the very same steps, and rolls them back."""
    started = time.perf_counter()
    with looking(board) as seen:
        last, rules = seen.rows(_LAST_CYCLE)[0], enabled_rules(seen)
        steps = _steps(rules, urgent_only, in_loop)
        steps = {name: step for name, step in steps.items() if name in _URGENT_STEPS or not urgent_only}
        reachable, sends_report = reaches_a_person(seen), not urgent_only and report_is_due(seen)
        # A loop's next cycle follows at once, so its survey, which is long, need not be made under the lock.
        outcomes = _look(seen, steps, set(_AFTER_ANY_CHANGE) - ({"watchdog"} if in_loop else set()))
    summary = {"errors": _errors(outcomes)[:20], "reaches_a_person": reachable}
    is_recent = last["last_cycle_at"] and timedelta() <= seen.now - last["last_cycle_at"] < _LOOP_RECORD_GAP
    is_on_record = urgent_only or (in_loop and is_recent and summary == last["last_cycle"])
    if len(outcomes) < len(steps) or not (dry_run or (is_on_record and seen.may_write and not seen.notes)):
        with board.write(dry_run=dry_run) as tx:
            tx.notes |= seen.notes
            if len(outcomes) < len(steps):
                # A rule may have been deleted since.
                rules[:] = enabled_rules(tx)
            outcomes = {name: outcomes[name] if name in outcomes else _take(tx, step) for name, step in steps.items()}
            if not urgent_only:
                if failed_before := (last["last_cycle"] or {}).get("errors"):
                    tx.attempt(partial(_tell_of_lasting, tx, failed_before, _errors(outcomes)))
                tx.notes |= {"last_cycle_at": tx.now, "last_cycle": summary | {"errors": _errors(outcomes)[:20]}}
    errors = _errors(outcomes)
    report: Json = {"dry_run": dry_run}
    report |= {name: {key: it for key, it in outcome.items() if key != "errors"} for name, outcome in outcomes.items()}
    if sends_report:
        try:
            report["daily_report"] = {"sent": dry_run or send_daily_report(board)}
        except Exception as error:
            errors.append(f"daily_report: {as_taskctl_error(error).message}")
    return report | {"errors": errors, "duration_ms": round((time.perf_counter() - started) * 1000, 1)}


def _look(seen: Tx, steps: dict[str, Step], after_any_change: set[str]) -> dict[str, Json]:
    """The outcomes of the steps that have nothing to write."""
    quiet, has_changes = {}, False
    # A step that fails may have spoilt the snapshot. It and the rest are taken under the lock, where each fails alone.
    with suppress(Exception):
        for name, step in steps.items():
            try:
                if not (has_changes and name in after_any_change):
                    quiet[name] = step(seen)
            except WouldWrite:
                has_changes = True
    return quiet


def _take(tx: Tx, step: Step) -> Json:
    outcome = tx.attempt(partial(step, tx))
    return {"errors": [as_taskctl_error(outcome).message]} if isinstance(outcome, Exception) else outcome


def _tell_of_lasting(tx: Tx, before: list[str], errors: list[str]) -> None:
    """A step that fails once is tried again. One that goes on failing may be what holds the work up."""
    if lasting := [error for error in errors if error in before]:
        text = f"The scheduler keeps failing in {one_line(lasting[0], 500)}. See: taskctl doctor"
        raise_alert(tx, "system", "cycle", text)
    elif not errors:
        clear_alert(tx, "system", "cycle")


def _errors(outcomes: dict[str, Json]) -> list[str]:
    return [f"{name}: {error}" for name, outcome in outcomes.items() for error in outcome.get("errors", ())]

"""A scheduler that stays up: it runs a cycle on every change, and whenever something falls due."""

import logging
import time

import sqlalchemy as sa

from taskctl.delivery.person import held_until
from taskctl.delivery.sender import Sender
from taskctl.errors import Conflict, Forbidden, as_taskctl_error
from taskctl.formats.text import printable
from taskctl.projects.lander import landing_in_background
from taskctl.runs.landings import direct
from taskctl.scheduler.cycle import decide
from taskctl.scheduler.monitor import Monitor
from taskctl.scheduler.report import next_report_at
from taskctl.scheduler.watchdog import next_survey_at
from taskctl.store.board import Board
from taskctl.store.columns import constant
from taskctl.store.tables.agents import agents
from taskctl.store.tables.cron import cron_jobs, task_templates
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.messages import messages
from taskctl.store.tables.runs import pullers, runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.tables.usage import budgets
from taskctl.tasks.queue import IS_TODO, NOW

log = logging.getLogger("taskctl.scheduler")

_RETRY_SECONDS = 1.0
_LONGEST_REST_SECONDS = 2.0
_STOPPING_SECONDS = 5
_NEXT_TIMES = sa.select(
    *(
        sa.select(sa.func.min(column)).where(column > NOW, *conditions).scalar_subquery()
        for column, *conditions in (
            (cron_jobs.c.next_run_at,),
            (task_templates.c.next_run_at,),
            (tasks.c.not_before, IS_TODO),
            (escalations.c.due_at,),
            (messages.c.due_at, messages.c.status.in_([constant("pending"), constant("sending")])),
            (messages.c.turn_until,),
            (runs.c.lease_expires_at, runs.c.ended_at.is_(None)),
            (runs.c.lease_expires_at, runs.c.slot.is_not(None)),
            (pullers.c.expires_at,),
            (agents.c.paused_until,),
            (agents.c.trouble_alert_at,),
            (budgets.c.period_end,),
            (budgets.c.held_until,),
        )
    )
)


def run_loop(board: Board) -> None:
    """Blocks until `board.stop` is set. It outlasts a failing database, but not a board that it may not write to."""
    with landing_in_background(board.config, direct(board)):
        _cycle_until_stopped(board)


def _cycle_until_stopped(board: Board) -> None:
    sender, monitor = Sender(board), Monitor(board)
    last_problems: list[str] = []
    while not board.stop.is_set():
        try:
            problems = _cycle_and_wait(board, sender, monitor, last_problems)
        except (Conflict, Forbidden):
            raise
        except Exception as error:
            problems = _log_new([as_taskctl_error(error).message], last_problems)
            board.stop.wait(_RETRY_SECONDS)
        last_problems = problems
    sender.wait(_STOPPING_SECONDS)


def _cycle_and_wait(board: Board, sender: Sender, monitor: Monitor, last_problems: list[str]) -> list[str]:
    with monitor.watching():
        with board.read() as tx:
            began, interval = tx.now, tx.settings.scheduler.check_interval_minutes * 60
        # Taken first, so that no change slips by. The cycle's own changes cause one more, which finds nothing to do.
        cursor = board.last_event_id()
        started, worked = time.monotonic(), time.thread_time()
        problems = _log_new(decide(board, in_loop=True)["errors"], last_problems)
    sender.send_due()
    if not problems:
        monitor.ping_in_background()
    with board.read() as tx:
        times = (
            *tx.connection.execute(_NEXT_TIMES, {"now": began}).one(),
            held_until(tx),
            next_report_at(tx),
            next_survey_at(tx),
        )
        # What was due before the cycle, and still is, has failed. Trying again at once would never rest.
        coming = [moment for moment in times if moment and moment > began]
        pause = min([interval, *((moment - tx.now).total_seconds() for moment in coming)])
    # Under a stream of changes, leave the write lock to others for at least as long as the cycle worked.
    took = min(time.monotonic() - started, 2 * (time.thread_time() - worked))
    if not board.stop.wait(min(took, _LONGEST_REST_SECONDS)):
        board.wait_for_change(cursor, pause - took)
    return problems


def _log_new(problems: list[str], last_time: list[str]) -> list[str]:
    """A fault that lasts is logged once."""
    for problem in problems:
        if problem not in last_time:
            log.warning("%s", printable(problem))
    return problems

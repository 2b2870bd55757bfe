"""Firing schedules, and rendering templates."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

from benchmarks.harness import Bench, Row, median_ms
from taskctl.cron import saving
from taskctl.cron.firing import fire_due
from taskctl.formats.templates import render
from taskctl.store.tables.cron import cron_jobs, task_templates
from tests.harness import Fleet

_DELAYS = {"none due": timedelta(), "all due": timedelta(hours=1), "a year missed": timedelta(days=365)}


def _schedule(fleet: Fleet, pairs: int) -> None:
    with fleet.board().write() as tx:
        for number in range(pairs):
            expr, common = f"{number % 60} * * * *", {"name": f"n{number}", "enabled": True}
            template = {"schedule_expr": expr, "schedule_tz": "America/Toronto", "task_title_template": "At {{time}}"}
            job = {"agent_id": f"a{number}", "schedule": {"kind": "cron", "expr": expr, "tz": "UTC"}, "message": "Go"}
            saving.create(tx, task_templates, common | template)
            saving.create(tx, cron_jobs, common | job)


def _fire(fleet: Fleet) -> None:
    with fleet.board().write(dry_run=True) as tx:
        assert not fire_due(tx)["errors"]


def measure(bench: Bench) -> Iterator[Row]:
    for engine in bench.engines:
        for schedules in (10, 1000):
            with bench.board(engine) as fleet:
                start = datetime.now(UTC)
                _schedule(fleet, schedules // 2)
                for label, delay in _DELAYS.items():
                    fleet.now = start + delay
                    took = median_ms(partial(_fire, fleet), runs=3, warm_ups=1)
                    yield Row(f"{schedules:,} schedules, {label}", f"empty {engine}", took, "ms")
    for commits in (10, 10_000):
        payload = {"commits": [{"id": f"{number:040x}", "message": "Fix it"} for number in range(commits)]}
        template = '{{#each commits}}{{@number}}. {{value.id}} {{value.message || "none"}}\n{{/each}}'
        yield Row(f"Render a loop over {commits:,} commits", "", median_ms(partial(render, template, payload), 5), "ms")

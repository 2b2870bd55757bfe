"""Sixteen workers drain 2,000 tasks with dependencies while some are killed. A task done twice or early fails it."""

import time
from collections.abc import Iterator

from benchmarks.harness import Bench, Row
from tests.drain import drain_with_kills

_WORKERS, _TASKS, _KILLS = 16, 2000, 30


def measure(bench: Bench) -> Iterator[Row]:
    for label, fleet in bench.boards("empty"):
        started = time.perf_counter()
        outcomes = drain_with_kills(fleet, _WORKERS, _TASKS, _KILLS, lease="10s")
        yield Row(f"{_WORKERS} workers, {_TASKS:,} tasks, {_KILLS} kills", label, time.perf_counter() - started, "s")
        for outcome, runs in outcomes.most_common():
            yield Row(f"runs that ended as {outcome}", label, runs, "")

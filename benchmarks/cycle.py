"""Scheduler cycles, search and the summary in a running process, and how soon a loop wakes an agent."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.boards import agent_name
from benchmarks.harness import Bench, Row, median_ms, milliseconds
from taskctl.store.tables.agents import agents
from tests.harness import Fleet, eventually

_SEARCHES = {"one match": "TICKET-0000077", "most match": "nightly", "no match": "zebra crossing", "two letters": "zq"}
_PEAK_MEMORY = """
from taskctl.client.connect import local_board
from taskctl.scheduler.cycle import decide
decide(local_board(None), dry_run=True)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def measure(bench: Bench) -> Iterator[Row]:
    for label, fleet in bench.boards("100", "fleet", "10xfleet"):
        row = partial(_row, label)
        for name, query in _SEARCHES.items():
            search = partial(fleet.call, "task_query", action="search", query=query)
            yield row(f"search, {name}", median_ms(search), 15)
        yield row("summary", median_ms(partial(fleet.call, "task_summary")), 15)
        yield from _cycles(label, fleet)
    for label, fleet in bench.boards("100", "fleet"):
        yield Row("new task to woken agent, p95", label, _wake_latency(fleet), "ms", "target", 250)


def _row(label: str, work: str, ours: float, target: float, unit: str = "ms") -> Row:
    return Row(work, label, ours, unit, *(("target", target) if label.startswith("fleet") else ()))


def _cycles(label: str, fleet: Fleet) -> Iterator[Row]:
    _hear_from_every_agent(fleet)
    if sys.platform == "linux":
        peak = subprocess.check_output([sys.executable, "-c", _PEAK_MEMORY], env=fleet.environment())
        yield _row(label, "busy cycle, peak memory", int(peak) / 1024, 200, "MB")
    busy = fleet.cycle()
    assert busy["errors"] == []
    escalated = sum(step.get("escalated", 0) for step in busy.values() if isinstance(step, dict))
    did = f"{busy['ageing']['aged']} aged, {escalated} alerts, {len(busy['dispatch']['agents'])} woken"
    yield _row(label, f"busy cycle: {did}", busy["duration_ms"], 900)
    yield _row(label, "quiet cycle, the first after it", milliseconds(fleet.cycle), 45)
    yield _row(label, "quiet cycle", median_ms(fleet.cycle), 45)


def _hear_from_every_agent(fleet: Fleet) -> None:
    with fleet.board().write() as tx:
        tx.execute(agents.update().values(last_seen_at=tx.now))


def _wake_latency(fleet: Fleet, wakes: int = 40) -> float:
    """From before the create call until the wake command has run."""
    fleet.configure('[transports.default]\ncommand = ["true"]\n[transports.timed]\ncommand = ["./wake.sh"]\n')
    fleet.script("wake.sh", ': > "woken.$TASKCTL_AGENT"')
    _hear_from_every_agent(fleet)
    names = [f"timed-{agent_name(number)}" for number in range(wakes)]
    for name in names:
        fleet.agent(name, transport="timed")
    fleet.cycle()
    last_run = fleet.call("scheduler_status")["last_run_at"]
    # Times are shown to the second.
    time.sleep(1)
    loop = fleet.spawn("scheduler", "run", "--loop")
    try:
        eventually(lambda: fleet.call("scheduler_status")["last_run_at"] != last_run)
        latencies = []
        for number, name in enumerate(names):
            time.sleep(0.2 + number % 7 / 50)
            started = time.time()
            fleet.task(assigned_to_agent=name)
            marker = fleet.home / f"woken.{name}"
            eventually(marker.exists)
            latencies.append((marker.stat().st_mtime - started) * 1000)
    finally:
        loop.terminate()
        loop.communicate()
    return statistics.quantiles(latencies, n=20)[-1]

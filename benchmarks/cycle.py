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
from tests.network import Link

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
    for label, fleet in bench.boards("100", "fleet"):
        if fleet.url:
            share = _share_beside_a_distant_scheduler(fleet, bench.postgres.port)
            yield Row("writes beside a scheduler 20 ms away", label, share, "% of the rate/s", "target", 80)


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
    yield _row(label, f"busy cycle: {did}", busy["duration_ms"], 460)
    yield _row(label, "quiet cycle, the first after it", milliseconds(fleet.cycle), 45)
    yield _row(label, "quiet cycle", median_ms(fleet.cycle), 10)


def _hear_from_every_agent(fleet: Fleet) -> None:
    with fleet.board().write() as tx:
        tx.execute(agents.update().values(last_seen_at=tx.now))


def _wait_for_the_loop(fleet: Fleet, last_run: str) -> None:
    """A loop with nothing to write records a cycle only every ten seconds, and runs one only after a change."""
    while fleet.call("scheduler_status")["last_run_at"] == last_run:
        fleet.task(status="cancelled")
        time.sleep(1)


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
    loop = fleet.spawn("scheduler", "run", "--loop")
    try:
        _wait_for_the_loop(fleet, last_run)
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


def _share_beside_a_distant_scheduler(fleet: Fleet, port: int, seconds: float = 15) -> float:
    """One local process creates tasks as fast as it can, so the loop never rests."""

    def created() -> int:
        session, stop_at, count = fleet.session(), time.monotonic() + seconds, 0
        while time.monotonic() < stop_at:
            session.call("task_create", {"title": "A task", "assigned_to_agent": agent_name(count % 10)})
            count += 1
        return count

    _hear_from_every_agent(fleet)
    fleet.cycle()
    alone = created()
    fleet.cycle()
    last_run = fleet.call("scheduler_status")["last_run_at"]
    with Link(port, round_trip_seconds=0.02) as link:
        distant = {"TASKCTL_DATABASE_URL": fleet.url.replace(f":{port}/", f":{link.port}/")}
        with fleet.spawn("scheduler", "run", "--loop", variables=distant) as loop:
            try:
                _wait_for_the_loop(fleet, last_run)
                return 100 * created() / alone
            finally:
                loop.terminate()

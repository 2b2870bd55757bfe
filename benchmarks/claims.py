"""Claims beside Procrastinate where its command is on PATH, and the cost of workers and comparisons."""

import multiprocessing
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from benchmarks.harness import Bench, Row, median_ms, milliseconds
from taskctl.errors import Empty
from tests.harness import Fleet

_TASKS = 2000
_AT_ONCE = 8
_PEER_SCRIPT = f"""
import asyncio, sys, time, procrastinate

app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=sys.argv[1], max_size={_AT_ONCE}))

@app.task(name="nothing")
async def nothing():
    pass

async def main():
    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        await nothing.batch_defer_async(*[{{}}] * {_TASKS})
        started = time.perf_counter()
        await app.run_worker_async(concurrency={_AT_ONCE}, wait=False)
        seconds = time.perf_counter() - started
        print(len(list(await app.job_manager.list_jobs_async(status="succeeded"))) / seconds)

asyncio.run(main())
"""


def measure(bench: Bench) -> Iterator[Row]:
    peer = _procrastinate(bench)
    for label, fleet in bench.boards("empty", "fleet"):
        against = ("Procrastinate", peer) if fleet.url else ()
        yield Row(f"claim and finish, {_AT_ONCE} at once", label, _throughput(fleet), "/s", *against)
        yield Row("new task to a waiting claim, p95", label, _latency(fleet), "ms", "target", 250)
    for label, fleet in bench.boards("empty"):
        yield Row("a worker's run of `true`", label, _worker_overhead(fleet), "ms")
        for lines in (10, 50_000):
            yield Row(f"consistency check, two texts of {lines:,} lines", label, _comparison(fleet, lines), "ms")


def _procrastinate(bench: Bench) -> float | None:
    if "postgresql" not in bench.engines or not (command := shutil.which("procrastinate")):
        return None
    python = Path(command).resolve().with_name("python")
    url = bench.postgres.create_database("procrastinate")
    return float(subprocess.run([python, "-c", _PEER_SCRIPT, url], capture_output=True, check=True).stdout)


def _add_tasks(fleet: Fleet, count: int) -> None:
    fleet.call("task_plan", tasks=[{"title": f"Task {number}"} for number in range(count)])


def _claim_until_empty(fleet: Fleet, agent: str) -> int:
    session, finished = fleet.session(agent), 0
    with suppress(Empty):
        while True:
            task = session.call("task_claim")
            session.call("task_status", {"task_id": task["id"], "status": "done", "run_id": task["run_id"]})
            finished += 1
    return finished


def _throughput(fleet: Fleet) -> float:
    """Each process is an agent of its own, and each claim returns the task's whole context."""
    fleet.set(max_runs_per_hour=1_000_000)
    # One round here loads the code that the processes inherit.
    _add_tasks(fleet, 1)
    _claim_until_empty(fleet, "first")
    _add_tasks(fleet, _TASKS)
    fleet.board().engine.pool.dispose()
    with ProcessPoolExecutor(_AT_ONCE, multiprocessing.get_context("fork")) as pool:
        started = time.perf_counter()
        finished = sum(pool.map(_claim_until_empty, [fleet] * _AT_ONCE, [f"puller{n}" for n in range(_AT_ONCE)]))
        seconds = time.perf_counter() - started
    assert finished == _TASKS
    return finished / seconds


def _latency(fleet: Fleet) -> float:
    chance, times = random.Random(0), []
    with ThreadPoolExecutor() as pool:
        for _ in range(40):
            waiting = pool.submit(fleet.call, "task_claim", by="waiter", wait_seconds=60)
            time.sleep(0.05 + chance.random() / 10)
            times.append(milliseconds(lambda waiting=waiting: (fleet.task(), waiting.result())))
            fleet.status(waiting.result()["id"], "done")
    return statistics.quantiles(times, n=20)[-1]


def _worker_overhead(fleet: Fleet, runs: int = 200) -> float:
    def drain() -> None:
        fleet.run("work", "--as", "worker", "--drain", "--done-on-exit", "--", "true").check_returncode()

    start_up = milliseconds(drain)
    _add_tasks(fleet, runs)
    return (milliseconds(drain) - start_up) / runs


def _comparison(fleet: Fleet, lines: int) -> float:
    for seed, agent in enumerate(("coder", "reviewer")):
        text = "\n".join(f"line {number}" for number in random.Random(seed).sample(range(lines), lines))
        fleet.call("output_record", by=agent, key=f"text{lines}", value=text)
    return median_ms(lambda: fleet.call("consistency_check", key=f"text{lines}"), runs=5)

"""Claims beside Procrastinate where its command is on PATH, and the cost of workers and comparisons."""

import asyncio
import multiprocessing
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import orjson

from benchmarks.harness import Bench, Row, median_ms, milliseconds
from taskctl.errors import Empty
from tests.harness import Fleet
from tests.serving import serving, token_for

_TASKS = 2000
_AT_ONCE = 8
_AGENTS = 64
_TASKS_THROUGH_SERVE = 10_000
_PEER_SCRIPT = f"""
import asyncio, sys, time, procrastinate

app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=sys.argv[1], max_size=int(sys.argv[2])))

@app.task(name="nothing")
async def nothing():
    pass

async def main():
    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        await nothing.batch_defer_async(*[{{}}] * {_TASKS})
        started = time.perf_counter()
        await app.run_worker_async(concurrency=int(sys.argv[2]), wait=False)
        seconds = time.perf_counter() - started
        print(len(list(await app.job_manager.list_jobs_async(status="succeeded"))) / seconds)

asyncio.run(main())
"""


def measure(bench: Bench) -> Iterator[Row]:
    peer = max(filter(None, (_procrastinate(bench, at_once) for at_once in (_AT_ONCE, _AGENTS))), default=None)
    for label, fleet in bench.boards("empty", "fleet"):
        fleet.set(max_runs_per_hour=1_000_000)
        for calls, chained in (("--next", True), ("two calls", False)):
            rate = _through_serve(fleet, chained)
            yield Row(f"claim and finish, {_AGENTS} agents, serve, {calls}", label, rate, "/s", "Procrastinate", peer)
        for calls, chained in (("--next", True), ("two calls", False)):
            rate = _direct(fleet, chained)
            yield Row(f"claim and finish, {_AT_ONCE} processes, {calls}", label, rate, "/s", "Procrastinate", peer)
        yield Row("new task to a waiting claim, p95", label, _latency(fleet), "ms", "target", 250)
    for label, fleet in bench.boards("empty"):
        yield Row("a worker's run of `true`", label, _worker_overhead(fleet), "ms")
        for lines in (10, 50_000):
            yield Row(f"consistency check, two texts of {lines:,} lines", label, _comparison(fleet, lines), "ms")


def _procrastinate(bench: Bench, at_once: int) -> float | None:
    if "postgresql" not in bench.engines or not (command := shutil.which("procrastinate")):
        return None
    python = Path(command).resolve().with_name("python")
    url = bench.postgres.create_database(f"procrastinate{at_once}")
    return float(subprocess.check_output([python, "-c", _PEER_SCRIPT, url, str(at_once)], stderr=subprocess.DEVNULL))


def _add_tasks(fleet: Fleet, count: int) -> None:
    fleet.call("task_plan", tasks=[{"title": f"Task {number}"} for number in range(count)])


def _finish(task: dict, chained: bool) -> dict:
    return {"task_id": task["id"], "status": "done", "run_id": task["run_id"], "claim_next": chained}


def _claim_until_empty(fleet: Fleet, agent: str, chained: bool) -> int:
    session, finished, task = fleet.session(agent), 0, None
    with suppress(Empty):
        while True:
            task = session.call("task_status", _finish(task or session.call("task_claim"), chained)).get("next")
            finished += 1
    return finished


def _direct(fleet: Fleet, chained: bool) -> float:
    """Each process is an agent of its own, and each claim returns the task's whole context."""
    # One round here loads the code that the processes inherit.
    _add_tasks(fleet, 1)
    _claim_until_empty(fleet, "first", chained)
    _add_tasks(fleet, _TASKS)
    fleet.board().engine.pool.dispose()
    with ProcessPoolExecutor(_AT_ONCE, multiprocessing.get_context("fork")) as pool:
        started = time.perf_counter()
        work = partial(_claim_until_empty, fleet, chained=chained)
        finished = sum(pool.map(work, [f"puller{number}" for number in range(_AT_ONCE)]))
        seconds = time.perf_counter() - started
    assert finished == _TASKS
    return finished / seconds


def _through_serve(fleet: Fleet, chained: bool) -> float:
    """Each agent has its own token and connection, and takes one task a call."""
    tokens = [token_for(fleet, f"remote{number}") for number in range(_AGENTS)]

    async def drain(port: int) -> int:
        return sum(await asyncio.gather(*(_remote_agent(port, token, chained) for token in tokens)))

    with serving(fleet) as server:
        _add_tasks(fleet, 2 * _AGENTS)
        asyncio.run(drain(server.port))
        _add_tasks(fleet, _TASKS_THROUGH_SERVE)
        started = time.perf_counter()
        finished = asyncio.run(drain(server.port))
        seconds = time.perf_counter() - started
    assert finished == _TASKS_THROUGH_SERVE
    return finished / seconds


async def _remote_agent(port: int, token: str, chained: bool) -> int:
    """Plain HTTP, because the agents share the server's cores."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def call(tool: str, arguments: dict) -> dict:
        body = orjson.dumps(arguments)
        head = f"POST /api/tools/{tool} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {token}\r\n"
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        length = (await reader.readuntil(b"\r\n\r\n")).partition(b"Content-Length: ")[2].partition(b"\r")[0]
        return orjson.loads(await reader.readexactly(int(length)))

    finished, task = 0, None
    with closing(writer):
        while "error" not in (task := task or await call("task_claim", {})):
            done = await call("task_status", _finish(task, chained))
            finished, task = finished + (done["status"] == "done"), done.get("next")
    return finished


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

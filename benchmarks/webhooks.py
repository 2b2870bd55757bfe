"""Webhook to task through a real server, under load from `wrk`, and single calls to the API."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.boards import texts
from benchmarks.harness import Bench, Row, median_ms
from taskctl.client.remote import RemoteClient
from tests.harness import Fleet
from tests.serving import Served, add_source, add_template, serving, signed, token_for

_SECONDS = 5
_SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("%(body)s", "rb"):read("*a")
wrk.headers["Content-Type"] = "application/json"
wrk.headers["X-Webhook-Signature"] = "%(signature)s"
local sent = 0
request = function()
  sent = sent + 1
  wrk.headers["X-Delivery-Id"] = "%(run)s-" .. sent
  return wrk.format()
end
done = function(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration, latency:percentile(99), e.status + e.timeout + e.read + e.write)
end
"""


def measure(bench: Bench) -> Iterator[Row]:
    if not shutil.which("wrk"):
        raise SystemExit("This benchmark needs wrk.")
    for label, fleet in bench.boards("empty", "fleet"):
        _set_up(fleet)
        with serving(fleet) as server:
            _load(server, bench.scratch(), 1)
            if fleet.url:
                # The board was analysed with no events, and autovacuum takes up to a minute to notice them.
                bench.postgres.execute("ANALYZE", fleet.url.rpartition("/")[2])
            rate, p99 = _load(server, bench.scratch(), _SECONDS)
            yield Row("signed webhook to task, 9.5 kB, 16 connections", label, rate, "/s", "target", 1600)
            yield Row("the same, p99", label, p99, "ms", "target", 19)
            large = median_ms(partial(server.hook, "ci", _body(24_000_000)), runs=3, warm_ups=0)
            yield Row("one 24 MB webhook", label, large, "ms")
            client = RemoteClient(server.url, token_for(fleet, "coder"))
            create = partial(client.call, "task_create", {"title": "A task"})
            yield Row("task_create from a remote client", label, median_ms(create, runs=100), "ms")


def _set_up(fleet: Fleet) -> None:
    add_source(fleet)
    add_template(
        fleet,
        title="Push to {{repository.name}}: {{commits.0.title}}",
        task_description_template="{{commits.0.message}}",
        match_rules=[{"path": "action", "value": "push"}, {"path": "ref", "op": "glob", "value": "refs/heads/*"}],
        external_ref_id_expr="{{headers.x-delivery-id}}",
        assigned_to_agent="coder",
    )


def _body(size: int) -> bytes:
    commits = [{"title": title, "message": message} for title, message in texts(size // 310)]
    event = {"action": "push", "ref": "refs/heads/main", "repository": {"name": "shop"}, "commits": commits}
    return json.dumps(event).encode().ljust(size)


def _load(server: Served, folder: Path, seconds: int) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""
    body, before = _body(9500), _task_count(server.fleet)
    (folder / "body").write_bytes(body)
    values = {"body": folder / "body", "signature": signed(body)["X-Webhook-Signature"], "run": folder.name}
    (folder / "load.lua").write_text(_SCRIPT % values)
    command = ["wrk", "-t1", "-c16", f"-d{seconds}s", "-s", str(folder / "load.lua"), f"{server.url}/webhooks/ci"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    answered, microseconds, p99, errors = map(float, output.splitlines()[-1].split())
    if errors or _task_count(server.fleet) - before < answered:
        raise SystemExit(f"Not every request became a task:\n{output}\n{server.log()}")
    return answered / microseconds * 1e6, p99 / 1000


def _task_count(fleet: Fleet) -> int:
    return int(fleet.call("task_query", action="list", limit=1, total=True)["total"])

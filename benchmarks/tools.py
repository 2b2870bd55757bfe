"""Every action through every interface, as the board grows. Prints each interface's median, and the slowest calls."""

import json
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress

from benchmarks.calls import warm_helper
from benchmarks.harness import Bench, Row
from benchmarks.tour import CALLER, prepare, tour
from taskctl.config.permissions import OPERATOR
from taskctl.tools.catalog import all_actions, resolve
from taskctl.tools.declaration import Action
from tests.harness import TASKCTL, Fleet
from tests.serving import serving, token_for

ROUNDS, SLOWEST = 3, 6
# None where the interface does not offer the action.
Interface = Callable[[str, Action, dict], dict | None]


def measure(bench: Bench) -> Iterator[Row]:
    for label, fleet in bench.boards("100", "fleet", "10xfleet"):
        known = prepare(fleet)
        with ExitStack() as stack:
            times = {
                name: _time_tours(fleet, known, opened(fleet, stack))
                for name, opened in (("CLI", _cli), ("batch", _batch), ("HTTP", _http), ("MCP", _mcp))
            }
        untimed = {".".join(filter(None, [it.tool, it.name])) for it in all_actions()}
        untimed -= {step.partition(",")[0] for step in times["batch"]}
        assert not untimed, f"the tour leaves out {untimed}"
        for name, by_step in times.items():
            yield Row(f"median of {len(by_step)} calls, {name}", label, statistics.median(by_step.values()), "ms")
        for step in sorted(times["batch"], key=times["batch"].get, reverse=True)[:SLOWEST]:
            yield Row(f"{step}, batch", label, times["batch"][step], "ms", "CLI", times["CLI"][step])


def _time_tours(fleet: Fleet, known: dict[str, int], interface: Interface) -> dict[str, float]:
    times = defaultdict(list)
    for _ in range(ROUNDS):
        steps, result = tour(known), None
        with suppress(StopIteration):
            while True:
                name, arguments, *detail = steps.send(result)
                tool, _, verb = name.partition(".")
                action, _ = resolve(tool, {"action": verb})
                caller = "human" if action.group == OPERATOR or detail == ["for another"] else CALLER
                started = time.perf_counter()
                result = interface(caller, action, action.arguments(arguments))
                if result is None:
                    result = fleet.session(caller).call(tool, action.arguments(arguments))
                else:
                    times[", ".join([name, *detail])].append((time.perf_counter() - started) * 1000)
                assert not result.get("error"), (name, result)
    return {step: statistics.median(taken) for step, taken in times.items()}


def _cli(fleet: Fleet, stack: ExitStack) -> Interface:
    environment = stack.enter_context(warm_helper(fleet))

    def call(caller: str, action: Action, arguments: dict) -> dict:
        command = [TASKCTL, "call", action.tool, json.dumps(arguments), "--as", caller]
        finished = subprocess.run(command, env=environment, capture_output=True, check=False)
        return json.loads(finished.stdout or finished.stderr)

    return call


def _line_by_line(fleet: Fleet, stack: ExitStack, *command: str) -> Callable[..., dict]:
    process = stack.enter_context(fleet.spawn(*command, stdin=subprocess.PIPE))
    stack.callback(process.stdin.close)

    def exchange(*requests: dict) -> dict:
        print(*map(json.dumps, requests), sep="\n", file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    return exchange


def _batch(fleet: Fleet, stack: ExitStack) -> Interface:
    batches = {name: _line_by_line(fleet, stack, "call", "--batch", "--as", name) for name in ("human", CALLER)}
    return lambda caller, action, arguments: batches[caller]({"tool": action.tool, "args": arguments})


def _http(fleet: Fleet, stack: ExitStack) -> Interface:
    connection = stack.enter_context(closing(stack.enter_context(serving(fleet)).connect()))
    headers = {name: {"Authorization": f"Bearer {token_for(fleet, name)}"} for name in ("human", CALLER)}

    def call(caller: str, action: Action, arguments: dict) -> dict | None:
        if action.tool == "token_manage":
            return None
        connection.request("POST", f"/api/tools/{action.tool}", json.dumps(arguments), headers[caller])
        return json.loads(connection.getresponse().read())

    return call


def _mcp(fleet: Fleet, stack: ExitStack) -> Interface:
    exchange = _line_by_line(fleet, stack, "mcp", "--as", CALLER)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}
    exchange({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})
    exchange({"jsonrpc": "2.0", "method": "notifications/initialized"}, {"jsonrpc": "2.0", "id": 1, "method": "ping"})

    def call(caller: str, action: Action, arguments: dict) -> dict | None:
        if caller != CALLER or not action.listed:
            return None
        request = {"method": "tools/call", "params": {"name": action.tool, "arguments": arguments}}
        return json.loads(
            exchange({"jsonrpc": "2.0", "id": time.monotonic_ns()} | request)["result"]["content"][0]["text"]
        )

    return call

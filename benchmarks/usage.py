"""Claims, reports and budgets on a board with a million runs of usage."""

from collections.abc import Iterator
from datetime import timedelta

import sqlalchemy as sa

from benchmarks.boards import SIZES, agent_name
from benchmarks.harness import Bench, Row, median_ms
from taskctl.runs.ledger import sums_of
from taskctl.store.tables.runs import runs
from taskctl.store.tables.usage import usage_days, usage_entries
from taskctl.transfer.batches import Writer, in_batches
from tests.harness import Fleet

_RUNS = {"100": 1000, "fleet": 1_000_000}
_DAYS = 100
_AGENT = "claimer"


def measure(bench: Bench) -> Iterator[Row]:
    for label, fleet in bench.boards(*_RUNS):
        size = label.split()[0]
        _add_runs(fleet, size)
        label = f"{_RUNS[size]:,} runs {label.split()[1]}"
        fleet.call("task_plan", tasks=[{"title": "Claim me", "assign": _AGENT}] * 300)
        without = _pair_ms(fleet)
        yield Row("claim and finish, no budget", label, without, "ms")
        yield Row("budget set, counting all time", label, _timed(fleet, _set_afresh), "ms")
        for scope in ({}, {"agent_id": _AGENT}, {"project": "shop"}, *({"task_id": n} for n in range(1, 51))):
            fleet.call("budget_set", usd=10**8, per="month", **scope)
        yield Row("claim and finish, 53 budgets", label, _pair_ms(fleet), "ms", "with none", without)
        fleet.call("budget_set", usd=0, task_id=1)
        yield Row("claim and finish, another's budget spent", label, _pair_ms(fleet), "ms", "with none", without)
        for work, tool, arguments in _CALLS:
            yield Row(work, label, _timed(fleet, lambda it, t=tool, a=arguments: it.call(t, **a)), "ms")


_CALLS = (
    ("usage record", "usage_record", {"task_id": 2, "input_tokens": 100, "cost_usd": 0.01}),
    *((f"usage report --by {by}", "usage_report", {"group_by": by}) for by in ("agent", "date", "task")),
    ("usage report --by task --from 24h", "usage_report", {"group_by": "task", "date_from": "24h"}),
    ("usage report --from 30d", "usage_report", {"date_from": "30d"}),
    ("budget list", "budget_list", {}),
    ("task get", "task_query", {"action": "get", "id": 2}),
    ("task summary", "task_summary", {}),
    ("report", "report", {}),
    ("task runs --live", "run_query", {"live": True}),
    ("system health", "task_system_health", {}),
    ("scheduler cycle", "scheduler_run_cycle", {}),
)


def _timed(fleet: Fleet, work) -> float:
    return median_ms(lambda: work(fleet), runs=5, warm_ups=1)


def _set_afresh(fleet: Fleet) -> None:
    fleet.call("budget_delete", id=fleet.call("budget_set", usd=10**8)["id"])


def _pair_ms(fleet: Fleet) -> float:
    def pair() -> None:
        task = fleet.call("task_claim", by=_AGENT)
        fleet.status(task["id"], "done", by=_AGENT, run_id=task["run_id"])

    return median_ms(pair, runs=80, warm_ups=10)


def _add_runs(fleet: Fleet, size: str) -> None:
    """Evenly over the board's tasks and agents, and over the last hundred days."""
    count, board = _RUNS[size], SIZES[size]
    used = {"input_tokens": 2400, "cached_tokens": 10_000, "output_tokens": 160, "cost_usd": 0.02, "model": "large"}
    with fleet.board().write() as tx:
        writer = Writer(tx)
        for batch in in_batches(range(count)):
            ended, entries = [], []
            for number in batch:
                at = tx.now - timedelta(days=_DAYS) * (1 - number / count)
                own = used | {"task_id": number % (board.done or board.open) + 1}
                own["agent_id"] = agent_name(number % board.agents)
                run_id = writer.next_id(runs)
                ended.append(own | {"id": run_id, "started_at": at, "ended_at": at, "outcome": "done"})
                entry = {"id": number + 1, "run_id": run_id, "used_at": at, "date": str(at.astimezone(tx.zone).date())}
                entries.append(own | entry | {"project": "", "runs": 1, "runs_without_cost": 0})
            writer.insert(runs, ended)
            writer.insert(usage_entries, entries)
        keys = [usage_entries.c[key.name] for key in usage_days.primary_key]
        sums = sa.select(*keys, *sums_of(usage_entries)).group_by(*keys)
        tx.execute(usage_days.insert().from_select(sums.selected_columns.keys(), sums))
        writer.finish()

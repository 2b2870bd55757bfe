"""The generated boards. The same size always gives the same tasks."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

import sqlalchemy as sa

from taskctl.store.bulk import advance_counter
from taskctl.store.derived import derive_rows
from taskctl.store.tables.agents import agents
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.create import new_row
from taskctl.tasks.fields import NewTask
from taskctl.transfer.batches import Writer
from tests.harness import Fleet


@dataclass(frozen=True)
class Size:
    """Done tasks have the first ids, and open ones the rest. Both are dealt to the agents in turn."""

    open: int
    agents: int
    done: int = 0
    # Of each 100 open tasks, 2 are in progress, 3 blocked, 2 urgent and 5 overdue, all untouched for two hours.
    troubled: bool = False


SIZES = {
    "empty": Size(0, agents=0),
    "100": Size(100, agents=10),
    "10k": Size(10_000, agents=100),
    "fleet": Size(10_000, agents=100, done=90_000, troubled=True),
    "10xfleet": Size(100_000, agents=1000, done=900_000, troubled=True),
}
_BATCH = 10_000
_SEARCH_INDEX = "SELECT indexdef FROM pg_indexes WHERE indexname = 'ix_task_search'"
_VERBS = ("fix", "review", "deploy", "test", "document", "migrate", "profile", "remove", "audit", "retry")
_THINGS = ("login", "billing", "search", "export", "cache", "queue", "schema", "report", "backup", "alert", "token")
_FILLER = ("the", "after", "before", "with", "every", "nightly", "customer", "request", "error", "slow", "release")


def agent_name(number: int) -> str:
    return f"agent{number}"


def texts(count: int) -> Iterator[tuple[str, str]]:
    """Titles and 240-character descriptions. `ticket-0000007` is in the title of task 7 alone."""
    chance = random.Random(0)
    for number in range(1, count + 1):
        title = f"{chance.choice(_VERBS)} {chance.choice(_THINGS)} ticket-{number:07}"
        yield title, " ".join(chance.choices(_VERBS + _THINGS + _FILLER, k=60))[:239] + "."


def fill(fleet: Fleet, size: Size) -> None:
    with fleet.board().write() as tx:
        agent = {"max_concurrent_tasks": 2, "last_seen_at": tx.now, "created_at": tx.now, "updated_at": tx.now}
        tx.insert_many(agents, [agent | {"agent_id": agent_name(number)} for number in range(size.agents)])
        rows = _tasks(tx, size)
        # Building the trigram index afterwards is several times quicker than keeping it up.
        index = tx.value(sa.text(_SEARCH_INDEX)) if fleet.url else None
        if index:
            tx.execute(sa.text("DROP INDEX ix_task_search"))
        while batch := list(itertools.islice(rows, _BATCH)):
            Writer(tx).insert(tasks, batch)
        advance_counter(tx, tasks)
        derive_rows(tx.connection)
        if index:
            tx.execute(sa.text(f"SET LOCAL maintenance_work_mem = '1GB'; {index}"))


def _tasks(tx: Tx, size: Size) -> Iterator[Row]:
    touched = tx.now - timedelta(hours=2 if size.troubled else 0)
    common = new_row(tx, NewTask.parse({"title": "A task", "assigned_to_agent": agent_name(0)}, tx), "human")
    common |= {name: touched for name, value in common.items() if value == tx.now}
    chance = random.Random(0)
    for index, (title, description) in enumerate(texts(size.done + size.open)):
        row = common | {"title": title, "description": description, "uuid": str(UUID(bytes=chance.randbytes(16)))}
        row["id"] = index + 1
        row["assigned_to_agent"] = agent_name(index % size.agents)
        row["priority"] = row["original_priority"] = chance.choice((2, 3, 3, 4))
        place_in_queue = (index - size.done) // size.agents
        if index < size.done:
            row |= {"status": "done", "closed_at": touched}
        elif size.troubled:
            row |= _trouble(place_in_queue, tx)
        yield row


def _trouble(place_in_queue: int, tx: Tx) -> Row:
    if place_in_queue < 2:
        return {"status": "in_progress"}
    if place_in_queue < 5:
        return {"status": "blocked", "status_note": "Waiting for access"}
    if place_in_queue < 7:
        return {"priority": 1, "original_priority": 1}
    return {"deadline": tx.now - timedelta(hours=1)} if place_in_queue < 12 else {}

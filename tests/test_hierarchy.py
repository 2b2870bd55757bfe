"""What parents imply, on random boards that are edited step by step."""

import random
from contextlib import suppress

import pytest

from taskctl.errors import Conflict, NotFound
from taskctl.store.hierarchy import relink
from taskctl.store.tables.tasks import implied_dependencies

SIZE = 7


def implied(fleet, afresh=False):
    with fleet.board().write(dry_run=True) as tx:
        if afresh:
            tx.execute(implied_dependencies.delete())
            relink(tx.connection, range(1, SIZE + 1))
        return sorted(tuple(row.values()) for row in tx.rows(implied_dependencies.select()))


@pytest.mark.parametrize("seed", range(4))
def test_no_arrangement_deadlocks_and_edits_leave_what_a_fresh_start_would(fleet, seed):
    chance = random.Random(seed)
    for number in range(SIZE):
        earlier = [chance.randint(1, number) for _ in range(2)] if number else [None]
        fleet.task(parent_task_id=chance.choice([None, earlier[0]]), depends_on=earlier[1:] * chance.randint(0, 1))
    for _ in range(25):
        task, other = chance.sample(range(1, SIZE + 1), 2)
        with suppress(Conflict, NotFound):
            if (action := chance.choice(["add", "remove", "remove", "parent"])) == "parent":
                fleet.call("task_update", task_id=task, parent_task_id=chance.choice([None, other, other]))
            else:
                fleet.call("task_dependencies", action=action, task_id=task, depends_on_task_id=other)
        assert implied(fleet) == implied(fleet, afresh=True)
    for _ in range(SIZE):
        claimed = fleet.call("task_claim", by="coder")
        fleet.status(claimed["id"], "done", by="coder", run_id=claimed["run_id"])

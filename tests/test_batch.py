"""Calls that share a transaction, on boards busy enough for whole sets of them to share their statements."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from taskctl.errors import TaskctlError
from taskctl.tools.batch import ToolCall, perform_all
from taskctl.tools.session import find_action
from tests.serving import serving, token_for
from tests.test_model import as_json, comparable, dump, unnumbered

AGENTS = [f"agent{number}" for number in range(8)]


def together(fleet, calls):
    with fleet.board().write() as tx:
        batch = [ToolCall(fleet.board(agent), *find_action(tool, given)) for agent, tool, given in calls]
        return list(map(as_json, perform_all(tx, batch)))


def alone(fleet, agent, tool, given):
    try:
        return as_json(fleet.call(tool, by=agent, **given))
    except TaskctlError as error:
        return as_json(error)


def fill(fleet, chance):
    fleet.set(max_runs_per_task=2)
    for agent in AGENTS:
        fleet.agent(agent, capabilities=chance.sample(["a", "b"], chance.randint(0, 2)), max_concurrent_tasks=2)
    for number in range(40):
        fleet.task(
            by=chance.choice(["human", "agent0"]),
            priority=chance.randint(1, 4),
            requires=chance.choice([[], [], ["a"], ["b"]]),
            assigned_to_agent=chance.choice([None, None, *AGENTS[:2]]),
            depends_on=[chance.randint(1, number)] if number and chance.random() < 0.3 else [],
        )


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_gives_what_its_calls_give_in_order(make_fleet, engine, seed):
    chance = random.Random(seed)
    with make_fleet(engine) as batched, make_fleet("sqlite") as in_order:
        fill(batched, random.Random(seed))
        fill(in_order, random.Random(seed))
        for _ in range(6):
            calls = [
                (run["agent_id"], "task_status", {"task_id": run["task_id"], "run_id": run["id"], "note": "So"} | wish)
                for run in in_order.items("run_query", live=True)
                for status in [chance.choice(["done"] * 6 + ["blocked", "cancelled", "todo", "todo"])]
                for wish in [{"status": status, "claim_next": chance.random() < 0.7}]
            ]
            chance.shuffle(calls)
            calls += [(agent, "task_claim", {}) for agent in chance.choices(AGENTS, k=8)]
            expected = [alone(in_order, *call) for call in calls]
            assert unnumbered(together(batched, calls)) == unnumbered(expected)
        assert unnumbered(comparable(dump(batched))) == unnumbered(comparable(dump(in_order)))


def test_more_calls_take_no_more_statements(fleet):
    def statements_for(agents):
        fleet.call("task_plan", tasks=["A task"] * 2 * len(agents))
        held = together(fleet, [(agent, "task_claim", {}) for agent in agents])
        finishes = [{"task_id": it["id"], "run_id": it["run_id"], "status": "done", "claim_next": True} for it in held]
        sent, pool = [], fleet.board().engine.pool
        sa.event.listen(pool, "before_cursor_execute", count := lambda *arguments: sent.append(arguments[2]))
        results = together(fleet, [(agent, "task_status", it) for agent, it in zip(agents, finishes, strict=True)])
        sa.event.remove(pool, "before_cursor_execute", count)
        assert all(result["next"] for result in results)
        return len(sent)

    assert statements_for(AGENTS[2:]) == statements_for(AGENTS[:2]) < 20


def test_through_the_server_each_call_keeps_its_identity_and_its_failure(live_fleet):
    fleet = live_fleet
    fleet.call("permission_manage", action="set", agent_id="reader", groups="read_all")
    tokens = {agent: token_for(fleet, agent) for agent in (*AGENTS, "reader", "revoked")}
    with serving(fleet) as served, ThreadPoolExecutor(16) as pool:
        assert served.call(tokens["revoked"], "task_create", title="revoked")[0] == 200
        fleet.call("token_manage", action="revoke", id=len(tokens))
        asked = [(agent, number % 3) for number in range(6) for agent in tokens]

        def create(agent, prerequisite):
            return served.call(tokens[agent], "task_create", title=agent, depends_on=[prerequisite * 999 or 1])[0]

        statuses = list(pool.map(create, *zip(*asked, strict=True)))
    refused = {"reader": 403, "revoked": 401}
    assert statuses == [refused.get(agent, 404 if missing else 200) for agent, missing in asked]
    stored = fleet.items("task_query", action="list")
    assert len(stored) == 1 + 2 * len(AGENTS)
    assert all(task["title"] == task["created_by_agent"] for task in stored)

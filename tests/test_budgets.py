"""Usage, and the budgets that limit it."""

import random
from datetime import timedelta

import pytest

from taskctl.errors import Conflict, Empty, Forbidden, Invalid
from tests.harness import START


def spend(fleet, task_id, usd=None, tokens=0, **more):
    return fleet.call("usage_record", task_id=task_id, cost_usd=usd, input_tokens=tokens, **more)


def budget(fleet, **limits):
    return fleet.call("budget_set", **limits)


def claim(fleet, agent="coder", **more):
    return fleet.call("task_claim", by=agent, **more)


def ready(fleet):
    return [task["id"] for task in fleet.items("task_query", action="ready")]


def why(fleet, task_id):
    return fleet.json("task", "why", task_id)


def alerts(fleet):
    found = fleet.items("escalation_query", fields=["id", "trigger_condition", "status", "reason"])
    return [(it["status"], it["reason"]) for it in sorted(found, key=lambda it: it["id"]) if it["status"] != "expired"]


def messages(fleet):
    return [message for message in fleet.json("message", "list")["items"] if message["recipient"] == "human"]


def in_project(fleet, name):
    fleet.configure(f'[projects.{name}]\npath = "{fleet.home}"\nworktrees = false\n')
    return fleet.task(project=name)


def test_usage_adds_up_on_the_run_the_task_and_its_parent(fleet):
    parent = fleet.task()
    child = fleet.task(parent_task_id=parent)
    run = claim(fleet)["run_id"]
    for _ in range(3):
        words = ["--input-tokens", "1,000", "--output-tokens", "2k", "--cached-tokens", 7, "--cost-usd", "$0.10"]
        fleet.json("usage", "record", *words, TASKCTL_AGENT="coder", TASKCTL_TASK=str(child), TASKCTL_RUN=str(run))
    expected = {"cost_usd": 0.3, "input_tokens": 3000, "output_tokens": 6000, "cached_tokens": 21}
    [recorded] = fleet.items("run_query", task_id=child)
    totals = (recorded, fleet.get(child), fleet.get(parent)["with_subtasks"], fleet.call("task_summary")["usage"])
    assert all(expected.items() <= shown.items() for shown in (*totals, fleet.json("report")["cost"]))
    assert fleet.get(parent)["cost_usd"] is None


def test_an_agent_records_only_its_own_usage_and_sets_no_budget(sqlite_fleet):
    task = sqlite_fleet.task()
    run = claim(sqlite_fleet)["run_id"]
    for refused in ({}, {"run_id": run}, {"agent_id": "coder"}):
        with pytest.raises(Forbidden):
            spend(sqlite_fleet, task, 5, by="other", **refused)
    for tool in ("budget_set", "budget_delete"):
        with pytest.raises(Forbidden):
            sqlite_fleet.call(tool, by="scheduler")


@pytest.mark.parametrize("typed", ["-1", "1,5", "0,500", "nan", "inf", "ten", "1e99"])
def test_an_amount_that_could_be_misread_is_refused(sqlite_fleet, typed):
    assert sqlite_fleet.cli("budget", "set", f"--usd={typed}").exit_code == 2
    assert sqlite_fleet.items("budget_list") == []


def test_reports_agree_with_what_was_recorded_for_any_period(fleet):
    fleet.call("config_set", key="timezone", value="Asia/Kolkata")
    chance, recorded = random.Random(1), []
    tasks = [fleet.task(), in_project(fleet, "shop")]
    for _ in range(25):
        fleet.advance(minutes=chance.randrange(600))
        one = {"task": chance.choice(tasks), "agent": chance.choice("ab"), "model": chance.choice("xy")}
        spend(fleet, one["task"], 0.25, chance.randrange(1, 99), agent_id=one["agent"], model=one["model"])
        day = (fleet.now + timedelta(hours=5.5)).date().isoformat()
        recorded.append(one | {"at": fleet.now, "date": day, "project": {2: "shop"}.get(one["task"])})
    for by in ("agent", "task", "project", "model", "date") * 2:
        start, end = sorted(chance.sample([one["at"] for one in recorded], 2))
        expected = {}
        for one in (one for one in recorded if start <= one["at"] <= end):
            expected[one[by]] = expected.get(one[by], 0) + 0.25
        report = fleet.json("usage", "report", "--by", by, "--from", start.isoformat(), "--to", end.isoformat())
        assert {row[by]: row["cost_usd"] for row in report["items"]} == expected
        assert report["total_cost_usd"] == sum(expected.values())


def test_a_person_is_told_once_at_80_percent_and_nothing_starts_at_100(fleet):
    first, second = fleet.task(), fleet.task(assigned_to_agent="pushed")
    budget(fleet, usd=1)
    run = claim(fleet)["run_id"]
    for expected in (0, 0, 0, 0, 0, 0, 0, 1, 1):
        assert not spend(fleet, first, 0.1, by="coder")["over_budget"]
        assert len(alerts(fleet)) == expected
    assert spend(fleet, first, 0.1, by="coder")["over_budget"]
    # Nobody can stop an agent that no worker runs, so what it has paid for is kept.
    fleet.status(first, "done", by="coder", run_id=run)
    with pytest.raises(Empty):
        claim(fleet, "pushed")
    with pytest.raises(Conflict, match=r"board's budget, which is spent \(\$1.00 of \$1.00\)"):
        fleet.status(second, "in_progress", by="pushed")
    for _ in range(3):
        fleet.advance(minutes=29)
        fleet.call("agent_heartbeat", by="pushed")
        fleet.call("agent_heartbeat", by="coder")
        fleet.cycle()
    assert (ready(fleet), why(fleet, second)["code"], fleet.inbox("pushed")) == ([], "budget", [])
    [(_, reason)] = alerts(fleet)
    assert "is spent" in reason
    assert len(messages(fleet)) == 1

    budget(fleet, usd=2)
    assert (alerts(fleet), claim(fleet, "pushed")["id"]) == ([], second)


@pytest.mark.parametrize(
    ("per", "turns_at"), [("day", "2027-01-05T05"), ("week", "2027-01-11T05"), ("month", "2027-02-01T05")]
)
def test_work_goes_on_when_the_period_turns_with_no_scheduler(fleet, per, turns_at):
    fleet.call("config_set", key="timezone", value="America/Toronto")
    task = fleet.task()
    spend(fleet, task, tokens=600, output_tokens=400, cached_tokens=10**6)
    assert budget(fleet, tokens="1k", per=per)["spent_tokens"] == 1000
    assert why(fleet, task)["until"] == f"{turns_at}:00:00Z"
    fleet.now = START.fromisoformat(f"{turns_at}:00Z") - timedelta(seconds=1)
    assert ready(fleet) == []
    fleet.advance(seconds=1)
    assert (claim(fleet)["id"], fleet.items("budget_list")[0]["spent_tokens"]) == (task, 0)
    spend(fleet, task, tokens=800)
    [(_, reason)] = alerts(fleet)
    assert "is at 80%" in reason
    assert len(fleet.items("escalation_query")) == 2


def test_the_scheduler_closes_the_alert_of_a_period_that_has_turned(sqlite_fleet):
    budget(sqlite_fleet, usd=1, per="day")
    spend(sqlite_fleet, sqlite_fleet.task(status="done"), 1)
    sqlite_fleet.advance(days=1)
    sqlite_fleet.cycle()
    assert alerts(sqlite_fleet) == []


def test_a_projects_budget_holds_only_its_tasks(fleet):
    inside, outside = in_project(fleet, "shop"), fleet.task()
    budget(fleet, project="shop", usd=1)
    spend(fleet, outside, 5)
    assert ready(fleet) == [inside, outside]
    spend(fleet, inside, 1)
    assert ready(fleet) == [outside]
    fleet.json("budget", "delete", "--project", "shop")
    assert (ready(fleet), alerts(fleet)) == ([inside, outside], [])


def test_an_agents_budget_binds_every_way_of_starting_and_leaves_the_work_to_others(fleet):
    old, own, free = fleet.task(status="done"), fleet.task(assigned_to_agent="coder"), fleet.task()
    fleet.agent("coder")
    budget(fleet, agent_id="coder", usd=1)
    spend(fleet, old, 1, agent_id="coder")
    with pytest.raises(Empty, match="budget of agent coder"):
        claim(fleet)
    with pytest.raises(Conflict, match="budget"):
        fleet.status(own, "in_progress", by="coder")
    with pytest.raises(Conflict, match="budget"):
        fleet.task(by="coder", status="in_progress")
    fleet.cycle()
    assert (fleet.inbox("coder"), why(fleet, own)["code"], why(fleet, free)["code"]) == ([], "budget", "budget")
    assert claim(fleet, "other")["id"] == free


def test_a_tasks_budget_covers_the_subtasks_it_has_and_gains(fleet):
    root, other = fleet.task(), fleet.task()
    child = fleet.task(parent_task_id=root, by="coder")
    spend(fleet, child, 0.5)
    assert budget(fleet, task_id=root, usd=1)["spent_usd"] == 0.5
    grandchild = fleet.task(parent_task_id=child, by="coder")
    spend(fleet, grandchild, 0.5)
    assert ready(fleet) == [other]
    with pytest.raises(Forbidden, match="out from under the budget of task 1"):
        fleet.call("task_update", task_id=grandchild, parent_task_id=None, by="coder")
    fleet.call("task_update", task_id=other, parent_task_id=root)
    fleet.call("task_update", task_id=grandchild, parent_task_id=None)
    assert ready(fleet) == [grandchild]


@pytest.mark.parametrize("subtasks", [0, 1])
def test_a_closed_tasks_budget_alerts_only_if_it_holds_something(sqlite_fleet, subtasks):
    root = sqlite_fleet.task(status="cancelled")
    for _ in range(subtasks):
        sqlite_fleet.task(parent_task_id=root)
    budget(sqlite_fleet, task_id=root, usd=1)
    spend(sqlite_fleet, root, 1)
    assert len(alerts(sqlite_fleet)) == subtasks


def test_a_subscriptions_cost_of_zero_is_unknown_and_a_dollar_budget_says_so(fleet):
    task = fleet.task()
    budget(fleet, usd=5)
    claim(fleet)
    for _ in range(2):
        [warning] = spend(fleet, task, 0, 10**6, by="coder")["warnings"]
    assert "no cost is known for 1 run of coder" in warning
    [state] = fleet.items("budget_list")
    assert (state["spent_usd"], state["percent"], state["state"]) == (None, None, "no_cost")
    assert (fleet.get(task)["cost_usd"], len(alerts(fleet))) == (None, 1)
    assert budget(fleet, tokens="2m")["state"] == "spent"


def test_an_agent_that_reports_nothing_is_not_taken_to_be_free(sqlite_fleet):
    budget(sqlite_fleet, usd=5)
    task = sqlite_fleet.task()
    sqlite_fleet.status(task, "done", by="coder", run_id=claim(sqlite_fleet)["run_id"])
    assert "of coder" in sqlite_fleet.call("budget_list")["warnings"][0]
    for _ in range(2):
        sqlite_fleet.cycle()
    assert len(messages(sqlite_fleet)) == 1


def test_budgets_of_one_scope_are_told_apart_by_their_period(sqlite_fleet):
    daily = budget(sqlite_fleet, usd=5, tokens=100, per="day")
    assert "still applies" in budget(sqlite_fleet, usd=50)["warnings"][0]
    assert budget(sqlite_fleet, usd=6, per="day", if_version=daily["version"])["tokens"] == 100
    with pytest.raises(Conflict):
        budget(sqlite_fleet, usd=7, per="day", if_version=daily["version"])
    for refused in ({"per": "week"}, {"usd": 1, "agent_id": "coder", "project": "shop"}):
        with pytest.raises(Invalid):
            budget(sqlite_fleet, **refused)
    with pytest.raises(Invalid, match="several"):
        sqlite_fleet.call("budget_delete")
    sqlite_fleet.json("budget", "delete", daily["id"])
    assert [state["usd"] for state in sqlite_fleet.items("budget_list")] == [50]


def test_a_spent_budget_survives_export_and_restore(sqlite_fleet, make_fleet):
    root = sqlite_fleet.task()
    budget(sqlite_fleet, task_id=root, usd=1)
    spend(sqlite_fleet, sqlite_fleet.task(parent_task_id=root), 1)
    with make_fleet("postgresql") as restored:
        restored.json("import", "board", "-", input=sqlite_fleet.cli("export").stdout_bytes)
        assert (ready(restored), restored.call("usage_report")["total_cost_usd"]) == ([], 1)


def test_past_the_limit_agents_descendants_wait_in_triage_with_one_alert(fleet):
    fleet.set(max_spawned_tasks=3)
    root = fleet.task(assigned_to_agent="coder")
    by_a_person = fleet.task(parent_task_id=root)
    child = fleet.task(parent_task_id=root, by="coder")
    planned = [{"title": name, "parent_task_id": child, "priority": 1 + 2 * (name != "c")} for name in "abc"]
    third = fleet.call("task_plan", tasks=planned, by="coder")["items"][2]["id"]
    begun = fleet.call("task_create", title="d", parent_task_id=child, status="in_progress", by="coder")
    handed = fleet.call("handoff", action="create", title="e", parent_task_id=child, to_agent="other", by="coder")
    moved = fleet.task(by="coder")
    fleet.call("task_update", task_id=moved, parent_task_id=child, by="coder")
    assert (begun["status"], begun["triage"], "triage" in begun["warnings"][0]) == ("todo", True, True)
    assert [why(fleet, task)["code"] for task in (third, begun["id"], handed["task_id"], moved)] == ["triage"] * 4
    assert ready(fleet) == [by_a_person, child + 1, child + 2]
    fleet.cycle()
    assert len(alerts(fleet)) == len(messages(fleet)) == 1

    ways_out = (
        {"tool": "task_update", "triage": False},
        {"tool": "task_update", "parent_task_id": None},
        {"tool": "task_assign", "assigned_to_agent": "coder"},
    )
    for way in ways_out:
        with pytest.raises(Forbidden, match="only the operator"):
            fleet.call(way.pop("tool"), task_id=third, by="coder", **way)
    fleet.call("task_update", task_id=third, triage=False)
    assert third in ready(fleet)

"""Review, by a person or an agent, with a repository or without."""

import pytest

from taskctl.errors import Conflict, Empty, Forbidden, Invalid
from tests.shop import Shop, write


def in_review(fleet, reviewer="critic", task_id=None, by="coder", **fields):
    task_id = task_id or fleet.task(reviewer=reviewer, **fields)
    fleet.status(task_id, "in_progress", by=by)
    assert fleet.status(task_id, "done", by=by, note="My summary")["status"] == "review"
    return task_id


def pending(fleet):
    return fleet.items("escalation_query", status="pending")


def test_review_frees_the_authors_slot_and_approval_finishes_a_task_with_no_repository(fleet):
    fleet.agent("coder", max_concurrent_tasks=1)
    task_id = in_review(fleet, "human")
    dependent, other = fleet.task(depends_on=[task_id]), fleet.task()
    assert fleet.call("task_claim", by="coder")["id"] == other
    assert fleet.status(task_id, "done", by="coder", note="My summary")["status"] == "review"
    assert fleet.items("task_query", action="ready") == []
    for _ in range(2):
        task = fleet.call("task_approve", task_id=task_id)
        assert (task["status"], task["status_note"]) == ("done", "My summary")
    assert [it["id"] for it in fleet.items("task_query", action="ready")] == [dependent] and pending(fleet) == []


def test_a_person_is_asked_once_with_the_summary_size_check_and_cost(fleet):
    shop = Shop(fleet, reviewer="human")
    task_id, _ = shop.start({"cart": "1\n2\n", "prices": "tea 2\n"})
    fleet.call("usage_record", task_id=task_id, input_tokens=5, output_tokens=5, cost_usd=1.25, by="coder")
    fleet.status(task_id, "done", by="coder", note="Added a cart")
    # A review is not a blocked task, however long it takes.
    for _ in range(3):
        fleet.call("agent_heartbeat", by="coder")
        fleet.cycle()
        fleet.advance(hours=9)
    [alert] = fleet.items("escalation_query")
    for fact in ("Added a cart", "2 files changed, +3 -1", "The check tests passed", "$1.25", "task approve 1"):
        assert fact in alert["reason"]
    assert shop.land().landed == [] and "review by" in str(fleet.call("task_query", action="why", id=task_id))
    assert fleet.call("task_approve", task_id=task_id)["status"] == "review" and pending(fleet) == []
    assert shop.land().landed == [task_id]


def test_nobody_approves_their_own_work_or_gets_round_the_reviewer(fleet):
    fleet.call("permission_manage", action="set", agent_id="coder", groups="full")
    task_id = fleet.task(reviewer="critic", by="coder")
    fleet.status(task_id, "in_progress", by="coder")
    for reviewer in (None, "friend"):
        with pytest.raises(Forbidden, match="reviewer"):
            fleet.call("task_update", task_id=task_id, reviewer=reviewer, by="coder")
    in_review(fleet, task_id=task_id)
    with pytest.raises(Forbidden, match="their own work"):
        fleet.call("task_approve", task_id=task_id, by="coder")
    with pytest.raises(Forbidden, match="Only critic"):
        fleet.call("task_approve", task_id=task_id, by="friend")
    with pytest.raises(Forbidden, match="no worker"):
        fleet.call("landing", action="return", review_id=1, reason="Not mine to say", by="friend")
    fleet.call("landing", action="begin", review_ids=[1], clone="mine", by="coder")
    fleet.call("landing", action="finish", landed=[{"review_id": 1}], branch="any", by="coder")
    assert fleet.status(task_id, "done", by="coder")["status"] == "review"
    for status in ("done", "review"):
        with pytest.raises(Invalid):
            fleet.task(reviewer="critic", status=status, by="coder")

    own = in_review(fleet, "critic", by="critic")
    assert fleet.get(own)["review"]["reviewer"] == "human" and len(pending(fleet)) == 1


def test_an_approval_holds_for_that_commit_alone(shop):
    fleet = shop.fleet
    task_id, folder = shop.start({"cart": "Seen\n"}, reviewer="human")
    fleet.status(task_id, "done", by="coder")
    write(folder, {"cart": "Slipped in\n"})
    seen = fleet.call("task_diff", task_id=task_id)
    assert "+Seen" in seen["diff"]
    fleet.call("task_approve", task_id=task_id, commit=seen["commit"])
    assert shop.land().landed == [] and len(shop.alerts("review")) == 1
    with pytest.raises(Conflict, match="no longer commit"):
        fleet.call("task_approve", task_id=task_id, commit=seen["commit"])
    assert "+Slipped in" in fleet.call("task_diff", task_id=task_id)["diff"]
    fleet.call("task_approve", task_id=task_id)
    assert shop.land().landed == [task_id]


def test_a_reviewer_that_is_named_while_work_waits_to_land_is_still_asked(shop):
    task_id = shop.finish({"cart": "1"})
    shop.fleet.call("task_update", task_id=task_id, reviewer="human")
    assert shop.land().landed == [] and len(shop.alerts("review")) == 1


def test_rejecting_or_reopening_returns_it_to_its_author_with_the_reason(fleet):
    task_id = in_review(fleet, "human")
    for tool, arguments in (
        ("task_reject", {"reason": "No tests"}),
        ("task_status", {"status": "todo", "note": "Slow"}),
    ):
        task = fleet.call(tool, task_id=task_id, **arguments)
        reason = arguments.get("reason") or arguments["note"]
        assert (task["status"], task["assigned_to_agent"]) == ("todo", "coder") and reason in task["status_note"]
        assert pending(fleet) == [] and fleet.get(task_id)["review"]["reason"] == reason
        in_review(fleet, task_id=task_id)
        assert len(pending(fleet)) == 1
    fleet.status(task_id, "cancelled")
    assert fleet.get(task_id)["review"]["status"] == "withdrawn" and pending(fleet) == []
    with pytest.raises(Conflict, match="not in review"):
        fleet.call("task_approve", task_id=task_id)


def test_after_three_rounds_a_person_is_asked(fleet):
    task_id, statuses = fleet.task(reviewer="critic"), []
    for _ in range(3):
        in_review(fleet, task_id=task_id)
        assert pending(fleet) == []
        statuses.append(fleet.call("task_reject", task_id=task_id, reason="Still wrong", by="critic")["status"])
    [question] = pending(fleet)
    assert statuses == ["todo", "todo", "blocked"] and "Still wrong" in question["reason"]
    fleet.call("escalation_respond", escalation_id=question["id"], response="resolve", message="Do as critic says")
    in_review(fleet, task_id=task_id)
    assert fleet.call("task_reject", task_id=task_id, reason="Nearly", by="critic")["status"] == "todo"


def test_a_reviewer_claims_reviews_first_in_a_slot_and_never_the_work_that_it_would_review(fleet):
    fleet.agent("critic", max_concurrent_tasks=1)
    first, second = in_review(fleet), in_review(fleet)
    unreviewed, _ = fleet.task(priority=2), fleet.task(reviewer="critic", priority=1)
    claim = fleet.call("task_claim", by="critic", lease_minutes=5)
    assert (claim["id"], claim["status"], claim["role"]) == (first, "review", "review")
    assert set(claim["commands"]) >= {"approve", "reject"} and claim["review"]["summary"] == "My summary"
    with pytest.raises(Empty, match="no free slot"):
        fleet.call("task_claim", by="critic")
    fleet.advance(minutes=6)
    assert fleet.call("task_claim", by="critic")["id"] == first
    fleet.call("task_approve", task_id=first, by="critic")
    outcomes = [(run["role"], run["outcome"]) for run in fleet.items("run_query", task_id=first)]
    assert outcomes == [("work", "review"), ("review", "lapsed"), ("review", "approved")]
    assert fleet.call("task_claim", task_id=second, by="critic")["role"] == "review"
    fleet.call("task_reject", task_id=second, reason="No", by="critic")
    assert fleet.call("task_claim", by="critic")["id"] == unreviewed


def test_reviews_have_their_own_cap_on_runs(fleet):
    fleet.set(max_runs_per_task=2)
    task_id = in_review(fleet)
    for _ in range(2):
        assert pending(fleet) == []
        fleet.call("task_claim", by="critic", lease_minutes=5)
        fleet.advance(minutes=6)
    assert "no verdict in 2 runs" in pending(fleet)[0]["reason"]
    fleet.call("task_reject", task_id=task_id, reason="Again")
    assert fleet.call("task_claim", by="coder")["id"] == task_id


def test_a_reviewer_is_woken_once_and_a_person_hears_if_it_never_comes(fleet):
    fleet.agent("critic")
    task_id = in_review(fleet)
    fleet.cycle()
    fleet.cycle()
    [wake] = fleet.inbox("critic")
    assert f"REVIEW #{task_id}" in wake["text"] and f"task approve {task_id}" in wake["text"]
    absent = in_review(fleet, "nobody")
    for _ in range(6):
        fleet.advance(hours=3)
        fleet.cycle()
    told = " ".join(f"#{alert['task_id']} {alert['reason']}" for alert in pending(fleet))
    assert f"#{task_id}" in told and f"#{absent}" in told


def test_a_reviewer_finds_its_reviews_in_its_briefing_and_the_relay_may_answer_for_a_person(fleet):
    in_review(fleet, title="A draft")
    assert "Waiting for your review:\n  - [normal] #1 A draft" in fleet.call("prime", by="critic")["text"]
    with pytest.raises(Forbidden):
        fleet.call("task_approve", task_id=1, by="scheduler")
    assert fleet.call("task_approve", task_id=in_review(fleet, "human"), by="scheduler")["status"] == "done"


def test_a_task_in_review_outlasts_its_author(fleet):
    fleet.agent("coder")
    task_id = in_review(fleet)
    fleet.call("agent_deregister", agent_id="coder")
    assert fleet.call("task_reject", task_id=task_id, reason="Again", by="critic")["assigned_to_agent"] is None


def test_the_operator_may_change_the_reviewer_or_finish_without_one(fleet):
    task_id = in_review(fleet)
    fleet.call("task_update", task_id=task_id, reviewer="human")
    assert len(pending(fleet)) == 1
    assert fleet.call("task_update", task_id=task_id, reviewer=None)["status"] == "done"
    assert fleet.status(in_review(fleet), "done")["status"] == "done"
    assert fleet.status(fleet.task(reviewer="critic"), "done")["status"] == "done"


def test_an_agent_cannot_choose_a_projects_reviewer_by_naming_the_project_afterwards(fleet):
    fleet.configure('[projects.shop]\npath = "shop"\nreviewer = "critic"\n')
    chosen, plain = fleet.task(reviewer="friend", by="coder"), fleet.task(by="coder")
    for task_id, more in ((chosen, {}), (plain, {"reviewer": "friend"})):
        with pytest.raises(Forbidden, match="has the reviewer critic"):
            fleet.call("task_update", task_id=task_id, project="shop", by="coder", **more)
    assert fleet.call("task_update", task_id=plain, project="shop", by="coder")["project"] == "shop"
    assert fleet.call("task_update", task_id=chosen, project="shop")["reviewer"] == "friend"


def test_a_review_goes_on_when_the_author_is_deregistered(fleet):
    fleet.agent("coder")
    task_id = in_review(fleet)
    fleet.call("task_claim", by="critic")
    fleet.call("agent_deregister", agent_id="coder")
    assert fleet.call("task_approve", task_id=task_id, by="critic")["status"] == "done"
    assert {run["agent_id"]: run["outcome"] for run in fleet.items("run_query")}["critic"] == "approved"

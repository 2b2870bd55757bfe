import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from taskctl.errors import Empty


def test_a_follower_misses_nothing_while_many_write(fleet):
    follower = fleet.spawn("events", "--follow")
    try:
        first = fleet.task()
        seen = [json.loads(follower.stdout.readline())]
        with ThreadPoolExecutor(8) as pool:
            ids = list(pool.map(fleet.task, ["x"] * 200))
        seen += [json.loads(follower.stdout.readline()) for _ in ids]
    finally:
        follower.terminate()
        follower.communicate()
    assert [event["task_id"] for event in seen] == [first, *sorted(ids)]
    resumed = fleet.cli("events", "--since", seen[-3]["id"]).stdout.splitlines()
    assert list(map(json.loads, resumed)) == seen[-2:]


def test_events_are_filtered_by_permission(fleet):
    fleet.task()
    fleet.call("escalation_trigger", task_id=1, reason="Help")
    fleet.call("permission_manage", action="set", agent_id="a", groups="escalation_read")
    batch = fleet.call("event_query", since=0, by="a")
    assert ([event["kind"] for event in batch["items"]], batch["cursor"]) == (
        ["escalation.raised"],
        fleet.board().last_event_id(),
    )


def test_waiting_for_tasks(fleet):
    ids = [fleet.task(status="done"), fleet.task()]
    with pytest.raises(Empty, match="still open: 2"):
        fleet.call("task_wait", task_ids=ids, timeout_seconds=0.05)
    waiter = fleet.spawn("task", "wait", *ids)
    fleet.status(ids[1], "cancelled")
    assert [task["status"] for task in json.loads(waiter.communicate()[0])["items"]] == ["done", "cancelled"]


def test_statistics_measure_from_creation_to_done(fleet):
    old = fleet.task()
    fleet.advance(days=8)
    quick, dropped, _, _ = (fleet.task() for _ in range(4))
    fleet.advance(minutes=30)
    for task, status in ((old, "done"), (quick, "done"), (dropped, "cancelled")):
        fleet.status(task, status)
    fleet.advance(hours=1)
    fleet.call("task_comment", task_id=quick, content="Later")
    stats = fleet.call("task_system_stats")
    assert [stats[key] for key in ("created", "completed", "cancelled", "completion_rate")] == [4, 2, 1, 0.25]
    assert (stats["avg_resolution_minutes"], stats["by_day"][-1]["completed"]) == ((8 * 1440 + 30 + 30) / 2, 2)

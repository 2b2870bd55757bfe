"""What a cycle does about the write lock, and about its own failures."""

from concurrent.futures import ThreadPoolExecutor

from taskctl.delivery.sender import deliver_all
from taskctl.scheduler.cycle import decide


def test_a_loops_quiet_cycle_needs_no_lock(fleet):
    fleet.agent("coder")
    fleet.status(fleet.task(), "in_progress", by="coder")
    fleet.task(assigned_to_agent="coder")
    fleet.cycle()
    fleet.cycle()
    with ThreadPoolExecutor() as pool:
        with fleet.board().write():
            assert pool.submit(decide, fleet.board(), in_loop=True).result(timeout=20)["errors"] == []
            assert pool.submit(deliver_all, fleet.board()).result(timeout=20)["sent"] == 0
        fleet.status(1, "done", by="coder")
        assert decide(fleet.board(), in_loop=True)["dispatch"]["agents"] == [{"agent_id": "coder", "start": [2]}]


def test_a_step_that_keeps_failing_is_told_once_and_its_alert_closes(fleet, monkeypatch):
    def statuses():
        return [alert["status"] for alert in fleet.items("escalation_query")]

    with monkeypatch.context() as broken:
        broken.setattr("taskctl.scheduler.cycle.dispatch", lambda *_: 1 / 0)
        for expected in ([], ["pending"], ["pending"]):
            decide(fleet.board())
            assert statuses() == expected
    decide(fleet.board())
    assert statuses() == ["expired"]

"""No stall is silent, and each root cause is one message."""

import pytest

from taskctl.errors import Conflict
from taskctl.scheduler import watchdog
from taskctl.scheduler.cycle import decide
from tests.harness import eventually
from tests.phone import Phone
from tests.test_alerts import looping

WORKER = {"by": "coder", "worker_id": "w"}


def told(phone, *steps):
    """Runs a cycle after each of those numbers of minutes. Gives each message with the minute when it came."""
    minute, texts = 0, []
    for step in steps:
        minute += step
        texts += [(minute, text) for text in phone.cycle(minutes=step)]
    return texts


def alerts(fleet, status="pending"):
    return fleet.items("escalation_query", status=status)


def work_once(fleet, dies=False, **more):
    fleet.call("worker", action="start", **WORKER)
    task = fleet.call("worker", action="claim", slot=0, lease_minutes=5, time_limit_minutes=60, **WORKER)["task"]
    if not dies:
        ending = {"how": "exited", "exit_code": int(bool(more)), "done_on_exit": True} | more
        fleet.call("worker", action="finish", by="coder", run_id=task["run_id"], **ending)


def dead_worker(fleet):
    """It dies in the middle of an urgent task, with others assigned, unassigned and behind those."""
    fleet.task(priority=1)
    fleet.task(depends_on=[fleet.task(), fleet.task(assigned_to_agent="coder")])
    fleet.task(assigned_to_agent="coder")
    work_once(fleet, dies=True)


def timed_out_once(fleet):
    fleet.agent("pushed")
    fleet.status(task := fleet.task(assigned_to_agent="pushed"), "in_progress", by="pushed")
    fleet.advance(minutes=30)
    assert fleet.cycle()["agents"]["timed_out"] == ["pushed"]
    fleet.status(task, "cancelled")
    fleet.advance(minutes=10)
    fleet.task(assigned_to_agent="pushed")
    fleet.task()


def failing_wake_job(fleet):
    fleet.agent("pushed", transport="broken")
    fleet.call("task_system_cron_manage", action="create", name="Look", agentId="pushed", schedule="1h", message="Look")
    fleet.advance(hours=1)


def failing_wakes(fleet):
    fleet.agent("pushed", transport="broken", max_concurrent_tasks=2)
    for _ in range(3):
        fleet.task(assigned_to_agent="pushed")


def ignoring(fleet):
    fleet.agent("pushed")
    for _ in range(3):
        fleet.task(assigned_to_agent="pushed")


def never_there(fleet):
    fleet.agent("clerk", transport="none", working_hours_start="12:20", working_hours_end="17:00")
    fleet.task(assigned_to_agent="clerk")


def logged_out(fleet):
    """Its drain then ends, which is no second cause."""
    fleet.task(), fleet.task()
    work_once(fleet, trouble={"kind": "login", "words": "Please log in"})


def over_budget(fleet):
    fleet.call("budget_set", usd=1)
    fleet.task(depends_on=[fleet.task()])
    fleet.call("usage_record", task_id=1, input_tokens=1, output_tokens=1, cost_usd=2)


def spawning(fleet):
    fleet.set(max_spawned_tasks=1)
    root = fleet.task(assigned_to_agent="coder")
    made = [fleet.task(parent_task_id=root, priority=priority, by="coder") for priority in (3, 3, 1)]
    fleet.status(made[0], "done")


def paused(fleet):
    fleet.agent("pushed")
    fleet.task(depends_on=[fleet.task()])
    fleet.call("board_pause")


def off_duty(fleet):
    fleet.call("agent_status_update", status="off_duty", by="pushed")
    fleet.task(), fleet.task(assigned_to_agent="pushed")


def days_off(fleet):
    fleet.agent("pushed", working_days="fri")
    fleet.task()


def handed_over(fleet):
    fleet.call("task_assign", task_id=fleet.task(priority=1, by="coder"), assigned_to_agent="human", by="coder")


# What happens, the minute when the person is told, and words of the message.
STALLS = {
    "dead worker": (dead_worker, 30, "coder's worker has been gone since Mon 12:00; 5 tasks wait"),
    "timed out once": (timed_out_once, 30, "pushed timed out, and has not been heard from since Mon 12:00; 2 tasks"),
    "failing wake job": (failing_wake_job, 20, "pushed cannot be woken"),
    "failing wakes": (failing_wakes, 30, "pushed cannot be woken: its wake command keeps failing; 3 tasks wait"),
    "ignored offers": (ignoring, 120, "never started"),
    "never on its shift": (never_there, 60, "clerk has never been heard from"),
    "assigned to human": (handed_over, 0, "coder assigned a task to you"),
    "urgent in triage": (lambda fleet: fleet.task(triage=True, priority=1), 0, "An urgent task is waiting for triage"),
    "triage": (lambda fleet: [fleet.task(triage=True) for _ in range(2)], 720, "2 tasks are waiting for triage"),
    "paused": (paused, 720, "The board is paused; 2 tasks wait"),
    "off duty": (off_duty, 720, "pushed has the status off_duty; 2 tasks wait"),
    "days off": (days_off, 720, "outside its working hours until Fri 00:00"),
    "own task": (lambda fleet: fleet.task(assigned_to_agent="human"), 720, "1 task is assigned to you"),
}


@pytest.mark.parametrize("name", STALLS)
def test_each_stall_is_exactly_one_message_and_health_and_doctor_agree(fleet, name):
    begin, minute, words = STALLS[name]
    has_default = begin is not dead_worker
    fleet.configure(
        '[transports.broken]\ncommand = ["false"]\n' + '[transports.default]\ncommand = ["true"]' * has_default
    )
    phone = Phone(fleet)
    begin(fleet)
    phone.new()
    [(at, text)] = told(phone, 0, 10, 10, 9, 1, 30, 60, 599, 1, 600)
    assert (at, words in text) == (minute, True), text
    [alert], [stall] = alerts(fleet), fleet.call("task_system_health")["stalls"]
    assert (stall["escalation_id"], alert["reason"]) == (alert["id"], f"{stall['finding']} {stall['remedy']}")
    assert stall["finding"] in fleet.cli("doctor").stdout


@pytest.mark.parametrize("begin", [logged_out, over_budget, spawning])
def test_a_cause_with_an_alert_of_its_own_is_not_told_again(sqlite_fleet, begin):
    fleet, phone = sqlite_fleet, Phone(sqlite_fleet)
    begin(fleet)
    assert [at for at, _ in told(phone, 0, 10, 30, 720)] == [0]
    [alert], [stall] = alerts(fleet), fleet.call("task_system_health")["stalls"]
    assert (stall["escalation_id"], stall["task_count"] > 1) == (alert["id"], True)


def test_a_program_that_exits_75_for_three_days_is_exactly_one_message_and_the_daily_reminder(sqlite_fleet):
    fleet, phone, texts, minute = sqlite_fleet, Phone(sqlite_fleet), [], 0
    fleet.task(priority=1), fleet.task(assigned_to_agent="coder")
    # No pause is longer than an hour, so each of the later steps has a run.
    for step in [10, 10, 60, 60, 100, *[240] * 17]:
        work_once(fleet, exit_code=75)
        texts += [(minute + at, text) for at, text in told(phone, 0, step)]
        minute += step
    [(at, text)] = [(at, text) for at, text in texts if "still unanswered" not in text]
    assert (at <= 30, "its tasks wait" in text, len(texts), minute) == (True, True, 3, 3 * 24 * 60)
    assert [alert["trigger_condition"] for alert in alerts(fleet)] == ["agent_trouble"]
    work_once(fleet)
    assert (told(phone, 0), alerts(fleet)) == ([], [])


def test_later_tasks_join_the_alert_and_it_closes_with_its_cause(fleet):
    phone = Phone(fleet)
    fleet.task()
    work_once(fleet)
    first = fleet.task()
    assert [at for at, _ in told(phone, 30)] == [30]
    later = [fleet.task(assigned_to_agent="coder"), fleet.task()]
    fleet.status(first, "cancelled")
    assert (told(phone, 0, 60), "2 tasks wait: #3, #4" in alerts(fleet)[0]["reason"]) == ([], True)
    with pytest.raises(Conflict, match="not about one task"):
        fleet.call("escalation_respond", escalation_id=1, response="take_over")
    for _ in later:
        work_once(fleet)
    assert (told(phone, 0), alerts(fleet), fleet.call("task_system_health")["stalls"]) == ([], [], [])
    fleet.task()
    assert [at for at, _ in told(phone, 29, 1)] == [30]


def test_an_agent_in_maintenance_with_an_hourly_template_is_one_message_and_the_daily_reminder(sqlite_fleet):
    fleet, phone = sqlite_fleet, Phone(sqlite_fleet)
    fleet.call("agent_status_update", status="maintenance", by="ops")
    template = {"name": "Check", "schedule_expr": "0 * * * *", "task_title_template": "Check at {{timestamp}}"}
    fleet.call("task_template_manage", action="create", assigned_to_agent="ops", **template)
    texts = told(phone, *[60] * 72)
    assert [(at // 60, "still unanswered" in text) for at, text in texts] == [(13, False), (37, True), (61, True)]


def test_a_timed_out_agent_is_woken_again_at_growing_gaps_until_it_answers(fleet):
    agent = Phone(fleet, name="default")
    timed_out_once(fleet)
    agent.new()
    wakes = told(agent, 0, *[15] * 8)
    assert ([at for at, _ in wakes], "task mine --as pushed" in wakes[0][1]) == ([0, 15, 30, 60, 120], True)
    fleet.json("task", "mine", "--as", "pushed")
    assert ("START #2" in agent.cycle()[0], alerts(fleet)) == (True, [])


def test_a_silent_agents_alert_also_covers_its_queue_after_its_lease_lapses(fleet):
    phone = Phone(fleet)
    fleet.agent("a")
    fleet.task(), fleet.task(assigned_to_agent="a")
    fleet.call("task_claim", by="a", lease_minutes=45)
    assert [at for at, _ in told(phone, 30, 15, 30, 720)] == [30]
    assert [alert["trigger_condition"] for alert in alerts(fleet)] == ["agent_timeout"]


def test_an_agent_that_has_asked_is_not_silent_until_a_full_timeout_after_the_answer(fleet):
    phone = Phone(fleet)
    fleet.agent("a")
    fleet.status(task := fleet.task(assigned_to_agent="a"), "in_progress", by="a")
    fleet.task(assigned_to_agent="a")
    fleet.call("escalation_trigger", task_id=task, reason="May I?", by="a")
    assert [at for at, _ in told(phone, 0, 60, 720)] == [0]
    fleet.call("escalation_respond", escalation_id=1, response="resolve", message="Yes")
    assert [(at, "silent" in text) for at, text in told(phone, 29, 1, 60)] == [(30, True)]


def test_an_agents_answer_that_fixes_nothing_does_not_keep_the_person_in_the_dark(fleet):
    phone = Phone(fleet)
    fleet.call("escalation_rules_manage", action="update", id=3, to_agent="lead")
    fleet.task(status="blocked")
    assert told(phone, 30) == []
    fleet.call("escalation_respond", escalation_id=1, response="acknowledge", by="lead")
    assert [(at, "although lead answered" in text) for at, text in told(phone, 719, 1, 60)] == [(720, True)]


def test_work_that_something_will_move_is_no_stall(fleet):
    fleet.configure('[transports.woken]\ncommand = ["true"]')
    phone = Phone(fleet)
    fleet.agent("nightly", transport="woken", working_hours_start="9:00", working_hours_end="11:00")
    fleet.task(depends_on=[fleet.task(not_before="+2d"), fleet.task(assigned_to_agent="nightly")])
    fleet.agent("looping", capabilities="sql")
    for _ in range(8):
        fleet.task(requires="sql")
    for _ in range(7):
        # Between its tasks it is idle, and it is never seen running.
        claimed = fleet.call("task_claim", by="looping")
        fleet.status(claimed["id"], "done", by="looping", run_id=claimed["run_id"])
        assert told(phone, 25) == []
    fleet.status(11, "cancelled")
    assert (told(phone, 720), fleet.call("task_system_health")["stalls"]) == ([], [])


@pytest.mark.parametrize(("is_worker", "minute"), [(True, 30), (False, 720)])
def test_an_agent_that_keeps_calling_and_takes_nothing_is_told_of(sqlite_fleet, is_worker, minute):
    fleet, phone, heard = sqlite_fleet, Phone(sqlite_fleet), []
    fleet.agent("coder")
    fleet.task()
    for step in range(0, 2 * minute, 15):
        fleet.call("worker", action="start", **WORKER) if is_worker else fleet.call("agent_heartbeat", by="coder")
        heard += [step] * len(phone.cycle())
        fleet.advance(minutes=15)
    assert heard == [minute]


def test_an_agent_that_comes_and_goes_by_itself_is_not_told_of_every_time(sqlite_fleet):
    fleet, phone, heard = sqlite_fleet, Phone(sqlite_fleet), []
    fleet.agent("hourly")
    for _ in range(5):
        fleet.task(), fleet.task()
        claimed = fleet.call("task_claim", by="hourly")
        phone.cycle()
        fleet.status(claimed["id"], "done", by="hourly", run_id=claimed["run_id"])
        heard.append(len(told(phone, 60)))
    assert heard == [1, 1, 0, 0, 0]


def test_retrying_an_agent_that_cannot_be_woken_tells_again_only_if_it_fails_again(sqlite_fleet):
    fleet, phone, agent = sqlite_fleet, Phone(sqlite_fleet), Phone(sqlite_fleet, name="broken", broken=True)
    failing_wake_job(fleet)
    for number, agent.broken in ((1, True), (2, False)):
        was_broken, agent.broken = agent.broken, True
        assert len(told(phone, 0, 10, 10)) == 1
        agent.broken = was_broken
        fleet.call("escalation_respond", escalation_id=number, response="resolve")
    assert (len(agent.cycle()), told(phone, 10, 10)) == (1, [])


def test_the_report_names_a_stall_that_holds_no_task_even_with_its_alert_turned_off(sqlite_fleet):
    fleet, phone = sqlite_fleet, Phone(sqlite_fleet)
    Phone(fleet, name="broken", broken=True)
    [rule] = [it for it in fleet.json("rule", "list")["items"] if it["trigger_condition"] == "undeliverable"]
    fleet.call("escalation_rules_manage", action="update", id=rule["id"], enabled=False)
    failing_wake_job(fleet)
    assert told(phone, 0, 20) == []
    [need] = fleet.call("report")["needs_you"]["items"]
    assert "pushed cannot be woken" in need["reason"]


def test_a_quiet_cycle_makes_no_survey_and_a_fast_clock_puts_nothing_off(sqlite_fleet, monkeypatch):
    fleet, phone = sqlite_fleet, Phone(sqlite_fleet)
    fleet.advance(days=365)
    fleet.cycle()
    fleet.advance(days=-365)
    fleet.task(triage=True)
    assert [at for at, _ in told(phone, 0, 720, 0)] == [720]
    monkeypatch.setattr(watchdog, "Survey", None)
    assert decide(fleet.board())["errors"] == []
    fleet.task()
    assert len(decide(fleet.board())["errors"]) == 1


def test_a_loop_that_rests_between_surveys_comes_back_for_what_it_put_off(live_fleet, monkeypatch):
    fleet, phone = live_fleet, Phone(live_fleet)
    monkeypatch.setattr(watchdog, "_REST_FACTOR", 5)
    with looping(fleet):
        for number in range(1, 4):
            fleet.task(triage=True, priority=1)
            eventually(lambda number=number: any(f"#{number}" in text for text in phone.new()))


@pytest.mark.parametrize("hold", ["budget", "pause"])
def test_a_stall_that_a_budget_or_a_pause_hid_for_a_while_is_not_told_again(fleet, hold):
    def stall_alerts():
        return [it["status"] for it in fleet.items("escalation_query") if "not registered" in it["reason"]]

    def pass_half_a_day():
        for hours in (0, 13):
            fleet.advance(hours=hours)
            fleet.cycle()

    task = fleet.task(assigned_to_agent="nobody")
    pass_half_a_day()
    fleet.json(*{"budget": ("budget", "set", "--tokens", 0), "pause": ("pause",)}[hold])
    fleet.cycle()
    fleet.json(*{"budget": ("budget", "set", "--tokens", 100), "pause": ("resume",)}[hold])
    pass_half_a_day()
    assert stall_alerts() == ["pending"]
    fleet.status(task, "cancelled")
    fleet.cycle()
    assert stall_alerts() == ["expired"]

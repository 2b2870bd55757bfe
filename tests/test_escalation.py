import pytest

from taskctl.errors import Conflict, Forbidden, Invalid


def rows(fleet, **filters):
    return fleet.items("escalation_query", **filters)[::-1]


def states(fleet, **filters):
    return [(row["trigger_condition"], row["to_agent"], row["status"]) for row in rows(fleet, **filters)]


def after(fleet, **span):
    fleet.advance(**span)
    assert fleet.cycle()["errors"] == []


def only_rule(fleet, **fields):
    for rule in fleet.items("escalation_rules_manage", action="list"):
        fleet.call("escalation_rules_manage", action="delete", id=rule["id"])
    return fleet.call("escalation_rules_manage", action="create", name="Rule", **fields)["id"]


def respond(fleet, escalation_id, response, **more):
    return fleet.call("escalation_respond", escalation_id=escalation_id, response=response, **more)


def cause(fleet, trigger, agent="a", category="ops"):
    """Starts the trigger's clock now."""
    fields = {"assigned_to_agent": agent, "category": category}
    fields |= {
        "timeout": {"status": "in_progress"},
        "blocked": {"status": "blocked"},
        "after_hours": {"status": "in_progress"},
        "priority_urgent": {"priority": 1},
        "deadline_approaching": {"deadline": "+1d"},
        "deadline_missed": {"deadline": "now"},
    }.get(trigger, {})
    task = fleet.task("Fix {{task_id}}", **fields)
    if trigger == "after_hours":
        fleet.agent(agent, working_hours_start="6:00", working_hours_end="12:00")
    if trigger == "permission_required":
        fleet.call("escalation_trigger", task_id=task, reason="May I?", by=agent)
    return task


@pytest.mark.parametrize(
    "trigger", ["timeout", "blocked", "after_hours", "priority_urgent", "deadline_approaching", "deadline_missed"]
)
def test_every_trigger_honours_filters_threshold_cooldown_maximum_override_and_template(fleet, trigger):
    only_rule(
        fleet,
        trigger_condition=trigger,
        task_category="ops",
        from_agent="a",
        timeout_minutes=24 * 60 - 10 if trigger == "deadline_approaching" else 10,
        cooldown_minutes=20,
        max_escalations=2,
        priority_override="urgent",
        sms_template='{{task_title}}/{{agent}}/{{category}}/{{priority}}/{{deadline ? "due" : "due"}}',
    )
    task = cause(fleet, trigger)
    cause(fleet, trigger, agent="b")
    cause(fleet, trigger, category="other")
    told = []
    for minutes in (9, 1, 19, 1, 20, 60):
        after(fleet, minutes=minutes)
        told.append(len(fleet.inbox("human")))
    assert told == [0, 1, 0, 1, 0, 0]
    assert [(row["task_id"], row["status"]) for row in rows(fleet)] == [(task, "expired"), (task, "pending")]
    assert rows(fleet)[0]["message_sent"] == "Fix {{task_id}}/a/ops/1/due"
    assert fleet.get(task)["original_priority"] == 1


def test_a_rule_shapes_escalations_raised_by_hand(fleet):
    only_rule(
        fleet, trigger_condition="permission_required", task_category="ops", sms_template="Q: {{escalation_reason}}"
    )
    cause(fleet, "permission_required")
    cause(fleet, "permission_required", category="other")
    for _ in range(4):
        after(fleet, minutes=30)
    assert [(row["task_id"], row["times_sent"]) for row in rows(fleet, status="pending")] == [(2, 1), (1, 3)]
    assert rows(fleet)[0]["message_sent"] == "Q: May I?"


def test_five_hundred_overdue_tasks_are_one_short_alert_and_then_one_reminder_a_day(fleet):
    fleet.call("task_plan", tasks=[{"title": f"T{n}", "deadline": "-1h", "priority": 3 - n // 499} for n in range(500)])
    after(fleet, minutes=1)
    [alert] = fleet.inbox("human")
    assert alert["text"].startswith("500 escalations:\n[500] #500 T499: overdue")
    assert len(alert["text"]) < 600
    kinds = []
    for _ in range(9):
        after(fleet, hours=6)
        kinds.append([message["kind"] for message in fleet.inbox("human")])
    assert kinds == [[], [], [], ["reminder"], [], [], [], ["reminder"], []]
    assert len(rows(fleet)) == 500


def test_only_the_assignees_activity_keeps_a_task_from_timing_out(fleet):
    fleet.agent("a")
    task = cause(fleet, "timeout")
    fleet.advance(minutes=20)
    fleet.call("task_comment", task_id=task, content="Working", by="a")
    fleet.advance(minutes=29)
    fleet.call("agent_heartbeat", by="a")
    fleet.call("task_comment", task_id=task, content="Any news?")
    after(fleet, minutes=0)
    assert states(fleet) == []
    after(fleet, minutes=1)
    assert states(fleet) == [("timeout", "human", "pending")]
    fleet.call("worklog_add", task_id=task, notes="Back", by="a")
    after(fleet, minutes=1)
    assert (states(fleet), fleet.inbox("human")) == ([("timeout", "human", "expired")], [])


@pytest.mark.parametrize("response", ["acknowledge", "resolve"])
def test_an_answer_to_any_repeat_stops_them_while_the_cause_lasts(fleet, response):
    only_rule(fleet, trigger_condition="deadline_missed", max_escalations=9)
    task = cause(fleet, "deadline_missed")
    after(fleet, minutes=1)
    after(fleet, minutes=30)
    assert respond(fleet, 1, response) == respond(fleet, 2, response)
    after(fleet, days=3)
    assert (len(rows(fleet)), fleet.inbox("human")) == (2, [])
    fleet.call("task_update", task_id=task, deadline="+1m")
    after(fleet, minutes=2)
    assert rows(fleet, status="pending")[0]["times_sent"] == 1


def test_one_answer_unblocks_the_work_and_a_second_block_counts_afresh(fleet):
    fleet.agent("a")
    task = fleet.task(assigned_to_agent="a")
    fleet.status(task, "blocked", note="Which key?", by="a")
    after(fleet, minutes=30)
    assert "Which key?" in fleet.inbox("human")[0]["text"]
    respond(fleet, 1, "resolve", message="The blue one")
    assert (fleet.get(task)["status"], fleet.get(task, by="a")["comments"][0]["content"]) == ("todo", "The blue one")
    assert "The blue one" in fleet.inbox("a")[0]["text"]
    fleet.status(task, "blocked", note="Which door?", by="a")
    after(fleet, minutes=30)
    assert states(fleet) == [("blocked", "human", "resolved"), ("blocked", "human", "pending")]


def test_a_question_is_asked_once_and_outlasts_its_task(fleet):
    task = cause(fleet, "permission_required")
    assert fleet.call("escalation_trigger", task_id=task, reason="May I?", by="a")["id"] == 1
    fleet.status(task, "blocked", note="Asked", by="a")
    after(fleet, hours=2)
    fleet.status(task, "cancelled")
    after(fleet, hours=2)
    assert (states(fleet), len(fleet.inbox("human"))) == ([("permission_required", "human", "pending")], 1)


def test_an_unanswered_escalation_climbs_to_a_person(fleet):
    only_rule(fleet, trigger_condition="deadline_missed", to_agent="lead", max_escalations=1)
    fleet.agent("lead", reports_to="chief")
    fleet.agent("chief")
    cause(fleet, "deadline_missed")
    heard = []
    for _ in range(5):
        after(fleet, minutes=30)
        heard += [name for name in ("lead", "chief", "human") if fleet.inbox(name)]
    assert (heard, states(fleet)) == (["lead", "chief", "human"], [("deadline_missed", "human", "pending")])


def test_who_may_answer(fleet):
    task = fleet.task(assigned_to_agent="a", status="in_progress")
    fleet.call("permission_manage", action="grant", agent_id="admin", groups="agents_admin")
    to_person = fleet.call("escalation_trigger", task_id=task, reason="One", by="a")["id"]
    to_lead = fleet.call("escalation_trigger", task_id=task, reason="Two", to_agent="lead", by="a")["id"]
    for escalation, agent in ((to_person, "a"), (to_person, "admin"), (to_lead, "a")):
        with pytest.raises(Forbidden):
            respond(fleet, escalation, "resolve", by=agent)
    assert respond(fleet, to_person, "resolve", by="scheduler", message="Yes")["status"] == "resolved"
    respond(fleet, to_lead, "take_over", by="lead")
    assert (fleet.get(task)["assigned_to_agent"], fleet.get(task)["status"]) == ("lead", "todo")
    with pytest.raises(Conflict):
        respond(fleet, to_lead, "acknowledge", by="lead")


def test_a_silent_agent_is_one_alert_and_gets_no_work_until_heard_from(fleet):
    fleet.agent("a", max_concurrent_tasks=3, reports_to="lead")
    for priority in (1, 3):
        fleet.status(fleet.task(assigned_to_agent="a", priority=priority), "in_progress", by="a")
    after(fleet, minutes=30)
    waiting = fleet.task(assigned_to_agent="a")
    after(fleet, minutes=5)
    assert states(fleet) == [("agent_timeout", "lead", "pending")]
    text = fleet.inbox("lead")[0]["text"]
    assert "a has been silent for 30 min, holding #1 A task; #2 A task" in text
    assert "taskctl escalation respond 1 take_over --as lead" in text
    assert [event["kind"] for event in fleet.call("event_query")["items"]].count("agent.timeout") == 1
    assert fleet.call("task_query", action="why", id=waiting)["code"] == "agent_unavailable"
    assert fleet.cli("agent", "health").exit_code == 7
    with pytest.raises(Invalid):
        fleet.call("task_query", action="get", by="a")
    assert (states(fleet), fleet.cli("agent", "health").exit_code) == ([("agent_timeout", "lead", "expired")], 0)
    assert fleet.cycle()["dispatch"]["agents"] == [{"agent_id": "a", "start": [waiting]}]


def test_the_health_check_lists_idle_silent_agents_and_shared_channels(fleet):
    for name in ("a", "b", "asleep"):
        fleet.call("agent_register", channel="#asleep" if name == "asleep" else "#dev", by=name)
    fleet.call("agent_status_update", status="off_duty", by="asleep")
    fleet.advance(minutes=10)
    report = fleet.call("agent_health_check", timeout_minutes=10, by="b")
    assert [agent["agent_id"] for agent in report["timed_out"]] == ["a"]
    assert report["shared_channels"] == [{"channel": "#dev", "agents": ["a", "b"]}]


def test_checks_take_their_own_threshold_and_the_cycle_keeps_what_they_raised(fleet):
    cause(fleet, "timeout")
    fleet.task(deadline="+3h")
    fleet.advance(minutes=5)
    assert fleet.call("scheduler_check_stuck")["escalated"] == 0
    assert fleet.call("scheduler_check_stuck", threshold_minutes=5)["task_ids"] == [1]
    assert fleet.call("scheduler_check_deadlines", warning_minutes="4h")["task_ids"] == [2]
    after(fleet, minutes=1)
    assert [row["status"] for row in rows(fleet)] == ["pending", "pending"]


def test_a_zero_threshold_fires_at_once_and_only_once(fleet):
    only_rule(fleet, trigger_condition="timeout", timeout_minutes=0, max_escalations=1)
    task = cause(fleet, "timeout")
    for _ in range(3):
        after(fleet, minutes=0)
        fleet.advance(minutes=1)
        fleet.call("worklog_add", task_id=task, notes="Busy", by="a")
    assert states(fleet) == [("timeout", "human", "pending")]


def test_disabling_a_rule_expires_its_escalations_and_bad_templates_are_refused(fleet):
    rule = only_rule(fleet, trigger_condition="deadline_missed")
    cause(fleet, "deadline_missed")
    after(fleet, minutes=1)
    for template in ("{{task_title", "{{task_titel}}"):
        with pytest.raises(Invalid):
            fleet.call("escalation_rules_manage", action="update", id=rule, sms_template=template)
    fleet.json("rule", "update", rule, "--no-enabled")
    after(fleet, hours=1)
    assert states(fleet) == [("deadline_missed", "human", "expired")]


def test_the_creator_hears_when_another_closes_its_task(fleet):
    fleet.status(fleet.task("Theirs", assigned_to_agent="a", by="boss"), "done", note="Shipped", by="a")
    fleet.status(fleet.task("Called off", assigned_to_agent="a", by="boss"), "cancelled", by="boss")
    [message] = fleet.inbox("boss")
    assert message["text"].endswith("#1 Theirs\nClosing note: Shipped")


def test_an_agent_cannot_take_or_unblock_a_task_through_an_escalation_of_its_own(fleet):
    task = cause(fleet, "permission_required")
    fleet.status(task, "blocked", note="Asked", by="a")
    with pytest.raises(Invalid, match="itself"):
        fleet.call("escalation_trigger", task_id=task, reason="Mine", to_agent="b", by="b")
    respond(
        fleet,
        fleet.call("escalation_trigger", task_id=task, reason="Hm", to_agent="b", by="a")["id"],
        "resolve",
        message="Yes",
        by="b",
    )
    assert fleet.get(task)["status"] == "blocked"
    respond(fleet, 1, "take_over", agent_id="human", by="scheduler")
    assert fleet.get(task)["assigned_to_agent"] == "human"


def test_work_that_nothing_will_start_is_told_once(fleet):
    fleet.configure('[transports.default]\ncommand = ["true"]')
    fleet.agent("mistyped", transport="defualt", capabilities="sql")
    fleet.call("agent_status_update", status="maintenance", by="away")
    cancelled = fleet.task(status="cancelled")
    fine = [{}, {"requires": "sql"}]
    stranded = [{"assigned_to_agent": name} for name in ("ghost", "mistyped", "away")]
    stranded += [
        {"requires": "sql,rust"},
        {"depends_on": [cancelled]},
        {"assigned_to_agent": "human"},
        {"triage": True},
    ]
    ids = [fleet.task(**fields) for fields in stranded + fine]
    told = []
    for hours in (0, 11, 1, 1):
        after(fleet, hours=hours)
        told.append(len(fleet.inbox("human")))
    assert (told, sorted(row["task_id"] for row in rows(fleet))) == ([0, 0, 1, 0], ids[:7])
    fleet.call("agent_status_update", status="available", by="away")
    after(fleet, minutes=1)
    assert [row["task_id"] for row in rows(fleet, status="expired")] == [ids[2]]


def test_a_person_who_knows_that_a_task_is_stuck_is_not_told_again_of_its_agent(fleet):
    fleet.agent("a")
    cause(fleet, "timeout")
    fleet.advance(minutes=2)
    told = 0
    for _ in range(4):
        fleet.call("agent_heartbeat", by="a")
        for _ in range(4):
            after(fleet, minutes=9.5)
            told += len(fleet.inbox("human"))
    assert (told, len(rows(fleet, trigger_condition="agent_timeout"))) == (1, 4)


def test_new_urgent_work_for_a_timed_out_agent_is_news_and_the_operator_can_vouch_for_it(fleet):
    fleet.agent("a", max_concurrent_tasks=2)
    cause(fleet, "timeout")
    after(fleet, minutes=30)
    fleet.advance(minutes=1)
    urgent = cause(fleet, "priority_urgent")
    after(fleet, minutes=30)
    assert [row["trigger_condition"] for row in rows(fleet)] == ["agent_timeout", "priority_urgent"]
    fleet.call("agent_status_update", agent_id="a", status="available")
    assert fleet.cycle()["dispatch"]["agents"] == [{"agent_id": "a", "start": [urgent]}]


def test_an_agents_acknowledgement_does_not_silence_a_blocked_task_for_good(fleet):
    task = cause(fleet, "blocked")
    fleet.call("escalation_trigger", task_id=task, reason="Help", to_agent="lead", by="a")
    fleet.advance(minutes=20)
    respond(fleet, 1, "acknowledge", by="lead")
    after(fleet, minutes=29)
    assert fleet.inbox("human") == []
    after(fleet, minutes=1)
    assert states(fleet)[1:] == [("blocked", "human", "pending")]


def test_an_ignored_automatic_offer_is_filtered_by_the_agent_that_ignored_it(fleet):
    only_rule(fleet, trigger_condition="unacknowledged", from_agent="a")
    fleet.configure('[transports.default]\ncommand = ["true"]')
    fleet.set(max_dispatch_attempts=1)
    for name in ("a", "b"):
        fleet.agent(name)
        fleet.task()
    after(fleet, minutes=0)
    after(fleet, minutes=15)
    assert [(row["task_id"], row["from_agent"]) for row in rows(fleet)] == [(1, "a")]

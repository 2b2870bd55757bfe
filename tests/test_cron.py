"""Task templates and wake jobs, on the board."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from taskctl.cron.firing import fire_due
from taskctl.errors import Conflict, Forbidden, Invalid, NotFound
from taskctl.store.tables.cron import task_templates
from taskctl.store.tables.messages import messages


def fire(fleet, **span):
    fleet.advance(**span)
    with fleet.board().write() as tx:
        return fire_due(tx)


def template(fleet, action="create", **fields):
    if action == "create":
        fields = {"name": "report", "schedule_expr": "2 * * * *", "task_title_template": "At {{datetime}}"} | fields
    return fleet.call("task_template_manage", action=action, **fields)


def job(fleet, action="create", **fields):
    if action == "create":
        fields = {"name": "poll", "agentId": "coder", "schedule": "every 10m", "message": "It is {{time}}"} | fields
    return fleet.call("task_system_cron_manage", action=action, **fields)


def titles(fleet):
    return [task["title"] for task in sorted(fleet.items("task_query", action="list"), key=lambda task: task["id"])]


def outbox(fleet):
    with fleet.board().read() as tx:
        return [(row["status"], row["text"]) for row in tx.rows(messages.select().order_by(messages.c.id))]


def edit(fleet, table, key, **changes):
    with fleet.board().write() as tx:
        tx.update(table, key, changes)


def test_a_late_cycle_creates_the_task_of_the_tick_once(fleet):
    every_variable = "{{date}} {{time}} {{day}} {{day_short}} {{month}} {{year}} {{week_number}} {{timestamp}}"
    template(
        fleet,
        schedule_tz="asia/tokyo",
        task_description_template=every_variable,
        task_priority="high",
        assigned_to_agent="coder",
        deadline_offset_minutes="2h",
        tags="a,b",
        metadata={"k": 1},
    )
    assert fire(fleet, minutes=1) == {"created": [], "skipped": [], "woken": [], "errors": []}
    [created] = fire(fleet, minutes=4)["created"]
    assert fire(fleet)["created"] == []
    expected = {
        "title": "At 2027-01-04 21:02",
        "description": "2027-01-04 21:02 Monday Mon January 2027 1 2027-01-04T12:02:00Z",
        "priority": 2,
        "assigned_to_agent": "coder",
        "created_by_agent": "system",
        "deadline": "2027-01-04T14:02:00Z",
        "tags": ["a", "b"],
        "metadata": {"k": 1},
    }
    task = fleet.get(created["task_id"])
    assert {name: task[name] for name in expected} == expected


def test_missed_ticks_collapse_into_the_latest(fleet):
    template(fleet, schedule_expr="* * * * *")
    job(fleet)
    fire(fleet, days=400, minutes=25, seconds=30)
    assert titles(fleet) == ["At 2028-02-08 12:25"]
    assert outbox(fleet) == [("pending", "It is 12:20")]
    assert [row["next_run_at"] for row in fleet.items("cron_list")] == ["2028-02-08T12:26:00Z", "2028-02-08T12:30:00Z"]


def test_racing_schedulers_fire_a_tick_once(fleet):
    template(fleet)
    job(fleet)
    fleet.advance(minutes=10)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: fire(fleet), range(8)))
    assert sum(len(result["created"]) + len(result["woken"]) for result in results) == 2
    assert len(titles(fleet)) == len(outbox(fleet)) == 1


def test_a_fixed_time_fires_once_in_a_repeated_hour(fleet):
    fleet.now = datetime(2027, 11, 7, 4, tzinfo=UTC)
    template(fleet, schedule_expr="30 1 * * *", schedule_tz="America/Toronto")
    for _ in range(12):
        fire(fleet, minutes=20)
    assert titles(fleet) == ["At 2027-11-07 01:30"]


def test_run_once_disables_and_enabling_does_not_catch_up(fleet):
    made = template(fleet, run_once=True)
    fire(fleet, hours=1)
    fire(fleet, hours=1)
    stored = template(fleet, "get", id=made["id"])
    assert (stored["enabled"], stored["next_run_at"], len(titles(fleet))) == (False, None, 1)
    assert template(fleet, "update", id=made["id"], enabled=True)["next_run_at"] == "2027-01-04T14:02:00Z"


def test_a_due_tick_survives_an_edit_but_not_a_new_schedule(fleet):
    kept, moved = template(fleet), template(fleet, name="other")
    fleet.advance(minutes=3)
    template(fleet, "update", id=kept["id"], task_title_template="Kept", schedule_expr="2 * * * *")
    template(fleet, "update", id=moved["id"], schedule_expr="1 * * * *")
    fire(fleet)
    assert titles(fleet) == ["Kept"]


@pytest.mark.parametrize("damage", [{"schedule_tz": "Mars/Base"}, {"task_title_template": "{{"}, {"tags": [""]}])
def test_a_bad_row_is_reported_until_mended_and_the_rest_fire(fleet, damage):
    made = [template(fleet, name=name, task_title_template=name) for name in "abc"]
    edit(fleet, task_templates, 2, **damage)
    for _ in range(2):
        [error] = fire(fleet, minutes=5)["errors"]
        assert error.startswith("template 2 (b): ")
    assert titles(fleet) == ["a", "c"]
    assert template(fleet, "get", id=2)["next_run_at"] is None
    edit(fleet, task_templates, 2, **{name: made[1][name] for name in damage})
    assert fire(fleet)["errors"] == []
    assert titles(fleet) == ["a", "c", "b"]


def test_undelivered_ticks_do_not_pile_up(fleet):
    job(fleet)
    for _ in range(3):
        fire(fleet, minutes=10)
    assert outbox(fleet) == [("pending", "It is 12:30")]
    for message_id in (1, 2):
        edit(fleet, messages, message_id, status="dead")
        fire(fleet, minutes=10)
    assert outbox(fleet) == [("dropped", "It is 12:30"), ("dead", "It is 12:40"), ("pending", "It is 12:50")]


@pytest.mark.parametrize("change", [{"action": "delete"}, {"action": "toggle"}, {"action": "update", "agentId": "b"}])
def test_a_stopped_job_takes_back_only_its_own_message(fleet, change):
    job(fleet)
    job(fleet, name="other", message="other")
    fire(fleet, minutes=10)
    job(fleet, id="#1", **change)
    assert outbox(fleet) == [("dropped", "It is 12:10"), ("pending", "other")]


def test_jobs_take_and_give_the_plugins_names(fleet):
    schedule = {"kind": "cron", "expr": "0 9 * * *", "tz": "Europe/Paris"}
    fields = {"schedule": schedule, "timeoutSeconds": 60, "sessionTarget": "isolated", "wakeMode": "now"}
    fleet.agent("coder")
    made = job(fleet, **fields)
    assert made.items() >= (fields | {"agentId": "coder", "next_run_at": "2027-01-05T08:00:00Z"}).items()
    assert fleet.items("task_system_cron_query", agent_id="coder") == [made]
    assert fleet.items("task_system_cron_query", agent_id="other") == []
    assert job(fleet, "update", id=1, schedule="0 10 * * *")["schedule"] == schedule | {"expr": "0 10 * * *"}
    assert job(fleet, "update", id=1, tz="utc")["next_run_at"] == "2027-01-05T10:00:00Z"
    assert job(fleet, "toggle", id=1)["next_run_at"] is None
    assert job(fleet, "toggle", id=1, enabled=False)["enabled"] is False
    job(fleet, "delete", id=1)
    with pytest.raises(NotFound):
        job(fleet, "toggle", id=1)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"schedule": {"kind": "every", "everyMs": 15}}, "one second"),
        ({"schedule": {"kind": "cron"}}, "takes expr"),
        ({"schedule": "15"}, "with its unit"),
        ({"schedule": "0m"}, "one second"),
        ({"schedule": "every monday"}, "every 15m"),
        ({"schedule": {"kind": "cron", "expr": "0 9 * * *", "tz": "UTC"}, "tz": "Asia/Tokyo"}, "another time zone"),
        ({"message": "{{dat}}"}, "Did you mean date"),
        ({"agentId": None}, "agentId: required"),
    ],
)
def test_bad_jobs_are_refused(sqlite_fleet, fields, cause):
    with pytest.raises(Invalid, match=cause):
        job(sqlite_fleet, **fields)


def test_the_cycle_delivers_a_tick_once_and_a_dry_run_spends_none(fleet):
    fleet.configure('[transports.default]\ncommand = ["sh", "-c", "cat >> heard"]')
    fleet.agent("coder")
    job(fleet)
    fleet.advance(minutes=12)
    assert [len(fleet.cycle(dry_run=dry_run)["cron"]["woken"]) for dry_run in (True, False, False)] == [1, 1, 0]
    assert (fleet.home / "heard").read_text() == "It is 12:10\n"


def test_cron_admin_alone_cannot_authorise_after_hours(sqlite_fleet):
    sqlite_fleet.call("config_set", key="permissions.planner", value="cron_admin")
    made = template(sqlite_fleet, by="planner")
    for change in ({}, {"action": "update", "id": made["id"]}):
        with pytest.raises(Forbidden):
            template(sqlite_fleet, by="planner", after_hours_auth=True, **change)


def test_the_commands_list_both_kinds_soonest_first(sqlite_fleet):
    sqlite_fleet.json("template", "create", "daily", "--cron", "@daily", "--title", "Report", "-a", "coder")
    sqlite_fleet.json("cron", "create", "poll", "--agent", "ops", "--every", "90m", "-m", "Look", "--timeout", "30")
    sqlite_fleet.json("cron", "create", "off", "--agent", "ops", "--cron", "* * * * *", "-m", "x", "--no-enabled")
    assert [
        (row["kind"], row["schedule"], row["next_run_at"]) for row in sqlite_fleet.json("cron", "list")["items"]
    ] == [
        ("job", "every 90m", "2027-01-04T13:30:00Z"),
        ("template", "@daily UTC", "2027-01-05T00:00:00Z"),
        ("job", "* * * * * UTC", None),
    ]


def test_a_pause_holds_wake_jobs_until_it_ends(fleet):
    template(fleet)
    job(fleet)
    fleet.call("board_pause")
    fire(fleet, minutes=35)
    assert (titles(fleet), outbox(fleet)) == (["At 2027-01-04 12:02"], [])
    fleet.call("board_resume")
    fire(fleet, minutes=1)
    assert outbox(fleet) == [("pending", "It is 12:30")]


@pytest.mark.parametrize(
    ("overlap", "title", "made"),
    [
        ("skip_duplicate", "Sweep", [1, 0, 0, 1, 0, 0]),
        ("skip_duplicate", "At {{time}}", [1, 1, 1, 1, 1, 1]),
        ("skip_while_open", "At {{time}}", [1, 0, 0, 0, 1, 0]),
        ("allow", "Sweep", [1, 1, 1, 1, 1, 1]),
    ],
)
def test_copies_do_not_pile_up(fleet, overlap, title, made):
    template(fleet, task_title_template=title, **{"overlap": overlap} if overlap != "skip_duplicate" else {})
    ticks = []
    for status in (None, None, "in_progress", "done", None, None):
        ticks.append(fire(fleet, hours=1))
        if status:
            fleet.status(1, status)
        elif len(ticks) == 1:
            fleet.call("task_assign", task_id=1, assigned_to_agent="coder")
    assert [(len(tick["created"]), len(tick["skipped"])) for tick in ticks] == [(one, 1 - one) for one in made]
    logged = [event["task_id"] for event in fleet.call("event_query")["items"] if event["kind"] == "cron.skipped"]
    assert logged == [skipped["task_id"] for tick in ticks for skipped in tick["skipped"]]


def test_a_task_for_another_agent_or_of_another_template_is_no_copy(sqlite_fleet):
    template(sqlite_fleet, task_title_template="Sweep", assigned_to_agent="away")
    fire(sqlite_fleet, hours=1)
    template(sqlite_fleet, name="other", task_title_template="Sweep", assigned_to_agent="away")
    template(sqlite_fleet, "update", id=1, assigned_to_agent="coder")
    assert [len(fire(sqlite_fleet, hours=1)["created"]) for _ in range(2)] == [2, 0]


@pytest.mark.parametrize(
    ("create", "agent", "change"),
    [(template, "assigned_to_agent", {"check": "tests"}), (job, "agentId", {"timeoutSeconds": 9})],
)
def test_creating_it_again_does_not_double_it(fleet, create, agent, change):
    first = create(fleet, name="Daily", **change)
    assert create(fleet, name="daily", **change) == first | {"duplicate": True}
    with pytest.raises(Conflict, match=f"another {next(iter(change))}"):
        create(fleet, name="Daily")
    assert create(fleet, name="Daily", **{agent: "ops"})["id"] == 2
    with pytest.raises(Conflict, match="has that name"):
        create(fleet, "update", id=1, **{agent: "ops"})
    assert len(fleet.items("cron_list")) == 2


def test_a_spent_template_can_be_created_anew(sqlite_fleet):
    for title in ("First", "Second"):
        assert template(sqlite_fleet, run_once=True, task_title_template=title)["id"] == 1
        fire(sqlite_fleet, hours=1)
    assert titles(sqlite_fleet) == ["First", "Second"]


def test_schedules_recover_from_a_clock_that_was_a_year_fast(fleet):
    template(fleet)
    job(fleet, schedule="2 * * * *")
    fire(fleet, minutes=5)
    fire(fleet, days=365)
    template(fleet, name="made meanwhile", task_title_template="Also {{time}}")

    corrected = fire(fleet, days=-365)
    assert (corrected["created"], corrected["woken"]) == ([], [])
    assert {row["next_run_at"] for row in fleet.items("cron_list")} == {"2027-01-04T13:02:00Z"}
    assert len(fire(fleet, hours=1)["woken"]) == 1
    assert titles(fleet) == ["At 2027-01-04 12:02", "At 2028-01-04 12:02", "At 2027-01-04 13:02", "Also 13:02"]

    fleet.status(2, "cancelled")
    assert len(fire(fleet, days=365, hours=-1)["created"]) == 2


def test_a_small_correction_repeats_no_tick(sqlite_fleet):
    job(sqlite_fleet, schedule="2 * * * *")
    assert [len(fire(sqlite_fleet, minutes=minutes)["woken"]) for minutes in (3, -2, 2)] == [1, 0, 0]


def test_the_daily_reminder_recovers_too(sqlite_fleet):
    sqlite_fleet.call("escalation_trigger", by="coder", task_id=sqlite_fleet.task(), to_agent="human", reason="May I?")
    reminded = []
    for days in (365, -363, 0):
        sqlite_fleet.advance(days=days)
        reminded.append(bool(sqlite_fleet.cycle()["alerts"]["reminded"]))
    assert reminded == [True, True, False]

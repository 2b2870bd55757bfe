"""The morning report, asked for and sent."""

from datetime import UTC, datetime

from tests.phone import Phone, ask


def attempt(fleet, title, cost, exit_code=0, said="", **fields):
    """A worker's run. With no exit code it goes on."""
    task, worker = fleet.task(title, assigned_to_agent="coder", priority=2, **fields), {"by": "coder", "worker_id": "w"}
    fleet.call("worker", action="start", **worker)
    claimed = fleet.call("worker", action="claim", slot=0, lease_minutes=60, time_limit_minutes=60, **worker)
    run = {"run_id": claimed["task"]["run_id"]}
    usage = {"input_tokens": 100, "output_tokens": 10, "cost_usd": cost}
    fleet.call("worker", action="progress", by="coder", runs=[run | {"usage": usage}])
    if exit_code is not None:
        ending = {"how": "exited", "exit_code": exit_code, "done_on_exit": True, "stderr": said}
        fleet.call("worker", action="finish", by="coder", **run, **ending)
    return task


def test_it_says_what_needs_you_what_happened_and_what_it_cost(fleet):
    attempt(fleet, "Last week's", 7)
    fleet.advance(hours=13)
    attempt(fleet, "Finished\x1b[2J", 1.25)
    attempt(fleet, "Broken", None, exit_code=3, said="Starting\nNo module named stripe\n")
    attempt(fleet, "Under way", 0.5, exit_code=None)
    ask(fleet, "May I?", options=["Yes", "No"])
    fleet.status(fleet.task("Dropped"), "cancelled")
    report = fleet.json("report", "--since", "12h")
    titles = [[task["title"] for task in report[part]["items"]] for part in ("finished", "failed", "running")]
    assert titles == [["Finished\x1b[2J"], ["Broken"], ["Under way"]]
    assert [report["cost"][name] for name in ("cost_usd", "runs", "runs_without_cost")] == [1.75, 3, 1]
    text = fleet.cli("report", "--format", "table").stdout
    wanted = ("coder asks: May I? (Yes | No)", "exit 3: No module named stripe", "$8.75 in 4 runs, 440 tokens", "\\x1b")
    assert [part for part in wanted if part not in text] == []
    elsewhere = fleet.call("report", project="other")
    assert [elsewhere["needs_you"]["total"], elsewhere["finished"]["total"], elsewhere["cost"]["runs"]] == [0, 0, 0]
    fleet.call("permission_manage", action="set", agent_id="narrow", groups="tasks_read")
    assert "May I?" not in str(fleet.call("report", by="narrow")["needs_you"])


def test_it_fits_one_screen_however_much_happened(sqlite_fleet):
    fleet = sqlite_fleet
    for status in ("done", "in_progress"):
        fleet.call("task_plan", tasks=[{"title": "Long " * 90, "status": status, "assign": f"a{n}"} for n in range(60)])
    for number in range(9):
        ask(fleet, f"{number}\n" * 500)
    lines = fleet.cli("report", "--format", "table", COLUMNS="80").stdout.partition("Warnings")[0].splitlines()
    assert (len(lines) <= 24, max(map(len, lines)), "Finished (60)" in lines) == (True, 80, True)
    assert "  and 57 more: taskctl task list -s done" in lines


def test_daily_report_goes_once_a_day_at_its_local_time_and_misses_nothing(fleet):
    phone = Phone(fleet)
    fleet.call("config_set", key="timezone", value="America/Toronto")
    fleet.call("config_set", key="daily_report", value="6:30am")
    assert phone.cycle() == []
    fleet.now = datetime(2027, 1, 5, 11, 29, tzinfo=UTC)
    fleet.status(fleet.task("Overnight"), "done")
    assert phone.cycle() == []
    fleet.advance(minutes=1)
    assert fleet.cycle(dry_run=True)["daily_report"] == {"sent": True}
    [text] = phone.cycle()
    assert (text.splitlines()[0], "Overnight" in text) == ("Report: 0 for you, 1 finished, 0 failed.", True)
    assert phone.cycle(hours=1) == []
    fleet.status(fleet.task("Before the outage"), "done")
    [text] = phone.cycle(days=3)
    assert ("Before the outage" in text, phone.cycle(hours=1)) == (True, [])
    # A report under a clock that ran fast does not stop the next ones.
    assert [len(phone.cycle(**span)) for span in ({"days": 365}, {"days": -364}, {"hours": 1})] == [1, 1, 0]

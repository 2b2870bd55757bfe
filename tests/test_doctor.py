import json

import pytest

from tests.harness import Fleet

WORKING = '[transports.default]\ncommand = ["true"]\n[transports.human]\ncommand = ["true"]\n'


@pytest.fixture
def well(fleet):
    fleet.configure(WORKING)
    fleet.agent("coder", capabilities="python")
    fleet.cycle()
    return fleet


def doctor(fleet, exit_code=7):
    result = fleet.cli("doctor")
    assert result.exit_code == exit_code, result.output
    report = json.loads(result.stdout)
    assert all(found["remedy"] and "doctor" not in found["remedy"] for found in report["findings"])
    return report


def findings(fleet, check, exit_code=7):
    return [found["finding"] for found in doctor(fleet, exit_code)["findings"] if found["check"] == check]


def execute(fleet, sql):
    with fleet.board().connection() as connection:
        connection.exec_driver_sql(sql)


def test_a_working_board_passes_unchanged(well):
    well.task(requires="python")
    last_event = well.board().last_event_id()
    report = doctor(well, 0)
    # The tests' PostgreSQL server does not sync its commits.
    [clock] = [found for found in report["findings"] if "sync commits" not in found["finding"]]
    assert clock["finding"].startswith("TASKCTL_NOW fixes the clock at 2027-01-04T12:00")
    assert "skipped" not in report["checks"].values()
    assert well.board().last_event_id() == last_event


def test_it_sets_up_no_board(make_fleet, engine):
    with make_fleet(engine, empty=True) as fleet:
        assert "There is no board" in findings(fleet, "migrations", 0)[0]
        assert fleet.json("db", "status")["state"] == "empty"


def test_stranded_work_is_named(well):
    well.task(assigned_to_agent="codr")
    well.task(requires="python,rust")
    well.task(depends_on=[well.task()])
    well.status(3, "cancelled")
    well.task(triage=True)
    well.task(assigned_to_agent="human")
    job = well.call("task_system_cron_manage", action="create", name="n", agentId="opz", schedule="1h", message="m")
    assert "not registered" in job["warning"]
    assert findings(well, "work") == [
        "1 task is assigned to an agent that is not registered: #1.",
        "1 task is held by a cancelled task: #4.",
        "1 task is waiting for triage: #5.",
        "1 task is in need of capabilities that no one agent has (python+rust): #2.",
        "Wake jobs name agents that are not registered: opz.",
    ]


def test_an_ignored_offer_and_a_stopped_scheduler(well):
    well.set(max_dispatch_attempts=1)
    well.task(assigned_to_agent="coder")
    for _ in range(2):
        well.cycle()
        well.advance(minutes=20)
    assert findings(well, "work") == ["1 task is offered as often as allowed, and never started: #1."]
    assert findings(well, "scheduler") == ["No scheduler cycle has run for 20 min."]


def test_dead_messages(well):
    well.task(assigned_to_agent="coder")
    well.cycle()
    execute(well, "UPDATE messages SET status = 'dead', last_error = 'exited with 3'")
    assert findings(well, "messages") == ["1 message failed for good. The last: exited with 3"]


@pytest.mark.parametrize(
    ("sql", "check", "cause"),
    [
        ("DROP INDEX ix_tasks_queue", "integrity", "index ix_tasks_queue is missing"),
        ("DROP TABLE cron_jobs", "integrity", "table cron_jobs is missing"),
        ("DELETE FROM task_search", "integrity", "search index lacks 1"),
        ("UPDATE taskctl_version SET version_num = '9999'", "migrations", "newer taskctl"),
        ("UPDATE taskctl_version SET version_num = '0000'", "migrations", "has format 0000"),
    ],
)
def test_a_damaged_database(fleet, sql, check, cause):
    fleet.task()
    execute(fleet, sql)
    [finding] = findings(fleet, check)
    assert cause in finding


@pytest.mark.parametrize("offset", [0, 8192])
def test_a_corrupt_file(sqlite_fleet, offset):
    with (sqlite_fleet.home / "taskctl.db").open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 4096)
    sqlite_fleet.now = None
    [found] = doctor(sqlite_fleet)["findings"]
    assert "restore a backup" in found["remedy"]


def test_a_database_out_of_reach(tmp_path):
    report = doctor(Fleet(tmp_path, f"postgresql://me:hunter2@/board?host={tmp_path}"))
    assert (report["checks"]["database"], report["checks"]["work"]) == ("problem", "skipped")
    assert "hunter2" not in str(report)


def test_config_and_transports(sqlite_fleet):
    sqlite_fleet.configure("[transports")
    assert "config.toml" in findings(sqlite_fleet, "config")[0]
    sqlite_fleet.configure(
        '[transports.gone]\ncommand = ["./gone.sh"]\n[transports.human]\nkind = "apprise"\nurls = ["what://hunter2"]'
    )
    sqlite_fleet.config.path.chmod(0o644)
    sqlite_fleet.agent("coder", transport="typo")
    sqlite_fleet.task(check="tests")
    printed = sqlite_fleet.cli("doctor", "--table").stdout
    for cause in ("read the credentials", "gone.sh, which is missing", "URL 1 of", "cannot wake coder", "lacks: tests"):
        assert cause in printed
    assert "hunter2" not in printed


def test_it_is_the_operators(sqlite_fleet):
    assert sqlite_fleet.cli("doctor", "--as", "coder").exit_code == 4


def test_a_remote_host_is_refused_and_not_told_that_the_database_is_faulty(sqlite_fleet):
    result = sqlite_fleet.cli("doctor", TASKCTL_SERVER="http://127.0.0.1:1")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "TASKCTL_SERVER" in result.stderr

"""The plugin's database and its settings."""

import json
from pathlib import Path

import pytest

from tests.exports import exported
from tests.postgres import free_port


@pytest.fixture(scope="module")
def plugin(postgres):
    """Its URL, for a role that can only read."""
    url = postgres.create_database("plugin")
    postgres.execute(Path(__file__).with_name("plugin_board.sql").read_text(), "plugin")
    postgres.execute("CREATE ROLE reader LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader", "plugin")
    return url.replace("taskctl@", "reader@")


def rows(fleet, table):
    entries = map(json.loads, exported(fleet, "--with-secrets").splitlines())
    return [entry["row"] for entry in entries if entry.get("table") == table]


def column(fleet, table, name):
    return {row["id"]: row[name] for row in rows(fleet, table)}


def places(report):
    return [place for note in report["notes"] for place in note["where"]]


def test_an_empty_board_keeps_the_ids_of_all_tables(fleet, plugin):
    before = exported(fleet)
    rehearsed = fleet.json("import", "plugin", plugin, "--dry-run")
    assert exported(fleet) == before
    report = fleet.json("import", "plugin", plugin)
    assert report == rehearsed | {"dry_run": False}
    assert len([name for name in report["imported"] if name != "parents"]) == 11

    assert column(fleet, "tasks", "status") == {3: "done", 7: "blocked", 9: "todo", 40: "blocked", 41: "todo"}
    shipped = fleet.get(3)
    assert (shipped["closed_at"], shipped["status_note"]) == ("2026-06-02T09:00:00Z", "Tagged")
    assert (shipped["parent_task_id"], shipped["tags"], shipped["metadata"]) == (40, ["a", "b c"], {"pr": 12})
    assert column(fleet, "tasks", "created_at")[3] == "2026-06-01T10:00:00.123456Z"
    assert fleet.get(7)["metadata"] == {"metadata": ["not an object"]}
    assert [fleet.get(41)[name] for name in ("created_by_agent", "untrusted", "triage")] == ["system", True, True]
    assert column(fleet, "work_logs", "time_spent_minutes") == {11: 25} | dict.fromkeys(range(12, 16))
    assert [(fleet.get(task)["priority"], fleet.get(task)["original_priority"]) for task in (40, 41)] == [
        (1, 4),
        (1, 1),
    ]
    assert column(fleet, "task_comments", "metadata") == {5: {"attachments": [{"name": "log.txt"}]}}
    assert fleet.get(7, by="coder")["comments"] == []
    assert [(edge["task_id"], edge["depends_on_task_id"]) for edge in rows(fleet, "task_dependencies")] == [
        (7, 9),
        (9, 3),
    ]
    coder, lead = rows(fleet, "agents")
    assert (coder["working_hours_start"], coder["capabilities"], coder["reports_to"]) == ("08:00", ["python"], "lead")
    assert (lead["timezone"], lead["metadata"], lead["reports_to"]) == (None, {"timezone": "Mars/Olympus"}, None)
    rules = rows(fleet, "escalation_rules")
    assert [(rule["id"], rule["enabled"]) for rule in rules[:2]] == [(2, True), (4, False)]
    assert (rules[0]["timeout_minutes"], rules[0]["max_escalations"]) == (None, 3)
    assert [rule["trigger_condition"] for rule in rules if rule["enabled"]].count("blocked") == 1
    assert {"timeout", "agent_timeout"} <= {rule["trigger_condition"] for rule in rules[2:]}
    assert column(fleet, "escalations", "status") == {20: "expired", 21: "pending", 22: "pending"}
    assert column(fleet, "webhook_sources", "secret") == {6: "signing-secret", 8: None}
    assert column(fleet, "webhook_templates", "enabled") == {13: True, 14: False}
    assert column(fleet, "webhook_log", "headers") == {30: {"x-event": "build"}, 31: {}}
    assert column(fleet, "task_templates", "next_run_at") == {15: "2027-01-04T14:00:00Z", 16: None, 17: None, 18: None}
    assert {"observations", "task_dependencies 9: 7", "agent_availability human"} <= set(places(report))
    assert "-secret" not in json.dumps(report) + exported(fleet).decode()
    assert fleet.task() == 42


def test_the_scheduler_repeats_nothing_that_the_plugin_did(fleet, plugin):
    assert "prune the payload of 1 handled" in str(fleet.json("import", "plugin", plugin)["afterwards"])
    assert rows(fleet, "messages") == []
    assert fleet.call("webhook_replay", webhook_log_id=30)["created_tasks"] == []
    fleet.cycle()
    assert len(rows(fleet, "tasks")) == 5
    new = [(row["task_id"], row["trigger_condition"]) for row in rows(fleet, "escalations") if row["id"] > 22]
    # The second is an urgent task in triage, which the plugin did not watch for.
    assert new == [(40, "blocked"), (41, "stranded")]
    assert fleet.call("webhook_replay", webhook_log_id=31)["created_tasks"] == [42]
    fleet.status(7, "todo")
    assert column(fleet, "escalations", "status")[21] == "expired"


def test_a_used_board_renumbers_and_a_repeat_adds_nothing(fleet, plugin):
    fleet.task("Here first")
    fleet.agent("coder", max_concurrent_tasks=4)
    fleet.call("webhook_source_manage", action="create", name="open")
    assert "webhook_sources 8: open" in places(fleet.json("import", "plugin", plugin))
    shipped = fleet.get(2)
    assert (shipped["metadata"]["plugin_id"], shipped["parent_task_id"]) == (3, 5)
    assert shipped["history"][0]["notes"] == "Tagged"
    coder = rows(fleet, "agents")[0]
    assert (coder["max_concurrent_tasks"], coder["timezone"], coder["current_task_id"]) == (4, "Europe/Paris", 3)
    event = rows(fleet, "webhook_log")[0]
    assert (event["source_id"], event["created_task_id"]) == (2, 6)
    before = exported(fleet)
    assert fleet.json("import", "plugin", plugin)["imported"] == {"tasks": 0}
    assert exported(fleet) == before


def test_a_wrong_source_is_explained_without_its_password(sqlite_fleet, postgres):
    closed = sqlite_fleet.cli("import", "plugin", f"postgres://me:hunter2@127.0.0.1:{free_port()}/x")
    assert (closed.exit_code, "hunter2" in closed.stderr) == (75, False)
    other = sqlite_fleet.cli("import", "plugin", postgres.url("postgres"))
    assert (other.exit_code, "does not have the plugin's tables" in other.stderr) == (2, True)


SETTINGS = """{
  // As a person writes it.
  database: {host: 'db.internal', port: 5433, database: 'tasks', user: 'claw', password: 'db-secret'},
  webUI: {port: 9000, host: '0.0.0.0', authToken: 'ui-secret'},
  scheduler: {agentId: 'boss', stuckThresholdMinutes: 45, preemption_enabled: false, nudge: true},
  dispatcher: {dispatch_cooldown_minutes: 5, max_dispatch_attempts: 7},
  escalation: {
    human_escalation_channel: 'voipms', human_escalation_account: '', human_escalation_target: '+1555"0100',
    human_working_hours_start: '9:00', default_max_escalations: 2,
  },
  agentPermissions: {boss: ['supervisor', 'memory_read'], auditor: ['task_readonly']},
}"""


def settings_of(fleet):
    return {row["key"]: row["value"] for row in fleet.items("config_query", action="list")}


def test_config_import_reads_openclaw_json(fleet, tmp_path):
    (tmp_path / "plugin.json5").write_text(SETTINGS)
    path = tmp_path / "openclaw.json"
    path.write_text(
        "{agents: {entries: {coder: {name: 'Coder'}, 'no good': {}}, list: [{id: 'boss'}]},"
        "plugins: {entries: {'task-system': {config: {$include: './plugin.json5', timezone: 'Asia/Tokyo'}}}}}"
    )
    before = settings_of(fleet)
    fleet.json("config", "import", path, "--dry-run")
    assert settings_of(fleet) == before
    report = fleet.json("config", "import", path)
    changed = {key: value for key, value in settings_of(fleet).items() if before.get(key) != value}
    boss = changed.pop("permissions.boss")
    assert ("scheduler_admin" in boss, "cron_admin" in boss) == (True, False)
    assert changed == {
        "timezone": "Asia/Tokyo",
        "scheduler.agent_id": "boss",
        "scheduler.stuck_threshold_minutes": 45,
        "scheduler.preemption_enabled": False,
        "scheduler.dispatch_cooldown_minutes": 5,
        "scheduler.max_dispatch_attempts": 7,
        "quiet_hours": "17:00-09:00",
        "permissions.auditor": ["read_all"],
    }
    assert [(agent["agent_id"], agent["display_name"]) for agent in rows(fleet, "agents")] == [
        ("boss", None),
        ("coder", "Coder"),
    ]
    assert {"scheduler.nudge", "agentPermissions.boss: memory_read", "no good"} <= set(places(report))
    advice = " ".join(report["afterwards"])
    assert "taskctl import plugin postgresql://claw@db.internal:5433/tasks" in advice
    assert "listened on 0.0.0.0; `taskctl serve` listens on 127.0.0.1" in advice
    assert "-secret" not in json.dumps(report)
    assert {"escalation.default_max_escalations", "escalation.human_working_days"} <= set(places(report))
    assert not fleet.config.path.exists()
    [block] = [line[line.index("[transports.human]") :] for line in report["afterwards"] if "transports.human" in line]
    fleet.configure(block)
    human = fleet.config.file.transports["human"]
    assert (human.kind, human.channel, human.account, human.target) == ("openclaw", "voipms", None, '+1555"0100')
    assert fleet.json("config", "import", path)["imported"] == {"settings": 0}


def test_the_bare_block_takes_the_plugins_default_zone(sqlite_fleet):
    sqlite_fleet.json("config", "import", "-", input=SETTINGS)
    assert settings_of(sqlite_fleet)["timezone"] == "America/Toronto"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{\ntimezone: 'UTC',,}", "line 2"),
        ("{timezone: 'Asia/Tokyo', scheduler: {cleanupDays: -1}}", "cleanup_days"),
        ("{escalation: {human_working_hours_end: 'late'}}", "escalation.human_working_hours_end"),
        ("{scheduler: [1]}", "scheduler should be an object"),
        ("{agentPermissions: {coder: 7}}", "agentPermissions.coder"),
        ("{$include: 'openclaw.json'}", "circle"),
        ("{name: 'some-package'}", "has no agents"),
        ("[" * 5000, "nested"),
    ],
    ids=range(8),
)
def test_bad_settings_change_nothing(sqlite_fleet, tmp_path, text, cause):
    (tmp_path / "openclaw.json").write_text(text)
    before = settings_of(sqlite_fleet)
    result = sqlite_fleet.cli("config", "import", tmp_path / "openclaw.json")
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
    assert settings_of(sqlite_fleet) == before


@pytest.mark.parametrize("host", ["null", "''", "' localhost '"])
def test_advice_holds_no_blank_or_padded_value(sqlite_fleet, host):
    text = f"{{database: {{host: {host}, user: 'u', database: 'd'}}, webUI: {{port: '9000'}}}}"
    advice = " ".join(sqlite_fleet.json("config", "import", "-", input=text)["afterwards"])
    assert "postgresql://u@localhost:5432/d" in advice and "port = 9000 " in advice

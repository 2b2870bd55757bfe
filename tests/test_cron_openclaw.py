"""What we ask of OpenClaw's command line. The stand-in answers in the shapes that OpenClaw 2026.9.6 prints."""

import json
import shlex

import pytest

from taskctl.errors import Conflict, Invalid, NotFound, Unavailable
from taskctl.programs import asking as programs

JOB = {
    "id": "f50a",
    "name": "watch",
    "enabled": True,
    "effectiveAgentId": "main",
    "schedule": {"kind": "cron", "expr": "0 9 * * *", "tz": "Asia/Tokyo"},
    "sessionTarget": "isolated",
    "payload": {"kind": "agentTurn", "message": "Look"},
    "state": {"nextRunAtMs": 1799107200000},
}


def stand_in(fleet, body):
    fleet.script("claw", body)
    fleet.configure('[transports.claw]\nkind = "openclaw"\ncommand = ["./claw"]')


@pytest.fixture
def claw(sqlite_fleet):
    answer, listing = shlex.quote(json.dumps(JOB)), shlex.quote(json.dumps({"jobs": [JOB]}))
    stand_in(sqlite_fleet, f'[ "$2" = list ] && echo {listing} && exit\nprintf "%s\\n" "$@" > "$0.argv"; echo {answer}')
    return sqlite_fleet


def manage(fleet, action, **fields):
    return fleet.call("task_system_cron_manage", source="openclaw", action=action, **fields)


@pytest.mark.parametrize(
    ("action", "fields", "argv"),
    [
        (
            "create",
            {"name": "n", "agentId": "a", "schedule": "0 * * * *", "message": "--help {{x", "enabled": False},
            "add --name n --agent a --session isolated '--message=--help {{x' --cron '0 * * * *' --tz UTC --exact "
            "--disabled --no-deliver",
        ),
        (
            "create",
            {"name": "n", "schedule": {"kind": "every", "everyMs": 90000}, "message": "$(x)", "sessionTarget": "main"},
            "add --name n --session main --system-event '$(x)' --every 90s",
        ),
        ("update", {"id": "f50a", "schedule": "0 8 * * *"}, "edit f50a --cron '0 8 * * *' --tz Asia/Tokyo --exact"),
        ("update", {"id": "f50a", "sessionTarget": "main"}, "edit f50a --session main --system-event Look"),
        ("update", {"id": "f50a", "timeoutSeconds": 9, "enabled": False}, "edit f50a --timeout-seconds 9 --disable"),
        ("toggle", {"id": "f50a"}, "disable f50a"),
        ("delete", {"id": "f50a"}, "rm f50a"),
    ],
)
def test_changes_go_through_the_command_line(claw, action, fields, argv):
    assert manage(claw, action, **fields)["id"] == "f50a"
    assert (claw.home / "claw.argv").read_text().splitlines() == ["cron", *shlex.split(argv)]
    assert claw.items("task_system_cron_query") == []


def test_its_jobs_are_shown_like_ours(claw):
    [job] = claw.items("task_system_cron_query", source="openclaw", agent_id="main")
    assert (job["message"], job["next_run_at"]) == ("Look", "2027-01-05T00:00:00Z")
    assert claw.items("cron_list", source="openclaw")[0]["schedule"] == "0 9 * * * Asia/Tokyo"
    assert claw.items("task_system_cron_query", source="openclaw", agent_id="other") == []


def test_an_unknown_id_or_an_oversized_message_runs_nothing(claw):
    with pytest.raises(NotFound):
        manage(claw, "delete", id="--all")
    with pytest.raises(Invalid, match="128 KiB"):
        manage(claw, "update", id="f50a", message="x" * 2**20)
    assert not (claw.home / "claw.argv").exists()


@pytest.mark.parametrize(
    ("body", "error", "cause"),
    [
        ("""echo '{"error":{"message":"Gateway not reachable"}}'; exit 1""", Unavailable, "not reachable"),
        ("""echo '{"error":{"message":"agent is unavailable: x"}}'; exit 1""", Invalid, "unavailable: x"),
        ("echo 'node: too old' >&2; exit 1", Unavailable, "too old"),
        ("echo hello", Unavailable, "not valid JSON"),
        ("exec sleep 60", Unavailable, "no answer"),
    ],
)
def test_its_failures_become_ours(sqlite_fleet, monkeypatch, body, error, cause):
    if "sleep" in body:
        monkeypatch.setattr(programs, "CALL_SECONDS", 0.1)
    stand_in(sqlite_fleet, body)
    with pytest.raises(error, match=cause):
        sqlite_fleet.call("task_system_cron_query", source="openclaw")


def test_a_job_that_openclaw_has_is_not_added_again(claw):
    again = {"name": JOB["name"], "schedule": JOB["schedule"]["expr"], "tz": JOB["schedule"]["tz"], "message": "Look"}
    assert manage(claw, "create", **again)["duplicate"]
    with pytest.raises(Conflict, match="another message"):
        manage(claw, "create", **again | {"message": "Listen"})
    assert not (claw.home / "claw.argv").exists()

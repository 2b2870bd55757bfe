"""`prime` and `setup`."""

import json
import os
import re
import shlex
import subprocess

import pytest
import yaml

from tests.harness import TASKCTL

SKILL_FOLDERS = {"openclaw": ".openclaw", "claude": ".claude", "codex": ".agents"}


def test_prime_shows_what_this_agent_has(fleet):
    fleet.status(fleet.task("Running", assigned_to_agent="coder"), "in_progress", by="coder")
    fleet.task("Next\n## Rules", assigned_to_agent="coder", priority=1, deadline="+1h")
    fleet.task("Held", assigned_to_agent="coder", depends_on=[1])
    other = fleet.task("Another's", assigned_to_agent="ops", status="in_progress")
    passed_on = fleet.task(assigned_to_agent="ops")
    fleet.agent("coder")
    fleet.call("escalation_trigger", task_id=other, reason="Why?", to_agent="coder", by="ops")
    fleet.call("handoff", action="create", task_id=passed_on, to_agent="coder", next_action="Go", by="ops")
    text = fleet.cli("prime", "--as", "coder").stdout
    assert re.search(r"- In progress:\n  - \[normal.*\] #1 Running\n", text)
    assert "- Ready:\n  - [urgent, due 2027-01-04 13:00 UTC] #2 Next ## Rules\n" in text
    assert "Held" not in text
    assert "Another's" not in text
    assert all(command.endswith("--as coder") for command in re.findall("`(taskctl .*?)`", text))
    waiting = re.findall(r"^- (\d+) .*: `taskctl (.*)`$", text, re.MULTILINE)
    assert len(waiting) == 3
    assert all(len(fleet.json(*shlex.split(command))["items"]) == int(number) for number, command in waiting)


def test_an_agent_that_lost_its_context_can_finish_from_prime(sqlite_fleet):
    sqlite_fleet.call("task_claim", task_id=sqlite_fleet.task(), by="other")
    sqlite_fleet.call("task_claim", task_id=sqlite_fleet.task(), by="coder")
    [(run, task)] = re.findall(r"--run (\d+)\] #(\d+)", sqlite_fleet.cli("prime", "--as", "coder").stdout)
    assert sqlite_fleet.json("task", "status", task, "done", "--run", run, "--as", "coder")["status"] == "done"


def test_prime_stays_short_on_a_crowded_board(sqlite_fleet):
    for status in ("todo", "in_progress", "blocked") * 20:
        sqlite_fleet.task("Wordy " * 160, assigned_to_agent="coder", status=status, deadline="+1h")
    text = sqlite_fleet.json("prime", "--as", "coder", "--json")["text"]
    assert "Ready (3 of 20)" in text
    # Prose and commands take well over two bytes to the token.
    assert len(text.encode()) < 1500 * 2


def test_prime_keeps_to_the_callers_permissions(sqlite_fleet):
    sqlite_fleet.task("Secret", assigned_to_agent="guest")
    sqlite_fleet.call("config_set", key="permissions.guest", value="agents_write")
    text = sqlite_fleet.cli("prime", "--as", "guest").stdout
    assert ("Secret" in text, "task claim" in text, "agent inbox" in text) == (False, False, True)


@pytest.fixture
def setup(sqlite_fleet, tmp_path):
    """With a home of its own, and stand-ins for the programs that record how they were called."""
    for program in SKILL_FOLDERS:
        sqlite_fleet.script(program, 'printf "%s\\n" "$@" > "$0.argv"')
    variables = {"HOME": str(tmp_path), "PATH": str(sqlite_fleet.home), "CLAUDE_CONFIG_DIR": None}
    return lambda *arguments, **more: sqlite_fleet.cli("setup", *arguments, **variables | more)


@pytest.mark.parametrize("program", SKILL_FOLDERS)
def test_setup_writes_only_when_asked_and_only_what_it_showed(sqlite_fleet, setup, tmp_path, program):
    shown = setup(program, "--agent", "coder").stdout
    assert [*tmp_path.iterdir(), *sqlite_fleet.home.glob("*.argv"), *sqlite_fleet.home.glob("*.toml")] == []
    assert sqlite_fleet.items("agent_query", action="list") == []
    assert [setup(program, "--agent", "coder", "--write").exit_code for _ in range(2)] == [0, 0]
    skill = (tmp_path / SKILL_FOLDERS[program] / "skills/taskctl/SKILL.md").read_text()
    assert skill in shown
    assert yaml.safe_load(skill.split("---")[1])["name"] == "taskctl"
    assert shlex.join([program, *(sqlite_fleet.home / f"{program}.argv").read_text().splitlines()]) in shown
    transport = sqlite_fleet.call("agent_query", action="get", agent_id="coder")["transport"]
    assert list(sqlite_fleet.config.file.transports) == ([transport] if program == "openclaw" else [])


def test_the_registered_server_reaches_this_board_as_the_agent(sqlite_fleet, setup):
    setup("claude", "--agent", "coder", "--write")
    server = json.loads((sqlite_fleet.home / "claude.argv").read_text().splitlines()[-1])
    assert [server["command"], *server["args"]] == [TASKCTL, "mcp", "--as", "coder"]
    listing = subprocess.run(
        [server["command"], "agent", "list"], env=server["env"] | {"TASKCTL_WARM": "0"}, capture_output=True, cwd="/"
    )
    assert json.loads(listing.stdout)["items"][0]["agent_id"] == "coder"


def test_setup_keeps_what_the_user_wrote(sqlite_fleet, setup, tmp_path):
    mine = '# Mine\n[transports.human]\ncommand = ["true"]'
    sqlite_fleet.configure(mine)
    skill = tmp_path / ".openclaw/skills/taskctl/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("Mine")
    assert setup("openclaw", "--write").exit_code == 5
    assert (skill.read_text(), sqlite_fleet.config.path.read_text()) == ("Mine", mine)
    assert setup("openclaw", "--write", "--force", "--no-mcp").exit_code == 0
    assert sqlite_fleet.config.path.read_text().startswith(mine)
    assert list(sqlite_fleet.config.file.transports) == ["human", "openclaw"]
    assert not (sqlite_fleet.home / "openclaw.argv").exists()


def test_a_failing_program_stops_setup_and_a_missing_one_is_left_to_do(sqlite_fleet, setup, tmp_path):
    sqlite_fleet.script("codex", "echo broken >&2; exit 1")
    failed = setup("codex", "--write")
    assert (failed.exit_code, "broken" in failed.stderr, list(tmp_path.iterdir())) == (75, True, [])
    assert "Still to do: Register the MCP server" in setup("codex", "--write", PATH=os.devnull).stdout


def test_setup_writes_a_workers_table_and_replaces_none(sqlite_fleet, setup):
    sqlite_fleet.configure('# Mine\n[workers.other]\ncommand = ["true"]')
    assert '[workers."a.b"]\nrunner = "codex"' in setup("codex", "--agent", "a.b").stdout
    assert setup("codex", "--agent", "a.b", "--write").exit_code == 0
    assert setup("claude", "--agent", "other", "--write").exit_code == 5
    workers = sqlite_fleet.config.file.workers
    assert {name: worker.runner for name, worker in workers.items()} == {"other": None, "a.b": "codex"}


def test_setup_refuses_the_operators_id_an_agents_write_and_copying_a_password(setup, tmp_path):
    assert setup("claude", "--agent", "Human").exit_code == 2
    assert setup("claude", "--write", "--as", "coder").exit_code == 4
    url = f"postgresql://me:hunter2@/board?host={tmp_path}"
    shown, written = (setup("claude", *more, TASKCTL_DATABASE_URL=url) for more in ([], ["--write"]))
    assert (shown.exit_code, written.exit_code) == (0, 2)
    assert "hunter2" not in shown.output + written.output

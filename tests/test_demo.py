import json
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.harness import Fleet, eventually


@pytest.fixture
def user(tmp_path):
    """Someone whose own settings would wreck the demo if it read them."""
    user = Fleet(tmp_path / "home", "postgresql://not a URL", now=None)
    user.home.mkdir()
    user.configure("not TOML")
    (tmp_path / "tmp").mkdir()
    return user


def variables(user):
    return {"TMPDIR": str(user.home.parent / "tmp"), "TASKCTL_AGENT": "someone", "TASKCTL_WARM": "1"}


def processes_left(user):
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if f"TMPDIR={variables(user)['TMPDIR']}\0".encode() in environment.read_bytes():
                found.append(environment.parent.name)
    return found


def assert_nothing_is_left(user):
    assert [path.name for path in user.home.parent.glob("*/*")] == ["config.toml"]
    assert processes_left(user) == []


def test_the_demo_shows_every_scene_and_leaves_nothing_behind(user):
    demo = user.run("demo", **variables(user))
    assert (demo.returncode, demo.stderr) == (0, "")
    for scene in ("after #3 and #4", "PREEMPTION", "FAILED CHECK", "HANDOFF", "CONTRADICTION", "AGENT TIMEOUT"):
        assert scene in demo.stdout
    assert demo.stdout.index("WORKTREE") < demo.stdout.index("REVIEW") < demo.stdout.index("LANDING")
    assert_nothing_is_left(user)


def test_it_runs_on_an_empty_postgresql_database_and_refuses_one_that_holds_a_board(user, make_fleet):
    with make_fleet("postgresql", empty=True) as fleet:
        demo = user.run("demo", "--json", "--database-url", fleet.url, **variables(user))
        assert demo.returncode == 0, demo.stderr
        assert "agent.timeout" in [json.loads(line)["kind"] for line in demo.stdout.splitlines()]
        again = user.run("demo", "--database-url", fleet.url, **variables(user))
        assert again.returncode == 5 and "already holds a board" in again.stderr
        assert [task["status"] for task in fleet.items("task_query", action="list")] == ["done"] * 6


def test_ctrl_c_in_the_middle_clears_everything_away(user):
    with user.spawn("demo", variables=variables(user)) as demo:
        next(line for line in demo.stdout if "starts #2" in line)
        demo.send_signal(signal.SIGINT)
        assert demo.wait() == 130
    eventually(lambda: not processes_left(user))
    assert_nothing_is_left(user)

"""A backup, and the SQLite file as it is left by a process that a signal has ended."""

import json
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from taskctl.formats import backlog
from tests.harness import Fleet, eventually
from tests.serving import token_for


def titles(fleet):
    return sorted(task["title"] for task in fleet.items("task_query", action="list"))


def test_a_backup_taken_while_others_write_restores_on_the_other_engine(fleet, make_fleet, engine, tmp_path):
    def write():
        while not enough.is_set():
            fleet.call("task_plan", tasks=[{"title": "First half"}, {"title": "Second half"}])
            enough.wait(0.005)

    token_for(fleet, "coder")
    enough = threading.Event()
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        before = eventually(lambda: titles(fleet))
        try:
            saved = Path(fleet.json("backup", tmp_path)["path"])
        finally:
            enough.set()
        writing.result()
    assert (list(tmp_path.iterdir()), saved.stat().st_mode & 0o777) == ([saved], 0o600)
    with make_fleet("sqlite" if engine == "postgresql" else "postgresql") as other:
        other.json("import", "board", saved)
        restored = titles(other)
        assert restored.count("First half") == restored.count("Second half") >= len(before) / 2
        assert [token["agent_id"] for token in other.items("token_manage", action="list")] == ["coder"]
    if engine == "sqlite":
        assert titles(Fleet(tmp_path, f"sqlite:///{saved}")) == restored


def test_a_backup_destroys_nothing_and_invents_no_board(sqlite_fleet, tmp_path):
    fleet, earlier = sqlite_fleet, tmp_path / "earlier.db"
    fleet.task()
    earlier.write_text("precious")
    (tmp_path / "link").symlink_to(fleet.home / "taskctl.db")
    for arguments, exit_code in (
        ([earlier], 5),
        ([tmp_path / "link", "--force"], 2),
        ([fleet.home / "taskctl.db-wal", "--force"], 2),
        ([f"{tmp_path}/missing/"], 3),
        (["-"], 2),
        ([tmp_path / "new.db", "--as", "coder"], 4),
    ):
        assert fleet.cli("backup", *arguments).exit_code == exit_code, arguments
    assert Fleet(tmp_path / "nowhere", None).cli("backup", tmp_path).exit_code == 3
    assert (sorted(path.name for path in tmp_path.iterdir()), earlier.read_text()) == (
        ["earlier.db", "link"],
        "precious",
    )
    fleet.json("backup", earlier, "--force")
    target = Fleet(tmp_path / "target", None)
    earlier.write_bytes(earlier.read_bytes()[:20_000])
    for source, reason in ((fleet.home / "taskctl.db", "in use"), (earlier, "malformed")):
        refused = target.cli("import", "board", source)
        assert (refused.exit_code, reason in refused.stderr) == (2, True), refused.stderr


@pytest.mark.parametrize(
    ("command", "number"),
    [
        ("scheduler run --loop", signal.SIGHUP),
        ("serve --port 0", signal.SIGHUP),
        ("task wait 1", signal.SIGTERM),
        ("task wait 1", signal.SIGINT),
        ("events --follow", signal.SIGUSR1),
    ],
)
def test_the_file_alone_is_the_whole_board_after_a_signal(sqlite_fleet, tmp_path, command, number):
    fleet, pool = sqlite_fleet, sqlite_fleet.board().engine.pool
    fleet.task()
    pool.dispose()
    with fleet.spawn(*command.split(), preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        try:
            eventually((fleet.home / "taskctl.db-shm").exists)
            for _ in range(9):
                fleet.task()
            pool.dispose()
            process.send_signal(number)
            assert process.wait(60) in (-number, 128 + number)
        finally:
            process.kill()
    shutil.copy(fleet.home / "taskctl.db", tmp_path)
    assert len(titles(Fleet(tmp_path, None))) == 10


def test_a_backlog_keeps_its_order_through_a_file_and_reports_its_readers_failure(monkeypatch):
    def write(data):
        may_read.wait()
        taken.append(data)

    monkeypatch.setattr(backlog, "_IN_MEMORY_BYTES", 100)
    taken, may_read = [], threading.Event()
    with backlog.Backlog(write) as output:
        for number in range(2000):
            output.put(b"%d," % number)
            if number == 1000:
                may_read.set()
    assert json.loads(b"[" + b"".join(taken)[:-1] + b"]") == list(range(2000))
    with pytest.raises(ValueError, match="invalid literal"), backlog.Backlog(int) as output:
        output.put(b"text")

"""The scripts in completions/, in real shells."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest

from scripts.generate import ROOT
from tests.conftest import require

FOLDER = ROOT / "completions"
SHELLS = {
    "bash": (["--norc", "--noprofile"], f"source '{FOLDER}/taskctl.bash'"),
    "zsh": (["-f"], f"fpath=('{FOLDER}' $fpath); autoload compinit; compinit -uD; bindkey -e"),
}
COMPLETIONS = {
    "taskctl cron prev": "taskctl cron preview",
    "taskctl task get ": "taskctl task get 1",
    "taskctl task list --assignee=team:c": "taskctl task list --assignee=team:coder",
    "taskctl task plan conf": "taskctl task plan config.toml",
}


@pytest.fixture
def fleet(sqlite_fleet):
    sqlite_fleet.agent("team:coder")
    sqlite_fleet.task("Don't run $(touch ran) `touch ran`")
    sqlite_fleet.configure("")
    yield sqlite_fleet
    assert not (sqlite_fleet.home / "ran").exists()


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen)):
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 65536).decode(errors="replace")
    return found


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_the_line(fleet, shell):
    flags, setup = SHELLS[shell]
    argv = [require(shutil.which(shell), shell), *flags, "-i"]
    terminal, inner = pty.openpty()
    environment = fleet.environment(TERM="xterm", HOME=str(fleet.home))
    streams = {"stdin": inner, "stdout": inner, "stderr": inner}
    with subprocess.Popen(argv, cwd=fleet.home, env=environment, start_new_session=True, **streams) as process:
        try:
            os.write(terminal, f"{setup}; PS1=rea''dy\n".encode())
            read_until(terminal, "ready")
            for typed, expected in COMPLETIONS.items():
                # Ctrl-A goes to the start of the line, so that the completed line is echoed and not run.
                os.write(terminal, f"{typed}\t\x01echo LI''NE \n".encode())
                assert read_until(terminal, r"LINE (.*?)\r?\n[\s\S]*ready")[1] == expected
        finally:
            process.kill()
            os.close(terminal)
            os.close(inner)


def test_fish_offers_the_same(fleet):
    fish = require(shutil.which("fish"), "fish")
    script = "source $argv[1]; for line in $argv[2..]; complete -C $line; end"
    argv = [fish, "--no-config", "-c", script, FOLDER / "taskctl.fish", *COMPLETIONS]
    environment = fleet.environment(HOME=str(fleet.home))
    offered = subprocess.run(argv, cwd=fleet.home, env=environment, capture_output=True, text=True).stdout.splitlines()
    assert [line.partition("\t")[0] for line in offered] == [line.split()[-1] for line in COMPLETIONS.values()]
    assert "Don t run" in offered[1]

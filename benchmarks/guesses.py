"""Runs guessed commands, each against a fresh copy of one small board, and shows what each did.

The file holds one shell command a line; blank lines and comments are skipped. An exit code of 0 only says that the
command was understood, so read the output to judge whether it did the job. `--describe` says what is on the board.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.harness import TASKCTL, Fleet

BOARD = """\
Agents: coder (python), reviewer, writer. Project: shop, a Git repository in ./shop.
Tasks:  1 todo, coder, high, tag bug      2 todo, unassigned, low       3 in progress, coder, run 1, a comment
        4 blocked, writer                 5 todo, parent of 6 and 7     8 todo, waits for 1
        9 done    10 cancelled            11 in review, by a person     12 todo, overdue       13 todo, in shop
Also:   escalation 1 (a question on task 4), wake job 1, template 1, webhook source 1 (github), token 1 (coder).
Files:  plan.yaml, notes.md, tasks.csv, ./agent.sh, and another repository in ./site."""
_FILES = {
    "plan.yaml": "- {key: a, title: Design it}\n- {title: Build it, depends_on: a}\n",
    "notes.md": "# Notes\n\nThe form loses its state.\n",
    "tasks.csv": "title,priority\nWrite the guide,high\n",
}
# Programs that a guess may start, and that must not be the real ones.
_STAND_INS = ("agent.sh", "claude", "codex", "openclaw", "systemctl", "loginctl", "crontab")


def _seed(folder: Path) -> None:
    for name, text in _FILES.items():
        (folder / name).write_text(text)
    fleet = Fleet(folder, None, now=None)
    for name in _STAND_INS:
        fleet.script(name, "exit 0")
    for name in ("shop", "site"):
        git = ["git", "-C", folder / name, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        (folder / name).mkdir()
        subprocess.run([*git, "init", "-qb", "main"], check=True)
        subprocess.run([*git, "commit", "-qm", "Start", "--allow-empty"], check=True)
    fleet.configure('[transports.human]\ncommand = ["true"]\n\n[projects.shop]\npath = "shop"\n')
    fleet.agent("coder", capabilities="python", max_concurrent_tasks=3)
    fleet.agent("reviewer")
    fleet.agent("writer")
    for title, fields in {
        "Fix the login bug": {"assigned_to_agent": "coder", "priority": "high", "tags": "bug"},
        "Update the README": {"priority": "low", "description": "The install steps are old."},
        "Add rate limiting": {"assigned_to_agent": "coder"},
        "Write the release notes": {"assigned_to_agent": "writer"},
        "Redesign checkout": {},
        "Checkout: the form": {"parent_task_id": 5},
        "Checkout: payments": {"parent_task_id": 5},
        "Deploy": {"depends_on": 1},
        "Set up CI": {"status": "done"},
        "Try the old database": {"status": "cancelled"},
        "Speed up search": {"assigned_to_agent": "coder", "reviewer": "human"},
        "Renew the certificate": {"deadline": "yesterday"},
        "Add a cart": {"project": "shop"},
    }.items():
        fleet.task(title, **fields)
    fleet.call("task_claim", task_id=3, by="coder")
    fleet.call("task_comment", task_id=3, content="The limiter works; tests are next.", by="coder")
    fleet.call("escalation_trigger", task_id=4, reason="Is this release 2.0 or 1.9?", by="writer")
    fleet.status(4, "blocked", note="Needs the version number", by="writer")
    fleet.status(11, "in_progress", by="coder")
    fleet.status(11, "done", note="Added an index", by="coder")
    fleet.json("cron", "create", "mail", "--agent", "writer", "--cron", "0 9 * * *", "-m", "Read the mail")
    fleet.json("template", "create", "standup", "--cron", "0 9 * * mon-fri", "--title", "Standup")
    fleet.json("webhook-source", "create", "github", "--scheme", "github")
    fleet.json("token", "create", "coder")
    fleet.board().engine.pool.dispose()


def _try(command: str, folder: Path, seconds: float) -> tuple[int | None, str]:
    """No exit code for a command that was still running, as a server or a follower should be."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("TASKCTL_", "XDG_"))}
    variables |= {"HOME": str(folder), "TASKCTL_HOME": str(folder), "TASKCTL_WARM": "0"}
    variables["PATH"] = os.pathsep.join([str(folder), str(Path(TASKCTL).parent), os.environ["PATH"]])
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    shell = ["bash", "-o", "pipefail", "-c", command]
    with subprocess.Popen(shell, cwd=folder, env=variables, text=True, start_new_session=True, **streams) as process:
        try:
            output = process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return None, process.communicate()[0]
        return process.returncode, output


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.guesses", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--describe", action="store_true", help="Say what is on the board.")
    parser.add_argument("--seconds", type=float, default=10, help="How long a command may run. Default: 10.")
    parser.add_argument("--width", type=int, default=600, help="Characters of output to show. Default: 600.")
    options = parser.parse_args()
    if options.describe or not options.file:
        print(BOARD)
        return 0
    lines = [line.strip() for line in options.file.read_text(encoding="utf-8-sig").splitlines()]
    exit_codes = []
    with tempfile.TemporaryDirectory(prefix="taskctl-guesses-") as scratch:
        original = Path(scratch, "original")
        original.mkdir()
        _seed(original)
        for number, command in enumerate((line for line in lines if line and not line.startswith("#")), 1):
            exit_code, output = _try(command, shutil.copytree(original, Path(scratch, str(number))), options.seconds)
            exit_codes.append(exit_code)
            verdict = "still running" if exit_code is None else f"exit {exit_code}"
            cut = "…" * (len(output) > options.width)
            print(f"{number}. [{verdict}] {command}\n{output[: options.width].rstrip()}{cut}\n", flush=True)
    failed = [str(number) for number, exit_code in enumerate(exit_codes, 1) if exit_code]
    print(f"{len(exit_codes) - len(failed)} of {len(exit_codes)} ran. Failed: {', '.join(failed) or 'none'}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

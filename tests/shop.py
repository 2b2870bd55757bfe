"""A real repository that is a fleet's project, `shop`."""

import json
import os
import subprocess
import threading
from pathlib import Path

from taskctl.projects.calls import through
from taskctl.projects.lander import Lander

LANDED = "taskctl/landed"
# Fails on a file that says BROKEN, and where `oil` and `water` are both there.
CHECK = "! grep -rs --exclude=.git BROKEN . && ! ls oil water >/dev/null 2>&1"
# Whoever runs the tests keeps their own Git settings out of them.
NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_PERSON = {
    f"GIT_{who}_{key}": value
    for who in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "user"), ("EMAIL", "user@localhost"))
}


def git(folder, *arguments):
    environment = os.environ | NO_SETTINGS | _PERSON | {"GIT_OPTIONAL_LOCKS": "0"}
    done = subprocess.run(["git", "-C", folder, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write(folder, files):
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if text is None else path.write_text(text)


class Shop:
    def __init__(self, fleet, files=None, clone_of=None, **settings):
        self.fleet, self.root, self.log = fleet, fleet.home / "shop", fleet.home / "checks.log"
        if clone_of:
            git(fleet.home, "clone", "--quiet", clone_of, self.root)
        else:
            git(fleet.home, "init", "--quiet", "--template=", "--initial-branch=main", self.root)
            self.commit(files or {"README": "A shop\n", "prices": "tea 1\n"})
        self.log.touch()
        self.configure(**settings)

    def configure(self, more="", **settings):
        settings = {"path": str(self.root), "check": "tests"} | settings
        table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items() if value is not None)
        check = json.dumps(["sh", "-c", f"pwd >> {self.log}; {CHECK}"])
        self.fleet.configure(f"[checks.tests]\ncommand = {check}\n\n[projects.shop]\n{table}\n{more}")

    def git(self, *arguments):
        return git(self.root, *arguments)

    def commit(self, files):
        """As the user, in their checkout."""
        write(self.root, files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", "The user's own")

    def start(self, files=None, by="coder", task_id=None, **fields):
        """Returns the task, and its worktree with these files written."""
        task_id = task_id or self.fleet.task(**{"project": "shop"} | fields)
        self.fleet.status(task_id, "in_progress", by=by)
        folder = self.worktree(task_id, by)
        write(folder, files or {})
        return task_id, folder

    def worktree(self, task_id, by="coder"):
        return Path(self.fleet.call("task_worktree", task_id=task_id, by=by)["path"])

    def finish(self, files=None, by="coder", **fields):
        task_id, _ = self.start(files, by, **fields)
        self.fleet.status(task_id, "done", by=by, note="Finished")
        return task_id

    def land(self):
        call = through(self.fleet.session().call)
        return Lander(self.fleet.config, "shop", call, threading.Event()).run_round(wait=True)

    def status(self, *task_ids):
        return [self.fleet.get(task_id)["status"] for task_id in task_ids]

    def files(self, revision=LANDED):
        return self.git("ls-tree", "-r", "--name-only", revision).split("\n")

    def checks_run(self):
        """The folder of each run since this was last asked."""
        folders = self.log.read_text().splitlines()
        self.log.write_text("")
        return folders

    def worktrees(self):
        """Those that Git knows of, and any folder that is left."""
        known = [
            line for line in self.git("worktree", "list", "--porcelain").split("\n") if line.startswith("worktree")
        ]
        return known[1:] + list(self.fleet.home.glob("worktrees/*/*"))

    def task_branches(self):
        return self.git("for-each-ref", "--format=%(refname:short)", "refs/heads/taskctl/task-*").split()

    def alerts(self, trigger, status="pending"):
        return [
            one for one in self.fleet.items("escalation_query", status=status) if one["trigger_condition"] == trigger
        ]

    def make_dirty(self):
        """A stash, a staged change, an unstaged one and an untracked file."""
        write(self.root, {"README": "Stashed\n"})
        self.git("stash", "--quiet")
        write(self.root, {"README": "Staged\n"})
        self.git("add", "README")
        write(self.root, {"README": "Staged, then edited\n", "notes": "Untracked\n"})

    def users_state(self):
        """Every byte of their files and index, and all their refs."""
        files = {
            path: path.read_bytes() for path in self.root.rglob("*") if path.is_file() and ".git" not in path.parts
        }
        own = {name: (self.root / ".git" / name).read_bytes() for name in ("index", "HEAD", "config")}
        refs = [line for line in self.git("for-each-ref").split("\n") if "refs/heads/taskctl/" not in line]
        return files, own, refs, self.git("stash", "list")

"""A board whose calls may use a helper, and ways to watch that helper from outside."""

import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import taskctl
from tests.harness import eventually


class Warm:
    """Has a runtime folder of its own, so every helper found there is one that the test started."""

    def __init__(self, fleet):
        self.fleet = fleet
        # pytest's own folders are too long to hold a socket.
        self.runtime = Path(tempfile.mkdtemp(prefix="warm-", dir="/tmp"))
        self.folder = self.runtime / f"taskctl-{os.geteuid()}"
        self.variables = {"TASKCTL_WARM": "1", "XDG_RUNTIME_DIR": str(self.runtime)}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in self.helpers():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            wait_until_gone(pid)
        shutil.rmtree(self.runtime)

    def run(self, *arguments, **options):
        return self.fleet.run(*arguments, **self.variables | options)

    def spawn(self, *arguments, **options):
        return self.fleet.spawn(*arguments, variables=self.variables, **{"stdin": subprocess.DEVNULL} | options)

    def served(self, *arguments, **options):
        """Runs a call that the helper must answer."""
        before = self.calls()
        result = self.run(*arguments, **options)
        assert self.calls() == before + 1, f"{arguments} ran cold"
        return result

    def json(self, *arguments, **options):
        result = self.served(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def start(self):
        assert self.run("--version").returncode == 0
        return self.wait_until_ready()

    def wait_until_ready(self):
        eventually(lambda: self.sockets() and self.workers())
        return self.pid

    def helpers(self):
        held = []
        for path in self.folder.glob("*.lock"):
            with suppress(FileNotFoundError), path.open("rb") as record:
                try:
                    fcntl.flock(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    held += map(int, record.read().split()[:1])
        return held

    @property
    def pid(self):
        [pid] = self.helpers()
        return pid

    def sockets(self):
        return [path for path in self.folder.glob("*") if not path.suffix]

    def calls(self):
        return sum(int(record.read_text().split()[1]) for record in self.folder.glob("*.lock"))

    def workers(self):
        return [int(pid) for pid in Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()]

    def busy_workers(self):
        """Those that have taken on a caller's folder, and so have its whole request."""
        folders = []
        for pid in self.workers():
            with suppress(OSError):
                folders.append((pid, os.readlink(f"/proc/{pid}/cwd")))
        return [pid for pid, folder in folders if folder != "/"]

    def use_copy_of_the_code(self, **replacements):
        """For a test that edits the code. `IDLE_SECONDS=1` sets that constant in the copy."""
        copy = shutil.copytree(taskctl.__path__[0], self.runtime / "code" / "taskctl")
        self.variables["PYTHONPATH"] = str(copy.parent)
        for name, value in replacements.items():
            [source] = [path for path in (copy / "warm").glob("*.py") if f"\n{name} = " in path.read_text()]
            source.write_text(source.read_text().replace(f"\n{name} = ", f"\n{name} = {value}  # "))
        return copy

    @contextmanager
    def stand_in(self):
        """A plain listening socket in the helper's place, while the real one is frozen."""
        [path] = self.sockets()
        with self.frozen(), socket.socket(socket.AF_UNIX) as listener:
            path.unlink()
            listener.bind(str(path))
            listener.listen()
            yield listener

    @contextmanager
    def frozen(self):
        pid = self.pid
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_until_gone(*pids):
    eventually(lambda: not any(map(is_alive, pids)))

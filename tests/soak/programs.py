"""What taskctl itself starts: a worker's program, a pushed agent's turn, and the transport to the person."""

import fcntl
import os
import random
import re
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.soak.ledger import CONFLICT, Ledger

LEASE_SECONDS = 5
RESUME = "Go on with your running tasks"
# What each run uses.
TOKENS = 100
# Files in the board's home, which tell the programs what kind of time it is.
PROVIDER_DOWN, CALM = "provider-down", "calm"
NO_CLASH = "Change no shared file"
HOME = Path(os.environ.get("TASKCTL_HOME", "."))


@contextmanager
def _working_on(ledger, task_id):
    """The kernel is the witness: it frees the lock only when its holder has finished or died."""
    with open(HOME / "locks" / str(task_id), "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            ledger.note("overlap", task_id=task_id, agent=os.environ["TASKCTL_AGENT"])
        yield


def work(ledger):
    task_id, run_id = int(os.environ["TASKCTL_TASK"]), int(os.environ["TASKCTL_RUN"])
    chance = random.Random(f"{os.environ['SOAK_SEED']} {run_id}")
    guard = os.getppid()
    with suppress(FileNotFoundError), open(HOME / PROVIDER_DOWN, "r+") as flag:
        ledger.note("outage", run_id=run_id)
        print(run_id, file=flag, flush=True)
        print("API Error: 529 Overloaded")
        sys.exit(1)
    with _working_on(ledger, task_id):
        # Some outlast a lease, so that they live on renewals.
        time.sleep(LEASE_SECONDS + 3 if chance.random() < 0.08 else chance.uniform(0.05, 1))
        if os.getppid() != guard or _worker_is_frozen(guard):
            # It should be ended. It stays for as long as a real agent would, and so could meet its successor.
            time.sleep(60)
        ledger.note("usage sent")
        if not ledger.call("usage", "record", "--input-tokens", TOKENS)[0]:
            ledger.note("usage recorded")
        if os.environ.get("TASKCTL_ROLE") == "review":
            commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
            give_verdict(ledger, task_id, commit, chance)
            return
        if os.environ.get("TASKCTL_PROJECT"):
            _edit(task_id, run_id, may_clash=NO_CLASH not in sys.stdin.read())
        endings = ["succeed", "fail", "report", "ask"]
        ending = chance.choices(endings, [5, 0, 3, 0] if (HOME / CALM).exists() else [5, 1, 3, 1])[0]
        if ending == "report" and not ledger.insist("task", "status", task_id, "done", expecting=[CONFLICT])[0]:
            ledger.note("done", task_id=task_id, run_id=run_id)
        if ending == "ask":
            code, asked = ledger.insist("escalation", "trigger", task_id, "--reason", f"May run {run_id} go on?")
            if not code:
                ledger.note("asked", id=asked["id"], reason=asked["reason"])
    sys.exit(ending == "fail")


def _worker_is_frozen(guard):
    def status(pid):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()

    with suppress(OSError):
        return status(status(guard)[1])[0] == "T"
    return False


def _edit(task_id, run_id, may_clash):
    """Tasks that add to NEWS at once conflict. Those that take the next number pass the check only one at a time."""
    Path("work").mkdir(exist_ok=True)
    Path("work", str(task_id)).write_text(f"Run {run_id}\n")
    kind = random.Random(task_id).random() if may_clash else 1
    if kind < 0.3:
        lines = [line for line in Path("NEWS").read_text().splitlines() if line[0] not in "<=>|"]
        Path("NEWS").write_text("".join(f"{line}\n" for line in dict.fromkeys([*lines, f"Task {task_id}"])))
    elif kind < 0.7:
        for own in Path("numbers").glob(f"*.{task_id}"):
            own.unlink()
        Path("numbers", f"{len(os.listdir('numbers'))}.{task_id}").touch()


def give_verdict(ledger, task_id, commit, chance):
    if chance.random() < 0.2 and not (Path(ledger.path).parent / CALM).exists():
        ledger.insist("task", "reject", task_id, "--reason", f"Not {commit}", expecting=[CONFLICT])
    else:
        ledger.note("approving", task_id=task_id, commit=commit)
        ledger.insist("task", "approve", task_id, "--commit", commit, expecting=[CONFLICT])


def freeze_in_a_transaction(_ledger):
    from taskctl.client.connect import local_board
    from taskctl.store.statements import driver_of

    class Frozen:
        def read(self, _size=0):
            os.kill(os.getpid(), signal.SIGSTOP)

    with local_board(None).write() as tx:
        if tx.board.engine.name == "postgresql":
            driver_of(tx.connection).cursor().copy_expert("COPY task_search FROM STDIN", Frozen())
        Frozen().read()


def take_turn(ledger):
    """It starts only what it is told to. A wake job makes it finish what a killed turn left running."""
    text, agent = _receive(ledger), os.environ["TASKCTL_AGENT"]
    with open(f"locks/{agent}", "w") as one_turn_at_a_time:
        fcntl.flock(one_turn_at_a_time, fcntl.LOCK_EX)
        task_ids = [int(task_id) for task_id in re.findall(r"^START #(\d+)", text, re.MULTILINE)]
        if RESUME in text:
            code, running = ledger.insist("task", "list", "--assignee", agent, "--status", "in_progress")
            task_ids += [] if code else [task["id"] for task in running["items"]]
        for task_id in task_ids:
            if not ledger.insist("task", "status", task_id, "in_progress", expecting=[CONFLICT])[0]:
                with _working_on(ledger, task_id):
                    time.sleep(0.2)
                if not ledger.insist("task", "status", task_id, "done", expecting=[CONFLICT])[0]:
                    ledger.note("done", task_id=task_id, run_id=None)


def tell_person(ledger):
    _receive(ledger)
    open("doorbell", "w").close()


def _receive(ledger):
    text = sys.stdin.read()
    ledger.note("received", recipient=os.environ["TASKCTL_AGENT"], id=int(os.environ["TASKCTL_MESSAGE_ID"]), text=text)
    return text


if __name__ == "__main__":
    # A file-size limit that stands in for the board's full disk must not reach the ledger.
    hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    resource.setrlimit(resource.RLIMIT_FSIZE, (hard_limit, hard_limit))
    roles = {role.__name__: role for role in (work, take_turn, tell_person, freeze_in_a_transaction)}
    roles[sys.argv[1]](Ledger(HOME / "ledger"))

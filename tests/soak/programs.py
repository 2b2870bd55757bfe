"""What taskctl itself starts: a worker's program, a pushed agent's turn, and the transport to the person."""

import fcntl
import os
import random
import re
import resource
import sys
import time
from contextlib import contextmanager

from tests.soak.ledger import CONFLICT, Ledger

LEASE_SECONDS = 5
RESUME = "Go on with your running tasks"


@contextmanager
def _working_on(ledger, task_id):
    """The kernel is the witness: it frees the lock only when its holder has finished or died."""
    with open(f"locks/{task_id}", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            ledger.note("overlap", task_id=task_id, agent=os.environ["TASKCTL_AGENT"])
        yield


def work(ledger):
    task_id, run_id = int(os.environ["TASKCTL_TASK"]), int(os.environ["TASKCTL_RUN"])
    chance = random.Random(f"{os.environ['SOAK_SEED']} {run_id}")
    guard = os.getppid()
    with _working_on(ledger, task_id):
        # Some outlast a lease, so that they live on renewals.
        time.sleep(LEASE_SECONDS + 3 if chance.random() < 0.08 else chance.uniform(0.05, 1))
        if os.getppid() != guard:
            # It should have been ended. It stays for as long as a real agent would, and so meets its successor.
            time.sleep(60)
        ending = chance.choices(["succeed", "fail", "report", "ask"], [5, 1, 3, 1])[0]
        if ending == "report" and not ledger.insist("task", "status", task_id, "done", expecting=[CONFLICT])[0]:
            ledger.note("done", task_id=task_id, run_id=run_id)
        if ending == "ask":
            code, asked = ledger.insist("escalation", "trigger", task_id, "--reason", f"May run {run_id} go on?")
            if not code:
                ledger.note("asked", id=asked["id"], reason=asked["reason"])
    sys.exit(ending == "fail")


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
    {"work": work, "take_turn": take_turn, "tell_person": tell_person}[sys.argv[1]](Ledger("ledger"))

"""Edits to a throwaway copy of the package. Each is a file, the text to find in it, and the text to put there."""

import shutil
from pathlib import Path

import taskctl

GUARDS = {
    # SQLite has no way to write without its lock.
    "write-lock": [("store/postgres.py", "SELECT {lock};", "")],
    "run-id": [("runs/reports.py", "    require_run(tx, task, report.last_run, args.run_id, args.status)\n", "")],
    "delivery-id": [
        ("webhooks/intake.py", "one.delivery_id or position", "position"),
        ("webhooks/intake.py", '"delivery_id": arrival.delivery_id', '"delivery_id": None'),
    ],
    "commit-before-reply": [("server/hooks.py", "answer = await asyncio.shield(stored)", "answer = {}")],
    "idempotency-key": [("tasks/create.py", '"uuid": str(uuid4()),', '"uuid": str(uuid4()), "idempotency_key": None,')],
    # The key alone is a second guard, so the move past the tick goes too.
    "cron-tick": [
        ("cron/firing.py", '"next_run_at": following if again else None', '"next_run_at": tick'),
        ("cron/templates.py", '"idempotency_key": f', '"idempotency_key": None and f'),
    ],
    "program-guard": [("programs/guard.py", "for number in (signal.SIGTERM, signal.SIGKILL):", "for number in ():")],
    "program-deadline": [("programs/guard.py", "deadline - time.time()", "3600")],
    "ctrl-z": [("store/signals.py", "signal.SIGTSTP: _on_suspend, ", "")],
    "holder-name": [("store/lock_holder.py", 'Holder(f"{name} (pid {pid})", int(pid)', 'Holder("a process", None')],
    "eviction": [("store/postgres.py", "        if is_frozen:", "        if False:")],
    "answer-deadline": [("store/postgres_driver.py", "                link.cut()", "                pass")],
    "outage": [("worker/output.py", "return trouble_at_end(**self.last_words())", "return None")],
    "budget": [("runs/budgets.py", '        return budget["period_end"] or _FOR_EVER\n', "        return None\n")],
    "review": [("runs/reviews.py", 'return "pending" if reviewer else "approved"', 'return "approved"')],
    "landing-check": [("projects/landing.py", "return self._checks.run_on(steps[-1].commit, checks)", "return None")],
    "watchdog": [("scheduler/watchdog.py", "    record(tx, new)\n", "")],
    "told-once": [("scheduler/watchdog.py", 'if alert["id"] not in lasting]', "]")],
}
ON_POSTGRESQL = ("write-lock", "eviction", "answer-deadline")
# Waits of minutes, which a short run cannot afford.
SHORT_WAITS = [
    ("delivery/receipts.py", "min(30 * 2 ** min(attempts - 1, 10), 3600)", "attempts"),
    (
        "delivery/routing.py",
        "timedelta(seconds=batch.wait_seconds * (1 + len(batch.fallbacks))) + SENDER_GRACE",
        "timedelta(seconds=8)",
    ),
    ("delivery/person.py", "BATCH_WINDOW = timedelta(minutes=5)", "BATCH_WINDOW = timedelta(seconds=2)"),
    ("scheduler/watchdog.py", "began + 60 * self.minutes", "began + 5 * self.minutes"),
    ("store/engine.py", "LOCK_WAIT_SECONDS = 120", "LOCK_WAIT_SECONDS = 30"),
    ("store/postgres.py", "EVICTION_SECONDS = 60", "EVICTION_SECONDS = 5"),
    ("store/postgres_driver.py", "\nANSWER_SECONDS = 60", "\nANSWER_SECONDS = 5"),
    ("store/postgres_driver.py", "FIRST_ANSWER_SECONDS = 10", "FIRST_ANSWER_SECONDS = 5"),
]


def copy_code(folder, edits):
    """The soak's own programs are copied too, so that work on the tree does not change a run."""
    package = shutil.copytree(taskctl.__path__[0], folder / "taskctl")
    shutil.copytree(Path(__file__).parent, folder / "tests" / "soak")
    for name, old, new in edits:
        source = (package / name).read_text()
        if source.count(old) != 1:
            raise LookupError(f"taskctl/{name} must hold this exactly once: {old}")
        (package / name).write_text(source.replace(old, new))
    return folder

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
}
# A message is tried again after 30 s or, if its sender was killed, after two minutes. A short run cannot wait for that.
SHORT_WAITS = [
    ("delivery/receipts.py", "min(30 * 2 ** (attempts - 1), 3600)", "attempts"),
    ("delivery/routing.py", "timedelta(seconds=parcel.wait_seconds) + SENDER_GRACE", "timedelta(seconds=8)"),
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

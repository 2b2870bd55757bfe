"""Notes, time and comments on a task. From its assignee they count as activity, and renew its claim."""

from taskctl.runs.leases import live_run, renew_claims
from taskctl.runs.updates import tell_of_comment
from taskctl.store.rows import Task
from taskctl.store.tables.tasks import tasks, work_logs
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.comments import store_comment
from taskctl.tasks.fields import changed
from taskctl.tasks.ownership import require_has_worked_on


def note_activity(tx: Tx, task: Task, actor: str, minutes: int | None = None) -> Task:
    changes = {"updated_at": tx.now, "actual_minutes": task["actual_minutes"] + (minutes or 0)}
    if actor == task["assigned_to_agent"]:
        changes |= {"last_activity_at": tx.now, "waiting_since": tx.now}
        if task["status"] != "review":
            renew_claims(tx, [live_run(tx, task)])
    tx.update(tasks, task["id"], changes)
    return changed(task, changes)


def add_log(tx: Tx, task: Task, actor: str, entry: Row) -> Row:
    if entry["action"] != "note" or entry["time_spent_minutes"]:
        require_has_worked_on(tx, task, "log time or changes on it; anyone may log a note")
    note_activity(tx, task, actor, entry["time_spent_minutes"])
    tx.emit(f"task.{entry['action']}", {"notes": (entry["notes"] or "")[:200]}, task_id=task["id"], actor=actor)
    return tx.insert(work_logs, entry | {"task_id": task["id"], "agent_id": actor, "created_at": tx.now})


def add_comment(
    tx: Tx,
    task: Task,
    author: str,
    author_type: str,
    content: str,
    *,
    is_internal: bool = False,
    untrusted: bool = False,
) -> Row:
    """A running task's agent is told of a comment by a person or the system."""
    comment = store_comment(tx, task, author, author_type, content, is_internal, untrusted)
    note_activity(tx, task, author)
    if author_type != "agent" and not is_internal:
        tell_of_comment(tx, task, author, content, untrusted)
    return comment

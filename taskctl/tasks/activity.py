"""Notes, time and comments on a task. From its assignee they count as activity."""

from taskctl.runs.leases import renew_all_of
from taskctl.store.tables.comments import task_comments
from taskctl.store.tables.tasks import tasks, work_logs
from taskctl.store.transaction import Row, Tx


def note_activity(tx: Tx, task: Row, actor: str, minutes: int | None = None) -> Row:
    changes = {"updated_at": tx.now, "actual_minutes": task["actual_minutes"] + (minutes or 0)}
    if actor == task["assigned_to_agent"]:
        changes |= {"last_activity_at": tx.now, "waiting_since": tx.now}
        if task["status"] == "in_progress":
            renew_all_of(tx, actor, task["id"])
    tx.update(tasks, task["id"], changes)
    return task | changes


def add_log(tx: Tx, task: Row, actor: str, entry: Row) -> Row:
    note_activity(tx, task, actor, entry["time_spent_minutes"])
    tx.emit(f"task.{entry['action']}", {"notes": (entry["notes"] or "")[:200]}, task_id=task["id"], actor=actor)
    return tx.insert(work_logs, entry | {"task_id": task["id"], "agent_id": actor, "created_at": tx.now})


def add_comment(
    tx: Tx,
    task: Row,
    author: str,
    author_type: str,
    content: str,
    *,
    is_internal: bool = False,
    untrusted: bool = False,
) -> Row:
    """The log row holds none of the text, so an internal comment cannot leak through it."""
    fields = {"task_id": task["id"], "author": author, "author_type": author_type, "content": content}
    comment = tx.insert(
        task_comments, fields | {"is_internal": is_internal, "untrusted": untrusted, "created_at": tx.now}
    )
    note_activity(tx, task, author)
    tx.log(task["id"], "comment", author, details={"comment_id": comment["id"]})
    return comment

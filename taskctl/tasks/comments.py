"""Storing a comment. `runs/activity.py` adds what it means for a run."""

from taskctl.store.rows import Task
from taskctl.store.tables.comments import task_comments
from taskctl.store.transaction import Row, Tx


def store_comment(
    tx: Tx, task: Task, author: str, author_type: str, content: str, is_internal: bool = False, untrusted: bool = False
) -> Row:
    """The log row holds none of the text, so an internal comment cannot leak through it."""
    fields = {"task_id": task["id"], "author": author, "author_type": author_type, "content": content}
    comment = tx.insert(
        task_comments, fields | {"is_internal": is_internal, "untrusted": untrusted, "created_at": tx.now}
    )
    tx.log(task["id"], "comment", author, details={"comment_id": comment["id"]})
    return comment

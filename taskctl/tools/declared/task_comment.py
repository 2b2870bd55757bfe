"""Comments."""

from typing import Annotated

from taskctl.errors import Forbidden
from taskctl.formats.inputs import Flags, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import HUMAN, AgentId, FilledText, one_of
from taskctl.runs.activity import add_comment
from taskctl.store.paging import Listing, page
from taskctl.store.tables.comments import task_comments
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import TaskRef, get_task
from taskctl.tools.declaration import action


class NewComment(TaskRef):
    content: FilledText = required("The comment")
    author: AgentId | None = optional("Default: the caller")
    author_type: Annotated[str, one_of("human", "agent", "system")] | None = optional("Who is speaking")
    is_internal: Annotated[bool, Flags("--internal")] = optional("Never shown to agents", False)


class Comments(Listing, TaskRef):
    pass


@action(
    "task_comment",
    "tasks_write",
    "task comment TASK_ID CONTENT",
    'task comment 7 "The fix is on staging"',
    aliases=("task note|annotate|progress", "task comment|comments add"),
    fallbacks=("task log", "task update TASK_ID"),
)
def comment(tx: Tx, args: NewComment) -> Json:
    """Comment on a task."""
    author = tx.actor(args.author)
    if args.author_type not in (None, "agent") and not tx.is_admin:
        raise Forbidden(f"{tx.caller} cannot comment with the author_type {args.author_type}")
    author_type = args.author_type or ("human" if author == HUMAN else "agent")
    return add_comment(tx, get_task(tx, args.task_id), author, author_type, args.content, is_internal=args.is_internal)


@action(
    "task_comment_query",
    "tasks_read",
    "task comments TASK_ID",
    "task comments 7 --all",
    listed=False,
    columns="id created_at author content",
    aliases=("task notes", "task comment|comments list"),
)
def comments(tx: Tx, args: Comments) -> Json:
    """List a task's comments, the newest first."""
    found = task_comments.select().where(task_comments.c.task_id == get_task(tx, args.task_id)["id"])
    visible = found if tx.is_operator else found.where(~task_comments.c.is_internal)
    return page(tx, args, visible.order_by(task_comments.c.id.desc()), long=("metadata",))

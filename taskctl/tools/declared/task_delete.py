"""Deleting tasks, and clearing what they leave in the database's files."""

from glob import escape, glob

from taskctl.config.permissions import OPERATOR
from taskctl.formats.inputs import optional
from taskctl.formats.jsonio import Json
from taskctl.runs.bulk import Selection
from taskctl.store.engine import Engine
from taskctl.store.transaction import Tx
from taskctl.tasks.deletion import delete_tasks
from taskctl.tasks.subtasks import subtasks_of
from taskctl.tools.declaration import NoInput, Outcome, action


class Deletion(Selection):
    cascade: bool = optional("Their subtasks too", False)


def _compact(engine: Engine) -> list[str]:
    copies = glob(f"{escape(engine.location)}.*.bak") if engine.name == "sqlite" else []
    return [*filter(None, [engine.compact()]), *(f"The copy made by an upgrade is unchanged: {it}" for it in copies)]


@action("task_delete", OPERATOR, "task delete TASK_IDS...", "task delete 7", aliases=("task purge|destroy|erase",))
def delete(tx: Tx, args: Deletion) -> Outcome:
    """Remove tasks for good, with their history, runs, logs and messages.

    It is for a task that was made by mistake or holds a secret. To drop work and keep its record, cancel it.
    """
    args.require_as_seen(tx)
    subtasks = [task["id"] for task in subtasks_of(tx, args.ids)] if args.cascade else []
    result: Json = delete_tasks(tx, [*args.ids, *subtasks])
    return lambda: result | {"warnings": [*result["warnings"], *_compact(tx.board.engine)]}


@action("db_compact", OPERATOR, "db compact", "db compact", writes=False, aliases=("db vacuum",))
def compact(tx: Tx, args: NoInput) -> Outcome:
    """Clear deleted text out of the database's files. `task delete` does this itself."""
    return lambda: {"engine": tx.board.engine.name, "warnings": _compact(tx.board.engine)}

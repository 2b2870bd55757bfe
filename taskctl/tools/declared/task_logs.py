"""What a task's programs and checks printed. `task logs` pages through it."""

from typing import Annotated

from pydantic import Field

from taskctl.formats.inputs import Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import Id
from taskctl.runs.logs import read_log
from taskctl.store.transaction import Tx
from taskctl.tools.declaration import action

_Position = Annotated[int, Field(ge=0, lt=2**62)]


class LogPage(Input):
    task_id: Id = required("The task")
    run_id: _Position | None = optional("Default: its latest run")
    after: _Position = optional("The last page's cursor", 0)
    tail: bool = optional("Only the end", False)
    raw: bool = optional("JSON lines as printed", False)


@action("task_logs", "tasks_read", "")
def logs(tx: Tx, args: LogPage) -> Json:
    """Read a page of what a run's program and checks printed."""
    return read_log(tx, args.task_id, args.run_id, args.after, args.raw, args.tail)

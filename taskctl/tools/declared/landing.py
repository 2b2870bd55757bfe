"""What a host asks of the board as it opens worktrees and lands work. Each call is safe to repeat."""

from taskctl.agents.liveness import pulling_agents
from taskctl.errors import Forbidden
from taskctl.formats.jsonio import Json
from taskctl.runs import landing_inputs as inputs
from taskctl.runs import landings
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import TaskRef
from taskctl.tools.declaration import Outcome, action


def _require_lander(tx: Tx) -> None:
    if not tx.is_admin and tx.caller not in pulling_agents(tx):
        raise Forbidden(f"Work is landed by a worker or a scheduler, and {tx.caller} has no worker running")


@action("landing.task", "tasks_read", "", listed=False)
def task(tx: Tx, args: TaskRef) -> Json:
    """Say where a task's work is, and whether it is the caller's to review."""
    return landings.task(tx, args)


@action("landing.tasks", "tasks_read", "", listed=False)
def tasks_of(tx: Tx, args: inputs.Branches) -> Json:
    """Find the tasks that own these branches."""
    return landings.tasks_of(tx, args)


@action("landing.queue", "tasks_read", "", listed=False)
def queue(tx: Tx, args: inputs.Queue) -> Json:
    """List the work that waits to be committed or landed, the oldest first."""
    return landings.queue(tx, args)


@action("landing.wait", "tasks_read", "", listed=False)
def wait(tx: Tx, args: inputs.Watch) -> Outcome:
    """Wait until there may be something new to commit, land or clear away."""
    return landings.wait(tx, args)


@action("landing.open", "tasks_write", "", listed=False)
def open_task(tx: Tx, args: inputs.Opening) -> Json:
    """Record which clone has a task's worktree."""
    return landings.open_task(tx, args)


@action("landing.commit", "tasks_write", "", listed=False)
def note_commit(tx: Tx, args: inputs.RunCommit) -> Json:
    """Record the commit that a run left."""
    return landings.note_commit(tx, args)


@action("landing.forget", "tasks_write", "", listed=False)
def forget(tx: Tx, args: inputs.InClone) -> Json:
    """Record that a closed task's worktree is gone."""
    _require_lander(tx)
    return landings.forget(tx, args)


@action("landing.submit", "tasks_write", "", listed=False)
def submit(tx: Tx, args: inputs.Submission) -> Json:
    """Record the commit that holds a task's finished work."""
    _require_lander(tx)
    return landings.submit(tx, args)


@action("landing.return", "tasks_write", "", listed=False)
def return_work(tx: Tx, args: inputs.Return) -> Json:
    """Give work that cannot land back to its author."""
    _require_lander(tx)
    return landings.return_work(tx, args)


@action("landing.begin", "tasks_write", "", listed=False)
def begin(tx: Tx, args: inputs.Beginning) -> Json:
    """Mark reviews as landing, unless one of them is no longer approved."""
    _require_lander(tx)
    return landings.begin(tx, args)


@action("landing.finish", "tasks_write", "", listed=False)
def finish(tx: Tx, args: inputs.Finish) -> Json:
    """Record what is on the landing branch, and finish its tasks."""
    _require_lander(tx)
    return landings.finish(tx, args)


@action("landing.report", "tasks_write", "", listed=False)
def report(tx: Tx, args: inputs.Report) -> Json:
    """Say what a round of landing left waiting, and tell a person once."""
    _require_lander(tx)
    return landings.report(tx, args)

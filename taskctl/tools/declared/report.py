"""The morning report. `taskctl report` puts it into words."""

from taskctl.formats.inputs import Input, optional
from taskctl.formats.values import ProjectName, Since
from taskctl.scheduler.report import PERIOD, make_report, with_projects
from taskctl.store.transaction import Tx
from taskctl.tools.declaration import Outcome, action


class Scope(Input):
    since: Since | None = optional("Such as 12h or friday; default 24h")
    project: ProjectName | None = optional("Only this project's tasks")


@action("report", "tasks_read", "")
def report(tx: Tx, args: Scope) -> Outcome:
    """Say what needs a person, what finished, failed, runs and waits, and what it cost."""
    found = make_report(tx, args.since or tx.now - PERIOD, args.project)
    return (lambda: with_projects(tx.board.config, found)) if tx.board.config.file.projects else found

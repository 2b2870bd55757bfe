"""What a run has used: its tokens and cost, and the model and session that they were spent in."""

from taskctl.formats.usage import Usage
from taskctl.store.tables.runs import runs
from taskctl.store.transaction import Row, Tx


def record_usage(tx: Tx, run: Row, usage: Usage) -> None:
    """The figures are the run's totals so far, so it is safe to repeat. One that is not known changes nothing."""
    if changes := {name: value for name, value in usage if value is not None and value != run[name]}:
        tx.update(runs, run["id"], changes)

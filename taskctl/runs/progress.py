"""What a worker tells the board while its programs run: what they have printed, and what they have used."""

from collections.abc import Sequence

from taskctl.errors import Forbidden
from taskctl.formats.chunks import Chunk
from taskctl.formats.inputs import Input, optional, required
from taskctl.formats.usage import Usage
from taskctl.formats.values import Id, Name
from taskctl.runs.logs import append_output
from taskctl.runs.trouble import note_first_reply
from taskctl.runs.usage import record_usage
from taskctl.store.constructs import among
from taskctl.store.rows import Run
from taskctl.store.tables.runs import runs
from taskctl.store.transaction import Row, Tx

_RUNS = runs.select().where(among(runs.c.id, "ids"))
_TO_STOP = _RUNS.where(runs.c.stopped_by_budget.is_not(None)).with_only_columns(runs.c.id)


class Progress(Input):
    run_id: Id = required("The run")
    chunks: list[Chunk] = optional("What its program has printed since the last report", [])
    usage: Usage | None = optional("Its totals so far")
    refused_calls: list[Name] = optional("The tool calls that its program has been refused so far", [])


def record_progress(tx: Tx, reports: Sequence[Progress]) -> Row:
    """Safe to repeat. The worker ends the programs of the runs under `stop` at once."""
    ids = [report.run_id for report in reports]
    own = {
        run["id"]: run for run in tx.rows_as(Run, _RUNS, ids=ids) if run["agent_id"] == tx.caller and run["worker_id"]
    }
    if strangers := [run_id for run_id in ids if run_id not in own]:
        raise Forbidden(f"Run {strangers[0]} does not belong to a worker of {tx.caller}")
    append_output(tx, {report.run_id: report.chunks for report in reports if report.chunks})
    limits = []
    for report in reports:
        if report.refused_calls:
            tx.update(runs, report.run_id, {"refused_calls": report.refused_calls})
        if report.usage:
            if report.usage.output_tokens and not own[report.run_id]["output_tokens"]:
                note_first_reply(tx, own[report.run_id])
            limits += record_usage(tx, own[report.run_id], report.usage)
    return {"stop": tx.values(_TO_STOP, ids=ids) if limits else []}

"""Copies the plugin's PostgreSQL tables from one read-only snapshot."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import psycopg2

from taskctl.errors import Invalid, Unavailable
from taskctl.store.postgres_url import connection_parameters
from taskctl.store.transaction import Row
from taskctl.transfer.json_objects import take_time
from taskctl.transfer.report import Report
from taskctl.transfer.spool import Progress, Spool, empty_spool

# The plugin keeps no time of a task's last move, so that and its note come from the work log.
_TASKS = """
SELECT tasks.*, last.created_at AS status_changed_at, last.notes AS status_note, priority_set_by FROM tasks LEFT JOIN (
    SELECT DISTINCT ON (task_id) task_id, status_to, created_at, notes FROM work_logs
    WHERE status_to IS NOT NULL AND status_to IS DISTINCT FROM status_from ORDER BY task_id, created_at DESC, id DESC
) last ON last.task_id = tasks.id AND last.status_to = tasks.status LEFT JOIN (
    SELECT DISTINCT ON (task_id) task_id, agent_id AS priority_set_by FROM work_logs
    WHERE action = 'priority_change' ORDER BY task_id, created_at DESC, id DESC
) change ON change.task_id = tasks.id ORDER BY tasks.id"""
_ESCALATIONS = """
SELECT *, id = max(id) OVER (PARTITION BY task_id, rule_id, trigger_condition) AS is_latest,
       (SELECT status IN ('done', 'cancelled') FROM tasks WHERE tasks.id = task_id) AS task_is_closed
FROM escalation_history ORDER BY id"""
# As text, a payload keeps its numbers exactly.
_WEBHOOK_LOG = """
SELECT id, source_id, event_name, payload::text AS body, headers, matched_template_id, created_task_id,
       processing_status, error_message, created_at, flattened_vars ->> 'now' AS plugin_now
FROM webhook_log ORDER BY id"""
_QUERIES = {
    "tasks": _TASKS,
    "task_dependencies": "SELECT * FROM task_dependencies ORDER BY task_id, depends_on_task_id",
    "agent_availability": "SELECT * FROM agent_availability ORDER BY agent_id",
    "escalation_history": _ESCALATIONS,
    "webhook_log": _WEBHOOK_LOG,
} | {
    table: f"SELECT * FROM {table} ORDER BY id"
    for table in (
        "work_logs",
        "task_comments",
        "escalation_rules",
        "webhook_sources",
        "webhook_templates",
        "task_templates",
    )
}
_VISIBLE_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = ANY (current_schemas(false)) ORDER BY 1"


class PluginData:
    def __init__(self, spools: dict[str, Spool]) -> None:
        self._spools = spools
        self._replaced: dict[str, list[Row]] = {}

    def replace(self, table: str, rows: list[Row]) -> None:
        self._replaced[table] = rows

    def rows(self, table: str) -> Iterator[tuple[str, Row]]:
        """Each row's place, and the row without its nulls."""
        if table in self._replaced:
            yield from ((f"{table} {row['id']}", dict(row)) for row in self._replaced[table])
            return
        for line in self._spools[table].read(f"Importing {table}") if table in self._spools else ():
            row = {name: value for name, value in json.loads(line).items() if value is not None}
            where = f"{table} {row.get('id') or row.get('task_id') or row.get('agent_id')}"
            try:
                times = [name for name in row if name.endswith("_at") or name in ("deadline", "last_heartbeat")]
                row.update({name: take_time(row, name) for name in times})
            except ValueError as error:
                raise Invalid(f"{where}: {error}") from None
            yield where, row


@contextmanager
def copied(url: str, report: Report, progress: Progress) -> Iterator[PluginData]:
    parameters: dict[str, Any] = connection_parameters(url.strip().strip("'\""))
    with ExitStack() as stack:
        spools = {}
        try:
            with closing(psycopg2.connect(**parameters)) as connection:
                connection.set_session(isolation_level="REPEATABLE READ", readonly=True)
                present = _tables(connection, report)
                for done, table in enumerate(present):
                    progress("Reading the plugin's tables", done, len(present))
                    spools[table] = spool = stack.enter_context(empty_spool(f"the table {table}", progress))
                    with connection.cursor(table) as cursor:
                        cursor.itersize = 200
                        cursor.execute(f"SELECT to_jsonb(each_row)::text FROM ({_QUERIES[table]}) each_row")
                        spool.file.writelines(text.encode() + b"\n" for (text,) in cursor)
        except psycopg2.Error as error:
            reason = f"Cannot read the plugin's database: {str(error).strip().splitlines()[0]}"
            raise (Unavailable if isinstance(error, psycopg2.OperationalError) else Invalid)(reason) from None
        yield PluginData(spools)


def _tables(connection: Any, report: Report) -> list[str]:
    with connection.cursor() as cursor:
        cursor.execute(f"SET LOCAL TIME ZONE 'UTC'; {_VISIBLE_TABLES}")
        found = [name for (name,) in cursor]
    if not {"tasks", "work_logs", "agent_availability"} <= set(found):
        raise Invalid(
            "That database does not have the plugin's tables",
            "`taskctl config import openclaw.json --dry-run` shows where the plugin keeps them.",
        )
    for table in found:
        if table not in _QUERIES and table != "schema_version":
            report.skipped("taskctl has no such table", table)
    return [table for table in _QUERIES if table in found]

"""The second format. Like the first, it imports nothing that may change."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from taskctl.store.migrations.versions.v0001_initial import BOOLEAN, ID, INTEGER, JSON, TEXT, TIME, _index

revision = "0002"
down_revision = "0001"

_STATUSES = "status IN ('todo', 'in_progress', 'blocked', 'review', 'done', 'cancelled')"
# A deleted task's ids must not be given out again.
_NEVER_REUSE_IDS = {
    "\tPRIMARY KEY (id), \n": "",
    "\tid INTEGER NOT NULL": "\tid INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT",
}


def upgrade() -> None:
    _tasks()
    _runs()
    _reviews()
    _alerts()
    _workers()
    _templates()
    _webhook_log()
    _search_index()
    _usage()


def _tasks() -> None:
    if op.get_context().dialect.name == "sqlite":
        _rebuild("tasks", {"'blocked', 'done'": "'blocked', 'review', 'done'"} | _NEVER_REUSE_IDS)
    else:
        op.drop_constraint("ck_tasks_status", "tasks")
        op.create_check_constraint("ck_tasks_status", "tasks", _STATUSES)
    _add("tasks", *(sa.Column(name, TEXT) for name in ("project", "reviewer", "branch", "landed_commit")))
    _add("tasks", sa.Column("unblocks_itself", BOOLEAN, nullable=False, server_default=sa.false()))
    _index("ix_tasks_unblocks_itself", "tasks", "id", where="unblocks_itself")
    op.create_table(
        "implied_dependencies",
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id"), primary_key=True),
        sa.Column("depends_on_task_id", ID, sa.ForeignKey("tasks.id"), primary_key=True),
        sa.Column("parent_task_id", ID, sa.ForeignKey("tasks.id"), primary_key=True),
        sa.Column("dependency_type", TEXT, nullable=False),
        sa.Column("is_dropped", BOOLEAN, nullable=False),
    )
    _index("ix_implied_dependencies_prerequisite", "implied_dependencies", "depends_on_task_id")
    _index("ix_implied_dependencies_parent", "implied_dependencies", "parent_task_id")


def _runs() -> None:
    if op.get_context().dialect.name == "sqlite":
        leases = ("lease_seconds BIGINT", "lease_expires_at DATETIME")
        _rebuild("runs", {f"{column} NOT NULL": column for column in leases} | _NEVER_REUSE_IDS)
    else:
        op.alter_column("runs", "lease_seconds", nullable=True)
        op.alter_column("runs", "lease_expires_at", nullable=True)
    _add(
        "runs",
        sa.Column("role", TEXT, nullable=False, server_default="work"),
        *(sa.Column(name, INTEGER) for name in ("input_tokens", "cached_tokens", "output_tokens")),
        sa.Column("cost_usd", sa.Double()),
        *(sa.Column(name, TEXT) for name in ("model", "session_id", "commit")),
        sa.Column("unseen_updates", JSON),
    )
    _add("handoffs", sa.Column("run_id", INTEGER))


def _reviews() -> None:
    _add("pullers", sa.Column("projects", JSON))
    for table in ("task_templates", "webhook_templates"):
        _add(table, sa.Column("project", TEXT), sa.Column("reviewer", TEXT))
    op.create_table(
        "reviews",
        sa.Column("id", ID, primary_key=True),
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id"), nullable=False),
        *(sa.Column(name, TEXT, nullable=False) for name in ("status", "author")),
        *(sa.Column(name, TEXT) for name in ("reviewer", "commit")),
        *(sa.Column(name, INTEGER) for name in ("files", "insertions", "deletions")),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("asked_at", TIME),
        sa.Column("wakes", INTEGER, nullable=False),
        sa.Column("decided_by", TEXT),
        sa.Column("ended_at", TIME),
        *(sa.Column(name, TEXT) for name in ("landed_on", "landing_clone", "tried_on", "waiting", "check_result")),
        *(sa.Column(name, TEXT) for name in ("summary", "reason")),
    )
    _index("ix_reviews_open", "reviews", "task_id", where="ended_at IS NULL", unique=True)
    _index("ix_reviews_task", "reviews", "task_id", "id")
    _index("ix_reviews_landing", "reviews", "landing_clone", where="landing_clone IS NOT NULL")
    op.create_table(
        "worktrees",
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id"), primary_key=True),
        sa.Column("clone", TEXT, nullable=False),
    )


def _workers() -> None:
    _add("runs", sa.Column("refused_calls", JSON))
    _add(
        "agents",
        *(sa.Column(name, TEXT) for name in ("trouble", "trouble_note")),
        *(sa.Column(name, TIME) for name in ("trouble_since", "trouble_alert_at")),
        sa.Column("pauses", INTEGER, nullable=False, server_default="0"),
        *(sa.Column(name, JSON) for name in ("failed_runs", "suspect_tasks")),
    )
    op.create_table(
        "run_logs",
        sa.Column("id", ID, primary_key=True),
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id"), nullable=False),
        *(sa.Column(name, INTEGER, nullable=False) for name in ("run_id", "start", "end", "printed")),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("text", TEXT, nullable=False),
        sa.Column("steps", TEXT),
    )
    _index("ix_run_logs_run", "run_logs", "task_id", "run_id", "end")
    _index("ix_run_logs_created", "run_logs", "created_at")


def _alerts() -> None:
    if op.get_context().dialect.name == "sqlite":
        _rebuild("escalations", _NEVER_REUSE_IDS)
    _add("escalations", sa.Column("cause", TEXT), sa.Column("options", JSON))
    _index("ix_escalations_cause", "escalations", "cause", where="cause IS NOT NULL", unique=True)
    _add("board", sa.Column("last_report_at", TIME), sa.Column("stalls", JSON))
    op.create_table(
        "alert_links",
        sa.Column("id", ID, primary_key=True),
        sa.Column("escalation_id", ID, sa.ForeignKey("escalations.id"), nullable=False),
        sa.Column("token_hash", TEXT, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
    )
    _index("ix_alert_links_hash", "alert_links", "token_hash", unique=True)
    _index("ix_alert_links_created", "alert_links", "created_at")


def _templates() -> None:
    for table in ("task_templates", "webhook_templates"):
        _add(table, sa.Column("start_offset_minutes", INTEGER))
        _add(table, sa.Column("task_fields", JSON, nullable=False, server_default="{}"))
    _add("task_templates", sa.Column("overlap", TEXT, nullable=False, server_default="skip_duplicate"))
    _add("webhook_templates", sa.Column("effect", TEXT, nullable=False, server_default="create"))
    scheduled = "closed_at IS NULL AND substr(idempotency_key, 1, 17) = 'taskctl:template:'"
    _index("ix_tasks_scheduled", "tasks", "id", where=scheduled)


def _webhook_log() -> None:
    if op.get_context().dialect.name == "sqlite":
        _rebuild("webhook_outcomes", {"KEY (event_id, template_id)": "KEY (event_id, template_id, task_id)"})
    else:
        op.drop_constraint("webhook_outcomes_pkey", "webhook_outcomes")
        op.create_primary_key("webhook_outcomes_pkey", "webhook_outcomes", ["event_id", "template_id", "task_id"])
    _add("webhook_outcomes", sa.Column("priority", INTEGER))
    unhandled = "processing_status || '' IN ('unmatched', 'error') AND NOT awaits_forwarding AND body IS NOT NULL"
    _index("ix_webhook_log_unhandled", "webhook_log", "source_id", "id", sa.text("length(body)"), where=unhandled)


def _search_index() -> None:
    if op.get_context().dialect.name == "sqlite":
        # `store/search.py` merges it instead, in smaller steps.
        op.execute("INSERT INTO task_search (task_search, rank) VALUES ('automerge', 0)")


def _usage() -> None:
    def sums() -> list[sa.Column[Any]]:
        counts = ("runs", "runs_without_cost", "input_tokens", "cached_tokens", "output_tokens")
        cost: sa.Column[Any] = sa.Column("cost_usd", sa.Double(), nullable=False)
        return [*(sa.Column(name, INTEGER, nullable=False) for name in counts), cost]

    keys = ("date", "agent_id", "project", "model")
    _add("runs", sa.Column("allowance_usd", sa.Double()), sa.Column("stopped_by_budget", INTEGER))
    _index("ix_runs_ended", "runs", "ended_at", where="ended_at IS NOT NULL")
    op.create_table(
        "usage_entries",
        sa.Column("id", ID, primary_key=True),
        *(sa.Column(name, INTEGER, nullable=False) for name in ("task_id", "run_id")),
        sa.Column("used_at", TIME, nullable=False),
        *(sa.Column(name, TEXT, nullable=False) for name in keys),
        *sums(),
    )
    _index("ix_usage_entries_task", "usage_entries", "task_id")
    _index("ix_usage_entries_time", "usage_entries", "used_at")
    op.create_table("usage_days", *(sa.Column(name, TEXT, primary_key=True) for name in keys), *sums())
    op.create_table(
        "budgets",
        sa.Column("id", ID, primary_key=True),
        sa.Column("scope", TEXT, nullable=False),
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id")),
        sa.Column("per", TEXT, nullable=False),
        sa.Column("usd", sa.Double()),
        sa.Column("tokens", INTEGER),
        sa.Column("spent_usd", sa.Double(), nullable=False),
        *(sa.Column(name, INTEGER, nullable=False) for name in ("spent_tokens", "runs_without_cost")),
        *(sa.Column(name, TIME) for name in ("period_end", "held_until")),
        *(sa.Column(name, TIME, nullable=False) for name in ("created_at", "updated_at")),
        sqlite_autoincrement=True,
    )
    _index("ix_budgets_scope", "budgets", "scope", "per", unique=True)
    for name, indexed in {"task": "task_id", "held": "held_until", "period": "period_end"}.items():
        _index(f"ix_budgets_{name}", "budgets", indexed, where=f"{indexed} IS NOT NULL")
    op.create_table(
        "budgeted_tasks",
        *(sa.Column(name, ID, sa.ForeignKey("tasks.id"), primary_key=True) for name in ("task_id", "root_id")),
    )
    _index("ix_budgeted_tasks_root", "budgeted_tasks", "root_id")


def _add(table: str, *columns: sa.Column[Any]) -> None:
    for column in columns:
        op.add_column(table, column)


def _rebuild(table: str, edits: dict[str, str]) -> None:
    """SQLite cannot alter a constraint. Its manual's way is to copy the table, while foreign keys are off."""
    found = sa.text("SELECT sql FROM sqlite_master WHERE tbl_name = :name AND sql IS NOT NULL ORDER BY type DESC")
    definition, *indexes = op.get_bind().execute(found, {"name": table}).scalars()
    for old, new in edits.items():
        definition = definition.replace(old, new)
    op.execute(definition.replace(f"CREATE TABLE {table}", "CREATE TABLE rebuilt"))
    op.execute(f"INSERT INTO rebuilt SELECT * FROM {table}")
    op.drop_table(table)
    op.rename_table("rebuilt", table)
    for index in indexes:
        op.execute(index)

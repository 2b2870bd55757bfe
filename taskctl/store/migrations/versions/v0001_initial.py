"""The first format. It imports nothing of taskctl's, so that it stays as it is when the models change."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
INTEGER = sa.BigInteger()
BOOLEAN = sa.Boolean()
BYTES = sa.LargeBinary()
TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
TIME = sa.DateTime(timezone=True)
JSON = sa.JSON()
JSON_SCALAR = sa.JSON().with_variant(sa.Text(), "sqlite")


def upgrade() -> None:
    _create_tables()
    _create_search_index()
    if op.get_context().dialect.name == "postgresql":
        # Closed tasks dwarf the queue, so by default its statistics would go stale long before they were renewed.
        op.execute("ALTER TABLE tasks SET (autovacuum_analyze_scale_factor = 0, autovacuum_analyze_threshold = 500)")
        # The default compression takes longer than all else in storing a webhook. Not every server has lz4.
        op.execute("""
            DO $$ BEGIN
                EXECUTE 'ALTER TABLE webhook_log ALTER COLUMN body SET COMPRESSION lz4';
            EXCEPTION WHEN syntax_error OR feature_not_supported THEN NULL;
            END $$""")


def _create_search_index() -> None:
    if op.get_context().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE task_search "
            "USING fts5(folded, tokenize = 'trigram case_sensitive 1', detail = none, columnsize = 0)"
        )
        return
    op.execute("CREATE TABLE task_search (rowid bigint PRIMARY KEY, folded text NOT NULL)")
    # Where the server lacks pg_trgm or the role may not add it, search gives the same rows without an index.
    op.execute("""
        DO $$ BEGIN
            CREATE EXTENSION IF NOT EXISTS pg_trgm;
            CREATE INDEX ix_task_search ON task_search USING gin (folded gin_trgm_ops)
                WITH (gin_pending_list_limit = 512);
        EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_file OR undefined_object THEN NULL;
        END $$""")


def _index(name: str, table: str, *columns: Any, where: str | None = None, unique: bool = False) -> None:
    condition = sa.text(where) if where else None
    op.create_index(name, table, columns, unique=unique, sqlite_where=condition, postgresql_where=condition)


def _create_tables() -> None:
    op.create_table(
        "agents",
        sa.Column("agent_id", TEXT, primary_key=True),
        sa.Column("display_name", TEXT),
        sa.Column("role", TEXT),
        sa.Column("channel", TEXT),
        sa.Column("current_status", TEXT, nullable=False),
        sa.Column("current_task_id", INTEGER),
        sa.Column("working_hours_start", TEXT),
        sa.Column("working_hours_end", TEXT),
        sa.Column("working_days", JSON),
        sa.Column("timezone", TEXT),
        sa.Column("after_hours_capable", BOOLEAN, nullable=False),
        sa.Column("max_concurrent_tasks", INTEGER, nullable=False),
        sa.Column("capabilities", JSON, nullable=False),
        sa.Column("reports_to", TEXT),
        sa.Column("transport", TEXT),
        sa.Column("max_runs_per_hour", INTEGER),
        sa.Column("last_heartbeat", TIME),
        sa.Column("last_seen_at", TIME),
        sa.Column("timed_out_at", TIME),
        sa.Column("paused_until", TIME),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
        sa.Column("metadata", JSON, nullable=False),
    )
    op.create_table(
        "board",
        sa.Column("id", ID, primary_key=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("rehearsal", BOOLEAN, nullable=False),
        sa.Column("settings", TEXT, nullable=False),
        sa.Column("last_cycle_at", TIME),
        sa.Column("last_cycle", JSON),
        sa.Column("last_reminder_at", TIME),
        sa.Column("last_pruned_event", INTEGER, nullable=False),
    )
    op.create_table(
        "cron_jobs",
        sa.Column("id", ID, primary_key=True),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("agent_id", TEXT, nullable=False),
        sa.Column("enabled", BOOLEAN, nullable=False),
        sa.Column("schedule", JSON, nullable=False),
        sa.Column("message", TEXT, nullable=False),
        sa.Column("timeout_seconds", INTEGER),
        sa.Column("session_target", TEXT),
        sa.Column("wake_mode", TEXT),
        sa.Column("last_run_at", TIME),
        sa.Column("next_run_at", TIME),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "escalation_rules",
        sa.Column("id", ID, primary_key=True),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("trigger_condition", TEXT, nullable=False),
        sa.Column("task_category", TEXT),
        sa.Column("from_agent", TEXT),
        sa.Column("to_agent", TEXT, nullable=False),
        sa.Column("timeout_minutes", INTEGER),
        sa.Column("sms_template", TEXT),
        sa.Column("enabled", BOOLEAN, nullable=False),
        sa.Column("priority_override", INTEGER),
        sa.Column("cooldown_minutes", INTEGER, nullable=False),
        sa.Column("max_escalations", INTEGER, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "events",
        sa.Column("id", ID, primary_key=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("actor", TEXT, nullable=False),
        sa.Column("task_id", INTEGER),
        sa.Column("data", JSON, nullable=False),
        sqlite_autoincrement=True,
    )
    _index("ix_events_created", "events", "created_at")
    op.create_table(
        "messages",
        sa.Column("id", ID, primary_key=True),
        sa.Column("recipient", TEXT, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("status", TEXT, nullable=False),
        sa.Column("urgent", BOOLEAN, nullable=False),
        sa.Column("interrupts", BOOLEAN, nullable=False),
        sa.Column("attempts", INTEGER, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("due_at", TIME, nullable=False),
        sa.Column("finished_at", TIME),
        sa.Column("turn_until", TIME),
        sa.Column("last_error", TEXT),
        sa.Column("subject", JSON, nullable=False),
        sa.Column("text", TEXT, nullable=False),
        sqlite_autoincrement=True,
    )
    _index("ix_messages_created", "messages", "created_at")
    _index("ix_messages_status", "messages", "status", "recipient")
    _index("ix_messages_turn", "messages", "turn_until", where="turn_until IS NOT NULL")
    op.create_table(
        "pullers",
        sa.Column("id", TEXT, primary_key=True),
        sa.Column("agent_id", TEXT, nullable=False),
        sa.Column("expires_at", TIME, nullable=False),
    )
    op.create_table(
        "task_templates",
        sa.Column("id", ID, primary_key=True),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("enabled", BOOLEAN, nullable=False),
        sa.Column("run_once", BOOLEAN, nullable=False),
        sa.Column("schedule_expr", TEXT, nullable=False),
        sa.Column("schedule_tz", TEXT, nullable=False),
        sa.Column("task_title_template", TEXT, nullable=False),
        sa.Column("task_description_template", TEXT),
        sa.Column("task_priority", INTEGER, nullable=False),
        sa.Column("task_category", TEXT, nullable=False),
        sa.Column("assigned_to_agent", TEXT),
        sa.Column("deadline_offset_minutes", INTEGER),
        sa.Column("tags", JSON, nullable=False),
        sa.Column("after_hours_auth", BOOLEAN, nullable=False),
        sa.Column("last_run_at", TIME),
        sa.Column("next_run_at", TIME),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
        sa.Column("metadata", JSON, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tasks",
        sa.Column("id", ID, primary_key=True),
        sa.Column("uuid", TEXT, nullable=False),
        sa.Column("title", TEXT, nullable=False),
        sa.Column("status", TEXT, nullable=False),
        sa.Column("priority", INTEGER, nullable=False),
        sa.Column("original_priority", INTEGER, nullable=False),
        sa.Column("category", TEXT, nullable=False),
        sa.Column("created_by_agent", TEXT, nullable=False),
        sa.Column("assigned_to_agent", TEXT),
        sa.Column("assigned_at", TIME),
        sa.Column("deadline", TIME),
        sa.Column("not_before", TIME),
        sa.Column("estimated_minutes", INTEGER),
        sa.Column("actual_minutes", INTEGER, nullable=False),
        sa.Column("external_ref_type", TEXT),
        sa.Column("external_ref_id", TEXT),
        sa.Column("after_hours_auth", BOOLEAN, nullable=False),
        sa.Column("parent_task_id", ID, sa.ForeignKey("tasks.id")),
        sa.Column("tags", JSON, nullable=False),
        sa.Column("requires", JSON, nullable=False),
        sa.Column("check", TEXT),
        sa.Column("triage", BOOLEAN, nullable=False),
        sa.Column("untrusted", BOOLEAN, nullable=False),
        sa.Column("idempotency_key", TEXT),
        sa.Column("escalation_level", INTEGER, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
        sa.Column("status_changed_at", TIME, nullable=False),
        sa.Column("closed_at", TIME),
        sa.Column("last_activity_at", TIME, nullable=False),
        sa.Column("waiting_since", TIME, nullable=False),
        sa.Column("status_note", TEXT),
        sa.Column("description", TEXT),
        sa.Column("metadata", JSON, nullable=False),
        sa.CheckConstraint(
            "priority BETWEEN 1 AND original_priority AND original_priority <= 4", name="ck_tasks_priority"
        ),
        sa.CheckConstraint("status IN ('todo', 'in_progress', 'blocked', 'done', 'cancelled')", name="ck_tasks_status"),
    )
    _index("ix_tasks_ageing", "tasks", "status", "waiting_since", where="status = 'todo' AND priority > 1")
    _index("ix_tasks_closed", "tasks", "closed_at", "id", "status", "created_at", where="closed_at IS NOT NULL")
    _index("ix_tasks_created", "tasks", "created_at")
    _index("ix_tasks_deadline", "tasks", "deadline", where="closed_at IS NULL AND deadline IS NOT NULL")
    _index("ix_tasks_external_ref", "tasks", "external_ref_id", where="external_ref_id IS NOT NULL")
    _index("ix_tasks_idempotency", "tasks", "idempotency_key", where="idempotency_key IS NOT NULL", unique=True)
    _index("ix_tasks_not_before", "tasks", "not_before", where="status = 'todo' AND not_before IS NOT NULL")
    _index("ix_tasks_parent", "tasks", "parent_task_id", where="parent_task_id IS NOT NULL")
    _index(
        "ix_tasks_queue",
        "tasks",
        "assigned_to_agent",
        sa.text("(CASE WHEN original_priority = 1 THEN 0 ELSE priority END)"),
        sa.text("(deadline IS NULL)"),
        "deadline",
        "created_at",
        "id",
        where="status = 'todo'",
    )
    _index("ix_tasks_status", "tasks", "status", "assigned_to_agent", "original_priority")
    _index("ix_tasks_urgent", "tasks", "last_activity_at", where="closed_at IS NULL AND original_priority = 1")
    _index("ix_tasks_uuid", "tasks", "uuid", unique=True)
    op.create_table(
        "tokens",
        sa.Column("id", ID, primary_key=True),
        sa.Column("agent_id", TEXT, nullable=False),
        sa.Column("name", TEXT),
        sa.Column("token_hash", TEXT, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("revoked_at", TIME),
        sqlite_autoincrement=True,
    )
    _index("ix_tokens_hash", "tokens", "token_hash", unique=True)
    op.create_table(
        "webhook_sources",
        sa.Column("id", ID, primary_key=True),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("slug", TEXT, nullable=False),
        sa.Column("description", TEXT),
        sa.Column("secret", TEXT),
        sa.Column("scheme", TEXT, nullable=False),
        sa.Column("enabled", BOOLEAN, nullable=False),
        sa.Column("forward_url", TEXT),
        sa.Column("headers_to_extract", JSON, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
        sa.Column("metadata", JSON, nullable=False),
        sqlite_autoincrement=True,
    )
    _index("ix_webhook_sources_slug", "webhook_sources", "slug", unique=True)
    op.create_table(
        "contradictions",
        sa.Column("id", ID, primary_key=True),
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id")),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("status", TEXT, nullable=False),
        sa.Column("escalation_id", INTEGER),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("resolved_at", TIME),
        sa.Column("resolved_by", TEXT),
        sa.Column("note", TEXT),
        sa.Column("outputs", JSON, nullable=False),
        sa.Column("accepted_value", JSON_SCALAR),
    )
    _index("ix_contradictions_board", "contradictions", "key", where="status = 'open' AND task_id IS NULL", unique=True)
    _index("ix_contradictions_history", "contradictions", "task_id", "id")
    _index("ix_contradictions_task", "contradictions", "task_id", "key", where="status = 'open'", unique=True)
    op.create_table(
        "escalations",
        sa.Column("id", ID, primary_key=True),
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id")),
        sa.Column("rule_id", ID, sa.ForeignKey("escalation_rules.id", ondelete="SET NULL")),
        sa.Column("trigger_condition", TEXT, nullable=False),
        sa.Column("from_agent", TEXT),
        sa.Column("to_agent", TEXT, nullable=False),
        sa.Column("status", TEXT, nullable=False),
        sa.Column("priority", INTEGER, nullable=False),
        sa.Column("urgent", BOOLEAN, nullable=False),
        sa.Column("times_sent", INTEGER, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("notified_at", TIME),
        sa.Column("due_at", TIME),
        sa.Column("cause_since", TIME),
        sa.Column("superseded_by", INTEGER),
        sa.Column("responded_by", TEXT),
        sa.Column("response_at", TIME),
        sa.Column("response_received", TEXT),
        sa.Column("reason", TEXT, nullable=False),
        sa.Column("message_sent", TEXT, nullable=False),
    )
    _index(
        "ix_escalations_agent_cause",
        "escalations",
        "rule_id",
        "from_agent",
        where="cause_since IS NOT NULL AND task_id IS NULL",
        unique=True,
    )
    _index("ix_escalations_due", "escalations", "due_at", where="due_at IS NOT NULL")
    _index("ix_escalations_status", "escalations", "status", "to_agent")
    _index("ix_escalations_task", "escalations", "task_id")
    _index(
        "ix_escalations_task_cause", "escalations", "rule_id", "task_id", where="cause_since IS NOT NULL", unique=True
    )
    op.create_table(
        "handoffs",
        sa.Column("id", ID, primary_key=True),
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id"), nullable=False),
        sa.Column("from_agent", TEXT, nullable=False),
        sa.Column("to_agent", TEXT, nullable=False),
        sa.Column("status", TEXT, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("answered_at", TIME),
        sa.Column("reason", TEXT),
        sa.Column("done", JSON, nullable=False),
        sa.Column("not_done", JSON, nullable=False),
        sa.Column("decisions", JSON, nullable=False),
        sa.Column("constraints", JSON, nullable=False),
        sa.Column("next_action", TEXT),
    )
    _index("ix_handoffs_pending", "handoffs", "task_id", where="status = 'pending'", unique=True)
    _index("ix_handoffs_task", "handoffs", "task_id", "id")
    op.create_table(
        "offers",
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id"), primary_key=True),
        sa.Column("agent_id", TEXT, primary_key=True),
        sa.Column("automatic", BOOLEAN, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("message_id", INTEGER),
        sa.Column("attempts", INTEGER, nullable=False),
        sa.Column("settled_at", TIME),
        sa.Column("undeliverable_at", TIME),
        sa.Column("exhausted_at", TIME),
    )
    _index("ix_offers_live", "offers", "task_id", where="exhausted_at IS NULL", unique=True)
    op.create_table(
        "outputs",
        sa.Column("id", ID, primary_key=True),
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id")),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("agent_id", TEXT, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
        sa.Column("value", JSON_SCALAR, nullable=False),
        sa.Column("accepted_value", JSON_SCALAR),
    )
    _index("ix_outputs_board", "outputs", "key", "agent_id", where="task_id IS NULL", unique=True)
    _index("ix_outputs_task", "outputs", "task_id", "key", "agent_id", where="task_id IS NOT NULL", unique=True)
    op.create_table(
        "runs",
        sa.Column("id", ID, primary_key=True),
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id"), nullable=False),
        sa.Column("agent_id", TEXT, nullable=False),
        sa.Column("ordinal", INTEGER, nullable=False),
        sa.Column("counted", BOOLEAN, nullable=False),
        sa.Column("worker_id", TEXT),
        sa.Column("slot", INTEGER),
        sa.Column("previous_assignee", TEXT),
        sa.Column("started_at", TIME, nullable=False),
        sa.Column("lease_seconds", INTEGER, nullable=False),
        sa.Column("lease_expires_at", TIME, nullable=False),
        sa.Column("time_limit_at", TIME),
        sa.Column("ended_at", TIME),
        sa.Column("ended_by", TEXT),
        sa.Column("outcome", TEXT),
        sa.Column("exit_code", INTEGER),
        sa.Column("output", TEXT),
    )
    _index("ix_runs_agent", "runs", "agent_id", "ordinal")
    _index("ix_runs_in_slot", "runs", "lease_expires_at", where="slot IS NOT NULL")
    _index("ix_runs_live", "runs", "task_id", where="ended_at IS NULL", unique=True)
    _index("ix_runs_task", "runs", "task_id", "id")
    op.create_table(
        "task_comments",
        sa.Column("id", ID, primary_key=True),
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id"), nullable=False),
        sa.Column("author", TEXT, nullable=False),
        sa.Column("author_type", TEXT, nullable=False),
        sa.Column("is_internal", BOOLEAN, nullable=False),
        sa.Column("untrusted", BOOLEAN, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("content", TEXT, nullable=False),
        sa.Column("metadata", JSON, nullable=False),
    )
    _index("ix_task_comments_task", "task_comments", "task_id", "id")
    op.create_table(
        "task_dependencies",
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id"), primary_key=True),
        sa.Column("depends_on_task_id", ID, sa.ForeignKey("tasks.id"), primary_key=True),
        sa.Column("dependency_type", TEXT, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
    )
    _index("ix_task_dependencies_prerequisite", "task_dependencies", "depends_on_task_id")
    op.create_table(
        "webhook_log",
        sa.Column("id", ID, primary_key=True),
        sa.Column("source_id", ID, sa.ForeignKey("webhook_sources.id", ondelete="SET NULL")),
        sa.Column("event_name", TEXT),
        sa.Column("delivery_id", TEXT),
        sa.Column("processing_status", TEXT, nullable=False),
        sa.Column("matched_template_id", INTEGER),
        sa.Column("created_task_id", INTEGER),
        sa.Column("error_message", TEXT),
        sa.Column("awaits_forwarding", BOOLEAN, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("headers", JSON, nullable=False),
        sa.Column("body", BYTES),
        sqlite_autoincrement=True,
    )
    _index(
        "ix_webhook_log_delivery",
        "webhook_log",
        "delivery_id",
        "source_id",
        where="delivery_id IS NOT NULL",
        unique=True,
    )
    _index(
        "ix_webhook_log_handled",
        "webhook_log",
        "created_at",
        where="processing_status IN ('matched', 'task_created', 'forwarded') "
        "AND NOT awaits_forwarding AND body IS NOT NULL",
    )
    _index("ix_webhook_log_source", "webhook_log", "source_id", "id")
    _index("ix_webhook_log_status", "webhook_log", "processing_status", "id")
    op.create_table(
        "webhook_templates",
        sa.Column("id", ID, primary_key=True),
        sa.Column("source_id", ID, sa.ForeignKey("webhook_sources.id", ondelete="CASCADE"), nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("enabled", BOOLEAN, nullable=False),
        sa.Column("match_rules", JSON, nullable=False),
        sa.Column("task_title_template", TEXT, nullable=False),
        sa.Column("task_description_template", TEXT),
        sa.Column("task_priority_expr", TEXT),
        sa.Column("task_category", TEXT, nullable=False),
        sa.Column("assigned_to_agent", TEXT),
        sa.Column("deadline_offset_minutes", INTEGER),
        sa.Column("external_ref_type", TEXT),
        sa.Column("external_ref_id_expr", TEXT),
        sa.Column("tags", JSON, nullable=False),
        sa.Column("after_hours_auth", BOOLEAN, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("updated_at", TIME, nullable=False),
        sa.Column("metadata", JSON, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "work_logs",
        sa.Column("id", ID, primary_key=True),
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id"), nullable=False),
        sa.Column("agent_id", TEXT, nullable=False),
        sa.Column("action", TEXT, nullable=False),
        sa.Column("status_from", TEXT),
        sa.Column("status_to", TEXT),
        sa.Column("time_spent_minutes", INTEGER),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("notes", TEXT),
        sa.Column("metadata", JSON, nullable=False),
    )
    _index("ix_work_logs_agent", "work_logs", "agent_id", "id")
    _index("ix_work_logs_task", "work_logs", "task_id", "id")
    _index("ix_work_logs_time", "work_logs", "created_at", where="time_spent_minutes IS NOT NULL")
    op.create_table(
        "webhook_outcomes",
        sa.Column("event_id", ID, sa.ForeignKey("webhook_log.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("template_id", INTEGER, primary_key=True),
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id"), nullable=False),
        sa.Column("action", TEXT, nullable=False),
        sa.Column("external_ref", TEXT),
    )
    _index("ix_webhook_outcomes_reference", "webhook_outcomes", "external_ref", where="external_ref IS NOT NULL")
    _index("ix_webhook_outcomes_task", "webhook_outcomes", "task_id")

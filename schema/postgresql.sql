-- Written by `python -m scripts.generate`. For reading: taskctl sets up an empty database by itself.

CREATE TABLE agents (
    agent_id TEXT COLLATE "C" NOT NULL,
    display_name TEXT COLLATE "C",
    role TEXT COLLATE "C",
    channel TEXT COLLATE "C",
    current_status TEXT COLLATE "C" NOT NULL,
    current_task_id BIGINT,
    working_hours_start TEXT COLLATE "C",
    working_hours_end TEXT COLLATE "C",
    working_days JSON,
    timezone TEXT COLLATE "C",
    after_hours_capable BOOLEAN NOT NULL,
    max_concurrent_tasks BIGINT NOT NULL,
    capabilities JSON NOT NULL,
    reports_to TEXT COLLATE "C",
    transport TEXT COLLATE "C",
    max_runs_per_hour BIGINT,
    last_heartbeat TIMESTAMP WITH TIME ZONE,
    last_seen_at TIMESTAMP WITH TIME ZONE,
    timed_out_at TIMESTAMP WITH TIME ZONE,
    paused_until TIMESTAMP WITH TIME ZONE,
    trouble TEXT COLLATE "C",
    trouble_note TEXT COLLATE "C",
    trouble_since TIMESTAMP WITH TIME ZONE,
    trouble_alert_at TIMESTAMP WITH TIME ZONE,
    pauses BIGINT NOT NULL,
    failed_runs JSON,
    suspect_tasks JSON,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
    metadata JSON NOT NULL,
    PRIMARY KEY (agent_id)
);

CREATE TABLE board (
    id BIGSERIAL NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    rehearsal BOOLEAN NOT NULL,
    settings TEXT COLLATE "C" NOT NULL,
    last_cycle_at TIMESTAMP WITH TIME ZONE,
    last_cycle JSON,
    last_reminder_at TIMESTAMP WITH TIME ZONE,
    last_pruned_event BIGINT NOT NULL,
    last_report_at TIMESTAMP WITH TIME ZONE,
    stalls JSON,
    PRIMARY KEY (id)
);

CREATE TABLE cron_jobs (
    id BIGSERIAL NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    agent_id TEXT COLLATE "C" NOT NULL,
    enabled BOOLEAN NOT NULL,
    schedule JSON NOT NULL,
    message TEXT COLLATE "C" NOT NULL,
    timeout_seconds BIGINT,
    session_target TEXT COLLATE "C",
    wake_mode TEXT COLLATE "C",
    last_run_at TIMESTAMP WITH TIME ZONE,
    next_run_at TIMESTAMP WITH TIME ZONE,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
    PRIMARY KEY (id)
);

CREATE TABLE escalation_rules (
    id BIGSERIAL NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    trigger_condition TEXT COLLATE "C" NOT NULL,
    task_category TEXT COLLATE "C",
    from_agent TEXT COLLATE "C",
    to_agent TEXT COLLATE "C" NOT NULL,
    timeout_minutes BIGINT,
    sms_template TEXT COLLATE "C",
    enabled BOOLEAN NOT NULL,
    priority_override BIGINT,
    cooldown_minutes BIGINT NOT NULL,
    max_escalations BIGINT NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
    PRIMARY KEY (id)
);

CREATE TABLE events (
    id BIGSERIAL NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    kind TEXT COLLATE "C" NOT NULL,
    actor TEXT COLLATE "C" NOT NULL,
    task_id BIGINT,
    data JSON NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX ix_events_created ON events (created_at);

CREATE TABLE messages (
    id BIGSERIAL NOT NULL,
    recipient TEXT COLLATE "C" NOT NULL,
    kind TEXT COLLATE "C" NOT NULL,
    status TEXT COLLATE "C" NOT NULL,
    urgent BOOLEAN NOT NULL,
    interrupts BOOLEAN NOT NULL,
    attempts BIGINT NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    due_at TIMESTAMP WITH TIME ZONE NOT NULL,
    finished_at TIMESTAMP WITH TIME ZONE,
    turn_until TIMESTAMP WITH TIME ZONE,
    last_error TEXT COLLATE "C",
    subject JSON NOT NULL,
    text TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX ix_messages_created ON messages (created_at);
CREATE INDEX ix_messages_status ON messages (status, recipient);
CREATE INDEX ix_messages_turn ON messages (turn_until) WHERE turn_until IS NOT NULL;

CREATE TABLE pullers (
    id TEXT COLLATE "C" NOT NULL,
    agent_id TEXT COLLATE "C" NOT NULL,
    expires_at TIMESTAMP WITH TIME ZONE NOT NULL,
    projects JSON,
    PRIMARY KEY (id)
);

CREATE TABLE task_templates (
    id BIGSERIAL NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    enabled BOOLEAN NOT NULL,
    run_once BOOLEAN NOT NULL,
    schedule_expr TEXT COLLATE "C" NOT NULL,
    schedule_tz TEXT COLLATE "C" NOT NULL,
    task_title_template TEXT COLLATE "C" NOT NULL,
    task_description_template TEXT COLLATE "C",
    task_priority BIGINT NOT NULL,
    task_category TEXT COLLATE "C" NOT NULL,
    assigned_to_agent TEXT COLLATE "C",
    deadline_offset_minutes BIGINT,
    tags JSON NOT NULL,
    after_hours_auth BOOLEAN NOT NULL,
    project TEXT COLLATE "C",
    reviewer TEXT COLLATE "C",
    last_run_at TIMESTAMP WITH TIME ZONE,
    next_run_at TIMESTAMP WITH TIME ZONE,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
    metadata JSON NOT NULL,
    start_offset_minutes BIGINT,
    task_fields JSON NOT NULL,
    overlap TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (id)
);

CREATE TABLE tasks (
    id BIGSERIAL NOT NULL,
    uuid TEXT COLLATE "C" NOT NULL,
    title TEXT COLLATE "C" NOT NULL,
    status TEXT COLLATE "C" NOT NULL,
    priority BIGINT NOT NULL,
    original_priority BIGINT NOT NULL,
    category TEXT COLLATE "C" NOT NULL,
    created_by_agent TEXT COLLATE "C" NOT NULL,
    assigned_to_agent TEXT COLLATE "C",
    assigned_at TIMESTAMP WITH TIME ZONE,
    deadline TIMESTAMP WITH TIME ZONE,
    not_before TIMESTAMP WITH TIME ZONE,
    estimated_minutes BIGINT,
    actual_minutes BIGINT NOT NULL,
    external_ref_type TEXT COLLATE "C",
    external_ref_id TEXT COLLATE "C",
    after_hours_auth BOOLEAN NOT NULL,
    parent_task_id BIGINT,
    tags JSON NOT NULL,
    requires JSON NOT NULL,
    "check" TEXT COLLATE "C",
    triage BOOLEAN NOT NULL,
    untrusted BOOLEAN NOT NULL,
    idempotency_key TEXT COLLATE "C",
    escalation_level BIGINT NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
    status_changed_at TIMESTAMP WITH TIME ZONE NOT NULL,
    closed_at TIMESTAMP WITH TIME ZONE,
    last_activity_at TIMESTAMP WITH TIME ZONE NOT NULL,
    waiting_since TIMESTAMP WITH TIME ZONE NOT NULL,
    unblocks_itself BOOLEAN NOT NULL,
    project TEXT COLLATE "C",
    reviewer TEXT COLLATE "C",
    branch TEXT COLLATE "C",
    landed_commit TEXT COLLATE "C",
    status_note TEXT COLLATE "C",
    description TEXT COLLATE "C",
    metadata JSON NOT NULL,
    PRIMARY KEY (id),
    CONSTRAINT ck_tasks_status CHECK (status IN ('todo', 'in_progress', 'blocked', 'review', 'done', 'cancelled')),
    CONSTRAINT ck_tasks_priority CHECK (priority BETWEEN 1 AND original_priority AND original_priority <= 4),
    FOREIGN KEY(parent_task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_tasks_ageing ON tasks (status, waiting_since) WHERE status = 'todo' AND priority > 1;
CREATE INDEX ix_tasks_closed ON tasks (closed_at, id, status, created_at) WHERE closed_at IS NOT NULL;
CREATE INDEX ix_tasks_created ON tasks (created_at);
CREATE INDEX ix_tasks_deadline ON tasks (deadline) WHERE closed_at IS NULL AND deadline IS NOT NULL;
CREATE INDEX ix_tasks_external_ref ON tasks (external_ref_id) WHERE external_ref_id IS NOT NULL;
CREATE UNIQUE INDEX ix_tasks_idempotency ON tasks (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX ix_tasks_not_before ON tasks (not_before) WHERE status = 'todo' AND not_before IS NOT NULL;
CREATE INDEX ix_tasks_parent ON tasks (parent_task_id) WHERE parent_task_id IS NOT NULL;
CREATE INDEX ix_tasks_queue ON tasks (assigned_to_agent, (CASE WHEN original_priority = 1 THEN 0 ELSE priority END), (deadline IS NULL), deadline, created_at, id) WHERE status = 'todo';
CREATE INDEX ix_tasks_scheduled ON tasks (id) WHERE closed_at IS NULL AND substr(idempotency_key, 1, 17) = 'taskctl:template:';
CREATE INDEX ix_tasks_status ON tasks (status, assigned_to_agent, original_priority);
CREATE INDEX ix_tasks_unblocks_itself ON tasks (id) WHERE unblocks_itself;
CREATE INDEX ix_tasks_urgent ON tasks (last_activity_at) WHERE closed_at IS NULL AND original_priority = 1;
CREATE UNIQUE INDEX ix_tasks_uuid ON tasks (uuid);

CREATE TABLE tokens (
    id BIGSERIAL NOT NULL,
    agent_id TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C",
    token_hash TEXT COLLATE "C" NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    revoked_at TIMESTAMP WITH TIME ZONE,
    PRIMARY KEY (id)
);
CREATE UNIQUE INDEX ix_tokens_hash ON tokens (token_hash);

CREATE TABLE usage_days (
    date TEXT COLLATE "C" NOT NULL,
    agent_id TEXT COLLATE "C" NOT NULL,
    project TEXT COLLATE "C" NOT NULL,
    model TEXT COLLATE "C" NOT NULL,
    runs BIGINT NOT NULL,
    runs_without_cost BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost_usd DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (date, agent_id, project, model)
);

CREATE TABLE usage_entries (
    id BIGSERIAL NOT NULL,
    task_id BIGINT NOT NULL,
    run_id BIGINT NOT NULL,
    used_at TIMESTAMP WITH TIME ZONE NOT NULL,
    date TEXT COLLATE "C" NOT NULL,
    agent_id TEXT COLLATE "C" NOT NULL,
    project TEXT COLLATE "C" NOT NULL,
    model TEXT COLLATE "C" NOT NULL,
    runs BIGINT NOT NULL,
    runs_without_cost BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost_usd DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX ix_usage_entries_task ON usage_entries (task_id);
CREATE INDEX ix_usage_entries_time ON usage_entries (used_at);

CREATE TABLE webhook_sources (
    id BIGSERIAL NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    slug TEXT COLLATE "C" NOT NULL,
    description TEXT COLLATE "C",
    secret TEXT COLLATE "C",
    scheme TEXT COLLATE "C" NOT NULL,
    enabled BOOLEAN NOT NULL,
    forward_url TEXT COLLATE "C",
    headers_to_extract JSON NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
    metadata JSON NOT NULL,
    PRIMARY KEY (id)
);
CREATE UNIQUE INDEX ix_webhook_sources_slug ON webhook_sources (slug);

CREATE TABLE budgeted_tasks (
    task_id BIGINT NOT NULL,
    root_id BIGINT NOT NULL,
    PRIMARY KEY (task_id, root_id),
    FOREIGN KEY(task_id) REFERENCES tasks (id),
    FOREIGN KEY(root_id) REFERENCES tasks (id)
);
CREATE INDEX ix_budgeted_tasks_root ON budgeted_tasks (root_id);

CREATE TABLE budgets (
    id BIGSERIAL NOT NULL,
    scope TEXT COLLATE "C" NOT NULL,
    task_id BIGINT,
    per TEXT COLLATE "C" NOT NULL,
    usd DOUBLE PRECISION,
    tokens BIGINT,
    spent_usd DOUBLE PRECISION NOT NULL,
    spent_tokens BIGINT NOT NULL,
    runs_without_cost BIGINT NOT NULL,
    period_end TIMESTAMP WITH TIME ZONE,
    held_until TIMESTAMP WITH TIME ZONE,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_budgets_held ON budgets (held_until) WHERE held_until IS NOT NULL;
CREATE INDEX ix_budgets_period ON budgets (period_end) WHERE period_end IS NOT NULL;
CREATE UNIQUE INDEX ix_budgets_scope ON budgets (scope, per);
CREATE INDEX ix_budgets_task ON budgets (task_id) WHERE task_id IS NOT NULL;

CREATE TABLE contradictions (
    id BIGSERIAL NOT NULL,
    task_id BIGINT,
    key TEXT COLLATE "C" NOT NULL,
    status TEXT COLLATE "C" NOT NULL,
    escalation_id BIGINT,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    resolved_at TIMESTAMP WITH TIME ZONE,
    resolved_by TEXT COLLATE "C",
    note TEXT COLLATE "C",
    outputs JSON NOT NULL,
    accepted_value JSON,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE UNIQUE INDEX ix_contradictions_board ON contradictions (key) WHERE status = 'open' AND task_id IS NULL;
CREATE INDEX ix_contradictions_history ON contradictions (task_id, id);
CREATE UNIQUE INDEX ix_contradictions_task ON contradictions (task_id, key) WHERE status = 'open';

CREATE TABLE escalations (
    id BIGSERIAL NOT NULL,
    task_id BIGINT,
    rule_id BIGINT,
    trigger_condition TEXT COLLATE "C" NOT NULL,
    from_agent TEXT COLLATE "C",
    to_agent TEXT COLLATE "C" NOT NULL,
    status TEXT COLLATE "C" NOT NULL,
    priority BIGINT NOT NULL,
    urgent BOOLEAN NOT NULL,
    times_sent BIGINT NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    notified_at TIMESTAMP WITH TIME ZONE,
    due_at TIMESTAMP WITH TIME ZONE,
    cause_since TIMESTAMP WITH TIME ZONE,
    superseded_by BIGINT,
    responded_by TEXT COLLATE "C",
    response_at TIMESTAMP WITH TIME ZONE,
    response_received TEXT COLLATE "C",
    reason TEXT COLLATE "C" NOT NULL,
    message_sent TEXT COLLATE "C" NOT NULL,
    cause TEXT COLLATE "C",
    options JSON,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id),
    FOREIGN KEY(rule_id) REFERENCES escalation_rules (id) ON DELETE SET NULL
);
CREATE UNIQUE INDEX ix_escalations_agent_cause ON escalations (rule_id, from_agent) WHERE cause_since IS NOT NULL AND task_id IS NULL;
CREATE UNIQUE INDEX ix_escalations_cause ON escalations (cause) WHERE cause IS NOT NULL;
CREATE INDEX ix_escalations_due ON escalations (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX ix_escalations_status ON escalations (status, to_agent);
CREATE INDEX ix_escalations_task ON escalations (task_id);
CREATE UNIQUE INDEX ix_escalations_task_cause ON escalations (rule_id, task_id) WHERE cause_since IS NOT NULL;

CREATE TABLE handoffs (
    id BIGSERIAL NOT NULL,
    task_id BIGINT NOT NULL,
    from_agent TEXT COLLATE "C" NOT NULL,
    to_agent TEXT COLLATE "C" NOT NULL,
    status TEXT COLLATE "C" NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    answered_at TIMESTAMP WITH TIME ZONE,
    reason TEXT COLLATE "C",
    done JSON NOT NULL,
    not_done JSON NOT NULL,
    decisions JSON NOT NULL,
    constraints JSON NOT NULL,
    next_action TEXT COLLATE "C",
    run_id BIGINT,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE UNIQUE INDEX ix_handoffs_pending ON handoffs (task_id) WHERE status = 'pending';
CREATE INDEX ix_handoffs_task ON handoffs (task_id, id);

CREATE TABLE implied_dependencies (
    task_id BIGINT NOT NULL,
    depends_on_task_id BIGINT NOT NULL,
    parent_task_id BIGINT NOT NULL,
    dependency_type TEXT COLLATE "C" NOT NULL,
    is_dropped BOOLEAN NOT NULL,
    PRIMARY KEY (task_id, depends_on_task_id, parent_task_id),
    FOREIGN KEY(task_id) REFERENCES tasks (id),
    FOREIGN KEY(depends_on_task_id) REFERENCES tasks (id),
    FOREIGN KEY(parent_task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_implied_dependencies_parent ON implied_dependencies (parent_task_id);
CREATE INDEX ix_implied_dependencies_prerequisite ON implied_dependencies (depends_on_task_id);

CREATE TABLE offers (
    task_id BIGINT NOT NULL,
    agent_id TEXT COLLATE "C" NOT NULL,
    automatic BOOLEAN NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    message_id BIGINT,
    attempts BIGINT NOT NULL,
    settled_at TIMESTAMP WITH TIME ZONE,
    undeliverable_at TIMESTAMP WITH TIME ZONE,
    exhausted_at TIMESTAMP WITH TIME ZONE,
    PRIMARY KEY (task_id, agent_id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE UNIQUE INDEX ix_offers_live ON offers (task_id) WHERE exhausted_at IS NULL;

CREATE TABLE outputs (
    id BIGSERIAL NOT NULL,
    task_id BIGINT,
    key TEXT COLLATE "C" NOT NULL,
    agent_id TEXT COLLATE "C" NOT NULL,
    updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
    value JSON NOT NULL,
    accepted_value JSON,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE UNIQUE INDEX ix_outputs_board ON outputs (key, agent_id) WHERE task_id IS NULL;
CREATE UNIQUE INDEX ix_outputs_task ON outputs (task_id, key, agent_id) WHERE task_id IS NOT NULL;

CREATE TABLE reviews (
    id BIGSERIAL NOT NULL,
    task_id BIGINT NOT NULL,
    status TEXT COLLATE "C" NOT NULL,
    author TEXT COLLATE "C" NOT NULL,
    reviewer TEXT COLLATE "C",
    commit TEXT COLLATE "C",
    files BIGINT,
    insertions BIGINT,
    deletions BIGINT,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    asked_at TIMESTAMP WITH TIME ZONE,
    wakes BIGINT NOT NULL,
    decided_by TEXT COLLATE "C",
    ended_at TIMESTAMP WITH TIME ZONE,
    landed_on TEXT COLLATE "C",
    landing_clone TEXT COLLATE "C",
    tried_on TEXT COLLATE "C",
    waiting TEXT COLLATE "C",
    check_result TEXT COLLATE "C",
    summary TEXT COLLATE "C",
    reason TEXT COLLATE "C",
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_reviews_landing ON reviews (landing_clone) WHERE landing_clone IS NOT NULL;
CREATE UNIQUE INDEX ix_reviews_open ON reviews (task_id) WHERE ended_at IS NULL;
CREATE INDEX ix_reviews_task ON reviews (task_id, id);

CREATE TABLE run_logs (
    id BIGSERIAL NOT NULL,
    task_id BIGINT NOT NULL,
    run_id BIGINT NOT NULL,
    start BIGINT NOT NULL,
    "end" BIGINT NOT NULL,
    printed BIGINT NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    text TEXT COLLATE "C" NOT NULL,
    steps TEXT COLLATE "C",
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_run_logs_created ON run_logs (created_at);
CREATE INDEX ix_run_logs_run ON run_logs (task_id, run_id, "end");

CREATE TABLE runs (
    id BIGSERIAL NOT NULL,
    task_id BIGINT NOT NULL,
    agent_id TEXT COLLATE "C" NOT NULL,
    ordinal BIGINT NOT NULL,
    counted BOOLEAN NOT NULL,
    worker_id TEXT COLLATE "C",
    slot BIGINT,
    previous_assignee TEXT COLLATE "C",
    started_at TIMESTAMP WITH TIME ZONE NOT NULL,
    lease_seconds BIGINT,
    lease_expires_at TIMESTAMP WITH TIME ZONE,
    time_limit_at TIMESTAMP WITH TIME ZONE,
    ended_at TIMESTAMP WITH TIME ZONE,
    ended_by TEXT COLLATE "C",
    outcome TEXT COLLATE "C",
    exit_code BIGINT,
    output TEXT COLLATE "C",
    role TEXT COLLATE "C" NOT NULL,
    input_tokens BIGINT,
    cached_tokens BIGINT,
    output_tokens BIGINT,
    cost_usd DOUBLE PRECISION,
    model TEXT COLLATE "C",
    session_id TEXT COLLATE "C",
    commit TEXT COLLATE "C",
    unseen_updates JSON,
    refused_calls JSON,
    allowance_usd DOUBLE PRECISION,
    stopped_by_budget BIGINT,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_runs_agent ON runs (agent_id, ordinal);
CREATE INDEX ix_runs_ended ON runs (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX ix_runs_in_slot ON runs (lease_expires_at) WHERE slot IS NOT NULL;
CREATE UNIQUE INDEX ix_runs_live ON runs (task_id) WHERE ended_at IS NULL;
CREATE INDEX ix_runs_task ON runs (task_id, id);

CREATE TABLE task_comments (
    id BIGSERIAL NOT NULL,
    task_id BIGINT NOT NULL,
    author TEXT COLLATE "C" NOT NULL,
    author_type TEXT COLLATE "C" NOT NULL,
    is_internal BOOLEAN NOT NULL,
    untrusted BOOLEAN NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    content TEXT COLLATE "C" NOT NULL,
    metadata JSON NOT NULL,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_task_comments_task ON task_comments (task_id, id);

CREATE TABLE task_dependencies (
    task_id BIGINT NOT NULL,
    depends_on_task_id BIGINT NOT NULL,
    dependency_type TEXT COLLATE "C" NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    PRIMARY KEY (task_id, depends_on_task_id),
    FOREIGN KEY(task_id) REFERENCES tasks (id),
    FOREIGN KEY(depends_on_task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_task_dependencies_prerequisite ON task_dependencies (depends_on_task_id);

CREATE TABLE webhook_log (
    id BIGSERIAL NOT NULL,
    source_id BIGINT,
    event_name TEXT COLLATE "C",
    delivery_id TEXT COLLATE "C",
    processing_status TEXT COLLATE "C" NOT NULL,
    matched_template_id BIGINT,
    created_task_id BIGINT,
    error_message TEXT COLLATE "C",
    awaits_forwarding BOOLEAN NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    headers JSON NOT NULL,
    body BYTEA,
    PRIMARY KEY (id),
    FOREIGN KEY(source_id) REFERENCES webhook_sources (id) ON DELETE SET NULL
);
CREATE UNIQUE INDEX ix_webhook_log_delivery ON webhook_log (delivery_id, source_id) WHERE delivery_id IS NOT NULL;
CREATE INDEX ix_webhook_log_handled ON webhook_log (created_at) WHERE processing_status IN ('matched', 'task_created', 'forwarded') AND NOT awaits_forwarding AND body IS NOT NULL;
CREATE INDEX ix_webhook_log_source ON webhook_log (source_id, id);
CREATE INDEX ix_webhook_log_status ON webhook_log (processing_status, id);
CREATE INDEX ix_webhook_log_unhandled ON webhook_log (source_id, id, length(body)) WHERE processing_status || '' IN ('unmatched', 'error') AND NOT awaits_forwarding AND body IS NOT NULL;

CREATE TABLE webhook_templates (
    id BIGSERIAL NOT NULL,
    source_id BIGINT NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    enabled BOOLEAN NOT NULL,
    match_rules JSON NOT NULL,
    task_title_template TEXT COLLATE "C" NOT NULL,
    task_description_template TEXT COLLATE "C",
    task_priority_expr TEXT COLLATE "C",
    task_category TEXT COLLATE "C" NOT NULL,
    assigned_to_agent TEXT COLLATE "C",
    deadline_offset_minutes BIGINT,
    external_ref_type TEXT COLLATE "C",
    external_ref_id_expr TEXT COLLATE "C",
    tags JSON NOT NULL,
    after_hours_auth BOOLEAN NOT NULL,
    project TEXT COLLATE "C",
    reviewer TEXT COLLATE "C",
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
    metadata JSON NOT NULL,
    start_offset_minutes BIGINT,
    task_fields JSON NOT NULL,
    effect TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (id),
    FOREIGN KEY(source_id) REFERENCES webhook_sources (id) ON DELETE CASCADE
);

CREATE TABLE work_logs (
    id BIGSERIAL NOT NULL,
    task_id BIGINT NOT NULL,
    agent_id TEXT COLLATE "C" NOT NULL,
    action TEXT COLLATE "C" NOT NULL,
    status_from TEXT COLLATE "C",
    status_to TEXT COLLATE "C",
    time_spent_minutes BIGINT,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    notes TEXT COLLATE "C",
    metadata JSON NOT NULL,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_work_logs_agent ON work_logs (agent_id, id);
CREATE INDEX ix_work_logs_task ON work_logs (task_id, id);
CREATE INDEX ix_work_logs_time ON work_logs (created_at) WHERE time_spent_minutes IS NOT NULL;

CREATE TABLE worktrees (
    task_id BIGINT NOT NULL,
    clone TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (task_id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);

CREATE TABLE alert_links (
    id BIGSERIAL NOT NULL,
    escalation_id BIGINT NOT NULL,
    token_hash TEXT COLLATE "C" NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    PRIMARY KEY (id),
    FOREIGN KEY(escalation_id) REFERENCES escalations (id)
);
CREATE INDEX ix_alert_links_created ON alert_links (created_at);
CREATE UNIQUE INDEX ix_alert_links_hash ON alert_links (token_hash);

CREATE TABLE webhook_outcomes (
    event_id BIGINT NOT NULL,
    template_id BIGINT NOT NULL,
    task_id BIGINT NOT NULL,
    action TEXT COLLATE "C" NOT NULL,
    external_ref TEXT COLLATE "C",
    priority BIGINT,
    PRIMARY KEY (event_id, template_id, task_id),
    FOREIGN KEY(event_id) REFERENCES webhook_log (id) ON DELETE CASCADE,
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_webhook_outcomes_reference ON webhook_outcomes (external_ref) WHERE external_ref IS NOT NULL;
CREATE INDEX ix_webhook_outcomes_task ON webhook_outcomes (task_id);

CREATE TABLE task_search (rowid bigint PRIMARY KEY, folded text NOT NULL);
DO $$ BEGIN
            CREATE EXTENSION IF NOT EXISTS pg_trgm;
            CREATE INDEX ix_task_search ON task_search USING gin (folded gin_trgm_ops)
                WITH (gin_pending_list_limit = 512);
        EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_file OR undefined_object THEN NULL;
        END $$;

-- Written by `python -m scripts.generate`. For reading: taskctl sets up an empty database by itself.

CREATE TABLE agents (
    agent_id TEXT NOT NULL,
    display_name TEXT,
    role TEXT,
    channel TEXT,
    current_status TEXT NOT NULL,
    current_task_id BIGINT,
    working_hours_start TEXT,
    working_hours_end TEXT,
    working_days JSON,
    timezone TEXT,
    after_hours_capable BOOLEAN NOT NULL,
    max_concurrent_tasks BIGINT NOT NULL,
    capabilities JSON NOT NULL,
    reports_to TEXT,
    transport TEXT,
    max_runs_per_hour BIGINT,
    last_heartbeat DATETIME,
    last_seen_at DATETIME,
    timed_out_at DATETIME,
    paused_until DATETIME,
    trouble TEXT,
    trouble_note TEXT,
    trouble_since DATETIME,
    trouble_alert_at DATETIME,
    pauses BIGINT NOT NULL,
    failed_runs JSON,
    suspect_tasks JSON,
    created_at DATETIME NOT NULL,
    updated_at DATETIME NOT NULL,
    metadata JSON NOT NULL,
    PRIMARY KEY (agent_id)
);

CREATE TABLE board (
    id INTEGER NOT NULL,
    created_at DATETIME NOT NULL,
    rehearsal BOOLEAN NOT NULL,
    settings TEXT NOT NULL,
    last_cycle_at DATETIME,
    last_cycle JSON,
    last_reminder_at DATETIME,
    last_pruned_event BIGINT NOT NULL,
    last_report_at DATETIME,
    stalls JSON,
    PRIMARY KEY (id)
);

CREATE TABLE cron_jobs (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    enabled BOOLEAN NOT NULL,
    schedule JSON NOT NULL,
    message TEXT NOT NULL,
    timeout_seconds BIGINT,
    session_target TEXT,
    wake_mode TEXT,
    last_run_at DATETIME,
    next_run_at DATETIME,
    created_at DATETIME NOT NULL,
    updated_at DATETIME NOT NULL
);

CREATE TABLE escalation_rules (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    trigger_condition TEXT NOT NULL,
    task_category TEXT,
    from_agent TEXT,
    to_agent TEXT NOT NULL,
    timeout_minutes BIGINT,
    sms_template TEXT,
    enabled BOOLEAN NOT NULL,
    priority_override BIGINT,
    cooldown_minutes BIGINT NOT NULL,
    max_escalations BIGINT NOT NULL,
    created_at DATETIME NOT NULL,
    updated_at DATETIME NOT NULL
);

CREATE TABLE events (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    created_at DATETIME NOT NULL,
    kind TEXT NOT NULL,
    actor TEXT NOT NULL,
    task_id BIGINT,
    data JSON NOT NULL
);
CREATE INDEX ix_events_created ON events (created_at);

CREATE TABLE messages (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    recipient TEXT NOT NULL,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    urgent BOOLEAN NOT NULL,
    interrupts BOOLEAN NOT NULL,
    attempts BIGINT NOT NULL,
    created_at DATETIME NOT NULL,
    due_at DATETIME NOT NULL,
    finished_at DATETIME,
    turn_until DATETIME,
    last_error TEXT,
    subject JSON NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX ix_messages_created ON messages (created_at);
CREATE INDEX ix_messages_status ON messages (status, recipient);
CREATE INDEX ix_messages_turn ON messages (turn_until) WHERE turn_until IS NOT NULL;

CREATE TABLE pullers (
    id TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    expires_at DATETIME NOT NULL,
    projects JSON,
    PRIMARY KEY (id)
);

CREATE TABLE task_templates (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    enabled BOOLEAN NOT NULL,
    run_once BOOLEAN NOT NULL,
    schedule_expr TEXT NOT NULL,
    schedule_tz TEXT NOT NULL,
    task_title_template TEXT NOT NULL,
    task_description_template TEXT,
    task_priority BIGINT NOT NULL,
    task_category TEXT NOT NULL,
    assigned_to_agent TEXT,
    deadline_offset_minutes BIGINT,
    tags JSON NOT NULL,
    after_hours_auth BOOLEAN NOT NULL,
    project TEXT,
    reviewer TEXT,
    last_run_at DATETIME,
    next_run_at DATETIME,
    created_at DATETIME NOT NULL,
    updated_at DATETIME NOT NULL,
    metadata JSON NOT NULL,
    start_offset_minutes BIGINT,
    task_fields JSON NOT NULL,
    overlap TEXT NOT NULL
);

CREATE TABLE tasks (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    uuid TEXT NOT NULL,
    title TEXT NOT NULL,
    status TEXT NOT NULL,
    priority BIGINT NOT NULL,
    original_priority BIGINT NOT NULL,
    category TEXT NOT NULL,
    created_by_agent TEXT NOT NULL,
    assigned_to_agent TEXT,
    assigned_at DATETIME,
    deadline DATETIME,
    not_before DATETIME,
    estimated_minutes BIGINT,
    actual_minutes BIGINT NOT NULL,
    external_ref_type TEXT,
    external_ref_id TEXT,
    after_hours_auth BOOLEAN NOT NULL,
    parent_task_id INTEGER,
    tags JSON NOT NULL,
    requires JSON NOT NULL,
    "check" TEXT,
    triage BOOLEAN NOT NULL,
    untrusted BOOLEAN NOT NULL,
    idempotency_key TEXT,
    escalation_level BIGINT NOT NULL,
    created_at DATETIME NOT NULL,
    updated_at DATETIME NOT NULL,
    status_changed_at DATETIME NOT NULL,
    closed_at DATETIME,
    last_activity_at DATETIME NOT NULL,
    waiting_since DATETIME NOT NULL,
    unblocks_itself BOOLEAN NOT NULL,
    project TEXT,
    reviewer TEXT,
    branch TEXT,
    landed_commit TEXT,
    status_note TEXT,
    description TEXT,
    metadata JSON NOT NULL,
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
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    agent_id TEXT NOT NULL,
    name TEXT,
    token_hash TEXT NOT NULL,
    created_at DATETIME NOT NULL,
    revoked_at DATETIME
);
CREATE UNIQUE INDEX ix_tokens_hash ON tokens (token_hash);

CREATE TABLE usage_days (
    date TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    project TEXT NOT NULL,
    model TEXT NOT NULL,
    runs BIGINT NOT NULL,
    runs_without_cost BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost_usd DOUBLE NOT NULL,
    PRIMARY KEY (date, agent_id, project, model)
);

CREATE TABLE usage_entries (
    id INTEGER NOT NULL,
    task_id BIGINT NOT NULL,
    run_id BIGINT NOT NULL,
    used_at DATETIME NOT NULL,
    date TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    project TEXT NOT NULL,
    model TEXT NOT NULL,
    runs BIGINT NOT NULL,
    runs_without_cost BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost_usd DOUBLE NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX ix_usage_entries_task ON usage_entries (task_id);
CREATE INDEX ix_usage_entries_time ON usage_entries (used_at);

CREATE TABLE webhook_sources (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    slug TEXT NOT NULL,
    description TEXT,
    secret TEXT,
    scheme TEXT NOT NULL,
    enabled BOOLEAN NOT NULL,
    forward_url TEXT,
    headers_to_extract JSON NOT NULL,
    created_at DATETIME NOT NULL,
    updated_at DATETIME NOT NULL,
    metadata JSON NOT NULL
);
CREATE UNIQUE INDEX ix_webhook_sources_slug ON webhook_sources (slug);

CREATE TABLE budgeted_tasks (
    task_id INTEGER NOT NULL,
    root_id INTEGER NOT NULL,
    PRIMARY KEY (task_id, root_id),
    FOREIGN KEY(task_id) REFERENCES tasks (id),
    FOREIGN KEY(root_id) REFERENCES tasks (id)
);
CREATE INDEX ix_budgeted_tasks_root ON budgeted_tasks (root_id);

CREATE TABLE budgets (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    scope TEXT NOT NULL,
    task_id INTEGER,
    per TEXT NOT NULL,
    usd DOUBLE,
    tokens BIGINT,
    spent_usd DOUBLE NOT NULL,
    spent_tokens BIGINT NOT NULL,
    runs_without_cost BIGINT NOT NULL,
    period_end DATETIME,
    held_until DATETIME,
    created_at DATETIME NOT NULL,
    updated_at DATETIME NOT NULL,
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_budgets_held ON budgets (held_until) WHERE held_until IS NOT NULL;
CREATE INDEX ix_budgets_period ON budgets (period_end) WHERE period_end IS NOT NULL;
CREATE UNIQUE INDEX ix_budgets_scope ON budgets (scope, per);
CREATE INDEX ix_budgets_task ON budgets (task_id) WHERE task_id IS NOT NULL;

CREATE TABLE contradictions (
    id INTEGER NOT NULL,
    task_id INTEGER,
    "key" TEXT NOT NULL,
    status TEXT NOT NULL,
    escalation_id BIGINT,
    created_at DATETIME NOT NULL,
    resolved_at DATETIME,
    resolved_by TEXT,
    note TEXT,
    outputs JSON NOT NULL,
    accepted_value TEXT,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE UNIQUE INDEX ix_contradictions_board ON contradictions ("key") WHERE status = 'open' AND task_id IS NULL;
CREATE INDEX ix_contradictions_history ON contradictions (task_id, id);
CREATE UNIQUE INDEX ix_contradictions_task ON contradictions (task_id, "key") WHERE status = 'open';

CREATE TABLE escalations (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    task_id INTEGER,
    rule_id INTEGER,
    trigger_condition TEXT NOT NULL,
    from_agent TEXT,
    to_agent TEXT NOT NULL,
    status TEXT NOT NULL,
    priority BIGINT NOT NULL,
    urgent BOOLEAN NOT NULL,
    times_sent BIGINT NOT NULL,
    created_at DATETIME NOT NULL,
    notified_at DATETIME,
    due_at DATETIME,
    cause_since DATETIME,
    superseded_by BIGINT,
    responded_by TEXT,
    response_at DATETIME,
    response_received TEXT,
    reason TEXT NOT NULL,
    message_sent TEXT NOT NULL,
    cause TEXT,
    options JSON,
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
    id INTEGER NOT NULL,
    task_id INTEGER NOT NULL,
    from_agent TEXT NOT NULL,
    to_agent TEXT NOT NULL,
    status TEXT NOT NULL,
    created_at DATETIME NOT NULL,
    answered_at DATETIME,
    reason TEXT,
    done JSON NOT NULL,
    not_done JSON NOT NULL,
    decisions JSON NOT NULL,
    constraints JSON NOT NULL,
    next_action TEXT,
    run_id BIGINT,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE UNIQUE INDEX ix_handoffs_pending ON handoffs (task_id) WHERE status = 'pending';
CREATE INDEX ix_handoffs_task ON handoffs (task_id, id);

CREATE TABLE implied_dependencies (
    task_id INTEGER NOT NULL,
    depends_on_task_id INTEGER NOT NULL,
    parent_task_id INTEGER NOT NULL,
    dependency_type TEXT NOT NULL,
    is_dropped BOOLEAN NOT NULL,
    PRIMARY KEY (task_id, depends_on_task_id, parent_task_id),
    FOREIGN KEY(task_id) REFERENCES tasks (id),
    FOREIGN KEY(depends_on_task_id) REFERENCES tasks (id),
    FOREIGN KEY(parent_task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_implied_dependencies_parent ON implied_dependencies (parent_task_id);
CREATE INDEX ix_implied_dependencies_prerequisite ON implied_dependencies (depends_on_task_id);

CREATE TABLE offers (
    task_id INTEGER NOT NULL,
    agent_id TEXT NOT NULL,
    automatic BOOLEAN NOT NULL,
    created_at DATETIME NOT NULL,
    message_id BIGINT,
    attempts BIGINT NOT NULL,
    settled_at DATETIME,
    undeliverable_at DATETIME,
    exhausted_at DATETIME,
    PRIMARY KEY (task_id, agent_id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE UNIQUE INDEX ix_offers_live ON offers (task_id) WHERE exhausted_at IS NULL;

CREATE TABLE outputs (
    id INTEGER NOT NULL,
    task_id INTEGER,
    "key" TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    updated_at DATETIME NOT NULL,
    value TEXT NOT NULL,
    accepted_value TEXT,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE UNIQUE INDEX ix_outputs_board ON outputs ("key", agent_id) WHERE task_id IS NULL;
CREATE UNIQUE INDEX ix_outputs_task ON outputs (task_id, "key", agent_id) WHERE task_id IS NOT NULL;

CREATE TABLE reviews (
    id INTEGER NOT NULL,
    task_id INTEGER NOT NULL,
    status TEXT NOT NULL,
    author TEXT NOT NULL,
    reviewer TEXT,
    "commit" TEXT,
    files BIGINT,
    insertions BIGINT,
    deletions BIGINT,
    created_at DATETIME NOT NULL,
    asked_at DATETIME,
    wakes BIGINT NOT NULL,
    decided_by TEXT,
    ended_at DATETIME,
    landed_on TEXT,
    landing_clone TEXT,
    tried_on TEXT,
    waiting TEXT,
    check_result TEXT,
    summary TEXT,
    reason TEXT,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_reviews_landing ON reviews (landing_clone) WHERE landing_clone IS NOT NULL;
CREATE UNIQUE INDEX ix_reviews_open ON reviews (task_id) WHERE ended_at IS NULL;
CREATE INDEX ix_reviews_task ON reviews (task_id, id);

CREATE TABLE run_logs (
    id INTEGER NOT NULL,
    task_id INTEGER NOT NULL,
    run_id BIGINT NOT NULL,
    start BIGINT NOT NULL,
    "end" BIGINT NOT NULL,
    printed BIGINT NOT NULL,
    created_at DATETIME NOT NULL,
    text TEXT NOT NULL,
    steps TEXT,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_run_logs_created ON run_logs (created_at);
CREATE INDEX ix_run_logs_run ON run_logs (task_id, run_id, "end");

CREATE TABLE runs (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    task_id INTEGER NOT NULL,
    agent_id TEXT NOT NULL,
    ordinal BIGINT NOT NULL,
    counted BOOLEAN NOT NULL,
    worker_id TEXT,
    slot BIGINT,
    previous_assignee TEXT,
    started_at DATETIME NOT NULL,
    lease_seconds BIGINT,
    lease_expires_at DATETIME,
    time_limit_at DATETIME,
    ended_at DATETIME,
    ended_by TEXT,
    outcome TEXT,
    exit_code BIGINT,
    output TEXT,
    role TEXT NOT NULL,
    input_tokens BIGINT,
    cached_tokens BIGINT,
    output_tokens BIGINT,
    cost_usd DOUBLE,
    model TEXT,
    session_id TEXT,
    "commit" TEXT,
    unseen_updates JSON,
    refused_calls JSON,
    allowance_usd DOUBLE,
    stopped_by_budget BIGINT,
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_runs_agent ON runs (agent_id, ordinal);
CREATE INDEX ix_runs_ended ON runs (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX ix_runs_in_slot ON runs (lease_expires_at) WHERE slot IS NOT NULL;
CREATE UNIQUE INDEX ix_runs_live ON runs (task_id) WHERE ended_at IS NULL;
CREATE INDEX ix_runs_task ON runs (task_id, id);

CREATE TABLE task_comments (
    id INTEGER NOT NULL,
    task_id INTEGER NOT NULL,
    author TEXT NOT NULL,
    author_type TEXT NOT NULL,
    is_internal BOOLEAN NOT NULL,
    untrusted BOOLEAN NOT NULL,
    created_at DATETIME NOT NULL,
    content TEXT NOT NULL,
    metadata JSON NOT NULL,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_task_comments_task ON task_comments (task_id, id);

CREATE TABLE task_dependencies (
    task_id INTEGER NOT NULL,
    depends_on_task_id INTEGER NOT NULL,
    dependency_type TEXT NOT NULL,
    created_at DATETIME NOT NULL,
    PRIMARY KEY (task_id, depends_on_task_id),
    FOREIGN KEY(task_id) REFERENCES tasks (id),
    FOREIGN KEY(depends_on_task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_task_dependencies_prerequisite ON task_dependencies (depends_on_task_id);

CREATE TABLE webhook_log (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    source_id INTEGER,
    event_name TEXT,
    delivery_id TEXT,
    processing_status TEXT NOT NULL,
    matched_template_id BIGINT,
    created_task_id BIGINT,
    error_message TEXT,
    awaits_forwarding BOOLEAN NOT NULL,
    created_at DATETIME NOT NULL,
    headers JSON NOT NULL,
    body BLOB,
    FOREIGN KEY(source_id) REFERENCES webhook_sources (id) ON DELETE SET NULL
);
CREATE UNIQUE INDEX ix_webhook_log_delivery ON webhook_log (delivery_id, source_id) WHERE delivery_id IS NOT NULL;
CREATE INDEX ix_webhook_log_handled ON webhook_log (created_at) WHERE processing_status IN ('matched', 'task_created', 'forwarded') AND NOT awaits_forwarding AND body IS NOT NULL;
CREATE INDEX ix_webhook_log_source ON webhook_log (source_id, id);
CREATE INDEX ix_webhook_log_status ON webhook_log (processing_status, id);
CREATE INDEX ix_webhook_log_unhandled ON webhook_log (source_id, id, length(body)) WHERE processing_status || '' IN ('unmatched', 'error') AND NOT awaits_forwarding AND body IS NOT NULL;

CREATE TABLE webhook_templates (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    source_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    enabled BOOLEAN NOT NULL,
    match_rules JSON NOT NULL,
    task_title_template TEXT NOT NULL,
    task_description_template TEXT,
    task_priority_expr TEXT,
    task_category TEXT NOT NULL,
    assigned_to_agent TEXT,
    deadline_offset_minutes BIGINT,
    external_ref_type TEXT,
    external_ref_id_expr TEXT,
    tags JSON NOT NULL,
    after_hours_auth BOOLEAN NOT NULL,
    project TEXT,
    reviewer TEXT,
    created_at DATETIME NOT NULL,
    updated_at DATETIME NOT NULL,
    metadata JSON NOT NULL,
    start_offset_minutes BIGINT,
    task_fields JSON NOT NULL,
    effect TEXT NOT NULL,
    FOREIGN KEY(source_id) REFERENCES webhook_sources (id) ON DELETE CASCADE
);

CREATE TABLE work_logs (
    id INTEGER NOT NULL,
    task_id INTEGER NOT NULL,
    agent_id TEXT NOT NULL,
    action TEXT NOT NULL,
    status_from TEXT,
    status_to TEXT,
    time_spent_minutes BIGINT,
    created_at DATETIME NOT NULL,
    notes TEXT,
    metadata JSON NOT NULL,
    PRIMARY KEY (id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_work_logs_agent ON work_logs (agent_id, id);
CREATE INDEX ix_work_logs_task ON work_logs (task_id, id);
CREATE INDEX ix_work_logs_time ON work_logs (created_at) WHERE time_spent_minutes IS NOT NULL;

CREATE TABLE worktrees (
    task_id INTEGER NOT NULL,
    clone TEXT NOT NULL,
    PRIMARY KEY (task_id),
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);

CREATE TABLE alert_links (
    id INTEGER NOT NULL,
    escalation_id INTEGER NOT NULL,
    token_hash TEXT NOT NULL,
    created_at DATETIME NOT NULL,
    PRIMARY KEY (id),
    FOREIGN KEY(escalation_id) REFERENCES escalations (id)
);
CREATE INDEX ix_alert_links_created ON alert_links (created_at);
CREATE UNIQUE INDEX ix_alert_links_hash ON alert_links (token_hash);

CREATE TABLE webhook_outcomes (
    event_id INTEGER NOT NULL,
    template_id BIGINT NOT NULL,
    task_id INTEGER NOT NULL,
    action TEXT NOT NULL,
    external_ref TEXT,
    priority BIGINT,
    PRIMARY KEY (event_id, template_id, task_id),
    FOREIGN KEY(event_id) REFERENCES webhook_log (id) ON DELETE CASCADE,
    FOREIGN KEY(task_id) REFERENCES tasks (id)
);
CREATE INDEX ix_webhook_outcomes_reference ON webhook_outcomes (external_ref) WHERE external_ref IS NOT NULL;
CREATE INDEX ix_webhook_outcomes_task ON webhook_outcomes (task_id);
CREATE VIRTUAL TABLE task_search USING fts5(folded, tokenize = 'trigram case_sensitive 1', detail = none, columnsize = 0);

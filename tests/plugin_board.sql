-- A small database in the shape that the OpenClaw task plugin leaves, with the faults that it allows.
CREATE DOMAIN stamp AS timestamptz DEFAULT '2026-06-01 10:00:00.123456+00';

CREATE TABLE tasks (
    id serial PRIMARY KEY, uuid uuid DEFAULT gen_random_uuid(), title text, description text,
    status text DEFAULT 'todo', priority int DEFAULT 3, category text DEFAULT 'general',
    created_by_agent text DEFAULT 'lead', assigned_to_agent text, assigned_at timestamptz, deadline timestamptz,
    estimated_minutes int, actual_minutes int DEFAULT 0, external_ref_type text, external_ref_id text,
    after_hours_auth bool DEFAULT false, escalation_level int DEFAULT 0, parent_task_id int, tags text[],
    metadata jsonb DEFAULT '{}', created_at stamp, updated_at stamp);
CREATE TABLE work_logs (
    id serial, task_id int, agent_id text, action text, status_from text, status_to text, notes text,
    time_spent_minutes int DEFAULT 0, metadata jsonb DEFAULT '{}', created_at stamp);
CREATE TABLE task_dependencies (task_id int, depends_on_task_id int, dependency_type text, created_at stamp);
CREATE TABLE task_comments (
    id serial, task_id int, author text, author_type text, content text, is_internal bool DEFAULT false,
    attachments jsonb DEFAULT '[]', created_at stamp, updated_at stamp);
CREATE TABLE agent_availability (
    agent_id text, display_name text, working_hours_start time DEFAULT '08:00', working_hours_end time DEFAULT '17:00',
    working_days int[] DEFAULT '{1,2,3,4,5}', timezone text DEFAULT 'America/Toronto',
    after_hours_capable bool DEFAULT false, current_status text DEFAULT 'available', last_heartbeat timestamptz,
    current_task_id int, max_concurrent_tasks int DEFAULT 1, capabilities text[], reports_to text,
    metadata jsonb DEFAULT '{}', created_at stamp, updated_at stamp);
CREATE TABLE escalation_rules (
    id serial, name text, trigger_condition text, task_category text, from_agent text, to_agent text,
    timeout_minutes int, sms_template text, enabled bool DEFAULT true, priority_override int,
    cooldown_minutes int DEFAULT 30, max_escalations int DEFAULT 3, metadata jsonb DEFAULT '{}', created_at stamp);
CREATE TABLE escalation_history (
    id serial, task_id int, rule_id int, from_agent text, to_agent text, trigger_condition text, message_sent text,
    response_received text, response_at timestamptz, status text DEFAULT 'pending', created_at stamp);
CREATE TABLE webhook_sources (
    id serial, name text, slug text, description text, secret text, enabled bool DEFAULT true, forward_url text,
    forward_headers jsonb DEFAULT '{}', headers_to_extract text[], metadata jsonb, created_at stamp, updated_at stamp);
CREATE TABLE webhook_templates (
    id serial, source_id int, name text, enabled bool DEFAULT true, match_rules jsonb DEFAULT '[]',
    task_title_template text, task_description_template text, task_priority_expr text DEFAULT '3', task_category text,
    assigned_to_agent text, deadline_offset_minutes int, external_ref_type text, external_ref_id_expr text,
    tags text[], after_hours_auth bool DEFAULT false, metadata jsonb, created_at stamp, updated_at stamp);
CREATE TABLE webhook_log (
    id serial, source_id int, event_name text, payload jsonb, headers jsonb, flattened_vars jsonb,
    matched_template_id int, created_task_id int, processing_status text, error_message text, created_at stamp);
CREATE TABLE task_templates (
    id serial, name text, enabled bool DEFAULT true, run_once bool DEFAULT false, schedule_expr text,
    schedule_tz text DEFAULT 'America/Toronto', task_title_template text, task_description_template text,
    task_priority int DEFAULT 3, task_category text DEFAULT 'general', assigned_to_agent text,
    deadline_offset_minutes int, tags text[], after_hours_auth bool DEFAULT false, metadata jsonb,
    last_run_at timestamptz, created_at stamp, updated_at stamp);
CREATE TABLE observations (id serial);

INSERT INTO tasks (id, title, status, assigned_to_agent, parent_task_id, tags, metadata) VALUES
    (3, 'Ship the release', 'done', 'coder', 40, '{a,"b c",NULL}', '{"pr": 12}'),
    (7, 'Get access', 'blocked', 'coder', NULL, NULL, '["not an object"]'),
    (9, 'Ready again', 'unblocked', '', NULL, '{}', NULL),
    (40, 'Awaits a reply', 'waiting', 'coder', NULL, '{}', '{}');
INSERT INTO tasks (id, title, created_by_agent, external_ref_id) VALUES (41, 'Build 5 failed', 'webhook', '5');
INSERT INTO work_logs (id, task_id, agent_id, action, status_from, status_to, notes, time_spent_minutes, created_at) VALUES
    (11, 3, 'coder', 'status_change', 'in_progress', 'done', 'Tagged', 25, '2026-06-02 09:00+00'),
    (12, 7, 'coder', 'status_change', 'todo', 'blocked', 'No key', 0, '2026-06-03 09:00+00');
UPDATE tasks SET priority = 1, metadata = '{"original_priority": 4}' WHERE id IN (40, 41);
INSERT INTO work_logs (id, task_id, agent_id, action) VALUES
    (13, 40, 'system', 'priority_change'), (14, 41, 'system', 'priority_change'), (15, 41, 'lead', 'priority_change');
INSERT INTO task_dependencies VALUES (7, 9, 'blocks'), (9, 7, 'follows'), (9, 3, 'related');
INSERT INTO task_comments (id, task_id, author, author_type, content, is_internal, attachments) VALUES
    (5, 7, 'human', 'human', 'Private', true, '[{"name": "log.txt"}]');
INSERT INTO agent_availability (agent_id, reports_to, capabilities, timezone, current_task_id) VALUES
    ('coder', 'lead', '{Python}', 'Europe/Paris', 7), ('lead', 'coder', NULL, 'Mars/Olympus', NULL),
    ('human', NULL, NULL, 'UTC', NULL);
INSERT INTO escalation_rules (id, name, trigger_condition, to_agent, task_category, sms_template) VALUES
    (2, 'Blocked', 'blocked', 'human', '', '{{task_title}} is blocked'),
    (4, 'Broken', 'full_moon', 'lead', NULL, NULL);
UPDATE escalation_rules SET timeout_minutes = 0, max_escalations = 0;
INSERT INTO escalation_history (id, task_id, rule_id, to_agent, trigger_condition, message_sent) VALUES
    (20, 7, 2, 'human', 'blocked', 'Blocked'), (21, 7, 2, 'human', 'blocked', 'Blocked'),
    (22, 9, NULL, 'human', 'permission_required', NULL);
INSERT INTO webhook_sources (id, name, slug, secret, forward_url, forward_headers) VALUES
    (6, 'CI', 'ci', 'signing-secret', 'https://example.com/in', '{"Authorization": "forward-secret"}'),
    (8, 'Open', 'open', '', 'https://user:url-secret@example.com', '{}');
INSERT INTO webhook_templates (id, source_id, name, match_rules, task_title_template, external_ref_id_expr) VALUES
    (13, 6, 'Failures', '[{"path": "state", "op": "eq", "value": "failed"}]', 'Build {{id}} failed', '{{id}}'),
    (14, 6, 'Looks ahead', '[{"path": "state", "op": "regex", "value": "(?=a)"}]', 'Never', '');
INSERT INTO webhook_log (id, source_id, payload, headers, matched_template_id, created_task_id, processing_status) VALUES
    (30, 6, '{"id": 5, "state": "failed"}', '{"authorization": "header-secret", "x-event": "build"}', 13, 41, 'task_created'),
    (31, 6, '{"id": 6, "state": "failed"}', NULL, NULL, NULL, 'received');
INSERT INTO task_templates (id, name, schedule_expr, task_title_template, last_run_at) VALUES
    (15, 'Standup', '0 9 * * 1-5', 'Standup {{date}}', '2026-06-01 13:00+00'),
    (16, 'Never', '0 0 31 2 *', 'Never', NULL),
    (17, 'Friday the 13th', '0 9 13 * 5', 'Unlucky', NULL), (18, 'Even days', '0 9 */2 * *', 'Even', NULL);

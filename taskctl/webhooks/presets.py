"""Ready-made templates for common senders. Each preset is named after its signature scheme."""

from typing import Any

from taskctl.formats.jsonio import Json
from taskctl.store.transaction import Row, Tx
from taskctl.webhooks.sources import create_source
from taskctl.webhooks.templates import TemplateFields, create_template


def _template(name: str, kind: str, rules: dict[str, Any], title: str, text: str, reference: str, **more: Any) -> Row:
    return more | {
        "name": name,
        "match_rules": [
            {"path": path, "op": "in" if isinstance(value, list) else "eq", "value": value}
            for path, value in rules.items()
        ],
        "task_title_template": title,
        "task_description_template": text,
        "external_ref_type": kind,
        "external_ref_id_expr": reference,
        "tags": kind.split("_", 1),
    }


def _gitlab(name: str, kind: str, sign: str) -> Row:
    reference = "{{project.path_with_namespace}}" + sign + "{{object_attributes.iid}}"
    return _template(
        name,
        f"gitlab_{kind}",
        {"object_kind": kind, "object_attributes.action": ["open", "reopen"]},
        reference + ": {{object_attributes.title}}",
        '{{object_attributes.url}}\nFrom {{user.username}}\n\n{{object_attributes.description || ""}}',
        reference,
    )


def _alerts(sender: str) -> list[Row]:
    return [
        _template(
            "Firing alerts",
            f"{sender}_alert",
            {"status": "firing"},
            "Alert: {{commonLabels.alertname || groupLabels.alertname || alerts.0.labels.alertname}}",
            "{{#each alerts}}{{@number}}. [{{value.status}}] "
            "{{value.annotations.summary || value.annotations.description || value.labels.alertname}}\n"
            '   Labels: {{value.labels}}\n   Since {{value.startsAt}} {{value.generatorURL || ""}}\n{{/each}}',
            "{{groupKey}}",
            task_priority_expr='{{commonLabels.severity || "normal"}}',
        )
    ]


PRESETS = {
    "github": [
        _template(
            "Issues",
            "github_issue",
            {"headers.x-github-event": "issues", "action": ["opened", "reopened"]},
            "{{repository.full_name}}#{{issue.number}}: {{issue.title}}",
            '{{issue.html_url}}\nFrom {{issue.user.login}}\n\n{{issue.body || ""}}',
            "{{repository.full_name}}#{{issue.number}}",
        ),
        _template(
            "Pull requests",
            "github_pull_request",
            {"headers.x-github-event": "pull_request", "action": ["opened", "reopened", "ready_for_review"]},
            "Review {{repository.full_name}}#{{pull_request.number}}: {{pull_request.title}}",
            "{{pull_request.html_url}}\nFrom {{pull_request.user.login}}, "
            '{{pull_request.head.ref}} into {{pull_request.base.ref}}\n\n{{pull_request.body || ""}}',
            "{{repository.full_name}}#{{pull_request.number}}",
        ),
        _template(
            "Failed runs",
            "github_run",
            {
                "headers.x-github-event": "workflow_run",
                "action": "completed",
                "workflow_run.conclusion": ["failure", "timed_out", "startup_failure"],
            },
            "{{workflow_run.name}} failed on {{workflow_run.head_branch}} in {{repository.full_name}}",
            "{{workflow_run.html_url}}\nCommit {{workflow_run.head_sha}}",
            "{{repository.full_name}}:{{workflow_run.workflow_id}}:{{workflow_run.head_branch}}",
            task_priority_expr="high",
        ),
    ],
    "gitlab": [
        _gitlab("Issues", "issue", "#"),
        _gitlab("Merge requests", "merge_request", "!"),
        _template(
            "Failed pipelines",
            "gitlab_pipeline",
            {"object_kind": "pipeline", "object_attributes.status": "failed"},
            "Pipeline failed on {{object_attributes.ref}} in {{project.path_with_namespace}}",
            "{{project.web_url}}/-/pipelines/{{object_attributes.id}}\nCommit {{object_attributes.sha}}",
            "{{project.path_with_namespace}}:{{object_attributes.ref}}",
            task_priority_expr="high",
        ),
    ],
    "alertmanager": _alerts("alertmanager"),
    "grafana": _alerts("grafana"),
}


def install_preset(tx: Tx, preset: str, source_fields: Row, assignee: str | None) -> Json:
    source = create_source(tx, {"slug": preset, "scheme": preset} | source_fields)
    shared = {"source_id": source["id"], "assigned_to_agent": assignee}
    made = [create_template(tx, TemplateFields.parse(template | shared).given()) for template in PRESETS[preset]]
    return source | {"templates": [{"id": template["id"], "name": template["name"]} for template in made]}

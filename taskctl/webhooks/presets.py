"""Ready-made templates for common senders. Each preset is named after its signature scheme."""

from collections.abc import Iterator
from typing import Any

from taskctl.errors import Conflict
from taskctl.formats.jsonio import Json
from taskctl.store.transaction import Row, Tx
from taskctl.webhooks.sources import create_source, get_source, source_with_slug, update_source
from taskctl.webhooks.templates import TemplateFields, create_template, templates_of, update_template


def _template(name: str, kind: str, rules: dict[str, Any], title: str, text: str, reference: str, **more: Any) -> Row:
    return more | {
        "name": name,
        "match_rules": [_rule(path, value) for path, value in rules.items()],
        "task_title_template": title,
        "task_description_template": text,
        "external_ref_type": kind,
        "external_ref_id_expr": reference,
        "tags": kind.split("_", 1),
    }


def _rule(path: str, value: Any) -> Row:
    return {"path": path, "op": {list: "in", bool: "exists"}.get(type(value), "eq"), "value": value}


def _github() -> Iterator[Row]:
    event = "headers.x-github-event"
    issue, pull = ("{{repository.full_name}}#{{" + part + ".number}}" for part in ("issue", "pull_request"))
    yield _template(
        "Issues",
        "github_issue",
        {event: "issues", "action": ["opened", "reopened"]},
        issue + ": {{issue.title}}",
        '{{issue.html_url}}\nFrom {{issue.user.login}}\n\n{{issue.body || ""}}',
        issue,
    )
    yield _template(
        "Pull requests",
        "github_pull_request",
        {event: "pull_request", "action": ["opened", "reopened", "ready_for_review"]},
        "Review " + pull + ": {{pull_request.title}}",
        "{{pull_request.html_url}}\nFrom {{pull_request.user.login}}, "
        '{{pull_request.head.ref}} into {{pull_request.base.ref}}\n\n{{pull_request.body || ""}}',
        pull,
    )
    run = {event: "workflow_run", "action": "completed"}
    where = "on {{workflow_run.head_branch}} in {{repository.full_name}}"
    run_text = "{{workflow_run.html_url}}\nCommit {{workflow_run.head_sha}}"
    workflow = "{{repository.full_name}}:{{workflow_run.workflow_id}}:{{workflow_run.head_branch}}"
    failed = run | {"workflow_run.conclusion": ["failure", "timed_out", "startup_failure"]}
    title = "{{workflow_run.name}} failed " + where
    yield _template("Failed runs", "github_run", failed, title, run_text, workflow, task_priority_expr="high")

    passed, title = run | {"workflow_run.conclusion": "success"}, "{{workflow_run.name}} passed " + where
    yield _template("Passed runs", "github_run", passed, title, run_text, workflow, effect="close")
    rules: Row = {event: "issues", "action": ["closed", "deleted", "transferred"]}
    title = "{{sender.login}} {{action}} the issue"
    yield _template("Closed issues", "github_issue", rules, title, "{{issue.html_url}}", issue, effect="close")
    rules, text = {event: "pull_request", "action": "closed"}, "{{pull_request.html_url}}"
    title = '{{sender.login}} {{pull_request.merged ? "merged" : "closed"}} the pull request'
    yield _template("Closed pull requests", "github_pull_request", rules, title, text, pull, effect="close")
    title, text = "{{comment.user.login}} commented", "{{comment.html_url}}\n\n{{comment.body}}"
    # GitHub sends a comment on a pull request as one on an issue.
    for name, kind in (("Issue comments", "github_issue"), ("Pull request comments", "github_pull_request")):
        rules = {event: "issue_comment", "action": "created", "issue.pull_request": kind != "github_issue"}
        yield _template(name, kind, rules, title, text, issue, effect="comment")
    rules, title = {event: "pull_request_review_comment", "action": "created"}, title + " on {{comment.path}}"
    yield _template("Review comments", "github_pull_request", rules, title, text, pull, effect="comment")
    rules = {event: "pull_request_review", "action": "submitted"}
    title, text = "Review by {{review.user.login}}: {{review.state}}", '{{review.html_url}}\n\n{{review.body || ""}}'
    yield _template("Reviews", "github_pull_request", rules, title, text, pull, effect="comment")


def _gitlab() -> Iterator[Row]:
    project, action, url = "{{project.path_with_namespace}}", "object_attributes.action", "{{object_attributes.url}}"
    for noun, kind, sign in (("Issue", "issue", "#"), ("Merge request", "merge_request", "!")):
        ours, reference = f"gitlab_{kind}", project + sign + "{{object_attributes.iid}}"
        rules: Row = {"object_kind": kind, action: ["open", "reopen"]}
        text = url + '\nFrom {{user.username}}\n\n{{object_attributes.description || ""}}'
        yield _template(f"{noun}s", ours, rules, reference + ": {{object_attributes.title}}", text, reference)
        rules, title = rules | {action: ["close", "merge"]}, "{{user.username}} {{object_attributes.state}} it"
        yield _template(f"Closed {noun.lower()}s", ours, rules, title, url, reference, effect="close")
        rules = {"object_kind": "note", "object_attributes.noteable_type": noun.title().replace(" ", "")}
        title, text = "{{user.username}} commented", url + "\n\n{{object_attributes.note}}"
        reference = project + sign + "{{" + kind + ".iid}}"
        yield _template(f"{noun} comments", ours, rules, title, text, reference, effect="comment")
    kind, branch = "gitlab_pipeline", project + ":{{object_attributes.ref}}"
    where = "on {{object_attributes.ref}} in " + project
    text = "{{project.web_url}}/-/pipelines/{{object_attributes.id}}\nCommit {{object_attributes.sha}}"
    failed, passed = ({"object_kind": "pipeline", "object_attributes.status": it} for it in ("failed", "success"))
    yield _template(
        "Failed pipelines", kind, failed, "Pipeline failed " + where, text, branch, task_priority_expr="high"
    )
    yield _template("Passed pipelines", kind, passed, "Pipeline passed " + where, text, branch, effect="close")


def _alerts(sender: str) -> Iterator[Row]:
    kind, name = f"{sender}_alert", "{{commonLabels.alertname || groupLabels.alertname || alerts.0.labels.alertname}}"
    text = (
        "{{#each alerts}}{{@number}}. [{{value.status}}] "
        "{{value.annotations.summary || value.annotations.description || value.labels.alertname}}\n"
        '   Labels: {{value.labels}}\n   Since {{value.startsAt}} {{value.generatorURL || ""}}\n{{/each}}'
    )
    # The worst of those that still fire. A group's common labels lack a severity that its alerts do not share.
    worst = (
        '{{#each alerts}}{{value.status == "resolved" ? "" : value.labels.severity || "normal"}},{{/each}}'
        '{{commonLabels.severity || ""}}'
    )
    firing, resolved = {"status": "firing"}, {"status": "resolved"}
    yield _template("Firing alerts", kind, firing, "Alert: " + name, text, "{{groupKey}}", task_priority_expr=worst)
    yield _template("Resolved alerts", kind, resolved, "Resolved: " + name, text, "{{groupKey}}", effect="close")


PRESETS = {
    "github": list(_github()),
    "gitlab": list(_gitlab()),
    "alertmanager": list(_alerts("alertmanager")),
    "grafana": list(_alerts("grafana")),
}


def install_preset(tx: Tx, preset: str, source_fields: Row, task_fields: Row, update: bool) -> Json:
    """`task_fields` go to the templates that make tasks. An update keeps whatever a preset leaves open."""
    slug = source_fields.get("slug", preset)
    if update:
        source = update_source(tx, get_source(tx, slug), source_fields, rotate_secret=False)
    elif source_with_slug(tx, slug):
        hint = "Choose another --slug, or bring that source's templates up to date with --update."
        raise Conflict(f"A webhook source already has the slug {slug}", hint, {"slug": "already in use"})
    else:
        source = create_source(tx, {"slug": slug, "scheme": preset} | source_fields)
    present = {(it["name"], it["external_ref_type"]): it for it in tx.rows(templates_of(source["id"]))}
    saved, kept = [], {"tags"} - task_fields.keys()
    for template in PRESETS[preset]:
        own = template | {"source_id": source["id"]} | ({} if "effect" in template else task_fields)
        if earlier := present.get((template["name"], template["external_ref_type"])):
            saved.append(update_template(tx, earlier, TemplateFields.parse(own).given(*kept)))
        else:
            saved.append(create_template(tx, TemplateFields.parse(own).given()))
    return source | {"templates": [{"id": template["id"], "name": template["name"]} for template in saved]}

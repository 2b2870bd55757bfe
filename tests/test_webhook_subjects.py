"""A webhook's task follows its subject."""

import json

import pytest

from taskctl.cron.templates import TemplateFields as ScheduleFields
from taskctl.errors import Forbidden, NotFound
from taskctl.tasks.fields import NewTask
from taskctl.webhooks.arrivals import Request
from taskctl.webhooks.intake import receive
from taskctl.webhooks.templates import TemplateFields
from tests.serving import add_source, add_template


def post(fleet, slug, *payloads, event=""):
    requests = [Request(slug, {"x-github-event": event}, json.dumps(one).encode(), True) for one in payloads]
    return receive(fleet.board(), requests)


def group(*severities, status="firing", key="disk"):
    """A severity that starts with - has resolved."""
    alerts = [
        {"status": "resolved" if one[0] == "-" else status, "labels": {"alertname": "Disk", "severity": one.strip("-")}}
        for one in severities
    ]
    return {"status": status, "groupKey": key, "alerts": alerts}


RESOLVED = group("critical", status="resolved")


@pytest.fixture
def alerts(fleet):
    fleet.agent("ops")
    fleet.call("webhook_preset", preset="alertmanager", slug="am", assigned_to_agent="ops")
    return fleet


def test_an_alert_raises_its_task_once_and_a_group_takes_its_worst(alerts):
    post(alerts, "am", group("warning"), group("warning", "critical", key="b"), group("warning", "-critical", key="c"))
    assert [alerts.get(task)["priority"] for task in (1, 2, 3)] == [3, 1, 3]

    worse, better = post(alerts, "am", group("critical"), group("warning"))
    assert (worse["raised_tasks"], better["raised_tasks"], better["commented_tasks"]) == ([1], [], [1])
    assert (alerts.get(1)["priority"], alerts.get(1)["original_priority"]) == (1, 1)

    alerts.call("task_update", task_id=1, priority="low")
    post(alerts, "am", group("critical"))
    assert alerts.get(1)["priority"] == 4


def test_resolving_cancels_what_nobody_started_even_within_a_batch(alerts):
    answers = post(alerts, "am", RESOLVED, group("critical"), RESOLVED, group("warning"))
    assert [(one["processing_status"], one["created_tasks"], one["cancelled_tasks"]) for one in answers] == [
        ("matched", [], []),
        ("task_created", [1], []),
        ("matched", [], [1]),
        ("task_created", [2], []),
    ]
    assert [alerts.get(task)["status"] for task in (1, 2)] == ["cancelled", "todo"]
    assert alerts.get(1)["comments"][0]["content"].startswith("Resolved: Disk")


def test_a_running_agent_is_told_and_keeps_its_task(alerts):
    post(alerts, "am", group("critical"))
    alerts.call("task_claim", by="ops")
    assert post(alerts, "am", RESOLVED)[0]["commented_tasks"] == [1]
    assert alerts.get(1)["status"] == "in_progress"
    [told] = alerts.inbox("ops")
    assert "this is over" in told["text"] and "Resolved: Disk" in told["text"]
    alerts.status(1, "todo")
    assert post(alerts, "am", RESOLVED)[0]["cancelled_tasks"] == []


def test_neither_another_source_nor_an_old_event_closes_a_task(alerts):
    alerts.call("webhook_preset", preset="alertmanager", slug="staging")
    alerts.call("webhook_template_manage", action="delete", id=2)
    post(alerts, "am", RESOLVED, group("critical"), RESOLVED, group("critical"))
    post(alerts, "staging", RESOLVED)

    assert "secret" not in alerts.call("webhook_preset", preset="alertmanager", slug="am", update=True)
    assert alerts.call("webhook_replay", unmatched=True)["commented_tasks"] == []
    assert post(alerts, "am", RESOLVED)[0]["cancelled_tasks"] == [1]
    assert alerts.call("webhook_template_manage", action="get", id=1)["assigned_to_agent"] == "ops"


def test_a_template_acts_on_every_task_with_its_reference(sqlite_fleet):
    fleet = sqlite_fleet
    add_source(fleet)
    for name, effect, more in [
        ("open", "create", {"external_ref_type": "order", "tags": "pack"}),
        ("open", "create", {"external_ref_type": "order", "tags": "bill"}),
        ("open", "create", {"external_ref_type": "audit"}),
        ("note", "comment", {"task_priority_expr": "urgent"}),
        ("rush", "raise", {"external_ref_type": "order", "task_priority_expr": "high"}),
        ("void", "close", {"external_ref_type": "order"}),
    ]:
        add_template(
            fleet, match_rules=[{"path": "is", "value": name}], effect=effect, external_ref_id_expr="{{id}}", **more
        )
    _, note, rush, void = post(fleet, "ci", *({"is": name, "id": 7} for name in ("open", "note", "rush", "void")))
    assert (note["commented_tasks"], note["raised_tasks"]) == ([1, 2, 3], [])
    assert rush["raised_tasks"] == void["cancelled_tasks"] == [1, 2]
    assert fleet.call("webhook_replay", webhook_log_id=2)["commented_tasks"] == []


_RUN = {"workflow_id": 5, "head_branch": "main"}
_NOTE = {"comment": {"body": "Look"}, "review": {"body": "Look"}}


def _lab(kind, **attributes):
    return "", {"object_kind": kind, "object_attributes": attributes, "issue": {"iid": 1}, "merge_request": {"iid": 1}}


@pytest.mark.parametrize(
    ("preset", "opened", "comments", "closed"),
    [
        (
            "github",
            ("issues", {"action": "opened", "issue": {"number": 1}}),
            [("issue_comment", {"action": "created", "issue": {"number": 1}} | _NOTE)],
            ("issues", {"action": "closed", "issue": {"number": 1}}),
        ),
        (
            "github",
            ("pull_request", {"action": "opened", "pull_request": {"number": 1}}),
            [
                ("issue_comment", {"action": "created", "issue": {"number": 1, "pull_request": {}}} | _NOTE),
                ("pull_request_review", {"action": "submitted", "pull_request": {"number": 1}} | _NOTE),
                ("pull_request_review_comment", {"action": "created", "pull_request": {"number": 1}} | _NOTE),
            ],
            ("pull_request", {"action": "closed", "pull_request": {"number": 1, "merged": True}}),
        ),
        (
            "github",
            ("workflow_run", {"action": "completed", "workflow_run": _RUN | {"conclusion": "failure"}}),
            [],
            ("workflow_run", {"action": "completed", "workflow_run": _RUN | {"conclusion": "success"}}),
        ),
        *[
            (
                "gitlab",
                _lab(kind, action="open", iid=1),
                [_lab("note", noteable_type=noteable, note="Look")],
                _lab(kind, action=ending, iid=1),
            )
            for kind, noteable, ending in [("issue", "Issue", "close"), ("merge_request", "MergeRequest", "merge")]
        ],
        ("gitlab", _lab("pipeline", status="failed", ref="x"), [], _lab("pipeline", status="success", ref="x")),
        ("grafana", ("", group("critical")), [], ("", RESOLVED)),
    ],
)
def test_presets_follow_each_kind_of_subject(sqlite_fleet, preset, opened, comments, closed):
    sqlite_fleet.call("webhook_preset", preset=preset)
    where = {"repository": {"full_name": "o/r"}, "project": {"path_with_namespace": "o/r"}}
    for event, payload in (opened, *comments, closed):
        post(sqlite_fleet, preset, where | payload, event=event)
    task = sqlite_fleet.get(1)
    assert task["status"] == "cancelled"
    assert [comment["content"].endswith("Look") for comment in task["comments"]] == [True] * len(comments) + [False]


def test_both_kinds_of_template_have_every_field_of_a_task():
    reworded = {"title", "description", "priority", "category", "deadline", "not_before", "external_ref_id"}
    fixed = {"status", "created_by_agent", "idempotency_key", "default_project"}
    for model in (ScheduleFields, TemplateFields):
        assert NewTask.model_fields.keys() - model.model_fields.keys() <= reworded | fixed


@pytest.mark.parametrize("tool", ["task_template_manage", "webhook_template_manage"])
def test_a_templates_task_gets_those_fields(fleet, tool):
    add_source(fleet)
    parent, before = fleet.task("Parent"), fleet.task("Before")
    own = {"schedule_expr": "@hourly"} if tool == "task_template_manage" else {"source_id": "ci"}
    own |= {"action": "create", "name": "All", "task_title_template": "All"}
    fields = {"check": "tests", "requires": ["go"], "estimated_minutes": 5, "parent_task_id": parent, "triage": False}
    fields |= {"metadata": {"k": 1}, "external_ref_type": "crm"}
    with pytest.raises(NotFound, match="no task 9"):
        fleet.call(tool, depends_on=[9], **own)
    fleet.call(tool, depends_on=[before], start_offset_minutes="1h", **own, **fields | {"requires": ["c"]})
    fleet.call(tool, action="update", id=1, requires="Go")
    assert fleet.call(tool, action="get", id=1).items() >= fields.items()

    fleet.advance(hours=1)
    fleet.cycle(), post(fleet, "ci", {})
    task = fleet.get(3)
    assert (
        task.items()
        >= (fields | {"not_before": "2027-01-04T14:00:00Z", "metadata": task["metadata"] | {"k": 1}}).items()
    )
    assert fleet.call("task_dependencies", action="check_blocked", task_id=3)["is_blocked"]
    assert fleet.call("task_dependencies", action="check_blocked", task_id=parent)["is_blocked"]

    fleet.call("permission_manage", action="set", agent_id="planner", groups=["cron_admin", "webhook_admin"])
    with pytest.raises(Forbidden, match="check"):
        fleet.call(tool, action="update", id=1, check=None, by="planner")
    assert fleet.call(tool, action="update", id=1, check=None)["check"] is None


def test_a_templates_task_gets_its_projects_reviewer_and_outlives_its_parent(sqlite_fleet):
    fleet = sqlite_fleet
    fleet.configure('[projects.shop]\npath = "shop"\nreviewer = "human"')
    fleet.call("permission_manage", action="set", agent_id="hooks", groups=["webhook_admin"])
    add_source(fleet)
    with pytest.raises(Forbidden, match="has the reviewer human"):
        add_template(fleet, project="shop", reviewer="friend", by="hooks")
    add_template(fleet, project="shop", parent_task_id=fleet.task(), depends_on=[fleet.task()])
    fleet.call("task_delete", task_ids=[1, 2])

    task = fleet.get(post(fleet, "ci", {})[0]["created_tasks"][0])
    assert (task["project"], task["reviewer"], task["parent_task_id"]) == ("shop", "human", None)
    assert "no project shpo" in fleet.call("webhook_preset", preset="github", project="shpo")["warnings"][0]

"""Imported templates do what they did in the plugin, or the report says that they will not."""

import json
from datetime import timedelta
from pathlib import Path

import pytest

from taskctl.formats.templates import render, spelled
from taskctl.transfer.plugin_globs import glob_rules
from taskctl.transfer.plugin_syntax import Translator
from taskctl.webhooks.rules import Rule, holds

BODY = {"defects": [{"defectType": "Brakes"}, {"defectType": "Horn", "unit": 9}], "unit": 7, "First Name": "Ada"}
BODY |= {"tags": ["x", "y"], "it's": "odd", "level": 9, "word": "critical"}


def translator(samples=()):
    return Translator(lambda name: [spelled(name)], list(samples))


@pytest.mark.parametrize("samples", [[], [BODY]], ids=["no log", "log"])
@pytest.mark.parametrize(
    ("theirs", "expected"),
    [
        ("{{#each defects}}{{@number}}. {{defectType}} of {{unit}} {{/each}}", "1. Brakes of 7 2. Horn of 9 "),
        ("{{#each tags}}{{@index}}={{value}};{{/each}}", "0=x;1=y;"),
        ("Call {{name || Unknown}}, {{name || Not known: ask}}, {{name || unit}}", "Call Unknown, Not known: ask, 7"),
        ("{{ First Name }} {{it's}} {{tags}} {{absent || tags}}", "Ada odd x,y x,y"),
        ("{{unit ? 'a: b' : no}} {{word ? Yes sir : No}} {{level > 99 ? big : small}}", "a: b Yes sir big"),
        (r"""{{a || "x || \n"}} {{ {{unit}} {{a..b}} {{""", r"x || \n {{ {{unit}} {{a..b}} {{"),
    ],
)
def test_text_renders_as_it_did(theirs, expected, samples):
    assert render(translator(samples).text(theirs), BODY) == expected


def test_text_stays_as_written_where_the_log_shows_that_it_can():
    assert translator([BODY]).text("{{unit}} {{tags}} {{new}}") == "{{unit}} {{tags | join}} {{new | join}}"


# As minimatch 10 answers.
@pytest.mark.parametrize(
    ("glob", "matching", "others"),
    [
        ("order.{created,paid}", "order.created order.paid", "order.sent orderxpaid order.{created,paid}"),
        ("P[12]", "P1 P2", "P3 P[12] P12"),
        ("P[!12]", "P3", "P1 P/"),
        ("!user.*", "order.paid user/x", "user.created user."),
        ("refs/*", "refs/main", "refs/heads/main refs/.hidden refs/"),
        ("refs/**/v?", "refs/v1 refs/tags/old/v2", "refs/tags/v10"),
        ("**/log/**", "/var/log/a log/a/b", "var/log /var/log/.a"),
        ("*.created", "a.created", ".created a/b.created"),
        ("build-{08..11}-{a,b{c,d}}", "build-09-a build-11-bd", "build-9-a build-12-a build-10-b"),
        ("@(push|pull)+(.x|.y)", "push.x pull.x.y", "push pushpull.x"),
        ("order.!(test|draft)", "order.paid order.tests", "order.test user.paid"),
        (r"a\*(b)", "a*(b)", "ab"),
    ],
)
def test_globs_match_as_they_did(glob, matching, others):
    rules = [Rule.parse(rule).model_dump() for rule in glob_rules("a", glob)]
    values = [*matching.split(), *others.split(), None]
    assert [value for value in values if all(holds(rule, {"a": value}) for rule in rules)] == matching.split()


def sql(value):
    text = json.dumps(value) if isinstance(value, dict | list) else str(value)
    return "'" + text.replace("'", "''") + "'"


def insert(table, **row):
    return f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join(map(sql, row.values()))});"


def template(number, title, rule, **more):
    rules = [dict(zip(("path", "op", "value"), rule, strict=True))]
    more |= {"id": number, "source_id": 6, "name": f"T{number}", "match_rules": rules}
    return insert("webhook_templates", task_title_template=title, **more)


def event(number, payload, *tasks):
    """Each task is its template, its title and its priority."""
    made = {"matched_template_id": tasks[0][0], "created_task_id": number * 10} if tasks else {}
    status = "task_created" if tasks else "unmatched"
    rows = [insert("webhook_log", id=number, source_id=6, payload=payload, processing_status=status, **made)]
    for task_id, (template_id, title, priority) in enumerate(tasks, number * 10):
        marks = {"webhook_source_id": 6, "webhook_template_id": template_id}
        rows.append(insert("tasks", id=task_id, title=title, priority=priority, metadata=marks))
    return "".join(rows)


@pytest.fixture(scope="module")
def plugin(postgres):
    url = postgres.create_database("plugin_templates")
    alert = "{{task_title}} is {{priority}} for {{assigned_to_agent}} {{stray}}"
    statements = [
        Path(__file__).with_name("plugin_board.sql").read_text(),
        template(20, "Call {{name || Unknown}}", ("event", "glob", "order.{created,paid}"), task_priority_expr="{{p}}"),
        template(21, "{{source}} {{headers.subject}}", ("source", "eq", "aws.ec2")),
        template(22, "Code {{code}}", ("code", "glob", "5*")),
        template(23, "Truck {{truck}} {{absent}}", ("truck", "exists", "")),
        template(24, "Now {{job}}", ("job", "neq", None)),
        template(25, "Never", ("a", "glob", "*!(b)")),
        template(26, "Unseen", ("unseen", "exists", "yes")),
        event(50, {"event": "order.paid", "p": 9}, (20, "Call Unknown", 4)),
        event(
            51,
            {
                "event": "order.created",
                "p": "high",
                "name": ["a", "b"],
                "source": "aws.ec2",
                "headers": {"subject": "S"},
            },
            (20, "Call a,b", 3),
            (21, "aws.ec2 S", 3),
        ),
        event(52, {"code": 500}),
        event(53, {"truck": 7}, (23, "Truck 7 {{absent}}", 3)),
        event(54, {"job": "lint"}, (24, "Then lint", 3)),
        insert("task_templates", id=19, name="Stray", schedule_expr="0 * * * *", task_title_template="{{date}} {{x}}"),
        insert("tasks", id=60, title="2026-06-01 {{x}}", metadata={"task_template_id": 19}),
        insert("tasks", id=61, title="Standup of old", metadata={"task_template_id": 15}),
        f"UPDATE escalation_rules SET sms_template = {sql(alert)} WHERE id = 2;",
        "UPDATE agent_availability SET current_status = 'observation' WHERE agent_id = 'lead';",
    ]
    postgres.execute("".join(statements), "plugin_templates")
    return url


def test_the_import_checks_each_template_against_the_plugins_log(sqlite_fleet, plugin):
    report = sqlite_fleet.json("import", "plugin", plugin, "--dry-run")

    def noted(words):
        return [place for note in report["notes"] if words in note["reason"] for place in note["where"]]

    assert noted("will not make the task") == [
        "webhook_templates 24 (T24): event 54, title: 'Then lint' there, 'Now lint' here",
        "task_templates 15 (Standup): task 61, title: 'Standup of old' there, 'Standup 2026-06-01' here",
    ]
    assert noted("did not match in the plugin") == ["webhook_templates 22 (T22): event 52"]
    assert noted("does not match an event") == []
    assert [place[:20] for place in noted("leaves it empty")] == ["webhook_templates 23"]
    assert [place[:20] for place in noted("no translation")] == ["webhook_templates 25"]
    assert noted("No logged event") == ["webhook_templates 22 (T22)", "webhook_templates 26 (T26)"]
    afterwards = " ".join(report["afterwards"])
    assert "3 webhook templates gave the same tasks" in afterwards
    assert "observation got work in the plugin, and get none here: lead" in afterwards


def test_imported_templates_and_rules_fire(sqlite_fleet, plugin):
    fleet = sqlite_fleet
    fleet.json("import", "plugin", plugin)
    body = json.dumps({"event": "order.paid", "p": "2nd", "source": "aws.ec2", "headers": {"subject": "Up"}})
    made = map(fleet.get, fleet.json("webhook", "ingest", "ci", input=body)["created_tasks"])
    assert [(task["title"], task["priority"]) for task in made] == [("Call Unknown", 2), ("aws.ec2 Up", 3)]

    fleet.now += timedelta(hours=1)
    assert [fleet.get(one["task_id"])["title"] for one in fleet.cycle()["cron"]["created"]] == ["2027-01-04 {{x}}"]
    [alert] = fleet.items("escalation_query", task_id=40, fields="rule_id,message_sent")
    assert alert["message_sent"] == "Awaits a reply is low for coder {{stray}}"

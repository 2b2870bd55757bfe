"""Trackers' exports, in the shapes in which they save them, imported with no options."""
# ruff: noqa: E501

import json
import re

import pytest

from tests.test_import_csv import load, stored

JIRA = """\
Summary,Issue key,Issue id,Issue Type,Status,Resolution,Priority,Due date,Original estimate,Labels,Labels,Comment,\
Inward issue link (Blocks),Outward issue link (Blocks),Parent,Status Category
Copy the files,OP-1,501,Task,To Do,,Highest,20/Apr/27 12:00 AM,5400,ops,disk,03/Apr/27 2:10 PM;u9;Twice; then check,,OP-2,,To Do
Wipe the disk,OP-2,502,Task,Awaiting Sign-off,,Medium,,,,,,,,504,To Do
Buy a tape drive,OP-3,503,Story,Done,Won't Do,Lowest,,,,,,,,,Done
Retire the server,OP-4,504,Epic,With QA,,Sometime,,,,,,OP-5,,,In Progress
Tell the users,OP-5,505,Task,Live,Done,Low,,,,,,,,,Done
"""
LINEAR = """\
"ID","Team","Title","Status","Estimate","Priority","Created","Completed","Canceled","Due Date","Parent issue","Blocked by"
"AP-1","App","Sign in","Released",8,"High","Thu Apr 01 2027 09:00:00 GMT+0200 (CEST)","Fri Apr 02 2027 10:00:00 GMT+0000 (GMT)",,,,
"AP-2","App","Sign out","Triage",2,"No priority","2027-04-03T08:00:00.000Z",,,"Tue Apr 20 2027 00:00:00 GMT+0000 (GMT)","AP-1",
"AP-3","App","Sign up","Scrapped",,"Low","2027-04-03T08:00:00.000Z",,"2027-04-04T08:00:00.000Z",,,"AP-2"
"""
TODOIST = """\
TYPE,CONTENT,DESCRIPTION,PRIORITY,INDENT,AUTHOR,RESPONSIBLE,DATE,DATE_LANG,TIMEZONE,DURATION,DURATION_UNIT
meta,view_style=list,,,,,,,,,,
section,Garden,,,,,,,,,,
task,Mow the lawn @outside,Not too short,1,1,owner (7),,Apr 20 at 9:00,en,Europe/Paris,30,minute
note,The blade is blunt,,,,owner (7),,,,,,
task,Rake,,3,2,owner (7),helper (8),every monday,en,Europe/Paris,,None
,,,,,,,,,,,
task,Sweep,,4,1,owner (7),,,en,Europe/Paris,,None
"""
ASANA = """\
Task ID,Created At,Completed At,Last Modified,Name,Section/Column,Assignee,Due Date,Tags,Notes,Projects,Parent task,\
Blocked By (Dependencies),Blocking (Dependencies)
1200000000000001,2026-12-01,2026-12-05,2026-12-05,Draft,Writing,,,"copy,web",Short,Site,,,
1200000000000002,2026-12-01,,2026-12-02,Publish,Writing,,2027-04-20,,,Site,,1200000000000001,
1200000000000003,2026-12-01,,2026-12-02,Proofread,,,,,,,Publish,,
"""
TRELLO_CSV = """\
Card ID,Card Name,Card Description,Labels,Members,Due Date,List Name,Board Name,Archived,Due Complete
c1,Draft,Short,"copy (green), (red)","one, two",2027-04-20T08:00:00.000Z,Doing,Site,false,false
c2,Publish,,,,,Someday maybe,Site,false,false
c3,Print,,,,,To Do,Site,true,false
"""
TRELLO = {
    "id": "b1",
    "name": "Site",
    "lists": [{"id": "l1", "name": "To Do", "closed": False}, {"id": "l2", "name": "Done 🎉", "closed": False}],
    "members": [{"id": "m1", "username": "writer"}],
    "cards": [
        {"id": "c1", "name": "Draft", "desc": "Short", "idList": "l1", "idBoard": "b1", "idMembers": ["m1"]},
        {"id": "c2", "name": "Publish", "idList": "l2", "labels": [{"name": "web"}], "closed": True},
    ],
    "actions": [
        {"date": "2027-01-02T10:00:00.000Z", "data": {"card": {"id": "c1"}, "text": "Soon"}, "memberCreator": {"username": "editor"}},
        {"date": "2027-01-01T10:00:00.000Z", "data": {"card": {"id": "c1"}}, "memberCreator": {"username": "editor"}},
    ],
}  # fmt: skip
GITHUB = [
    {"number": 4, "title": "Crash", "state": "OPEN", "labels": [{"name": "bug"}], "author": {"login": "reporter"}},
    {"number": 5, "title": "Dark mode", "state": "CLOSED", "stateReason": "NOT_PLANNED"},
    {"number": 6, "title": "Typo", "state": "closed", "state_reason": "completed"},
    {"number": 7, "title": "Fix the crash", "state": "open", "pull_request": {"url": "https://example.com/7"}},
]


def reasons(report):
    return {note["reason"]: note["where"] for note in report["notes"]}


def waits_for(fleet, task_id):
    return [edge["depends_on_task_id"] for edge in fleet.get(task_id)["dependencies"]]


def comments(fleet, task_id):
    return [(one["author"], one["created_at"], one["content"]) for one in fleet.get(task_id)["comments"]]


def test_jira(fleet):
    assert load(fleet, JIRA)["tracker"] == "Jira"
    assert stored(fleet, "external_ref_id", "status", "priority", "parent_task_id") == [
        ("OP-1", "todo", 1, None),
        ("OP-2", "todo", 3, 4),
        ("OP-3", "cancelled", 4, None),
        ("OP-4", "in_progress", 3, None),
        ("OP-5", "done", 4, None),
    ]
    assert stored(fleet, "deadline", "estimated_minutes", "tags")[0] == ("2027-04-20T23:59:59Z", 90, ["ops", "disk"])
    assert (waits_for(fleet, 2), waits_for(fleet, 4)) == ([1], [5])
    assert comments(fleet, 1) == [("u9", "2027-04-03T14:10:00Z", "Twice; then check")]
    assert fleet.get(4)["metadata"] == {"Priority": "Sometime", "status": "With QA"}


@pytest.mark.parametrize("seconds", ["5400.0", '"5,400"', "5.4E+03", "1h30m"])
def test_jiras_seconds_stay_seconds_after_a_spreadsheet(sqlite_fleet, seconds):
    load(sqlite_fleet, JIRA.replace("5400", seconds))
    assert stored(sqlite_fleet, "estimated_minutes")[0] == (90,)


def test_ids_that_a_spreadsheet_has_rounded_are_refused(sqlite_fleet):
    refused = sqlite_fleet.cli("import", "csv", "-", input=re.sub(r"12\d{14}", "1.2E+15", ASANA))
    assert "row 2, column 1 (Task ID): a spreadsheet has rounded this id" in refused.stderr


def test_linear(sqlite_fleet):
    load(sqlite_fleet, LINEAR, "--ready")
    assert stored(sqlite_fleet, "status", "triage", "priority", "estimated_minutes", "created_at", "deadline") == [
        ("done", False, 2, None, "2027-04-01T07:00:00Z", None),
        ("todo", True, 3, None, "2027-04-03T08:00:00Z", "2027-04-20T23:59:59Z"),
        ("cancelled", False, 4, None, "2027-04-03T08:00:00Z", None),
    ]
    second = sqlite_fleet.get(2)
    assert (second["parent_task_id"], second["metadata"]["Estimate"], waits_for(sqlite_fleet, 3)) == (1, "2", [2])


def test_todoist(sqlite_fleet):
    report = load(sqlite_fleet, TODOIST)
    assert stored(sqlite_fleet, "title", "description", "priority", "parent_task_id", "assigned_to_agent") == [
        ("Mow the lawn", "Not too short", 1, None, None),
        ("Rake", None, 3, 1, "helper"),
        ("Sweep", None, 4, None, None),
    ]
    assert stored(sqlite_fleet, "deadline", "tags", "estimated_minutes")[0] == ("2027-04-20T07:00:00Z", ["outside"], 30)
    assert comments(sqlite_fleet, 1)[0][::2] == ("owner", "The blade is blunt")
    assert reasons(report)["This DATE has no meaning here, so it went into the metadata"] == ["row 6: every monday"]


def test_asana_as_csv_and_as_json(sqlite_fleet):
    load(sqlite_fleet, ASANA)
    subtask = {"gid": "12", "name": "Proofread", "completed": True}
    task = {"gid": "11", "name": "Publish", "due_on": "2027-04-20", "projects": [{"name": "Site"}]}
    load(sqlite_fleet, json.dumps({"data": [task | {"completed": False, "subtasks": [subtask]}]}))
    assert stored(sqlite_fleet, "title", "status", "category", "deadline", "parent_task_id") == [
        ("Draft", "done", "Site", None, None),
        ("Publish", "todo", "Site", "2027-04-20T23:59:59Z", None),
        ("Proofread", "todo", "general", None, 2),
        ("Publish", "todo", "Site", "2027-04-20T23:59:59Z", None),
        ("Proofread", "done", "general", None, 4),
    ]
    assert waits_for(sqlite_fleet, 2) == [1]


def test_trello_as_csv_and_as_json(sqlite_fleet, make_fleet):
    load(sqlite_fleet, TRELLO_CSV, "--ready")
    assert stored(sqlite_fleet, "status", "triage", "assigned_to_agent", "tags") == [
        ("in_progress", False, "one", ["copy", "red"]),
        ("todo", True, None, []),
        ("cancelled", False, None, []),
    ]
    with make_fleet("sqlite") as other:
        load(other, json.dumps(TRELLO))
        assert stored(other, "title", "status", "assigned_to_agent", "category", "tags") == [
            ("Draft", "todo", "writer", "Site", []),
            ("Publish", "done", None, "general", ["web"]),
        ]
        assert comments(other, 1) == [("editor", "2027-01-02T10:00:00Z", "Soon")]


def test_github_issues_are_untrusted_and_pull_requests_are_left_out(sqlite_fleet):
    load(sqlite_fleet, json.dumps(GITHUB))
    assert stored(sqlite_fleet, "title", "status", "tags", "untrusted") == [
        ("Crash", "todo", ["bug"], True),
        ("Dark mode", "cancelled", [], True),
        ("Typo", "done", [], True),
    ]


def test_an_issue_that_was_renamed_is_still_a_repeat(fleet):
    load(fleet, JIRA)
    assert load(fleet, JIRA.replace("Wipe the disk", "Erase it"))["already_here"] == {"tasks": 5}
    # Two repositories both count from 1.
    load(fleet, json.dumps(GITHUB[:1]))
    assert load(fleet, json.dumps([GITHUB[0] | {"title": "Of another repository"}]))["imported"] == {"tasks": 1}


def test_an_unknown_status_is_parked_until_it_is_given_a_meaning(sqlite_fleet):
    sheet = "Title,Status,Owner\nShip,With legal,coder\n"
    assert ["row 2: With legal"] in reasons(load(sqlite_fleet, sheet, "--ready")).values()
    load(sqlite_fleet, sheet.replace("Ship", "Sign"), "--status", "with legal=blocked")
    assert stored(sqlite_fleet, "status", "triage", "assigned_to_agent") == [
        ("todo", True, None),
        ("blocked", False, "coder"),
    ]


def test_a_description_is_never_taken_for_a_title_in_silence(sqlite_fleet):
    [(reason, columns)] = reasons(load(sqlite_fleet, "Description,Priority\nShip,high\n")).items()
    assert ("gave the titles" in reason, columns) == (True, ["Description"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('```json\n[{"number": 1, "title": "A"}]\n```', "but found '```json'"),
        ('// saved today\n[{"number": 1, "title": "A"}]', "but found '// saved today'"),
        ('[{"number": 1,\n "title": "A"\n "state": "open"}]', "line 3: not valid JSON"),
    ],
)
def test_a_slip_in_a_trackers_json_is_named(sqlite_fleet, text, cause):
    assert cause in sqlite_fleet.cli("import", "csv", "-", input=text).stderr


@pytest.mark.parametrize("parent_type", ["parent-child", "parent_child"])
def test_only_what_beads_would_offer_is_ready(sqlite_fleet, parent_type):
    def issue(name, **more):
        return json.dumps({"id": name, "title": name, "status": "open"} | more)

    lines = [
        issue("first"),
        issue("phase", issue_type="epic", dependencies=[{"depends_on_id": "first", "type": "blocks"}]),
        issue("step", dependencies=[{"depends_on_id": "phase", "type": parent_type}]),
        issue("watcher", issue_type="agent"),
        issue("wisp", ephemeral=True),
        issue("gate", issue_type="gate", ephemeral=True),
        issue("gated", dependencies=[{"depends_on_id": "gate", "type": "blocks"}]),
    ]
    sqlite_fleet.json("import", "beads", "-", "--ready", input="\n".join(lines))
    assert [task["title"] for task in sqlite_fleet.items("task_query", action="ready")] == ["first"]

"""How each tracker's export differs from a plain spreadsheet. To read another tracker, describe it here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from taskctl.transfer import cells


@dataclass(frozen=True)
class Tracker:
    name: str
    # Its export has all the headings, or JSON keys, of one of these lists.
    signs: tuple[str, ...] = ()
    # Each field's headings, before the usual ones. Of several, the first that a row fills counts.
    # In JSON a heading is a path, as json_rows.py follows it.
    headings: Mapping[str, str] = field(default_factory=dict)
    # For the fields that it writes in its own way.
    parsers: Mapping[str, Callable[[str], Any]] = field(default_factory=dict)
    # Its due dates have no time of day, though it writes one.
    due_by_day: bool = False
    # Anyone may have written its text.
    untrusted: bool = False
    # In JSON: the key of the list of tasks, where the document is not that list itself.
    items: str | None = None
    # In JSON: a list of the document that each task gets its share of, and the path by which an entry names its task.
    attached: tuple[str, str] | None = None


SPREADSHEET = Tracker("csv")

CSV_TRACKERS = (
    Tracker(
        "Jira",
        signs=("summary, issue key",),
        headings={
            "id": "issue key",
            "second_id": "issue id",
            "parent": "parent, parent id, parent key, custom field (epic link)",
            "depends_on": "inward issue link (blocks)",
            "blocks": "outward issue link (blocks)",
            "related": "outward issue link (relates)",
            "status_category": "status category",
            "resolution": "resolution",
            "not_before": "custom field (start date)",
            "estimated_seconds": "original estimate",
            "actual_seconds": "time spent",
        },
        parsers={"comments": cells.signed_comment},
        due_by_day=True,
    ),
    Tracker(
        "Linear",
        signs=("team, title, parent issue", "team, title, cycle number", "team, title, triaged"),
        headings={
            "status": "status",
            "parent": "parent issue",
            "blocks": "blocks",
            "related": "related to",
            "started_at": "started",
            "closed_at": "completed",
            "cancelled_at": "canceled",
            "archived": "archived",
            # Points, not minutes.
            "extra": "estimate",
        },
        parsers={"archived": bool},
        due_by_day=True,
    ),
    Tracker(
        "Todoist",
        signs=("type, content, indent", "type, content, date lang"),
        headings={
            "row_type": "type",
            "title": "content",
            "indent": "indent",
            "deadline": "deadline, date",
            "timezone": "timezone",
            "estimated_minutes": "duration",
            "duration_unit": "duration unit",
        },
        parsers=dict.fromkeys(("assigned_to_agent", "created_by_agent"), cells.without_brackets),
    ),
    Tracker(
        "Trello",
        signs=("card name, list name",),
        headings={
            "id": "card id",
            "title": "card name",
            "description": "card description",
            "status": "list name",
            "done": "due complete",
            "archived": "archived",
            "category": "board name",
            "assignees": "members",
            "updated_at": "last activity date",
        },
        parsers={"tags": cells.coloured_labels},
    ),
    Tracker(
        "Asana",
        signs=("task id, name, completed at, last modified", "task id, name, section/column"),
        headings={
            "section": "section/column",
            "category": "projects",
            "blocks": "blocking (dependencies)",
            "estimated_minutes": "estimated time",
            "actual_minutes": "actual time",
            # A team's own field, such as On track.
            "extra": "status",
        },
    ),
    Tracker(
        "GitHub",
        signs=("title, url, assignees",),
        headings={"id": "url", "assignees": "assignees", "parent": "parent issue", "extra": "estimate"},
        untrusted=True,
    ),
)

JSON_TRACKERS = (
    Tracker(
        "Trello",
        signs=("cards, lists",),
        items="cards",
        attached=("actions", "data.card.id"),
        headings={
            "id": "id",
            "title": "name",
            "description": "desc",
            "status": "idList.name",
            "done": "dueComplete",
            "archived": "closed, idList.closed",
            "category": "idBoard.name",
            "assignees": "idMembers.username",
            "tags": "labels.name",
            "deadline": "due",
            "not_before": "start",
            "updated_at": "dateLastActivity",
            "comments": "actions.date+memberCreator.username+data.text",
            "extra": "shortUrl, idChecklists.checkItems.state+name, attachments.url",
        },
        parsers={"comments": cells.listed_comments},
    ),
    Tracker(
        "Asana",
        signs=("data",),
        items="data",
        headings={
            "id": "gid",
            "title": "name",
            "description": "notes",
            "done": "completed",
            "section": "memberships.section.name",
            "category": "projects.name",
            "assigned_to_agent": "assignee.name",
            "tags": "tags.name",
            "parent": "parent.gid",
            "depends_on": "dependencies.gid",
            "deadline": "due_at, due_on",
            "not_before": "start_at, start_on",
            "created_at": "created_at",
            "updated_at": "modified_at",
            "closed_at": "completed_at",
            "actual_minutes": "actual_time_minutes",
            "extra": "permalink_url, custom_fields.name+display_value",
        },
    ),
    # `gh issue list --json`, and the REST API, which spells some keys in its own way.
    Tracker(
        "GitHub",
        signs=("number, title", "url, title"),
        headings={
            "id": "html_url, url, number",
            "title": "title",
            "description": "body",
            "status": "state",
            "resolution": "stateReason, state_reason",
            "category": "issueType.name, type.name",
            "assignees": "assignees.login",
            "created_by_agent": "author.login, user.login",
            "tags": "labels.name",
            "created_at": "createdAt, created_at",
            "updated_at": "updatedAt, updated_at",
            "closed_at": "closedAt, closed_at",
            "comments": "comments.createdAt+author.login+body",
            "skip": "pull_request.url",
            "extra": "milestone.title",
        },
        parsers={"comments": cells.listed_comments},
        untrusted=True,
    ),
)

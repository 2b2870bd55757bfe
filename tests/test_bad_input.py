"""Every tool, given arguments made from its schema and from values that break things, fails cleanly or not at all."""

import resource
import sys
from contextlib import suppress
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from taskctl.errors import TaskctlError
from taskctl.formats import limits
from taskctl.formats.templates import render
from taskctl.formats.times import parse_time
from taskctl.tools.catalog import all_actions
from taskctl.tools.parameters import parameters_of
from taskctl.tools.session import Session
from tests.harness import START


def nested(depth):
    value = 1
    for _ in range(depth):
        value = {"a": value}
    return value


HOSTILE = [
    *(
        None,
        True,
        "",
        " ",
        "\x00",
        "a\ud800",
        "\x1b[2J",
        "[red]x[/]",
        "'; DROP TABLE tasks; --",
        "%s %(x)s :x",
        "数据😀",
    ),
    *(
        "{{",
        "{{#each a}}",
        "{{a.b.c}}",
        "(a+)+$",
        "(",
        "*",
        "../..",
        "-1",
        "²",
        "١",
        "nan",
        "inf",
        "1e999",
        "human",
        "system",
    ),
    *("0001-01-01", "9999-12-31T23:59:59-23:59", "+999999999d", "2027-02-30", "0 0 30 2 *", "* * * * * *"),
    *(0, -1, 2**31, 2**63 - 1, 2**63, 10**400, 1.5, 1e308, float("nan"), float("inf")),
    *([], [None], [[]], [1, "a"], [{}], {}, {"": ""}, {"a\x00": 1}, {"kind": "every", "everyMs": 2**62}),
    *(nested(depth) for depth in (limits.JSON_DEPTH, limits.JSON_DEPTH + 1, 300)),
    *("😀" * size for size in (limits.NAME_CHARACTERS, limits.TITLE_CHARACTERS, limits.TITLE_CHARACTERS + 1)),
    *(list(map(str, range(size))) for size in (limits.TAGS, limits.TAGS + 1)),
    *("x" * size for size in (limits.TEXT_BYTES, limits.TEXT_BYTES + 1)),
]
_PLAUSIBLE = {"number": 1, "time": "+1h", "switch": True, "list": ["1"], "json": {}}
_BY_NAME = {
    "depends_on_task_id": 2,
    "id": 1,
    "uuid": None,
    "key": "timezone",
    "value": "UTC",
    "groups": "task_ops",
    "to_agent": "b",
    "payload": {"a": 1},
    "tasks": [{"title": "x"}],
    "body_base64": "e30=",
    **dict.fromkeys(("schedule_expr", "expr", "schedule"), "0 9 * * *"),
}
# These would wait for as long as they are told to, or call another program.
_LEFT_ALONE = ("wait_seconds", "timeout_seconds", "source", "forward_url")


@pytest.fixture(autouse=True)
def memory_cap():
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (4 * 1024**3, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, before)


def plausible(parameter):
    if parameter.name in _BY_NAME:
        return _BY_NAME[parameter.name]
    return parameter.choices[0] if parameter.choices else _PLAUSIBLE.get(parameter.kind, "a")


def furnish(fleet):
    fleet.agent("a")
    fleet.task(assigned_to_agent="a")
    fleet.task()
    fleet.call("escalation_trigger", task_id=1, reason="Help")
    for agent in ("a", "b"):
        fleet.call("output_record", key="k", value=agent, task_id=2, by=agent)
    fleet.call("consistency_check")
    fleet.call("handoff", action="create", to_agent="b", next_action="Go on", by="a")
    fleet.call("webhook_source_manage", action="create", name="a", slug="a", scheme="none")
    fleet.call("webhook_template_manage", action="create", source_id=1, name="a", task_title_template="x")
    fleet.call("webhook_ingest", slug="a", body_base64="e30=")
    fleet.call("task_template_manage", action="create", name="a", schedule_expr="0 9 * * *", task_title_template="x")
    fleet.call("task_system_cron_manage", action="create", name="a", agentId="a", schedule="0 9 * * *", message="x")


def attempt(fleet, action, arguments):
    """Returns what went wrong, if anything did."""
    board = fleet.board()
    board.stop.set()
    before = board.last_event_id()
    try:
        Session(board).call(action.tool, action.arguments(arguments))
    except TaskctlError as error:
        if error.code in ("internal", "unavailable"):
            return error.message[:200]
        if error.code == "invalid" and board.last_event_id() != before:
            return "a refused call changed the board"
    except Exception as error:
        return repr(error)[:200]
    return None


@pytest.mark.parametrize("part", range(4))
def test_no_argument_breaks_any_tool(fleet, pytestconfig, part):
    """Each parameter meets every sixth hostile value, starting from its own place; with --examples, all of them."""
    furnish(fleet)
    step = 1 if pytestconfig.getoption("examples") else 6
    faults, place = {}, 0
    for action in all_actions()[part::4]:
        parameters = [parameter for parameter in parameters_of(action.model) if parameter.name not in _LEFT_ALONE]
        needed = {it.name: plausible(it) for it in parameters if it.required or it.name in action.positional}
        for parameter in parameters:
            place += 1
            for value in [plausible(parameter), *HOSTILE[place % step :: step]]:
                if fault := attempt(fleet, action, needed | {parameter.name: value}):
                    faults[f"{action.tool} {action.name} {parameter.name}={ascii(value)[:40]}"] = fault
    assert faults == {}
    # Whatever was accepted must not break the scheduler later.
    for days in (0, 2):
        fleet.advance(days=days)
        assert fleet.cycle(dry_run=True)["errors"] == []


def fragments(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=12).map("".join)


fuzzing = settings(max_examples=500, suppress_health_check=[HealthCheck.function_scoped_fixture])


@fuzzing
@given(
    fragments(
        *"0123456789+-:./T Z", "2027", "-03-14", "02:30", "9999", "d", "h", " ago", "friday", "pm", "March", "W1"
    ),
    st.booleans(),
)
def test_the_time_parser_gives_a_storable_time_or_a_reason(typed, flag):
    with suppress(ValueError):
        moment = parse_time(typed, START, ZoneInfo("America/Toronto"), day_end=flag, past=not flag)
        assert (moment.tzinfo, 1900 <= moment.year <= 9000) == (UTC, True)


@fuzzing
@given(
    fragments("{{", "}}", "#each ", "/each", "a", "b", ".", "0", "length", "||", "?", ":", '"', " ", "@index", "value")
)
def test_the_template_engine_renders_or_refuses_and_never_expands_a_value(template):
    with suppress(ValueError, TaskctlError):
        assert "SECRET" not in render(
            template, {"a": ["{{hidden}}", {"b": None}], "b": "{{hidden}}", "hidden": "SECRET"}
        )


_SCALARS = st.sampled_from([None, True, 5, "5", 1.5, "", "(", "a*", "[a", "(a+)+$", "\\", [], [5], {}, "1e999", "nan"])


@settings(fuzzing, max_examples=200)
@given(
    fragments("a", ".", "0", "-1", "length", "headers", "now"),
    st.sampled_from(("eq", "neq", "glob", "regex", "in", "gt", "lt", "exists")),
    _SCALARS,
    _SCALARS,
)
def test_a_match_rule_that_was_saved_can_judge_any_payload(sqlite_fleet, path, op, value, found):
    fleet = sqlite_fleet
    if not fleet.items("webhook_source_manage", action="list"):
        fleet.call("webhook_source_manage", action="create", name="a", slug="a")
    fields = {
        "source_id": 1,
        "name": "a",
        "task_title_template": "x",
        "match_rules": [{"path": path, "op": op, "value": value}],
    }
    try:
        template = fleet.call("webhook_template_manage", action="create", **fields)
    except TaskctlError as error:
        assert error.code == "invalid"
    else:
        assert fleet.call("webhook_test", template_id=template["id"], payload={"a": found})["matched"] in (True, False)

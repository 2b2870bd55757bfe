import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskctl.errors import Conflict, Forbidden, Invalid, NotFound
from taskctl.outputs.comparison import agree, differences


def record(fleet, task=None, key="api_design", **values):
    for agent, value in values.items():
        fleet.call("output_record", by=agent, key=key, value=value, task_id=task)


def check(fleet, task=None, **arguments):
    return fleet.call("consistency_check", task_id=task, **arguments)


@pytest.fixture
def disputed(fleet):
    fleet.call("escalation_rules_manage", action="create", name="Repeats", trigger_condition="contradiction")
    task = fleet.task(assigned_to_agent="coder", status="in_progress")
    record(fleet, task, coder="POST /users", reviewer="PUT /users/{id}")
    check(fleet, task)
    return task


def test_a_contradiction_exits_7_is_stored_once_escalates_once_and_holds_its_task(fleet, disputed):
    result = fleet.cli("output", "check", "api_design", "--task", disputed, "--agents", "coder,reviewer")
    [found] = json.loads(result.stdout)["contradictions"]
    assert (result.exit_code, found["id"]) == (7, 1)
    assert "-POST /users\n+PUT /users/{id}" in found["differences"][0]["diff"]
    [alert] = fleet.items("escalation_query")
    assert alert["to_agent"] == "human" and "contradiction resolve 1" in alert["reason"]
    for caller in ("coder", "human"):
        with pytest.raises(Conflict, match="disagree"):
            fleet.status(disputed, "done", by=caller)


def test_agreeing_closes_it_and_its_repeated_escalation(fleet, disputed):
    fleet.advance(minutes=31)
    fleet.cycle()
    record(fleet, disputed, tester="POST /users")
    assert check(fleet, disputed, agents=["coder", "tester"])["consistent"]
    assert fleet.call("contradiction_query", action="get", id=1)["status"] == "open"
    record(fleet, disputed, reviewer=" POST /users\r\n")
    assert fleet.call("contradiction_query", action="get", id=1)["status"] == "agreed"
    assert [row["status"] for row in fleet.items("escalation_query", trigger_condition="contradiction")] == [
        "expired"
    ] * 2
    assert fleet.status(disputed, "done", by="coder")["status"] == "done"


def test_a_resolution_stands_until_an_agent_says_something_new(fleet, disputed):
    fleet.status(disputed, "blocked", by="coder", note="We disagree")
    with pytest.raises(Forbidden):
        fleet.call("contradiction_resolve", id=1, accept_agent="coder", by="coder")
    with pytest.raises(Invalid, match="codr has no part"):
        fleet.call("contradiction_resolve", id=1, accept_agent="codr")
    for _ in range(2):
        assert fleet.json("contradiction", "resolve", 1, "--accept", "coder")["accepted_value"] == "POST /users"
    with pytest.raises(Conflict):
        fleet.call("contradiction_resolve", id=1, value="GET /")
    assert fleet.get(disputed)["status"] == "todo"
    assert "POST /users" in fleet.inbox("reviewer")[0]["text"]
    record(fleet, disputed, reviewer="PUT /users/{id}")
    assert check(fleet, disputed)["consistent"]
    record(fleet, disputed, reviewer="PATCH /users")
    assert check(fleet, disputed)["contradictions"][0]["id"] == 2


def test_settling_leaves_a_task_blocked_that_awaits_another_answer(fleet, disputed):
    fleet.call("escalation_trigger", task_id=disputed, reason="May I?", by="coder")
    fleet.status(disputed, "blocked", by="coder", note="Two things")
    fleet.call("contradiction_resolve", id=1, value=0)
    assert fleet.get(disputed)["status"] == "blocked"


def test_silence_is_not_agreement_and_scopes_are_apart(fleet):
    task = fleet.task()
    record(fleet, coder="a")
    record(fleet, task, reviewer="b")
    report = check(fleet, agents=["coder", "reviewer"])
    assert (report["consistent"], report["contradictions"]) == (False, [])
    assert [(gap["agent_id"], gap.get("task_id")) for gap in report["missing"]] == [("reviewer", None), ("coder", task)]
    assert not check(fleet, agents=["nobody"])["consistent"]
    with pytest.raises(NotFound):
        check(fleet, key="api_desing")
    record(fleet, reviewer="b")
    assert [check(fleet)["contradictions"][0]["id"] for _ in range(2)] == [1, 1]
    assert fleet.status(task, "done")["status"] == "done"


@pytest.mark.parametrize("value", [0, 1.0, False, "007", [], {"b": 1, "a": None}])
def test_any_json_comes_back_as_it_went_in(fleet, value):
    record(fleet, coder=value)
    assert repr(fleet.items("output_query")[0]["value"]) == repr(value)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("a\r\nb\n", "  a\nb", True),
        ('{"a": 1, "b": [" x"]}', {"b": ["x"], "a": 1.0}, True),
        ("42", 42, True),
        ("a b", "a  b", False),
        ("1.10", "1.1", False),
        ({"a": True}, {"a": 1}, False),
        ({"a": None}, {}, False),
        ([1, 2], [2, 1], False),
        ("[123456789012345678901]", "[123456789012345678902]", False),
        ("[" * 5000, "[" * 5000, True),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_counts_as_a_difference(one, other, same):
    assert agree({"a": one, "b": other}) is same


def test_structures_differ_by_path_and_long_texts_from_their_first_difference():
    found = differences({"a": {"api": {"verb": 1}, "x y": [1]}, "b": {"api": {"verb": 2}, "x y": [1, 2]}})
    assert found == [
        {"path": "$.api.verb", "values": {"a": 1, "b": 2}},
        {"path": '$["x y"][1]', "values": {"b": 2}, "absent": ["a"]},
    ]
    shared = "".join(f"line {number}\n" for number in range(50_000))
    assert "-left\n+right" in differences({"a": shared + "left", "b": shared + "right"})[0]["diff"]


_SCALARS = st.none() | st.booleans() | st.integers(-9, 9) | st.text("ab", max_size=2)
_JSON = st.recursive(_SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("xy"), inner))


@given(st.lists(_JSON, max_size=2), st.lists(_JSON, max_size=2))
def test_agreement_is_equality_of_sorted_json(one, other):
    assert agree({"a": one, "b": json.dumps(one, sort_keys=True, indent=2)})
    assert agree({"a": one, "b": other}) == (json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True))


def _disagree_in(fleet, task):
    for agent, value in (("a", "POST"), ("b", "PUT")):
        fleet.call("output_record", key="api", value=value, task_id=task, by=agent)


@pytest.mark.parametrize("arguments", [{}, {"key": "api"}, {"key": "api", "agents": ["a", "b"]}])
def test_a_check_without_a_task_covers_each_open_task_by_itself(fleet, arguments):
    _disagree_in(fleet, fleet.task(status="done"))
    _disagree_in(fleet, fleet.task())
    report = fleet.call("consistency_check", **arguments)
    assert (report["consistent"], [found["task_id"] for found in report["contradictions"]]) == (False, [2])


def test_a_contradiction_is_told_once_and_settling_it_frees_only_what_it_blocked(fleet):
    earlier, later = fleet.task(status="blocked"), fleet.task()
    fleet.advance(minutes=1)
    for task in (earlier, later):
        _disagree_in(fleet, task)
    fleet.call("consistency_check")
    fleet.status(later, "blocked", note="We disagree")
    with pytest.raises(Conflict, match="settled"):
        fleet.call("escalation_respond", escalation_id=1, response="resolve")
    fleet.advance(hours=1)
    fleet.cycle()
    assert ["escalation respond" in message["text"] for message in fleet.inbox("human")] == [False, False]
    for contradiction in (1, 2):
        fleet.call("contradiction_resolve", id=contradiction, accept_agent="a")
    assert [fleet.get(task)["status"] for task in (earlier, later)] == ["blocked", "todo"]

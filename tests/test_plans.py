import pytest

PLAN = """\
tasks:
  - key: ship
    Title: 1.10
    depends-on: [build, "#1"]
    follows: docs
    parent: epic
  - {key: build, title: no, assign: coder, due: 2027-02-01, idempotency_key: b}
  - {key: docs, title: Write docs}
  - {key: epic, title: Release}
  - Tidy up
"""


def test_a_plan_creates_its_whole_graph(fleet):
    fleet.task("Existing")
    created = fleet.json("task", "plan", "-", input=PLAN)["items"]
    assert [task["title"] for task in created] == ["1.10", "no", "Write docs", "Release", "Tidy up"]
    ship = fleet.get(2)
    edges = [(edge["depends_on_task_id"], edge["dependency_type"]) for edge in ship["dependencies"]]
    assert (edges, ship["parent_task_id"]) == ([(1, "blocks"), (3, "blocks"), (4, "follows")], 5)
    assert fleet.get(3)["deadline"] == "2027-02-01T23:59:59Z"
    again = fleet.json("task", "plan", "-", input=PLAN)["items"]
    assert [(task["id"], task["created"]) for task in again[:2]] == [(7, True), (3, False)]


@pytest.mark.parametrize(
    ("plan", "exit_code", "words"),
    [
        ("[{key: a, title: A, depends_on: b}, {key: b, title: B, follows: a}]", 5, "a -> b -> a"),
        ("[{key: a, title: A, parent: a}]", 5, "parents: a -> a"),
        ("[{key: build, title: A}, {title: B, depends_on: biuld}]", 2, "Did you mean build"),
        ("[{key: 1, title: A}, {key: 2, title: B, depends_on: 3}]", 2, "key '3'"),
        ("[{title: A}, {title: B, depends_on: 9}]", 3, "no task 9"),
        ("[{key: a, title: A}, {key: a, title: B}]", 2, "Two tasks"),
        ("[{title: A}, {titel: B}]", 2, "tasks.1: unknown key 'titel'"),
        ("- title: A\n  title: B", 2, "line 2"),
        ("[" * 70 + "a" + "]" * 70, 2, "limit of 64"),
        ("[" * 100_000, 2, "nest"),
        (
            "a: &a [x,x,x,x,x,x,x,x,x]\n"
            + "".join(f"{n}: &{n} [{f'*{p},' * 9}]\n" for p, n in zip("abcdefghi", "bcdefghij", strict=True)),
            2,
            "limit",
        ),
        ("- title: é\n- title: Fix #42 today", 2, "line 2: YAML would drop #42"),
        ("- title: A\n  depends_on: #3", 2, "drop #3"),
        ("", 2, "list of tasks"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_plan_creates_nothing(fleet, plan, exit_code, words):
    result = fleet.cli("task", "plan", "-", input=plan)
    assert (result.exit_code, words in result.stderr) == (exit_code, True), result.stderr
    assert fleet.items("task_query", action="list") == []

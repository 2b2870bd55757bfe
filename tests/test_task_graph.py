"""`task graph`."""

import json

import sqlalchemy as sa

from taskctl.tasks.cycles import refuse_dependency_cycle
from taskctl.tasks.graph import graph_around


def plan(fleet, prerequisites):
    """Task N of the list waits for the tasks with those numbers."""
    issues = (
        {"id": str(number), "title": f"Step {number}", "dependencies": [{"depends_on_id": str(it)} for it in before]}
        for number, before in enumerate(prerequisites, 1)
    )
    fleet.json("import", "beads", "-", input="\n".join(map(json.dumps, issues)))


def drawn(fleet, *options):
    result = fleet.cli("task", "graph", *options)
    assert result.exit_code == 0, result.stderr
    return result.stdout.splitlines()


def test_a_tree_expands_a_shared_prerequisite_once(fleet):
    plan(fleet, [[], [1], [2], [2], [3, 4], []])
    fleet.call("task_dependencies", action="add", task_id=1, depends_on_task_id=5, dependency_type="related")
    fleet.status(1, "done")
    assert drawn(fleet, "--tree", "--all") == [
        "#5 Step 5 [todo]",
        "├── #3 Step 3 [todo]",
        "│   └── #2 Step 2 [todo]",
        "│       └── #1 Step 1 [done]",
        "│           └── #5 Step 5 [todo] (related)",
        "└── #4 Step 4 [todo]",
        "    └── #2 Step 2 [todo] (shown elsewhere)",
    ]
    assert not any("related" in line for line in drawn(fleet, "--table"))
    assert [task["id"] for task in fleet.json("task", "graph", "#3")["tasks"]] == [1, 2, 3, 5]
    assert drawn(fleet, "6", "--tree") == ["#6 Step 6 [todo]"]
    assert fleet.cli("task", "graph", "99").exit_code == 3


def test_a_chain_ten_thousand_deep(fleet):
    plan(fleet, [[], *([number] for number in range(1, 10_000))])
    lines = drawn(fleet, "5000", "--tree")
    assert {line.partition("#")[2].split()[0] for line in lines} == {str(number) for number in range(1, 10_001)}
    assert len(lines) < 11_000
    assert max(map(len, lines)) < 100


def test_heavily_shared_prerequisites_are_not_walked_once_for_each_path(fleet):
    plan(fleet, [range(layer * 5 - 4, layer * 5 + 1) if layer else [] for layer in range(40) for _ in range(5)])
    lines = drawn(fleet, "--tree")
    assert sum("── " in line for line in lines) == 39 * 25
    assert len(fleet.json("task", "graph", "200")["tasks"]) == 196


def test_titles_stay_text(sqlite_fleet):
    sqlite_fleet.task('a"] --> x["<b>`\nclick \x1b[2J 世界')
    sqlite_fleet.task("Next", depends_on=[1], status="in_progress")
    assert drawn(sqlite_fleet, "--mermaid")[:4] == [
        "flowchart LR",
        '    t1["#35;1 a#34;#93; --#62; x#91;#34;#60;b#62;#96; click #92;x1b#91;2J 世界"]',
        '    t2["#35;2 Next"]:::in_progress',
        "    t1 --> t2",
    ]
    assert drawn(sqlite_fleet, "--tree")[1] == '└── #1 a"] --> x["<b>` click \\x1b[2J 世界 [todo]'


def test_a_long_chain_is_walked_by_index_before_postgresql_has_analysed_it(make_fleet, postgres):
    links = [{"key": f"k{n}", "title": "Link", "depends_on": [f"k{n - 1}"] * (n > 0)} for n in range(3000)]
    scanned = sa.text("SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 'task_dependencies'")
    with make_fleet("postgresql") as fleet:
        postgres.execute("VACUUM ANALYZE", fleet.url.rpartition("/")[2])
        fleet.call("task_plan", tasks=[*links, {"title": "Apart"}])
        with fleet.board().write(dry_run=True) as tx:
            refuse_dependency_cycle(tx, 1, 3001)
            assert len(graph_around(tx, 3000)["tasks"]) == 3000
            assert tx.value(scanned) < 10 * len(links)

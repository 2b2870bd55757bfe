"""Keeps `implied_dependencies` and `budgeted_tasks` true to the parents and dependencies that they follow from.

A parent waits for its subtasks, and a subtask for its ancestors' prerequisites. An implied dependency that would close
a cycle is dropped, so that no arrangement of tasks can deadlock: a subtask that waits for its parent does not hold it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import sqlalchemy as sa

from taskctl.errors import Invalid
from taskctl.store.columns import constant
from taskctl.store.constructs import among, walk
from taskctl.store.tables.tasks import implied_dependencies, task_dependencies, tasks
from taskctl.store.tables.usage import budgeted_tasks, budgets

MOST_INHERITED = 1_000_000


class Implied(NamedTuple):
    task_id: int
    depends_on_task_id: int
    parent_task_id: int
    dependency_type: str


_implied, _own = implied_dependencies.c, task_dependencies.c
_HOLDS = _own.dependency_type != constant("related")
IS_SUBTASK_EDGE = _implied.task_id == _implied.parent_task_id
_ANY_SUBTASK = sa.select(
    sa.exists().where(tasks.c.parent_task_id.is_not(None)) | implied_dependencies.select().exists()
)
_ANY_TASK_BUDGET = sa.select(budgeted_tasks.select().exists())
_given = sa.select(tasks.c.id, tasks.c.parent_task_id).where(among(tasks.c.id, "ids"))
_down, _up = _given.cte(recursive=True), _given.cte(recursive=True)
_step = sa.select(tasks.c.id, tasks.c.parent_task_id)
_DESCENDANTS = _down.union(_step.where(tasks.c.parent_task_id == _down.c.id)).select()
_ANCESTORS = _up.union(_step.where(tasks.c.id == _up.c.parent_task_id)).select()
_PREREQUISITES = sa.select(_own.task_id, _own.depends_on_task_id, _own.dependency_type).where(
    among(_own.task_id, "ids"), _HOLDS
)
_PARENTS_WAITING_FOR = sa.select(_own.task_id).where(
    among(_own.depends_on_task_id, "ids"), _HOLDS, sa.exists().where(tasks.c.parent_task_id == _own.task_id)
)
_IMPLIED = implied_dependencies.select().where(among(_implied.task_id, "ids"))
_FORGET = (
    implied_dependencies.delete()
    .where(
        among(_implied.task_id, "ids") & ~IS_SUBTASK_EDGE | among(_implied.depends_on_task_id, "ids") & IS_SUBTASK_EDGE
    )
    .returning(_implied.depends_on_task_id)
)
_MARK = implied_dependencies.update().where(*(_implied[name] == sa.bindparam(f"_{name}") for name in Implied._fields))


def relink(connection: sa.Connection, changed: Collection[int], former_prerequisites: Collection[int] = ()) -> None:
    """For tasks that have a new parent, or have gained or lost a dependency."""
    if not changed or not connection.execute(_ANY_SUBTASK).scalar():
        return
    subtree = descendants(connection, changed)
    if connection.execute(_ANY_TASK_BUDGET).scalar():
        cover_with_budgets(connection, subtree)
    # Whether a parent passes a prerequisite down depends on where in the tree that one is.
    if affected := connection.execute(_PARENTS_WAITING_FOR, {"ids": subtree}).scalars().all():
        subtree = descendants(connection, [*changed, *affected])
    former = connection.execute(_FORGET, {"ids": subtree}).scalars().all()
    if edges := _implied_for(connection, subtree):
        connection.execute(implied_dependencies.insert(), [edge._asdict() for edge in edges])
    # Any cycle that this made or broke lies among the tasks that these wait for.
    seeds = list({*subtree, *former, *former_prerequisites})
    _drop_cycles(connection, [task_id for (task_id,) in walk(connection, _waited_for(connection), ids=seeds)])


def descendants(connection: sa.Connection, ids: Collection[int]) -> list[int]:
    """With the tasks themselves."""
    return [task_id for task_id, _ in walk(connection, _DESCENDANTS, ids=list(ids))]


def lineages(connection: sa.Connection, ids: list[int]) -> dict[int, list[int]]:
    """Each task, then its parent, and so on up."""
    parents = _parents(connection, ids)
    found = {task_id: [task_id] for task_id in ids}
    for lineage in found.values():
        while parent := parents.get(lineage[-1]):
            lineage.append(parent)
    return found


def cover_with_budgets(connection: sa.Connection, ids: list[int]) -> None:
    """Derives these tasks' rows of `budgeted_tasks`."""
    connection.execute(budgeted_tasks.delete().where(among(budgeted_tasks.c.task_id, ids)))
    parents = _parents(connection, ids)
    family = list({*ids, *parents.values()})
    budgeted = set(connection.execute(sa.select(budgets.c.task_id).where(among(budgets.c.task_id, family))).scalars())
    roots: dict[int | None, list[int]] = defaultdict(list)
    for task_id in TopologicalSorter({one: filter(None, [parents.get(one)]) for one in family}).static_order():
        roots[task_id] = roots[parents.get(task_id)] + [task_id] * (task_id in budgeted)
    if covered := [{"task_id": task_id, "root_id": root} for task_id in ids for root in roots[task_id]]:
        connection.execute(budgeted_tasks.insert(), covered)


def _implied_for(connection: sa.Connection, subtree: list[int]) -> list[Implied]:
    parents = _parents(connection, subtree)
    prerequisites = connection.execute(_PREREQUISITES, {"ids": list(set(parents.values()))}).all()
    parents |= _parents(connection, [prerequisite for _, prerequisite, _ in prerequisites])
    passed_down = defaultdict(list)
    for parent, prerequisite, kind in prerequisites:
        # A parent that names one of its own subtasks does not make the others wait for that one.
        if parent not in _reached(prerequisite, lambda task_id: filter(None, [parents.get(task_id)])):
            passed_down[parent].append((prerequisite, parent, kind))
    inherited: dict[int, list[tuple[int, int, str]]] = defaultdict(list)
    total = 0
    for task_id in TopologicalSorter({task_id: [parent] for task_id, parent in parents.items()}).static_order():
        if task_id in parents:
            inherited[task_id] = inherited[parents[task_id]] + passed_down[parents[task_id]]
        if (total := total + len(inherited[task_id])) > MOST_INHERITED:
            raise Invalid(f"These subtasks would inherit over {MOST_INHERITED:,} prerequisites, which is the limit")
    edges = [Implied(parents[child], child, parents[child], "follows") for child in subtree if child in parents]
    return edges + [Implied(task_id, *edge) for task_id in subtree for edge in inherited[task_id]]


def _parents(connection: sa.Connection, ids: list[int]) -> dict[int, int]:
    """Of these tasks and of all their ancestors."""
    return {task_id: parent for task_id, parent in walk(connection, _ANCESTORS, ids=ids) if parent} if ids else {}


def _waited_for(connection: sa.Connection) -> sa.Executable:
    """The given tasks, and all that they wait for. PostgreSQL allows only one recursive term."""
    reached = sa.select(tasks.c.id).where(among(tasks.c.id, "ids")).cte(recursive=True)
    steps = [
        sa.select(_own.depends_on_task_id).where(_own.task_id == reached.c.id, _HOLDS).correlate(reached),
        sa.select(_implied.depends_on_task_id).where(_implied.task_id == reached.c.id).correlate(reached),
    ]
    if connection.dialect.name == "postgresql":
        following = sa.union_all(*steps).lateral()
        steps = [sa.select(following.c[0]).select_from(reached.join(following, sa.true()))]
    return reached.union(*steps).select()


def _drop_cycles(connection: sa.Connection, ids: list[int]) -> None:
    was_dropped = {Implied(*row[:-1]): row.is_dropped for row in connection.execute(_IMPLIED, {"ids": ids})}
    own = connection.execute(_PREREQUISITES, {"ids": ids}).all() if was_dropped else []
    dropped = closing_edges([(task_id, prerequisite) for task_id, prerequisite, _ in own], list(was_dropped))
    changes = [
        {f"_{name}": value for name, value in edge._asdict().items()} | {"is_dropped": not was}
        for edge, was in was_dropped.items()
        if was != (edge in dropped)
    ]
    if changes:
        connection.execute(_MARK, changes)


def closing_edges(own: list[tuple[int, int]], implied: list[Implied]) -> set[Implied]:
    """Adds the implied edges, subtasks' before their parents', and gives those that would close a cycle."""
    pairs = [*own, *(edge[:2] for edge in implied)]
    cyclic = _leading_to_a_cycle(pairs) & _leading_to_a_cycle([(target, source) for source, target in pairs])
    targets, sources = _by_first([]), _by_first([])

    def add(source: int, target: int) -> None:
        targets[source].append(target)
        sources[target].append(source)

    for pair in filter(cyclic.issuperset, own):
        add(*pair)
    doubtful = sorted(edge for edge in implied if cyclic.issuperset(edge[:2]))
    by_parent = _by_first((edge.task_id, edge) for edge in doubtful if edge.task_id == edge.parent_task_id)
    by_prerequisite = _by_first((edge[1], edge) for edge in doubtful if edge.task_id != edge.parent_task_id)
    dropped = set()
    children = {parent: [edge.depends_on_task_id for edge in edges] for parent, edges in by_parent.items()}
    groups = [(task, by_parent[task], sources) for task in TopologicalSorter(children).static_order()]
    for task_id, edges, links in groups + [(task, edges, targets) for task, edges in sorted(by_prerequisite.items())]:
        # All that wait for a parent, or all that a prerequisite waits for.
        reached = _reached(task_id, links.__getitem__) if edges else set()
        for edge in edges:
            if reached.issuperset(edge[:2]):
                dropped.add(edge)
            else:
                add(*edge[:2])
    return dropped


def _by_first(pairs: Iterable[tuple[int, Any]]) -> Mapping[int, list[Any]]:
    grouped = defaultdict(list)
    for key, value in pairs:
        grouped[key].append(value)
    return grouped


def _leading_to_a_cycle(pairs: list[tuple[int, int]]) -> set[int]:
    graph = _by_first(pairs)
    sorter, left = TopologicalSorter(graph), set(graph)
    with suppress(CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        left.difference_update(ready)
        sorter.done(*ready)
    return left


def _reached(start: int, following: Callable[[int], Iterable[int]]) -> set[int]:
    reached, frontier = {start}, [start]
    for task_id in frontier:
        fresh = set(following(task_id)) - reached
        reached |= fresh
        frontier += fresh
    return reached

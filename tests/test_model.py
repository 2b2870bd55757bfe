"""A state machine drives the tools and the clock on both engines at once, and checks the promise after each step."""

import re
import sys
from collections import Counter, defaultdict
from contextlib import ExitStack
from datetime import timedelta
from graphlib import TopologicalSorter
from itertools import pairwise

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from taskctl.errors import TaskctlError
from taskctl.expiry import WATCHDOG_TRIGGERS
from taskctl.formats.jsonio import plain
from taskctl.store.tables import all_tables
from taskctl.tools.batch import ToolCall, perform_all
from taskctl.tools.session import find_action

AGENTS = ("a", "b", "c")
CAPACITY = {"a": 1, "b": 2, "c": 1}
COOLDOWN, MAXIMUM = 20, 2
_TABLES = ("tasks", "task_dependencies", "runs", "offers", "work_logs", "escalations", "messages", "handoffs", "events")
_TABLES += ("implied_dependencies", "agents")
_WISHES = ("claim", "claim", "create", "done", "done", "blocked", "todo", "in_progress")
# As rules, these would keep too many examples from dispatching anything.
_LAST_ACTS = (
    ("task_summary", {}),
    ("board_pause", {}),
    ("agent_status_update", {"agent_id": "a", "status": "maintenance"}),
    ("task_create", {"by": "b", "title": "Yours", "assigned_to_agent": "human"}),
)
_FOR_ANY_AGENT = ("no_transport", "no_free_slot")
_VARYING = ("uuid", "duration_ms")

agents = st.sampled_from(AGENTS)
callers = st.sampled_from(("human", *AGENTS))
ids = st.integers(1, 8)
priorities = st.integers(1, 4)
statuses = st.sampled_from(("todo", "in_progress", "blocked", "done", "cancelled"))


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if key not in _VARYING}
    return list(map(comparable, value)) if isinstance(value, list) else value


def dump(fleet):
    tables = all_tables().tables
    with fleet.board().read() as tx:
        return {name: tx.rows(tables[name].select().order_by(*tables[name].primary_key)) for name in _TABLES}


def is_ready(state, task, now):
    """The rule as the manual states it, written apart from the SQL that it checks."""
    status = {row["id"]: row["status"] for row in state["tasks"]}
    enough = {"blocks": ("done",), "follows": ("done", "cancelled"), "related": tuple(set(status.values()))}
    edges = [edge for edge in state["task_dependencies"] if edge["task_id"] == task["id"]]
    edges += [it for it in state["implied_dependencies"] if it["task_id"] == task["id"] and not it["is_dropped"]]
    met = all(status[edge["depends_on_task_id"]] in enough[edge["dependency_type"]] for edge in edges)
    met = met and not any(run["ended_at"] for run in programs(state, now) if run["task_id"] == task["id"])
    return met and (task["not_before"] or now) <= now and not (task["triage"] and not task["assigned_to_agent"])


def programs(state, now):
    return [run for run in state["runs"] if run["slot"] is not None and run["lease_expires_at"] > now]


def unnumbered(value):
    """A batch writes the same history as its calls would, but numbers different tasks' rows in another order."""
    if isinstance(value, dict):
        numbered = ("history", "work_logs", "events", "messages")
        return {
            key: sorted(str(row | {"id": None}) for row in item) if key in numbered else unnumbered(item)
            for key, item in value.items()
        }
    return list(map(unnumbered, value)) if isinstance(value, list) else value


def as_json(outcome):
    return outcome.to_json() if isinstance(outcome, TaskctlError) else comparable(plain(outcome))


def running(state, agent):
    return sum(task["status"] == "in_progress" and task["assigned_to_agent"] == agent for task in state["tasks"])


class Machine(RuleBasedStateMachine):
    def __init__(self, make_fleet, seen):
        super().__init__()
        self.stack = ExitStack()
        self.fleets = [self.stack.enter_context(make_fleet(engine)) for engine in ("sqlite", "postgresql")]
        self.seen, self.make_fleet = seen, make_fleet
        self.state = dump(self.fleets[0])

    def teardown(self):
        with self.stack:
            if sys.exc_info()[0] is None:
                self._check_that_nothing_stalls_untold()

    def _check_that_nothing_stalls_untold(self):
        """Here no agent acts by itself. So once the machine stops and time passes, no task is moving."""
        tool, arguments = _LAST_ACTS[len(self.state["events"]) % len(_LAST_ACTS)]
        self.call(tool, **arguments)
        for minutes in (61, 31, 31, 720, 31, 31, 720, 31, 31, 31):
            for fleet in self.fleets:
                fleet.advance(minutes=minutes)
                assert fleet.cycle()["errors"] == []
        state = dump(self.fleets[0])
        assert comparable(state) == comparable(dump(self.fleets[1]))
        told = {
            row["id"]: row
            for row in state["escalations"]
            if row["to_agent"] == "human" and row["notified_at"]
            if row["cause"] or row["cause_since"] or row["status"] in ("pending", "acknowledged")
        }
        stalls = self.fleets[0].call("task_system_health")["stalls"]
        in_stalls = Counter(task for stall in stalls for task in stall["task_ids"])
        assert max(in_stalls.values(), default=1) == 1
        assert [stall for stall in stalls if stall["escalation_id"] not in told] == []
        named = sorted(row["id"] for row in told.values() if row["trigger_condition"] in WATCHDOG_TRIGGERS)
        of_stalls = sorted(stall["escalation_id"] for stall in stalls if stall["escalation_id"] in named)
        # A pause hides the other causes, whose alerts stay open meanwhile.
        is_paused = any(stall["cause"] == "paused" for stall in stalls)
        assert of_stalls == (sorted(set(of_stalls)) if is_paused else named)
        covered = {*in_stalls, *(row["task_id"] for row in told.values())}
        still_open = [task["id"] for task in state["tasks"] if not task["closed_at"]]
        waits = {task: self.fleets[0].call("task_query", action="why", id=task) for task in set(still_open) - covered}
        for _ in waits:
            # It waits for a task that is covered, or for an agent that has stopped on one.
            stopped = {
                task["assigned_to_agent"]
                for task in state["tasks"]
                if task["id"] in covered and task["status"] == "in_progress"
            }
            stopped |= {row["from_agent"] for row in told.values() if row["trigger_condition"] == "permission_required"}
            covered |= {
                task
                for task, why in waits.items()
                if covered & set(why["task_ids"])
                or (why["agent_id"] in stopped if why["agent_id"] else why["code"] in _FOR_ANY_AGENT and stopped)
            }
        assert [why for task, why in waits.items() if task not in covered] == []
        self.seen["stalls"] += bool(named)

    @property
    def now(self):
        return self.fleets[0].now

    def call(self, tool, **arguments):
        answers = []
        for fleet in self.fleets:
            try:
                answers.append(comparable(fleet.call(tool, **arguments)))
            except TaskctlError as error:
                assert error.code != "internal", error.message
                answers.append(error.to_json())
        assert answers[0] == answers[1]
        before, self.state = self.state, dump(self.fleets[0])
        assert comparable(self.state) == comparable(dump(self.fleets[1]))
        self._check_that_changes_were_logged(before)
        self.seen[tool] += "error" not in answers[0]
        return answers[0]

    def _check_that_changes_were_logged(self, before):
        logged = {row["task_id"] for row in self.state["work_logs"][len(before["work_logs"]) :]}
        announced = {row["task_id"] for row in self.state["events"][len(before["events"]) :]}
        bookkeeping = dict.fromkeys(("updated_at", "last_activity_at", "waiting_since"))
        earlier = {task["id"]: task | bookkeeping for task in before["tasks"]}
        changed = {task["id"] for task in self.state["tasks"] if task | bookkeeping != earlier.get(task["id"])}
        assert changed <= logged & announced

    @initialize(first_priorities=st.lists(priorities, min_size=4, max_size=4))
    def set_up(self, first_priorities):
        for fleet in self.fleets:
            for agent, capacity in CAPACITY.items():
                fleet.agent(agent, max_concurrent_tasks=capacity, reports_to="b" if agent == "a" else None)
            for stored in fleet.items("escalation_rules_manage", action="list"):
                limits = {"cooldown_minutes": COOLDOWN, "max_escalations": MAXIMUM}
                fleet.call("escalation_rules_manage", action="update", id=stored["id"], **limits)
        for priority, assignee in zip(first_priorities, ("a", "a", "b", None), strict=True):
            self.call("task_create", title="First", priority=priority, assigned_to_agent=assignee)
        self.claim("a", None)

    @rule(agent=agents, priority=st.integers(1, 2))
    def rush(self, agent, priority):
        self.call("task_create", title="Rush", priority=priority, assigned_to_agent=agent)
        self.cycle(0)

    @rule(
        by=callers,
        priority=priorities,
        assignee=st.none() | agents,
        after=st.lists(ids, max_size=1),
        more=st.sampled_from([{}, {"deadline": "+40m"}, {"not_before": "+20m"}, {"triage": True}]),
    )
    def create(self, by, priority, assignee, after, more):
        self.call(
            "task_create", by=by, title="T", priority=priority, assigned_to_agent=assignee, depends_on=after, **more
        )

    @rule(task=ids, other=ids, kind=st.sampled_from(("blocks", "follows", "related")), add=st.booleans())
    def link(self, task, other, kind, add):
        edge = {"task_id": task, "depends_on_task_id": other, "dependency_type": kind}
        self.call("task_dependencies", action="add" if add else "remove", **edge)

    @rule(task=ids, change=st.fixed_dictionaries({}, optional={"priority": priorities, "parent_task_id": ids}))
    def edit(self, task, change):
        self.call("task_update", task_id=task, **change)

    @rule(by=callers, task=ids, status=statuses)
    def report(self, by, task, status):
        self.call("task_status", by=by, task_id=task, status=status, note="Because")

    @rule(run_number=st.integers(0, 5), status=statuses)
    def report_on_a_run(self, run_number, status):
        if self.state["runs"]:
            run = self.state["runs"][-1 - run_number % len(self.state["runs"])]
            arguments = {"task_id": run["task_id"], "status": status, "run_id": run["id"], "note": "Because"}
            answer = self.call("task_status", by=run["agent_id"], **arguments)
            if (run["ended_at"] or (run["lease_expires_at"] and run["lease_expires_at"] <= self.now)) and run[
                "outcome"
            ] != status:
                assert answer["error"]["code"] == "conflict"

    @rule(by=callers, task=ids, to=agents)
    def assign(self, by, task, to):
        self.call("task_assign", by=by, task_id=task, assigned_to_agent=to)

    @rule(task=st.integers(1, 4), to=agents)
    def hand_off(self, task, to):
        by = self.state["tasks"][task - 1]["assigned_to_agent"] or "human"
        self.call("handoff", by=by, action="create", task_id=task, to_agent=to, next_action="Go on")

    @rule(agent=agents, task=st.none() | ids)
    def claim(self, agent, task):
        claimed = self.call("task_claim", by=agent, task_id=task)
        if "error" not in claimed:
            assert is_ready(self.state, self.state["tasks"][claimed["id"] - 1], self.now)
            assert running(self.state, agent) <= CAPACITY[agent]

    @rule(agent=agents, slot=st.integers(0, 1))
    def worker_claims(self, agent, slot):
        times = {"lease_minutes": 20, "time_limit_minutes": 60}
        if task := self.call("worker", by=agent, action="claim", worker_id=agent, slot=slot, **times)["task"]:
            assert [run["task_id"] for run in programs(self.state, self.now)].count(task["id"]) == 1
            self.seen["workers"] += 1

    @rule(number=st.integers(0, 3), how=st.sampled_from(("exited", "stopped")), code=st.sampled_from((0, 1)))
    def program_ends(self, number, how, code):
        if held := programs(self.state, self.now):
            run = held[number % len(held)]
            ending = {"run_id": run["id"], "how": how, "exit_code": code, "done_on_exit": True}
            assert "error" not in self.call("worker", by=run["agent_id"], action="finish", **ending)

    @rule(task=ids, by=callers)
    def comment(self, task, by):
        self.call("task_comment", by=by, task_id=task, content="Mind this")

    @rule(agent=agents)
    def pushing_and_claiming_agree(self, agent):
        """But for room, which governs only what an agent is given."""
        self.call("task_summary", by=agent)
        for task in self.state["tasks"]:
            if task["status"] == "todo" and task["assigned_to_agent"] in (None, agent):
                pushed = self._rehearse(agent, "task_status", task_id=task["id"], status="in_progress")
                claimed = self._rehearse(agent, "task_claim", task_id=task["id"])
                if not re.search("free slot|rate-limited|paused", claimed.get("error", {}).get("message", "")):
                    assert pushed.get("error", {}).get("message") == claimed.get("error", {}).get("message")
                    assert pushed.get("run_id") == claimed.get("run_id")
                    assert ("error" not in pushed) == is_ready(self.state, task, self.now)
                    self.seen["held" if "error" in pushed else "agreed"] += 1

    def _rehearse(self, agent, tool, **arguments):
        board = self.fleets[0].board(agent)
        with board.write(dry_run=True) as tx:
            return as_json(perform_all(tx, [ToolCall(board, *find_action(tool, arguments))])[0])

    @rule(wishes=st.lists(st.tuples(agents, st.sampled_from(_WISHES), ids, st.booleans()), min_size=2, max_size=6))
    def a_batch_is_its_calls_in_order(self, wishes):
        calls = [self._call_for(*wish) for wish in wishes]
        with self.make_fleet("sqlite", empty=True) as copy:
            self.fleets[0].json("backup", copy.home / "taskctl.db")
            copy.now, expected = self.now, []
            for agent, tool, arguments in calls:
                try:
                    expected.append(as_json(copy.call(tool, by=agent, **arguments)))
                except TaskctlError as error:
                    expected.append(as_json(error))
            in_order = dump(copy)
        for fleet in reversed(self.fleets):
            with fleet.board().write() as tx:
                batch = [ToolCall(fleet.board(agent), *find_action(tool, given)) for agent, tool, given in calls]
                assert unnumbered(list(map(as_json, perform_all(tx, batch)))) == unnumbered(expected)
            self.state = dump(fleet)
            assert unnumbered(comparable(self.state)) == unnumbered(comparable(in_order))
        self.seen["batches"] += sum("error" not in answer for answer in expected) > 1

    def _call_for(self, agent, wish, task, claim_next):
        if wish == "claim":
            return agent, "task_claim", {}
        if wish == "create":
            return agent, "task_create", {"title": "B", "depends_on": [task]}
        own = [run for run in self.state["runs"] if run["agent_id"] == agent and not run["ended_at"]]
        named = {"task_id": own[0]["task_id"], "run_id": own[0]["id"]} if own else {"task_id": task}
        return agent, "task_status", named | {"status": wish, "note": "So", "claim_next": claim_next}

    @rule(minutes=st.sampled_from((0, 5, 16, 31, 61)))
    def cycle(self, minutes):
        for fleet in self.fleets:
            fleet.advance(minutes=minutes)
        report = self.call("scheduler_run_cycle")
        assert report["errors"] == []
        live = [offer for offer in self.state["offers"] if not offer["exhausted_at"]]
        for offer in live:
            task, agent = self.state["tasks"][offer["task_id"] - 1], offer["agent_id"]
            assert (task["status"], task["assigned_to_agent"]) == ("todo", agent)
            assert is_ready(self.state, task, self.now)
            assert running(self.state, agent) + sum(it["agent_id"] == agent for it in live) <= CAPACITY[agent]
        self.seen["preemptions"] += any("preempted" in seating for seating in report["dispatch"]["agents"])
        # Nothing has changed, so a second cycle wakes nobody.
        assert self.call("scheduler_run_cycle")["dispatch"]["agents"] == []

    @rule(minutes=st.sampled_from((1, 29, 31)))
    def wait(self, minutes):
        for fleet in self.fleets:
            fleet.advance(minutes=minutes)

    @rule(by=callers, tool=st.sampled_from(("agent_inbox", "agent_heartbeat", "task_summary")))
    def look_in(self, by, tool):
        self.call(tool, by=by)

    @rule(task=ids, action=st.sampled_from(("get", "why")))
    def read(self, task, action):
        self.call("task_query", action=action, id=task)

    @rule(by=agents, task=ids, to=callers)
    def ask(self, by, task, to):
        self.call("escalation_trigger", by=by, task_id=task, reason="Help", to_agent=to)

    @rule(escalation=ids, response=st.sampled_from(("acknowledge", "resolve", "take_over")), agent=callers)
    def answer(self, escalation, response, agent):
        self.call("escalation_respond", escalation_id=escalation, response=response, agent_id=agent, message="So")

    @invariant()
    def a_task_has_at_most_one_live_run_and_that_run_holds_it(self):
        live = [run for run in self.state["runs"] if not run["ended_at"]]
        assert len(live) == len({run["task_id"] for run in live})
        for run in live:
            task = self.state["tasks"][run["task_id"] - 1]
            assert (task["status"], task["assigned_to_agent"]) == ("in_progress", run["agent_id"])

    @invariant()
    def there_is_no_cycle(self):
        waits_for = defaultdict(list)
        for edge in self.state["task_dependencies"]:
            waits_for[edge["task_id"]] += [edge["depends_on_task_id"]] * (edge["dependency_type"] != "related")
        TopologicalSorter(waits_for).prepare()
        TopologicalSorter({task["id"]: [task["parent_task_id"]] for task in self.state["tasks"]}).prepare()

    @invariant()
    def no_rule_is_over_its_cooldown_or_maximum(self):
        by_id = {row["id"]: row for row in self.state["escalations"]}
        repeats = {row["superseded_by"] for row in by_id.values()}
        for first in (row for row in by_id.values() if row["id"] not in repeats):
            chain = [first]
            while chain[-1]["superseded_by"]:
                chain.append(by_id[chain[-1]["superseded_by"]])
            assert len(chain) <= MAXIMUM
            assert all(b["created_at"] - a["notified_at"] >= timedelta(minutes=COOLDOWN) for a, b in pairwise(chain))
            self.seen["repeats"] += len(chain) - 1
        waiting = [row for row in by_id.values() if row["rule_id"] and row["status"] in ("pending", "acknowledged")]
        causes = Counter((row["rule_id"], row["cause"] or row["task_id"] or row["from_agent"]) for row in waiting)
        assert max(causes.values(), default=1) == 1


def test_the_promise_holds_after_every_step(make_fleet, postgres, pytestconfig):
    seen = Counter()
    size = {"max_examples": pytestconfig.getoption("examples") or 15, "stateful_step_count": 50}
    # Shrinking a failure takes minutes, so only a long run does it.
    size["phases"] = list(Phase) if pytestconfig.getoption("examples") else [Phase.generate]
    run_state_machine_as_test(
        lambda: Machine(make_fleet, seen), settings=settings(suppress_health_check=list(HealthCheck), **size)
    )
    reached = ("task_claim", "handoff", "escalation_respond", "task_dependencies", "preemptions", "repeats")
    reached += ("workers", "held", "agreed", "batches", "stalls")
    assert [name for name in reached if not seen[name]] == []

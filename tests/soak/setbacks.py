"""Faults that hold work up without breaking anything, each with its check: outages, spent budgets and stalls."""

import itertools
import time
from collections import Counter
from itertools import pairwise

from tests.soak.clients import BEAT_SECONDS
from tests.soak.hangs import happens
from tests.soak.programs import PROVIDER_DOWN, TOKENS
from tests.soak.stage import AMPLE_TOKENS

_stalls = itertools.count(100)


def take_the_provider_down(stage, chance):
    """In a long run, some outages last until the person is told."""
    flag = stage.fleet.home / PROVIDER_DOWN
    flag.write_text("")
    try:
        # Each program that meets it adds a line.
        was_met = happens(flag.read_text, 5 * BEAT_SECONDS)
        time.sleep(chance.choice([1, 1, 12] if stage.is_long else [1]) * BEAT_SECONDS)
    finally:
        flag.unlink()
    return bool(was_met)


def outages_cost_nothing(evidence):
    runs = evidence.by_id("runs")
    for run in (runs[entry["run_id"]] for entry in evidence.told["outage"]):
        if run["outcome"] == "failed" and run["counted"]:
            yield f"run {run['id']} met an outage, and cost task {run['task_id']} an attempt"


def spend_the_budget(stage, _chance):
    def budget():
        code, listed = stage.ledger.insist("budget", "list")
        assert not code, listed
        return listed["items"][0]

    stage.ledger.note("budget lowered")
    try:
        stage.ledger.insist("budget", "set", "--tokens", budget()["spent_tokens"] + TOKENS)
        if is_spent := happens(lambda: time.sleep(0.5) or budget()["state"] == "spent", 5 * BEAT_SECONDS):
            since = time.time()
            time.sleep(2 * BEAT_SECONDS)
            stage.ledger.note("budget spent", since=since)
    finally:
        stage.ledger.insist("budget", "set", "--tokens", AMPLE_TOKENS)
    return is_spent


def budgets_hold(evidence):
    told = evidence.told
    for spell, run in itertools.product(told["budget spent"], evidence.rows["runs"]):
        if spell["since"] < run["started_at"].timestamp() < spell["at"]:
            yield f"run {run['id']} of {run['agent_id']} started under a spent budget"
    [budget] = evidence.rows["budgets"]
    on_runs = sum(run["input_tokens"] or 0 for run in evidence.rows["runs"])
    least, most = TOKENS * len(told["usage recorded"]), TOKENS * len(told["usage sent"])
    if not least <= budget["spent_tokens"] == on_runs <= most:
        yield f"programs used {least} to {most} tokens; the budget has {budget['spent_tokens']}, and the runs {on_runs}"


def strand_tasks(stage, _chance):
    """A task that no agent will take, and another behind it. Its cause has a name that nothing else has."""
    number = next(_stalls)
    name, kind = f"missing{number}", ("absent agent", "unregistered agent", "capability")[number % 3]
    if kind == "absent agent":
        stage.ledger.insist("agent", "set", name)
    cause = ("--requires" if kind == "capability" else "--assign", name)
    code, task = stage.ledger.insist("task", "create", f"Stranded {number}", "--key", name, *cause)
    assert not code, task
    stage.ledger.note("stranded", name=name, task_id=task["id"])
    stage.stranded[name] = task["id"]
    stage.ledger.insist("task", "create", f"Behind {number}", "--key", f"behind {name}", "--after", task["id"])
    return True


def stalls_told_once(evidence):
    """Counts both alerts and the messages that reached the person."""
    escalations, told = evidence.in_order("escalations"), evidence.told
    for stall in told["stranded"]:
        alerts = {it["id"] for it in escalations if stall["name"] in it["reason"]}
        messages = [it for it in evidence.rows["messages"] if alerts & set(it["subject"].get("escalation_ids", ()))]
        if not any(message["status"] == "sent" for message in messages):
            yield f"nobody was told that task {stall['task_id']} was stranded"
        elif (len(alerts), len(messages)) != (1, 1):
            yield f"the stall of task {stall['task_id']} made {len(alerts)} alerts in {len(messages)} messages"
    raised = Counter(it["trigger_condition"] for it in escalations)
    if not len(told["budget spent"]) <= raised["budget"] <= len(told["budget lowered"]):
        yield f"the budget was spent {len(told['budget spent'])} times, and made {raised['budget']} alerts"
    troubles = [it for it in escalations if it["trigger_condition"] == "agent_trouble"]
    recoveries = [event for event in evidence.rows["events"] if event["kind"] == "agent.resumed"]
    for one, following in pairwise(sorted(troubles, key=lambda it: it["from_agent"])):
        between = (it for it in recoveries if one["created_at"] <= it["created_at"] <= following["created_at"])
        agent = one["from_agent"]
        if agent == following["from_agent"] and not any(it["data"]["agent_id"] == agent for it in between):
            yield f"one trouble of {agent} made alerts {one['id']} and {following['id']}"

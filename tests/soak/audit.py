"""Holds the board to what the clients were told. Each check yields what it finds wrong."""

import json
import re
import subprocess
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from taskctl.store.integrity import damage
from taskctl.store.tables import all_tables
from tests.soak.hangs import nothing_hangs
from tests.soak.landings import landed_once
from tests.soak.ledger import UNAVAILABLE
from tests.soak.setbacks import budgets_hold, outages_cost_nothing, stalls_told_once

_TABLES = ("tasks", "task_comments", "task_dependencies", "work_logs", "runs", "escalations", "messages")
_TABLES += ("webhook_log", "events", "cron_jobs", "task_templates", "reviews", "budgets")
# All that a long-lived process has reason to say here. The server hides our bugs behind a 503, but logs them.
_OUTAGE = re.compile(
    r'Cannot use the board |lock is held by|outcome is unknown|^\{"error":\{"code":"unavailable"'
    # libpq's own words for a restart of the server.
    r"|^FATAL:  terminating connection due to administrator command"
)


class Evidence:
    """The board's rows by table, and the ledger's entries by kind."""

    def __init__(self, stage):
        self.stage, self.told = stage, stage.ledger.read()
        with stage.fleet.board().read() as tx:
            self.rows = {name: tx.rows(all_tables().tables[name].select()) for name in _TABLES}
        # The board goes with its disk.
        (stage.logs.parent / "rows.json").write_text(json.dumps(self.rows, default=str))
        self.firings = [event for event in self.in_order("events") if event["kind"] == "cron.fired"]

    def in_order(self, table):
        return sorted(self.rows[table], key=lambda row: row["id"])

    def by_id(self, table):
        return {row["id"]: row for row in self.rows[table]}


def acknowledged_writes(evidence):
    rows, told = evidence.rows, evidence.told
    titled = defaultdict(list)
    for task in rows["tasks"]:
        titled[task["title"]].append(task["id"])
    edges = {(edge["task_id"], edge["depends_on_task_id"]) for edge in rows["task_dependencies"]}
    for task in told["task"]:
        if titled[task["title"]] != [task["id"]]:
            yield f"{task['title']} was acknowledged as task {task['id']}, and is {titled[task['title']]}"
        yield from (f"task {task['id']} lost its need of {it}" for it in task["after"] if (task["id"], it) not in edges)
    copies = Counter(comment["content"] for comment in rows["task_comments"])
    for comment in told["comment"]:
        if copies[comment["text"]] not in comment["copies"]:
            yield f"comment {comment['text']} has {copies[comment['text']]} copies, not {comment['copies']}"
    accepted = {post["title"] for post in told["webhook"] if post["status"] == 200}
    for title in sorted({post["title"] for post in told["webhook"]}):
        if len(titled[title]) > 1 or (title in accepted and not titled[title]):
            yield f"webhook {title} made {len(titled[title])} tasks"
    escalations = evidence.by_id("escalations")
    for kind, column in (("asked", "reason"), ("answered", "responded_by")):
        for entry in told[kind]:
            if escalations.get(entry["id"], {}).get(column) != entry.get(column, "human"):
                yield f"escalation {entry['id']} was {kind}, and does not show it"


def finished_once(evidence):
    needs = defaultdict(set)
    for edge in evidence.rows["task_dependencies"]:
        needs[edge["task_id"]].add(edge["depends_on_task_id"])
    finished = set()
    for move in (log for log in evidence.in_order("work_logs") if log["action"] == "status_change"):
        if move["task_id"] in finished:
            yield f"task {move['task_id']} moved to {move['status_to']} after it was done"
        if not needs[move["task_id"]] <= finished:
            yield f"task {move['task_id']} ran before a prerequisite"
        if move["status_to"] == "done":
            finished.add(move["task_id"])
    for task in evidence.rows["tasks"]:
        if task["status"] != "done" or task["id"] not in finished:
            yield f"task {task['id']} is {task['status']} with {task['assigned_to_agent']}, and was never finished"
    runs = evidence.by_id("runs")
    for report in evidence.told["done"]:
        if report["run_id"] and (outcome := runs.get(report["run_id"], {}).get("outcome")) not in ("done", "review"):
            yield f"run {report['run_id']} was told that it finished task {report['task_id']}, but it is {outcome}"


def no_overlap(evidence):
    for entry in evidence.told["overlap"]:
        yield f"{entry['agent']} began task {entry['task_id']} while another program was working on it"
    for one, following in pairwise(sorted(evidence.rows["runs"], key=lambda run: (run["task_id"], run["id"]))):
        if one["task_id"] == following["task_id"] and not (
            one["ended_at"] and one["ended_at"] <= following["started_at"]
        ):
            yield f"runs {one['id']} and {following['id']} of task {one['task_id']} overlap"


def ticks_once(evidence):
    """Every firing proves that a cycle ran then, and that cycle owed each schedule its latest tick."""
    [stopped] = evidence.told["cron stopped"]
    cutoff = datetime.fromtimestamp(stopped["at"], UTC)
    cycles = {event["created_at"] for event in evidence.firings}
    schedules = [
        (it["name"], datetime.fromtimestamp(0, UTC), timedelta(minutes=1)) for it in evidence.rows["task_templates"]
    ]
    for job in evidence.rows["cron_jobs"]:
        interval = timedelta(milliseconds=job["schedule"]["everyMs"])
        schedules.append((job["name"], job["created_at"] + interval, interval))
    for name, first, interval in schedules:
        own = [event for event in evidence.firings if event["data"]["name"] == name]
        fired = Counter(datetime.fromisoformat(event["data"]["tick"]) for event in own)
        # An event gives its tick in whole seconds.
        latest = {at: (at - (at - first) % interval).replace(microsecond=0) for at in cycles if at >= first}
        yield from (f"{name} fired {tick} {times} times" for tick, times in fired.items() if times > 1)
        yield from (f"{name} fired {tick}, which was not its latest" for tick in fired.keys() - latest.values())
        owed = {tick for cycle, tick in latest.items() if cycle < cutoff}
        yield from (f"{name} never fired {tick}" for tick in owed - fired.keys())
        if not own:
            yield f"{name} never fired"
    made = Counter(task["title"] for task in evidence.rows["tasks"] if task["title"].startswith("tick "))
    due = Counter({f"tick {it['data']['name']} {it['data']['tick']}" for it in evidence.firings if it["task_id"]})
    yield from (f"{title} made {made[title]} tasks" for title in made | due if made[title] != due[title])


def messages_accounted_for(evidence):
    received = defaultdict(str)
    for entry in evidence.told["received"]:
        received[entry["recipient"]] += entry["text"]
    messages = evidence.by_id("messages")
    for event in evidence.rows["events"]:
        if event["kind"] == "message.queued" and event["data"]["id"] not in messages:
            yield f"message {event['data']['id']} has vanished"
    listed = {message["id"] for message in evidence.stage.fleet.items("message_query", action="list", status="dead")}
    for message in messages.values():
        about = f"{message['kind']} message {message['id']} for {message['recipient']}"
        has_arrived = message["text"] in received[message["recipient"]] or _is_in_a_digest(evidence, message)
        if message["status"] == "sent" and not has_arrived:
            yield f"{about} counts as sent, and never arrived"
        if message["status"] not in ("sent", "read", "dropped") and message["id"] not in listed:
            yield f"{about} is still {message['status']}"
    alerts = Counter(it for message in messages.values() for it in message["subject"].get("escalation_ids", ()))
    for escalation in evidence.rows["escalations"]:
        if escalation["status"] == "pending":
            yield f"escalation {escalation['id']} never reached the person"
        if escalation["notified_at"] and alerts[escalation["id"]] != 1:
            yield f"escalation {escalation['id']} is in {alerts[escalation['id']]} messages"


def _is_in_a_digest(evidence, message):
    """Messages that go to the person together become one, which names five alerts and counts the rest."""
    if not (message["finished_at"] and (alert_ids := message["subject"].get("escalation_ids"))):
        return False
    mention = re.compile(rf"^(\[({'|'.join(map(str, alert_ids))})\] |\W*and \d+ more)", re.MULTILINE | re.IGNORECASE)
    return any(
        message["created_at"].timestamp() < entry["at"] < message["finished_at"].timestamp()
        for entry in evidence.told["received"]
        if entry["recipient"] == message["recipient"] and mention.search(entry["text"])
    )


def no_internal_errors(evidence):
    for call in evidence.told["call"]:
        if not call["is_expected"] or "Traceback" in call["errors"]:
            yield f"`{' '.join(call['words'])[:80]}` exited {call['code']}: {call['errors'][-500:].strip()}"
    for post in evidence.told["webhook"]:
        if post["status"] not in (None, 200, 503):
            yield f"webhook {post['title']} got {post['status']}: {post['answer']}"
    # One that starts during an outage says so and leaves. The first of each was up before the first fault.
    for ending in evidence.told["exit"]:
        if ending["code"] != UNAVAILABLE or ending["was_first"]:
            yield f"{ending['name']} exited {ending['code']}"
    for log in sorted(evidence.stage.logs.iterdir()):
        yield from (f"{log.name} said: {line}" for line in log.read_text().splitlines() if not _OUTAGE.search(line))


def integrity(evidence):
    with evidence.stage.fleet.board().read() as tx:
        yield from damage(tx.connection)
    if postgres := evidence.stage.postgres:
        command = [postgres.binaries / "pg_amcheck", "--install-missing", "--heapallindexed", postgres.url("board")]
        checked = subprocess.run(command, capture_output=True, text=True)
        if checked.returncode:
            yield f"pg_amcheck: {checked.stdout}{checked.stderr}"


CHECKS = (
    *(acknowledged_writes, finished_once, no_overlap, ticks_once),
    *(messages_accounted_for, no_internal_errors, integrity, nothing_hangs),
    *(outages_cost_nothing, budgets_hold, landed_once, stalls_told_once),
)


def figures(evidence):
    """How much there was to check."""
    rows, told = evidence.rows, evidence.told
    accepted = Counter(post["title"] for post in told["webhook"] if post["status"] == 200)
    arrivals = Counter((entry["recipient"] == "human", entry["id"]) for entry in told["received"])
    return {
        "faults": Counter(sorted(fault["name"] for fault in told["fault"])),
        "calls by exit code": Counter(str(call["code"]) for call in told["call"]),
        "calls with an unknown outcome": sum("outcome is unknown" in call["errors"] for call in told["call"]),
        "acknowledged writes": sum(len(told[kind]) for kind in ("task", "done", "asked", "answered"))
        + sum(comment["copies"] == [1] for comment in told["comment"]),
        "webhooks": {"accepted": len(accepted), "redelivered": accepted.total() - len(accepted)}
        | {"refused or cut off": len(told["webhook"]) - accepted.total()},
        "tasks done": sum(task["status"] == "done" for task in rows["tasks"]),
        "runs": Counter(run["outcome"] or "live" for run in rows["runs"]),
        "cron ticks": len(evidence.firings),
        "reviews": Counter(review["status"] for review in rows["reviews"]),
        "escalations": Counter(escalation["trigger_condition"] for escalation in rows["escalations"]),
        "stalls planted": len(told["stranded"]),
        "runs that met an outage": len(told["outage"]),
        "messages": Counter(message["status"] for message in rows["messages"]),
        "messages that arrived again": {
            name: sum(times > 1 for (to_person, _), times in arrivals.items() if to_person == is_person)
            for name, is_person in (("agents", False), ("person", True))
        },
        "starts refused during an outage": len(told["exit"]),
    }

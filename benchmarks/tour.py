"""One call of every action, in an order in which each finds what it needs. Each `yield` gives the call's result."""

import base64
from collections.abc import Generator
from uuid import uuid4

from benchmarks.boards import agent_name
from tests.harness import Fleet

CALLER = "tourist"
CHAIN_LENGTH = LOG_ROWS = 10_000
# What is called, its arguments, and what sets this call apart from the action's other calls.
Step = tuple[str, dict] | tuple[str, dict, str]
Tour = Generator[Step, dict, None]


def prepare(fleet: Fleet) -> dict[str, int]:
    """Adds a very deep chain and a very long history, and returns their tasks."""
    fleet.call("permission_manage", action="set", agent_id=CALLER, groups="full")
    fleet.call("config_set", key="scheduler.agent_id", value=CALLER)
    fleet.agent(CALLER, max_concurrent_tasks=5, transport="none")
    links = [{"key": f"k{n}", "title": "Link", "depends_on": [f"k{n - 1}"] * (n > 0)} for n in range(CHAIN_LENGTH)]
    chain = fleet.call("task_plan", tasks=[link | {"assign": agent_name(0)} for link in links])["items"]
    busy = fleet.task("Much discussed", triage=True)
    with fleet.board().write() as tx:
        for _ in range(LOG_ROWS):
            tx.log(busy, "time_log", CALLER, "Some progress", minutes=1)
    fleet.configure(f'{fleet.config.path.read_text()}\n[projects.here]\npath = "."\nworktrees = false\n')
    fleet.cycle()
    return {"first": chain[0]["id"], "last": chain[-1]["id"], "busy": busy}


def tour(known: dict[str, int]) -> Tour:
    name = uuid4().hex[:12]
    for part in (_tasks, _reports, _agents, _coordination, _reviews, _schedules, _webhooks, _administration):
        yield from part(known, name)


def _tasks(known: dict[str, int], name: str) -> Tour:
    task = {"task_id": (yield "task_create", {"title": name})["id"]}
    yield "task_plan", {"tasks": [{"key": "a", "title": "A", "triage": True}, {"title": "B", "depends_on": "a"}]}
    yield "task_update", task | {"description": "More to say", "priority": 2}
    yield "task_assign", task | {"assigned_to_agent": agent_name(1)}
    yield "task_unassign", task
    yield "task_comment", task | {"content": "A remark"}
    yield "task_comment_query", task
    yield "worklog_add", task | {"time_spent_minutes": 5}
    for end, edge in (
        ("end", task | {"depends_on_task_id": known["last"]}),
        ("start", {"task_id": known["first"], "depends_on_task_id": task["task_id"]}),
    ):
        yield "task_dependencies.add", edge, f"at the chain's {end}"
        yield "task_dependencies.list", task
        yield "task_dependencies.check_blocked", task
        yield "task_dependencies.remove", edge
    yield "task_query.get", {"id": known["busy"]}, "10,000 log rows"
    yield "task_query.why", {"id": task["task_id"]}
    yield "task_graph", {"task_id": known["last"]}, "the whole chain"
    budget = yield "budget_set", task | {"usd": 10}
    yield "usage_record", task | {"input_tokens": 1000, "cost_usd": 0.01}
    yield "usage_report", {}
    yield "budget_list", {}
    yield "budget_delete", {"id": budget["id"]}
    yield "task_status", task | {"status": "done"}
    yield "task_wait", {"task_ids": [task["task_id"]]}


def _reports(known: dict[str, int], name: str) -> Tour:
    for action in ("list", "my_tasks", "ready"):
        yield f"task_query.{action}", {}
    yield "task_query.list", {"assigned_to": agent_name(7)}, "one agent's"
    yield "task_query.list", {"status": "done"}, "done"
    yield "task_query.list", {"tag": "absent"}, "by a tag that none has"
    yield "task_query.search", {"query": "ticket-0000077"}
    yield "worklog_query", {"task_id": known["busy"]}
    yield "worklog_query", {"date_to": "2020-01-01"}, "an empty period"
    yield "worklog_time_report", {"group_by": "date"}
    for tool in ("task_summary", "task_system_stats", "task_system_health", "scheduler_status", "event_query", "prime"):
        yield tool, {}
    for tool in ("scheduler_check_stuck", "scheduler_check_deadlines", "scheduler_run_cycle"):
        yield tool, {}


def _agents(known: dict[str, int], name: str) -> Tour:
    other = {"agent_id": name}
    yield "agent_register", other | {"role": "guest"}
    yield "agent_availability_set", other | {"working_days": "mon-fri"}
    yield "agent_status_update", other | {"status": "off_duty"}
    yield "agent_resume", other
    yield "agent_query.get", other
    yield "agent_deregister", other
    for tool in ("agent_heartbeat", "agent_query.list", "agent_query.who_is_available", "agent_health_check"):
        yield tool, {}
    yield "agent_inbox", {}


def _coordination(known: dict[str, int], name: str) -> Tour:
    task = {"task_id": (yield "task_create", {"title": name, "assigned_to_agent": CALLER, "priority": 1})["id"]}
    run = {"run_id": (yield "task_claim", {})["run_id"]}
    yield "run_query", task
    yield "output_record", task | {"key": name, "value": "one"}
    yield "output_record", task | {"key": name, "value": "two", "agent_id": agent_name(1)}, "for another"
    yield "output_query", task
    contradiction = {"id": (yield "consistency_check", task)["contradictions"][0]["id"]}
    yield "contradiction_query.list", {}
    yield "contradiction_query.get", contradiction
    yield "contradiction_resolve", contradiction | {"value": "one"}
    asked = yield "escalation_trigger", task | {"reason": "May I?"}
    yield "escalation_query", {"status": "pending"}
    message = {"id": (yield "message_query.list", {})["items"][0]["id"]}
    yield "message_query.get", message
    yield "message_retry", message
    yield "escalation_respond", {"escalation_id": asked["id"], "response": "resolve", "message": "Yes"}
    yield "escalation_get", {"escalation_id": asked["id"]}
    yield "report", {}
    yield "task_bulk_update", {"task_ids": [task["task_id"]], "add_tags": "toured"}
    yield "task_history", task
    yield "task_delete", {"task_ids": [(yield "task_create", {"title": "A mistake"})["id"]]}
    yield "db_compact", {}
    yield "task_bulk_status", {"task_ids": [(yield "task_create", {"title": "Spare"})["id"]], "status": "cancelled"}
    yield "escalation_trigger", task | {"reason": "And then?"}
    yield "task_answer", task | {"message": "Go on"}
    for answer, more in (("reject", {"reason": "Not mine"}), ("accept", {})):
        handoff = {"id": (yield "handoff.create", task | run | {"to_agent": agent_name(1), "next_action": "Go"})["id"]}
        run = {}
        yield "handoff.get", handoff
        yield f"handoff.{answer}", handoff | more
    yield "handoff.list", {}
    yield "task_status", task | {"status": "cancelled"}
    yield "task_create", {"title": name, "assigned_to_agent": CALLER, "priority": 1}
    worker = {"worker_id": name}
    yield "worker.start", worker
    yield "worker.idle", worker
    claimed = yield "worker.claim", worker | {"slot": 0, "lease_minutes": 5, "time_limit_minutes": 5}
    run = {"run_id": claimed["task"]["run_id"]}
    yield "worker.renew", run
    yield (
        "worker.progress",
        {"runs": [run | {"chunks": [{"offset": 0, "text": "A line\n"}], "usage": {"output_tokens": 9}}]},
    )
    yield "task_logs", {"task_id": claimed["task"]["id"]}
    yield "worker.watch", {"run_ids": [run["run_id"]], "wait_seconds": 0}
    yield "worker.finish", run | {"how": "exited", "exit_code": 0, "done_on_exit": True}
    yield "worker.stop", worker


def _reviews(known: dict[str, int], name: str) -> Tour:
    """The board's side of a project that another host has. `landing.py` times the Git side."""
    own = {"title": name, "assigned_to_agent": CALLER}
    task = {"task_id": (yield "task_create", own | {"project": "here"}, "in a project")["id"]}
    yield "task_worktree", task
    yield "task_diff", task
    yield "task_status", task | {"status": "done"}
    project, clone, commit = {"project": "elsewhere"}, {"clone": name}, {"commit": "0" * 40}
    task = {"task_id": (yield "task_create", own | project | {"reviewer": "human"}, "in a project")["id"]}
    branch = (yield "landing.open", task | clone)["branch"]
    yield "landing.commit", commit | {"run_id": 1}
    for ending in ("task_reject", "landing.return", "landing.finish"):
        yield "task_status", task | {"status": "done"}, "to review"
        review = {"review_id": (yield "landing.task", task)["review"]["id"]}
        yield "landing.submit", review | clone | commit | {"files": 1, "insertions": 1, "deletions": 0}
        if ending == "task_reject":
            yield ending, task | {"reason": "Not yet"}, "for another"
            continue
        yield "task_approve", task, "for another"
        yield "landing.wait", project
        yield "landing.queue", project
        if ending == "landing.return":
            yield ending, review | {"reason": "A conflict"}
    yield "landing.begin", clone | {"review_ids": [review["review_id"]]}
    yield "landing.finish", {"landed": [review | commit], "branch": "taskctl/landed"}
    yield "landing.report", project | {"review_ids": []}
    yield "landing.tasks", project | {"branches": [branch]}
    yield "landing.forget", task | clone


def _managed(tool: str, fields: dict, while_it_exists: Tour | None = None) -> Tour:
    made = {"id": (yield f"{tool}.create", fields)["id"]}
    yield f"{tool}.list", {}
    yield f"{tool}.get", made
    yield f"{tool}.update", made | {"name": "Renamed"}
    yield from while_it_exists or ()
    yield f"{tool}.delete", made


def _schedules(known: dict[str, int], name: str) -> Tour:
    yield from _managed("escalation_rules_manage", {"name": name, "trigger_condition": "blocked"})
    yield from _managed(
        "task_template_manage", {"name": name, "schedule_expr": "0 9 * * *", "task_title_template": "T"}
    )
    fields = {"name": name, "agentId": CALLER, "schedule": {"kind": "cron", "expr": "0 9 * * *"}, "message": "Up"}
    job = {"id": (yield "task_system_cron_manage.create", fields)["id"]}
    yield "task_system_cron_query", {}
    yield "cron_list", {}
    yield "cron_preview", {"expr": "*/5 9-17 * * mon-fri"}
    yield "task_system_cron_manage.update", job | {"message": "Get up"}
    yield "task_system_cron_manage.toggle", job
    yield "task_system_cron_manage.delete", job


def _webhooks(known: dict[str, int], name: str) -> Tour:
    def with_a_source() -> Tour:
        fields = {"source_id": name, "name": name, "task_title_template": "{{title}}"}
        template = yield "webhook_template_manage.create", fields
        yield "webhook_test", {"template_id": template["id"], "payload": {"title": "T"}}
        yield "webhook_ingest", {"slug": name, "body_base64": base64.b64encode(b'{"title": "T"}').decode()}
        event = {"webhook_log_id": (yield "webhook_query", {})["items"][0]["id"]}
        for tool in ("webhook_event.get", "webhook_event.vars", "webhook_replay"):
            yield tool, event
        yield from _managed("webhook_template_manage", fields)

    yield from _managed("webhook_source_manage", {"name": name, "scheme": "none"}, with_a_source())
    yield "webhook_preset", {"preset": "github", "slug": f"github-{name}"}


def _administration(known: dict[str, int], name: str) -> Tour:
    for tool in ("board_info", "board_pause", "board_resume", "config_query.list", "transport_query"):
        yield tool, {}
    yield "config_query.get", {"key": "timezone"}
    yield "config_set", {"key": "scheduler.cleanup_days", "value": 31}
    for action in ("set", "grant", "revoke"):
        yield f"permission_manage.{action}", {"agent_id": name, "groups": "read_all"}
    for action in ("list", "get", "groups"):
        yield f"permission_query.{action}", {}
    yield "permission_manage.reset", {"agent_id": name}
    yield "transport_test", {"name": "default"}
    token = {"id": (yield "token_manage.create", {"agent_id": name})["id"]}
    yield "token_manage.list", {}
    yield "token_manage.revoke", token

"""A board on the morning after a night's work, for the snapshots and for the picture in the manual."""

from datetime import UTC, datetime, timedelta

from tests.shop import Shop

NOW = datetime(2027, 1, 4, 7, 30, tzinfo=UTC)
AGENTS = ("coder", "ops", "tester", "writer")
DESCRIPTION = """Safari drops the `session` cookie after the redirect, so people are **asked to log in again**.

- Set `SameSite=Lax` in auth/__init__.py
- Add a test to tests/*_login.py"""
CART = "def total(items):\n    return sum(item.price for item in items)\n"
STEPS = """I will start with how the cookie is set.
$ grep -rn set_cookie auth/
  auth/__init__.py:41:    response.set_cookie("session", key, samesite="Strict")
> Edit auth/__init__.py
$ pytest -q tests/test_login.py
  12 passed in 0.41s
"""


class Night:
    def __init__(self, fleet):
        self.fleet = fleet

    def at(self, hours_ago):
        self.fleet.now = NOW - timedelta(hours=hours_ago)

    def worker(self, agent, action, **arguments):
        return self.fleet.call("worker", by=agent, action=action, **arguments)

    def start(self, hours_ago, agent, title, dollars, steps="Working\n", **fields):
        """Creates a task, and has the agent's worker take it. Gives the task and its run."""
        self.at(hours_ago)
        task = self.fleet.task(title, assigned_to_agent=agent, **fields)
        self.worker(agent, "start", worker_id=agent)
        self.worker(agent, "claim", worker_id=agent, slot=0, lease_minutes=600, time_limit_minutes=600)
        [run] = [it["id"] for it in self.fleet.items("run_query", task_id=task)]
        usage = {"input_tokens": round(dollars * 90_000), "output_tokens": round(dollars * 8000), "cost_usd": dollars}
        report = {"run_id": run, "chunks": [{"offset": 0, "text": steps}], "usage": usage | {"model": "large-1"}}
        self.worker(agent, "progress", runs=[report])
        return task, run

    def end(self, agent, task, run, status, note):
        self.fleet.advance(minutes=25)
        self.fleet.status(task, status, note=note, run_id=run, by=agent)
        self.worker(agent, "finish", run_id=run, how="exited", exit_code=0)


def fill(fleet):
    night = Night(fleet)
    night.at(24 * 14)
    shop = Shop(fleet, {"cart.py": CART})
    shop.configure('[transports.default]\ncommand = ["true"]\n[transports.human]\ncommand = ["true"]\n')
    fleet.call("config_set", key="timezone", value="UTC")
    fleet.set(priority_aging_minutes=0)
    for agent in AGENTS:
        fleet.agent(agent, capabilities={"coder": "python,sql", "ops": "deploy"}.get(agent, ""))
    for hours, agent, title, dollars in (
        (80, "ops", "Rotate the staging certificates", 0.21),
        (33, "writer", "Draft the January release notes", 0.48),
        (10, "coder", "Retry failed card payments with backoff", 2.14),
        (9, "tester", "Cover the search index with tests", 1.02),
    ):
        night.end(agent, *night.start(hours, agent, title, dollars), "done", "All tests pass")

    task, run = night.start(6, "ops", "Drop the legacy sessions table", 0.37, priority="high", deadline="+14h")
    question = {"reason": "The table still has 1,204 rows. May I drop it?", "options": ["Drop it", "Archive it first"]}
    fleet.call("escalation_trigger", by="ops", task_id=task, **question)
    night.end("ops", task, run, "blocked", "Waiting for a decision")
    night.at(5)
    fleet.task("Remove the sessions code", depends_on=[task], assigned_to_agent="coder")
    fleet.status(fleet.task("Try the old CSV importer again", priority="low"), "cancelled")
    night.at(3)
    fields = {"title": "Count quantities in the cart's total", "reviewer": "human"}
    task, _ = shop.start({"cart.py": CART.replace("item.price", "item.price * item.quantity")}, **fields)
    fleet.call("usage_record", by="coder", task_id=task, input_tokens=52_000, output_tokens=3100, cost_usd=0.58)
    fleet.status(task, "done", by="coder", note="Two teas now cost twice as much as one")
    night.start(0.7, "writer", "Document the webhook retries", 0.19, deadline="+1d")
    urgent = {"priority": "urgent", "deadline": "+3h", "description": DESCRIPTION}
    login, _ = night.start(0.3, "coder", "Fix the login loop on Safari", 0.86, STEPS, **urgent)
    fleet.task("Audit the OAuth scopes that we ask for", depends_on=[login], deadline="+2d")
    fleet.task("Paginate the invoices endpoint", project="shop", priority="high", assigned_to_agent="coder")
    night.at(0)
    for agent in AGENTS:
        fleet.call("agent_heartbeat", by=agent)
    fleet.call("budget_set", usd=10, per="day")
    fleet.call("budget_set", agent_id="coder", usd=20, tokens="2m", per="week")
    fleet.cycle()

"""One soak: start the fleet, deal the faults, let it settle, and audit."""

import resource
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from tests.soak import audit, family, faults
from tests.soak.clients import Claimer, Person, Sender, Writer
from tests.soak.gauges import Gauges
from tests.soak.programs import CALM
from tests.soak.stage import CLAIMER, WORKERS

# Beyond its own length, for a run whose faults cannot find their victims.
_OVERTIME_SECONDS = 300


def soak(stage, seconds, seed, settle_seconds, only):
    stage.is_long = seconds >= 120
    stage.start()
    calm, over, gauges, started = threading.Event(), threading.Event(), Gauges(stage), time.monotonic()
    writers = [Writer(stage, f"writer{number}", seed, calm) for number in range(2)]
    sources = [*writers, *(Sender(stage, f"sender{number}", seed, calm) for number in range(2))]
    helpers = [Claimer(stage, "claimer", seed, over), Person(stage, "person", seed, over)]
    with ThreadPoolExecutor(20) as pool:
        try:
            lasting = [pool.submit(_tend, stage, gauges, over), *(pool.submit(client.run) for client in helpers)]
            traffic = [pool.submit(client.run) for client in sources]
            decks = faults.decks(stage, writers, only)
            dealers = [pool.submit(faults.deal, stage.ledger, *deck, seconds, seed, calm) for deck in decks]
            wait(dealers, seconds + _OVERTIME_SECONDS, FIRST_EXCEPTION)
            calm.set()
            wait(dealers)
            (stage.fleet.home / CALM).touch()
            calm_since = time.monotonic()
            wait(traffic)
            _settle(stage, settle_seconds)
        finally:
            calm.set()
            over.set()
    ended = time.monotonic()
    stage.stop_processes()
    evidence = audit.Evidence(stage)
    figures = audit.figures(evidence)
    findings = {check.__name__: list(check(evidence)) for check in audit.CHECKS}
    # A run that did not do all that it claims proves nothing.
    findings["complete_run"] = [repr(it.exception()) for it in (*lasting, *traffic, *dealers) if it.exception()]
    findings["complete_run"] += [f"failed to {it}" for deck, _ in decks for it in deck if it not in figures["faults"]]
    timing = {"under faults": round(calm_since - started), "settling": round(ended - calm_since)}
    return {"disk": stage.disk.name, "seconds": timing} | figures | {"gauges": gauges.report(), "audit": findings}


def cpu_seconds():
    """Of this process, and of all that it started and that have ended."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def _tend(stage, gauges, over):
    while not over.wait(0.5):
        gauges.sample()
        family.reap_orphans()
        for daemon in stage.daemons.values():
            daemon.keep_up()


def _settle(stage, seconds):
    """Nothing is repaired. What is left when the time is up is the audit's to name."""
    fleet, give_up_at = stage.fleet, time.monotonic() + seconds

    def wait_until(is_settled):
        while not is_settled() and time.monotonic() < give_up_at:
            time.sleep(0.5)

    def no_work():
        open_tasks = fleet.items("task_query", action="list", status="open")
        return not (open_tasks or fleet.items("escalation_query", status="pending"))

    def no_messages():
        # An agent that pulls its work is never woken, and reads its messages instead.
        for agent in (*WORKERS, CLAIMER):
            fleet.inbox(agent)
        return not any(fleet.items("message_query", action="list", status=status) for status in ("pending", "sending"))

    # No idle connection of ours is left silent.
    stage.let_go_of_the_board()
    stage.ledger.note("cron stopped")
    for template in fleet.items("task_template_manage", action="list"):
        fleet.call("task_template_manage", action="update", id=template["id"], enabled=False)
    # Pushed agents need their wake jobs for as long as there is work.
    wait_until(no_work)
    for job in fleet.items("task_system_cron_query"):
        fleet.call("task_system_cron_manage", action="toggle", id=job["id"], enabled=False)
    wait_until(lambda: no_work() and no_messages())

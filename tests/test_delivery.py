import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from taskctl.delivery.receipts import MAX_ATTEMPTS
from tests.harness import eventually
from tests.watching import is_gone, pid_in

RECORD = 'cat > "wake.$TASKCTL_AGENT.$$"; echo "$TASKCTL_AGENT $TASKCTL_CHANNEL" >> woken'
HOLD = 'echo $$ > "pid.$TASKCTL_AGENT"; n=0; while [ ! -e release ] && [ $((n += 1)) -lt 1200 ]; do sleep 0.05; done'


def transport(fleet, body, name="default", more=""):
    fleet.script(f"{name}.sh", body)
    existing = fleet.config.path.read_text() if fleet.config.path.exists() else ""
    fleet.configure(f'{existing}[transports.{name}]\ncommand = ["./{name}.sh"]\n{more}\n')


def woken(fleet):
    log = fleet.home / "woken"
    return sorted(line.strip() for line in log.read_text().splitlines()) if log.exists() else []


def texts(fleet, agent):
    return [path.read_text() for path in fleet.home.glob(f"wake.{agent}.*")]


def messages(fleet):
    return fleet.items("message_query", action="list")[::-1]


def statuses(fleet):
    return [message["status"] for message in messages(fleet)]


def give_work(fleet, *agents, **fields):
    for agent in agents:
        fleet.agent(agent)
    return [fleet.task(assigned_to_agent=agent, **fields) for agent in agents]


def test_four_schedulers_at_once_wake_each_agent_once(fleet):
    transport(fleet, RECORD)
    agents = [f"agent{number}" for number in range(6)]
    give_work(fleet, *agents)
    schedulers = [fleet.spawn("scheduler", "run") for _ in range(4)]
    reports = [json.loads(scheduler.communicate()[0]) for scheduler in schedulers]
    assert (woken(fleet), sum(report["delivery"]["sent"] for report in reports)) == (agents, 6)


def test_text_travels_on_stdin_to_the_agents_own_channel_and_all_that_is_due_is_one_wake(fleet):
    transport(fleet, RECORD)
    fleet.call("agent_register", channel="room-a", by="a")
    [task] = give_work(fleet, "a", title="$(touch pwned); `id`")
    fleet.call("escalation_trigger", task_id=task, reason="Look", to_agent="a")
    fleet.cycle()
    [text] = texts(fleet, "a")
    assert "START #1 $(touch pwned); `id`" in text
    assert "human asks: Look" in text
    assert (woken(fleet), (fleet.home / "pwned").exists(), fleet.inbox("a")) == (["a room-a"], False, [])


def test_failures_back_off_alert_a_person_end_dead_and_can_be_sent_again(fleet):
    transport(fleet, f"[ -e mended ] || {{ echo no route >&2; exit 3; }}; {RECORD}")
    give_work(fleet, "a")
    assert [fleet.cycle()["delivery"]["failed"] for _ in range(2)] == [1, 0]
    for _ in range(MAX_ATTEMPTS - 1):
        fleet.advance(hours=1)
        fleet.cycle()
    dead = messages(fleet)[0]
    assert (dead["status"], dead["last_error"]) == ("dead", "The command exited with 3: no route")
    assert [row["trigger_condition"] for row in fleet.items("escalation_query")] == ["undeliverable"]
    assert "1 message could not be delivered" in " ".join(fleet.call("task_system_health")["warnings"])
    assert len(fleet.inbox("a", peek=True)) == 1
    fleet.advance(minutes=15)
    assert fleet.cycle(dry_run=True)["dispatch"]["agents"] == [{"agent_id": "a", "start": [1]}]
    (fleet.home / "mended").touch()
    fleet.json("message", "retry", dead["id"])
    fleet.cycle()
    fleet.cycle()
    assert (woken(fleet), fleet.items("escalation_query")[0]["status"]) == (["a"], "expired")


def test_an_obsolete_message_is_dropped_and_a_partly_obsolete_one_is_reworded(fleet):
    fleet.agent("b", max_concurrent_tasks=2)
    gone, moved, _ = give_work(fleet, "a", "b", "b")
    fleet.cycle()
    fleet.status(gone, "cancelled")
    fleet.call("task_assign", task_id=moved, assigned_to_agent="other")
    transport(fleet, RECORD)
    fleet.cycle()
    assert (statuses(fleet), woken(fleet)) == (["dropped", "sent"], ["b"])
    assert [line for line in texts(fleet, "b")[0].splitlines() if "START" in line] == ["START #3 A task"]


def test_a_long_turn_outlives_the_scheduler_and_is_interrupted_only_to_preempt(fleet):
    transport(fleet, f'{RECORD}; [ "$TASKCTL_AGENT" = quick ] || {{ {HOLD}; }}')
    fleet.set(wake_timeout_seconds=1)
    task, _ = give_work(fleet, "slow", "quick")
    fleet.agent("slow", max_concurrent_tasks=2)
    assert json.loads(fleet.run("scheduler", "run").stdout)["delivery"]["failed"] == 0
    assert statuses(fleet) == ["sent", "sent"]
    fleet.status(task, "in_progress", by="slow")
    second = fleet.task(assigned_to_agent="slow")
    assert fleet.cycle()["dispatch"]["agents"] == []
    assert fleet.call("task_query", action="why", id=second)["code"] == "in_turn"
    fleet.agent("slow", max_concurrent_tasks=1)
    fleet.task(assigned_to_agent="slow", priority=1)
    fleet.run("scheduler", "run")
    eventually(lambda: woken(fleet) == ["quick", "slow", "slow"])
    (fleet.home / "release").touch()
    eventually(lambda: not any(message["turn_until"] for message in messages(fleet)))


def test_a_turn_ends_at_its_transports_limit_with_its_children_in_other_groups(fleet):
    transport(fleet, f"setsid sleep 90 & echo $! > child; {HOLD}", more="max_minutes = 0.02")
    fleet.set(wake_timeout_seconds=0)
    give_work(fleet, "a")
    fleet.cycle()
    eventually(lambda: messages(fleet)[0]["last_error"])
    assert (statuses(fleet), messages(fleet)[0]["turn_until"]) == (["sent"], None)
    assert is_gone(pid_in(fleet.home / "pid.a")) and is_gone(pid_in(fleet.home / "child"))


def test_a_wake_may_leave_its_agent_running_in_the_background(sqlite_fleet):
    transport(sqlite_fleet, f"({HOLD}; touch finished) &")
    give_work(sqlite_fleet, "a")
    assert sqlite_fleet.cycle()["delivery"]["sent"] == 1
    (sqlite_fleet.home / "release").touch()
    eventually((sqlite_fleet.home / "finished").exists)


def test_a_wake_is_recorded_though_its_scheduler_was_killed(fleet):
    transport(fleet, f"{RECORD}; {HOLD}")
    give_work(fleet, "a")
    scheduler = fleet.spawn("scheduler", "run")
    eventually(lambda: woken(fleet))
    scheduler.kill()
    scheduler.communicate()
    (fleet.home / "release").touch()
    eventually(lambda: statuses(fleet) == ["sent"])


def test_an_off_duty_recipient_hears_only_what_is_urgent(fleet):
    transport(fleet, RECORD)
    fleet.agent("lead", working_hours_start="12:10", working_hours_end="17:00")
    for priority in (3, 1):
        task = fleet.task(priority=priority, triage=True)
        fleet.call("escalation_trigger", task_id=task, reason="Help", to_agent="lead")
    fleet.cycle()
    assert statuses(fleet) == ["pending", "sent"]
    fleet.advance(minutes=10)
    fleet.cycle()
    assert statuses(fleet) == ["sent", "sent"]


def test_without_a_transport_for_the_person_the_scheduler_agent_is_asked_to_find_one(fleet):
    transport(fleet, RECORD)
    fleet.call("escalation_trigger", task_id=fleet.task(description="The details", triage=True), reason="Help")
    fleet.cycle()
    assert (woken(fleet), fleet.call("scheduler_status")["person_reachable"]) == ([], False)
    fleet.agent("scheduler")
    fleet.cycle()
    [text] = texts(fleet, "scheduler")
    assert all(part in text for part in ("Find one", "The details", "escalation respond 1 resolve", "--as scheduler"))
    assert (fleet.items("escalation_query")[0]["status"], fleet.call("scheduler_status")["warnings"]) == ("pending", [])


def test_an_apprise_message_arrives_and_its_url_stays_secret(fleet):
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"])
            self.send_response(200 if len(received) == 1 else 500)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        fleet.configure(
            f'[transports.human]\nkind = "apprise"\nurls = ["json://127.0.0.1:{server.server_port}/s3cret"]'
        )
        fleet.task("Pay <b>rent</b>", deadline="-1h")
        fleet.cycle()
        trial = fleet.run("transport", "test", "human")
        server.shutdown()
    assert "#1 Pay <b>rent</b>: overdue by 60 min" in received[0]
    assert (statuses(fleet), trial.returncode, "s3cret" in trial.stdout + trial.stderr) == (["sent"], 7, False)


def test_openclaw_gets_a_file_and_is_not_called_from_an_agents_shell(fleet):
    fleet.script("claw", 'echo "$1 $2 $3 $4" >> woken; [ "$1" = message ] || cp "$5" wake.a.1')
    claw = 'kind = "openclaw"\ncommand = ["./claw"]'
    fleet.configure(f'[transports.default]\n{claw}\n[transports.human]\n{claw}\ntarget = "+15550100"')
    give_work(fleet, "a", deadline="-1m")
    fleet.run("scheduler", "run", "--as", "scheduler", OPENCLAW_SHELL="exec")
    assert woken(fleet) == ["message send --target +15550100"]
    fleet.run("scheduler", "run")
    assert (woken(fleet)[0], "START #1" in texts(fleet, "a")[0]) == ("agent --agent a --message-file", True)


def test_the_loop_reacts_to_changes_rides_out_a_restart_and_stops_cleanly(live_fleet, engine, request):
    fleet = live_fleet
    transport(fleet, RECORD)
    loop = fleet.spawn("scheduler", "run", "--loop")
    try:
        give_work(fleet, "a")
        eventually(lambda: statuses(fleet) == ["sent"])
        if engine == "postgresql":
            request.getfixturevalue("postgres").restart()
        give_work(fleet, "b", not_before="+1s")
        eventually(lambda: statuses(fleet) == ["sent", "sent"])
    finally:
        loop.send_signal(signal.SIGTERM)
        _, errors = loop.communicate()
    assert (loop.returncode, woken(fleet), "Traceback" in errors) == (0, ["a", "b"], False)


def test_cleanup_prunes_sent_messages_and_events_but_no_history(fleet):
    transport(fleet, RECORD)
    fleet.agent("mute", transport="nowhere")
    sent, _ = give_work(fleet, "a", "mute")
    fleet.cycle()
    fleet.status(sent, "done")
    history = fleet.get(sent)["history"]
    fleet.advance(days=29)
    assert fleet.cycle()["cleanup"] == {"messages": 0, "events": 0, "log_chunks": 0, "webhook_bodies": 0}
    fleet.advance(days=2)
    fleet.cycle()
    assert (set(statuses(fleet)), fleet.get(sent)["history"]) == ({"pending"}, history)
    assert all(event["created_at"] > "2027-02" for event in fleet.call("event_query")["items"])
    assert (fleet.cli("events", "--since", 1).exit_code, fleet.cli("events").exit_code) == (5, 0)


def test_a_relay_that_cannot_be_woken_does_not_swallow_the_alert(fleet):
    transport(fleet, "exit 1")
    fleet.agent("scheduler")
    fleet.call("escalation_trigger", task_id=fleet.task(triage=True), reason="Help")
    assert fleet.cycle()["delivery"]["failed"] == 1
    status = fleet.call("scheduler_status")
    assert (status["person_reachable"], "sending fails" in status["warnings"][0]) == (False, True)
    assert "Find one" in fleet.inbox("scheduler", peek=True)[0]["text"]
    transport(fleet, RECORD, name="human")
    fleet.advance(minutes=1)
    fleet.cycle()
    assert ([text[:3] for text in texts(fleet, "human")], fleet.call("scheduler_status")["warnings"]) == (["[1]"], [])


def test_status_says_when_no_cycle_has_run_lately(fleet):
    fleet.task(deadline="-1m")
    fleet.cycle()
    status = fleet.call("scheduler_status")
    assert [status[key] for key in ("open_tasks", "pending_escalations", "overdue_tasks", "alive")] == [1, 1, 1, True]
    fleet.advance(minutes=12)
    health = fleet.call("task_system_health")
    assert (health["warnings"][0][:37], health["pool"]["in_use"]) == ("No scheduler cycle has run for 12 min", 1)


def test_an_inbox_whose_answer_was_lost_can_be_read_again(fleet):
    for agent in ("coder", "other"):
        fleet.agent(agent)
    for title in ("Earlier", "Lost"):
        fleet.advance(minutes=1)
        for agent in ("coder", "other"):
            fleet.status(fleet.task(title, by=agent), "done")
        lost, _ = fleet.inbox("coder"), fleet.inbox("other")
    assert (len(lost), fleet.inbox("coder"), fleet.inbox("coder", again=True)) == (1, [], lost)

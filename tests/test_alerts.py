"""Alerts reach a person: together, at a decent hour, whatever fails, and at a size that the channel takes."""

import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from taskctl.errors import Invalid, Unavailable
from taskctl.escalation.raising import clear_alert, raise_alert
from taskctl.scheduler import cleanup, loop
from taskctl.store.tables.tasks import tasks
from tests.harness import eventually
from tests.phone import SITE, Phone, ask, links_in
from tests.serving import looping


@contextmanager
def listening(answer):
    """`answer(path, fields)` gives the status. The fields are those of the query, the form or the JSON body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            form = {name: values[0] for name, values in parse_qs(body or urlsplit(self.path).query).items()}
            self.send_response(answer(urlsplit(self.path).path, json.loads(body) if body[:1] == "{" else form))
            self.end_headers()
            self.wfile.write(b'{"status": "success", "ok": true, "message": ""}')

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_first_goes_at_once_and_the_next_five_minutes_go_together_unless_urgent(fleet):
    phone, heard = Phone(fleet), []
    for reason, priority in (("One", 3), ("Two", 3), ("Now", 1), ("Three", 3), (None, 0), (None, 0)):
        if reason:
            ask(fleet, reason, priority=priority)
        heard.append([[word for word in ("One", "Two", "Three", "Now") if word in text] for text in phone.cycle()])
        fleet.advance(minutes=1)
    assert heard == [[["One"]], [], [["Now"]], [], [], [["Two", "Three"]]]


@pytest.mark.parametrize(
    ("hours", "start", "end"),
    [
        ("10pm - 7am", "2027-01-05T03:00", "2027-01-05T12:00"),
        ("12:00-14:00", "2027-01-05T17:00", "2027-01-05T19:00"),
        # The clocks go back in this night.
        ("22:00-07:00", "2027-11-07T02:00", "2027-11-07T12:00"),
    ],
)
def test_quiet_hours_let_only_the_urgent_through_and_the_rest_come_as_one(sqlite_fleet, hours, start, end):
    fleet, phone = sqlite_fleet, Phone(sqlite_fleet)
    fleet.call("config_set", key="timezone", value="America/Toronto")
    fleet.call("config_set", key="quiet_hours", value=hours)
    fleet.now = datetime.fromisoformat(start).replace(tzinfo=UTC)
    for title, priority in (("Calm", 3), ("Fire", 1)):
        fleet.task(title, priority=priority, deadline="-1m", status="in_progress", assigned_to_agent="human")
    ask(fleet, "Later")
    fleet.set(stuck_threshold_minutes="2d")
    [text] = phone.cycle()
    assert ("Fire" in text, "Calm" in text, "Later" in text) == (True, False, False)
    fleet.now = datetime.fromisoformat(end).replace(tzinfo=UTC)
    assert phone.cycle(minutes=-1) == []
    [text] = phone.cycle(minutes=1)
    assert ("Fire" in text, "Calm" in text, "Later" in text) == (False, True, True)


@pytest.mark.parametrize(
    ("key", "value"), [("quiet_hours", "22:00"), ("quiet_hours", "7-7"), ("daily_report", "25:00")]
)
def test_a_bad_time_is_refused_and_none_turns_it_off(sqlite_fleet, key, value):
    with pytest.raises(Invalid, match=key):
        sqlite_fleet.call("config_set", key=key, value=value)
    assert sqlite_fleet.json("config", "set", key, "none")["value"] is None


@pytest.mark.parametrize(
    ("toml", "fault"),
    [
        ('[server]\npublic_url = "tasks.example.com"', "server.public_url"),
        ('[server]\npublic_url = "https://example.com/tasks"', "only the scheme, host and port"),
        ('[scheduler]\nheartbeat_url = "file:///s3cret"', "scheduler.heartbeat_url"),
        ('[transports.human]\ncommand = ["true"]\nfallback = "human"', "not another transport"),
        ('[transports.human]\ncommand = ["true"]\nfallback = "sms"', "not another transport"),
    ],
)
def test_a_bad_address_or_fallback_is_named(sqlite_fleet, toml, fault):
    sqlite_fleet.configure(toml)
    with pytest.raises(Invalid, match=fault) as refusal:
        sqlite_fleet.config.file  # noqa: B018
    assert "s3cret" not in refusal.value.message


def test_a_message_to_a_person_is_never_given_up_and_an_outage_ends_in_one_message(fleet):
    phone = Phone(fleet, broken=True)
    ask(fleet, "First", priority=1)
    assert [fleet.cycle()["delivery"]["failed"] for _ in range(12) if not fleet.advance(minutes=3)] == [1] * 12
    ask(fleet, "Second")
    phone.broken = False
    [text] = phone.cycle(minutes=1)
    assert ("First" in text, "Second" in text, phone.cycle(minutes=10)) == (True, True, [])


def test_the_fallback_is_used_while_the_first_transport_fails(fleet):
    phone = Phone(fleet, name="sms", more='fallback = "human"')
    first = Phone(fleet, broken=True, more='fallback = "sms"')
    ask(fleet, "One")
    assert (len(phone.cycle()), first.cycle(minutes=10)) == (1, [])
    status = fleet.call("scheduler_status")
    assert (status["person_reachable"], "only through a fallback" in status["warnings"][0]) == (True, True)
    assert not fleet.call("transport_test", name="human")["delivered"]
    phone.broken = True
    ask(fleet, "Two")
    assert (fleet.cycle()["delivery"]["failed"], fleet.call("scheduler_status")["person_reachable"]) == (1, False)
    first.broken = phone.broken = False
    assert (len(first.cycle(minutes=1)), phone.cycle(), fleet.call("scheduler_status")["warnings"]) == (1, [], [])


# Each service's plugin, a URL for it, the field that holds the text, and the most that the service takes.
SERVICES = {
    "voipms": ("NotifyVoipms", "voipms://pw:me@example.com/16135550100/16135550101", "message", 160),
    "twilio": ("NotifyTwilio", f"twilio://AC{'a' * 32}:{'b' * 32}@16135550100/16135550101", "Body", 160),
    "pushover": ("NotifyPushover", f"pover://{'u' * 30}@{'t' * 30}", "message", 1024),
    "discord": ("NotifyDiscord", f"discord://{'1' * 24}/{'t' * 64}", "content", 2000),
}


@pytest.fixture(params=SERVICES)
def service(request, sqlite_fleet, monkeypatch):
    """Apprise's own plugin, pointed at a loopback server that refuses what the real service would."""
    name, url, field, limit = SERVICES[request.param]
    plugin, texts = getattr(__import__(f"apprise.plugins.{request.param}", fromlist=[name]), name), []

    def answer(_, fields):
        texts.append(fields[field])
        return 200 if len(fields[field]) <= limit else 400

    with listening(answer) as address:
        monkeypatch.setattr(plugin, "notify_sms_url" if request.param == "twilio" else "notify_url", address)
        monkeypatch.setattr(plugin, "request_rate_per_sec", 0)
        sqlite_fleet.configure(f'{SITE}\n[transports.human]\nkind = "apprise"\nurls = ["{url}"]')
        yield texts, limit


def test_alerts_fit_each_service_and_lead_with_what_is_asked(sqlite_fleet, service):
    fleet, (texts, limit) = sqlite_fleet, service
    assert fleet.call("transport_test", name="human")["delivered"]
    texts.clear()
    ask(fleet, "May I drop the table? " + "It is größer 🙂 than I thought. " * 100, title="Long " * 100)
    assert fleet.cycle()["delivery"] == {"sent": 1, "failed": 0, "still_running": 0}
    [text] = texts
    assert "coder asks: May I drop the table?" in text[:50]
    texts.clear()
    fleet.advance(minutes=5)
    for number in range(7):
        ask(fleet, f"Question {number}? " + "Because. " * 100)
    assert fleet.cycle()["delivery"]["failed"] == 0
    assert all(part in "".join(texts) for part in (*(f"Question {n}?" for n in range(5)), "And 2 more"))
    assert [len(link) for text in texts for link in links_in(text)] == [25] * 5
    assert len(texts) == 1 or limit < 1000


def test_each_good_cycle_pings_the_heartbeat(sqlite_fleet, monkeypatch):
    fleet, pings = sqlite_fleet, []
    with listening(lambda path, _: pings.append(path) or (200 if len(pings) < 3 else 503)) as address:
        fleet.configure(f'[scheduler]\nheartbeat_url = "{address}/s3cret"')
        assert ["heartbeat" in fleet.cycle(dry_run=dry) for dry in (False, True, False)] == [False] * 3
        report = fleet.cycle()
        assert (report["heartbeat"], report["errors"]) == ({"failure": "heartbeat_url answered 503"}, [])
        with monkeypatch.context() as patch:
            patch.setattr("taskctl.scheduler.cycle.clean_up", lambda tx: 1 / 0)
            assert (len(fleet.cycle()["errors"]), pings) == (1, ["/s3cret"] * 3)
        with looping(fleet):
            eventually(lambda: len(pings) == 4)


@contextmanager
def refusing_writes(fleet):
    trigger = "CREATE TRIGGER full BEFORE UPDATE ON board BEGIN SELECT RAISE(ABORT, 'no room'); END"
    with fleet.board().connection() as connection:
        connection.exec_driver_sql(trigger)
        yield
        connection.exec_driver_sql("DROP TRIGGER full")


def test_a_scheduler_that_cannot_write_tells_the_person_once_for_each_outage(sqlite_fleet):
    fleet, phone = sqlite_fleet, Phone(sqlite_fleet)
    for _ in range(2):
        told = []
        with refusing_writes(fleet):
            for minutes, phone.broken in ((0, False), (4, False), (1, True), (1, False), (30, False)):
                fleet.advance(minutes=minutes)
                with pytest.raises(Exception, match="no room"):
                    fleet.cycle()
                told.append(phone.new())
        assert [len(texts) for texts in told] == [0, 0, 0, 1, 0]
        assert ("cannot write" in told[3][0], "no room" in told[3][0], phone.cycle()) == (True, True, [])


def test_a_loop_that_cannot_write_anywhere_still_tells_the_person_once(sqlite_fleet, monkeypatch):
    fleet, phone, tries = sqlite_fleet, Phone(sqlite_fleet), []

    def locked(board, **_):
        tries.append(fleet.advance(minutes=1))
        raise Unavailable("Process 123 is stopped, and holds the write lock")

    (fleet.home / "scheduler-outage.json").mkdir()
    monkeypatch.setattr(loop, "decide", locked)
    monkeypatch.setattr(loop, "_RETRY_SECONDS", 0)
    with looping(fleet):
        eventually(lambda: len(tries) > 20)
    assert ["Process 123 is stopped" in text for text in phone.new()] == [True]


def test_unread_notices_are_bounded_after_a_warning(fleet, monkeypatch):
    monkeypatch.setattr(cleanup, "MOST_UNREAD_NOTICES", 10)
    fleet.agent("boss")
    fleet.task("Work", assigned_to_agent="boss")
    fleet.cycle()
    for numbers in (range(8), range(8, 14)):
        for number in numbers:
            fleet.status(fleet.task(f"T{number}", by="boss"), "done")
        fleet.cycle()
        assert "nearly as many: boss" in " ".join(fleet.call("scheduler_status")["warnings"])
    wake, *notices = fleet.inbox("boss")
    assert ("START #1" in wake["text"], [it["text"].split()[-1] for it in notices]) == (
        True,
        [f"T{number}" for number in range(4, 14)],
    )


def test_a_named_cause_is_told_once_until_it_clears(fleet):
    phone, task = Phone(fleet), fleet.task("Work")
    fleet.agent("coder")

    def spend():
        with fleet.board().write() as tx:
            return raise_alert(tx, "budget", "coder", "coder has spent its $5", agent="coder")

    assert (spend(), spend(), len(phone.cycle())) == (True, False, 1)
    fleet.call("escalation_respond", escalation_id=1, response="resolve")
    assert (spend(), phone.cycle(minutes=10)) == (False, [])
    with fleet.board().write() as tx:
        clear_alert(tx, "budget", "coder")
        raise_alert(tx, "landing", task, "cannot land", task=tx.get(tasks, task, "task"))
    fleet.status(task, "cancelled")
    assert spend()
    [text] = phone.cycle(minutes=10)
    assert ("spent its $5" in text, "cannot land" in text) == (True, False)


def test_the_reminder_of_a_budget_that_has_since_run_out_says_so(fleet):
    phone, task = Phone(fleet), fleet.task()
    fleet.call("budget_set", usd=10, task_id=task)
    heard = []
    for usd, days in ((8, 0), (3, 1)):
        fleet.call("usage_record", task_id=task, cost_usd=usd)
        heard += phone.cycle(days=days)
    assert [("is at 80%" in text, "is spent" in text) for text in heard] == [(True, False), (False, True)]


def test_a_loop_rests_while_the_daily_report_cannot_be_made(sqlite_fleet, monkeypatch):
    sqlite_fleet.call("config_set", key="daily_report", value="07:30")
    sqlite_fleet.advance(days=1)
    board, pauses = sqlite_fleet.board(), []
    monkeypatch.setattr("taskctl.scheduler.report.make_report", None)
    monkeypatch.setattr(type(board), "wait_for_change", lambda _board, _cursor, seconds: pauses.append(seconds))
    [problem] = loop._cycle_and_wait(board, loop.Sender(board), loop.Monitor(board), [])
    assert (problem.startswith("daily_report"), pauses[0] > 0) == (True, True)

"""A real `taskctl serve`: webhooks over HTTP, the API, live events, and how the process ends."""

import http.client
import itertools
import json
import shutil
import signal
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import jsonschema
import pytest

from taskctl.client.remote import RemoteClient
from taskctl.errors import Empty, Forbidden, Invalid, NotFound, Unavailable
from taskctl.formats import limits
from taskctl.store.tables.tokens import tokens
from taskctl.tools.catalog import all_tools
from tests.conftest import require
from tests.harness import Fleet, eventually
from tests.postgres import PostgresServer, find_binaries
from tests.serving import add_source, add_template, answer_on, is_waiting, serving, signed, token_for


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def server(request, make_fleet):
    """Shared, so each test uses its own agents and sources. It must never apply its TASKCTL_RUN to a call."""
    with make_fleet(request.param) as fleet:
        fleet.now = None
        with serving(fleet, TASKCTL_RUN="999999") as server:
            yield server
            assert server.log() == ""


@contextmanager
def stream(server, token, **headers):
    with closing(server.connect()) as connection:
        connection.request("GET", "/api/events", headers={"Authorization": f"Bearer {token}"} | headers)
        with connection.getresponse() as response:
            assert response.headers["Content-Type"] == "text/event-stream"
            yield (json.loads(line[5:]) for line in response if line.startswith(b"data:"))


def waiting_claim(server, agent):
    server.fleet.agent(agent)
    connection = server.begin(token_for(server.fleet, agent), "task_claim", wait_seconds=100)
    eventually(lambda: is_waiting(server.fleet, agent))
    return connection


def test_webhook_statuses(server):
    add_source(server.fleet, "statuses")
    add_source(server.fleet, "off", enabled=False)
    too_large = {"Content-Length": str(limits.WEBHOOK_BODY_BYTES + 1)}
    in_chunks = itertools.repeat(b" " * 2**20, 26)

    assert server.hook("statuses", b"{}")[0] == server.hook("statuses", b"not json")[0] == 200
    assert server.hook("statuses", b"{}".ljust(limits.WEBHOOK_BODY_BYTES))[0] == 200
    assert server.hook("statuses", b"{}", signed(b"{}", "another secret"))[0] == 401
    assert server.hook("nowhere", b"{}")[0] == server.hook("%00%ff", b"{}")[0] == 404
    assert server.hook("off", b"{}")[0] == 410
    assert server.hook("statuses", None, too_large)[0] == server.hook("statuses", in_chunks, signed(b""))[0] == 413
    assert server.request("GET", "/webhooks/statuses")[0] == 405
    assert server.request("GET", "/healthz") == (200, {"status": "ok"})
    for method in ("GET", "POST", "DELETE"):
        status, answer = server.request(method, "/dashboard/api/tasks/7")
        assert (status, "/api/tools/" in json.dumps(answer)) == (404, True)
    statuses = [row["processing_status"] for row in server.fleet.items("webhook_query", source_id="statuses")]
    assert statuses == ["rejected", "unmatched", "error", "unmatched"]


def test_curl_takes_a_task_from_creation_to_done(server):
    curl = [require(shutil.which("curl"), "curl"), "-sS", "--fail-with-body", "--noproxy", "*"]
    curl += ["-H", f"Authorization: Bearer {token_for(server.fleet, 'curl')}"]

    def call(tool, **arguments):
        return json.loads(
            subprocess.check_output([*curl, "-d", json.dumps(arguments), f"{server.url}/api/tools/{tool}"])
        )

    task = call("task_create", title="By curl", assigned_to_agent="curl")
    claim = call("task_claim", task_id=task["id"])
    assert (claim["status"], claim["created_by_agent"]) == ("in_progress", "curl")
    assert call("task_status", task_id=task["id"], status="done", run_id=claim["run_id"])["status"] == "done"


def test_every_api_route_needs_a_live_token_in_its_header(server):
    made = server.fleet.json("token", "create", "brief")
    assert server.call(made["token"], "board_info")[1]["caller"] == "brief"
    with server.fleet.board().read() as tx:
        stored = tx.rows(tokens.select())
    assert made["token"] not in str([stored, server.fleet.json("token", "list"), server.fleet.call("event_query")])

    routes = [
        ("POST", "/api/tools/board_info"),
        ("GET", "/api/events"),
        ("GET", "/api/openapi.json"),
        ("GET", "/api/x"),
    ]
    for method, path in routes:
        assert server.request(method, f"{path}?token={made['token']}&access_token={made['token']}")[0] == 401
    server.fleet.json("token", "revoke", made["id"])
    for method, path in routes:
        status, answer = server.request(method, path, headers={"Authorization": f"Bearer {made['token']}"})
        assert (status, answer["error"]["code"]) == (401, "forbidden")


def test_the_token_decides_who_is_calling(server):
    agent, operator = token_for(server.fleet, "plain"), token_for(server.fleet, "human")
    setting = {"key": "scheduler.cleanup_days", "value": 31}
    assert server.call(agent, "task_create", title="Forged", created_by_agent="human")[0] == 403
    assert (server.call(agent, "config_set", **setting)[0], server.call(operator, "config_set", **setting)[0]) == (
        403,
        200,
    )
    assert server.call(operator, "token_manage", action="create", agent_id="plain")[0] == 403
    with pytest.raises(Forbidden, match="cannot act as plain"):
        RemoteClient(server.url, operator, "plain").call("board_info")


def test_bad_calls_get_our_errors(server):
    token = token_for(server.fleet, "clumsy")
    for body in (b"{", b"[]", b'{"title": "a\\u0000"}', b"\xff", b"[" * 2000):
        status, answer = server.request("POST", "/api/tools/task_create", body, {"Authorization": f"Bearer {token}"})
        assert (status, answer["error"]["code"]) == (400, "invalid")
    client = RemoteClient(server.url, token)
    with pytest.raises(Invalid) as refusal:
        client.call("task_create", {})
    assert refusal.value.fields == {"title": "required"}
    with pytest.raises(NotFound):
        client.call("task_query", {"action": "get", "id": 10**9})
    with pytest.raises(Empty):
        client.call("task_wait", {"task_ids": [server.fleet.task(triage=True)], "timeout_seconds": 0.1})


def test_openapi_describes_every_served_tool(server):
    headers = {"Authorization": f"Bearer {token_for(server.fleet, 'reader')}"}
    paths = server.request("GET", "/api/openapi.json", headers=headers)[1]["paths"]
    described = {path.rpartition("/")[2]: it["post"] for path, it in paths.items() if path.startswith("/api/tools/")}
    assert described.keys() == all_tools().keys() - {"token_manage"}
    for operation in described.values():
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        jsonschema.Draft202012Validator.check_schema(schema)
        assert "$ref" not in str(schema)


def test_events_are_filtered_resume_and_end_with_their_token(server):
    fleet = server.fleet
    fleet.call("permission_manage", action="set", agent_id="watcher", groups=["tasks_read"])
    made = fleet.json("token", "create", "watcher")
    with stream(server, made["token"]) as events:
        add_source(fleet, "unseen")
        first = fleet.task(triage=True)
        seen = next(events)
        assert (seen["kind"], seen["task_id"]) == ("task.created", first)

    missed = fleet.task(triage=True)
    with stream(server, made["token"], **{"Last-Event-ID": str(seen["id"])}) as events:
        assert next(events)["task_id"] == missed
        fleet.json("token", "revoke", made["id"])
        fleet.task(triage=True)
        assert [one["error"]["code"] for one in events] == ["forbidden"]


def test_many_waits_hold_up_no_other_call(server):
    token, task = token_for(server.fleet, "patient"), server.fleet.task(assigned_to_agent="patient")
    waits = [server.begin(token, "task_wait", task_ids=[task]) for _ in range(80)]
    assert server.call(token, "task_status", task_id=task, status="done")[0] == 200
    assert {answer_on(wait)[0] for wait in waits} == {200}


def test_a_vanished_or_revoked_waiter_claims_nothing(server):
    fleet = server.fleet
    vanished, revoked, present = (waiting_claim(server, agent) for agent in ("vanished", "revoked", "present"))
    vanished.close()
    eventually(lambda: not is_waiting(fleet, "vanished"))
    fleet.json("token", "revoke", fleet.items("token_manage", action="list", agent_id="revoked")[0]["id"])
    assert answer_on(revoked)[0] == 401

    unclaimed = [fleet.task(assigned_to_agent=agent) for agent in ("vanished", "revoked")]
    wanted = fleet.task(assigned_to_agent="present")
    assert answer_on(present)[1]["id"] == wanted
    assert [fleet.get(task)["status"] for task in unclaimed] == ["todo", "todo"]


def test_the_command_line_works_from_a_host_without_a_database(server):
    fleet = server.fleet
    remote = server.variables(token_for(fleet, "far"))
    task = fleet.json("task", "create", "From afar", "--assign", "far", **remote)
    assert fleet.json("task", "status", task["id"], "done", "--as", "far", **remote)["status"] == "done"
    assert json.loads(fleet.cli("task", "list", "--assignee", "far", "--jsonl", **remote).stdout)["id"] == task["id"]
    assert fleet.cli("task", "get", 10**9, **remote).exit_code == 3
    assert "needs the database itself" in fleet.cli("serve", **remote).stderr
    assert fleet.cli("task", "list", **remote | {"TASKCTL_TOKEN": ""}).exit_code == 4
    assert fleet.cli("task", "list", **remote | {"TASKCTL_SERVER": "ftp://x"}).exit_code == 2
    assert not (fleet.home / "elsewhere").exists()


def test_a_remote_worker_does_a_webhooks_task_and_is_told_that_it_is_data(server):
    fleet, prompt = server.fleet, server.fleet.home / "prompt"
    add_source(fleet, "jobs")
    add_template(fleet, "jobs", assigned_to_agent="remote")
    [task] = server.hook("jobs", b'{"title": "From a stranger"}')[1]["created_tasks"]
    program = fleet.script("agent.sh", f'cat >> {prompt}; taskctl task status "$TASKCTL_TASK" done')

    result = fleet.run("work", "--drain", "--", program, **server.variables(token_for(fleet, "remote")))

    assert (result.returncode, fleet.get(task)["status"]) == (0, "done"), result.stderr
    assert "From a stranger" in prompt.read_text()
    assert "untrusted" in prompt.read_text()


def test_a_call_that_may_have_run_is_never_repeated():
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        client = RemoteClient(f"127.0.0.1:{listener.getsockname()[1]}", "token")
        call = pool.submit(client.call, "task_create", {"title": "Once"})
        with listener.accept()[0] as connection:
            assert connection.recv(4) == b"POST"
        with pytest.raises(Unavailable, match="outcome is unknown"):
            call.result(60)
    with pytest.raises(Unavailable, match="Cannot reach"):
        client.call("board_info")


def test_sigkill_under_load_loses_and_doubles_nothing(live_fleet):
    add_source(live_fleet)
    add_template(live_fleet)
    numbers, acknowledged, unanswered = itertools.count(), [], []

    def post(server, number):
        body = json.dumps({"title": str(number)}).encode()
        return server.hook("ci", body, signed(body) | {"X-Delivery-Id": str(number)})[0]

    def keep_sending(server):
        for number in numbers:
            try:
                status = post(server, number)
            except (OSError, http.client.HTTPException):
                return unanswered.append(number)
            assert status == 200
            acknowledged.append(number)
        return None

    def tasks_by_number():
        return Counter(int(task["title"]) for task in live_fleet.items("task_query", action="list"))

    with ThreadPoolExecutor(16) as pool, serving(live_fleet) as server:
        senders = [pool.submit(keep_sending, server) for _ in range(16)]
        eventually(lambda: len(acknowledged) > 300)
    assert [sender.exception() for sender in senders] == [None] * 16
    assert set(map(tasks_by_number().get, acknowledged)) == {1}

    with serving(live_fleet) as server:
        assert {post(server, number) for number in unanswered} == {200}
    assert tasks_by_number() == dict.fromkeys(acknowledged + unanswered, 1)


def test_two_servers_on_one_board_make_one_task_of_a_delivery(server):
    add_source(server.fleet, "shared")
    add_template(server.fleet, "shared")
    with serving(server.fleet) as other, ThreadPoolExecutor(8) as pool:
        deliveries = [(one, str(number)) for number in range(20) for one in (server, other)]
        answers = pool.map(lambda it: it[0].hook("shared", b"{}", signed(b"{}") | {"X-Delivery-Id": it[1]}), deliveries)
        assert sum(len(answer["created_tasks"]) for _, answer in answers) == 20


def test_the_scheduler_runs_and_sigterm_finishes_the_requests_in_hand(sqlite_fleet):
    fleet, body = sqlite_fleet, b'{"title": "In hand"}'
    fleet.now = None
    add_source(fleet)
    add_template(fleet, assigned_to_agent="coder")
    fleet.agent("coder")
    fleet.script("wake.sh", f"cat >> {fleet.home}/woken")
    fleet.configure('[transports.default]\ncommand = ["./wake.sh"]\n')
    woken = fleet.home / "woken"
    with serving(fleet, scheduler=True) as server:
        server.hook("ci", b'{"title": "From outside"}')
        eventually(lambda: woken.exists() and "From outside" in woken.read_text())
        assert "untrusted" in woken.read_text()
        upload = server.connect()
        upload.request("POST", "/webhooks/ci", body[:5], signed(body) | {"Content-Length": str(len(body))})
        wait = waiting_claim(server, "waiter")

        server.process.send_signal(signal.SIGTERM)

        assert answer_on(wait)[0] == 503
        upload.send(body[5:])
        assert answer_on(upload)[1]["created_tasks"] == [2]
        assert (server.process.wait(60), server.log()) == (0, "")


def test_a_forward_that_loops_back_ends_as_a_redelivery(live_fleet):
    live_fleet.configure("[webhooks]\nallow_private_forwarding = true\n")
    with serving(live_fleet, scheduler=True) as server:
        add_source(live_fleet, forward_url=f"{server.url}/webhooks/ci")
        server.hook("ci", b"{}", signed(b"{}") | {"X-Delivery-Id": "d1"})
        eventually(lambda: live_fleet.items("webhook_query", processing_status="forwarded"))
    assert len(live_fleet.items("webhook_query")) == 1


def test_a_database_outage_is_503_and_passes(tmp_path):
    require(find_binaries(), "PostgreSQL's server (initdb)")
    with PostgresServer() as postgres:
        fleet = Fleet(tmp_path, postgres.create_database("board"), None)
        add_source(fleet)
        token = token_for(fleet, "coder")
        with serving(fleet) as server:
            postgres.stop()
            answers = [server.hook("ci", b"{}"), server.call(token, "board_info"), server.request("GET", "/healthz")]
            postgres.start()
            assert [status for status, _ in answers] == [503] * 3
            assert str(postgres.port) not in str(answers)
            assert server.hook("ci", b"{}")[0] == 200


def test_a_port_in_use_is_a_clear_error(server):
    result = server.fleet.run("serve", "--port", server.port)
    assert (result.returncode, "Cannot listen" in result.stderr) == (75, True)


def test_a_call_outlasts_a_long_wait_but_not_a_frozen_server(sqlite_fleet, monkeypatch):
    sqlite_fleet.now = None
    monkeypatch.setattr("taskctl.client.remote._QUIET_SECONDS", 2)
    task = sqlite_fleet.task(triage=True)
    with serving(sqlite_fleet) as server:
        client = RemoteClient(server.url, token_for(sqlite_fleet, "patient"))
        with pytest.raises(Empty):
            client.call("task_wait", {"task_ids": [task], "timeout_seconds": 3})
        server.process.send_signal(signal.SIGSTOP)
        with pytest.raises(Unavailable, match="stopped answering"):
            client.call("board_info")


def test_a_stream_says_when_events_were_pruned_before_it_resumed(sqlite_fleet):
    token = token_for(sqlite_fleet, "watcher")
    sqlite_fleet.task(triage=True)
    cursor = sqlite_fleet.call("event_query")["cursor"]
    sqlite_fleet.task(triage=True)
    sqlite_fleet.advance(days=40)
    kept = sqlite_fleet.task(triage=True)
    sqlite_fleet.cycle()
    with serving(sqlite_fleet) as server, stream(server, token, **{"Last-Event-ID": str(cursor)}) as events:
        assert next(events) == {"kind": "missed"}
        assert next(events)["task_id"] == kept

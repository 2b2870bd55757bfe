"""A real `taskctl serve` for a test, and a plain client for it."""

import hmac
import http.client
import json
import signal
import tempfile
import threading
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from taskctl.scheduler.loop import run_loop
from taskctl.store.tables.runs import pullers

SECRET = "a secret for tests"


def signed(body, secret=SECRET):
    return {"X-Webhook-Signature": hmac.digest(secret.encode(), body, "sha256").hex()}


def add_source(fleet, slug="ci", **fields):
    return fleet.call("webhook_source_manage", **{"action": "create", "name": slug, "secret": SECRET} | fields)


def add_template(fleet, source="ci", title="{{title}}", **fields):
    fields |= {"source_id": source, "name": "A template", "task_title_template": title}
    return fleet.call("webhook_template_manage", action="create", **fields)["id"]


def token_for(fleet, agent):
    return fleet.call("token_manage", action="create", agent_id=agent)["token"]


def is_waiting(fleet, agent):
    with fleet.board().read() as tx:
        return bool(tx.rows(pullers.select().where(pullers.c.agent_id == agent)))


class Served:
    def __init__(self, fleet, process, errors):
        self.fleet = fleet
        self.process = process
        self._errors = errors
        line = process.stdout.readline()
        assert line, self.log()
        self.url = json.loads(line)["url"]
        self.port = urlsplit(self.url).port

    def log(self):
        self._errors.seek(0)
        return self._errors.read()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def request(self, method, path, body=None, headers=None):
        with closing(self.connect()) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def hook(self, slug, body, headers=None):
        return self.request("POST", f"/webhooks/{slug}", body, signed(body) if headers is None else headers)

    def begin(self, token, tool, **arguments):
        """Sends a call, and returns the connection on which its answer will come."""
        connection = self.connect()
        connection.request("POST", f"/api/tools/{tool}", json.dumps(arguments), {"Authorization": f"Bearer {token}"})
        return connection

    def call(self, token, tool, /, **arguments):
        return answer_on(self.begin(token, tool, **arguments))

    def variables(self, token):
        """The environment of a host that has no database."""
        home = str(self.fleet.home / "elsewhere")
        return {"TASKCTL_SERVER": self.url, "TASKCTL_TOKEN": token, "TASKCTL_HOME": home, "TASKCTL_DATABASE_URL": ""}


def answer_on(connection):
    with closing(connection):
        response = connection.getresponse()
        return response.status, json.loads(response.read())


@contextmanager
def serving(fleet, scheduler=False, **variables):
    with tempfile.TemporaryFile("a+") as errors:
        options = ["--port", 0, *([] if scheduler else ["--no-scheduler"])]
        with fleet.spawn("serve", *options, stderr=errors, variables=variables) as process:
            try:
                yield Served(fleet, process, errors)
            finally:
                process.send_signal(signal.SIGKILL)


@contextmanager
def looping(fleet):
    """The scheduler, in a thread."""
    board = fleet.board()
    thread = threading.Thread(target=run_loop, args=(board,))
    thread.start()
    try:
        yield
    finally:
        board.stop.set()
        thread.join()

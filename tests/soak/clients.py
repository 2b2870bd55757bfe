"""The traffic: CLI writers, webhook senders, a claimer that stalls, and a person who answers."""

import http.client
import itertools
import json
import random
import threading
import time
from contextlib import closing, suppress

import sqlalchemy as sa

from taskctl.errors import Unavailable
from taskctl.store.tables.messages import messages
from tests.harness import eventually
from tests.serving import signed
from tests.soak.ledger import CONFLICT, EMPTY, KILLED, UNAVAILABLE
from tests.soak.programs import NO_CLASH, give_verdict
from tests.soak.stage import CLAIMER, PUSHED, REVIEWER, WORKERS

# Everyone acts on the same beat, and faults strike on it. That gives a busy board's races without its load.
BEAT_SECONDS = 3
_SENT_TO_THE_PERSON = sa.select(messages.c.subject).where(messages.c.recipient == "human", messages.c.status == "sent")


def until_next_beat(chance, spread=0.15):
    return BEAT_SECONDS - time.monotonic() % BEAT_SECONDS + chance.uniform(0, spread)


class Client:
    """`step` is called on every beat until `stop` is set."""

    def __init__(self, stage, name, seed, stop):
        self.stage, self.ledger, self.name, self.stop = stage, stage.ledger, name, stop
        self.chance = random.Random(f"{seed} {name}")
        self._numbers = itertools.count()

    def run(self):
        while not self.stop.wait(until_next_beat(self.chance)):
            self.step()

    def new_text(self):
        return f"{self.name} {next(self._numbers)}"


class Writer(Client):
    def __init__(self, *given):
        super().__init__(*given)
        # Clear it to have its calls killed. It is set again once one has died before it could finish.
        self.survives = threading.Event()
        self.survives.set()
        self._call_seconds = 0.05
        self._recent = []
        self._assignees = itertools.cycle([CLAIMER, "worker", None, "remote-worker", *PUSHED, None])
        self._reviewers = itertools.cycle(self.chance.sample([None, "human", REVIEWER], 3))

    def step(self):
        task_id = self._create()
        text = self.new_text()
        # A comment has no key, so it is never repeated.
        code, answer = self._call("task", "comment", task_id, text)
        is_unknown = code == KILLED or (code == UNAVAILABLE and "outcome is unknown" in answer)
        self.ledger.note("comment", text=text, copies=[0, 1] if is_unknown else [0] if code else [1])

    def _create(self):
        title, chance = self.new_text(), self.chance
        after = [chance.choice(self._recent[-3:])] if self._recent and chance.random() < 0.2 else []
        assignee = next(self._assignees)
        reviewer = next(self._reviewers) if assignee in WORKERS else None
        # A person hears every five minutes, so tasks that clashed would land at that pace.
        description = NO_CLASH if reviewer == "human" else "x" * chance.choice([10, 1000, 20_000])
        words = ["task", "create", title, "--key", title, "--description", description]
        words += ["--priority", chance.choice([2, 3, 3, 3, 4]), *(["--after", *after] if after else [])]
        words += ["--assign", assignee] if assignee else []
        words += ["--project", "shop"] if assignee in WORKERS else []
        words += ["--reviewer", reviewer] if reviewer else []
        # The second time is a caller that lost its answer.
        for _ in range(chance.choice([1, 1, 2])):
            code, task = self._call(*words)
            if code:
                code, task = self.ledger.insist(*words)
            assert not code, task
            self.ledger.note("task", title=title, id=task["id"], after=after)
        self._recent.append(task["id"])
        return task["id"]

    def _call(self, *words):
        started = time.monotonic()
        kill_after = None if self.survives.is_set() else self._call_seconds * self.chance.uniform(0.3, 1)
        code, answer = self.ledger.call(*words, kill_after=kill_after)
        if code == KILLED:
            self.survives.set()
        else:
            self._call_seconds = time.monotonic() - started
        return code, answer


class Sender(Client):
    """Like a real sender, it repeats what was not acknowledged, and now and then what was."""

    def __init__(self, *given):
        super().__init__(*given)
        self._unsent, self._sent = [], []

    def run(self):
        super().run()
        eventually(lambda: self._catch_up() or time.sleep(1))

    def _catch_up(self):
        """Whether nothing is left to send."""
        while self._unsent and self._post(self._unsent[0]):
            self._sent.append(self._unsent.pop(0))
        return not self._unsent

    def step(self):
        self._unsent.append(self.new_text())
        self._catch_up()
        if self._sent and self.chance.random() < 0.7:
            self._post(self.chance.choice(self._sent[-5:]))

    def _post(self, title):
        body = json.dumps({"title": title, "padding": "x" * 5000}).encode()
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", self.stage.port, timeout=60)) as connection:
                connection.request("POST", "/webhooks/ci", body, signed(body) | {"X-Delivery-Id": title})
                response = connection.getresponse()
                status, answer = response.status, response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            status, answer = None, repr(error)
        self.ledger.note("webhook", title=title, status=status, answer=answer)
        return status == 200


class Claimer(Client):
    """On every other claim it sleeps through its lease, and then reports all the same."""

    def __init__(self, *given):
        super().__init__(*given)
        self._stalls = True

    def step(self):
        lease = "1s" if self._stalls else "8s"
        code, claim = self.ledger.call("task", "claim", "--as", CLAIMER, "--lease", lease, expecting=[EMPTY])
        if code:
            return
        if self._stalls:
            time.sleep(1.1)
        report = ("task", "status", claim["id"], "done", "--run", claim["run_id"], "--as", CLAIMER)
        if not self.ledger.insist(*report, expecting=[CONFLICT])[0]:
            self.ledger.note("done", task_id=claim["id"], run_id=claim["run_id"])
        self._stalls = not self._stalls
        if not self._stalls:
            self.step()


class Person(Client):
    """Looks at the board only when the transport has rung, so an alert that is lost leaves work stalled."""

    def __init__(self, *given):
        super().__init__(*given)
        # The task that each alert is about, and then when each task is to be fixed.
        self._stalls, self._to_fix = {}, {}

    def step(self):
        self._fix_stalls()
        if not self.stage.doorbell.exists():
            return
        self.stage.doorbell.unlink()
        code, waiting = self.ledger.insist("escalation", "list", "--status", "pending", "--all")
        assert not code, waiting
        for escalation in waiting["items"]:
            if escalation["trigger_condition"] == "review":
                self._review(escalation["task_id"])
            elif escalation["trigger_condition"] == "stranded":
                for name in [name for name in list(self.stage.stranded) if name in escalation["reason"]]:
                    self._stalls[escalation["id"]] = self.stage.stranded.pop(name)
            else:
                answer = ("escalation", "respond", escalation["id"], "resolve", "--message", "Go on")
                if not self.ledger.insist(*answer, expecting=[CONFLICT])[0]:
                    self.ledger.note("answered", id=escalation["id"])

    def _review(self, task_id):
        code, task = self.ledger.insist("task", "get", task_id)
        assert not code, task
        if task["review"]["status"] == "pending":
            give_verdict(self.ledger, task_id, task["review"]["commit"], self.chance)

    def _fix_stalls(self):
        """Each a while after its message, in which it could be told again. Other stalls pass by themselves."""
        for alert_id in self._told_of(self._stalls):
            self._to_fix[self._stalls.pop(alert_id)] = time.monotonic() + 2 * BEAT_SECONDS
        for task_id in [task_id for task_id, due_at in self._to_fix.items() if time.monotonic() > due_at]:
            self.ledger.insist("task", "update", task_id, "--clear", "requires", expecting=[CONFLICT])
            self.ledger.insist("task", "assign", task_id, REVIEWER, expecting=[CONFLICT])
            del self._to_fix[task_id]

    def _told_of(self, alert_ids):
        subjects = []
        if alert_ids:
            with suppress(Unavailable), self.stage.fleet.board().read() as tx:
                subjects = tx.values(_SENT_TO_THE_PERSON)
            self.stage.let_go_of_the_board()
        return {it for subject in subjects for it in subject.get("escalation_ids", ()) if it in alert_ids}

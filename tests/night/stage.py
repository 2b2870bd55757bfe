"""One real program, one board and the scripted model, for one scene."""

import re
import subprocess
from collections import Counter
from contextlib import contextmanager

from tests.harness import TASKCTL
from tests.night.model import Shell
from tests.night.programs import environment
from tests.serving import token_for

PLAIN = {"claude": ["claude", "-p"], "codex": ["codex", "exec", "--skip-git-repo-check", "-"]}


def command_in(turn, use, **words):
    """The command that the latest prompt gives for a purpose, with its placeholders filled in."""
    command = re.search(rf"^{use}.*?: (.*)$", turn.prompts[-1], re.MULTILINE)[1]
    for placeholder, word in words.items():
        command = command.replace(placeholder, word)
    return Shell(command)


def finish(turn):
    return command_in(turn, "When it is finished", RESULT="All done")


def in_order(*steps):
    """A script. A step is a reply, or a function of the turn that gives one."""

    def script(turn):
        step = steps[len(turn.results)] if len(turn.results) < len(steps) else "That is all."
        return step(turn) if callable(step) else step

    return script


class Night:
    def __init__(self, fleet, program, model, folder, board_variables):
        self.fleet, self.program, self.model, self.folder = fleet, program, model, folder / "work"
        self.folder.mkdir()
        self._board_variables = board_variables
        self.point_at(model.url)

    def point_at(self, url):
        self._environment = environment(self.folder.parent, url, subscription=True) | self._board_variables

    @contextmanager
    def working(self, *flags, plain=False, agent="coder", program=None, arguments=()):
        """A worker, until the block ends."""
        program = ["--", *PLAIN[self.program]] if plain else ["--runner", program or self.program, "--", *arguments]
        command = [TASKCTL, "work", "--as", agent, *map(str, flags), *program]
        is_remote = "TASKCTL_TOKEN" in self._environment
        variables = self._environment | ({"TASKCTL_TOKEN": token_for(self.fleet, agent)} if is_remote else {})
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=variables, cwd=self.folder, **options) as worker:
            try:
                yield worker
            finally:
                worker.terminate()

    def drain(self, *flags, exit_code=0, **options):
        with self.working("--drain", *flags, **options) as worker:
            errors = worker.stderr.read()
            assert worker.wait() == exit_code, errors

    def runs(self, task=None):
        return sorted(self.fleet.items("run_query", task_id=task), key=lambda run: run["id"])

    def statuses(self):
        return [task["status"] for task in self.fleet.items("task_query", action="list", sort="id")]

    def agent(self):
        return self.fleet.call("agent_query", action="get", agent_id="coder")

    def messages(self):
        """What the person has been sent, after a cycle."""
        self.fleet.cycle()
        told = self.fleet.home / "told"
        return told.read_text().split("\0")[:-1] if told.exists() else []

    def recorded_tokens(self):
        return sum((Counter({kind: run[kind] or 0 for kind in self.model.served}) for run in self.runs()), Counter())

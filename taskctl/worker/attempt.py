"""One run of the program, for one claimed task."""

import os
import shlex
import tempfile
import threading
import time
from collections import Counter
from dataclasses import replace

from taskctl.client.connect import RELAY_VARIABLE
from taskctl.config.host import HostConfig
from taskctl.errors import Invalid, TaskctlError, Unavailable
from taskctl.formats.jsonio import Json, dumps
from taskctl.formats.limits import storable
from taskctl.programs.capture import STDERR, printed_by
from taskctl.programs.guarded import Ending, Guarded
from taskctl.programs.own_process import own_command
from taskctl.projects.git import in_words
from taskctl.projects.workspaces import Workspace
from taskctl.worker.briefing import Briefing
from taskctl.worker.options import Options
from taskctl.worker.output import RUNNERS, Output
from taskctl.worker.projects import Projects
from taskctl.worker.relay import Relay
from taskctl.worker.runner import Start

# How often a program's output is taken, and how often its files are looked at. A runner's hold usage and calls.
_GAP_SECONDS, _TICK_SECONDS = 0.2, 0.5
_RUNNER_GAP_SECONDS, _RUNNER_TICK_SECONDS = 0.02, 0.05
# How long a program may wait for the network, in backoffs. Codex would wait for ever.
_OFFLINE_BACKOFFS = 6
# A program that calls through its worker needs none of these.
_BOARD_CREDENTIALS = ("TASKCTL_TOKEN", "TASKCTL_SERVER", "TASKCTL_DATABASE_URL")
_FOR_THE_COMMAND = (
    RELAY_VARIABLE,
    *(f"TASKCTL_{name}" for name in ("WARM", "AGENT", "TASK", "RUN", "PROJECT", "ROLE")),
)


class Attempt:
    def __init__(self, config: HostConfig, options: Options, claimed: Json, output: Output, projects: Projects) -> None:
        """`claimed` is the answer to `worker.claim`, with the time at which it was `asked_at`."""
        self._config, self._options, self._output = config, options, output
        self._task, self._session = claimed["task"], claimed.get("session")
        self._deadline = options.deadline(claimed["asked_at"])
        self._limit_at = time.monotonic() + options.time_limit * 60
        self._program: Guarded | None = None
        self._projects, self._stopped = projects, threading.Event()
        self._workspace: Workspace | None = None
        self._was_offline = False

    def run(self, agent: str, instructions: str) -> Json:
        """Returns how it ended, as `worker.finish` takes it."""
        if self._options.runner and (fault := self._config_fault()):
            return _not_the_tasks_fault(fault)
        if self._task["project"] and (failure := self._open_workspace()):
            return failure
        try:
            ending = self._run(Briefing(self._task, agent, instructions))
        except OSError as error:
            return _not_the_tasks_fault(f"The worker cannot use its temporary files: {error.strerror}")
        # Past its deadline, the worktree may be another program's.
        if self._workspace and self._task["role"] == "work" and time.time() < self._deadline:
            self._projects.commit(self._workspace, self._task["run_id"])
        return self._described(ending)

    def _config_fault(self) -> str | None:
        """A runner needs `config.toml`, and a slip made while editing it must not end the worker's other runs."""
        try:
            _ = self._config.file
        except Invalid as error:
            return storable(self._output.redactor.redact(error.message))
        return None

    def _open_workspace(self) -> Json | None:
        """Gives the run's ending if that fails."""
        try:
            self._workspace = workspace = self._projects.open(self._task, self._stopped)
            self._task = self._task | {"branch": workspace.task["branch"]}
            if self._task["role"] == "review":
                self._task |= self._projects.changes(workspace)
        except Unavailable:
            return {"how": "stopped" if self._stopped.is_set() else "abandoned"}
        except (TaskctlError, OSError) as error:
            return {"how": "no_workspace", "stderr": storable(self._output.redactor.redact(in_words(error)))}
        return None

    def extend(self, deadline: float) -> None:
        self._deadline = deadline
        if self._program:
            self._program.extend(deadline)

    def stop(self) -> None:
        self._stopped.set()
        if self._program:
            self._program.stop()

    def _run(self, briefing: Briefing) -> Ending:
        task, options = self._task, self._options
        identity = {"TASKCTL_AGENT": briefing.agent, "TASKCTL_TASK": task["id"], "TASKCTL_RUN": task["run_id"]}
        identity |= {"TASKCTL_PROJECT": task["project"] or "", "TASKCTL_ROLE": task["role"]}
        if workspace := self._workspace:
            identity |= workspace.variables | {"PWD": workspace.folder}
        variables = os.environ | {name: str(value) for name, value in identity.items()}
        if not options.runner:
            prompt = dumps(task).decode() + "\n" if options.json_input else briefing.fresh()
            return self._run_process(options.command, prompt, variables)
        with Relay(self._config, briefing.agent) as relay:
            variables = {name: value for name, value in variables.items() if name not in _BOARD_CREDENTIALS}
            variables |= {RELAY_VARIABLE: str(relay.folder), "TASKCTL_WARM": "0"}
            ending = self._run_runner(options.runner, briefing, variables, relay)
            if ending == Ending("exited", 0):
                relay.wait_for_reports(self._stopped)
            return ending

    def _run_runner(self, name: str, briefing: Briefing, variables: dict[str, str], relay: Relay) -> Ending:
        checks = self._check_commands()
        advice = [f"You may run a check yourself: {check}" for check in checks]
        briefing = replace(briefing, taskctl=shlex.join(own_command()), advice=[*briefing.advice, *advice])
        allowance = self._task.get("allowance_usd")
        own = {name: variables[name] for name in _FOR_THE_COMMAND}
        start = Start(briefing.agent, briefing.taskctl, relay.folder, own, checks, self._options.args, None, allowance)
        if session := self._session:
            self._output.start(name, Counter(session["spent"]))
            command = RUNNERS[name].command(replace(start, session_id=session["session_id"]))
            ending = self._run_process(command, briefing.resumed(session), variables, relay)
            if not self._could_not_resume(ending):
                return ending
            self._output.add(STDERR, "taskctl: the session could not be resumed, so a new one starts\n")
        self._output.start(name, None)
        return self._run_process(RUNNERS[name].command(start), briefing.fresh(), variables, relay)

    def _check_commands(self) -> list[str]:
        """Those that this host defines, and that hold no secret."""
        file, folder = self._config.file, self._workspace.folder if self._workspace else None
        project = file.projects.get(self._task["project"] or "")
        names = dict.fromkeys([project.check if project else None, self._task["check"]])
        commands = [shlex.join(self._config.argv(file.checks[it].command, folder)) for it in names if it in file.checks]
        return [
            command for command in commands if len(command) < 1000 and self._output.redactor.redact(command) == command
        ]

    def _could_not_resume(self, ending: Ending) -> bool:
        runner = self._output.runner
        has_failed = ending.how == "exited" and ending.exit_code not in (0, Unavailable.exit_code)
        return has_failed and not (self._stopped.is_set() or self._output.trouble() or (runner and +runner.tokens))

    def _run_process(
        self, command: list[str], prompt: str, variables: dict[str, str], relay: Relay | None = None
    ) -> Ending:
        options = self._options
        # A file, because a pipe would stall on a program that does not read.
        with tempfile.TemporaryFile() as stdin:
            stdin.write(prompt.encode())
            stdin.seek(0)
            folder = self._workspace.folder if self._workspace else options.cwd
            gap = _RUNNER_GAP_SECONDS if relay else _GAP_SECONDS
            settings: Json = {"cwd": folder, "env": variables, "stdin": stdin, "capture_gap": gap}
            try:
                self._program = program = Guarded(
                    command,
                    self._limit_at - time.monotonic(),
                    deadline=self._deadline,
                    grace_seconds=options.grace_seconds,
                    **settings,
                )
                # Either may have come while it was starting.
                program.extend(self._deadline)
                if self._stopped.is_set():
                    program.stop()
                self._follow(program, relay)
                ending = program.wait()
            except OSError as error:
                raise Invalid(f"Cannot run {command[0]}: {error.strerror}") from None
        self._output.look_around(has_ended=True)
        return ending

    def _follow(self, program: Guarded, relay: Relay | None) -> None:
        output = self._output
        for printed in printed_by(program, output.redactor, _RUNNER_TICK_SECONDS if relay else _TICK_SECONDS):
            if printed:
                output.add(*printed)
                continue
            output.look_around()
            if relay:
                relay.take_calls()
            if output.runner and output.runner.offline_seconds > _OFFLINE_BACKOFFS * self._options.backoff * 60:
                self._was_offline = True
                program.stop()

    def _described(self, ending: Ending) -> Json:
        output = self._output
        described = vars(ending) | output.last_words()
        if ending == Ending("exited", 0):
            return described
        if output.runner and output.runner.is_over_budget and self._task.get("allowance_usd"):
            return described | {"how": "over_budget"}
        # One that was ended while it waited for its provider had met an outage too.
        was_waiting = self._was_offline or (ending.how == "timed_out" and output.runner)
        has_given_up = ending.how == "exited" and ending.exit_code > 0
        trouble = output.trouble() if has_given_up or was_waiting else None
        return described | {"trouble": trouble and vars(trouble)}


def _not_the_tasks_fault(reason: str) -> Json:
    """As after a rate limit, the task goes back and the agent pauses."""
    return {"how": "exited", "exit_code": Unavailable.exit_code, "stderr": reason}

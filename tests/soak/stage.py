"""The board, its disk and its long-lived processes."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta

from taskctl.store.tables.cron import task_templates
from tests.harness import Fleet, eventually
from tests.network import Link, is_listening
from tests.postgres import PostgresServer, free_port
from tests.serving import add_source, add_template, is_waiting, token_for
from tests.shop import NO_SETTINGS, Shop
from tests.soak import family
from tests.soak.disk import small_disk
from tests.soak.ledger import Ledger
from tests.soak.patches import copy_code
from tests.soak.programs import LEASE_SECONDS, RESUME
from tests.warm_harness import Warm, is_alive

WORKERS = ("worker", "remote-worker", "steady-worker")
PUSHED = ("pushed1", "pushed2")
CLAIMER = "claimer"
REVIEWER = "steady-worker"
AMPLE_TOKENS = 10**9
_CHECK = ["sh", "-c", "! ls numbers | cut -d. -f1 | uniq -d | grep ."]


def _program(role):
    return [sys.executable, "-S", "-m", "tests.soak.programs", role]


class Daemon:
    """A taskctl process that is started again whenever it has ended, as a service manager would."""

    def __init__(self, stage, name, *words, **variables):
        self._stage, self.name, self._words, self._variables = stage, name, words, variables
        self.process = None
        self._lives = 0
        self._is_killed = False
        self._lock = threading.Lock()

    def keep_up(self):
        with self._lock:
            if self.process and self.process.poll() is None:
                return
            if self.process and not self._is_killed:
                self._stage.ledger.note(
                    "exit", name=self.name, code=self.process.returncode, was_first=self._lives == 1
                )
            self._lives, self._is_killed = self._lives + 1, False
            with open(self._stage.logs / f"{self.name}.{self._lives}", "w") as log:
                streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": log}
                fleet = self._stage.fleet
                self.process = fleet.spawn(*self._words, variables=self._variables, cwd=fleet.home, **streams)

    def is_up(self):
        """Whether it has reached the board."""
        return self.process.poll() is None and any(
            name.startswith("socket:") or name.endswith(".db") for name in family.open_files(self.process.pid)
        )

    def freeze(self, seconds):
        if is_up := self.is_up():
            process = self.process
            process.send_signal(signal.SIGSTOP)
            try:
                time.sleep(seconds)
            finally:
                process.send_signal(signal.SIGCONT)
        return is_up

    def kill(self):
        """Whether it was up. One that is still loading has nothing to lose."""
        with self._lock:
            if not self.is_up():
                return False
            self._is_killed = True
            self.process.kill()
            self.process.wait()
            return True


class Stage:
    def __init__(self, folder, fleet, disk, postgres, link, warm):
        self.fleet, self.disk, self.postgres, self.link, self.warm = fleet, disk, postgres, link, warm
        self.repository = fleet.home / "shop"
        self.is_long = False
        # Each task that is stranded on purpose, by the name of its cause.
        self.stranded = {}
        self.ledger = Ledger(fleet.home / "ledger")
        self.doorbell = fleet.home / "doorbell"
        self.logs = folder / "logs"
        self.port = free_port()
        self.logs.mkdir()
        (fleet.home / "locks").mkdir()
        self._set_up_board()
        work = ("work", "-j", 2, "--done-on-exit", "--lease", f"{LEASE_SECONDS}s", "--backoff", "1s")
        remote = {"TASKCTL_SERVER": f"http://127.0.0.1:{self.port}", "TASKCTL_DATABASE_URL": ""}
        extras = {"remote-worker": remote | {"TASKCTL_TOKEN": token_for(fleet, "remote-worker")}}
        daemons = [
            Daemon(self, "server", "serve", "--port", self.port),
            Daemon(self, "scheduler", "scheduler", "run", "--loop"),
            *(Daemon(self, it, *work, "--as", it, "--", *_program("work"), **extras.get(it, {})) for it in WORKERS),
        ]
        self.daemons = {daemon.name: daemon for daemon in daemons}

    def start(self):
        """Returns once all of them are at work, and the helper is."""
        for daemon in self.daemons.values():
            if daemon.name != "remote-worker":
                daemon.keep_up()
        self.ledger.call("task", "list")
        eventually(lambda: is_listening(self.port))
        self.daemons["remote-worker"].keep_up()
        eventually(lambda: all(is_waiting(self.fleet, worker) for worker in WORKERS))
        eventually(self.daemons["scheduler"].is_up)
        self.warm.wait_until_ready()
        self.let_go_of_the_board()

    def let_go_of_the_board(self):
        """A connection of ours would spare SQLite the recovery that follows its last user's death."""
        self.fleet.board().engine.pool.dispose()

    def _set_up_board(self):
        fleet = self.fleet
        transports = {"push": _program("take_turn"), "human": _program("tell_person")}
        tables = [f"[transports.{name}]\ncommand = {json.dumps(command)}" for name, command in transports.items()]
        tables.append(f"[checks.numbers]\ncommand = {json.dumps(_CHECK)}")
        shop = Shop(fleet, {"NEWS": "Opened\n", "numbers/0.0": ""})
        shop.configure("\n".join(tables), check="numbers")
        fleet.call("budget_set", tokens=AMPLE_TOKENS)
        for rule in fleet.items("escalation_rules_manage", action="list"):
            if rule["trigger_condition"] == "stranded":
                fleet.call("escalation_rules_manage", action="update", id=rule["id"], timeout_minutes=1)
        fleet.set(wake_timeout_seconds=20, dispatch_cooldown_minutes=1, max_runs_per_hour=100_000)
        for agent in (*WORKERS, CLAIMER):
            fleet.agent(agent, max_concurrent_tasks=2)
        for agent, seconds in zip(PUSHED, (3, 5), strict=True):
            fleet.agent(agent, max_concurrent_tasks=3, transport="push")
            wake = {"schedule": f"every {seconds}s", "message": RESUME + " at {{timestamp}}"}
            fleet.call("task_system_cron_manage", action="create", name=agent, agentId=agent, **wake)
        for name in ("first", "second", "third"):
            tick = {"schedule_expr": "* * * * *", "task_title_template": f"tick {name} " + "{{timestamp}}"}
            fleet.call("task_template_manage", action="create", name=name, **tick)
        with fleet.board().write() as tx:
            # As after downtime, so that even a run of seconds has ticks to collapse and fire.
            missed = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=3)
            tx.execute(task_templates.update().values(next_run_at=missed))
        add_source(fleet)
        add_source(fleet, "ballast")
        add_template(fleet, assigned_to_agent="steady-worker")

    def postgres_processes(self):
        """The postmaster and its children, if it is running."""
        with suppress(OSError, IndexError):
            pid = int((self.postgres.folder / "data" / "postmaster.pid").read_text().split()[0])
            return {pid, *family.descendants(pid)} if is_alive(pid) else set()
        return set()

    def revive_postgres(self):
        """A full disk can make it give up, at once or when its recovery fails."""
        while self.postgres:
            with suppress(Exception):
                return self.postgres.execute("SELECT 1")
            family.reap_orphans()
            if not self.postgres_processes():
                self.postgres.start()
            time.sleep(0.2)
        return None

    def wal_bytes(self):
        files = self.postgres.folder.glob("data/pg_wal/0*") if self.postgres else self.logs.parent.glob("disk/*-wal")
        size = 0
        for file in files:
            with suppress(FileNotFoundError):
                size += file.stat().st_size
        return size

    def stop_processes(self):
        """All but PostgreSQL. It ends as it went on: by SIGKILL."""
        family.end_all(lambda: self.postgres_processes() if self.postgres else set())


@contextmanager
def staged(folder, engine, edits, seed, may_mount):
    with ExitStack() as stack:
        stack.enter_context(family.adopting_orphans())
        disk = stack.enter_context(small_disk(folder / "disk", may_mount))
        postgres, link, url = None, None, f"sqlite:///{folder}/disk/taskctl.db"
        if engine == "postgresql":
            postgres = PostgresServer(durable=True, parent=folder / "disk")
            with (postgres.folder / "data" / "postgresql.conf").open("a") as settings:
                settings.write("min_wal_size = 32MB\nmax_wal_size = 64MB\n")
            url = stack.enter_context(postgres).create_database("board")
            link = stack.enter_context(Link(postgres.port))
            url = url.replace(f":{postgres.port}/", f":{link.port}/")
        (folder / "home").mkdir(mode=0o700)
        fleet = Fleet(folder / "home", url, now=None)
        warm = stack.enter_context(Warm(fleet))
        code = copy_code(folder / "code", edits)
        # Whatever board, server or agent the caller's environment names is not ours to touch.
        for name in [name for name in os.environ if name.startswith(("TASKCTL_", "OPENCLAW_"))]:
            del os.environ[name]
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ |= fleet.variables() | warm.variables | NO_SETTINGS
        os.environ |= {"PYTHONPATH": str(code), "TMPDIR": str(warm.runtime), "SOAK_SEED": str(seed), "TZ": "UTC"}
        stage = Stage(folder, fleet, disk, postgres, link, warm)
        stack.callback(stage.let_go_of_the_board)
        stack.callback(stage.stop_processes)
        yield stage

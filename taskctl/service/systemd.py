"""Writes, enables and removes the systemd unit that runs `taskctl up`."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs

from taskctl.config.host import HostConfig
from taskctl.errors import Conflict, Invalid, Unavailable
from taskctl.formats.files import replacing
from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.onboarding.launch import launch_for
from taskctl.scheduler.install import person_warnings, unit_text
from taskctl.store.board import Board

SYSTEM_UNITS = Path("/etc/systemd/system")
_URL = "TASKCTL_DATABASE_URL"
# Where the agents' programs keep their logins.
_FOLDER_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME")
# These decide who is billed, so they are not copied unasked.
_LOGIN_VARIABLES = re.compile(r"(ANTHROPIC|OPENAI|CODEX|CLAUDE_CODE)_(API_KEY|O?AUTH_TOKEN|BASE_URL)")
# Stopping the service may take a minute and a half.
_COMMAND_SECONDS = 120


@dataclass(frozen=True)
class Unit:
    config: HostConfig
    name: str
    system_wide: bool

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,99}", self.name, re.ASCII):
            raise Invalid("--name takes letters, digits, dots, dashes and underscores")

    @property
    def path(self) -> Path:
        folder = SYSTEM_UNITS if self.system_wide else platformdirs.user_config_path("systemd") / "user"
        return folder / f"{self.name.removesuffix('.service')}.service"

    @property
    def scope(self) -> list[str]:
        return [] if self.system_wide else ["--user"]

    @property
    def mark(self) -> str:
        return f"Written by `taskctl service install` for {str(self.config.path)!r}."

    def present_text(self) -> str | None:
        """Refuses a unit that is another board's, or that someone else wrote."""
        if not self.path.exists():
            return None
        text = self.path.read_text(errors="replace")
        if self.mark not in text.replace("%%", "%"):
            raise Conflict(
                f"{self.path} was not installed for {self.config.path}", "Give this one a --name of its own."
            )
        return text

    def systemctl(self, *arguments: str) -> None:
        if failure := _failure_of("systemctl", *self.scope, *arguments):
            hint = "Try --system, or run" if self.scope else "Run"
            raise Unavailable(failure, f"{hint} `taskctl up` under another service manager.")


def install(board: Board, unit: Unit) -> Json:
    """If systemd refuses, nothing is left changed."""
    launch, warnings, before = launch_for(board), person_warnings(board), unit.present_text()
    secrets_file, folder = board.config.path.with_name("service.env"), os.getcwd()
    folders = {name: os.environ[name] for name in _FOLDER_VARIABLES if os.environ.get(name)}
    if any("\n" in it or it.endswith("\\") for it in (folder, str(secrets_file), *folders.values())):
        raise Invalid("A folder's name holds a line break or ends in a backslash, which a unit cannot")
    # A missing password must stop the service, or it would start on an empty SQLite board.
    settings = [f"EnvironmentFile={'' if launch.secrets else '-'}{secrets_file}", f"WorkingDirectory={folder}"]
    launch = replace(launch, variables=launch.variables | folders)
    text = unit_text(launch, "taskctl server, scheduler and workers", "up", unit.system_wide, [unit.mark], settings)
    unit.systemctl("daemon-reload")
    secrets_before = secrets_file.read_text() if secrets_file.exists() else None
    if re.search(f"^{_URL}=", secrets_before or "", re.MULTILINE) and _URL not in launch.secrets:
        raise Conflict(f"{secrets_file} sets {_URL}, so the service could run on another board", "Remove that line.")
    secrets = _with_values(secrets_before, {name: os.environ[name] for name in launch.secrets})
    try:
        _store(secrets_file, secrets, 0o600)
        _store(unit.path, f"{text}\n", 0o644)
        unit.systemctl("daemon-reload")
        unit.systemctl("enable", "--now", unit.path.name)
    except Unavailable:
        with suppress(Unavailable):
            if before is None:
                _failure_of("systemctl", *unit.scope, "disable", unit.path.name)
            _store(secrets_file, secrets_before, 0o600)
            _store(unit.path, before, 0o644)
        raise
    if before is not None:
        unit.systemctl("restart", unit.path.name)
    if not unit.system_wide and (failure := _failure_of("loginctl", "--no-ask-password", "enable-linger")):
        warnings.append(f"It will stop when you log out, until you run: sudo loginctl enable-linger $USER ({failure})")
    if missing := [it for it in os.environ if _LOGIN_VARIABLES.fullmatch(it) and f"{it}=" not in (secrets or "")]:
        warnings.append(
            f"The service lacks this shell's {', '.join(missing)}. If agents need it, set it in {secrets_file}."
        )
    logs = " ".join(["journalctl", *unit.scope, "--unit", unit.path.name, "--follow"])
    return {"unit": unit.path.name, "path": str(unit.path), "logs": logs, "warnings": warnings}


def uninstall(unit: Unit) -> Json:
    if is_installed := unit.present_text() is not None:
        unit.systemctl("disable", "--now", unit.path.name)
        _store(unit.path, None, 0)
        unit.systemctl("daemon-reload")
    return {"unit": unit.path.name, "path": str(unit.path), "removed": is_installed}


def _with_values(text: str | None, values: dict[str, str]) -> str | None:
    """The file's other lines are the user's."""
    if not values:
        return text
    lines = [line for line in (text or "").splitlines() if line.partition("=")[0].strip() not in values]
    escaped = {name: re.sub(r'["\\`$]', r"\\\g<0>", value) for name, value in values.items()}
    return "".join(f"{line}\n" for line in [*lines, *(f'{name}="{value}"' for name, value in escaped.items())])


def _store(path: Path, text: str | None, mode: int) -> None:
    """None removes the file."""
    try:
        if text is None:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_text(text)
            draft.chmod(mode)
    except OSError as error:
        raise Unavailable(f"Cannot write {path}: {error.strerror}", "--system needs root.") from None


def _failure_of(*command: str) -> str | None:
    if not shutil.which(command[0]):
        return f"There is no {command[0]} on this host"
    try:
        finished = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_COMMAND_SECONDS)
    except subprocess.TimeoutExpired:
        return f"`{' '.join(command)}` did not finish"
    return f"`{' '.join(command)}` failed: {one_line(finished.stderr, 300)}" if finished.returncode else None

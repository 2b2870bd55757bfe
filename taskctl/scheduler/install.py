"""The systemd unit and the crontab line that keep a scheduler running. `service install` uses the same unit."""

import getpass
import os
import shlex
from pathlib import Path

from taskctl.formats.jsonio import Json
from taskctl.onboarding.launch import Launch, launch_for
from taskctl.scheduler.status import reaches_a_person
from taskctl.store.board import Board

_UNIT = "taskctl-scheduler.service"
# Vixie cron refuses a longer command.
_CRON_COMMAND_CHARACTERS = 998


def installation(board: Board, manager: str, system_wide: bool) -> Json:
    """`text` is fit to save as it is. `warnings` say what must still be done."""
    launch, secrets_file = launch_for(board), board.config.path.with_name("scheduler.env")
    warnings = []
    if launch.secrets and not secrets_file.exists():
        lines = " and ".join(f"{name}='…'" for name in launch.secrets)
        warnings.append(
            f"Passwords are not printed. The scheduler will not start until {secrets_file} (mode 600) sets {lines}."
        )
    warnings += person_warnings(board)
    if manager == "systemd":
        return {"text": _scheduler_unit(launch, secrets_file, system_wide), "warnings": warnings}
    command = _cron_command(launch, secrets_file)
    if len(command) > _CRON_COMMAND_CHARACTERS:
        warnings.append("The line is longer than some crons accept. Print it again with a shorter PATH.")
    return {"text": f"* * * * * {command}", "warnings": warnings}


def _search_path(launch: Launch) -> str:
    """Wake commands and agents' turns need to find what this shell finds, and taskctl itself."""
    folders = [os.path.dirname(launch.program[0]), *os.get_exec_path()]
    usable = [folder for folder in folders if os.path.isabs(folder) and os.path.isdir(folder) and "\n" not in folder]
    return os.pathsep.join(dict.fromkeys(usable))


def _cron_command(launch: Launch, secrets_file: Path) -> str:
    # Errors go to stderr, which cron mails.
    command = launch.shell_line("scheduler", "run", PATH=_search_path(launch)) + " >/dev/null"
    if launch.secrets:
        command = f"set -a && . {shlex.quote(str(secrets_file))} && {command}"
    return command.replace("%", r"\%")


def _scheduler_unit(launch: Launch, secrets_file: Path, system_wide: bool) -> str:
    if system_wide:
        steps = [f"Save as /etc/systemd/system/{_UNIT}, then run:", f"  systemctl enable --now {_UNIT}"]
    else:
        steps = [f"Save as ~/.config/systemd/user/{_UNIT}, then run:", f"  systemctl --user enable --now {_UNIT}"]
        steps.append("  loginctl enable-linger    # so that it runs while you are logged out")
    settings = [f"EnvironmentFile={secrets_file}"] if launch.secrets else []
    return unit_text(launch, "taskctl scheduler", "scheduler run --loop", system_wide, steps, settings)


def unit_text(
    launch: Launch, description: str, arguments: str, system_wide: bool, comments: list[str], settings: list[str]
) -> str:
    variables = launch.variables | {"PATH": _search_path(launch)}
    lines = [
        *(f"# {comment}" for comment in comments),
        "[Unit]",
        f"Description={description}",
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        *([f"User={getpass.getuser()}"] if system_wide else []),
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()),
        *settings,
        f"ExecStart={' '.join(map(_quoted, launch.program))} {arguments}",
        "Restart=always",
        "RestartSec=5",
        "# Agents' turns outlive a restart of the scheduler.",
        "KillMode=process",
        "",
        "[Install]",
        f"WantedBy={'multi-user' if system_wide else 'default'}.target",
    ]
    return "\n".join(lines).replace("%", "%%")


def person_warnings(board: Board) -> list[str]:
    with board.read() as tx:
        if reaches_a_person(tx):
            return []
    return [f"No person can be reached. Add [transports.human] to {board.config.path}."]


def _quoted(word: str) -> str:
    if shlex.quote(word) == word:
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'

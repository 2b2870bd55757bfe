"""Running OpenClaw's command line."""

import errno
import subprocess
from typing import Any

from taskctl import jsonio
from taskctl.config import HostConfig, TransportConfig
from taskctl.errors import Invalid, NotFound, TaskctlError, Unavailable
from taskctl.own_process import require_own_process
from taskctl.processes import end_group
from taskctl.text import one_line

CALL_SECONDS = 90


def openclaw_argv(transport: TransportConfig | None, config: HostConfig) -> list[str]:
    return config.argv(transport.command) if transport and transport.command else ["openclaw"]


def options(**values: object) -> list[str]:
    """Skips None. A value that starts with a dash is joined to its flag, so that it is never read as one."""
    arguments = []
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        if value is not None:
            arguments += [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
    return arguments


def run_openclaw(config: HostConfig, *arguments: str) -> str:
    """Runs the program that this host's first OpenClaw transport names, and returns what it printed."""
    require_own_process()
    transport = next((one for one in config.file.transports.values() if one.kind == "openclaw"), None)
    argv = [*openclaw_argv(transport, config), *arguments]
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        if error.errno == errno.E2BIG:
            raise Invalid("The text is longer than OpenClaw's command line can take, about 128 KiB") from None
        raise Unavailable(
            f"Cannot run {argv[0]}: {error.strerror}",
            f'Put openclaw on the PATH, or name it in {config.path} as the command of a kind = "openclaw" transport.',
        ) from None
    with process:
        try:
            output, complaints = process.communicate(timeout=CALL_SECONDS)
        except subprocess.TimeoutExpired:
            raise Unavailable(
                f"OpenClaw gave no answer in {CALL_SECONDS} s", "Look before you repeat the call."
            ) from None
        finally:
            if process.returncode is None:
                end_group(process)
    if process.returncode:
        raise _failure(output, complaints)
    return output


def ask_openclaw(config: HostConfig, *arguments: str) -> Any:
    """For commands that answer in JSON."""
    output = run_openclaw(config, *arguments)
    try:
        return jsonio.loads(output, "OpenClaw's answer")
    except Invalid as error:
        raise Unavailable(error.message, "Look before you repeat the call.") from None


def _failure(output: str, complaints: str) -> TaskctlError:
    try:
        reason = str(jsonio.loads(output, "OpenClaw's answer")["error"]["message"])
    except (Invalid, KeyError, TypeError):
        return Unavailable(f"OpenClaw failed: {one_line(complaints[-400:] or output, 400)}")
    # Its errors have one type and one exit code, so only the words tell them apart.
    said = reason.partition("\n")[0].lower()
    kind = Unavailable if "gateway" in said else NotFound if "not found" in said else Invalid
    return kind(f"OpenClaw: {one_line(reason, 400)}")

"""Running OpenClaw's command line."""

from typing import Any

from taskctl.config.host import HostConfig, TransportConfig
from taskctl.errors import Invalid, NotFound, TaskctlError, Unavailable
from taskctl.formats import jsonio
from taskctl.formats.text import one_line
from taskctl.programs.asking import run_program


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


def hosts_openclaw(config: HostConfig) -> list[str]:
    """The program as this host's first OpenClaw transport names it."""
    return openclaw_argv(next((one for one in config.file.transports.values() if one.kind == "openclaw"), None), config)


def ask_openclaw(config: HostConfig, *arguments: str) -> Any:
    """For commands that answer in JSON."""
    finished = run_program([*hosts_openclaw(config), *arguments])
    if finished.returncode:
        raise _failure(finished.stdout, finished.stderr)
    try:
        return jsonio.loads(finished.stdout, "OpenClaw's answer")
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

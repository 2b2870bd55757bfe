"""The secrets that this host knows: its own credentials, and the values of variables that look secret."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from taskctl.config.host import HostConfig
from taskctl.errors import Invalid
from taskctl.formats.redaction import Redactor

_SECRET_NAME = re.compile(
    r"SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|TOKEN(?![A-Z])|(API|ACCESS|PRIVATE)_?KEY"
    r"|(^|_)(KEY|PASS|AUTH|AUTHORIZATION|COOKIE|DSN|PAT)$|_PWD$|WEBHOOK(_URL)?$",
    re.IGNORECASE,
)
_PASSWORD = re.compile(r"://[^/:@\s]*(:([^/\s]+)@)|(password\s*=\s*('[^']+'|[^\s&]+))", re.IGNORECASE)
# In a transport's command: a URL, or the value of a header or an option that is named like a credential.
_IN_COMMAND = re.compile(r"(\w+://\S+)|(?:bearer|basic|token|secret|key|password)[ :=]+(\S+)$", re.IGNORECASE)
# A shorter value, or a shorter number, also occurs in ordinary text. It is hidden only beside its name.
_SHORTEST, _SHORTEST_NUMBER = 6, 12


def redactor_for(config: HostConfig) -> Redactor:
    return Redactor(secrets_of(config))


def secrets_of(config: HostConfig) -> list[str]:
    secrets = [secret for name, value in os.environ.items() for secret in _in_variable(name, value)]
    secrets += _passwords(config.url_override or "")
    # Whatever needs a config that cannot be read reports that itself.
    with suppress(Invalid):
        file = config.file
        secrets += _passwords(file.database.url or "")
        secrets += filter(None, [file.scheduler.heartbeat_url])
        for transport in file.transports.values():
            secrets += transport.urls
            found = [match[1] or match[2] for word in transport.command for match in _IN_COMMAND.finditer(word)]
            secrets += filter(_is_distinctive, found)
    return secrets


def _in_variable(name: str, value: str) -> Iterator[str]:
    yield from _passwords(value)
    is_path = value.startswith(os.sep) and os.path.exists(value)
    if _SECRET_NAME.search(name) and value.strip() and not is_path:
        lines = [line.strip() for line in value.strip().splitlines()]
        yield from list(filter(_is_distinctive, lines)) or [f"{name}={lines[0]}"]


def _passwords(url: str) -> Iterator[str]:
    for found in _PASSWORD.finditer(url):
        in_place, password = found[1] or found[3], (found[2] or found[4]).strip("'")
        yield from {password, unquote(password)} if _is_distinctive(password) else [in_place]


def _is_distinctive(value: str) -> bool:
    return len(value) >= (_SHORTEST_NUMBER if value.isdigit() else _SHORTEST)

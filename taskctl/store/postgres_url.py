"""Reading a PostgreSQL URL in the forms that hosts and other drivers hand out."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

import psycopg2.extensions

from taskctl.errors import Invalid

_DEFAULTS = {
    "application_name": "taskctl",
    "client_encoding": "utf8",
    "connect_timeout": "10",
    "keepalives_idle": "20",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
# Prisma's, JDBC's and node-postgres's names for what libpq calls otherwise.
_SYNONYMS = {
    "sslaccept=strict": "sslmode=verify-full",
    "sslmode=no-verify": "sslmode=require",
    "ssl=false": "sslmode=disable",
}
# They tune another driver's pool or cache, or are a host's own label.
_IGNORED = {
    *("connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size", "max_idle_connection_lifetime"),
    *("prepareThreshold", "ApplicationName", "supa", "uselibpqcompat"),
}


@dataclass(frozen=True)
class Address:
    # For libpq.
    parameters: dict[str, str]
    # Where to look for the board, if not where the role would. A new board goes in the first.
    schemas: tuple[str, ...]
    is_pooled: bool

    @property
    def search_path(self) -> str:
        return ",".join(map(quoted_name, self.schemas))

    @property
    def location(self) -> str:
        host, port = self.parameters.get("host", "localhost"), self.parameters.get("port", "5432")
        schema = f"?schema={self.schemas[0]}" if self.schemas else ""
        return f"postgresql://{host}:{port}/{self.parameters.get('dbname', '')}{schema}"


def parse_url(url: str) -> Address:
    """Takes `postgres://`, `postgresql+driver://`, `jdbc:postgresql://` and `host=… dbname=…`."""
    dsn = re.sub(r"^(jdbc:)?postgres(ql)?(\+\w+)?://", "postgresql://", url, flags=re.IGNORECASE)
    # A pasted password may hold a bare @, and libpq would take what follows it for the host and print it.
    dsn = re.sub(r"(?<=://)[^/]*(?=@)", lambda login: login[0].replace("@", "%40"), dsn, count=1)
    parts = re.fullmatch(r"(postgresql://(?:[^/]*@)?[^?]*)\?(.*)", dsn)
    base, query = parts.groups() if parts else (dsn, "")
    parameters = _parsed(base)
    if parameters is None or not (parameters or query):
        raise _invalid()
    schemas: tuple[str, ...] = ()
    is_pooled = False
    for setting in filter(None, query.split("&")):
        name, _, value = map(unquote, setting.partition("="))
        if name == "schema":
            schemas = (value,) if value else ()
        elif name == "currentSchema":
            # A list of names as SQL writes them.
            schemas = tuple(exact or bare.lower() for exact, bare in re.findall(r'"([^"]+)"|([^,\s]+)', value))
        elif name == "pgbouncer":
            is_pooled = value.lower() not in ("false", "0")
        elif name not in _IGNORED:
            if (more := _parsed(f"postgresql:///?{_SYNONYMS.get(setting, setting)}")) is None:
                # A bare ? or & in a password makes the rest of it look like a parameter.
                raise _invalid() if "=" not in setting or "@" in setting else _unusable(name)
            parameters |= more
    return Address(_DEFAULTS | parameters, schemas, is_pooled)


def connection_parameters(url: str) -> dict[str, str]:
    """For a connection of its own, which may keep the schema for the whole session."""
    address = parse_url(url)
    if not address.schemas:
        return address.parameters
    search_path = re.sub(r"[\s\\]", r"\\\g<0>", address.search_path)
    return address.parameters | {"options": f"{address.parameters.get('options', '')} -c search_path={search_path}"}


def quoted_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _parsed(dsn: str) -> dict[str, str] | None:
    """None in place of libpq's own error, which would quote the password."""
    try:
        parameters: dict[str, str] = psycopg2.extensions.parse_dsn(dsn)
    except (psycopg2.ProgrammingError, ValueError):
        return None
    is_misread = "@" in parameters.get("dbname", "") or not re.fullmatch(r"[\d,]*", parameters.get("port", ""))
    return None if is_misread else parameters


def _invalid() -> Invalid:
    return Invalid(
        "The database URL is not valid",
        "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded.",
    )


def _unusable(name: str) -> Invalid:
    if not re.fullmatch(r"[A-Za-z_.]{1,40}", name):
        return _invalid()
    return Invalid(
        f"The database URL has a parameter that taskctl cannot use: {name}",
        "Remove it. libpq's parameters work, and so do schema, currentSchema and pgbouncer.",
    )

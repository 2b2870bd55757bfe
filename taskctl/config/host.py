"""This host's configuration: the environment and `config.toml`."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from taskctl.errors import Invalid
from taskctl.formats.inputs import Input
from taskctl.formats.times import within_range
from taskctl.formats.values import AgentId, ProjectName, Span, one_of

DEFAULT_LANDING_BRANCH = "taskctl/landed"


def _web_address(typed: str) -> str:
    url = typed.strip()
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
        raise ValueError("should be an address such as https://tasks.example.com")
    return url


def _site_root(url: str) -> str:
    parts = urlsplit(url)
    if parts.path.strip("/") or parts.query or parts.fragment or parts.username:
        raise ValueError("should be only the scheme, host and port, such as https://tasks.example.com")
    return f"{parts.scheme}://{parts.netloc}"


WebAddress = Annotated[str, AfterValidator(_web_address)]


class DatabaseConfig(Input):
    url: str | None = Field(default=None, repr=False)


class ServerConfig(Input):
    host: str = "127.0.0.1"
    port: int = Field(default=18790, ge=0, le=65535)
    # Where a person's browser reaches the server. With it, alerts carry links.
    public_url: Annotated[WebAddress, AfterValidator(_site_root)] | None = None


class SchedulerConfig(Input):
    heartbeat_url: WebAddress | None = Field(default=None, repr=False)


class WebhooksConfig(Input):
    allow_private_forwarding: bool = False


class TransportConfig(Input):
    kind: Annotated[str, one_of("command", "openclaw", "apprise")] = "command"
    command: list[str] = Field([], repr=False)
    max_minutes: float = Field(60, gt=0, le=7 * 24 * 60)
    urls: list[str] = Field([], repr=False)
    # With a target, OpenClaw sends a chat message instead of starting an agent's turn.
    target: str | None = None
    channel: str | None = None
    account: str | None = None
    # Another transport, tried while this one fails.
    fallback: str | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.kind == "command" and not self.command:
            raise ValueError('needs command = ["program", "argument"]')
        if self.kind == "apprise" and not self.urls:
            raise ValueError('needs urls = ["ntfy://topic"]')
        return self


class CheckConfig(Input):
    command: list[str] = Field(min_length=1, repr=False)
    cwd: str = "."
    timeout_seconds: float = Field(600, gt=0, le=86400)


class WorkerConfig(Input):
    """The options of `taskctl work`. Times are in minutes."""

    runner: Annotated[str, one_of("claude", "codex")] | None = None
    command: list[str] = Field([], repr=False)
    # Added to the command line that a runner builds.
    args: list[str] = Field([], repr=False)
    instructions: str | None = None
    cwd: str | None = None
    project: ProjectName | None = None
    concurrency: int = Field(1, ge=1, le=100)
    time_limit: Span = 60
    lease: Annotated[Span, Field(ge=1 / 60)] = 5
    backoff: Span = 10 / 60
    drain: bool = False
    done_on_exit: bool = False
    json_input: bool = False

    @model_validator(mode="before")
    @classmethod
    def _spelled_as_options(cls, data: Any) -> Any:
        return {key.replace("-", "_"): value for key, value in data.items()} if isinstance(data, dict) else data

    @model_validator(mode="after")
    def _names_one_program(self) -> Self:
        if bool(self.runner) == bool(self.command):
            raise ValueError('needs either runner = "claude" or "codex", or command = ["program", "argument"]')
        return self


class ProjectConfig(Input):
    path: str = Field(min_length=1)
    land_on: str = Field(DEFAULT_LANDING_BRANCH, min_length=1)
    # The branch whose commits the landing branch takes in. By default, the one that it started from.
    follow: str | None = Field(None, min_length=1)
    check: str | None = None
    reviewer: AgentId | None = None
    setup: list[str] = Field([], repr=False)
    remote: str | None = Field(None, pattern=r"^[^-]", repr=False)
    worktrees: bool = True


class ConfigFile(Input):
    database: DatabaseConfig = Field(default_factory=DatabaseConfig)
    server: ServerConfig = Field(default_factory=ServerConfig)
    scheduler: SchedulerConfig = Field(default_factory=SchedulerConfig)
    webhooks: WebhooksConfig = Field(default_factory=WebhooksConfig)
    transports: dict[str, TransportConfig] = Field(default_factory=dict)
    checks: dict[str, CheckConfig] = Field(default_factory=dict)
    projects: dict[ProjectName, ProjectConfig] = Field(default_factory=dict)
    # By agent.
    workers: dict[AgentId, WorkerConfig] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _fallbacks_exist(self) -> Self:
        for name, transport in self.transports.items():
            if transport.fallback is not None and transport.fallback not in self.transports.keys() - {name}:
                raise ValueError(f"transports.{name}.fallback: {transport.fallback[:60]!r} is not another transport")
        return self


@dataclass
class HostConfig:
    path: Path
    default_database: Path
    url_override: str | None = None
    fixed_now: datetime | None = None

    @property
    def file(self) -> ConfigFile:
        """Read at each use, so that long-lived processes follow edits."""
        return _read_file(self.path) if self.path.exists() else ConfigFile()

    @property
    def database_url(self) -> str | None:
        if self.url_override or not self.path.exists():
            return self.url_override
        return self.file.database.url

    def variables(self) -> dict[str, str]:
        """What a child process needs in order to reach the same board from any folder."""
        variables = {
            "TASKCTL_HOME": str(self.path.parent) if self.path.parent == self.default_database.parent else None,
            "TASKCTL_DATABASE_URL": self.url_override,
            "TASKCTL_NOW": self.fixed_now and self.fixed_now.isoformat(),
        }
        return {name: value for name, value in variables.items() if value}

    def folder(self, typed: str) -> Path:
        """A relative one is found beside `config.toml`."""
        return (self.path.parent / os.path.expanduser(typed)).resolve()

    @property
    def worktrees_folder(self) -> Path:
        return self.default_database.parent.resolve() / "worktrees"

    def project_here(self) -> str | None:
        """The project in whose folder, or in a worktree of which, this process is."""
        if not (projects := self.file.projects):
            return None
        try:
            here = Path.cwd()
        except OSError:
            return None
        by_folder = {self.folder(project.path): name for name, project in projects.items()}
        for folder in (here, *here.parents):
            if folder in by_folder:
                return by_folder[folder]
            if folder.parent == self.worktrees_folder and (name := folder.name.rpartition("-")[0]) in projects:
                return name
        return None

    def argv(self, command: list[str], first: Path | None = None) -> list[str]:
        """A program given as a relative path is found in the folder `first`, or else beside `config.toml`."""
        program = os.path.expanduser(command[0])
        if first and os.sep in program and (first / program).exists():
            return [str(first / program), *command[1:]]
        return [str(self.path.parent / program) if os.sep in program else program, *command[1:]]


def load_config() -> HostConfig:
    if home := os.environ.get("TASKCTL_HOME"):
        config_folder = data_folder = Path(home).expanduser().absolute()
    else:
        import platformdirs

        config_folder, data_folder = platformdirs.user_config_path("taskctl"), platformdirs.user_data_path("taskctl")
    return HostConfig(
        path=config_folder / "config.toml",
        default_database=data_folder / "taskctl.db",
        url_override=os.environ.get("TASKCTL_DATABASE_URL"),
        fixed_now=_fixed_now(),
    )


def _read_file(path: Path) -> ConfigFile:
    import tomllib

    try:
        return ConfigFile.parse(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, Invalid) as error:
        raise Invalid(f"{path}: {error}") from None


def _fixed_now() -> datetime | None:
    if not (typed := os.environ.get("TASKCTL_NOW")):
        return None
    try:
        moment = within_range(datetime.fromisoformat(typed))
    except ValueError:
        raise Invalid(f"TASKCTL_NOW is not an ISO time: {typed[:60]!r}", "Write it as 2027-03-04T09:00:00Z.") from None
    return moment.astimezone(UTC) if moment.tzinfo else moment

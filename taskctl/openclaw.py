"""Running OpenClaw's command line."""

from taskctl.config import HostConfig, TransportConfig

CALL_SECONDS = 90


def openclaw_argv(transport: TransportConfig | None, config: HostConfig) -> list[str]:
    return config.argv(transport.command) if transport and transport.command else ["openclaw"]


def hosts_openclaw(config: HostConfig) -> list[str]:
    """The program as this host's first OpenClaw transport names it."""
    transports = config.file.transports.values()
    return openclaw_argv(next((transport for transport in transports if transport.kind == "openclaw"), None), config)

from taskctl.cli.text_output import show_text
from taskctl.config.host import load_config

ALIASES = ("config file|where",)


def command() -> None:
    """Print where this host's config.toml is, or would be.

    Example: taskctl config path
    """
    show_text({"text": str(load_config().path)})

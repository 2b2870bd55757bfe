from taskctl.cli.invocation import current
from taskctl.cli.text_output import show_text


def command() -> None:
    """Print how to work here and what this agent has now, short enough to start every conversation with.

    Example: taskctl prime --as coder
    """
    show_text(current().call("prime"))

from taskctl.cli.output import show
from taskctl.programs.own_process import require_own_process


def command() -> None:
    """Show whether this board's helper is answering, and how many calls it has served.

    Example: taskctl warm status
    """
    require_own_process()
    from taskctl.warm.control import status

    show(status(), already_done=False)

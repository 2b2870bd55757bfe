from taskctl.cli.output import show
from taskctl.programs.own_process import require_own_process


def command() -> None:
    """Stop this board's helper. The next call starts another, unless TASKCTL_WARM=0 is set.

    Example: taskctl warm stop
    """
    require_own_process()
    from taskctl.warm.control import stop

    show(stop())

from taskctl.cli.commands.service_install import Name, System
from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.programs.own_process import require_own_process


def command(system: System = False, name: Name = "taskctl") -> None:
    """Stop the service, and remove its unit. The board stays.

    Example: taskctl service uninstall
    """
    require_own_process()
    from taskctl.service.systemd import Unit, uninstall

    show(uninstall(Unit(current().operator_board("service uninstall").config, name, system)))

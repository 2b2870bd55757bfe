import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.client.connect import require_local
from taskctl.config.host import load_config
from taskctl.errors import EXIT_PROBLEM_FOUND
from taskctl.formats.text import one_line
from taskctl.programs.own_process import require_own_process


def command() -> None:
    """Check the config, database, transports, scheduler, messages and stranded work, and give each remedy.

    Changes nothing. Exits 7 if it finds a problem; warnings alone exit 0.

    Example: taskctl doctor
    """
    require_own_process()
    require_local()
    from taskctl.doctor.examination import examine

    report = examine(load_config(), lambda: current().operator_board("doctor"))
    if current().format == "table":
        for check, verdict in report["checks"].items():
            print(f"{verdict:<8} {check}")
            for found in (found for found in report["findings"] if found["check"] == check):
                print(f"         - {one_line(found['finding'], 1000)}\n           {one_line(found['remedy'], 1000)}")
    else:
        show(report)
    if not report["ok"]:
        raise typer.Exit(EXIT_PROBLEM_FOUND)

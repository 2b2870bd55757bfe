from typing import Annotated

import typer

from taskctl.cli.importing import DryRun, Ready, reporting


def command(
    url: Annotated[str, typer.Argument(metavar="POSTGRES_URL", help="Its password may be in PGPASSWORD instead.")],
    dry_run: DryRun = False,
    ready: Ready = False,
) -> None:
    """Import the OpenClaw task plugin's database, which is only read. An empty board keeps its ids.

    Example: taskctl import plugin postgresql://openclaw@localhost/openclaw_tasks --dry-run
    """
    from taskctl.transfer.loader import importing
    from taskctl.transfer.plugin import import_plugin
    from taskctl.transfer.plugin_source import copied
    from taskctl.transfer.plugin_templates import translate_templates

    with (
        reporting("import plugin", "plugin", dry_run) as (board, report, progress),
        copied(url, report, progress) as data,
    ):
        translate_templates(data, report)
        with importing(board, report, ready) as loader:
            import_plugin(loader, data)

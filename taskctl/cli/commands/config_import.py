from taskctl.cli.importing import DryRun, File, reporting


def command(file: File, dry_run: DryRun = False) -> None:
    """Take scheduler settings, permissions, the time zone and agents from openclaw.json.

    The plugin's settings block alone will do too. Database and server settings are explained, and never written.

    Example: taskctl config import ~/.openclaw/openclaw.json --dry-run
    """
    from taskctl.transfer.openclaw_config import read_config
    from taskctl.transfer.plugin_settings import apply_config

    with reporting("config import", "openclaw", dry_run) as (board, report, _):
        config = read_config(file)
        with board.write(dry_run=dry_run) as tx:
            apply_config(tx, config, report)

from taskctl.cli.importing import DryRun, File, reporting

ALIASES = ("restore", "db restore")


def command(file: File, dry_run: DryRun = False) -> None:
    """Restore what `backup` or `export` wrote, exactly, to an empty board on either engine.

    Example: taskctl import board board.jsonl
    """
    from taskctl.transfer.backup import as_export
    from taskctl.transfer.restore import restore_board
    from taskctl.transfer.spool import spooled

    with (
        reporting("import board", "board", dry_run) as (board, report, progress),
        spooled(file, progress) as spool,
        as_export(board, spool) as export,
    ):
        restore_board(board, export, report)

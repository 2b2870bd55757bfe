from taskctl.cli.importing import DryRun, File, reporting

ALIASES = ("restore", "db restore")


def command(file: File, dry_run: DryRun = False) -> None:
    """Restore what `taskctl export` wrote, exactly, to an empty board on either engine.

    Example: taskctl import board board.jsonl
    """
    from taskctl.transfer.restore import restore_board
    from taskctl.transfer.spool import spooled

    with reporting("import board", "board", dry_run) as (board, report, progress), spooled(file, progress) as spool:
        restore_board(board, spool, report)

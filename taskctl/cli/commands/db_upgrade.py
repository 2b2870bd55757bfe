from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.programs.own_process import require_own_process
from taskctl.store import revision

ALIASES = ("init|migrate", "db init|migrate")


def command() -> None:
    """Bring the board to this taskctl's format, in one transaction.

    Example: taskctl db upgrade
    """
    require_own_process()
    from taskctl.store.migrate import upgrade

    board = current().operator_board("db upgrade")
    with board.connection() as connection:
        found = upgrade(board.engine, connection, board.config.fixed_now)
    show({"previous_revision": found, "revision": revision.CURRENT, "changed": found != revision.CURRENT})

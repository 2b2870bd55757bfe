from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.store import revision


def command() -> None:
    """Show where the board is, and whether its format is current. Changes nothing.

    Example: taskctl db status
    """
    board = current().board()
    with board.connection() as connection:
        found = revision.stored(connection)
        described = board.engine.describe(connection)
    formats = {"state": revision.state(found), "revision": found, "supported_revision": revision.CURRENT}
    show({"engine": board.engine.name, "location": board.engine.location} | formats | described)

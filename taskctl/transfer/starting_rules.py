"""The escalation rules that a new board comes with, and that are nobody's work until they are edited."""

import sqlalchemy as sa

from taskctl.store.tables.board import board, events
from taskctl.store.tables.escalations import escalation_rules
from taskctl.store.transaction import Row, Tx

_BEGINNING = sa.select(board.c.created_at).scalar_subquery()
# Under a fixed clock an edit leaves the time as it was, and only its event shows it.
_UNEDITED = (escalation_rules.c.updated_at == _BEGINNING) & ~sa.exists().where(
    events.c.created_at == _BEGINNING, events.c.kind.startswith("rule.")
)


def starting_rules(tx: Tx) -> list[Row]:
    return tx.rows(escalation_rules.select().where(_UNEDITED).order_by(escalation_rules.c.id))

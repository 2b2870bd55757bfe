"""The link in an alert, which lets its holder answer that one escalation as the person. Only its hash is stored."""

import secrets
import string
from datetime import timedelta

import sqlalchemy as sa

from taskctl.admin.tokens import hash_of
from taskctl.escalation.respond import latest_repeat
from taskctl.expiry import OPEN_STATUSES
from taskctl.formats.values import HUMAN
from taskctl.store.board import Board
from taskctl.store.tables.escalations import alert_links
from taskctl.store.transaction import Tx

LINK_PATH = "/a/"
LIFETIME = timedelta(weeks=1)
# 131 bits, in characters that no chat program takes for markup or for the end of a sentence.
_ALPHABET, _LENGTH = string.ascii_letters + string.digits, 22
_IS_LIVE = alert_links.c.created_at > sa.bindparam("cutoff")
_LINKED = sa.select(alert_links.c.escalation_id).where(alert_links.c.token_hash == sa.bindparam("hash"), _IS_LIVE)
DEAD_LINKS = alert_links.delete().where(~_IS_LIVE)


def new_links(tx: Tx, public_url: str, escalation_ids: list[int]) -> dict[int, str]:
    """Made anew for each sending, and kept out of the outbox, where agents could read them."""
    tokens = {number: "".join(secrets.choice(_ALPHABET) for _ in range(_LENGTH)) for number in escalation_ids}
    rows = [{"escalation_id": key, "token_hash": hash_of(token), "created_at": tx.now} for key, token in tokens.items()]
    tx.insert_many(alert_links, rows)
    return {number: f"{public_url}{LINK_PATH}{token}" for number, token in tokens.items()}


def linked_escalation(board: Board, token: str) -> int | None:
    """Its id, while it still waits for a person."""
    with board.read() as tx:
        if first := tx.value(_LINKED, hash=hash_of(token), cutoff=tx.now - LIFETIME):
            escalation = latest_repeat(tx, first)
            if escalation["status"] in OPEN_STATUSES and escalation["to_agent"] == HUMAN:
                return int(escalation["id"])
    return None

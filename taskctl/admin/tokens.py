"""Bearer tokens. Only their hashes are stored."""

import hashlib
import secrets

import sqlalchemy as sa

from taskctl.errors import Forbidden, Invalid
from taskctl.formats.values import SYSTEM
from taskctl.store.board import Board
from taskctl.store.constructs import among
from taskctl.store.tables.tokens import tokens
from taskctl.store.transaction import Row, Tx

TOKEN_TOOL = "token_manage"
TOKENS = sa.select(*(column for column in tokens.c if column.name != "token_hash")).order_by(tokens.c.id)
_HOLDERS = sa.select(tokens.c.token_hash, tokens.c.agent_id).where(
    among(tokens.c.token_hash, "hashes"), tokens.c.revoked_at.is_(None)
)


class Unauthenticated(Forbidden):
    http_status = 401


def create_token(tx: Tx, agent_id: str, name: str | None) -> Row:
    if agent_id.lower() == SYSTEM:
        raise Invalid(f"The id {SYSTEM} is reserved", fields={"agent_id": "reserved"})
    token = "tctl_" + secrets.token_urlsafe(32)
    row = tx.insert(tokens, {"agent_id": agent_id, "name": name, "token_hash": hash_of(token), "created_at": tx.now})
    tx.emit("token.created", {"id": row["id"], "agent_id": agent_id})
    return _public(row) | {"token": token}


def revoke_token(tx: Tx, token_id: int) -> Row:
    row = tx.get(tokens, token_id, "token")
    if row["revoked_at"] is None:
        row["revoked_at"] = tx.now
        tx.update(tokens, token_id, {"revoked_at": tx.now})
        tx.emit("token.revoked", {"id": token_id, "agent_id": row["agent_id"]})
    return _public(row)


def agent_for_token(board: Board, token: str) -> str:
    with board.read() as tx:
        return holder_of(tx, hash_of(token))


def holders_of(tx: Tx, hashes: list[str]) -> dict[str, str]:
    """Of those that are valid. It asks the board, so that a revocation holds at once on every server."""
    return {row["token_hash"]: row["agent_id"] for row in tx.rows(_HOLDERS, hashes=hashes)}


def holder_of(tx: Tx, token_hash: str) -> str:
    if agent_id := holders_of(tx, [token_hash]).get(token_hash):
        return agent_id
    raise unknown_token()


def unknown_token() -> Unauthenticated:
    return Unauthenticated("The token is unknown or revoked", "The operator makes one with: taskctl token create")


def hash_of(token: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _public(row: Row) -> Row:
    return {name: value for name, value in row.items() if name != "token_hash"}

"""Tokens for the HTTP API. The server refuses this tool, so a stolen token cannot make another."""

from taskctl.admin.tokens import TOKEN_TOOL, TOKENS, create_token, revoke_token
from taskctl.config.permissions import OPERATOR
from taskctl.formats.inputs import Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import AgentId, Id, Name
from taskctl.store.paging import Listing, equal_to, page
from taskctl.store.tables.tokens import tokens
from taskctl.store.transaction import Tx
from taskctl.tools.declaration import action


class NewToken(Input):
    agent_id: AgentId = required("Whom it identifies; `human` gives the operator's rights")
    name: Name | None = optional("Where it is used")


class Tokens(Listing):
    agent_id: AgentId | None = optional("Only this agent's")


class OneToken(Input):
    id: Id = required("The token's id, from `token list`")


@action(f"{TOKEN_TOOL}.create", OPERATOR, "token create AGENT_ID", "token create coder --name laptop")
def create(tx: Tx, args: NewToken) -> Json:
    """Make a token. It is shown this once."""
    return create_token(tx, args.agent_id, args.name)


@action(f"{TOKEN_TOOL}.list", OPERATOR, "token list", "token list --agent coder", writes=False)
def list_all(tx: Tx, args: Tokens) -> Json:
    """List tokens, without their values."""
    return page(tx, args, TOKENS.where(*equal_to(tokens, agent_id=args.agent_id)))


@action(f"{TOKEN_TOOL}.revoke", OPERATOR, "token revoke ID", "token revoke 3", aliases=("token delete",))
def revoke(tx: Tx, args: OneToken) -> Json:
    """Revoke a token, which also ends its open waits and streams."""
    return revoke_token(tx, args.id)

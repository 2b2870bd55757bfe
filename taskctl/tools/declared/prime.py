"""An agent's briefing."""

from taskctl.config.permissions import ANYONE
from taskctl.formats.jsonio import Json
from taskctl.store.transaction import Tx
from taskctl.tools.declaration import NoInput, action


@action("prime", ANYONE, "", listed=False)
def prime(tx: Tx, args: NoInput) -> Json:
    """Say how to work here, and what the caller has now."""
    from taskctl.onboarding.prime import briefing

    return {"agent_id": tx.caller, "text": briefing(tx)}

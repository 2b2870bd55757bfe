"""What must be true before any call is answered, whether or not a scheduler is running."""

from datetime import timedelta

from taskctl.store.transaction import Tx

# A busy agent's reads need not each become a write.
SIGN_OF_LIFE_GAP = timedelta(seconds=5)


def is_behind(tx: Tx) -> bool:
    return tx.may_write and (tx.has_lapsed_lease or _caller_is_unnoticed(tx))


def catch_up(tx: Tx, callers: list[str] | None = None) -> None:
    """For the transaction's own caller, or for those of a batch."""
    if tx.has_lapsed_lease:
        from taskctl.runs.leases import release_lapsed

        release_lapsed(tx)
    if callers or _caller_is_unnoticed(tx):
        from taskctl.agents.liveness import note_signs_of_life

        note_signs_of_life(tx, callers or [tx.caller], SIGN_OF_LIFE_GAP)


def _caller_is_unnoticed(tx: Tx) -> bool:
    return tx.caller_is_registered and (tx.caller_last_seen is None or tx.now - tx.caller_last_seen >= SIGN_OF_LIFE_GAP)

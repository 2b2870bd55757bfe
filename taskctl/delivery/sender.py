"""Sends every due batch at once, each in a thread of its own, so that one hung agent delays no other."""

import threading
from collections import Counter
from contextlib import closing, suppress
from functools import partial

from taskctl.delivery.receipts import record_receipt
from taskctl.delivery.routing import Batch, take_due
from taskctl.delivery.transports import send_batch
from taskctl.errors import Unavailable
from taskctl.formats.jsonio import Json
from taskctl.store.board import Board
from taskctl.store.looking import write_if_needed


class Sender:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._changed = threading.Condition()
        # Batches whose first receipt has not been stored yet.
        self._awaited: list[Batch] = []
        self._outcomes = Counter({"sent": 0, "failed": 0, "still_running": 0})

    def send_due(self) -> list[Batch]:
        """Returns at once, with the batches that it started."""
        in_flight = sum(batch.transport is None for batch in list(self._awaited))
        batches = write_if_needed(self._board, partial(take_due, forwards_in_flight=in_flight))
        with self._changed:
            self._awaited += batches
        for batch in batches:
            # A turn can last an hour, and does not need this process in order to end.
            threading.Thread(target=self._send, args=(batch,), daemon=True).start()
        return batches

    def wait(self, seconds: float | None = None) -> Json:
        """Until each batch has arrived, failed, or been waited for long enough."""
        with self._changed:
            self._changed.wait_for(lambda: not self._awaited, seconds)
            return dict(self._outcomes)

    def _send(self, batch: Batch) -> None:
        try:
            # If the board stays out of reach, the command's own process or a later cycle takes over.
            with suppress(Unavailable), closing(send_batch(self._board, batch)) as receipts:
                for receipt in receipts:
                    record_receipt(self._board, receipt)
                    self._done(
                        batch,
                        "failed" if receipt.error else "sent" if receipt.running_for is None else "still_running",
                    )
        finally:
            self._done(batch, "failed")

    def _done(self, batch: Batch, outcome: str) -> None:
        with self._changed:
            if any(awaited is batch for awaited in self._awaited):
                self._awaited = [awaited for awaited in self._awaited if awaited is not batch]
                self._outcomes[outcome] += len(batch.messages)
                self._changed.notify_all()


def deliver_all(board: Board) -> Json:
    """One round of wakes, and as many rounds as the forwarded webhooks need."""
    sender = Sender(board)
    while any(batch.transport is None for batch in sender.send_due()):
        sender.wait()
    return sender.wait()

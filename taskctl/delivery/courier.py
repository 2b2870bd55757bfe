"""Sends every due parcel at once, each in a thread of its own, so that one hung agent delays no other."""

import threading
from collections import Counter
from contextlib import closing, suppress

from taskctl.delivery.receipts import settle
from taskctl.delivery.routing import Parcel, take_due
from taskctl.delivery.transports import carry
from taskctl.errors import Unavailable
from taskctl.formats.jsonio import Json
from taskctl.store.board import Board


class Courier:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._changed = threading.Condition()
        # Parcels whose first receipt has not been stored yet.
        self._awaited: list[Parcel] = []
        self._outcomes = Counter({"sent": 0, "failed": 0, "still_running": 0})

    def send_due(self) -> list[Parcel]:
        """Returns at once, with the parcels that it started."""
        with self._board.write() as tx:
            parcels = take_due(tx, forwards_in_flight=sum(parcel.transport is None for parcel in list(self._awaited)))
        with self._changed:
            self._awaited += parcels
        for parcel in parcels:
            # A turn can last an hour, and does not need this process in order to end.
            threading.Thread(target=self._send, args=(parcel,), daemon=True).start()
        return parcels

    def wait(self, seconds: float | None = None) -> Json:
        """Until each parcel has arrived, failed, or been waited for long enough."""
        with self._changed:
            self._changed.wait_for(lambda: not self._awaited, seconds)
            return dict(self._outcomes)

    def _send(self, parcel: Parcel) -> None:
        try:
            # If the board stays out of reach, the command's own process or a later cycle takes over.
            with suppress(Unavailable), closing(carry(self._board, parcel)) as receipts:
                for receipt in receipts:
                    settle(self._board, receipt)
                    self._done(
                        parcel,
                        "failed" if receipt.error else "sent" if receipt.running_for is None else "still_running",
                    )
        finally:
            self._done(parcel, "failed")

    def _done(self, parcel: Parcel, outcome: str) -> None:
        with self._changed:
            if any(awaited is parcel for awaited in self._awaited):
                self._awaited = [awaited for awaited in self._awaited if awaited is not parcel]
                self._outcomes[outcome] += len(parcel.messages)
                self._changed.notify_all()


def deliver_all(board: Board) -> Json:
    """One round of wakes, and as many rounds as the forwarded webhooks need."""
    courier = Courier(board)
    while any(parcel.transport is None for parcel in courier.send_due()):
        courier.wait()
    return courier.wait()

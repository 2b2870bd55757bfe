"""Messages for a person: when they may go, and how they are put together to fit a channel."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import sqlalchemy as sa

from taskctl.escalation import alerts
from taskctl.escalation.links import new_links
from taskctl.escalation.notify import quiet_until
from taskctl.formats.values import HUMAN
from taskctl.outbox import subject_of
from taskctl.store.columns import TIME, constant
from taskctl.store.rows import Escalation, Message
from taskctl.store.tables.messages import messages
from taskctl.store.transaction import Tx
from taskctl.tasks.queue import NOW

BATCH_WINDOW = timedelta(minutes=5)
# With less room than this for each, alerts go as separate texts.
_LEAST_ROOM = 140

_waiting = messages.alias("waiting")
_FIRST_WAITING = sa.select(sa.func.min(_waiting.c.id)).where(
    _waiting.c.status == constant("pending"), _waiting.c.recipient == HUMAN, ~_waiting.c.urgent
)
# Only earlier messages count, so that a stream of urgent ones cannot hold the rest back for ever.
_LAST_SENT = sa.select(sa.func.max(sa.func.coalesce(messages.c.finished_at, NOW), type_=TIME)).where(
    messages.c.status.in_([constant("sent"), constant("sending")]),
    messages.c.recipient == HUMAN,
    messages.c.id < _FIRST_WAITING.scalar_subquery(),
    # Neither one whose sender was lost, nor one that was sent under a clock that ran fast.
    (messages.c.finished_at <= NOW) | (messages.c.finished_at.is_(None) & (messages.c.due_at > NOW)),
)


def held_until(tx: Tx) -> datetime | None:
    """When messages that are not urgent may next go to a person. None if they may go now."""
    if morning := quiet_until(tx):
        return morning
    last_sent: datetime | None = tx.value(_LAST_SENT, now=tx.now)
    return last_sent + BATCH_WINDOW if last_sent and last_sent + BATCH_WINDOW > tx.now else None


def is_for_a_person(message: Message) -> bool:
    """Even while an agent is asked to relay it."""
    return HUMAN in (message["recipient"], subject_of(message).get("to_agent"))


@dataclass(frozen=True)
class Digest:
    """All that a person is due, with each escalation once."""

    kind: str
    escalations: list[Escalation]
    # Such as the daily report.
    others: list[str]
    # Each shown escalation's page, and the page that lists them all.
    links: dict[int, str] = field(default_factory=dict, repr=False)
    overview: str | None = None

    def text(self) -> str:
        listed = self.escalations and alerts.alert_text(HUMAN, self.kind, self.escalations, self.links, self.overview)
        others = ["\n".join(filter(None, [other, self.overview])) for other in self.others]
        return "\n\n".join(filter(None, [listed or "", *others]))

    def texts_within(self, limit: int) -> list[str]:
        """As few texts of at most `limit` bytes as will carry the start of each alert and its whole link."""
        if len((whole := self.text()).encode()) <= limit:
            return [whole]
        shown, rest = alerts.shown_and_rest(self.escalations)
        entries = [(alerts.brief_line(row), self.links.get(row["id"])) for row in shown]
        entries += [(f"And {len(rest)} more.", self.overview)] if rest else []
        entries += [(other, self.overview) for other in self.others]
        room = (limit + 1) // len(entries) - 1
        texts: list[str] = []
        for words, link in entries:
            entry = _cut(words, link, room if room >= _LEAST_ROOM else limit)
            if texts and len(f"{texts[-1]}\n{entry}".encode()) <= limit:
                texts[-1] += f"\n{entry}"
            else:
                texts.append(entry)
        return texts


def digest_of(tx: Tx, due: list[Message]) -> Digest:
    carriers = [message for message in due if message["kind"] in alerts.KINDS]
    ids = [escalation_id for message in carriers for escalation_id in subject_of(message)["escalation_ids"]]
    pending, links, overview = alerts.still_pending(tx, HUMAN, ids), {}, None
    if public_url := tx.board.config.file.server.public_url:
        links = new_links(tx, public_url, [row["id"] for row in alerts.shown_and_rest(pending)[0]])
        overview = f"{public_url}/dashboard/{'home' if pending else 'report'}"
    kind = "reminder" if all(message["kind"] == "reminder" for message in carriers) else "escalation"
    return Digest(kind, pending, [it["text"] for it in due if it["kind"] not in alerts.KINDS], links, overview)


def _cut(words: str, link: str | None, limit: int) -> str:
    ending = f"\n{link}" if link and len(link.encode()) < limit - 20 else ""
    room = limit - len(ending.encode())
    if len(words.encode()) > room:
        # Not "…", which makes an SMS switch to an encoding that holds less than half as much.
        words = words.encode()[: room - 3].decode(errors="ignore").rstrip() + "..."
    return words + ending

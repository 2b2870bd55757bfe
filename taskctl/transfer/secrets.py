"""What an export without `--with-secrets` leaves out, and what a restore puts in its place."""

import re
import secrets
from datetime import datetime

from taskctl.store.transaction import Row
from taskctl.transfer.report import Report
from taskctl.webhooks.schemes import new_secret

_SECRET_COLUMNS = {"webhook_sources": ("secret",), "tokens": ("token_hash",), "alert_links": ("token_hash",)}
_URL_COLUMNS = {"webhook_sources": ("forward_url",), "agents": ("channel",)}
# A host, and a path of short lower-case words. Anything more may be a credential, as in Slack's and Discord's URLs.
_PLAIN_URL = re.compile(r"https?://[\w.:\[\]-]+(/(v\d|[a-z]{0,12}([_-][a-z]{1,12}){0,2}))*")


def secret_columns(table: str, row: Row) -> list[str]:
    always = [name for name in _SECRET_COLUMNS.get(table, ()) if row[name] is not None]
    urls = [name for name in _URL_COLUMNS.get(table, ()) if "://" in (row[name] or "")]
    return always + [name for name in urls if not _PLAIN_URL.fullmatch(row[name])]


def stand_in(table: str, row: Row, withheld: list[str], now: datetime, report: Report) -> Row:
    """Values that nobody knows, so that a source which is enabled again still refuses strangers."""
    if table == "tokens":
        if row["revoked_at"] is None:
            reason = "Exported without its hash, so it is revoked. Make another with: taskctl token create AGENT"
            report.changed(reason, f"token {row['id']} of {row['agent_id']}")
        return row | {"token_hash": secrets.token_hex(), "revoked_at": row["revoked_at"] or now}
    if table == "alert_links":
        report.changed("Exported without its hash, so it opens nothing", f"link to escalation {row['escalation_id']}")
        return row | {"token_hash": secrets.token_hex()}
    if table == "webhook_sources":
        reason = f"Exported without its {' and '.join(withheld)}, so it is disabled. See: taskctl webhook-source update"
        report.changed(reason, f"webhook source {row['slug']}")
        return row | {"enabled": False} | ({"secret": new_secret()} if "secret" in withheld else {})
    report.changed("Exported without its channel, which was a URL", f"agent {row['agent_id']}")
    return row

"""The last words with which Claude Code and Codex give up because of their provider, and not of their task."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

# Each must match from the first word, so a sentence that only quotes one does not.
_KINDS = {
    "billing": r"Credit balance is too low|Quota exceeded\. Check your plan|unexpected status 402\b|API Error: 402\b"
    r"|To use Codex with your ChatGPT plan",
    "login": r"(Invalid API key|Not logged in|Login expired|OAuth token (has )?(revoked|expired))( ·|\.|$)"
    r"|Failed to authenticate\. |API Error: 40[13]\b|unexpected status 40[13]\b|Missing environment variable: `"
    r"|Your access token could not be refreshed",
    "limit": r"You['’]ve hit your [\w -]{0,30}limit\b|You['’]re out of (extra )?usage|Claude AI usage limit reached"
    r"|API Error: (Request rejected \(429\)|429\b|Rate limit|Server is temporarily limiting)"
    r"|exceeded retry limit, last status: 429\b",
    "outage": r"API Error: (5\d\d\b|Repeated 529|Connection |Unable to connect|Request timed out)"
    r"|Selected model is at capacity|(exceeded retry limit, last status:|unexpected status) 5\d\d\b"
    r"|stream disconnected before completion|We['’]re currently experiencing high demand|Reconnecting\.\.\. ",
}
_RESET = re.compile(
    r"(?:resets|try again at) (?:(?P<month>[a-z]{3}) (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?:(?P<year>\d{4}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap])m(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# The programs leave out the seconds. A time that has only just passed is not tomorrow's.
_JUST_PASSED = timedelta(minutes=10)
_CODEX_SIGN_OFF = re.compile(r"\ntokens used\n[\d,]+\Z")


@dataclass(frozen=True)
class Trouble:
    # limit, login, billing or outage.
    kind: str
    words: str
    # For a limit, as a `time.time()`.
    resets_at: float | None = None


def trouble_in(words: str) -> Trouble | None:
    """`words` is the error with which a program ended."""
    kind = next((kind for kind, pattern in _KINDS.items() if re.match(pattern, words)), None)
    if kind is None:
        return None
    return Trouble(kind, words, reset_time(words, datetime.now(UTC)) if kind == "limit" else None)


def trouble_at_end(stdout: str, stderr: str) -> Trouble | None:
    """In plain text. Claude Code's error is the last line of its stdout, and Codex's the last of its stderr."""
    last_error = _CODEX_SIGN_OFF.sub("", stderr).rpartition("\n")[2].removeprefix("ERROR: ")
    return trouble_in(stdout.rpartition("\n")[2]) or trouble_in(last_error)


def reset_time(words: str, now: datetime) -> float | None:
    """A time that names no zone is this host's."""
    if found := _RESET.search(words):
        with suppress(ValueError, ZoneInfoNotFoundError, OSError):
            return _next_occurrence(found, now, ZoneInfo(found["zone"]) if found["zone"] else None)
    return None


def _next_occurrence(found: re.Match[str], now: datetime, zone: tzinfo | None) -> float:
    hour = int(found["hour"]) % 12 + 12 * (found["half"].lower() == "p")
    today = now.astimezone(zone).replace(tzinfo=zone, hour=hour, minute=int(found["minute"] or 0), second=0)
    first, second = today, today + timedelta(days=1)
    if found["month"]:
        year = int(found["year"] or today.year)
        first = today.replace(year, _MONTHS.index(found["month"].lower()) + 1, int(found["day"]))
        second = first if found["year"] or first.month >= today.month else first.replace(year + 1)
    return int((first if first.timestamp() > (now - _JUST_PASSED).timestamp() else second).timestamp())

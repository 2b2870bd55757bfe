"""Taking secrets out of text before it is stored. Standard library only: `delivery/turn.py` loads it too."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable
from urllib.parse import quote

REDACTED = "[redacted]"
_TOKEN = r"tctl_[\w-]{43}"
_TOKEN_START = re.compile(r"t(c(t(l(_[\w-]{0,42})?)?)?)?\Z")
_URL = re.compile(r"(https?://)(?:[^\s/]*@)?([^\s/?#'\"]+)[^\s'\"]*|\w+://[^\s'\"]+")


class Redactor:
    """Replaces taskctl's tokens and the given secrets, also where JSON or a URL has escaped them."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted({spelling for secret in secrets for spelling in _spellings(secret)})
        longest_first = sorted(self._secrets, key=len, reverse=True)
        self._longest = len(longest_first[0]) if longest_first else 0
        self._pattern = re.compile("|".join([*map(re.escape, longest_first), _TOKEN]))

    def redact(self, text: str) -> str:
        return self._pattern.sub(REDACTED, text)

    def redact_part(self, text: str) -> tuple[str, str]:
        """For a stream: what is safe to pass on, and the rest, which must be given again with what follows it."""
        if text.endswith("\n"):
            return self.redact(text), ""
        token = _TOKEN_START.search(text, max(0, len(text) - 50))
        cut = token.start() if token else len(text)
        cut = next((at for at in range(max(0, len(text) - self._longest), cut) if self._begins_one(text[at:])), cut)
        cut = next((found.start() for found in self._pattern.finditer(text) if found.start() < cut < found.end()), cut)
        return self.redact(text[:cut]), text[cut:]

    def _begins_one(self, text: str) -> bool:
        following = bisect_right(self._secrets, text)
        return following < len(self._secrets) and self._secrets[following].startswith(text)


def without_url_paths(text: str) -> str:
    """A notification service's URL is its credential, so only a web address's host is kept."""
    return _URL.sub(lambda url: f"{url[1]}{url[2]}/{REDACTED}" if url[1] else REDACTED, text)


def _spellings(secret: str) -> set[str]:
    in_json = {json.dumps(secret, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    # A tool's JSON result is escaped once more in its agent's output.
    in_json |= {json.dumps(text, ensure_ascii=False)[1:-1] for text in in_json}
    return {secret, quote(secret, safe="", errors="replace"), *in_json}

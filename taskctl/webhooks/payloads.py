"""A request's body and headers, as rules and templates see them."""

import re
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import lru_cache
from itertools import islice
from typing import Annotated, Any

from pydantic import AfterValidator

from taskctl.errors import Invalid
from taskctl.formats import limits
from taskctl.formats.jsonio import Json, dumps, loads, plain
from taskctl.formats.paths import MISSING, Overlaid, as_text
from taskctl.formats.redaction import REDACTED
from taskctl.formats.text import one_line
from taskctl.formats.values import Name
from taskctl.store.transaction import Row
from taskctl.webhooks.schemes import SCHEMES, Headers, form_fields, is_form

_MOST_PATHS = 100_000
# Captures the escapes that must stay: a backslash, and a whole pair.
_HALF_A_PAIR = re.compile(rb"\\(?:(\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|u[dD][89a-fA-F][0-9a-fA-F]{2})")
# A proxy's note of the original URL counts, because senders put tokens in query strings.
_CREDENTIAL = re.compile(
    r"auth(?!or\b)|cookie|signature|\bsig\b|(?<!idempotency-)token|secret|passw|credential|hmac|jwt|session|assertion|oidc"
    r"|(?<!idempotency-)(?<!event-)key\b|referer|\bur[il]\b"
)
is_credential = lru_cache(maxsize=1024)(lambda name: bool(_CREDENTIAL.search(name.replace("_", "-"))))
# HTTP authentication, a JSON Web Token, or one of our own tokens.
_CREDENTIAL_VALUE = re.compile(r"^(?i:bearer|basic) [\w.~+/=-]{8,}$|\beyJ[\w-]{8,2000}\.[\w-]{8}|\btctl_[\w-]{43}")
# Narrower than for headers: a body's `url`, `key` or `author` is its content. A response_url lets anyone post.
_CREDENTIAL_KEY = re.compile(
    r"(token|secret|password|passwd|credentials?|authorization|(api|access|private).?key|(response|webhook).?url)$",
    re.IGNORECASE,
)
GivenHeaders = Annotated[
    dict[Name, str], AfterValidator(lambda headers: {name.lower(): value.strip() for name, value in headers.items()})
]


def parse_body(body: bytes) -> Any:
    """JSON, or a form. The bytes decide which, since senders mislabel both."""
    text = body.removeprefix(b"\xef\xbb\xbf")
    if text.startswith(b"--") and b"form-data" in text[:500]:
        raise Invalid("The body is a multipart form. Have the sender post JSON, or a URL-encoded form")
    if not is_form(text):
        return _json(text, "The body")
    fields = form_fields(text.rstrip(b"\r\n"))
    if (inner := dict(fields).get("payload")) is not None and (len(fields) == 1 or inner.startswith(("{", "["))):
        return _json(inner.encode(), "The form's payload")
    values: dict[str, list[str]] = {}
    for name, value in fields:
        values.setdefault(name, []).append(value)
    return {_dotted(name): some if some[1:] or name.endswith("[]") else some[0] for name, some in values.items()}


def _dotted(field: str) -> str:
    """`data[email]` is reached as `data.email`."""
    return re.sub(r"\[([^][]+)\]", r".\1", field.removesuffix("[]"))


def _json(text: bytes, what: str) -> Any:
    """JSON allows half of a surrogate pair, which JavaScript senders leave when they cut text inside an emoji."""
    return loads(_HALF_A_PAIR.sub(lambda found: found[0] if found[1] else rb"\ufffd", text), what)


def headers_to_keep(source: Row, headers: Headers) -> dict[str, str]:
    """Never a credential, even one that `headers_to_extract` names."""
    scheme, secret = SCHEMES[source["scheme"]], source["secret"]
    wanted: Collection[str] = headers
    if source["headers_to_extract"]:
        own = (name for place in (*scheme.event, *scheme.delivery) for name in place.split("+"))
        wanted = {"content-type", *own, *map(str.lower, source["headers_to_extract"])}
    return {
        limits.storable(name): limits.storable(value)
        for name, value in headers.items()
        if name in wanted
        and not (is_credential(name) or _CREDENTIAL_VALUE.search(value) or (secret and _holds(value, secret)))
    }


def _holds(value: str, secret: str) -> bool:
    # A very short secret would turn up in harmless values by chance.
    return secret in value if len(secret) >= 8 else secret == value


def without_credentials(value: Any, key: str = "") -> Any:
    """A parsed body, for a caller who may read events but does not administer their source."""
    if isinstance(value, dict):
        return {name: without_credentials(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [without_credentials(inner, key) for inner in value]
    is_secret = (
        value and isinstance(value, str) and (_CREDENTIAL_KEY.search(key[-50:]) or _CREDENTIAL_VALUE.search(value))
    )
    return REDACTED if is_secret else value


def body_without_credentials(body: bytes) -> str:
    """As it came, if it holds none. One that cannot be parsed cannot be searched either."""
    try:
        cleaned = without_credentials(payload := parse_body(body))
        # A form can hold more than its `payload`.
        is_clean = cleaned == payload and not body.startswith(b"payload=") and b"&payload=" not in body
        return body.decode(errors="replace") if is_clean else dumps(cleaned).decode()
    except (Invalid, RecursionError, TypeError):
        return f"{REDACTED}: only webhook_admin may read a body that cannot be parsed"


class _AnyCase(dict[str, str]):
    def get(self, key: str, default: Any = None) -> Any:
        return super().get(key.lower(), default)


def variables_of(source: Row, headers: Headers, payload: Any, now: datetime) -> Json:
    """`headers`, `source.name`, `source.slug` and `now` are ours, so a body cannot forge them."""
    fields = payload if isinstance(payload, dict) else {}
    if isinstance(payload, list):
        fields = {str(index): item for index, item in enumerate(payload[:1000])} | {"length": len(payload)}
    theirs = fields.get("source", MISSING)
    both = Overlaid(theirs if isinstance(theirs, dict) else {}, name=source["name"], slug=source["slug"])
    both.beneath = theirs
    return {
        "payload": payload,
        **fields,
        "headers": _AnyCase((name.lower(), value) for name, value in headers.items()),
        "source": both,
        "now": plain(now),
    }


def paths_of(variables: Json, payload: Any) -> list[Row]:
    """Every path that leads to a value. `payload.` is listed only for values that have no shorter path."""
    listed = dict(variables)
    if isinstance(payload, dict) and "payload" not in payload:
        listed["payload"] = {name: payload[name] for name in ("headers", "source", "now") if name in payload}
    elif isinstance(payload, list):
        del listed["payload"]
    leaves = (leaf for name, value in listed.items() for leaf in _leaves(name, value, 1))
    return [
        {"path": path, "value": one_line(as_text(value)) if isinstance(value, str) else value}
        for path, value in islice(leaves, _MOST_PATHS)
    ]


def _leaves(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    # No rule can hold such a path, and a huge key would be repeated in the path of every value under it.
    if len(path) > limits.NAME_CHARACTERS:
        return
    if not isinstance(value, dict | list):
        yield path, value
    elif depth <= limits.JSON_DEPTH:
        if isinstance(value, list):
            yield f"{path}.length", len(value)
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{path}.{key}", inner, depth + 1)

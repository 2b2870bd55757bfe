"""Refusing a change to something that is no longer as its caller saw it."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import Field

from taskctl.errors import Conflict
from taskctl.formats.inputs import Input, seldom
from taskctl.formats.jsonio import Json, dumps
from taskctl.formats.values import Name

# The version of what does not exist yet.
NEW = "new"


def version_of(row: Mapping[str, Any] | None, names: Iterable[str] = ()) -> str:
    """A digest of the named fields. By default those are all but the times, which move by themselves."""
    from hashlib import blake2b

    if row is None:
        return NEW
    covered = sorted(names or (name for name in row if not name.endswith("_at")))
    # With a letter in front, neither YAML nor a shell script reads it as a number.
    return "v" + blake2b(dumps([row[name] for name in covered]), digest_size=6).hexdigest()


def versioned(row: Mapping[str, Any], names: Iterable[str] = ()) -> Json:
    return {**row, "version": version_of(row, names)}


def require_version(seen: str | None, current: str, what: str) -> None:
    if seen is not None and seen != current:
        fault = "already exists" if seen == NEW else "has changed since you saw it"
        raise Conflict(f"{what} {fault}", "Nothing was changed. Look at it again first.", {"if_version": fault})


class Guarded(Input):
    if_version: Annotated[Name | None, Field(exclude=True)] = seldom("Only if it still has this version")

    def unchanged(self, row: Json, what: str, names: Iterable[str] = ()) -> Json:
        require_version(self.if_version, version_of(row, names), what)
        return row

"""Every failure that a caller can see, with its exit code and HTTP status."""

import errno
from collections.abc import Iterable
from typing import Any, ClassVar

EXIT_PROBLEM_FOUND = 7


class TaskctlError(Exception):
    """The root error. Raised as itself, it reports a bug of ours."""

    code: ClassVar[str] = "internal"
    exit_code: ClassVar[int] = 1
    http_status: ClassVar[int] = 500

    def __init__(self, message: str, hint: str | None = None, fields: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.fields = fields or {}

    def to_json(self) -> dict[str, Any]:
        error: dict[str, Any] = {"code": self.code, "message": self.message, "hint": self.hint}
        if self.fields:
            error["fields"] = self.fields
        return {"error": error}


class Invalid(TaskctlError):
    code, exit_code, http_status = "invalid", 2, 400


class NotFound(TaskctlError):
    code, exit_code, http_status = "not_found", 3, 404


class Forbidden(TaskctlError):
    code, exit_code, http_status = "forbidden", 4, 403


class Conflict(TaskctlError):
    code, exit_code, http_status = "conflict", 5, 409


class Empty(TaskctlError):
    code, exit_code, http_status = "empty", 6, 404


class Unavailable(TaskctlError):
    code, exit_code, http_status = "unavailable", 75, 503


def error_from_json(error: dict[str, Any]) -> TaskctlError:
    """The error that another process described under `error`."""
    kinds = {kind.code: kind for kind in (Invalid, NotFound, Forbidden, Conflict, Empty, Unavailable)}
    return kinds.get(error["code"], TaskctlError)(error["message"], error.get("hint"), error.get("fields"))


def as_taskctl_error(error: Exception) -> TaskctlError:
    if isinstance(error, TaskctlError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        # Not `unavailable`: the call may have been committed before its answer could be printed.
        return TaskctlError(f"Cannot write: {error.strerror}", "Make room, and look before you repeat the call.")
    return TaskctlError(f"{type(error).__name__}: {error}", "This is a bug in taskctl. TASKCTL_DEBUG=1 shows where.")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or all of them when none is near."""
    import difflib

    names = list(known)
    nearest = difflib.get_close_matches(word[:100].lower(), names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Use one of: {', '.join(names)}."

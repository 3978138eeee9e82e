"""What the client raises. The class goes by the code, whether the gateway or a result gave that."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .results import CommandResult


class LullwakeError(Exception):
    """Any failure of a call.

    Attributes:
        code: The cause, for programs.
        status: The HTTP status, if the gateway refused the call.
        id: The work's id. The same call with this id goes on with it, and runs nothing twice.
        result: The work's result, with the output so far, if it has ended.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str = "",
        status: int | None = None,
        id: str | None = None,
        result: CommandResult | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.status = status
        self.id = id
        self.result = result


class ConfigError(LullwakeError):
    """The client does not know how to reach Lullwake."""


class UnavailableError(LullwakeError):
    """Lullwake did not answer in time, or the sandbox did not start. The work may be stored."""


class AuthError(LullwakeError):
    """The token is no good, or does not reach this."""


class DeniedError(LullwakeError):
    """The profile or the file system forbids it."""


class InvalidError(LullwakeError):
    """The request is malformed. The message says what to fix."""


class NotFoundError(LullwakeError):
    """There is no such session, file, snapshot or work."""


class ConflictError(LullwakeError):
    """The request contradicts what is there, or its id names other work."""


class SessionClosedError(LullwakeError):
    """The session is closed. Opening it starts it afresh."""


class LimitError(LullwakeError):
    """Something is too large, or a quota or the disk is full."""


class WorkTimeoutError(LullwakeError):
    """The work was stopped at its timeout."""


class WorkCancelledError(LullwakeError):
    """The work was stopped by a cancel, a suspend, a rollback or a close."""


class WorkLostError(LullwakeError):
    """The sandbox died. The work may have done all, part or none of its job."""


class CommandError(LullwakeError):
    """A command or code ran and failed, and the call had check=True."""


class UnsafeArchiveError(LullwakeError):
    """A folder from the sandbox holds something that could reach outside its copy."""


_CODES: dict[type[LullwakeError], str] = {
    UnavailableError: "unavailable start_failed snapshot_store",
    AuthError: "unauthorized forbidden insufficient_scope too_many_failures",
    DeniedError: "denied permission_denied",
    InvalidError: "bad_request invalid_event invalid_path invalid_archive unknown_profile "
    "unknown_tenant unsupported",
    NotFoundError: "not_found no_session no_route",
    ConflictError: "conflict id_reused already_exists is_directory not_directory not_empty "
    "not_regular changed no_match many_matches already_finished input_closed wrong_offset paused",
    SessionClosedError: "session_closed",
    LimitError: "too_large quota disk_full input_full busy no_room",
    WorkTimeoutError: "timeout",
    WorkCancelledError: "cancelled",
    WorkLostError: "lost",
}
_CLASSES = {code: error for error, codes in _CODES.items() for code in codes.split()}


def class_for(*codes: str) -> type[LullwakeError]:
    """Return the class of the first code that has one."""
    return next((_CLASSES[code] for code in codes if code in _CLASSES), LullwakeError)

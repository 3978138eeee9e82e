"""What calls return, besides the types of the OpenAPI file."""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

from .types import CodeError, ResultData

ItemT = TypeVar("ItemT")


@dataclass(frozen=True, slots=True)
class Event:
    """One of a session's CloudEvents."""

    type: str
    id: str
    data: Any
    attributes: Mapping[str, Any]
    """The whole event, with extensions such as causationid."""
    cursor: str
    """For one from `Session.events`: give this as `after` to go on behind it."""


@dataclass(frozen=True, slots=True)
class Output:
    """A run of a command's output."""

    stream: Literal["stdout", "stderr"]
    text: str
    """A character that is split between two runs comes with the second."""
    data: bytes


class Listing(list[ItemT]):
    """Files or processes. If `truncated` is set, some are missing."""

    def __init__(self, items: Iterable[ItemT], *, truncated: bool) -> None:
        super().__init__(items)
        self.truncated = truncated


@dataclass(frozen=True, slots=True)
class NewSnapshot:
    """A snapshot that has just been taken."""

    id: str
    size: int
    added: int
    """The bytes that no earlier snapshot had stored."""
    files: int


@dataclass(frozen=True, repr=False)
class CommandResult:
    """How a command, or any other work, ended."""

    id: str
    data: ResultData
    """The result as the server gave it, with only the last 16 KiB of output."""
    stdout_bytes: bytes
    stderr_bytes: bytes
    truncated: bool
    """Output is missing: it passed the profile's maxOutput, or is no longer stored."""

    @property
    def ok(self) -> bool:
        """Whether it succeeded. For a command, that is an exit code of 0."""
        return self.data.outcome == "ok"

    @property
    def outcome(self) -> str:
        """One of ok, failed, timeout, cancelled, lost and rejected."""
        return self.data.outcome

    @property
    def reason(self) -> str | None:
        """A stable code, such as oom_killed."""
        return self.data.reason

    @property
    def message(self) -> str | None:
        """The reason, for people."""
        return self.data.message

    @property
    def exit_code(self) -> int | None:
        """After a signal, 128 plus its number."""
        return self.data.exit_code

    @property
    def signal(self) -> str | None:
        """The signal that ended it, such as SIGKILL."""
        return self.data.signal

    @property
    def duration_ms(self) -> int:
        """How long it ran."""
        return self.data.duration_ms or 0

    @property
    def reply(self) -> Any:
        """An HTTP harness's answer to a prompt."""
        return self.data.reply

    @cached_property
    def stdout(self) -> str:
        """All of standard output, with U+FFFD for what is not UTF-8."""
        return self.stdout_bytes.decode(errors="replace")

    @cached_property
    def stderr(self) -> str:
        """All of standard error, likewise."""
        return self.stderr_bytes.decode(errors="replace")

    def __repr__(self) -> str:
        names = ("outcome", "reason", "message", "exit_code", "stdout", "stderr", "truncated")
        values = ((name, getattr(self, name, None)) for name in (*names, "reply", "text", "error"))
        shown = (f"{name}={_short(value)}" for name, value in values if value)
        return f"{type(self).__name__}({', '.join(shown)})"


class CodeResult(CommandResult):
    """How code in an interpreter ended. It is also `truncated` if results are missing."""

    @property
    def results(self) -> list[dict[str, Any]]:
        """What it displayed and evaluated to, each as a map from MIME type to data."""
        return self.data.results or []

    @property
    def error(self) -> CodeError | None:
        """The exception that ended it."""
        return self.data.error

    @property
    def new_context(self) -> bool:
        """Whether it ran in a new interpreter, with no earlier variables."""
        return bool(self.data.new_context)

    @property
    def text(self) -> str | None:
        """The value of the last expression as plain text, if it had one."""
        index = self.data.main_result
        return None if index is None or not self.results else self.results[index].get("text/plain")

    @property
    def images(self) -> list[bytes]:
        """Each plot, as a PNG file."""
        return [base64.b64decode(each["image/png"]) for each in self.results if "image/png" in each]


def _short(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 200 else text[:200] + "..."

"""Requests and server-sent events, as data."""

import base64
import json
import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any, TypeAlias
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from .errors import InvalidError

Duration: TypeAlias = float | str | timedelta
"""A number of seconds, a timedelta, or text such as "90s" or "14d"."""
StrPath: TypeAlias = str | os.PathLike[str]

PREFIX = "dev.lullwake."
SOURCE = "lullwake-gateway"
"""The source that the gateway gives to what it is sent as plain JSON."""
MAX_INPUT = 256 << 10
"""The most input that goes in one event."""


@dataclass(frozen=True)
class Request:
    """A request that may be made any number of times."""

    method: str
    path: str
    """With its query."""
    body: bytes | Callable[[], Iterator[bytes]] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    id: str | None = None
    """The work that it names."""


def sending(path: str, data: Any, id: str) -> Request:
    """Make the request that sends data as one of Lullwake's events."""
    headers = {"Content-Type": "application/json", "Idempotency-Key": id}
    return Request("POST", path, encode(data), headers, id)


def posting(path: str, /, **values: Any) -> Request:
    """Make a request that is not work."""
    return Request("POST", path, encode(fields(**values)), {"Content-Type": "application/json"})


def digest_in(answers: Request) -> str | None:
    """Return what tells an event from others with its id, if the request is a receipt's."""
    attempt = parse_qs(urlsplit(answers.path).query).get("attempt")
    return attempt[0].partition("-")[2] if attempt else None


def work_id(given: str | None) -> str:
    """Check the caller's id, or make one."""
    if given is None:
        return str(uuid.uuid4())
    if not re.fullmatch(r"[!-~]+", given):
        message = f"an id must be visible ASCII with no spaces, not {given!r:.80}"
        raise InvalidError(message, code="bad_request")
    return given


def segment(name: str) -> str:
    """Keep a name to one element of a URL's path, even if it is `..`."""
    if not name:
        raise InvalidError("a name or an id cannot be empty", code="bad_request")
    return quote(name, safe="").replace(".", "%2E")


def query(**values: Any) -> str:
    """Return a URL's query, without the values that are None."""
    given = {
        name: json.dumps(value) if isinstance(value, bool) else value
        for name, value in values.items()
        if value is not None
    }
    return "?" + urlencode(given, doseq=True) if given else ""


def time_text(time: date | str | None) -> str | None:
    """Return a time or a date as a query has it."""
    if isinstance(time, datetime):
        time = time.astimezone()
    return time.isoformat() if isinstance(time, date) else time


def duration_text(duration: Duration | None) -> str | None:
    """Return a duration as a query has it."""
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    return duration if isinstance(duration, str | None) else f"{duration:f}s"


def label_filter(labels: Mapping[str, str] | None) -> list[str]:
    """Return labels as a query has them."""
    return [f"{name}={value}" for name, value in (labels or {}).items()]


def fields(**values: Any) -> dict[str, Any]:
    """Return an event's data, with its names in camel case and without what is None."""
    return {_camel_case(name): value for name, value in values.items() if value is not None}


@cache
def _camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def as_bytes(content: str | bytes) -> bytes:
    """Return text as UTF-8."""
    if isinstance(content, str):
        return content.encode()
    # Unlike bytes(), this refuses a number.
    return content if isinstance(content, bytes) else memoryview(content).tobytes()


def encode(data: Any) -> bytes:
    """Return JSON, with bytes as base64."""
    return json.dumps(data, ensure_ascii=False, allow_nan=False, default=_plain).encode()


def _plain(value: object) -> object:
    match value:
        case timedelta():
            return value.total_seconds()
        case datetime():
            return value.astimezone().isoformat()
        case os.PathLike():
            return os.fspath(value)
        case bytes():
            return base64.b64encode(value).decode()
        case Mapping():
            return dict(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be sent as JSON")


class EventParser:
    """Splits the gateway's server-sent events. One that is cut short is never returned."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, received: bytes) -> Iterator[tuple[str, Any]]:
        """Yield the id and the decoded data of each whole message. It may lack either."""
        searched = max(0, len(self._pending) - 1)
        self._pending += received
        end = self._pending.rfind(b"\n\n", searched)
        if end < 0:
            return
        whole = self._pending[:end]
        del self._pending[: end + 2]
        for message in whole.split(b"\n\n"):
            cursor, data = "", None
            for line in message.split(b"\n"):
                if line.startswith(b"id: "):
                    cursor = line[4:].decode()
                elif line.startswith(b"data: "):
                    data = json.loads(line[6:])
            yield cursor, data

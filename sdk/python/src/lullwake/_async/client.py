"""The client."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import date, datetime
from typing import Literal, Self, Unpack

import httpx

from .._connection import find
from .._wire import Duration, Request, StrPath, duration_text, label_filter, query, time_text
from ..errors import SessionClosedError
from ..options import OpenOptions
from ..types import AuditEntry, Status, Usage
from . import runtime
from .session import AsyncSession
from .snapshots import AsyncSnapshots
from .transport import AsyncTransport

_USAGE_SILENCE = 70
"""The gateway takes up to a minute to add up a long period."""


class AsyncLullwake:
    """A client of one tenant. Any number of calls may use it at once.

    With no arguments it reads LULLWAKE_URL and LULLWAKE_TOKEN, or else finds a running
    `lullwake dev`. With neither it raises ConfigError.

    Args:
        dir: The folder of the dev to use. The default is LULLWAKE_DIR, or ~/.lullwake.
        retry_for: For how many seconds without progress a call tries again.
        http: Your own httpx client, for a proxy or a private CA. It is yours to close.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        dir: StrPath | None = None,
        retry_for: float = 60,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        self._transport = AsyncTransport(find(url, token, dir), retry_for, http)
        self.snapshots = AsyncSnapshots(self._transport)

    @property
    def url(self) -> str:
        """The gateway's address."""
        return self._transport.connection.url

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the client's connections. Sessions stay as they are."""
        with runtime.shielded():
            await self._transport.close()

    def session(self, name: str | None = None, *, profile: str | None = None) -> AsyncSession:
        """Return the session of this name, or of a random one. Its first work opens it."""
        return AsyncSession(self._transport, name, profile)

    @asynccontextmanager
    async def temporary(self, **options: Unpack[OpenOptions]) -> AsyncGenerator[AsyncSession]:
        """Open a new session for a with block, whose end deletes it."""
        session = self.session()
        try:
            yield await session.open(**options)
        except BaseException:
            await session._channel.last_word("session.close", {"force": True})
            raise
        with suppress(SessionClosedError):
            await session.close(force=True)

    async def audit(
        self,
        *,
        session: str | None = None,
        action: str | None = None,
        actor: str | None = None,
        via: str | None = None,
        outcome: str | None = None,
        id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        oldest_first: bool = False,
        after: str | None = None,
    ) -> AsyncGenerator[AuditEntry]:
        """Yield who asked for what and how it ended, newest first, from the cursor `after` on."""
        async for page in self._transport.pages(
            "/v1/audit",
            after,
            session=session,
            action=action,
            actor=actor,
            via=via,
            outcome=outcome,
            id=id,
            since=time_text(since),
            until=time_text(until),
            order="oldest" if oldest_first else None,
        ):
            for entry in page["entries"]:
                yield AuditEntry.from_json(entry)

    async def sessions(
        self,
        *,
        states: Sequence[str] | None = None,
        labels: Mapping[str, str] | None = None,
        profile: str | None = None,
        prefix: str | None = None,
        search: str | None = None,
        opened_after: date | str | None = None,
        order: Literal["name", "oldest", "newest"] | None = None,
    ) -> AsyncGenerator[Status]:
        """Yield the sessions that are in one of these states and have all of these labels.

        Args:
            prefix: The start of their names.
            search: Part of the name, the profile or a label's name=value, in any case.
            order: By name, which is the default, or by when they were opened.
        """
        async for page in self._transport.pages(
            "/v1/sessions",
            state=states,
            label=label_filter(labels),
            profile=profile,
            prefix=prefix,
            search=search,
            openedAfter=time_text(opened_after),
            order=order,
        ):
            for status in page["sessions"]:
                yield Status.from_json(status)

    async def usage(
        self,
        *,
        from_: date | str | None = None,
        to: date | str | None = None,
        by: str | None = None,
        step: Duration | None = None,
        session: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Usage:
        """Add up what sessions have used in a period, closed ones too. A date is in UTC.

        Args:
            from_: By default the start of the month.
            to: Not part of the period. By default now.
            by: What gets a row: "session", which is the default, "tenant", "label" or "label:NAME".
            step: Splits each row into steps of this length.
        """
        asked = query(
            **{"from": time_text(from_)},
            to=time_text(to),
            by=by,
            step=duration_text(step),
            session=session,
            label=label_filter(labels),
        )
        request = Request("GET", "/v1/usage" + asked)
        return Usage.from_json(await self._transport.call(request, silence=_USAGE_SILENCE))

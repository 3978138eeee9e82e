"""The client."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Self, Unpack

import httpx

from .._connection import find
from .._wire import StrPath, label_filter
from ..errors import SessionClosedError
from ..options import OpenOptions
from ..types import Status
from . import runtime
from .session import AsyncSession
from .snapshots import AsyncSnapshots
from .transport import AsyncTransport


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

    async def sessions(
        self, *, states: Sequence[str] | None = None, labels: Mapping[str, str] | None = None
    ) -> AsyncGenerator[Status]:
        """Yield the sessions that are in one of these states and have all of these labels."""
        async for page in self._transport.pages(
            "/v1/sessions", state=states, label=label_filter(labels)
        ):
            for status in page["sessions"]:
                yield Status.from_json(status)

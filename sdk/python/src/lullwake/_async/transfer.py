"""Moves a file's content to and from the gateway."""

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from pathlib import Path

import httpx

from .._retry import PassingError
from .._tuning import large_reads
from .._wire import Request, query, work_id
from ..errors import ConflictError, LimitError
from . import runtime
from .channel import AsyncChannel

_SILENCE = 330.0
"""After 5 minutes in which a transfer stands still, the gateway says so."""
_MAX_RESTARTS = 3
_GATHERED = 4 << 20
"""How much goes to the disk at once. For asyncio each time costs a trip to a thread."""


async def put(
    channel: AsyncChannel,
    body: bytes | Callable[[], Iterator[bytes]],
    *,
    id: str | None,
    size: int | None = None,
    **options: object,
) -> None:
    """Write content. With its size known, one that is too large is refused before it is sent."""
    id = work_id(id)
    headers = {"Content-Type": "application/octet-stream", "Idempotency-Key": id}
    if size is not None:
        headers["Content-Length"] = str(size)
    path = f"{channel.path}/files/{query(profile=channel.profile, **options)}"
    await channel.transport.call(Request("PUT", path, body, headers, id), silence=_SILENCE)


class AsyncDownload:
    """One file's content, or a folder's as a tar archive."""

    def __init__(
        self, channel: AsyncChannel, max_size: int | None = None, **options: object
    ) -> None:
        self._transport = channel.transport
        self._request = Request("GET", f"{channel.path}/files/{query(**options)}")
        self._max_size = max_size
        self.mode = 0o600

    async def chunks(self) -> AsyncGenerator[bytes]:
        """Yield each byte once. After a broken connection it goes on, if nothing has changed."""
        patience = self._transport.patience()
        received, version = 0, ""
        while True:
            rest = {"Range": f"bytes={received}-", "If-Match": version} if received else {}
            try:
                async with self._transport.attempt(self._request, rest, _SILENCE) as response:
                    if received and response.status_code != httpx.codes.PARTIAL_CONTENT:
                        raise _cannot_resume()
                    version = response.headers.get("ETag", "")
                    self.mode = int(response.headers.get("Lullwake-Mode", "600"), 8) & 0o777
                    with large_reads(response):
                        async for chunk in response.aiter_bytes():
                            received += len(chunk)
                            if self._max_size is not None and received > self._max_size:
                                message = f"the download is over max_size, {self._max_size} bytes"
                                raise LimitError(message, code="too_large")
                            patience.progress()
                            yield chunk
                return
            except PassingError as failure:
                await self._transport.pause(patience, failure)
                if received and not version:
                    raise _cannot_resume() from failure

    async def save(self, path: Path) -> None:
        """Write a file, starting again if the content cannot be resumed."""
        for _ in range(_MAX_RESTARTS):
            try:
                return await self._save(path)
            except ConflictError as error:
                if error.code != "changed":
                    raise
        return await self._save(path)

    async def _save(self, path: Path) -> None:
        with await runtime.blocking(lambda: path.open("wb")) as file:
            gathered: list[bytes] = []
            size = 0
            async with aclosing(self.chunks()) as chunks:
                async for chunk in chunks:
                    gathered.append(chunk)
                    if (size := size + len(chunk)) >= _GATHERED:
                        await runtime.blocking(lambda: file.writelines(gathered))
                        gathered.clear()
                        size = 0
            await runtime.blocking(lambda: file.writelines(gathered))


def _cannot_resume() -> ConflictError:
    return ConflictError(
        "the download was cut off, and the content may have changed", code="changed"
    )

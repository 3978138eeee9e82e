"""A tenant's snapshots."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress

from .._wire import Request, label_filter, segment
from ..errors import NotFoundError
from ..results import NewSnapshot
from ..types import Snapshot
from .transport import AsyncTransport


def reference(snapshot: str | Snapshot | NewSnapshot) -> str:
    """Return an id or a name."""
    return snapshot if isinstance(snapshot, str) else snapshot.id


class AsyncSnapshots:
    """A snapshot is named by its id, its name, or SESSION/NAME. No call here wakes a session."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def list(
        self, *, session: str | None = None, labels: Mapping[str, str] | None = None
    ) -> AsyncGenerator[Snapshot]:
        """Yield the snapshots of a session or of all, that have all of these labels."""
        async for page in self._transport.pages(
            "/v1/snapshots", session=session, label=label_filter(labels)
        ):
            for snapshot in page["snapshots"]:
                yield Snapshot.from_json(snapshot)

    async def get(self, snapshot: str | Snapshot | NewSnapshot) -> Snapshot:
        """Describe a snapshot."""
        return Snapshot.from_json(await self._transport.call(Request("GET", _path(snapshot))))

    async def delete(self, snapshot: str | Snapshot | NewSnapshot) -> None:
        """Delete a snapshot, which harms no other and no fork."""
        # A later try may find it gone, or its name taken by another.
        found = await self.get(snapshot)
        with suppress(NotFoundError):
            await self._transport.call(Request("DELETE", _path(found)))


def _path(snapshot: str | Snapshot | NewSnapshot) -> str:
    return "/v1/snapshots/" + segment(reference(snapshot))

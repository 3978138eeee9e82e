"""Sends a session work, and reads the answers."""

from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

from .._answers import Answers
from .._retry import Patience
from .._wire import Request, fields, query, segment, sending, work_id
from ..errors import LullwakeError
from ..results import Event, Output
from ..types import ResultData
from . import runtime
from .transport import AsyncTransport

OnText: TypeAlias = Callable[[str], object] | None

_LAST_WORD = 2.0
"""How long an interrupted call tries to cancel its work."""
_IN_FLIGHT = 0.25
"""How long an event may still be on its way, and so be missed by a cancel."""


@dataclass(frozen=True)
class Listeners:
    """The caller's callbacks."""

    stdout: OnText = None
    stderr: OnText = None
    event: Callable[[Event], object] | None = None

    async def tell(self, news: Output | Event) -> None:
        """Call the one that wants this."""
        if isinstance(news, Event):
            if self.event:
                await runtime.call(self.event, news)
        elif news.text and (listener := self.stdout if news.stream == "stdout" else self.stderr):
            await runtime.call(listener, news.text)


class AsyncReader:
    """Reads one piece of work's answers. After an interruption it goes on where it was."""

    def __init__(self, transport: AsyncTransport, request: Request, id: str) -> None:
        self._transport = transport
        self._request = request
        self.answers = Answers(id)
        self.stored = False
        self._unseen: deque[Output | Event] = deque()

    @property
    def ended(self) -> bool:
        """Whether the result has come."""
        return self.answers.data is not None

    async def read(self) -> AsyncGenerator[Output | Event]:
        """Yield what is left before the result."""
        while self._unseen:
            yield self._unseen.popleft()
        if self.ended:
            return
        events = self._transport.follow(
            self._request, self.answers.cursor, is_whole=lambda: self.ended, on_open=self._opened
        )
        async with aclosing(events):
            # On past the result to the stream's end, which frees the connection for reuse.
            async for event in events:
                self._unseen += self.answers.take(event)
                while self._unseen:
                    yield self._unseen.popleft()

    async def finish(self, listeners: Listeners) -> None:
        """Read to the end."""
        async with aclosing(self.read()) as rest:
            async for news in rest:
                await listeners.tell(news)

    def _opened(self) -> None:
        self.stored = True


class AsyncChannel:
    """The way to one session."""

    def __init__(self, transport: AsyncTransport, name: str, profile: str | None) -> None:
        self.transport = transport
        self.path = "/v1/sessions/" + segment(name)
        self.profile = profile

    async def do(self, verb: str, id: str | None = None, **values: Any) -> ResultData:
        """Send an event that must succeed."""
        return await self.do_data(verb, fields(**values), id)

    async def do_data(self, verb: str, data: Any, id: str | None = None) -> ResultData:
        """Do the same with data that has an id of its own."""
        reader = self.reader(verb, data, work_id(id))
        await reader.finish(Listeners())
        return reader.answers.verify(check=True)

    async def run(self, verb: str, data: Any, id: str | None, listeners: Listeners) -> Answers:
        """Send work that is to end with the call."""
        reader = self.reader(verb, data, id := work_id(id))
        async with self.cancelling(id, is_stored=lambda: reader.stored):
            await reader.finish(listeners)
        return reader.answers

    def reader(self, verb: str, data: Any, id: str) -> AsyncReader:
        """Return a reader that sends the event as it begins."""
        return AsyncReader(self.transport, self._request(verb, data, id), id)

    async def store(self, verb: str, data: Any, id: str) -> Request:
        """Send an event, and as soon as it is stored return the request for its answers."""
        return await self.post(self._request(verb, data, id, wait=0))

    async def post(self, request: Request) -> Request:
        """Do the same with a request that is answered with a receipt."""
        receipt = await self.transport.call(request)
        return Request("GET", receipt["url"], id=request.id)

    def earlier(self, id: str, source: str | None) -> Request:
        """Return the request for the answers to an event that anyone has sent."""
        return Request("GET", f"{self.path}/work/{segment(id)}{query(source=source)}", id=id)

    @asynccontextmanager
    async def cancelling(
        self, id: str, *, is_stored: Callable[[], bool] = bool
    ) -> AsyncGenerator[dict[str, str]]:
        """Cancel work if the caller is interrupted, or one of its callbacks fails.

        The caller may add the digest to the name that it gets.
        """
        name = {"id": id}
        try:
            yield name
        except BaseException as error:
            # If it is Lullwake that failed, the caller can go on with the id.
            if not (isinstance(error, LullwakeError) and error.id == id):
                with runtime.shielded():
                    if not is_stored():
                        await runtime.sleep(_IN_FLIGHT)
                    await self.last_word("cancel", name)
            raise

    async def abandon(self, id: str) -> None:
        """Cancel work that nobody waits for any more."""
        await self.last_word("cancel", {"id": id})

    async def last_word(self, verb: str, data: Any) -> None:
        """Try briefly to store an event, on the way out of a call that has been interrupted."""
        request = self._request(verb, data, work_id(None), wait=0)
        with runtime.shielded(), suppress(LullwakeError):
            await self.transport.call(request, silence=_LAST_WORD, patience=Patience(_LAST_WORD))

    def _request(self, verb: str, data: Any, id: str, wait: int | None = None) -> Request:
        return sending(f"{self.path}/{verb}{query(profile=self.profile, wait=wait)}", data, id)

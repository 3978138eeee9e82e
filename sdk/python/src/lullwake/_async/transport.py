"""Makes requests, and makes them again until they are answered."""

import re
import ssl
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx

from .._connection import Connection, read_dev
from .._retry import PassingError, Patience, refusal
from .._tuning import NoCookies, parse_url
from .._wire import EventParser, Request, query
from ..errors import ConfigError, UnavailableError
from ..results import Event
from . import runtime

_SILENCE = 30.0
"""A stream gets a comment every 10 seconds, so one that is silent for this long is dead."""
_SETTLED = 5.0
"""A stream that has lasted this long has made progress, even with no events."""
_DEAD_DEV = 2.0
"""A dev that was killed leaves its file behind, which should not cost a whole retry_for."""
_MAX_IDLE = 128
_WRONG_TLS = re.compile("CERTIFICATE|WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE")
"""OpenSSL's words for what no other try will mend. The last two mean that the server has no TLS."""


class AsyncTransport:
    """The way to one gateway."""

    def __init__(
        self, connection: Connection, retry_for: float, http: httpx.AsyncClient | None
    ) -> None:
        self.connection = connection
        self._retry_for = retry_for
        self._given = http
        self._reached = False
        self._idle: list[httpx.AsyncClient] = []
        self._owner: object = None
        url = httpx.URL(connection.url)
        # A proxy from the environment has another loopback, and would see the token.
        self._proxied = url.host not in ("127.0.0.1", "::1", "localhost")
        # Loading the system's roots is slow, and plain HTTP needs none.
        secure = url.scheme == "https" and http is None
        self._tls = (
            httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )

    async def close(self) -> None:
        """Close the connections that are not in use."""
        idle, self._idle = self._idle, []
        if self._owner == runtime.owner():
            for http in idle:
                await http.aclose()

    def patience(self) -> Patience:
        """Begin a call."""
        unproven = self.connection.dev_dir and not self._reached
        return Patience(min(self._retry_for, _DEAD_DEV) if unproven else self._retry_for)

    async def pause(self, patience: Patience, failure: PassingError) -> None:
        """Wait before the next try, or give up."""
        await runtime.sleep(patience.pause_after(failure))
        if folder := self.connection.dev_dir:
            # It may have started again on another port.
            with suppress(ConfigError):
                self.connection = read_dev(folder, self.connection.token)

    async def call(
        self, request: Request, *, silence: float = _SILENCE, patience: Patience | None = None
    ) -> Any:
        """Return the JSON of the answer, if it has any."""
        patience = patience or self.patience()
        while True:
            try:
                async with self.attempt(request, {}, silence) as response:
                    return response.json() if await response.aread() else None
            except PassingError as failure:
                await self.pause(patience, failure)

    async def pages(
        self, path: str, after: str | None = None, **filters: object
    ) -> AsyncGenerator[Any]:
        """Yield each page of a list."""
        while True:
            page = await self.call(Request("GET", path + query(after=after, **filters)))
            yield page
            if not (after := page.get("next")):
                return

    async def follow(
        self,
        request: Request,
        cursor: str,
        *,
        is_whole: Callable[[], bool],
        on_open: Callable[[], object] = bool,
    ) -> AsyncGenerator[Event]:
        """Yield a stream's events, each once, until it ends and is whole."""
        patience = self.patience()
        while True:
            headers = {"Accept": "text/event-stream"} | (
                {"Last-Event-ID": cursor} if cursor else {}
            )
            try:
                async with self.attempt(request, headers, _SILENCE) as response:
                    on_open()
                    patience.seconds = self._retry_for
                    opened, parser = time.monotonic(), EventParser()
                    async for received in response.aiter_bytes():
                        for position, event in parser.feed(received):
                            cursor = position or cursor
                            if event or time.monotonic() - opened > _SETTLED:
                                patience.progress()
                            if event:
                                yield Event(
                                    event["type"], event["id"], event.get("data"), event, cursor
                                )
                if is_whole():
                    return
                raise self._unanswered(request, "the stream ended early")
            except PassingError as failure:
                await self.pause(patience, failure)

    @asynccontextmanager
    async def attempt(
        self, request: Request, headers: Mapping[str, str], silence: float
    ) -> AsyncGenerator[httpx.Response]:
        """Make one try. Its response is a success, and what may pass raises PassingError."""
        body, connection = request.body, self.connection
        http, reusable = self._given or self._take(), False
        try:
            async with http.stream(
                request.method,
                parse_url(connection.url + request.path),
                content=runtime.reading(body()) if callable(body) else body,
                headers={
                    "Authorization": "Bearer " + connection.token,
                    "Accept-Encoding": "identity",
                    **request.headers,
                    **headers,
                },
                timeout=httpx.Timeout(silence, connect=min(silence, 10), pool=None),
            ) as response:
                self._reached = True
                if response.is_success:
                    yield response
                else:
                    await response.aread()
            reusable = True
            if not response.is_success:
                raise refusal(response, request.id)
        except (
            httpx.NetworkError,
            httpx.TimeoutException,
            httpx.RemoteProtocolError,
            httpx.ProxyError,
        ) as error:
            if isinstance(error, httpx.ConnectError) and _WRONG_TLS.search(str(error)):
                raise ConfigError(f"{connection.url}: {error}", code="no_connection") from error
            raise self._unanswered(request, str(error) or type(error).__name__) from error
        finally:
            if http is self._given:
                pass
            elif reusable and len(self._idle) < _MAX_IDLE:
                self._idle.append(http)
            else:
                with runtime.shielded():
                    await http.aclose()

    def _take(self) -> httpx.AsyncClient:
        """Return a client for one request at a time.

        A shared one looks at all of its connections for each request, which is slow with many.
        """
        if self._owner != (owner := runtime.owner()):
            self._idle, self._owner = [], owner
        try:
            return self._idle.pop()
        except IndexError:
            http = httpx.AsyncClient(
                verify=self._tls,
                trust_env=self._proxied,
                limits=httpx.Limits(keepalive_expiry=_SILENCE),
                cookies=NoCookies(),
            )
            http.headers = httpx.Headers({"User-Agent": "lullwake-python"})
            return http

    def _unanswered(self, request: Request, cause: str) -> PassingError:
        message = self.connection.unanswered(cause)
        return PassingError(UnavailableError(message, code="unavailable", id=request.id))

"""Takes out of httpx what costs time and gives this client nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from http.cookiejar import CookieJar

import httpx

parse_url = lru_cache(256)(httpx.URL)


class NoCookies(CookieJar):
    """The API sets none."""

    def extract_cookies(self, *_: object, **__: object) -> None:
        pass


@contextmanager
def large_reads(response: httpx.Response) -> Iterator[None]:
    """Read this body in larger pieces than httpx's 64 KiB, which cost half as much again."""
    if (stream := response.extensions.get("network_stream")) is None:
        yield
        return
    stream.read = lambda _, timeout=None: type(stream).read(stream, 256 << 10, timeout)
    try:
        yield
    finally:
        vars(stream).pop("read", None)

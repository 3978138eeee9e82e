"""What the asynchronous client does differently. The synchronous one has the same names."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import AbstractContextManager
from typing import TypeVar

import anyio

T = TypeVar("T")

Lock = anyio.Lock
sleep = anyio.sleep


def owner() -> object:
    """Return what a connection belongs to, and cannot be used outside of."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:  # Trio's connections outlast a run.
        return None


def shielded() -> AbstractContextManager[object]:
    """Let a task clean up though it is cancelled."""
    return anyio.CancelScope(shield=True)


async def blocking(work: Callable[[], T]) -> T:
    """Keep the disk from holding up the event loop."""
    return await anyio.to_thread.run_sync(work)


async def reading(chunks: Iterator[bytes]) -> AsyncGenerator[bytes]:
    """Yield chunks that come from the disk."""
    while (chunk := await blocking(lambda: next(chunks, None))) is not None:
        yield chunk


async def call(callback: Callable[[T], object], value: T) -> None:
    """Call a function, which may be a coroutine function."""
    if inspect.isawaitable(returned := callback(value)):
        await returned

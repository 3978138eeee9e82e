"""What the synchronous client does differently. The asynchronous one has the same names."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import TypeVar

T = TypeVar("T")

Lock = threading.Lock
sleep = time.sleep
shielded = nullcontext


def owner() -> object:
    """Return what a connection belongs to: after a fork, both processes would read from it."""
    return os.getpid()


def blocking(work: Callable[[], T]) -> T:
    """Do work on the disk."""
    return work()


def reading(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Return chunks that come from the disk."""
    return chunks


def call(callback: Callable[[T], object], value: T) -> None:
    """Call a function."""
    callback(value)

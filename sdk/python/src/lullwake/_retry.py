"""Which failures are worth another try, and for how long."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from .errors import LullwakeError, UnavailableError, class_for

_PASSING_CODES = {
    "input_full",
    "no_result",
    "rate_limited",
    "too_many_connections",
    "too_many_streams",
    "too_slow",
    "unavailable",
}
_FIRST_PAUSE, _LONGEST_PAUSE = 0.025, 1.0


class PassingError(Exception):
    """A try failed, and the next may not."""

    def __init__(self, cause: LullwakeError, wait: float = 0) -> None:
        super().__init__(cause.message)
        self.cause = cause
        self.wait = wait


def refusal(response: httpx.Response, id: str | None) -> LullwakeError | PassingError:
    """Turn a response that is not a success, and has been read, into an error."""
    status = response.status_code
    error: LullwakeError
    if response.headers.get("Content-Type", "").startswith("application/problem+json"):
        problem = response.json()
        code = problem["code"]
        error = class_for(code)(problem["detail"], code=code, status=status, id=id)
        passing = code in _PASSING_CODES
    else:
        passing = status in (408, 429, 502, 503, 504)
        message = f"something other than Lullwake answered {status} {response.reason_phrase}"
        code = "unavailable" if passing else "not_lullwake"
        error = class_for(code)(message, code=code, status=status, id=id)
    wait = response.headers.get("Retry-After", "")
    return PassingError(error, int(wait) if wait.isdecimal() else 0) if passing else error


@contextmanager
def repeatable_as(id: str) -> Iterator[None]:
    """If a call of several requests gives up, name the id with which it can be repeated."""
    try:
        yield
    except UnavailableError as error:
        error.id = id
        raise


class Patience:
    """Spaces the tries of one call, and ends them after so many seconds without progress."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.progress()

    def progress(self) -> None:
        """Start afresh."""
        self._deadline: float | None = None
        self._pause = _FIRST_PAUSE

    def pause_after(self, failure: PassingError) -> float:
        """Return how long to pause, or raise the error with which the call gives up."""
        cause = failure.cause
        if cause.code == "no_result":
            # The work waits its turn behind earlier work, which may take any time.
            self.progress()
        now = time.monotonic()
        if self._deadline is None:
            self._deadline = now + self.seconds
        if now >= self._deadline:
            raise UnavailableError(
                cause.message, code=cause.code, status=cause.status, id=cause.id
            ) from failure.__cause__
        pause = max(failure.wait, self._pause) + random.uniform(0, self._pause)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE / 2)
        return min(pause, self._deadline - now)

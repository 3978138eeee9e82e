"""Puts one piece of work's answers together."""

import base64
import codecs
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeVar

from ._wire import PREFIX
from .errors import CommandError, class_for
from .results import CommandResult, Event, Output
from .types import ResultData

ResultT = TypeVar("ResultT", bound=CommandResult)


class _Stream:
    def __init__(self, name: Literal["stdout", "stderr"]) -> None:
        self._name = name
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._offset = 0
        self.content = bytearray()
        self.whole = True

    def add(self, offset: int, data: bytes) -> Iterator[Output]:
        self.whole &= offset <= self._offset
        if fresh := data[max(0, self._offset - offset) :]:
            self._offset = offset + len(data)
            self.content += fresh
            yield Output(self._name, self._decoder.decode(fresh), fresh)

    def end(self, result: Mapping[str, Any]) -> Iterator[Output]:
        if not self._offset:
            # Output events expire before a result does, and that has the last 16 KiB.
            tail = result.get(self._name, "").encode()
            yield from self.add(result.get(self._name + "Omitted", 0), tail)
        self.whole &= self._offset >= result.get(self._name + "Bytes", 0)
        if rest := self._decoder.decode(b"", final=True):
            yield Output(self._name, rest, b"")


class Answers:
    """What has been read so far."""

    def __init__(self, id: str) -> None:
        self.id = id
        self.cursor = ""
        self.data: ResultData | None = None
        self._stdout, self._stderr = _Stream("stdout"), _Stream("stderr")

    def take(self, event: Event) -> list[Output | Event]:
        """Return what an answer adds for the caller to see."""
        data = event.data
        news: list[Output | Event] = []
        if event.type == PREFIX + "output":
            stream = self._stderr if data["stream"] == "stderr" else self._stdout
            run = base64.b64decode(data["base64"]) if "base64" in data else data["text"].encode()
            news += stream.add(data["offset"], run)
        elif event.type == PREFIX + "result":
            news += [*self._stdout.end(data), *self._stderr.end(data)]
            self.data = ResultData.from_json(data)
        else:
            news.append(event)
        self.cursor = event.cursor
        return news

    def verify(self, *, check: bool, kind: type[CommandResult] = CommandResult) -> ResultData:
        """Raise unless the work ran to its own end, or with check unless it succeeded."""
        data = self.data
        assert data is not None
        ended_itself = data.exit_code is not None or data.error is not None
        ran = data.outcome == "failed" and ended_itself and data.reason != "no_kernel"
        if data.outcome == "ok" or (ran and not check):
            return data
        code = data.reason or data.outcome
        error = CommandError if ran else class_for(data.outcome, code)
        raise error(_explain(data), code=code, id=self.id, result=self._result(kind, data))

    def result(self, kind: type[ResultT], *, check: bool) -> ResultT:
        """Verify the result, and return it with the output."""
        return self._result(kind, self.verify(check=check, kind=kind))

    def _result(self, kind: type[ResultT], data: ResultData) -> ResultT:
        whole = self._stdout.whole and self._stderr.whole and data.outcome != "lost"
        truncated = bool(data.capped or data.results_omitted or data.results_object) or not whole
        stdout, stderr = bytes(self._stdout.content), bytes(self._stderr.content)
        return kind(self.id, data, stdout, stderr, truncated)


def _explain(data: ResultData) -> str:
    if data.error:
        return f"{data.outcome}: {data.error.name}: {data.error.value}"
    if data.outcome == "failed" and data.exit_code and not data.message:
        return f"exit code {data.exit_code}\n{(data.stderr or '')[-2000:]}".rstrip()
    return data.message or data.reason or data.outcome

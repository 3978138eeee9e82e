"""Work that goes on while the caller does something else."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from signal import Signals
from typing import Any, Self

from .._retry import repeatable_as
from .._wire import MAX_INPUT, PREFIX, Request, as_bytes, digest_in, fields, work_id
from ..errors import ConflictError, WorkCancelledError
from ..results import CommandResult, Event, Output
from ..types import FileChange
from . import runtime
from .channel import AsyncChannel, AsyncReader, Listeners, OnText


class AsyncProcess:
    """A command that has been started. Loop over it for its output.

    It outlives this object and this program, unless it is used as a context manager, whose end
    cancels it. Interrupting a loop or `wait` only stops the listening.
    """

    def __init__(
        self, channel: AsyncChannel, answers: Request, id: str, source: str | None = None
    ) -> None:
        self.id = id
        self.source = source
        self.pid: int | None = None
        """Known if this object started the command, and found it still running."""
        self._channel = channel
        self._answers = answers
        self._loop = self._new_reader()
        self._finished: AsyncReader | None = None
        self._writing = runtime.Lock()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r})"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if not (self._loop.ended or self._finished):
            await self._channel.last_word("cancel", self._named())

    async def __aiter__(self) -> AsyncGenerator[Output]:
        """Yield output as it comes, from where the last loop stopped. It raises as `wait` does."""
        async with aclosing(self._loop.read()) as rest:
            async for news in rest:
                if isinstance(news, Output):
                    yield news
        self._loop.answers.verify(check=False)

    async def wait(
        self, *, on_stdout: OnText = None, on_stderr: OnText = None, check: bool = False
    ) -> CommandResult:
        """Return the result with all of the output, as `Session.run` does.

        The callbacks get what no loop has had. Without any, this takes nothing from a loop.
        """
        if on_stdout or on_stderr or self._loop.ended:
            reader = self._loop
        else:
            reader = self._finished or self._new_reader()
        await reader.finish(Listeners(on_stdout, on_stderr))
        self._finished = reader
        return reader.answers.result(CommandResult, check=check)

    async def write(self, data: str | bytes, *, id: str | None = None) -> None:
        """Write to the command's input, once and in order. It waits while that is full.

        The command needs `stdin_open` or a terminal.
        """
        data, id = as_bytes(data), work_id(id)
        async with self._writing:
            with repeatable_as(id):
                for start in range(0, len(data), MAX_INPUT):
                    piece = data[start : start + MAX_INPUT]
                    await self._input(f"{id}.{start // MAX_INPUT}", base64=piece)

    async def close_stdin(self, *, id: str | None = None) -> None:
        """End the command's input. On a terminal, that is Ctrl-D."""
        async with self._writing:
            await self._input(id, close=True)

    async def resize(self, rows: int, cols: int) -> None:
        """Change the size of the command's terminal."""
        async with self._writing:
            await self._input(None, tty={"rows": rows, "cols": cols})

    async def signal(self, name: str | Signals = "TERM", *, id: str | None = None) -> None:
        """Send a signal, such as INT, to the command's process group."""
        name = name.name if isinstance(name, Signals) else name
        await self._send("process.signal", id, signal=name.removeprefix("SIG"))

    async def kill(self) -> None:
        """Send SIGKILL. It is no error if the command has ended."""
        try:
            await self.signal("KILL")
        except ConflictError as error:
            if error.code != "already_finished":
                raise

    async def cancel(self) -> None:
        """Stop the command and all that it started. `wait` then raises WorkCancelledError."""
        await self._send("cancel", None)

    async def _input(self, id: str | None, **values: Any) -> None:
        await self._send("process.input", id, **values)

    async def _send(self, verb: str, id: str | None, **values: Any) -> None:
        await self._channel.do_data(verb, self._named(**values), id)

    def _named(self, **values: Any) -> dict[str, Any]:
        return fields(id=self.id, source=self.source, digest=digest_in(self._answers), **values)

    def _new_reader(self) -> AsyncReader:
        return AsyncReader(self._channel.transport, self._answers, self.id)


class AsyncWatch:
    """Loop over it for each change. A change of the kind `missed` marks a gap.

    The loop ends when the watch is closed, and raises if anything else ends it, such as a suspend.
    """

    def __init__(self, channel: AsyncChannel, reader: AsyncReader) -> None:
        self.id = reader.answers.id
        self._channel = channel
        self._reader = reader
        self._next_index = 0
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        await self._channel.abandon(self.id)

    async def __aiter__(self) -> AsyncGenerator[FileChange]:
        async with aclosing(self._reader.read()) as rest:
            async for news in rest:
                if isinstance(news, Event) and news.type == PREFIX + "file.change":
                    change = FileChange.from_json(news.data)
                    if change.index >= self._next_index:
                        self._next_index = change.index + 1
                        yield change
        try:
            self._reader.answers.verify(check=True)
        except WorkCancelledError:
            if not self._closed:
                raise

    async def close(self) -> None:
        """Stop watching."""
        self._closed = True
        await self._channel.do_data("cancel", {"id": self.id})

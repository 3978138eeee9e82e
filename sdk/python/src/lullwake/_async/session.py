"""A session: its commands, its interpreters, its agent and its life."""

from __future__ import annotations

import uuid
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, Self, Unpack

from .._retry import repeatable_as
from .._wire import (
    MAX_INPUT,
    PREFIX,
    SOURCE,
    Duration,
    Request,
    StrPath,
    as_bytes,
    digest_in,
    encode,
    fields,
    posting,
    query,
    work_id,
)
from ..errors import (
    ConflictError,
    LullwakeError,
    NotFoundError,
    SessionClosedError,
    WorkCancelledError,
    WorkLostError,
)
from ..options import OpenOptions, Scope
from ..results import CodeResult, CommandResult, Event, Listing, NewSnapshot
from ..types import (
    History,
    Kept,
    Link,
    LinkInfo,
    ProcessInfo,
    Sample,
    Snapshot,
    Status,
    TerminalSize,
    Token,
)
from .channel import AsyncChannel, Listeners, OnText
from .files import AsyncFiles
from .process import AsyncProcess
from .snapshots import AsyncSnapshots, reference
from .transport import AsyncTransport

_FORK_SNAPSHOT_TTL = "1h"
"""Removes a fork's snapshot if this program dies before it has."""
_TAKES_NO_MORE = (
    ConflictError,
    NotFoundError,
    SessionClosedError,
    WorkCancelledError,
    WorkLostError,
)
"""Input fails so because of its command, whose own result says why."""


class AsyncSession:
    """A sandbox that is made by the first call, sleeps when idle and wakes on the next.

    Calls that send work take an `id`. Work starts at most once for each id, so a call that is
    repeated with one, even by another program, gets the first one's output and result.
    """

    def __init__(self, transport: AsyncTransport, name: str | None, profile: str | None) -> None:
        self.name = uuid.uuid4().hex if name is None else name
        self._transport = transport
        self._channel = AsyncChannel(transport, self.name, profile)
        self.files = AsyncFiles(self._channel)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    async def run(
        self,
        command: str | Sequence[str],
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | bytes = b"",
        timeout: Duration | None = None,
        queue: bool | None = None,
        prefer_bash: bool | None = None,
        on_stdout: OnText = None,
        on_stderr: OnText = None,
        check: bool = False,
        id: str | None = None,
    ) -> CommandResult:
        """Run a command, and return its result whatever its exit code.

        Interrupting the call cancels the command.

        Args:
            command: A line for sh -c, or a program and its arguments.
            timeout: Stop the command and raise WorkTimeoutError. The default is the profile's.
            queue: If false, run now, beside earlier work. By default commands take turns.
            prefer_bash: Run a line with bash, if the sandbox has it.
            on_stdout: Called with text as it comes, as is `on_stderr`.
            check: Raise CommandError unless the exit code is 0.
        """
        data = fields(
            command=command, cwd=cwd, env=env, timeout=timeout, queue=queue, prefer_bash=prefer_bash
        )
        stdin, listeners = as_bytes(stdin), Listeners(on_stdout, on_stderr)
        if len(stdin) <= MAX_INPUT:
            data |= fields(stdin_base64=stdin or None)
            answers = await self._channel.run("exec", data, id, listeners)
            return answers.result(CommandResult, check=check)
        id = work_id(id)
        async with self._channel.cancelling(id) as name:
            request = await self._channel.store("exec", data | {"stdinOpen": True}, id)
            name.update(fields(digest=digest_in(request)))
            process = AsyncProcess(self._channel, request, id)
            try:
                with repeatable_as(id):
                    await process.write(stdin, id=f"{id}.input")
                    await process.close_stdin(id=f"{id}.input")
            except _TAKES_NO_MORE as error:
                if error.code == "id_reused":
                    # The command is another call's, and must not be cancelled.
                    error.id = id
                    raise
            return await process.wait(on_stdout=on_stdout, on_stderr=on_stderr, check=check)

    async def start(
        self,
        command: str | Sequence[str],
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | bytes = b"",
        stdin_open: bool | None = None,
        tty: TerminalSize | None = None,
        timeout: Duration | None = None,
        keep_awake: bool | None = None,
        tag: str | None = None,
        queue: bool | None = None,
        prefer_bash: bool | None = None,
        id: str | None = None,
    ) -> AsyncProcess:
        """Start a command that later work does not wait for. The options are those of `run`, and:

        Args:
            timeout: By default there is none, unless the profile has a limit.
            stdin: Up to 256 KiB. `Process.write` takes any amount.
            stdin_open: Keep standard input open, for `Process.write`.
            tty: Run it on a terminal of this size.
            keep_awake: If false, the session may sleep meanwhile, and a suspend cancels it.
            tag: A name that `processes` shows.
        """
        data = fields(
            command=command,
            cwd=cwd,
            env=env,
            stdin_base64=as_bytes(stdin) or None,
            stdin_open=stdin_open,
            tty=tty,
            timeout=timeout,
            keep_awake=keep_awake,
            tag=tag,
            queue=queue,
            prefer_bash=prefer_bash,
            background=True,
        )
        id = work_id(id)
        async with self._channel.cancelling(id) as name:
            answers = await self._channel.store("exec", data, id)
            process = AsyncProcess(self._channel, answers, id)
            name.update(fields(digest=digest_in(answers)))
            # This is answered once the command has started. If it has not, its own result says why.
            with suppress(NotFoundError, ConflictError), repeatable_as(id):
                listed = await self._channel.do_data("process.list", name)
                for running in listed.processes or []:
                    process.pid = running.pid
            if process.pid is None:
                await process.wait()
        return process

    async def terminal(
        self,
        command: str | Sequence[str] | None = None,
        *,
        rows: int = 24,
        cols: int = 80,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        timeout: Duration | None = None,
        id: str | None = None,
    ) -> AsyncProcess:
        """Start a command on a terminal: by default bash, or else sh. All output is stdout."""
        return await self.start(
            'exec "$0" -i' if command is None else command,
            prefer_bash=command is None,
            tty={"rows": rows, "cols": cols},
            cwd=cwd,
            env=env,
            timeout=timeout,
            id=id,
        )

    def attach(self, id: str, *, source: str | None = None) -> AsyncProcess:
        """Return to earlier work, running or ended, whose output comes from its first byte."""
        return AsyncProcess(self._channel, self._channel.earlier(id, source), id, source)

    async def processes(self) -> Listing[ProcessInfo]:
        """Return the commands, terminals, servers and interpreters that run. See `truncated`."""
        data = await self._channel.do("process.list")
        return Listing(data.processes or [], truncated=bool(data.truncated))

    async def cancel(self, id: str, *, source: str | None = None) -> None:
        """Stop work that is queued or running, or remove an alarm."""
        await self._channel.do_data("cancel", fields(id=id, source=source))

    async def run_code(
        self,
        code: str,
        *,
        language: Literal["python", "bash"] | None = None,
        context: str | None = None,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        timeout: Duration | None = None,
        restart: bool | None = None,
        values: bool | None = None,
        queue: bool | None = None,
        on_stdout: OnText = None,
        on_stderr: OnText = None,
        check: bool = False,
        id: str | None = None,
    ) -> CodeResult:
        """Run code in an interpreter that keeps its state. An exception is the result's `error`.

        A timeout, or interrupting the call, stops the code and keeps the state. A suspend loses
        it, and the next result has `new_context`. The options are those of `run`, and:

        Args:
            language: The default is python, which needs ipykernel in the sandbox.
            context: Names the interpreter, to have several.
            restart: Start with a new one.
            values: Give dicts, lists and DataFrames as JSON too.
        """
        data = fields(
            code=code,
            language=language,
            context=context,
            cwd=cwd,
            env=env,
            timeout=timeout,
            restart=restart,
            values=values,
            queue=queue,
        )
        answers = await self._channel.run("code.run", data, id, Listeners(on_stdout, on_stderr))
        return answers.result(CodeResult, check=check)

    async def end_code(
        self,
        *,
        language: Literal["python", "bash"] | None = None,
        context: str | None = None,
        queue: bool | None = None,
    ) -> None:
        """End an interpreter, with all that it started."""
        await self._channel.do("code.end", language=language, context=context, queue=queue)

    async def prompt(
        self,
        data: Any,
        *,
        on_stdout: OnText = None,
        on_stderr: OnText = None,
        on_event: Callable[[Event], object] | None = None,
        id: str | None = None,
    ) -> CommandResult:
        """Give the session's agent a turn, with any JSON. Interrupting the call cancels the turn.

        The answer is the result's `reply`, or from a command harness its `stdout`.
        """
        listeners = Listeners(on_stdout, on_stderr, on_event)
        answers = await self._channel.run("prompt", data, id, listeners)
        return answers.result(CommandResult, check=True)

    async def send(self, type: str, data: Any = None, *, id: str | None = None) -> AsyncProcess:
        """Send an event of any type, such as com.example.comment, and return once it is stored."""
        id = work_id(id)
        event = fields(
            specversion="1.0",
            id=id,
            source=SOURCE,
            type=type,
            profile=self._channel.profile,
            data=data,
        )
        headers = {"Content-Type": "application/cloudevents+json"}
        path = self._channel.path + "/events"
        answers = await self._channel.post(Request("POST", path, encode(event), headers, id))
        return AsyncProcess(self._channel, answers, id)

    def events(
        self,
        *,
        kind: Literal["state", "output", "result", "agent"] | None = None,
        after: str | None = None,
        last: int | None = None,
        follow: bool = True,
    ) -> AsyncGenerator[Event]:
        """Yield the session's events from the oldest, each once, without waking it.

        Args:
            after: An event's `cursor`, or "now", which is when the loop begins.
            last: Pass over all but this many of the stored events.
            follow: Go on after the stored events.
        """
        path = (
            f"{self._channel.path}/events{query(kind=kind, after=after, last=last, follow=follow)}"
        )
        return self._transport.follow(Request("GET", path), "", is_whole=lambda: not follow)

    async def set_alarm(
        self,
        *,
        after: Duration | None = None,
        at: datetime | None = None,
        name: str | None = None,
        prompt: Any = None,
        event: Mapping[str, Any] | None = None,
        id: str | None = None,
    ) -> str:
        """Have the session wake later, and return the id with which to `cancel` that.

        Args:
            name: A later alarm of the same name replaces this one.
            prompt: The data of a turn that the agent then gets.
            event: A CloudEvent in place of that, which needs only a type.
        """
        if (after is None) == (at is None) or (prompt is not None and event is not None):
            raise TypeError(
                "an alarm takes one of after and at, and at most one of prompt and event"
            )
        if prompt is not None:
            event = {"type": PREFIX + "prompt", "data": prompt}
        id = work_id(id)
        await self._channel.do("session.wake", id, after=after, at=at, name=name, event=event)
        return id

    async def link(
        self,
        port: int,
        *,
        path: str | None = None,
        ttl: Duration | None = None,
        lasting: bool | None = None,
        name: str | None = None,
        localhost: bool | None = None,
    ) -> Link:
        """Make a link by which a browser reaches a port. It must be opened within two minutes.

        Args:
            ttl: How long a visit lasts, or a lasting link. Neither outlasts the client's token.
            lasting: Make one to share, which works until it is revoked or the session closes.
            name: What a lasting link is listed as.
            localhost: Have the server see localhost as its host, as Vite wants.
        """
        data = fields(path=path, ttl=ttl, lasting=lasting, name=name, localhost=localhost)
        request = posting(self._channel.path + "/links", port=port, **data)
        return Link.from_json(await self._transport.call(request))

    async def links(self) -> list[LinkInfo]:
        """List the session's lasting links, oldest first."""
        found = await self._transport.call(Request("GET", self._channel.path + "/links"))
        return [LinkInfo.from_json(link) for link in found["links"]]

    async def revoke_link(self, link: str | Link | LinkInfo) -> None:
        """End a lasting link, and every visit that came by it."""
        id = link if isinstance(link, str) else link.id
        if id not in {known.id for known in await self.links()}:
            message = f"the session has no lasting link {id!r:.80}"
            raise NotFoundError(message, code="not_found")
        # A later try may find it gone.
        with suppress(NotFoundError):
            await self._transport.call(Request("DELETE", f"{self._channel.path}/links/{id}"))

    async def token(
        self, *, ttl: Duration | None = None, scopes: Sequence[Scope] | None = None
    ) -> Token:
        """Make a token that reaches only this session, with the client's scopes or some of them."""
        request = posting("/v1/tokens", session=self.name, ttl=ttl, scopes=scopes)
        return Token.from_json(await self._transport.call(request))

    async def status(self) -> Status:
        """Describe the session without waking it."""
        return Status.from_json(await self._transport.call(Request("GET", self._channel.path)))

    async def history(self, *, before: int | None = None, limit: int | None = None) -> History:
        """List what the session runs, has queued and has done, without waking it.

        For earlier work, give the answer's `next` as `before`.
        """
        path = f"{self._channel.path}/history{query(before=before, limit=limit)}"
        return History.from_json(await self._transport.call(Request("GET", path)))

    async def metrics(self) -> list[Sample]:
        """Read the CPU, memory and disk that the sandbox has used, without waking it."""
        answer = await self._transport.call(Request("GET", f"{self._channel.path}/metrics"))
        return [Sample.from_json(sample) for sample in answer["samples"]]

    async def open(self, *, id: str | None = None, **options: Unpack[OpenOptions]) -> Self:
        """Open the session with options, change an open one's, or start a closed one afresh."""
        values: dict[str, Any] = {**options}
        if (snapshot := values.pop("from_snapshot", None)) is not None:
            values["from"] = reference(snapshot)
        await self._channel.do("session.open", id, **values)
        return self

    async def wake(self, *, id: str | None = None) -> None:
        """Wake the session ahead of need, and restart its idle timer."""
        await self._channel.do("session.wake", id)

    async def doze(self, *, force: bool = False, id: str | None = None) -> None:
        """Freeze the session's processes once earlier work is done, or with `force` now."""
        await self._channel.do("session.suspend", id, depth="doze", force=force)

    async def pause(self, *, id: str | None = None) -> None:
        """Doze now, lift the deadline, and reject work until `resume`, unless it auto-resumes."""
        await self._channel.do("session.suspend", id, depth="doze", force=True, pause=True)

    async def resume(self, *, id: str | None = None) -> None:
        """End a pause, and wake the session."""
        await self._channel.do("session.wake", id, resume=True)

    async def suspend(self, *, force: bool = False, id: str | None = None) -> None:
        """Stop the sandbox and keep its files. It waits for earlier work, which `force` cancels."""
        await self._channel.do("session.suspend", id, force=force)

    async def close(self, *, force: bool = False, id: str | None = None) -> None:
        """Delete the sandbox and its files. It waits for earlier work, which `force` cancels."""
        await self._channel.do("session.close", id, force=force)

    async def purge(self, *, id: str | None = None) -> list[Kept]:
        """Close the session by force, and erase its content. Return what had to be kept."""
        return (await self._channel.do("session.purge", id)).kept or []

    async def snapshot(
        self,
        *,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        ttl: Duration | None = None,
        id: str | None = None,
    ) -> NewSnapshot:
        """Keep the workspace as it is now, until that is deleted or its `ttl` ends."""
        data = await self._channel.do("snapshot.create", id, name=name, labels=labels, ttl=ttl)
        assert data.snapshot is not None
        return NewSnapshot(data.snapshot, data.size or 0, data.added or 0, data.files or 0)

    async def rollback(
        self, snapshot: str | Snapshot | NewSnapshot, *, id: str | None = None
    ) -> None:
        """Put the workspace back as a snapshot has it, whole or not at all. Its processes end."""
        await self._channel.do("snapshot.restore", id, snapshot=reference(snapshot))

    async def fork(self, name: str | None = None) -> AsyncSession:
        """Open a new session with a copy of this one's files and env."""
        return (await self.fork_many(1 if name is None else [name]))[0]

    async def fork_many(self, names: int | Sequence[str]) -> list[AsyncSession]:
        """Fork from one snapshot, into sessions of these names or into so many with random ones."""
        if isinstance(names, str):
            raise TypeError("fork_many takes a number or a list of names")
        wanted = [None] * names if isinstance(names, int) else names
        forks = [AsyncSession(self._transport, name, None) for name in wanted]
        snapshot = await self.snapshot(ttl=_FORK_SNAPSHOT_TTL)
        begun: list[AsyncSession] = []
        try:
            openings = []
            for fork in forks:
                begun.append(fork)
                id = work_id(None)
                request = await fork._channel.store("session.open", {"from": snapshot.id}, id)
                openings.append(AsyncProcess(fork._channel, request, id))
            # The snapshot may go once every fork has its answer, even if that is a refusal.
            refusals = []
            for opening in openings:
                try:
                    await opening.wait()
                except LullwakeError as error:
                    if error.result is None:
                        raise
                    refusals.append(error)
            with suppress(LullwakeError):
                await AsyncSnapshots(self._transport).delete(snapshot)
            if refusals:
                raise refusals[0]
        except BaseException:
            # Nobody else knows the random names.
            for fork in begun if isinstance(names, int) else []:
                await fork._channel.last_word("session.close", {"force": True})
            raise
        return forks

"""A session's files."""

import os
import shutil
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import ExitStack, aclosing
from functools import partial
from pathlib import Path
from typing import IO

from .. import _place, _unpack, _upload
from .._wire import StrPath, as_bytes, digest_in, fields, work_id
from ..errors import ConflictError, NotFoundError
from ..results import Listing
from ..types import Entry
from . import runtime
from .channel import AsyncChannel, AsyncReader
from .process import AsyncWatch
from .transfer import AsyncDownload, put


class AsyncFiles:
    """A path is relative to the workspace, unless it is absolute.

    Each call takes its turn behind the session's earlier work, unless it has `queue=False`.
    """

    def __init__(self, channel: AsyncChannel) -> None:
        self._channel = channel

    async def read(self, path: StrPath, *, queue: bool | None = None) -> str:
        """Return a file's text, which must be UTF-8."""
        return (await self.read_bytes(path, queue=queue)).decode()

    async def read_bytes(self, path: StrPath, *, queue: bool | None = None) -> bytes:
        """Return a file's content."""
        return b"".join([chunk async for chunk in self.read_stream(path, queue=queue)])

    def read_stream(self, path: StrPath, *, queue: bool | None = None) -> AsyncGenerator[bytes]:
        """Yield a file's content, in constant memory."""
        return AsyncDownload(self._channel, path=os.fspath(path), queue=queue).chunks()

    async def write(
        self,
        path: StrPath,
        data: str | bytes | IO[bytes],
        *,
        mode: int | None = None,
        append: bool = False,
        queue: bool | None = None,
        id: str | None = None,
    ) -> None:
        """Write a file, making its folders. An open file is sent from its position to its end."""
        send = partial(
            put,
            self._channel,
            id=id,
            path=os.fspath(path),
            mode=None if mode is None else f"{mode:04o}",
            append=append or None,
            queue=queue,
        )
        if isinstance(data, str | bytes | bytearray | memoryview):
            await send(as_bytes(data))
            return
        with ExitStack() as stack:
            file, start, size = await runtime.blocking(lambda: _upload.measure(data, stack))
            await send(partial(_upload.file_chunks, file, start, size), size=size)

    async def write_many(
        self,
        files: Mapping[str, str | bytes],
        folder: StrPath = ".",
        *,
        queue: bool | None = None,
    ) -> None:
        """Write files below a folder in one call, which is much faster than a call for each."""
        _upload.check_names(files)
        archive = partial(_upload.content_archive, dict(files), time.time())
        await put(
            self._channel, archive, id=None, path=os.fspath(folder), archive=True, queue=queue
        )

    async def upload(
        self, local: StrPath, path: StrPath, *, queue: bool | None = None, id: str | None = None
    ) -> None:
        """Make `path` a copy of a file or folder here. A folder that is there is merged with it."""
        source = Path(local)
        if await runtime.blocking(source.is_dir):
            archive = partial(_upload.folder_archive, source)
            await put(
                self._channel, archive, id=id, path=os.fspath(path), archive=True, queue=queue
            )
            return
        with await runtime.blocking(lambda: source.open("rb")) as file:
            mode = os.fstat(file.fileno()).st_mode & 0o777
            await self.write(path, file, mode=mode, queue=queue, id=id)

    async def download(
        self,
        path: StrPath,
        local: StrPath,
        *,
        max_size: int | None = None,
        keep_links: bool = False,
        queue: bool | None = None,
    ) -> None:
        """Make `local` a copy of a file or folder. A folder that is there is merged with it.

        Nothing is written outside `local`, and nothing appears before all has come.

        Args:
            max_size: The most bytes to take. The profile's maxFileSize applies in any case.
            keep_links: Keep symlinks that lead out of the folder, as those of a virtual environment
                do. By default they raise UnsafeArchiveError, since whoever reads the copy would
                be led to this machine's own files.
        """
        source = partial(AsyncDownload, self._channel, max_size, path=os.fspath(path), queue=queue)
        target = Path(local)
        scratch = await runtime.blocking(lambda: _place.scratch_for(target))
        content, folder = scratch / "content", scratch / "folder"
        try:
            file = source()
            try:
                await file.save(content)
            except ConflictError as error:
                if error.code != "is_directory":
                    raise
                await source(archive=True).save(content)
                await runtime.blocking(
                    lambda: _unpack.unpack(content, folder, keep_links=keep_links)
                )
                await runtime.blocking(lambda: _place.move_in(folder, target))
            else:
                await runtime.blocking(lambda: _place.place_file(content, target, file.mode))
        finally:
            with runtime.shielded():
                await runtime.blocking(lambda: shutil.rmtree(scratch, ignore_errors=True))

    async def list(
        self,
        path: StrPath = ".",
        *,
        recursive: bool = False,
        depth: int | None = None,
        after: str | None = None,
        queue: bool | None = None,
    ) -> Listing[Entry]:
        """Return a folder's entries, in path order. A listing of over 768 KiB is `truncated`.

        Args:
            depth: How many levels a recursive listing has.
            after: The last name of a truncated listing that was not recursive, to go on from.
        """
        data = await self._channel.do(
            "file.list", path=path, recursive=recursive, depth=depth, after=after, queue=queue
        )
        return Listing(data.entries or [], truncated=bool(data.truncated))

    async def stat(self, path: StrPath, *, queue: bool | None = None) -> Entry:
        """Describe a file, a folder or a symlink."""
        data = await self._channel.do("file.stat", path=path, queue=queue)
        assert data.entry is not None
        return data.entry

    async def exists(self, path: StrPath, *, queue: bool | None = None) -> bool:
        """Say whether there is anything at a path."""
        try:
            await self.stat(path, queue=queue)
        except (NotFoundError, ConflictError) as error:
            if error.code not in ("not_found", "not_directory"):
                raise
            return False
        return True

    async def mkdir(
        self, path: StrPath, *, queue: bool | None = None, id: str | None = None
    ) -> None:
        """Make a folder and its parents, unless it is there."""
        await self._channel.do("file.mkdir", id, path=path, queue=queue)

    async def move(
        self,
        path: StrPath,
        to: StrPath,
        *,
        exact: bool | None = None,
        queue: bool | None = None,
        id: str | None = None,
    ) -> None:
        """Move a file or a folder, as mv would. With `exact`, never into a folder at `to`."""
        await self._channel.do("file.move", id, path=path, to=to, exact=exact, queue=queue)

    async def remove(
        self,
        path: StrPath,
        *,
        recursive: bool = False,
        queue: bool | None = None,
        id: str | None = None,
    ) -> None:
        """Remove a file or a folder, which must be empty unless `recursive` is set."""
        await self._channel.do("file.remove", id, path=path, recursive=recursive, queue=queue)

    async def edit(
        self, path: StrPath, old: str, new: str, *, queue: bool | None = None, id: str | None = None
    ) -> None:
        """Replace text that occurs exactly once in a file."""
        await self._channel.do("file.edit", id, path=path, old=old, new=new, queue=queue)

    async def watch(
        self,
        path: StrPath = ".",
        *,
        recursive: bool = False,
        entries: bool | None = None,
        keep_awake: bool | None = None,
        queue: bool | None = None,
        id: str | None = None,
    ) -> AsyncWatch:
        """Return once a watch is in place, so that it sees every later change.

        With `entries`, each change describes what is at its path.
        """
        data = fields(
            path=path, recursive=recursive, entries=entries, keep_awake=keep_awake, queue=queue
        )
        id = work_id(id)
        async with self._channel.cancelling(id) as name:
            answers = await self._channel.store("file.watch", data, id)
            name.update(fields(digest=digest_in(answers)))
            watch = AsyncWatch(self._channel, AsyncReader(self._channel.transport, answers, id))
            async with aclosing(watch.__aiter__()) as changes:
                await anext(changes)  # The first says that it is ready.
        return watch

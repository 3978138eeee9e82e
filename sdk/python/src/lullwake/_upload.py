"""The bodies of uploads, each of which can be made again for another try."""

import io
import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO

from ._wire import as_bytes
from .errors import ConflictError, InvalidError

CHUNK = 1 << 20


def measure(file: IO[bytes], stack: ExitStack) -> tuple[IO[bytes], int, int]:
    """Return a file that can be read again, with where its content starts and its size."""
    if isinstance(file, io.TextIOBase):
        raise TypeError("the file must be open in binary mode")
    if not hasattr(file, "seekable"):
        raise TypeError(f"content must be text, bytes or an open file, not {type(file).__name__}")
    if not file.seekable():
        pipe, file = file, stack.enter_context(tempfile.SpooledTemporaryFile(CHUNK))  # noqa: SIM115
        shutil.copyfileobj(pipe, file, CHUNK)
        file.seek(0)
    start = file.tell()
    return file, start, max(0, file.seek(0, os.SEEK_END) - start)


def file_chunks(file: IO[bytes], start: int, size: int) -> Iterator[bytes]:
    """Yield exactly size bytes, though the file may have grown."""
    file.seek(start)
    while size:
        chunk = file.read(min(size, CHUNK))
        if not chunk:
            name = getattr(file, "name", "the file")
            raise ConflictError(f"{name} shrank while it was being sent", code="changed")
        size -= len(chunk)
        yield chunk


def folder_archive(folder: Path) -> Iterator[bytes]:
    """Yield a tar archive. It follows no symlink, and leaves out sockets, FIFOs and devices."""
    return _archive(_folder_parts(os.fspath(folder), ".", folder.stat()))


def content_archive(files: Mapping[str, str | bytes], modified: float) -> Iterator[bytes]:
    """Yield a tar archive of files that are in memory."""

    def parts() -> Iterator[bytes]:
        for name, content in files.items():
            data = as_bytes(content)
            yield _header(name, tarfile.REGTYPE, 0o644, modified, len(data))
            yield data + _padding(len(data))

    return _archive(parts())


def check_names(files: Mapping[str, object]) -> None:
    """Refuse a bad name before the files ahead of it are written."""
    for name in files:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
            message = f"each name must be that of a file below the folder, not {name!r:.200}"
            raise InvalidError(message, code="invalid_path")


def _folder_parts(path: str, name: str, info: os.stat_result) -> Iterator[bytes]:
    if stat.S_ISDIR(info.st_mode):
        yield _header(name, tarfile.DIRTYPE, info.st_mode, info.st_mtime)
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            inner = entry.stat(follow_symlinks=False)
            yield from _folder_parts(entry.path, f"{name}/{entry.name}", inner)
    elif stat.S_ISLNK(info.st_mode):
        yield _header(name, tarfile.SYMTYPE, info.st_mode, info.st_mtime, link=os.readlink(path))
    elif stat.S_ISREG(info.st_mode):
        yield _header(name, tarfile.REGTYPE, info.st_mode, info.st_mtime, info.st_size)
        with open(path, "rb", buffering=0) as file:
            yield from file_chunks(file, 0, info.st_size)
        yield _padding(info.st_size)


def _header(
    name: str, kind: bytes, mode: int, modified: float, size: int = 0, link: str = ""
) -> bytes:
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.mtime = kind, mode & 0o777, int(modified)
    info.size, info.linkname = size, link
    return info.tobuf(tarfile.GNU_FORMAT, "utf-8")


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)


def _archive(parts: Iterable[bytes]) -> Iterator[bytes]:
    gathered = bytearray()
    for part in parts:
        gathered += part
        if len(gathered) >= CHUNK:
            yield bytes(gathered)
            gathered.clear()
    yield bytes(gathered) + bytes(2 * tarfile.BLOCKSIZE)

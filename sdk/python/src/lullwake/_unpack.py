"""Unpacks a folder that comes from a sandbox, and so cannot be trusted."""

import contextlib
import io
import itertools
import os
import tarfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from ._upload import file_chunks
from .errors import ConflictError, LullwakeError, UnsafeArchiveError

_MAX_ENTRIES = 1 << 20
_MAX_DEPTH = 256
_MAX_HEADERS = 32 << 10


def unpack(archive: Path, into: Path, *, keep_links: bool) -> None:
    """Make a new folder from a tar archive. Its files take no more room than the archive."""
    into.mkdir()
    folders = {os.fspath(into)}
    links: list[tuple[str, str]] = []
    with archive.open("rb") as content:
        for entry in _entries(archive):
            parts = _parts(entry.name)
            path = os.path.join(into, *parts)
            with _blaming(entry.name):
                if parts and (parent := os.path.dirname(path)) not in folders:
                    os.makedirs(parent, exist_ok=True)
                    folders.add(parent)
                if entry.isdir():
                    os.makedirs(path, entry.mode & 0o777 | 0o700, exist_ok=True)
                    folders.add(path)
                elif entry.isreg() and not entry.issparse() and entry.size >= 0:
                    _write(path, entry, content)
                elif entry.islnk():
                    os.link(os.path.join(into, *_parts(entry.linkname)), path)
                elif not entry.issym():
                    raise _unsafe(entry.name, "is not a file, a folder or a link")
                elif keep_links or _stays_inside(entry.linkname, depth=len(parts) - 1):
                    links.append((entry.linkname, path))
                else:
                    raise _unsafe(entry.name, "is a link that leads outside; see keep_links")
    # Last, when every folder is made, so that nothing is written through one.
    for target, path in links:
        with _blaming(os.path.relpath(path, into)):
            os.symlink(target, path)


class _Headers(io.BufferedReader):
    """Keeps tarfile from reading into memory a header of any size that an archive claims."""

    allowance = _MAX_HEADERS

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or not 0 <= size <= self.allowance:
            raise ValueError("a header is too large")
        self.allowance -= size
        return super().read(size)


def _entries(archive: Path) -> Iterator[tarfile.TarInfo]:
    with (
        _Headers(io.FileIO(archive)) as headers,
        _blaming("."),
        tarfile.TarFile(fileobj=headers, encoding="utf-8") as tar,
    ):
        for count, entry in enumerate(iter(tar.next, None)):
            if count == _MAX_ENTRIES or tar.pax_headers:
                raise ValueError("it has too many entries, or a global header")
            yield entry
            headers.allowance = _MAX_HEADERS
            tar.members.clear()  # type: ignore[attr-defined]
        # tarfile takes a damaged header for the end.
        headers.seek(tar.offset)
        if headers.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise ValueError("it is damaged or cut short")


def _parts(name: str) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts or len(parts) > _MAX_DEPTH or _odd_here(parts):
        raise _unsafe(name, "leads outside, or is too deep")
    return parts


def _odd_here(parts: list[str]) -> bool:
    """Windows also splits a name at a backslash or a colon, and drops its last dots and spaces."""
    return os.name == "nt" and any(
        ":" in part or PureWindowsPath(part).name != part.rstrip(". ") for part in parts
    )


def _stays_inside(target: str, depth: int) -> bool:
    """Allow `..` only at the start: after a name, which may be a link too, it leads anywhere."""
    parts = [part for part in target.split("/") if part not in ("", ".")]
    down = list(itertools.dropwhile(lambda part: part == "..", parts))
    inside = len(parts) - len(down) <= depth and ".." not in down
    return inside and not target.startswith("/") and not _odd_here(down)


def _write(path: str, entry: tarfile.TarInfo, content: IO[bytes]) -> None:
    mode = entry.mode & 0o777
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.writelines(file_chunks(content, entry.offset_data, entry.size))
    os.utime(path, (entry.mtime, entry.mtime))


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Tell the archive's faults from this machine's, such as a full disk."""
    try:
        yield
    except (FileExistsError, FileNotFoundError, NotADirectoryError, ConflictError) as error:
        raise _unsafe(name, "does not fit the rest of the archive") from error
    except (tarfile.TarError, ValueError, OverflowError, IndexError) as error:
        raise _unsafe(name, f"is invalid: {error}") from error


def _unsafe(name: str, why: str) -> LullwakeError:
    return UnsafeArchiveError(f"in the folder, {name!r:.200} {why}", code="unsafe_archive")

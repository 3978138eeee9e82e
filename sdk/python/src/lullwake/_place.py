"""Moves a finished download into place."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .errors import ConflictError


def scratch_for(target: Path) -> Path:
    """Make a private folder on the target's file system."""
    home = target if _is_folder(target) else target.parent
    home.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=".lullwake-", dir=home))


def place_file(content: Path, target: Path, mode: int) -> None:
    """Replace a file or a symlink, which may have come from a sandbox and so is not followed."""
    if target.exists() and not target.is_file():
        raise _in_the_way(target, "it is not a file, and the destination names the copy itself")
    # The file was made with what the umask allows, and gets no more than that.
    allowed = content.stat().st_mode
    content.chmod(mode & (allowed | (allowed & 0o444) >> 2))
    content.replace(target)


def move_in(folder: Path, target: Path) -> None:
    """Move a folder, or merge it with one that is there, following no link in that."""
    if target.is_symlink():
        raise _in_the_way(target, "it is a symlink; name the folder that it leads to")
    for source, to in list(_moves(folder, target)):
        source.replace(to)


def _moves(new: Path, to: Path) -> Iterator[tuple[Path, Path]]:
    if _is_folder(new) and _is_folder(to):
        for child in new.iterdir():
            yield from _moves(child, to / child.name)
    elif os.path.lexists(to) and _is_folder(new) != _is_folder(to):
        raise _in_the_way(to, "only one of it and its copy is a folder")
    else:
        yield new, to


def _is_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def _in_the_way(path: Path, why: str) -> ConflictError:
    return ConflictError(f"{os.fspath(path)!r} is in the way: {why}", code="already_exists")

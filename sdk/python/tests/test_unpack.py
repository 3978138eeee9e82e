"""Archives that only a sandbox with a false runner could send."""

import os
import tarfile

import pytest

from lullwake import ConflictError, UnsafeArchiveError
from lullwake._place import move_in, place_file, scratch_for
from lullwake._unpack import unpack


def entry(name, type=tarfile.REGTYPE, content=b"", **attributes):
    info = tarfile.TarInfo(name)
    info.type, info.size = type, len(content)
    for key, value in attributes.items():
        setattr(info, key, value)
    return info.tobuf() + content + bytes(-len(content) % 512)


def link(name, target):
    return entry(name, tarfile.SYMTYPE, linkname=target)


def unpacked(tmp_path, archive, keep_links=False):
    (tmp_path / "archive").write_bytes(archive)
    unpack(tmp_path / "archive", tmp_path / "new", keep_links=keep_links)
    return tmp_path / "new"


END = bytes(1024)
SPARSE = {"GNU.sparse.map": "0,1", "GNU.sparse.size": str(1 << 30)}
NEVER = {
    "parent": entry("a/../../outside/x") + END,
    "absolute": entry("/x") + END,
    "too deep": entry("a/" * 300 + "x") + END,
    "file through a link": link("a", "../outside") + entry("a/x") + END,
    "link through a link": link("a", "../outside") + link("a/x", "y") + END,
    "file over a link": link("a", "../outside/kept") + entry("a", content=b"x") + END,
    "hard link outside": entry("a", tarfile.LNKTYPE, linkname="../outside/kept") + END,
    "hard link through a link": link("a", "../outside")
    + entry("b", tarfile.LNKTYPE, linkname="a/kept")
    + END,
    "the folder as a link": link(".", "outside") + END,
    "fifo": entry("a", tarfile.FIFOTYPE) + END,
    "sparse": entry("a", content=b"x", pax_headers=SPARSE) + END,
    "huge header": entry("a", pax_headers={"comment": "x" * 100_000}) + END,
    "global header": tarfile.TarInfo.create_pax_global_header({"a": "b"}) + entry("a") + END,
    "impossible time": entry("a", mtime=1 << 80) + END,
    "cut in a file": entry("a", content=bytes(2000))[:1000],
    "cut between files": entry("a"),
    "damaged": entry("a") + b"x" * 512 + entry("b") + END,
    "empty": b"",
}


@pytest.mark.parametrize("name", NEVER)
def test_an_archive_is_refused_even_with_keep_links(tmp_path, name):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "kept").write_text("mine")
    with pytest.raises(UnsafeArchiveError):
        unpacked(tmp_path, NEVER[name], keep_links=True)
    assert os.listdir(tmp_path / "outside") == ["kept"]
    assert (tmp_path / "outside" / "kept").read_text() == "mine"


@pytest.mark.parametrize("target", ["/x", "../..", "../../new/x", "../self/.."])
def test_a_link_that_may_lead_outside_is_refused(tmp_path, target):
    with pytest.raises(UnsafeArchiveError, match="keep_links"):
        unpacked(tmp_path, link("self", ".") + link("a/b", target) + END)


def test_special_bits_are_dropped_and_hard_links_kept(tmp_path):
    new = unpacked(
        tmp_path, entry("a", mode=0o4700) + entry("b", tarfile.LNKTYPE, linkname="a") + END
    )
    assert (new / "a").stat().st_mode & 0o7777 == 0o700
    assert (new / "a").samefile(new / "b")


def test_a_link_from_an_earlier_download_is_not_written_through(tmp_path):
    outside, copy = tmp_path / "outside", tmp_path / "copy"
    outside.mkdir()
    copy.mkdir()
    (copy / "z").symlink_to(outside)
    new = unpacked(tmp_path, entry("a") + entry("z/x") + END)
    for target in copy, copy / "z":
        with pytest.raises(ConflictError):
            move_in(new, target)
    assert (os.listdir(outside), os.listdir(copy)) == ([], ["z"])


def test_a_download_is_not_staged_through_a_link(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "copy").symlink_to("outside")
    assert scratch_for(tmp_path / "copy").parent == tmp_path
    assert os.listdir(tmp_path / "outside") == []


def test_a_file_does_not_replace_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "content").touch()
    with pytest.raises(ConflictError):
        place_file(tmp_path / "content", tmp_path / "pipe", 0o644)

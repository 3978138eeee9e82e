import filecmp
import hashlib
import io
import os
import random
import tracemalloc

import pytest

from lullwake import (
    ConflictError,
    DeniedError,
    InvalidError,
    LimitError,
    NotFoundError,
    UnsafeArchiveError,
    WorkCancelledError,
)


async def test_files(box):
    files = box.files
    await files.write("f/a.txt", "żółw\r\n", mode=0o755)
    await files.write("f/a.txt", io.BytesIO(b"two"), append=True)
    await files.edit("f/a.txt", "two", "2")
    assert await files.read("f/a.txt") == "żółw\r\n2"
    await files.write("f/empty", "")
    assert await files.read("f/empty") == ""
    reading, writing = os.pipe()
    os.write(writing, b"\xff\x00")
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        await files.write("f/b", pipe)
    await files.mkdir("f/d/e")
    await files.move("f/b", "f/d/c")
    assert await files.read_bytes("f/d/c") == b"\xff\x00"
    listing = await files.list("f", recursive=True)
    assert [entry.path for entry in listing] == ["a.txt", "d", "d/c", "d/e", "empty"]
    assert not listing.truncated
    entry = await files.stat("f/a.txt")
    assert (entry.type, entry.size, entry.mode) == ("file", 10, "0755")
    assert entry.modified.tzinfo
    assert await files.exists("f/d")
    await files.remove("f/d", recursive=True)
    assert not await files.exists("f/d")
    assert not await files.exists("f/a.txt/x")


async def test_file_names(box):
    home = (await box.run("pwd")).stdout.strip()
    for name in ["a b+c", "100%2F", "a?b=c&d", "#x", "n/../up", "日本語", "a\nb", f"{home}/abs"]:
        await box.files.mkdir("n")
        await box.files.write(name, name)
        assert (await box.run(["cat", name])).stdout == name
        assert await box.files.read(name) == name


async def test_file_errors(box, lw):
    await box.files.write("e/twice", "a a")
    for error, code, call in [
        (NotFoundError, "not_found", lambda: box.files.read("missing")),
        (NotFoundError, "not_found", lambda: box.files.stat("missing")),
        (NotFoundError, "not_found", lambda: box.files.watch("missing")),
        (ConflictError, "is_directory", lambda: box.files.read("e")),
        (ConflictError, "not_empty", lambda: box.files.remove("e")),
        (ConflictError, "many_matches", lambda: box.files.edit("e/twice", "a", "b")),
        (InvalidError, "invalid_path", lambda: box.files.write_many({"../x": ""})),
        (DeniedError, "denied", lambda: lw.session(profile="strict").files.write("x", "")),
    ]:
        with pytest.raises(error) as caught:
            await call()
        assert caught.value.code == code


async def test_file_own_id(box):
    for name, content in [("small", b"x"), ("large", random.randbytes(2 << 20))]:
        for _ in range(2):
            await box.files.write(name, content, append=True, id=name)
        assert await box.files.read_bytes(name) == content


async def test_large_file(box, tmp_path):
    source, copy = tmp_path / "source", tmp_path / "new" / "copy"
    with source.open("wb") as file:
        file.writelines(random.randbytes(1 << 20) for _ in range(64))
    source.chmod(0o700)
    tracemalloc.start()
    try:
        await box.files.upload(source, "big")
        await box.files.download("big", copy)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert filecmp.cmp(source, copy, shallow=False)
    assert copy.stat().st_mode & 0o777 == 0o700
    assert peak < 16 << 20
    await box.files.remove("big")
    source.unlink()
    copy.unlink()


async def test_gateway_restart_download(fragile, box, restart):
    # More than the sockets' buffers hold.
    made = await box.run("head -c 24000000 /dev/urandom | tee cut | sha256sum")
    digest, is_cut = hashlib.sha256(), False
    async for chunk in fragile.files.read_stream("cut"):
        digest.update(chunk)
        is_cut = is_cut or restart()
    assert digest.hexdigest() == made.stdout[:64]
    await box.files.remove("cut")


async def test_many_files(box):
    await box.files.write_many({f"{n % 10}/{n}": f"{n}\n" for n in range(1000)}, "many")
    assert (await box.run("cat many/*/* | sort -n")).stdout.split() == [*map(str, range(1000))]


async def test_folders(box, tmp_path):
    source, copy, long = tmp_path / "source", tmp_path / "copy", "ż" * 120
    (source / "a" / "empty").mkdir(parents=True)
    (source / long).write_text("long")
    (source / "run").write_text("#!/bin/sh\necho ran")
    (source / "run").chmod(0o700)
    (source / "a" / "link").symlink_to("../run")
    await box.files.upload(source, "tree")
    assert (await box.run("tree/a/link")).stdout == "ran\n"
    await box.files.download("tree", copy)
    assert (copy / long).read_text() == "long"
    assert (copy / "run").stat().st_mode & 0o777 == 0o700
    assert os.readlink(copy / "a" / "link") == "../run"
    assert (copy / "a" / "empty").is_dir()

    (copy / "mine").touch()
    await box.files.write("tree/run", "new")
    await box.files.download("tree", copy)
    assert (copy / "run").read_text() == "new"
    assert sorted(os.listdir(copy)) == ["a", "mine", "run", long]


async def test_hostile_folder(box, tmp_path):
    await box.run("mkdir bad && seq 10000 > bad/a && ln -s ../secret bad/z", check=True)
    with pytest.raises(UnsafeArchiveError, match="leads outside"):
        await box.files.download("bad", tmp_path / "copy")
    with pytest.raises(LimitError):
        await box.files.download("bad", tmp_path / "copy", max_size=10_000, keep_links=True)
    assert os.listdir(tmp_path) == []
    await box.files.download("bad", tmp_path / "copy", keep_links=True)
    assert os.readlink(tmp_path / "copy" / "z") == "../secret"


async def test_watch(box):
    await box.files.mkdir("watched")
    watch, seen = await box.files.watch("watched"), []
    await box.files.write("watched/a", "1")
    async for change in watch:
        seen.append(change.path)
        await watch.close()
    assert seen == ["a"]
    with pytest.raises(WorkCancelledError):
        await box.attach(watch.id).wait()

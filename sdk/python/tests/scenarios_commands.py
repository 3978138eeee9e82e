import hashlib
import random
import signal
import uuid
from datetime import timedelta
from functools import partial

import pytest

from lullwake import (
    CommandError,
    ConflictError,
    DeniedError,
    InvalidError,
    WorkCancelledError,
    WorkTimeoutError,
)
from tasks_async import interrupted, together


def until(path):
    return f"until [ -e {path} ]; do sleep 0.02; done"


async def read_until(process, text):
    seen = ""
    async for output in process:
        if text in (seen := seen + output.text):
            return
    pytest.fail(f"{text!r} is not in {seen!r}")


async def test_run(box):
    await box.files.mkdir("there")
    line = 'basename "$PWD"; cat; echo $WORD >&2'
    result = await box.run(line, cwd="there", env={"WORD": "żółw"}, stdin="in")
    assert (result.stdout, result.stderr, result.exit_code) == ("there\nin", "żółw\n", 0)
    assert result.ok
    assert not result.truncated
    assert (await box.run(["printf", "%s", "$HOME; *"])).stdout == "$HOME; *"
    assert (await box.run("wc -c", stdin=bytes(600_000))).stdout.strip() == "600000"
    assert (await box.run("head -c 1", stdin="x" * 600_000)).stdout == "x"
    with pytest.raises(InvalidError, match="timeout"):
        await box.run("true", timeout="soon")


async def test_exit_code(box):
    result = await box.run("echo no >&2; exit 3")
    assert (result.ok, result.outcome, result.exit_code) == (False, "failed", 3)
    with pytest.raises(CommandError, match="exit code 3\nno") as caught:
        await box.run("echo no >&2; exit 3", check=True)
    assert caught.value.result.stderr == "no\n"


async def test_whole_output(box):
    content = "€🙂".encode() * 150_000 + b"\xff\x00\xe2\x82"
    await box.files.write("whole", content)
    texts = []
    result = await box.run("cat whole", on_stdout=texts.append)
    assert result.stdout_bytes == content
    assert "".join(texts) == result.stdout == content.decode(errors="replace")
    assert not result.truncated


async def test_cut_output(lw):
    result = await lw.session(profile="small").run("seq 100000")
    assert result.ok
    assert result.truncated
    assert result.stdout.startswith("1\n2\n")
    assert result.data.stdout.endswith("\n100000\n")


async def test_stream(box):
    process = await box.start(f"echo one; {until('go1')}; echo two >&2")
    await read_until(process, "one\n")
    await box.files.write("go1", "")
    assert [(out.stream, out.text) async for out in process] == [("stderr", "two\n")]
    assert (await process.wait()).stdout == "one\n"

    result = await box.run(
        f"echo go2; {until('go2')}; echo done >&2",
        on_stdout=lambda text: box.files.write(text.strip(), "", queue=False),
        on_stderr=(errors := []).append,
    )
    assert errors == [result.stderr] == ["done\n"]


async def test_timeout(box):
    with pytest.raises(WorkTimeoutError) as caught:
        await box.run("echo so far; sleep 60", timeout=timedelta(seconds=0.5))
    assert caught.value.result.stdout == "so far\n"


async def test_own_id(box):
    line, id = "echo x >> once; cat once; seq 20000", "a/b?c#d%2F.."
    first, second = [await box.run(line, id=id) for _ in range(2)]
    assert first.stdout == second.stdout == (await box.attach(id).wait()).stdout
    assert await box.files.read("once") == "x\n"
    with pytest.raises(ConflictError) as caught:
        await box.run("true", id=id)
    assert caught.value.code == "id_reused"


async def test_reused_id(box):
    first = await box.start("cat", stdin_open=True, id="taken")
    # So that what reuses the id is not rejected at once.
    await box.send("dev.lullwake.exec", {"command": "sleep 1"})
    sent = await box.send("dev.lullwake.exec", {"command": "wc"}, id="taken")
    for call in (
        sent.kill,
        sent.cancel,
        partial(box.start, "wc", stdin_open=True, id="taken"),
        partial(box.run, "wc", stdin=bytes(300_000), id="taken"),
        partial(sent.write, "theirs"),
        sent.wait,
    ):
        with pytest.raises(ConflictError) as caught:
            await call()
        assert caught.value.code == "id_reused"
    assert (await box.start("cat", stdin_open=True, id="taken")).pid == first.pid
    await first.write("mine")
    await first.close_stdin()
    assert (await first.wait()).stdout == "mine"


async def test_attach(box, connect):
    process = await box.start(f"echo one; {until('go3')}; echo two")
    await read_until(process, "one")
    other = connect().session(box.name).attach(process.id)
    await read_until(other, "one")
    await box.files.write("go3", "")
    assert (await other.wait()).stdout == "one\ntwo\n"


async def test_interrupt(box):
    id = str(uuid.uuid4())
    await interrupted(lambda stop: box.run("echo on; sleep 600", id=id, on_stdout=stop))
    with pytest.raises(WorkCancelledError):
        await box.attach(id).wait()

    with pytest.raises(ZeroDivisionError):
        await box.run("echo on; sleep 600", id=id + "2", on_stdout=lambda _: 1 / 0)
    with pytest.raises(WorkCancelledError):
        await box.attach(id + "2").wait()

    process = await box.start(f"echo on; {until('go4')}; echo off")
    await interrupted(lambda stop: process.wait(on_stdout=stop))
    await box.files.write("go4", "")
    rest = []
    assert (await process.wait(on_stdout=rest.append)).stdout == "on\noff\n"
    assert rest == ["off\n"]


async def test_input(box):
    content = random.randbytes(1 << 20)
    process = await box.start("sha256sum", stdin_open=True)
    await process.write("first")
    await process.write(content)
    await process.close_stdin()
    assert (await process.wait()).stdout[:64] == hashlib.sha256(b"first" + content).hexdigest()
    with pytest.raises(ConflictError):
        await process.write("late")


async def test_signal(box, lw):
    process = await box.start("trap 'echo got' USR1; echo on; while :; do sleep 0.02; done")
    assert (process.id, process.pid) in [(each.id, each.pid) for each in await box.processes()]
    await read_until(process, "on")
    for name in "USR1", signal.SIGUSR1:
        await process.signal(name)
        await read_until(process, "got")
    await process.kill()
    assert (await process.wait()).signal == "SIGKILL"
    await process.kill()

    process = await box.start("sleep 600")
    await process.cancel()
    with pytest.raises(WorkCancelledError):
        await process.wait()
    async with await box.start("sleep 600") as process:
        pass
    with pytest.raises(WorkCancelledError):
        await process.wait()
    with pytest.raises(DeniedError):
        await lw.session(profile="strict").start("rm nothing")


async def test_unqueued(box):
    async def overtake(_):
        assert await box.files.read("log", queue=False) == "building\n"
        await box.run("touch go5", queue=False)

    assert (await box.run(f"echo building > log; echo; {until('go5')}", on_stdout=overtake)).ok


async def test_terminal(box):
    async with await box.terminal(rows=30, cols=100) as shell:
        await shell.write("stty size\n")
        await read_until(shell, "30 100")
        await shell.resize(40, 120)
        await shell.write("stty size; exit 7\n")
        await read_until(shell, "40 120")
        assert (await shell.wait()).exit_code == 7


async def test_many_at_once(box):
    results = await together([partial(box.run, f"echo {n}", queue=False) for n in range(100)])
    assert [result.stdout for result in results] == [f"{n}\n" for n in range(100)]


async def test_gateway_restart(fragile, box, restart):
    texts = []

    async def cut(text):
        if not texts:
            restart()
            await box.files.write("go6", "", queue=False)
        texts.append(text)

    line = f"echo x >> runs; seq 100; {until('go6')}; seq 101 200000"
    result = await fragile.run(line, on_stdout=cut)
    assert "".join(texts) == result.stdout == "".join(f"{n}\n" for n in range(1, 200_001))
    assert not result.truncated
    assert await box.files.read("runs") == "x\n"


async def test_gateway_restart_input(fragile, box, restart):
    # The command stops reading, so that a write is under way when the gateway dies.
    line = f"dd bs=1 count=1 2>/dev/null; {until('go7')}; cat"
    process, content = await fragile.start(line, stdin_open=True), random.randbytes(1 << 20)

    async def cut():
        await read_until(box.attach(process.id), ">")
        restart()
        await box.files.write("go7", "")

    await together([partial(process.write, b">" + content), cut])
    await process.close_stdin()
    assert (await process.wait()).stdout_bytes == b">" + content


async def test_gateway_restart_events(fragile, box, restart):
    ids, seen = [str(uuid.uuid4()) for _ in range(4)], []
    await box.run("true", id=ids[0])
    async for event in fragile.events(kind="result", last=1):
        seen.append(event.attributes["causationid"])
        if len(seen) == len(ids):
            break
        if len(seen) == 2:
            restart()
        await box.run("true", id=ids[len(seen)])
    assert seen == ids

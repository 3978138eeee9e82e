import http.client
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest

from lullwake import AuthError, ConflictError, InvalidError, NotFoundError, SessionClosedError
from tasks_async import sleep


async def reaches(box, state):
    while (await box.status()).state != state:
        await sleep(0.02)


async def test_lifecycle(lw):
    box = lw.session()
    with pytest.raises(NotFoundError):
        await box.status()
    with pytest.raises(InvalidError):
        await lw.session("..").status()
    labels = {"owner": box.name}
    await box.open(
        env={"WORD": "hi"}, labels=labels, idle_timeout=timedelta(hours=1), doze_for="1h"
    )
    await box.run("echo $WORD > note")
    assert [each.session async for each in lw.sessions(labels=labels)] == [box.name]
    assert (await box.status()).labels == labels
    latest = await box.history(limit=1)
    assert [(item.text, item.exit_code) for item in latest.ended] == [("echo $WORD > note", 0)]
    earlier = await box.history(before=latest.next)
    assert [item.type for item in earlier.ended] == ["dev.lullwake.session.open"]
    await box.doze()
    await reaches(box, "dozing")
    await box.suspend()
    await reaches(box, "suspended")
    assert [each async for each in lw.sessions(labels=labels, states=["idle", "running"])] == []
    await box.wake()
    assert await box.files.read("note") == "hi\n"
    await box.close()
    with pytest.raises(SessionClosedError):
        await box.run("true")


async def test_listing(lw):
    run = uuid.uuid4().hex
    first = await lw.session(run + "-b").open(labels={"team": "Red" + run})
    second = await lw.session(run + "-a").open()

    async def names(**filters):
        return [each.session async for each in lw.sessions(**filters)]

    assert await names(prefix=run, order="oldest") == [first.name, second.name]
    assert await names(search="=red" + run, profile="default") == [first.name]
    opened = (await first.status()).opened_at + timedelta(microseconds=1)
    assert await names(prefix=run, opened_after=opened, order="newest") == [second.name]


async def test_usage(lw):
    began = datetime.now(UTC)
    async with lw.temporary(labels={"team": "red"}) as box:
        await box.run("true")
    used = await lw.usage(session=box.name, from_=began.date())
    assert [(row.session, row.commands) for row in used.rows] == [(box.name, 1)]
    assert used.total.awake_seconds > 0
    stepped = await lw.usage(session=box.name, from_=began, by="label:team", step=3600)
    assert [(row.value, row.start) for row in stepped.rows] == [("red", stepped.from_)]
    with pytest.raises(InvalidError, match="must be before"):
        await lw.usage(from_="2030-01-02", to="2030-01-01")


async def test_temporary(lw):
    async with lw.temporary(env={"WORD": "hi"}) as box:
        assert (await box.run("echo $WORD")).stdout == "hi\n"
        await box.start("sleep 600")
    await reaches(box, "closed")
    with pytest.raises(ZeroDivisionError):
        async with lw.temporary() as box:
            raise ZeroDivisionError
    await reaches(box, "closed")


async def test_link(box):
    await box.files.write("site/page.txt", "served")
    serve = (
        "import http.server as h; s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler);"
        "import os; os.write(1, b'%d' % s.server_port); s.serve_forever()"
    )
    async with await box.start(["python3", "-c", serve], cwd="site") as server:
        async for output in server:
            link = urlsplit((await box.link(int(output.text), path="/page.txt")).url)
            break
        # Only browsers know that names under localhost are the loopback.
        with closing(http.client.HTTPConnection("127.0.0.1", link.port)) as browser:
            browser.request("GET", f"{link.path}?{link.query}", headers={"Host": link.netloc})
            with browser.getresponse() as entry:
                entry.read()
            cookie = entry.headers["Set-Cookie"].partition(";")[0]
            browser.request("GET", "/page.txt", headers={"Host": link.netloc, "Cookie": cookie})
            assert browser.getresponse().read() == b"served"


async def test_token(box, lw, connect):
    token = await box.token(ttl="5m")
    assert token.token not in repr(token)
    narrowed = connect(lw.url, token.token)
    assert (await narrowed.session(box.name).run("true")).ok
    with pytest.raises(AuthError):
        await narrowed.session().run("true")


async def test_lasting_link(box):
    await box.start("true")
    link = await box.link(3000, lasting=True, name="review", localhost=True)
    assert link.expires_at is None
    listed = [(known.id, known.name, known.port) for known in await box.links()]
    assert listed == [(link.id, "review", 3000)]
    await box.revoke_link(link)
    assert await box.links() == []
    with pytest.raises(NotFoundError, match=link.id):
        await box.revoke_link(link.id)


async def test_scopes(box, lw, connect):
    async def only(scope):
        token = await box.token(scopes=[scope])
        assert token.scopes == [scope]
        return connect(lw.url, token.token).session(box.name)

    runner, writer = await only("exec"), await only("files")
    await writer.files.write("note", "hi")
    assert (await runner.run("cat note")).stdout == "hi"
    async with await runner.start("cat", stdin_open=True) as process:
        await process.write("ho")
        await process.close_stdin()
        assert (await process.wait()).stdout == "ho"
    with pytest.raises(AuthError, match="needs the scope exec"):
        await writer.run("true")
    with pytest.raises(AuthError, match="needs the scope files"):
        await runner.token(scopes=["exec", "files"])
    with pytest.raises(InvalidError, match="empty"):
        await box.token(scopes=[])


async def test_prompt(lw):
    events, printed = [], []
    result = await lw.session(profile="agent").prompt({"ask": ["ż", 1]}, on_event=events.append)
    assert result.reply == {"ask": ["ż", 1]}
    assert [event.type for event in events] == ["com.example.thinking"]
    result = await lw.session(profile="printer").prompt("hi", on_stdout=printed.append)
    assert printed == [result.stdout] == ["thinking\n"]


async def test_events(lw):
    box = lw.session(profile="agent")
    first = await box.send("com.example.comment", {"n": 1})
    assert (await first.wait()).reply == {"n": 1}
    second = await box.send("dev.lullwake.exec", {"command": "echo hi"})
    assert (await second.wait()).stdout == "hi\n"
    results = [event async for event in box.events(kind="result", follow=False)]
    assert [event.attributes["causationid"] for event in results] == [first.id, second.id]
    later = box.events(kind="output", after=results[0].cursor, follow=False)
    assert [event.data["text"] async for event in later] == ["hi\n"]


async def test_alarm(lw):
    box, word = await lw.session(profile="agent").open(), uuid.uuid4().hex
    due = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    id = await box.set_alarm(at=due, name="tomorrow")
    assert [(each.id, each.name, each.at) for each in (await box.status()).alarms] == [
        (id, "tomorrow", due)
    ]
    await box.cancel(id)
    assert not (await box.status()).alarms
    await box.suspend()
    await box.set_alarm(after=0.3, prompt=word)
    async for event in box.events(kind="result"):
        if event.data.get("reply") == word:
            break
    assert (await box.status()).launch == "resume"


async def test_snapshot(lw):
    box = lw.session()
    await box.files.write("note", "before")
    taken = await box.snapshot(name="first", labels={"owner": box.name})
    assert taken.size >= len("before")
    assert [each.id async for each in lw.snapshots.list(session=box.name)] == [taken.id]
    assert [each.id async for each in lw.snapshots.list(labels={"owner": box.name})] == [taken.id]
    assert (await lw.snapshots.get(f"{box.name}/first")).id == taken.id
    await box.files.write("note", "after")
    await box.rollback("first")
    assert await box.files.read("note") == "before"
    async with lw.temporary(from_snapshot=taken) as copy:
        assert await copy.files.read("note") == "before"
    await lw.snapshots.delete(taken)
    with pytest.raises(NotFoundError):
        await lw.snapshots.get(taken)


async def test_audit_and_purge(lw):
    box, began = lw.session(), datetime.now(UTC) - timedelta(minutes=1)
    await box.run("echo private", id="first")
    await box.close(id="second")
    entries = []
    while len(entries) < 2:
        entries = [e async for e in lw.audit(session=box.name, since=began, oldest_first=True)]
    assert [(e.id, e.action, e.text, e.outcome) for e in entries] == [
        ("first", "exec", "echo private", "ok"),
        ("second", "session.close", None, "ok"),
    ]
    assert entries[0].actor.via == "http"
    assert [e.id async for e in lw.audit(session=box.name, after=entries[1].cursor)] == ["first"]
    assert [kept.what for kept in await box.purge()] == ["ids", "usage", "audit"]
    assert [e.text async for e in lw.audit(session=box.name, action="exec")] == [None]


async def test_fork(lw):
    box = await lw.session().open(env={"WORD": "hi"})
    await box.files.write("note", "shared ")
    forks = [*await box.fork_many(2), await box.fork(box.name + "-named")]
    for n, fork in enumerate(forks):
        await fork.run(f"echo $WORD {n} >> note")
    assert [await fork.files.read("note") for fork in forks] == [
        f"shared hi {n}\n" for n in range(3)
    ]
    assert forks[2].name == box.name + "-named"
    with pytest.raises(ConflictError):
        await box.fork(forks[0].name)
    assert await box.files.read("note") == "shared "
    assert [each async for each in lw.snapshots.list(session=box.name)] == []

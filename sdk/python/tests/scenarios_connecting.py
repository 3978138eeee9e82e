import os
import socket

import pytest

from lullwake import AuthError, ConfigError, UnavailableError


async def test_finds_dev(lw):
    assert (await lw.session().run("echo hi")).stdout == "hi\n"


async def test_reads_environment(connect, box, token, monkeypatch):
    monkeypatch.setenv("LULLWAKE_URL", os.environ["LULLWAKE_TEST_GATEWAY"] + "/")
    monkeypatch.setenv("LULLWAKE_TOKEN", token + "\n")
    lw = connect()
    assert lw.url == os.environ["LULLWAKE_TEST_GATEWAY"]
    assert (await lw.session(box.name).run("true")).ok


async def test_no_connection(connect, lw, monkeypatch, tmp_path):
    with pytest.raises(ConfigError, match="LULLWAKE_TOKEN"):
        connect(lw.url)
    monkeypatch.setenv("LULLWAKE_DIR", str(tmp_path))
    with pytest.raises(ConfigError, match=r"'lullwake dev'.*LULLWAKE_URL and LULLWAKE_TOKEN"):
        connect()


async def test_bad_token(connect, lw):
    with pytest.raises(AuthError) as caught:
        await connect(lw.url, "wrong").session().run("true")
    assert (caught.value.status, caught.value.code) == (401, "unauthorized")


async def test_unreachable(connect):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(UnavailableError, match=url) as caught:
            await connect(url, "token", retry_for=0.1).session().run("true", id="mine")
    assert caught.value.id == "mine"

"""Faults that a real gateway cannot be made to show on cue."""

import io
import json
import os
import pickle
import socket

import httpx
import pytest

from lullwake import (
    ConfigError,
    ConflictError,
    InvalidError,
    LimitError,
    Lullwake,
    UnavailableError,
    WorkCancelledError,
    WorkLostError,
)

RECEIPT = b'{"url": "/work"}'


def scripted(*responses, retry_for=60):
    """Return a session whose gateway answers in turn, and the requests that it gets."""
    requests, script = [], iter(responses)

    def answer(request):
        requests.append(request)
        return next(script)

    http = httpx.Client(transport=httpx.MockTransport(answer))
    return Lullwake("http://127.0.0.1", "token", http=http, retry_for=retry_for).session(
        "s"
    ), requests


def event(cursor, type, **data):
    line = json.dumps({"id": "e", "type": "dev.lullwake." + type, "data": data})
    return f"id: {cursor}\ndata: {line}\n\n".encode()


def out(offset, text):
    return event(f"at{offset}", "output", stream="stdout", offset=offset, text=text)


def result(**data):
    return event("end", "result", **{"outcome": "ok", "exitCode": 0, **data})


def stream(*parts):
    return httpx.Response(200, content=(bytes([byte]) for byte in b"".join(parts)))


def broken(content, **headers):
    def body():
        yield content
        raise httpx.ReadError("reset")

    return httpx.Response(200, content=body(), headers=headers)


def problem(status, code):
    headers = {"Content-Type": "application/problem+json"}
    return httpx.Response(status, json={"code": code, "detail": code}, headers=headers)


def test_each_try_has_the_same_id_and_a_half_event_is_not_taken():
    box, requests = scripted(
        httpx.Response(502),
        problem(429, "rate_limited"),
        broken(out(0, "a") + out(1, "b")[:-1]),
        stream(b":\n\n"),
        stream(out(0, "ab"), result(stdoutBytes=2)),
    )
    done = box.run("x")
    assert (done.stdout, done.truncated) == ("ab", False)
    assert {request.headers["Idempotency-Key"] for request in requests} == {done.id}
    assert [request.headers.get("Last-Event-ID") for request in requests[2:]] == [
        None,
        "at0",
        "at0",
    ]


@pytest.mark.parametrize(
    ("answers", "stdout", "truncated"),
    [
        ([out(0, "a"), out(2, "c"), result(stdoutBytes=3)], "ac", True),
        ([out(0, "a"), result(stdoutBytes=3)], "a", True),
        ([result(stdoutBytes=3, stdout="abc")], "abc", False),
        ([result(stdoutBytes=3, stdout="c", stdoutOmitted=2)], "c", True),
        ([result(stdoutBytes=3)], "", True),
        ([result(stdout="", stdoutOmitted=3)], "", True),
    ],
)
def test_output_that_has_expired_is_owned_up_to(answers, stdout, truncated):
    done = scripted(stream(*answers))[0].run("x")
    assert (done.stdout, done.truncated) == (stdout, truncated)


def test_results_that_have_expired_are_owned_up_to():
    gone = result(mainResult=0, resultsObject={"name": "gone", "size": 1, "sha256": "0"})
    done = scripted(stream(gone))[0].run_code("x")
    assert (done.results, done.text, done.truncated) == ([], None, True)
    assert "truncated=True" in repr(done)


@pytest.mark.parametrize("outcome", ["lost", "cancelled"])
def test_input_that_ends_with_its_command_gives_way_to_that_result(outcome):
    ended = result(outcome=outcome)
    box, _ = scripted(stream(RECEIPT), stream(ended), stream(out(0, "a"), ended))
    with pytest.raises((WorkLostError, WorkCancelledError)) as caught:
        box.run("x", stdin=bytes(300_000), id="mine")
    assert (caught.value.id, caught.value.result.stdout) == ("mine", "a")


@pytest.mark.parametrize("truncated", [False, True])
def test_a_list_of_processes_says_whether_it_is_whole(truncated):
    box, _ = scripted(stream(result(processes=[], truncated=truncated)))
    assert box.processes().truncated is truncated


def test_a_final_answer_is_not_tried_again():
    lost = result(outcome="lost", reason="sandbox_died")
    box, requests = scripted(problem(429, "quota"), stream(out(0, "a"), lost))
    with pytest.raises(LimitError):
        box.run("x")
    with pytest.raises(WorkLostError) as caught:
        box.run("x")
    assert len(requests) == 2
    assert pickle.loads(pickle.dumps(caught.value)).result.stdout == "a"


@pytest.mark.parametrize(
    ("call", "first_answer"),
    [
        (lambda box, id: box.start("x", id=id), RECEIPT),
        (lambda box, id: box.run("x", stdin=bytes(300_000), id=id), RECEIPT),
        (lambda box, id: box.attach("x").write(bytes(300_000), id=id), result()),
    ],
)
def test_a_call_that_gives_up_halfway_can_be_repeated_with_the_errors_id(call, first_answer):
    def keys(id):
        box, requests = scripted(stream(first_answer), problem(503, "unavailable"), retry_for=0)
        with pytest.raises(UnavailableError) as caught:
            call(box, id)
        assert len(requests) == 2
        return caught.value.id, requests[0].headers["Idempotency-Key"]

    id, key = keys(None)
    assert keys(id) == (id, key)


def test_an_upload_starts_again_where_the_file_stood():
    box, requests = scripted(problem(503, "unavailable"), httpx.Response(204))
    file = io.BytesIO(b"skip this")
    file.seek(5)
    box.files.write("a", file, append=True)
    assert [request.content for request in requests] == [b"this", b"this"]
    assert len({request.headers["Idempotency-Key"] for request in requests}) == 1


def test_two_versions_of_a_file_are_never_joined(tmp_path):
    changed = [broken(b"old", ETag='"1"'), problem(412, "changed")]
    with pytest.raises(ConflictError):
        list(scripted(*changed)[0].files.read_stream("a"))
    box, _ = scripted(
        broken(b"old", ETag='"1"'), problem(412, "changed"), broken(b"n"), stream(b"new")
    )
    box.files.download("a", tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == b"new"


def test_a_dev_that_was_killed_is_reported_soon(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        info = {"httpUrl": f"http://127.0.0.1:{deaf.getsockname()[1]}", "token": "t"}
        (tmp_path / "connection.json").write_text(json.dumps(info))
        with pytest.raises(UnavailableError, match="'lullwake dev'"):
            Lullwake(dir=tmp_path, retry_for=3600).session().run("x")


def test_https_to_a_server_without_it_is_reported_at_once():
    with Lullwake() as dev, pytest.raises(ConfigError, match="https://"):
        Lullwake(dev.url.replace("http", "https"), "token").session().run("x")


def test_a_number_is_not_content():
    with pytest.raises(TypeError):
        scripted()[0].run("x", stdin=5)
    with pytest.raises(TypeError, match="not int"):
        scripted()[0].files.write("x", 5)


def test_a_forked_process_has_connections_of_its_own():
    with Lullwake() as lw:
        list(lw.sessions(states=["failed"]))
        parents = lw._transport._idle[0]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "getpid", lambda: 0)
            assert lw._transport._take() is not parents
        parents.close()


@pytest.mark.parametrize(
    ("url", "token"), [("example.com", "t"), ("http://", "t"), ("http://127.0.0.1", "se\ncret")]
)
def test_bad_settings_are_refused_without_showing_the_token(url, token):
    with pytest.raises(ConfigError) as caught:
        Lullwake(url, token)
    assert "cret" not in str(caught.value)


@pytest.mark.parametrize("id", ["", "a\nb", "ż"])
def test_an_id_that_no_header_can_hold_is_refused(id):
    with pytest.raises(InvalidError):
        scripted()[0].run("x", id=id)

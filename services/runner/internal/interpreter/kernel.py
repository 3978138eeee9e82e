"""Runs the runner's code on ipykernel, whose messages it takes in place of ZeroMQ.

So the kernel listens nowhere. interpreter.go describes what passes over standard input.
"""

from __future__ import annotations

import asyncio
import base64
import contextlib
import datetime
import io
import json
import logging
import math
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Coroutine
from typing import Any, cast

LONGEST_ERROR = 1 << 20
OWN_FRAME = "File <lullwake>"
COLUMNS = "application/vnd.lullwake.columns+json"
LONGEST_VALUE = 4 << 20


class Channel:
    """The socket to the runner, and the interrupts that must not cut a message on it in two."""

    def __init__(self) -> None:
        self.socket = socket.socket(fileno=os.dup(0))
        self.requests = self.socket.makefile("rb")
        self.lock = threading.RLock()
        self.pid = os.getpid()
        self.running = self.sending = self.deferred = False
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)

    def send(self, word: str, payload: bytes = b"") -> None:
        on_main = threading.current_thread() is threading.main_thread()
        with self.lock:
            self.sending = on_main
            self.socket.sendall(b"%s %d\n%s" % (word.encode(), len(payload), payload))
            self.sending = False
        if on_main and self.deferred:
            self.deferred = False
            self.interrupt()

    def show(self, word: str, payload: bytes) -> None:
        """Drops what a forked child displays, or a thread between two runs."""
        if os.getpid() == self.pid:
            with self.lock:
                if self.running:
                    self.send(word, payload)

    def interrupt(self, *_: object) -> None:
        if self.sending:
            self.deferred = True
        elif self.running:
            raise KeyboardInterrupt


channel = Channel()

try:
    from ipykernel.ipkernel import IPythonKernel
    from jupyter_client.jsonutil import json_clean, json_default
    from jupyter_client.session import Session
    from traitlets.config import Config
except ImportError as missing:
    channel.send("missing", str(missing).encode(errors="replace"))
    sys.exit(1)


def encode(value: object) -> bytes:
    try:
        text = json.dumps(value, default=json_default, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        text = json.dumps(json_clean(value), default=json_default, ensure_ascii=False)
    return text.encode(errors="replace")


def plain(value: Any, room: list[int]) -> Any:
    """Returns a value as JSON can hold it, or raises. Each part uses up some of the room."""
    room[0] -= 8 + (len(value) if isinstance(value, str) else 0)
    if room[0] < 0:
        raise OverflowError
    if isinstance(value, dict):
        return {str(plain(key, room)): plain(item, room) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item, room) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if type(value).__module__ == "numpy" and value.size <= room[0]:
        return plain(value.tolist(), room)
    raise TypeError


def forms_for_programs(value: Any) -> dict[str, Any]:
    """Has none for a value that is too large, or has a part that JSON cannot hold."""
    frame = getattr(sys.modules.get("pandas"), "DataFrame", None)
    with contextlib.suppress(TypeError, OverflowError, RecursionError, AttributeError):
        if isinstance(value, (dict, list)):
            return {"application/json": plain(value, [LONGEST_VALUE])}
        if frame and isinstance(value, frame) and value.size <= LONGEST_VALUE // 8:
            return {
                COLUMNS: plain({str(name): list(c) for name, c in value.items()}, [LONGEST_VALUE])
            }
    return {}


class Publisher(Session):
    """Takes what the kernel publishes."""

    def begin(self) -> None:
        self.failure: dict[str, Any] | None = None
        # A display with an id may be updated, so only its last form is passed on.
        self.held: dict[str, bytes] = {}

    def send(self, stream: Any, message: Any, content: Any = None, *_: Any, **__: Any) -> None:  # type: ignore[override]
        kind = message
        if not isinstance(message, str):
            kind, content = message["header"]["msg_type"], message["content"]
        if kind == "error":
            self.failure = content
        elif kind == "execute_result":
            channel.show("result", encode(content["data"]))
        elif kind in ("display_data", "update_display_data") and content["data"]:
            if name := content.get("transient", {}).get("display_id"):
                self.held[name] = encode(content["data"])
            else:
                channel.show("display", encode(content["data"]))


class Kernel:
    """Its event loop runs only between runs and for await, so that asyncio.run works."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.publisher = Publisher()
        self.publisher.begin()
        config = Config()
        config.HistoryManager.enabled = False
        config.InteractiveShell.colors = "nocolor"
        environment = dict(os.environ)
        os.environ.setdefault("IPYTHONDIR", os.path.join(tempfile.gettempdir(), "ipython"))
        os.makedirs(os.environ["IPYTHONDIR"], exist_ok=True)
        # Not from getLogger, so that the code's own logging never shows the kernel's.
        log = logging.Logger("kernel", logging.CRITICAL)
        self.kernel: Any = IPythonKernel.instance(config=config, session=self.publisher, log=log)
        # It asks every program for colours.
        os.environ.clear()
        os.environ.update(
            {
                "PAGER": "cat",
                "MPLBACKEND": "module://matplotlib_inline.backend_inline",
                **environment,
            }
        )
        self.shell = cast(Any, self.kernel.shell)
        self.shell.loop_runner = self.complete
        self.values = False
        self.usual_forms = self.shell.display_formatter.format
        self.shell.display_formatter.format = self.forms

    def forms(self, value: object, *args: Any, **options: Any) -> tuple[Any, Any]:
        data, metadata = self.usual_forms(value, *args, **options)
        if data and self.values:
            data = {**forms_for_programs(value), **data}
        return data, metadata

    def complete(self, cell: Coroutine[Any, Any, Any]) -> Any:
        task = self.loop.create_task(cell)
        try:
            return self.loop.run_until_complete(task)
        except KeyboardInterrupt:
            # Left alone, it would go on once the run is over.
            task.cancel()
            return self.loop.run_until_complete(task)

    def next_request(self) -> bytes:
        if asyncio.all_tasks(self.loop):
            self.loop.add_reader(channel.socket, self.loop.stop)
            self.loop.run_forever()
            self.loop.remove_reader(channel.socket)
        return channel.requests.readline()

    def execute(self, request: dict[str, Any]) -> dict[str, Any]:
        """Returns the content of an execute_reply."""
        asyncio.set_event_loop(self.loop)
        signal.signal(signal.SIGINT, channel.interrupt)
        try:
            channel.running = True
            channel.send("started")
            if request["cwd"]:
                os.chdir(base64.b64decode(request["cwd"]))
                os.environ["PWD"] = os.getcwd()
            # With a loop_runner of our own it never awaits.
            self.kernel.do_execute(request["code"], silent=False).send(None)
            raise RuntimeError("this ipykernel needs a running event loop")
        except StopIteration as done:
            channel.running = False
            return dict(done.value)
        except (KeyboardInterrupt, OSError) as error:
            channel.running = False
            return {
                "status": "error",
                "ename": type(error).__name__,
                "evalue": str(error),
                "traceback": [],
            }

    def run(self, request: dict[str, Any]) -> None:
        os.environ.update(request["env"] or {})
        own = request["runEnv"] or {}
        before = {name: os.environ[name] for name in own if name in os.environ}
        os.environ.update(own)
        self.values = request["values"]
        self.publisher.begin()
        reply = self.execute(request)
        for name in own:
            os.environ.pop(name, None)
        os.environ.update(before)

        failure = self.publisher.failure
        if failure and reply["status"] == "ok":
            print(*failure["traceback"], sep="\n", file=sys.__stderr__)
        flush()
        if os.getpid() != channel.pid:
            os._exit(0)
        pages = [
            encode(page["data"]) for page in reply.get("payload", []) if page["source"] == "page"
        ]
        for display in [*self.publisher.held.values(), *pages]:
            channel.send("display", display)
        if reply["status"] != "ok":
            failure = failure or reply
            frames = (frame for frame in failure["traceback"] if not frame.startswith(OWN_FRAME))
            parts = {
                "name": failure["ename"],
                "value": failure["evalue"],
                "traceback": "\n".join(frames),
            }
            channel.send(
                "error", encode({name: text[:LONGEST_ERROR] for name, text in parts.items()})
            )
        # IPython would keep all that was ever printed.
        getattr(self.shell.history_manager, "outputs", {}).clear()
        if self.shell.exit_now:
            sys.exit(0)
        channel.send("done")


class Eager(io.TextIOWrapper):
    """Passes on half a line at once. python -u would too, but loses what a signal cuts off."""

    def write(self, text: str) -> int:
        written = super().write(text)
        self.flush()
        return written


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            if stream:
                stream.flush()
        except (AttributeError, OSError, ValueError):
            continue  # The code has closed or replaced it.


def main() -> None:
    signal.signal(signal.SIGINT, channel.interrupt)
    sys.stdout, sys.stderr = (
        Eager(stream.buffer, "utf-8", "backslashreplace") for stream in (sys.stdout, sys.stderr)
    )
    kernel = Kernel()
    sys.path.insert(0, "")
    channel.send("ready")
    while line := kernel.next_request():
        kernel.run(json.loads(line))


main()

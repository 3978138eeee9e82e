"""The scenarios are written once, for AsyncLullwake. With --client=sync they lose their waiting,
as the client itself does.

They need the servers that make test-sdk starts.
"""

import asyncio
import inspect
import json
import os
import types
from pathlib import Path

import httpx
import pytest

import lullwake
from generate import synchronous


def pytest_addoption(parser):
    parser.addoption("--client", choices=["async", "sync"], default="async")


class Scenarios(pytest.Module):
    def _getobj(self):
        is_async = self.config.getoption("client") == "async"
        source = self.path.read_text("utf-8").replace(
            "tasks_async", "tasks_" + self.config.getoption("client")
        )
        module = types.ModuleType(self.path.stem)
        exec(compile(source if is_async else synchronous(source), self.path, "exec"), vars(module))
        return module


def pytest_collect_file(file_path, parent):
    if file_path.name.startswith("scenarios_") and file_path.suffix == ".py":
        return Scenarios.from_parent(parent, path=file_path)
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    wanted = inspect.signature(pyfuncitem.obj).parameters
    pyfuncitem.funcargs["runner"].run(
        pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in wanted})
    )
    return True


@pytest.fixture(scope="session", autouse=True)
def runner():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture(scope="session")
def connect(request, runner):
    """Makes clients, which are closed at the end."""
    is_async = request.config.getoption("client") == "async"
    clients = []

    def connect(*args, **options):
        clients.append(
            (lullwake.AsyncLullwake if is_async else lullwake.Lullwake)(*args, **options)
        )
        return clients[-1]

    yield connect
    for client in clients:
        if closing := client.close():
            runner.run(closing)


@pytest.fixture(scope="session")
def lw(connect):
    return connect()


@pytest.fixture(scope="session")
def box(lw):
    """A session that many scenarios share, since a start costs more than most of them."""
    with lullwake.Lullwake() as opener:
        return lw.session(opener.session().open(env={"PATH": os.environ["PATH"]}).name)


@pytest.fixture(scope="session")
def token():
    return json.loads(Path(os.environ["LULLWAKE_DIR"], "connection.json").read_bytes())["token"]


@pytest.fixture(scope="session")
def fragile(connect, token, box):
    """That session, through the gateway that restart() kills."""
    return connect(os.environ["LULLWAKE_TEST_GATEWAY"], token).session(box.name)


@pytest.fixture
def restart():
    return lambda: httpx.post(
        os.environ["LULLWAKE_TEST_RESTART"], timeout=60, trust_env=False
    ).raise_for_status()

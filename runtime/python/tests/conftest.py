import asyncio
import contextlib
import inspect
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import agentsd
from rig import LAB, PATIENCE, REPOSITORY, Blocking, Daemon, Sshd, loop_on_a_thread


def pytest_configure():
    # They would lead a test to the caller's own daemon.
    for name in list(os.environ):
        is_ours = name.startswith("AGENTSD_") and not name.startswith("AGENTSD_TESTS_")
        if is_ours or name.startswith("XDG_") or name.endswith("_DIRECTORY"):
            del os.environ[name]
    source, installed = REPOSITORY / "runtime/python/src/agentsd", Path(agentsd.__file__).parent
    for file in source.rglob("*.py"):
        copy = installed / file.relative_to(source)
        if not copy.exists() or copy.read_bytes() != file.read_bytes():
            pytest.exit(f"{copy} is out of date; run `pip install ./runtime/python`", 1)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if inspect.iscoroutinefunction(test := pyfuncitem.obj):
        fixtures = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
        asyncio.run(asyncio.wait_for(test(**fixtures), PATIENCE))
        return True


@pytest.fixture(scope="session")
def daemon():
    """Shared, with the plugin `lab`. A test leaves it serving."""
    with Daemon(LAB) as daemon:
        yield daemon.start()


@pytest.fixture
def own_daemon():
    """One that the test may kill."""
    with Daemon() as daemon:
        yield daemon.start()


@pytest.fixture
def folder(daemon):
    """A new one in the workspace."""
    path = Path(tempfile.mkdtemp(dir=daemon.workspace))
    yield path
    shutil.rmtree(path)


@pytest.fixture
def sshd(tmp_path):
    server = Sshd(tmp_path).start()
    yield server
    server.crash()


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request):
    """`connect` of each client. What it opens is closed after the test."""
    with contextlib.ExitStack() as opened:
        function = agentsd.connect
        if request.param == "asyncio":
            function = Blocking(agentsd.aio.connect, opened.enter_context(loop_on_a_thread()))
        yield lambda **destination: opened.enter_context(function(**destination))


@pytest.fixture
def kernel(connect, daemon):
    return connect(home=daemon.home)

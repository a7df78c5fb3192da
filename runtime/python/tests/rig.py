"""A real daemon, a real sshd, and the ways to wait for them."""

import asyncio
import contextlib
import inspect
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest

import agentsd

REPOSITORY = Path(__file__).resolve().parents[3]
AGENTSD = Path(os.environ.get("AGENTSD_BIN") or REPOSITORY / "target/debug/agentsd").resolve()
PATIENCE = 60
# So that a test run that is itself killed leaves no server.
WITH_THIS_PROCESS = ["setpriv", "--pdeathsig", "KILL"]

LAB = f"""
drivers:
  lab:
    command: ["{sys.executable}", "{Path(__file__).with_name("lab.py")}"]
    agent: helper
    settings: {{colour: red}}
agents:
  default: {{allow: [fs.*, memory.*, timer.*, proc.*, lab.*], deny: [fs.delete]}}
  helper: {{allow: [memory.*, fs.write]}}
"""


def until(holds):
    """Gives the first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := holds()):
        assert time.monotonic() < deadline, f"gave up on {inspect.getsource(holds).strip()}"
        time.sleep(0.01)
    return value


def skip(what, cure):
    """In the words that tests/run collects."""
    assert not os.environ.get("AGENTSD_TESTS_NO_SKIPS"), f"cannot test {what}; {cure}"
    pytest.skip(f"SKIPPED: {what}; {cure}")


class Daemon:
    def __init__(self, config=None):
        # Not pytest's own folders, whose paths are too long for a socket.
        self.home = Path(tempfile.mkdtemp(prefix="agentsd-")).resolve()
        self.workspace = self.home / "workspaces/default"
        self.process = None
        self.environment = None
        if config is not None:
            (self.home / "agentsd.yaml").write_text(config)

    def start(self):
        assert AGENTSD.is_file(), f"{AGENTSD} is missing; run `cargo build`"
        with open(self.home / "log", "ab") as log:
            command = [*WITH_THIS_PROCESS, AGENTSD, "--home", self.home, "serve"]
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stderr=log, env=self.environment
            )
        until(self._serves)
        return self

    def stop(self, how=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.send_signal(signal.SIGCONT)
            self.process.wait(PATIENCE)

    def crash(self):
        self.stop(signal.SIGKILL)

    def connect(self, agent="default"):
        return agentsd.connect(home=self.home, agent=agent)

    def status(self):
        with self.connect("operator") as operator:
            return operator.sys.status()

    def driver(self, name):
        return next(driver for driver in self.status().drivers if driver.name == name)

    def until_open(self, name, count):
        until(lambda: self.driver(name).in_flight == count)

    def kill_driver(self, name):
        old = until(lambda: self.driver(name).pid)
        os.kill(old, signal.SIGKILL)
        until(lambda: (now := self.driver(name)).state == "running" and now.pid != old)

    def log(self):
        return (self.home / "log").read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.home)

    def _serves(self):
        assert self.process.poll() is None, self.log()
        with contextlib.suppress(ConnectionError, PermissionError):
            return all(driver.state != "starting" for driver in self.status().drivers)


class Sshd:
    """On loopback, for this user alone, with keys of its own."""

    def __init__(self, folder):
        self.program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        if not (self.program and shutil.which("ssh")):
            skip("calls over ssh", "install OpenSSH (on Debian, openssh-server)")
        self.user = pwd.getpwuid(os.geteuid())
        if self.user.pw_shell.endswith(("/nologin", "/false")):
            skip("calls over ssh", "run as a user who has a login shell")
        self.folder, self.process = folder, None
        for key in ("host", "key"):
            command = ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key]
            subprocess.run(command, check=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        host_key = (folder / "host.pub").read_text()
        (folder / "known").write_text(f"[127.0.0.1]:{self.port} {host_key}")
        self.authorize("")

    def authorize(self, options):
        (self.folder / "authorized").write_text(options + (self.folder / "key.pub").read_text())

    def destination(self, daemon, **more):
        options = ["-F", "none", "-i", str(self.folder / "key"), "-oIdentitiesOnly=yes"]
        options += [f"-oUserKnownHostsFile={self.folder}/known", "-oIdentityAgent=none"]
        # The cheapest, since each test connects.
        options += ["-oKexAlgorithms=curve25519-sha256"]
        host = f"ssh://{self.user.pw_name}@127.0.0.1:{self.port}"
        usual = {"ssh": host, "ssh_options": options, "ssh_program": str(AGENTSD)}
        return usual | {"home": daemon.home} | more

    def start(self):
        command = [self.program, "-De", "-f", "/dev/null", "-h", self.folder / "host"]
        command += [f"-oListenAddress=127.0.0.1:{self.port}", "-oPidFile=none"]
        command += [f"-oAuthorizedKeysFile={self.folder}/authorized", "-oStrictModes=no"]
        command += ["-oPasswordAuthentication=no", "-oKbdInteractiveAuthentication=no"]
        # So that the user's own login scripts do not run.
        command += [f"-oSetEnv=HOME={self.folder}", "-oPermitUserRC=no"]
        if os.geteuid() == 0 and not os.path.isdir("/run/sshd"):
            script = 'mount -t tmpfs -o mode=755 run /run && mkdir /run/sshd && exec "$@"'
            command = ["unshare", "-m", "sh", "-c", script, "sh", *command]
        log = self.folder / "log"
        with open(log, "wb") as output:
            self.process = subprocess.Popen([*WITH_THIS_PROCESS, *command], stderr=output)
        until(lambda: "listening" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()
        return self

    def crash(self):
        """With its sessions, as when the host goes down."""
        if self.process.poll() is None:
            for pid in family(self.process.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.process.wait()


def family(pid):
    children = []
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            children += map(int, (thread / "children").read_text().split())
    return [pid, *(member for child in children for member in family(child))]


@contextlib.contextmanager
def loop_on_a_thread():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield loop
    asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


class Blocking:
    """Makes the asyncio client look like the blocking one, so that one suite runs on both."""

    def __init__(self, inner, loop):
        self._inner, self._loop = inner, loop

    def __getattr__(self, name):
        return Blocking(getattr(self._inner, name), self._loop)

    def __call__(self, *args, **named):
        async def run():
            value = self._inner(*args, **named)
            if isinstance(value, agentsd.aio.Client | agentsd.aio.Stream):
                # As a blocking one does, it begins at once.
                return Blocking(await value.__aenter__(), self._loop)
            return await value if inspect.isawaitable(value) else value

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result(PATIENCE)

    def __iter__(self):
        return self

    def __next__(self):
        end = object()
        if (item := Blocking(anext, self._loop)(self._inner, end)) is end:
            raise StopIteration
        return item

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        Blocking(self._inner.__aexit__, self._loop)(*failure)

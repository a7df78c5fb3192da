"""The package finds the daemon, the agent and the token that the command line finds."""

import os
import socket
import subprocess
import threading
from pathlib import Path

import msgpack
import pytest

import agentsd
from rig import AGENTSD, Daemon, skip

STATE = "me/.local/state/agentsd"
HOME = {"AGENTSD_HOME": "/a"}

# The variables, and the files. `/` begins a path in the test's folder; `socket` listens, and
# `stale` does not. Then the socket, the agent and the token that must be found.
CASES = [
    (HOME, {"a/agentsd.sock": "socket"}, ("a/agentsd.sock", "default", None)),
    ({"AGENTSD_HOME": "./a/"}, {"a/agentsd.sock": "socket"}, ("a/agentsd.sock", "default", None)),
    (
        HOME | {"AGENTSD_SOCKET": "/s"},
        {"s": "socket", "a/agentsd.sock": "socket", "a/state/tokens/default": "t\r\n"},
        ("s", "default", "t"),
    ),
    (
        HOME | {"AGENTSD_AGENT": "", "AGENTSD_TOKEN": ""},
        {"a/agentsd.sock": "socket", "a/state/agents": "coder\n", "a/state/tokens/coder": "c\n"},
        ("a/agentsd.sock", "coder", "c"),
    ),
    (
        HOME | {"AGENTSD_AGENT": " other", "AGENTSD_TOKEN": "given\n"},
        {"a/agentsd.sock": "socket", "a/state/agents": "coder\n", "a/state/tokens/other": "o"},
        ("a/agentsd.sock", "other", "given"),
    ),
    (
        HOME,
        {"a/agentsd.sock": "socket", "a/state/agents": "one\ntwo\n"},
        ("a/agentsd.sock", "default", None),
    ),
    (
        {"XDG_RUNTIME_DIR": "/run", "XDG_STATE_HOME": "/x"},
        {"run/agentsd/agentsd.sock": "socket", "x/agentsd/state/tokens/default": "x"},
        ("run/agentsd/agentsd.sock", "default", "x"),
    ),
    (
        {"XDG_STATE_HOME": "relative"},
        {"s": "socket", f"{STATE}/state/socket": "-> s", f"{STATE}/state/tokens/default": "m"},
        ("s", "default", "m"),
    ),
    (
        {"XDG_RUNTIME_DIR": "/run"},
        {"run/agentsd/agentsd.sock": "stale", f"{STATE}/agentsd.sock": "socket"},
        (f"{STATE}/agentsd.sock", "default", None),
    ),
    (
        {"XDG_RUNTIME_DIR": "/shared"},
        {"shared/agentsd/agentsd.sock": "socket", f"{STATE}/agentsd.sock": "socket"},
        (f"{STATE}/agentsd.sock", "default", None),
    ),
    (
        {"STATE_DIRECTORY": "/lib:/other", "RUNTIME_DIRECTORY": "/r"},
        {"r/agentsd.sock": "socket", "lib/state/tokens/default": "s"},
        ("r/agentsd.sock", "default", "s"),
    ),
    (
        {"STATE_DIRECTORY": "/foreign", "RUNTIME_DIRECTORY": "/foreign", "XDG_RUNTIME_DIR": "/run"},
        {"run/agentsd/agentsd.sock": "socket", f"{STATE}/state/tokens/default": "m"},
        ("run/agentsd/agentsd.sock", "default", "m"),
    ),
]


def refuse(listener, name, hellos):
    """Notes each hello, until the listener is shut down."""
    with listener:
        while True:
            try:
                peer = listener.accept()[0]
            except OSError:
                return
            with peer, peer.makefile("rb") as incoming:
                if length := incoming.read(4):
                    hello = msgpack.unpackb(incoming.read(int.from_bytes(length, "big")))[2]
                    hellos.append((name, hello["agent"], hello["token"]))
                    body = msgpack.packb(["err", 0, {"code": "denied", "message": "noted"}])
                    peer.sendall(len(body).to_bytes(4, "big") + body)


@pytest.mark.parametrize("variables, files, expected", CASES)
def test_finds_what_the_command_line_finds(variables, files, expected, monkeypatch, request):
    login = Path(f"/run/user/{os.geteuid()}/agentsd/agentsd.sock")
    if "AGENTSD_HOME" not in variables and login.exists():
        skip("the search for a daemon", f"stop the one at {login}")
    site, hellos = Daemon(), []
    request.addfinalizer(site.__exit__)
    for name, content in files.items():
        path = site.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content.startswith("-> "):
            path.symlink_to(site.home / content[3:])
        elif content not in ("socket", "stale"):
            path.write_text(content)
        elif content == "stale":
            socket.create_server(str(path), family=socket.AF_UNIX).close()
        else:
            listener = socket.create_server(str(path), family=socket.AF_UNIX)
            threading.Thread(target=refuse, args=(listener, name, hellos), daemon=True).start()
            request.addfinalizer(lambda it=listener: it.shutdown(socket.SHUT_RDWR))
    (site.home / "shared").mkdir(exist_ok=True)
    (site.home / "shared").chmod(0o1777)
    monkeypatch.chdir(site.home)
    for name, value in ({"HOME": "/me"} | variables).items():
        monkeypatch.setenv(name, value.replace("/", f"{site.home}/") if value[:1] == "/" else value)

    subprocess.run([AGENTSD, "call", "timer.now"], capture_output=True, check=False)
    with pytest.raises(PermissionError, match="noted"):
        agentsd.connect()
    assert hellos == [expected, expected]

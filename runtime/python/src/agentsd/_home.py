"""Finds the daemon, by the rules of runtime/src/home.rs. A test holds the two to one answer."""

import errno
import os
import re
import socket
import stat
from collections.abc import Iterator
from typing import NamedTuple

from ._errors import Invalid, Unavailable

_SOCKET = "agentsd.sock"
# `sun_path` holds 108 bytes, and one of them is for a NUL.
_LONGEST_SOCKET_PATH = 107


class Home(NamedTuple):
    socket: str
    state: str


class Endpoint(NamedTuple):
    socket: str
    agent: str
    token: str | None


_SYSTEM = Home(f"/run/agentsd/{_SOCKET}", "/var/lib/agentsd/state")


def find(folder: str | None, agent: str | None) -> Endpoint:
    home = _find_home(folder)
    if (length := len(os.fsencode(home.socket))) > _LONGEST_SOCKET_PATH:
        raise Unavailable(
            f"the socket path {home.socket} is too long: it has {length} bytes, and a socket "
            f"address holds {_LONGEST_SOCKET_PATH}; give `home` or AGENTSD_HOME a shorter path, "
            "or a link to this one"
        )
    if agent is None:
        agents = (_read(f"{home.state}/agents") or "").split()
        agent = _text("AGENTSD_AGENT") or (agents[0] if len(agents) == 1 else "default")
    check_name(agent)
    # With no token, the daemon may still admit this user by its peer credentials.
    token = _text("AGENTSD_TOKEN") or _read(f"{home.state}/tokens/{agent}")
    return Endpoint(home.socket, agent, token)


def check_name(name: str, of: str = "an agent") -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise Invalid(
            f"{name!r:.80} cannot be {of}: a name is 1 to 64 ASCII letters, digits, `-` and `_`, "
            "and starts with a letter or a digit"
        )


def _find_home(folder: str | None) -> Home:
    if folder is not None:
        return _under(folder)
    homes = list(_candidates())
    if named := os.environ.get("AGENTSD_SOCKET"):
        path = _absolute(named)
        return Home(path, next((home for home in homes if home.socket == path), homes[0]).state)
    present = [home for home in homes if os.path.exists(home.socket)]
    # A killed daemon leaves its socket behind, and that must not hide a living one.
    is_alone = len({home.socket for home in present}) == 1
    return next((home for home in present if is_alone or _listens(home.socket)), homes[0])


def _candidates() -> Iterator[Home]:
    """Where a daemon may be, the likeliest first."""
    if folder := os.environ.get("AGENTSD_HOME"):
        yield _under(folder)
        return
    login = _private(f"/run/user/{os.geteuid()}")
    runtime = _private(os.environ.get("XDG_RUNTIME_DIR", "")) or login
    bases = [os.environ.get("XDG_STATE_HOME", ""), os.path.expanduser("~/.local/state")]
    xdg_state = next((_absolute(f"{base}/agentsd") for base in bases if os.path.isabs(base)), None)
    xdg_runtime = runtime and f"{runtime}/agentsd"
    # This process may have inherited systemd's variables from some other service.
    systemd = (_first("STATE_DIRECTORY") or xdg_state, _first("RUNTIME_DIRECTORY") or xdg_runtime)
    for base, sockets in (systemd, (xdg_state, xdg_runtime)):
        if base is None:
            continue
        state = f"{base}/state"
        yield Home(_absolute(f"{sockets or base}/{_SOCKET}"), state)
        if recorded := _read_link(f"{state}/socket"):
            yield Home(recorded, state)
        if login:
            yield Home(f"{login}/agentsd/{_SOCKET}", state)
        yield _under(base)
    yield _SYSTEM


def _under(folder: str) -> Home:
    return Home(_absolute(f"{folder or '.'}/{_SOCKET}"), _absolute(f"{folder or '.'}/state"))


def _absolute(path: str) -> str:
    """Unlike `os.path.abspath`, it leaves `..` alone, which may follow a link."""
    names = (path if os.path.isabs(path) else f"{os.getcwd()}/{path}").split("/")
    return "/" + "/".join(name for name in names if name not in ("", "."))


def _first(variable: str) -> str | None:
    return next(filter(os.path.isabs, os.environ.get(variable, "").split(":")), None)


def _text(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _private(folder: str) -> str | None:
    """`folder`, unless someone else could plant a socket in it."""
    try:
        found = os.stat(folder)
    except OSError:
        return None
    is_ours = found.st_uid == os.geteuid() and not found.st_mode & stat.S_IWOTH
    return folder if os.path.isabs(folder) and stat.S_ISDIR(found.st_mode) and is_ours else None


def _listens(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(path)
        except OSError as cause:
            return cause.errno in (errno.EAGAIN, errno.EACCES)
        return True


def _read(path: str) -> str | None:
    try:
        with open(path, encoding="utf-8") as file:
            return file.read().strip()
    except (OSError, UnicodeError):
        return None


def _read_link(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None

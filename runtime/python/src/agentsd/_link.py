"""Reaches a daemon, here or over ssh, and greets it. Either way the outcome is a socket."""

import contextlib
import os
import shlex
import socket
import weakref
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, Any, TypedDict

from . import _errors, _home, _wire
from ._errors import Denied, Invalid, Unavailable

if TYPE_CHECKING:
    import subprocess

_HELLO_SECONDS = 5
# Room for ssh's own limit below, a login, and the far side's wait for its daemon.
_SSH_HELLO_SECONDS = 30
# After the caller's own, since ssh keeps the first value of each option.
_SSH_OPTIONS = ("BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=5")
_SSH_FAILED = 255
# What a shell exits with then.
_CANNOT_RUN = (126, 127)
# Not everywhere is SIGPIPE ignored.
NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)


class Destination(TypedDict, total=False):
    """Which daemon to call, and as whom. What is left out is found as the command line finds it."""

    agent: str | None
    """Default: AGENTSD_AGENT, else the only agent, else `default`."""
    token: str | None
    """Default: AGENTSD_TOKEN, else the agent's token file."""
    home: str | os.PathLike[str] | None
    """As `--home`. With `ssh`, it is a folder on that host."""
    ssh: str | None
    """A destination as ssh takes it: `host`, `user@host` or `ssh://user@host:port`."""
    ssh_options: Sequence[str]
    """Further arguments for ssh, such as `["-i", "key"]`."""
    ssh_program: str
    """Where agentsd is on that host. Default: on its PATH."""


def checked(destination: Destination) -> Destination:
    for name in destination:
        if name not in Destination.__annotations__:
            known = ", ".join(Destination.__annotations__)
            raise TypeError(f"unexpected argument {name!r}; there are: {known}")
    if isinstance(destination.get("ssh_options"), str):
        raise TypeError('`ssh_options` is a list of arguments, such as ["-p", "2222"]')
    if (host := destination.get("ssh")) is not None and host[:1] in ("", "-"):
        raise Invalid(f"{host!r:.80} is no host; options for ssh go in `ssh_options`")
    return destination


class Link:
    """A socket to a daemon on this machine."""

    def __init__(self, end: socket.socket, name: str) -> None:
        self.socket = end
        self.name = name
        weakref.finalize(self, end.close)

    def explain(self, cause: str) -> str:
        """Why the link has ended, given how it looked from here. It may wait for a second."""
        return f"lost {self.name}: {cause}"

    def close(self) -> None:
        self.socket.close()


class SshLink(Link):
    """A socket whose other end is the input and output of `ssh HOST agentsd stdio`."""

    def __init__(self, host: str, options: Sequence[str], command: list[str]) -> None:
        import subprocess
        import tempfile

        ours, theirs = socket.socketpair()
        super().__init__(ours, f"the daemon on {host}")
        self._host = host
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115
        defaults = [f"-o{option}" for option in _SSH_OPTIONS]
        try:
            # In a session of its own, so that Ctrl-C is the program's to handle.
            self._ssh = subprocess.Popen(
                ["ssh", *options, *defaults, "-T", "--", host, shlex.join(command)],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._complaints,
                start_new_session=True,
            )
        except OSError as cause:
            self._complaints.close()
            raise Unavailable(f"cannot run ssh: {cause.strerror}; install OpenSSH") from None
        finally:
            theirs.close()
        self._end = weakref.finalize(self, _end_ssh, self._ssh, self._complaints, os.getpid())

    def explain(self, cause: str) -> str:
        import subprocess

        with contextlib.suppress(subprocess.TimeoutExpired):
            self._ssh.wait(1)
        with contextlib.suppress(OSError, ValueError):
            size = os.fstat(self._complaints.fileno()).st_size
            tail = os.pread(self._complaints.fileno(), 500, max(0, size - 500))
            # The far side chose these bytes, and they may reach a terminal.
            words = tail.decode(errors="replace").split()
            cause = "".join(filter(str.isprintable, " ".join(words))) or cause
        status = self._ssh.returncode or 0
        if status in _CANNOT_RUN:
            return f"cannot run agentsd on {self._host}: {cause}; `ssh_program` says where it is"
        if status < 0 or status == _SSH_FAILED:
            return f"ssh to {self._host} failed: {cause}"
        return super().explain(cause.removeprefix("error: "))

    def close(self) -> None:
        super().close()
        self._end()


def _end_ssh(ssh: "subprocess.Popen[bytes]", complaints: IO[bytes], parent: int) -> None:
    complaints.close()
    if os.getpid() == parent:
        ssh.kill()
        ssh.wait()


def dial(destination: Destination) -> Link:
    """Blocks until the daemon has admitted the caller. Each time, it looks for it afresh."""
    folder, agent, token = (
        destination.get("home"),
        destination.get("agent"),
        destination.get("token"),
    )
    home = None if folder is None else os.fspath(folder)
    if (host := destination.get("ssh")) is None:
        endpoint = _home.find(home, agent)
        hello = {"agent": endpoint.agent, "token": token or endpoint.token}
        return _greet(_connect(endpoint.socket), hello, _HELLO_SECONDS)

    command = [destination.get("ssh_program", "agentsd"), "stdio"]
    if agent is not None:
        _home.check_name(agent)
        command += ["--agent", agent]
    if home is not None:
        command += [f"--home={home}"]
    link = SshLink(host, destination.get("ssh_options", ()), command)
    return _greet(link, {"agent": agent, "token": token, "half_close": False}, _SSH_HELLO_SECONDS)


def _connect(path: str) -> Link:
    link = Link(socket.socket(socket.AF_UNIX), f"the daemon at {path}")
    link.socket.settimeout(_HELLO_SECONDS)
    try:
        link.socket.connect(path)
    except OSError as cause:
        link.close()
        if isinstance(cause, PermissionError):
            raise Denied(f"this user may not connect to {path}") from None
        if isinstance(cause, FileNotFoundError | ConnectionRefusedError):
            message = f"no daemon listens at {path}; start one with `agentsd serve`"
            raise Unavailable(message) from None
        raise Unavailable(f"cannot connect to {path}: {cause.strerror or cause}") from None
    return link


def _greet(link: Link, hello: dict[str, Any], seconds: float) -> Link:
    try:
        link.socket.settimeout(seconds)
        match _exchange(link, _wire.encode("hello", 0, {"protocol": _wire.PROTOCOL, **hello})):
            case ["ok", 0, *_]:
                link.socket.settimeout(None)
                return link
            case ["err", 0, dict(fields), *_]:
                if isinstance(link, SshLink):
                    fields["message"] = f"{link.name}: {fields.get('message')}"
                raise _errors.from_wire(fields)
        raise Unavailable(f"{link.name} did not say hello")
    except BaseException:
        link.close()
        raise


def _exchange(link: Link, hello: bytes) -> list[Any]:
    frames, cause = _wire.Frames(), "the connection was closed"
    try:
        link.socket.sendall(hello, NO_SIGNAL)
        while data := link.socket.recv(4096):
            for frame in frames.feed(data):
                return frame
    except TimeoutError:
        raise Unavailable(f"{link.name} does not answer; is it frozen?") from None
    except _wire.Malformed as junk:
        hint = "; does a login script print that?" if isinstance(link, SshLink) else ""
        raise Unavailable(f"{link.name} did not say hello: {junk}{hint}") from None
    except OSError as broken:
        cause = str(broken.strerror)
    raise Unavailable(link.explain(cause))

"""What a plugin's author sees."""

import io
import re
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, overload

from .. import _home, _wire
from .._blocking.client import Client, Line
from .._errors import Unavailable
from .._link import Link
from .._session import Options
from .._values import path_from_wire, wire_name
from ._function import Function
from ._server import Server

Served = TypeVar("Served", bound=Callable[..., Any])
Hook = TypeVar("Hook", bound=Callable[[], object])

_DRIVER_FD = 3


class Plugin:
    """A family of calls. `name` is the driver's name in the configuration."""

    settings: dict[str, Any]
    """Its `settings` in the configuration. This and the next two are there from `on_start` on."""
    state_dir: Path
    """A folder of its own, which outlives the daemon."""
    kept: dict[str, Any]
    """What earlier processes have left with `keep`."""

    def __init__(self, name: str, *, version: str = "") -> None:
        _home.check_name(name, of="a driver")
        self.name, self.version = name, version
        self._functions: dict[str, Function] = {}
        self._on_start: list[Callable[[], object]] = []
        self._on_drain: list[Callable[[], object]] = []
        self._server: Server | None = None
        self._line = Line(self._own_socket)
        self.kernel = Client(self._line, Options())
        """Makes calls as the agent in `drivers.NAME.agent`, whoever the plugin's caller is."""

    @overload
    def call(self, function: Served, /) -> Served: ...
    @overload
    def call(
        self,
        /,
        *,
        name: str | None = None,
        repeatable: bool = False,
        long: bool = False,
        upload: bool = False,
        subject: str | None = None,
    ) -> Callable[[Served], Served]: ...
    def call(
        self,
        function: Served | None = None,
        /,
        *,
        name: str | None = None,
        repeatable: bool = False,
        long: bool = False,
        upload: bool = False,
        subject: str | None = None,
    ) -> Served | Callable[[Served], Served]:
        """Serves a function as `PLUGIN.FUNCTION`. Its annotations are the schema, its docstring is
        the summary, and a generator is a stream.

        name: The part after the dot. Default: the function's.
        repeatable: It is safe to run again after a crash, and its caller then notices nothing.
        long: It waits by nature, and has no default deadline.
        upload: It reads `Context.uploads`.
        subject: The argument that the audit log records.
        """

        def serve(function: Served) -> Served:
            short = name or wire_name(function.__name__)
            full = f"{self.name}.{short}"
            if not re.fullmatch(r"[A-Za-z0-9_-]+", short):
                raise ValueError(f"{short!r} cannot be a call; give `name` in ASCII, with no dot")
            if full in self._functions:
                raise ValueError(f"there is a call {full} already")
            traits = {"repeatable": repeatable, "long": long, "paced_upload": upload}
            self._functions[full] = Function(function, {"name": full, "subject": subject, **traits})
            return function

        return serve if function is None else serve(function)

    def on_start(self, hook: Hook) -> Hook:
        """Runs before the first call. Raise `Unavailable` if this machine lacks what it needs."""
        self._on_start.append(hook)
        return hook

    def on_drain(self, hook: Hook) -> Hook:
        """Runs before a successor starts, once the short calls have ended. Let go of locks here."""
        self._on_drain.append(hook)
        return hook

    def keep(self, name: str, value: Any) -> None:
        """Leaves a small value in `kept` for later processes, until the daemon stops."""
        self.kernel.call("driver.keep", name=name, value=value)

    def run(self) -> None:
        """Serves until the daemon lets go of the plugin."""
        try:
            end = socket.socket(fileno=_DRIVER_FD)
        except OSError:
            raise SystemExit(
                "this is a plugin, which agentsd runs; name it under `drivers:` in agentsd.yaml, "
                f"or try `agentsd driver check {self.name} -- {sys.executable} {sys.argv[0]}`"
            ) from None
        end.setblocking(True)
        end.set_inheritable(False)
        if isinstance(sys.stdout, io.TextIOWrapper):
            # It is a pipe to the log.
            sys.stdout.reconfigure(line_buffering=True)

        self._server = Server(Link(end, "the daemon"), self._functions, self._start, self._drain)
        hello = {"protocol": _wire.PROTOCOL, "name": self.name, "version": self.version}
        calls = [function.spec for function in self._functions.values()]
        self._server.send(_wire.encode("hello", 0, hello | {"calls": calls, "concurrent": True}))
        self._line.connection().join()

    def _own_socket(self) -> Server:
        server, self._server = self._server, None
        if server is None:
            raise Unavailable("a plugin can make calls only while `run` serves")
        return server

    def _start(self, args: dict[str, Any]) -> None:
        self.settings = args.get("settings") or {}
        self.state_dir = Path(path_from_wire(args["state_dir"]))
        self.kept = {name: kept.get("value") for name, kept in (args.get("kept") or {}).items()}
        for hook in self._on_start:
            hook()

    def _drain(self) -> None:
        for hook in self._on_drain:
            hook()

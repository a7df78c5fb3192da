"""The driver's side of the protocol. Its reading thread runs no function, so pings never wait."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from .. import _wire
from .._blocking.connection import Connection
from .._errors import Busy, Error, Invalid, UnknownCall
from .._link import Link
from ._call import Call
from ._function import Function

# Each running function has a thread, so that one agent's slow calls never queue another's.
_THREADS_PER_AGENT = 512


class Server(Connection):
    def __init__(
        self,
        link: Link,
        functions: Mapping[str, Function],
        start: Callable[[dict[str, Any]], object],
        drain: Callable[[], object],
    ) -> None:
        super().__init__(link)
        self._functions, self._start, self._drain = functions, start, drain
        self._served: dict[int, Call] = {}
        self._threads = Counter[str]()
        self._changed = threading.Condition()

    def on_frame(self, frame: list[Any]) -> None:
        match frame:
            case [_, int(own), *_] if own % 2:
                super().on_frame(frame)
            case ["call", call, "driver.ping", *_]:
                self.send(_wire.encode("ok", call, {}))
            case ["call", call, name, *rest]:
                args, context = [*rest, None, None][:2]
                self._serve(self._accept(call, context or {}), name, args or {})
            case ["unreadable", call, "call", message]:
                self._accept(call, {}).stop(Invalid(message))
            case [kind, call, *rest] if served := self._served.get(call):
                served.on_frame(kind, rest[0] if rest else None)

    def _accept(self, call: int, context: dict[str, Any]) -> Call:
        served = self._served[call] = Call(call, context, self.send, self._on_answered)
        return served

    def _on_answered(self, call: int) -> None:
        with self._changed:
            del self._served[call]
            self._changed.notify_all()

    def _serve(self, call: Call, name: str, args: dict[str, Any]) -> None:
        if name == "driver.start":
            self._run(call, lambda: self._start(args))
        elif name == "driver.drain":
            others = [other for other in list(self._served.values()) if other is not call]
            for other in others:
                if other.is_long:
                    other.move()
            short = {other.id for other in others if not other.is_long}
            self._run(call, lambda: self._drain_after(short))
        elif function := self._functions.get(name):
            call.is_long, call.is_repeatable = function.spec["long"], function.spec["repeatable"]
            call.takes_upload = function.spec["paced_upload"]
            self._run(call, lambda: function.run(args, call))
        else:
            call.stop(UnknownCall(f"there is no call {name!r:.80}"))

    def _drain_after(self, calls: set[int]) -> object:
        with self._changed:
            self._changed.wait_for(lambda: not any(call in self._served for call in calls))
        return self._drain()

    def _run(self, call: Call, work: Callable[[], object]) -> None:
        agent = call.context.agent

        def count(change: int) -> int:
            with self._changed:
                self._threads[agent] += change
                return self._threads[agent]

        def run() -> None:
            call.run(work)
            count(-1)

        try:
            if count(+1) > _THREADS_PER_AGENT:
                raise Busy(f"this plugin runs at most {_THREADS_PER_AGENT} calls of one agent")
            threading.Thread(target=run, daemon=True).start()
        except (Busy, RuntimeError) as refusal:
            count(-1)
            call.stop(refusal if isinstance(refusal, Error) else Busy(f"the plugin {refusal}"))

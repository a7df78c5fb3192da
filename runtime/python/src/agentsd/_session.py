"""The calls that are open on one connection. Both clients build on this, and it does no I/O."""

import itertools
import math
import os
from collections import deque
from typing import Any, NamedTuple, Protocol

from . import _errors, _wire
from ._errors import Error, Interrupted, Invalid, Timeout
from .types import _SMALL_ITEMS

# The daemon keeps the deadlines, so only a frozen one, or an approval, is this late.
GRACE_SECONDS = 2.0
# Far below the agent's budget for uploads, at which the daemon stops reading the connection.
_UPLOAD_AHEAD_BYTES = 2 << 20
# What that budget adds for each frame.
_FRAME_CHARGE = 512


class Options(NamedTuple):
    timeout: float | None = None
    window: int = _wire.STREAM_WINDOW
    is_window_chosen: bool = False
    upload_credit: bool = False

    def changed(self, timeout: float | None, window: int | None) -> "Options":
        if timeout is not None and not 0 < timeout < 1e9:
            raise ValueError("`timeout` is a number of seconds, above 0 and below 1e9")
        if window is not None and not (isinstance(window, int) and 0 < window < 1 << 32):
            raise ValueError("`window` is a whole number of items, from 1")
        is_chosen = self.is_window_chosen or window is not None
        return Options(timeout or self.timeout, window or self.window, is_chosen)

    def of(self, call: str) -> "Options":
        if call in _SMALL_ITEMS and not self.is_window_chosen:
            return self._replace(window=_wire.WIDE_WINDOW)
        return self

    def overdue(self) -> Timeout:
        return Timeout(
            f"the daemon has not answered within {self.timeout} s; does the call wait for an "
            "approval, or is the daemon frozen?"
        )


class Inbox(Protocol):
    """Where the replies to one call go. It holds at most the call's window. With `upload_credit`,
    it has an `on_credit(count)` too."""

    def put(self, reply: "Reply", /) -> None: ...


# `item`, `ok` or `err`, and then a value or an `Error`.
Reply = tuple[str, Any]


class NotSent(Exception):
    """The connection was found lost before any of the call had left, so another may carry it."""


class Credit:
    """Gives back a stream's window by halves, as its items are taken."""

    def __init__(self, window: int) -> None:
        self._batch = (window + 1) // 2
        self._taken = 0

    def earned(self) -> int:
        self._taken = (self._taken + 1) % self._batch
        return 0 if self._taken else self._batch


class Uploads:
    """A call's items that its driver has yet to take. One thread may add while another credits."""

    def __init__(self) -> None:
        self._sizes: deque[int] = deque()
        self._sent = self._taken = 0

    def add(self, frame: bytes) -> None:
        self._sizes.append(size := len(frame) + _FRAME_CHARGE)
        self._sent += size

    def credit(self, count: int) -> None:
        self._taken += sum(self._sizes.popleft() for _ in range(min(count, len(self._sizes))))

    def is_full(self) -> bool:
        return self._sent - self._taken >= _UPLOAD_AHEAD_BYTES


class Session:
    def __init__(self) -> None:
        self.lost: str | None = None
        self._process = os.getpid()
        self._open: dict[int, Inbox] = {}
        # Odd, as a driver's own calls must be.
        self._ids = itertools.count(1, 2)
        self._frames = _wire.Frames()
        self._farewell: str | None = None

    def is_inherited(self) -> bool:
        """After a fork, the socket and its calls are the parent's, and must be left alone."""
        return self._process != os.getpid()

    def prepare(self, name: str, args: dict[str, Any], options: Options) -> tuple[int, bytes]:
        _wire.check(args)
        extra = {"window": options.window}
        if options.timeout is not None:
            extra["timeout_ms"] = math.ceil(options.timeout * 1000)
        if options.upload_credit:
            extra["upload_credit"] = True
        call = next(self._ids)
        return call, _wire.encode("call", call, name, args, extra)

    def expect(self, call: int, inbox: Inbox) -> None:
        self._open[call] = inbox
        # In this order, so that `lose` on another thread either sees the call or is seen by it.
        if self.lost is not None:
            self._open.pop(call, None)
            raise NotSent

    def forget(self, call: int) -> None:
        self._open.pop(call, None)

    def feed(self, data: memoryview) -> None:
        for frame in self._frames.feed(data):
            self.on_frame(frame)

    def on_frame(self, frame: list[Any]) -> None:
        match frame:
            case ["ok", call, result, *_]:
                self._end(call, ("ok", result))
            case ["item", call, value, *_]:
                if inbox := self._open.get(call):
                    inbox.put(("item", value))
            case ["more", call, int(count), *_]:
                if on_credit := getattr(self._open.get(call), "on_credit", None):
                    on_credit(count)
            case ["err", 0, dict(fields), *_]:
                self._farewell = fields.get("message")
            case ["err", call, dict(fields), *_]:
                self._end(call, ("err", _errors.from_wire(fields)))
            case ["unreadable", call, "item", message]:
                if inbox := self._open.get(call):
                    inbox.put(("err", Invalid(message)))
                    self.cancel(call)
            case ["unreadable", call, _, message]:
                self._end(call, ("err", Invalid(message)))

    def cause(self, failure: Exception | None) -> str:
        """In words, why reading has ended."""
        detail = failure.strerror if isinstance(failure, OSError) else failure
        return str(self._farewell or detail or "the connection was closed")

    def lose(self, message: str, kind: type[Error] = Interrupted) -> None:
        self.lost = message
        while self._open:
            for call in list(self._open):
                self._end(call, ("err", kind(message)))

    def cancel(self, call: int) -> None:
        """The call stays open until the daemon has answered it, as it does for the daemon."""
        if call in self._open and not self.is_inherited():
            self.send(_wire.encode("cancel", call))

    def send(self, frame: bytes) -> None:
        """Never waits and never fails. If the connection is lost, reading finds that out."""
        raise NotImplementedError

    def on_end(self) -> None:
        """A call has ended."""

    def _end(self, call: int, reply: Reply) -> None:
        if inbox := self._open.pop(call, None):
            inbox.put(reply)
            self.on_end()

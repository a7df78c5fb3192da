"""One call to a plugin, between the thread that reads frames and the thread that runs it."""

import errno
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from .. import _errors, _wire
from .._errors import Cancelled, Error, Internal, Invalid, TooLarge
from .._values import Result
from ._schema import plain

_CODES = {errno.ENOENT: "not_found", errno.EEXIST: "exists"}
_KINDS = (errno.ENOENT, errno.EEXIST, errno.EACCES, errno.EISDIR, errno.ENOTDIR)
_LONGEST_MESSAGE = 4096


class Context:
    """Who calls, and how. A function gets it in the parameter that is annotated with this class."""

    def __init__(self, fields: dict[str, Any], uploads: Iterator[Any]) -> None:
        self.agent: str = fields.get("agent", "")
        self.session: int = fields.get("session", 0)
        self.grant = Result(fields.get("grant") or {})
        """The caller's, with absolute paths. Keeping to it is up to the function."""
        self.key: str = fields.get("key", "")
        """Unique to the call, and the same on each attempt."""
        self.attempt: int = fields.get("attempt", 1)
        self.cursor: Any = fields.get("cursor")
        """Set it before each `yield`. After a crash or a replace, a repeat begins with it."""
        self.uploads = uploads
        """The items that the caller sends, if the call is declared with `upload=True`."""
        self.cancelled = threading.Event()
        """Set once the call has been answered without the function, which should then return."""


class Call:
    """It is answered once, by whichever comes first: its function, a cancel or a drain."""

    def __init__(
        self,
        call: int,
        fields: dict[str, Any],
        send: Callable[[bytes], None],
        on_end: Callable[[int], None],
    ) -> None:
        self.id, self._send, self._on_end = call, send, on_end
        self.context = Context(fields, self._take_uploads())
        self.is_long = self.is_repeatable = self.takes_upload = False
        self._changed = threading.Condition()
        self._credit: int = fields.get("window", _wire.STREAM_WINDOW)
        # Bounded, since the supervisor sends only what it has credit for.
        self._uploaded: deque[Any] = deque()
        self._upload_has_ended = self._has_ended = False
        self._can_resume = True
        self._interrupt: Callable[[], object] = lambda: None

    def on_frame(self, kind: str, value: Any) -> None:
        if kind == "cancel":
            return self.stop(Cancelled("the caller gave up"))
        if kind == "unreadable":
            return self.stop(Invalid("Python cannot hold a value that was uploaded"))
        with self._changed:
            if kind == "more":
                self._credit += value
            elif kind == "item" and self.takes_upload:
                self._uploaded.append(value)
            elif kind == "end":
                self._upload_has_ended = True
            self._changed.notify_all()

    def send_item(self, value: Any) -> None:
        """Waits for credit. Raises `Cancelled` once the call has ended."""
        cursor = self.context.cursor
        frame = _encode("item", self.id, as_map(value), *[plain(cursor)] * (cursor is not None))
        if len(frame) > _wire.ITEM_BYTES:
            raise TooLarge(f"an item of {len(frame)} bytes is past the limit of {_wire.ITEM_BYTES}")
        with self._changed:
            self._wait_for(lambda: self._credit > 0)
            self._credit -= 1
            self._can_resume = cursor is not None
            self._send(frame)

    def run(self, work: Callable[[], Any]) -> None:
        try:
            self._end(_encode("ok", self.id, as_map(work())))
        except BaseException as failure:  # noqa: BLE001 - even `sys.exit` gets an answer
            if not self.context.cancelled.is_set():
                self.stop(_as_error(failure))

    def stop(self, error: Error) -> None:
        fields = _errors.to_wire(error)
        fields["message"] = error.message[:_LONGEST_MESSAGE].encode(errors="replace").decode()
        self._end(_wire.encode("err", self.id, fields))
        self.context.cancelled.set()
        self._interrupt()

    def on_stop(self, interrupt: Callable[[], object]) -> None:
        self._interrupt = interrupt
        if self.context.cancelled.is_set():
            interrupt()

    def move(self) -> None:
        """Hands the call to the next process, if that can go on with it."""
        with self._changed:
            if self.is_repeatable and self._can_resume:
                self.stop(Error("the driver is being replaced", code="moved"))

    def _take_uploads(self) -> Iterator[Any]:
        while self.takes_upload:
            with self._changed:
                self._wait_for(lambda: bool(self._uploaded) or self._upload_has_ended)
                if not self._uploaded:
                    return
                value = self._uploaded.popleft()
                self._send(_wire.encode("more", self.id, 1))
            yield Result._of(value)

    def _wait_for(self, holds: Callable[[], bool]) -> None:
        self._changed.wait_for(lambda: self._has_ended or holds())
        if self._has_ended:
            self.context.cancelled.set()
            raise Cancelled("the call has ended")

    def _end(self, frame: bytes) -> None:
        with self._changed:
            if self._has_ended:
                return
            self._has_ended = True
            self._send(frame)
            self._changed.notify_all()
        self._on_end(self.id)


def as_map(value: Any) -> dict[str, Any]:
    value = plain(value)
    return value if isinstance(value, dict) else {} if value is None else {"value": value}


def _encode(kind: str, call: int, *values: Any) -> bytes:
    """What the supervisor would restart the plugin for costs only this call."""
    try:
        for value in values:
            _wire.check(value)
        return _wire.encode(kind, call, *values)
    except (TypeError, ValueError) as cause:
        raise RuntimeError(f"the function gave what cannot be sent: {cause}") from cause


def _as_error(failure: BaseException) -> Error:
    if isinstance(failure, Error):
        return failure
    if isinstance(failure, TimeoutError):
        return _errors.Timeout(str(failure) or "it took too long")
    if isinstance(failure, OSError):
        # As raised by hand, it has a kind and no number.
        kinds = (number for number in _KINDS if isinstance(failure, type(OSError(number, ""))))
        number = failure.errno if isinstance(failure.errno, int) else next(kinds, None)
        return Error(str(failure), code=_CODES.get(number or 0, "io"), errno=number)
    if isinstance(failure, ValueError):
        return Invalid(str(failure))
    traceback.print_exception(failure)
    return Internal(f"the plugin raised {type(failure).__name__}; `agentsd logs` has the traceback")

"""One connection, on one event loop.

It drives the socket itself. A transport would hide that a write had failed at its first byte, which
is what tells a call that was never sent from one that may have run.
"""

import asyncio
import contextlib
import socket
from collections import deque
from typing import Any

from .. import _wire
from .._errors import Cancelled
from .._link import NO_SIGNAL, Link, SshLink
from .._session import NotSent, Options, Reply, Session


class Inbox:
    """The replies to one call."""

    __slots__ = ("_changes", "last", "replies")

    def __init__(self) -> None:
        self.replies: deque[Reply] = deque()
        self.last: Reply | None = None
        self._changes: list[asyncio.Future[None]] = []

    def put(self, reply: Reply) -> None:
        if self.last is None:
            self.replies.append(reply)
            if reply[0] != "item":
                self.last = reply
            self.wake()

    def change(self) -> asyncio.Future[None]:
        if self._changes:
            self._changes = [waiting for waiting in self._changes if not waiting.done()]
        self._changes.append(change := asyncio.get_running_loop().create_future())
        return change

    def wake(self) -> None:
        for change in self._changes:
            if not change.done():
                change.set_result(None)


class Connection(Session):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self.loop = asyncio.get_running_loop()
        # A caller past the daemon's limit of open calls waits here, and is not refused there.
        self.room = asyncio.Semaphore(_wire.OPEN_CALLS)
        self._backlog = bytearray()
        self._link = link
        self._descriptor = link.socket.fileno()
        self._buffer = memoryview(bytearray(_wire.READ_BYTES))
        link.socket.setblocking(False)
        self.loop.add_reader(self._descriptor, self._read)

    async def begin(self, name: str, args: dict[str, Any], options: Options, inbox: Inbox) -> int:
        call, frame = self.prepare(name, args, options)
        await self.room.acquire()
        try:
            self.expect(call, inbox)
            self._send(frame)
        except (NotSent, OSError):
            self.forget(call)
            self.room.release()
            raise NotSent from None
        return call

    def on_end(self) -> None:
        self.room.release()

    def send(self, frame: bytes) -> None:
        if self.lost is None:
            with contextlib.suppress(OSError):
                self._send(frame)

    def close(self) -> None:
        """On its own loop, or once that no longer runs."""
        if self.is_inherited():
            return
        self._stop("the client was closed")
        if not self.loop.is_closed():
            self.lose("the client was closed", Cancelled)
        self._link.close()

    def close_soon(self) -> None:
        """From any thread."""
        if self.loop.is_running():
            self.loop.call_soon_threadsafe(self.close)
        else:
            self.close()

    def _send(self, frame: bytes) -> None:
        if not self._backlog:
            try:
                sent = self._link.socket.send(frame, NO_SIGNAL)
            except BlockingIOError:
                sent = 0
            if sent == len(frame):
                return
            frame = frame[sent:]
            self.loop.add_writer(self._descriptor, self._write)
        self._backlog += frame

    def _write(self) -> None:
        try:
            del self._backlog[: self._link.socket.send(self._backlog, NO_SIGNAL)]
        except BlockingIOError:
            return
        except OSError:
            self._backlog.clear()
            with contextlib.suppress(OSError):
                self._link.socket.shutdown(socket.SHUT_RDWR)
        if not self._backlog:
            self.loop.remove_writer(self._descriptor)

    def _read(self) -> None:
        failure = None
        try:
            if count := self._link.socket.recv_into(self._buffer):
                return self.feed(self._buffer[:count])
        except BlockingIOError:
            return
        except Exception as cause:  # noqa: BLE001 - whatever it is, the calls must end
            failure = cause
        seen = self.cause(failure)
        self._stop(seen)
        if isinstance(self._link, SshLink):
            explained = self.loop.run_in_executor(None, self._link.explain, seen)
            explained.add_done_callback(lambda explained: self._finish(explained.result()))
        else:
            self._finish(self._link.explain(seen))

    def _stop(self, cause: str) -> None:
        # Only once, since the descriptor's number may be another's by the second time.
        if self.lost is None and not self.loop.is_closed():
            self.loop.remove_reader(self._descriptor)
            self.loop.remove_writer(self._descriptor)
        self.lost = cause

    def _finish(self, message: str) -> None:
        self.lose(message)
        self._link.close()

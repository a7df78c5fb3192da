"""One connection, shared by threads.

Two threads of its own do all that can block on the socket. So a caller only ever waits on a queue,
and neither Ctrl-C nor a deadline can leave half a frame behind.
"""

import contextlib
import socket
import threading
from collections import deque
from queue import SimpleQueue
from typing import Any

from .. import _wire
from .._errors import Cancelled
from .._link import NO_SIGNAL, Link
from .._session import Inbox, NotSent, Options, Session

# A Unix socket takes so little either whole or not at all, so the caller's thread may send it.
_SMALL_FRAME = 2048


class Connection(Session):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self._link = link
        self._is_closing = False
        self._backlog: deque[bytes] = deque()
        self._writing = threading.Lock()
        self._wake: SimpleQueue[bool] = SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="agentsd writer", daemon=True)
        self._reader = threading.Thread(target=self._read, name="agentsd reader", daemon=True)

    def start(self) -> None:
        self._writer.start()
        self._reader.start()

    def begin(self, name: str, args: dict[str, Any], options: Options, inbox: Inbox) -> int:
        call, frame = self.prepare(name, args, options)
        self.expect(call, inbox)
        try:
            self._send(frame)
        except OSError:
            self.forget(call)
            raise NotSent from None
        return call

    def send(self, frame: bytes) -> None:
        with contextlib.suppress(OSError):
            self._send(frame)

    def close(self) -> None:
        """Never waits, since the garbage collector may call it on any thread."""
        if not self.is_inherited():
            self._is_closing = True
            self._shut_down()

    def join(self) -> None:
        if not self.is_inherited():
            self._reader.join()

    def _send(self, frame: bytes) -> None:
        # Never a wait for the lock: the garbage collector may cancel a stream in the midst of this.
        if not self._backlog and not self._writing.locked():
            with self._writing:
                # Sending nothing tells whether the peer is there.
                attempt = frame if len(frame) <= _SMALL_FRAME and not self._backlog else b""
                with contextlib.suppress(BlockingIOError):
                    frame = frame[
                        self._link.socket.send(attempt, socket.MSG_DONTWAIT | NO_SIGNAL) :
                    ]
                if not frame:
                    return
        self._backlog.append(frame)
        self._wake.put(True)

    def _write(self) -> None:
        try:
            while self._wake.get():
                while self._backlog:
                    # It leaves the backlog only once it is sent, so that nothing cuts in.
                    with self._writing:
                        first = self._backlog[0]
                    self._link.socket.sendall(first, NO_SIGNAL)
                    self._backlog.popleft()
        except OSError:
            self._shut_down()

    def _read(self) -> None:
        buffer, failure = memoryview(bytearray(_wire.READ_BYTES)), None
        try:
            while count := self._link.socket.recv_into(buffer):
                self.feed(buffer[:count])
        except Exception as cause:  # noqa: BLE001 - whatever it is, the calls must end
            failure = cause
        self.lost = self.cause(failure)
        self._shut_down()
        if self._is_closing:
            self.lose("the client was closed", Cancelled)
        else:
            self.lose(self._link.explain(self.lost))
        self._wake.put(False)
        self._writer.join()
        with self._writing:
            self._link.close()

    def _shut_down(self) -> None:
        with contextlib.suppress(OSError):
            self._link.socket.shutdown(socket.SHUT_RDWR)

"""An open call of the blocking client."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from queue import Empty, SimpleQueue
from typing import Any, Generic, Self, TypeVar

from .. import _wire
from .._errors import Cancelled
from .._session import GRACE_SECONDS, Credit, Options, Reply, Uploads
from .connection import Connection

Item_co = TypeVar("Item_co", covariant=True)
Output_co = TypeVar("Output_co", covariant=True)


class Stream(Generic[Item_co, Output_co]):
    """An open call. Iterate for its items, `send` to upload, and take its `result`.

    Leaving its `with` block cancels it, and so does dropping it. One thread may read while another
    sends, and any may cancel.
    """

    def __init__(
        self,
        begin: Callable[[SimpleQueue[Reply]], tuple[Connection, int]],
        options: Options,
        item: Callable[[Any], Item_co],
        output: Callable[[Any], Output_co],
    ) -> None:
        self._options, self._item, self._output = options, item, output
        self._credit = Credit(options.window)
        self._inbox = _Inbox()
        self._answer: Reply | None = ("err", None)
        self._connection, self._call = begin(self._inbox)
        self._answer = None
        # It holds the client, which closes the connection when nothing does.
        self._begin = begin
        timeout = options.timeout
        self._deadline = timeout and time.monotonic() + timeout + GRACE_SECONDS

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item_co:
        if self._answer is None:
            kind, value = reply = self._wait(self._inbox)
            if kind == "item":
                if count := self._credit.earned():
                    self._connection.send(_wire.encode("more", self._call, count))
                return self._item(value)
            self._answer = self._answer or reply
        kind, value = self._answer
        if kind == "err":
            raise value
        raise StopIteration

    def result(self) -> Output_co:
        """Waits for the end of the call, passing over the items that have not been read."""
        deque(self, maxlen=0)
        assert self._answer is not None
        return self._output(self._answer[1])

    def send(self, item: Mapping[str, Any]) -> bool:
        """Uploads an item, and waits while the driver is far behind. False once the call has ended."""
        _wire.check(item)
        inbox = self._inbox
        if inbox.last is None:
            inbox.uploads.add(frame := _wire.encode("item", self._call, item))
            self._connection.send(frame)
        while inbox.last is None and inbox.uploads.is_full():
            self._wait(inbox.progress)
        if inbox.last is not None and inbox.last[0] == "err":
            raise inbox.last[1]
        return inbox.last is None

    def end(self) -> None:
        """Says that the upload is complete."""
        self._connection.send(_wire.encode("end", self._call))

    def cancel(self) -> None:
        """Gives up, without waiting. Unless the call has ended, reading on raises `Cancelled`."""
        if self._answer is None and self._inbox.last is None:
            self._abandon(("err", Cancelled("the caller gave up")))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def __del__(self) -> None:
        self.cancel()

    def _wait(self, queue: SimpleQueue[Reply]) -> Reply:
        left = self._deadline and max(0, self._deadline - time.monotonic())
        try:
            return queue.get(timeout=left)
        except Empty:
            return self._abandon(("err", self._options.overdue()))

    def _abandon(self, answer: Reply) -> Reply:
        self._answer = answer
        self._inbox.put(answer)
        self._connection.cancel(self._call)
        return answer


class _Inbox(SimpleQueue[Reply]):
    """The end of the call wakes an uploader too."""

    def __init__(self) -> None:
        self.progress: SimpleQueue[Reply] = SimpleQueue()
        self.last: Reply | None = None
        self.uploads = Uploads()

    def on_credit(self, count: int) -> None:
        self.uploads.credit(count)
        if self.progress.empty():
            self.progress.put(("more", count))

    def put(self, reply: Reply, block: bool = True, timeout: float | None = None) -> None:
        if reply[0] != "item" and self.last is None:
            self.last = reply
            self.progress.put(reply)
        super().put(reply)

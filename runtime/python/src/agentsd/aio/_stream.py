"""An open call of the asyncio client."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Generic, Self, TypeVar

from .. import _wire
from .._errors import Cancelled, Error
from .._session import GRACE_SECONDS, Credit, Options, Uploads
from ._connection import Connection, Inbox

Item_co = TypeVar("Item_co", covariant=True)
Output_co = TypeVar("Output_co", covariant=True)


class Stream(Generic[Item_co, Output_co]):
    """A call that begins at `async with`, or else at its first use. Iterate for its items, `send`
    to upload, and take its `result`.

    Leaving its `async with` block cancels it, and so does dropping it.
    """

    def __init__(
        self,
        begin: Callable[[Inbox], Awaitable[tuple[Connection, int]]],
        options: Options,
        item: Callable[[Any], Item_co],
        output: Callable[[Any], Output_co],
    ) -> None:
        self._begin, self._options, self._item, self._output = begin, options, item, output
        self._credit = Credit(options.window)
        self._inbox = _Inbox()
        self._beginning = asyncio.Lock()
        self._open: tuple[Connection, int] | None = None
        self._clock: asyncio.TimerHandle | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item_co:
        inbox = self._inbox
        await self._begun()
        while not inbox.replies:
            await inbox.change()
        kind, value = inbox.replies[0]
        if kind == "item":
            inbox.replies.popleft()
            if count := self._credit.earned():
                self._send("more", count)
            return self._item(value)
        if kind == "err":
            raise value
        raise StopAsyncIteration

    async def result(self) -> Output_co:
        """Waits for the end of the call, passing over the items that have not been read."""
        async for _ in self:
            pass
        return self._output(self._inbox.replies[0][1])

    async def send(self, item: Mapping[str, Any]) -> bool:
        """Uploads an item, and waits while the driver is far behind. False once the call has ended."""
        _wire.check(item)
        inbox = self._inbox
        await self._begun()
        if self._open and inbox.last is None:
            connection, call = self._open
            inbox.uploads.add(frame := _wire.encode("item", call, item))
            connection.send(frame)
            # Even a driver that keeps up must let the answer in, and other tasks run.
            await asyncio.sleep(0)
            while inbox.last is None and inbox.uploads.is_full():
                await inbox.change()
        if inbox.last is not None and inbox.last[0] == "err":
            raise inbox.last[1]
        return inbox.last is None

    async def end(self) -> None:
        """Says that the upload is complete."""
        await self._begun()
        self._send("end")

    def cancel(self) -> None:
        """Gives up, without waiting. Unless the call has ended, reading on raises `Cancelled`."""
        if self._clock:
            self._clock.cancel()
        if self._inbox.last is None:
            self._inbox.replies.clear()
            abandon(self._open, self._inbox, Cancelled("the caller gave up"))

    async def __aenter__(self) -> Self:
        await self._begun()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()

    def __del__(self) -> None:
        # The collector runs on any thread, and perhaps after the loop has closed.
        if self._open and (self._clock or self._inbox.last is None):
            connection, call = self._open
            with contextlib.suppress(RuntimeError):
                connection.loop.call_soon_threadsafe(connection.cancel, call)
                if self._clock:
                    connection.loop.call_soon_threadsafe(self._clock.cancel)

    async def _begun(self) -> None:
        if self._open:
            return
        async with self._beginning:
            if self._open is None and self._inbox.last is None:
                self._open = connection, call = await self._begin(self._inbox)
                self._clock = start_clock(self._open, self._inbox, self._options)
                if self._inbox.last is not None:
                    connection.cancel(call)

    def _send(self, kind: str, *rest: object) -> None:
        if self._open and self._inbox.last is None:
            connection, call = self._open
            connection.send(_wire.encode(kind, call, *rest))


class _Inbox(Inbox):
    def __init__(self) -> None:
        super().__init__()
        self.uploads = Uploads()

    def on_credit(self, count: int) -> None:
        self.uploads.credit(count)
        self.wake()


def start_clock(
    call: tuple[Connection, int], inbox: Inbox, options: Options
) -> asyncio.TimerHandle | None:
    if options.timeout is None:
        return None
    seconds = options.timeout + GRACE_SECONDS
    return call[0].loop.call_later(seconds, lambda: abandon(call, inbox, options.overdue()))


def abandon(call: tuple[Connection, int] | None, inbox: Inbox, error: Error) -> None:
    inbox.put(("err", error))
    if call:
        call[0].cancel(call[1])

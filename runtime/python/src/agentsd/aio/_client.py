"""The asyncio client, and its way to a daemon that comes and goes."""

import asyncio
import functools
from collections.abc import AsyncIterable, AsyncIterator, Generator
from typing import Any, Self, TypeVar, Unpack

from .. import _link, _values
from .._errors import Unavailable
from .._link import Destination
from .._session import Credit, NotSent, Options
from .._values import AsyncSource, Record, Result
from .._wire import encode
from ._calls import Calls
from ._connection import Connection, Inbox
from ._stream import Stream, start_clock

Item = TypeVar("Item", bound=Record)
Output = TypeVar("Output", bound=Record)


def connect(**destination: Unpack[Destination]) -> "Client":
    """A client that connects at `async with`, at `await`, or else at its first call. That raises
    `Unavailable` if there is no daemon, and `Denied` if it refuses."""
    return Client(Line(_link.checked(destination)), Options())


class Client(Calls):
    """The calls of one agent, by family: `await kernel.fs.read(path="a.txt")`.

    Cancelling a task cancels its call. When the connection is lost, its calls end in `Interrupted`
    and are not sent again. The next call connects afresh.
    """

    def __init__(self, line: "Line", options: Options) -> None:
        self._caller = Caller(line, options)
        super().__init__(self._caller)

    async def call(self, name: str, /, **args: Any) -> Result:
        """Makes a call by its name, such as a plugin's, and waits for its result."""
        return await self._caller.call(name, args, Result)

    def stream(self, name: str, /, **args: Any) -> Stream[Result, Result]:
        """A call by its name, for its items or to upload to it."""
        return self._caller.stream(name, args, Result, Result)

    def with_options(self, *, timeout: float | None = None, window: int | None = None) -> "Client":
        """A client on the same connection, whose calls each have a deadline of `timeout` seconds,
        and whose streams run at most `window` items ahead of their reader."""
        return Client(self._caller.line, self._caller.options.changed(timeout, window))

    async def close(self) -> None:
        """Ends the connection for good, which cancels its calls."""
        self._caller.line.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._caller.line.connection()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Line:
    """The present connection, and a new one once that is lost or its loop is no longer the one."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._connection: Connection | None = None
        self._dialling: asyncio.Task[Connection] | None = None
        self._is_closed = False

    async def connection(self, stale: Connection | None = None) -> Connection:
        if self._is_closed:
            raise Unavailable("this client is closed")
        loop, current = asyncio.get_running_loop(), self._connection
        if current and current is not stale and not current.lost and not current.is_inherited():
            if current.loop is loop:
                return current
            if current.loop.is_running():
                raise RuntimeError(
                    "another thread's event loop uses this client; give each its own"
                )
            current.close()
        if not self._dialling or self._dialling.done() or self._dialling.get_loop() is not loop:
            self._dialling = loop.create_task(self._dial())
            # If all who waited have been cancelled, its failure is nobody's concern.
            self._dialling.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._dialling)

    async def begin(
        self, name: str, args: dict[str, Any], options: Options, inbox: Inbox
    ) -> tuple[Connection, int]:
        connection = None
        for _ in range(2):
            connection = await self.connection(stale=connection)
            try:
                return connection, await connection.begin(name, args, options, inbox)
            except NotSent:
                pass
        raise Unavailable("the daemon closed the connection before the call was sent")

    def close(self) -> None:
        self._is_closed = True
        if self._connection:
            self._connection.close()

    def __del__(self) -> None:
        if self._connection and not self._connection.lost:
            self._connection.close_soon()

    async def _dial(self) -> Connection:
        link = await asyncio.to_thread(_link.dial, self._destination)
        if self._is_closed:
            link.close()
            raise Unavailable("this client is closed")
        self._connection = Connection(link)
        return self._connection


class Caller:
    """What the typed methods call."""

    def __init__(self, line: Line, options: Options) -> None:
        self.line, self.options = line, options

    async def call(self, name: str, args: dict[str, Any], output: type[Output]) -> Output:
        options, inbox = self.options.of(name), Inbox()
        begun = connection, call = await self.line.begin(name, args, options, inbox)
        clock, credit = start_clock(begun, inbox, options), Credit(options.window)
        try:
            while inbox.last is None:
                while inbox.replies:
                    inbox.replies.pop()
                    if count := credit.earned():
                        connection.send(encode("more", call, count))
                await inbox.change()
        finally:
            connection.cancel(call)
            if clock:
                clock.cancel()
        kind, value = inbox.last
        if kind == "err":
            raise value
        return output._of(value)

    def stream(
        self, name: str, args: dict[str, Any], item: type[Item], output: type[Output]
    ) -> Stream[Item, Output]:
        options = self.options.of(name)._replace(upload_credit=True)
        begin = functools.partial(self.line.begin, name, args, options)
        return Stream(begin, options, item._of, output._of)

    async def upload(
        self, name: str, args: dict[str, Any], data: AsyncSource, output: type[Output]
    ) -> Output:
        if (whole := _values.whole(data)) is not None:
            return await self.call(name, {**args, "data": whole}, output)
        async with self.stream(name, args, Result, output) as stream:
            async for chunk in _chunks(data):
                if not await stream.send({"data": chunk}):
                    break
            await stream.end()
            return await stream.result()


async def _chunks(source: AsyncSource) -> AsyncIterator[memoryview]:
    if isinstance(source, AsyncIterable):
        async for part in source:
            for chunk in _values.chunks([part]):
                yield chunk
    elif hasattr(source, "read"):
        pieces = _values.chunks(source)
        while piece := await asyncio.to_thread(next, pieces, None):
            yield piece
    else:
        for chunk in _values.chunks(source):
            yield chunk

"""The blocking client, and its way to a daemon that comes and goes."""

import functools
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar, Unpack

from .. import _link, _values
from .._errors import Error, Unavailable
from .._link import Destination
from .._session import GRACE_SECONDS, Credit, Inbox, NotSent, Options, Reply
from .._values import Record, Result, Source
from .._wire import encode
from .calls import Calls
from .connection import Connection
from .stream import Stream

Item = TypeVar("Item", bound=Record)
Output = TypeVar("Output", bound=Record)


def connect(**destination: Unpack[Destination]) -> "Client":
    """Connects to the daemon. Raises `Unavailable` if there is none, and `Denied` if it refuses."""
    _link.checked(destination)
    line = Line(lambda: Connection(_link.dial(destination)))
    line.connection()
    return Client(line, Options())


class Client(Calls):
    """The calls of one agent, by family: `kernel.fs.read(path="a.txt")`. Threads may share it.

    When the connection is lost, its calls end in `Interrupted` and are not sent again. The next
    call connects afresh.
    """

    def __init__(self, line: "Line", options: Options) -> None:
        self._caller = Caller(line, options)
        super().__init__(self._caller)

    def call(self, name: str, /, **args: Any) -> Result:
        """Makes a call by its name, such as a plugin's, and waits for its result."""
        return self._caller.call(name, args, Result)

    def stream(self, name: str, /, **args: Any) -> Stream[Result, Result]:
        """Begins a call by its name, for its items or to upload to it."""
        return self._caller.stream(name, args, Result, Result)

    def with_options(self, *, timeout: float | None = None, window: int | None = None) -> "Client":
        """A client on the same connection, whose calls each have a deadline of `timeout` seconds,
        and whose streams run at most `window` items ahead of their reader."""
        return Client(self._caller.line, self._caller.options.changed(timeout, window))

    def close(self) -> None:
        """Ends the connection for good, which cancels its calls."""
        self._caller.line.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Line:
    """The present connection, and a new one once that is lost."""

    def __init__(self, dial: Callable[[], Connection]) -> None:
        self._dial = dial
        self._dialling = threading.Lock()
        self._connection: Connection | None = None
        self._is_closed = False
        self._failure: tuple[float, Error] | None = None

    def connection(self, stale: Connection | None = None) -> Connection:
        if current := self._usable(stale):
            return current
        asked = time.monotonic()
        with self._dialling:
            if current := self._usable(stale):
                return current
            # Those who waited for an attempt share its failure, and do not each wait out another.
            if self._failure and self._failure[0] > asked:
                raise self._failure[1]
            try:
                fresh = self._dial()
            except Error as error:
                self._failure = time.monotonic(), error
                raise
            fresh.start()
            self._connection = fresh
            return fresh

    def begin(
        self, name: str, args: dict[str, Any], options: Options, inbox: Inbox
    ) -> tuple[Connection, int]:
        connection = None
        for _ in range(2):
            connection = self.connection(stale=connection)
            try:
                return connection, connection.begin(name, args, options, inbox)
            except NotSent:
                pass
        raise Unavailable("the daemon closed the connection before the call was sent")

    def close(self) -> None:
        self._is_closed = True
        with self._dialling:
            if self._connection:
                self._connection.close()
                self._connection.join()

    def __del__(self) -> None:
        if self._connection:
            self._connection.close()

    def _usable(self, stale: Connection | None) -> Connection | None:
        if self._is_closed:
            raise Unavailable("this client is closed")
        current = self._connection
        if current and current is not stale and not current.lost and not current.is_inherited():
            return current
        return None


class Caller:
    """What the typed methods call."""

    def __init__(self, line: Line, options: Options) -> None:
        self.line, self.options = line, options

    def call(self, name: str, args: dict[str, Any], output: type[Output]) -> Output:
        options, inbox = self.options.of(name), SimpleQueue[Reply]()
        connection, call = self.line.begin(name, args, options, inbox)
        deadline = options.timeout and time.monotonic() + options.timeout + GRACE_SECONDS
        credit = Credit(options.window)
        try:
            while True:
                kind, value = inbox.get(timeout=deadline and max(0, deadline - time.monotonic()))
                if kind != "item":
                    break
                if count := credit.earned():
                    connection.send(encode("more", call, count))
        except Empty:
            raise options.overdue() from None
        finally:
            connection.cancel(call)
        if kind == "err":
            raise value
        return output._of(value)

    def stream(
        self, name: str, args: dict[str, Any], item: type[Item], output: type[Output]
    ) -> Stream[Item, Output]:
        options = self.options.of(name)._replace(upload_credit=True)
        begin = functools.partial(self.line.begin, name, args, options)
        return Stream(begin, options, item._of, output._of)

    def upload(self, name: str, args: dict[str, Any], data: Source, output: type[Output]) -> Output:
        if (whole := _values.whole(data)) is not None:
            return self.call(name, {**args, "data": whole}, output)
        with self.stream(name, args, Result, output) as stream:
            if all(stream.send({"data": chunk}) for chunk in _values.chunks(data)):
                stream.end()
            return stream.result()

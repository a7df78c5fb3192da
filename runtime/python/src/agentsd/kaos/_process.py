"""The `KaosProcess` protocol, as calls."""

import asyncio
import contextlib
import weakref
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

from kaos import AsyncReadable, AsyncWritable

from .. import aio
from .._errors import Error
from ..types import Empty, ProcStderrItem, ProcStdoutItem

Value = TypeVar("Value")
Pieces = aio.Stream[ProcStdoutItem | ProcStderrItem, Empty]

_INPUT_PIECE = 1 << 20
# As on a pipe, `drain` lets a writer run this far ahead of a command that does not read.
_INPUT_AHEAD = 128 << 10

# The loop itself holds a task only weakly.
_tasks: set[asyncio.Task[Any]] = set()


def _start(work: Coroutine[Any, Any, Value]) -> asyncio.Task[Value]:
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    # A failure is for whoever asks for the outcome, and perhaps nobody does.
    task.add_done_callback(lambda task: task.cancelled() or task.exception())
    return task


class Process:
    def __init__(self, kernel: aio.Client, pid: int) -> None:
        self._kernel, self._pid = kernel, pid
        self._input = _Input(kernel, pid)
        self._returncode: int | None = None
        self._was_waited_for = False
        self._exit = _start(self._watch())
        # A small window, since what nobody reads should wait in the command's pipe.
        outputs = kernel.with_options(window=4).proc
        self.stdin: AsyncWritable = self._input
        self.stdout: AsyncReadable = _reader_of(outputs.stdout(pid))
        self.stderr: AsyncReadable = _reader_of(outputs.stderr(pid))

    @property
    def pid(self) -> int:
        """The daemon's handle, and not the system's process id."""
        return self._pid

    @property
    def returncode(self) -> int | None:
        return self._returncode

    async def wait(self) -> int:
        # The command outlives a lost connection, so it can be waited for again.
        if self._exit.done() and self._returncode is None:
            self._exit = _start(self._watch())
        returncode = await asyncio.shield(self._exit)
        self._was_waited_for = True
        return returncode

    async def kill(self) -> None:
        """Kills the command, and all that it has started."""
        if not self._was_waited_for:
            await self._kernel.proc.kill(self._pid)
            return
        with contextlib.suppress(FileNotFoundError):
            await self._kernel.proc.kill(self._pid)
        raise ProcessLookupError("the command has ended already")

    async def _watch(self) -> int:
        ended = await self._kernel.proc.wait(self._pid)
        self._returncode = -(ended.signal or 9) if ended.exit_code is None else ended.exit_code
        self._input.on_exit()
        return self._returncode


def _reader_of(stream: Pieces) -> asyncio.StreamReader:
    reader = asyncio.StreamReader()
    reader.set_transport(_Output(reader, stream))
    return reader


class _Output(asyncio.ReadTransport):
    """Feeds a `StreamReader`, which tells it when to pause. It ends once that is dropped, or output
    that nobody can read would keep a call open for ever."""

    def __init__(self, reader: asyncio.StreamReader, stream: Pieces) -> None:
        super().__init__()
        self._reader: asyncio.StreamReader = weakref.proxy(reader, self._on_dropped)
        self._is_wanted = asyncio.Event()
        self._is_wanted.set()
        self._feeding = _start(self._feed(stream))

    def pause_reading(self) -> None:
        self._is_wanted.clear()

    def resume_reading(self) -> None:
        self._is_wanted.set()

    def _on_dropped(self, _: object) -> None:
        # The collector runs on any thread, and perhaps after the loop has closed.
        with contextlib.suppress(RuntimeError):
            self._feeding.get_loop().call_soon_threadsafe(self._feeding.cancel)

    async def _feed(self, stream: Pieces) -> None:
        try:
            async with stream:
                async for piece in stream:
                    self._reader.feed_data(piece.data)
                    await self._is_wanted.wait()
        except Error as error:
            self._reader.set_exception(error)
        else:
            self._reader.feed_eof()


class _Input:
    """Behaves as the `StreamWriter` of a pipe."""

    def __init__(self, kernel: aio.Client, pid: int) -> None:
        self._kernel, self._pid = kernel, pid
        self._unsent = bytearray()
        self._is_closing = False
        self._failure: Exception | None = None
        self._pump: asyncio.Task[None] | None = None
        self._has_room, self._is_closed = asyncio.Event(), asyncio.Event()
        self._has_room.set()

    def write(self, data: bytes) -> None:
        if not self._is_closing:
            self._unsent += data
            if len(self._unsent) > _INPUT_AHEAD:
                self._has_room.clear()
            self._flush()

    def writelines(self, data: Iterable[bytes], /) -> None:
        self.write(b"".join(data))

    async def drain(self) -> None:
        await asyncio.sleep(0)
        await self._has_room.wait()
        if self._failure:
            raise self._failure

    def can_write_eof(self) -> bool:
        return True

    def write_eof(self) -> None:
        self.close()

    def close(self) -> None:
        if not self._is_closing:
            self._is_closing = True
            self._flush()

    def is_closing(self) -> bool:
        return self._is_closing

    async def wait_closed(self) -> None:
        await self._is_closed.wait()

    def on_exit(self) -> None:
        if not self._is_closing:
            self._end(ConnectionResetError("the command has ended"))

    def _flush(self) -> None:
        if self._pump is None or self._pump.done():
            self._pump = _start(self._send())

    async def _send(self) -> None:
        try:
            while piece := self._unsent[:_INPUT_PIECE]:
                await self._kernel.proc.stdin(self._pid, data=piece)
                del self._unsent[: len(piece)]
                if len(self._unsent) <= _INPUT_AHEAD:
                    self._has_room.set()
            if self._is_closing and not self._is_closed.is_set():
                with contextlib.suppress(BrokenPipeError):
                    await self._kernel.proc.stdin(self._pid, close=True)
                self._end(None)
        except Error as error:
            self._end(error)

    def _end(self, failure: Exception | None) -> None:
        self._failure, self._is_closing = self._failure or failure, True
        self._unsent.clear()
        self._has_room.set()
        self._is_closed.set()

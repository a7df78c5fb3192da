"""A function as a call: what the `hello` says of it, and how to run it, whatever its kind."""

import asyncio
import contextlib
import functools
import inspect
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any

from ._call import Call, Context
from ._schema import fields_of, record

_starting = threading.Lock()


class Function:
    def __init__(self, function: Callable[..., Any], spec: dict[str, Any]) -> None:
        fields = fields_of(function)
        self._function = function
        self._contexts = [field.name for field in fields if field.annotation is Context]
        self._arguments = record([field for field in fields if field.annotation is not Context])
        bare = inspect.unwrap(function)
        streams = inspect.isgeneratorfunction(bare) or inspect.isasyncgenfunction(bare)
        summary = " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split())
        self.spec: dict[str, Any] = spec | {
            "summary": summary or None,
            "schema": self._arguments.schema,
            "long": spec["long"] or spec["paced_upload"] or streams,
        }

    def run(self, args: Any, call: Call) -> Any:
        keywords = self._arguments.convert(args, "") | dict.fromkeys(self._contexts, call.context)
        outcome = self._function(**keywords)
        if isinstance(outcome, AsyncGenerator):
            outcome = _blocking(outcome, call)
        if isinstance(outcome, Generator):
            return _stream(outcome, call)
        return _wait(outcome, call) if inspect.isawaitable(outcome) else outcome


def _stream(items: Generator[Any, None, Any], call: Call) -> Any:
    with contextlib.closing(items):
        while True:
            try:
                item = next(items)
            except StopIteration as end:
                return end.value
            call.send_item(item)


def _blocking(items: AsyncGenerator[Any, None], call: Call) -> Generator[Any, None, None]:
    end = object()
    try:
        while (item := _wait(anext(items, end), call)) is not end:
            yield item
    except GeneratorExit:
        _wait(items.aclose(), None)


def _wait(work: Awaitable[Any], call: Call | None) -> Any:
    """The end of `call` cancels the work."""

    async def run() -> Any:
        return await work

    with _starting:
        running = asyncio.run_coroutine_threadsafe(run(), _loop())
    if call:
        call.on_stop(running.cancel)
    return running.result()


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for all coroutines, so that they can share sessions and locks."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="agentsd coroutines", daemon=True).start()
    return loop

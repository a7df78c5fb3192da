"""A plugin with a function of every kind, for the tests of the clients and of `agentsd.plugin`."""

from __future__ import annotations

import asyncio
import enum
import itertools
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import agentsd
from agentsd.plugin import Context, Plugin

plugin = Plugin("lab", version="7")
counts, gates = Counter(), defaultdict(threading.Event)


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


@dataclass
class Point:
    x: float
    y: float = 0


class Label(TypedDict):
    text: str
    bold: NotRequired[bool]


@plugin.on_start
def start():
    plugin.keep("starts", plugin.kept.get("starts", 0) + 1)


@plugin.on_drain
def drain():
    (plugin.state_dir / "drained").touch()


@plugin.call
def about(context: Context):
    return {
        "agent": context.agent,
        "workspace": context.grant.workspace,
        "settings": plugin.settings,
        "earlier_starts": plugin.kept.get("starts", 0),
        "was_drained": (plugin.state_dir / "drained").exists(),
    }


@plugin.call(repeatable=True)
def echo(value: Any = None):
    return {"value": value}


@plugin.call(subject="from")
def typed(
    from_: Annotated[Path, "Where."],
    count: int = 3,
    data: bytes | None = None,
    size: Size = Size.SMALL,
    mode: Literal["r", "w"] = "r",
    points: list[Point] | None = None,
    labels: dict[str, Label] | None = None,
    either: int | str = 0,
):
    """Give back what
    has come.

    This is no part of the summary.
    """
    return {"seen": repr([from_, count, data, size, mode, points, labels, either]), "all": points}


@plugin.call
def count(tag: str):
    return counts[tag]


@plugin.call
def open_gate(tag: str):
    gates[tag].set()


@plugin.call(repeatable=True)
def wait(tag: str, context: Context):
    counts[tag] += 1
    while context.attempt == 1 and not gates[tag].wait(0.01):
        if context.cancelled.is_set():
            counts[f"{tag} cancelled"] += 1
            break
    return context.attempt


@plugin.call
def hang():
    threading.Event().wait()


@plugin.call(repeatable=True)
def numbers(tag: str, context: Context, stop: int | None = None, cursors: bool = True):
    try:
        for number in itertools.islice(itertools.count(), context.cursor or 0, stop):
            counts[tag] += 1
            context.cursor = number + 1 if cursors else None
            yield number
    finally:
        counts[f"{tag} closed"] += 1
    return {"last": stop}


@plugin.call(upload=True)
def total(context: Context):
    return sum(item.n for item in context.uploads)


@plugin.call(upload=True)
def swallow(tag: str, context: Context):
    gates[tag].wait()
    return sum(len(item.data) for item in context.uploads)


@plugin.call
def relay(tag: str, pieces: int):
    with plugin.kernel.stream("fs.write", path=tag) as upload:
        assert all(upload.send({"data": bytes(256 << 10)}) for _ in range(pieces))
        upload.end()
        return upload.result()


@plugin.call
async def nap(tag: str, seconds: float):
    counts[tag] += 1
    try:
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        counts[f"{tag} cancelled"] += 1
        raise
    return "rested"


@plugin.call
async def ticks(tag: str, stop: int):
    try:
        for number in range(stop):
            yield {"n": number}
    finally:
        counts[f"{tag} closed"] += 1


@plugin.call
def remember(key: str):
    return plugin.kernel.memory.write(key, "by the plugin")


@plugin.call
def trespass():
    plugin.kernel.fs.read("a.txt")


@plugin.call
def fail(how: str):
    raise {
        "own": agentsd.Error("it is raining", code="weather"),
        "conflict": agentsd.Conflict("taken"),
        "missing": FileNotFoundError("no such city"),
        "forbidden": PermissionError("not yours"),
        "value": ValueError("bad \udcff city"),
        "bug": KeyError("a secret"),
        "exit": SystemExit(1),
    }[how]


@plugin.call
def misbehave(how: str):
    deep = []
    for _ in range(100):
        deep = [deep]
    yield {"large": bytes(1 << 20), "deep": deep, "odd": object()}[how]


plugin.run()

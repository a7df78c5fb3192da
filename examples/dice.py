"""A plugin that rolls dice. It needs the `msgpack` package, and nothing of agentsd."""

import random
import socket
from typing import Any

import msgpack  # type: ignore[import-untyped]

SCHEMA = {"type": "object", "properties": {"sides": {"type": "integer", "minimum": 2}}}
ROLL = {"name": "dice.roll", "summary": "Roll a die.", "repeatable": True, "schema": SCHEMA}

daemon = socket.socket(fileno=3)
incoming = daemon.makefile("rb")


def send(*frame: object) -> None:
    body = msgpack.packb(frame)
    daemon.sendall(len(body).to_bytes(4, "big") + body)


def serve(name: str, args: dict[str, Any], context: dict[str, Any]) -> tuple[str, object]:
    if name in ("driver.start", "driver.ping", "driver.drain"):
        return "ok", {}
    if name != "dice.roll":
        return "err", {"code": "unknown_call", "message": f"there is no call {name}"}
    if unknown := [key for key in args if key != "sides"]:
        return "err", {"code": "invalid", "message": f"{unknown[0]!r:.80} is unknown; try `sides`"}
    sides = args.get("sides", 6)
    if not isinstance(sides, int) or sides < 2:
        return "err", {"code": "invalid", "message": "`sides` is a whole number, from 2"}
    # The key is the same when a call is repeated after a crash, and so is the roll.
    return "ok", {"value": random.Random(context["key"]).randint(1, sides)}


send("hello", 0, {"protocol": 1, "name": "dice", "version": "1.0", "calls": [ROLL]})
while length := incoming.read(4):
    body = incoming.read(int.from_bytes(length, "big"))
    # Arguments come from agents as they are: allow keys that are numbers, and broken text.
    kind, call_id, *rest = msgpack.unpackb(body, strict_map_key=False, unicode_errors="replace")
    if kind == "call":
        outcome, value = serve(rest[0], rest[1], rest[2] if len(rest) > 2 else {})
        send(outcome, call_id, value)

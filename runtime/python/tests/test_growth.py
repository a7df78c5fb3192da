"""Both clients against a scripted daemon: a later one, and a broken one."""

import socket
import threading

import msgpack
import pytest

import agentsd
from rig import Daemon


def framed(*elements):
    return with_length(msgpack.packb(elements))


def with_length(body):
    return len(body).to_bytes(4, "big") + body


@pytest.fixture
def scripted(connect):
    """Answers each call with the next of the replies, a byte at a time."""

    def serve(listener, replies):
        with listener, listener.accept()[0] as peer, peer.makefile("rb") as incoming:
            for reply in [lambda _: framed("ok", 0, {"later": 1}, "more"), *replies]:
                call = msgpack.unpackb(incoming.read(int.from_bytes(incoming.read(4), "big")))[1]
                for byte in reply(call):
                    if peer.send(bytes([byte])) != 1:
                        return

    def start(*replies):
        listener = socket.create_server(str(site.home / "agentsd.sock"), family=socket.AF_UNIX)
        threading.Thread(target=serve, args=(listener, replies), daemon=True).start()
        return connect(home=site.home)

    with Daemon() as site:
        yield start


def test_what_a_later_daemon_adds_is_tolerated(scripted):
    entry = {"name": "a", "kind": "whiteout", "size": 1, "colour": "red"}
    kernel = scripted(
        lambda call: (
            framed("news", call)
            + framed("ok", 999, {})
            + framed("ok", call, {"entries": [entry], "total": 1}, "extra")
        ),
        lambda call: framed("err", call, {"code": "asleep", "message": "zzz", "until": 7}),
    )
    listing = kernel.fs.list(".")
    assert (listing.total, listing.entries[0].colour) == (1, "red")
    assert listing.entries[0].kind == "whiteout"
    with pytest.raises(agentsd.Error, match="asleep: zzz"):
        kernel.timer.now()


def test_a_value_that_python_cannot_hold_costs_only_its_call(scripted):
    bad_time = b"\xd4\xff\x00"
    kernel = scripted(
        lambda call: with_length(b"\x93" + msgpack.packb("ok") + msgpack.packb(call) + bad_time),
        lambda call: framed("ok", call, {"zone": "UTC"}),
    )
    with pytest.raises(agentsd.Invalid, match="cannot hold"):
        kernel.memory.read("k")
    assert kernel.timer.now().zone == "UTC"


@pytest.mark.parametrize(
    "reply, phrase",
    [
        (b"\xff\xff\xff\xff", "no frame"),
        (with_length(b"\xc1"), "no frame"),
        (framed("ok"), "no frame"),
        (framed("ok", 1, {})[:-1], "was closed"),
        (framed("err", 0, {"code": "denied", "message": "it is rotated"}), "it is rotated"),
    ],
)
def test_a_broken_connection_says_how(scripted, reply, phrase):
    with pytest.raises(agentsd.Interrupted, match=phrase):
        scripted(lambda _: reply).timer.now()

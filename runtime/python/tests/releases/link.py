"""Frames on a socket, with their descriptors. It needs nothing of the package under test."""

import socket
import subprocess

import msgpack

MOST_DESCRIPTORS = 253


def framed(frame):
    body = msgpack.packb(frame)
    return len(body).to_bytes(4, "big") + body


def parsed(data):
    return msgpack.unpackb(data[4:])


def start_driver(command, **options):
    """Gives the process, and the other end of its descriptor 3."""
    ours, theirs = socket.socketpair()
    with theirs:
        shell = ["sh", "-c", 'exec "$@" 3<&0 </dev/null', "sh", *command]
        return subprocess.Popen(shell, stdin=theirs, **options), Link(ours)


class Link:
    def __init__(self, connected):
        self.socket = connected

    def send(self, data, descriptors=()):
        sent = socket.send_fds(self.socket, [data], descriptors)
        if sent < len(data):
            self.socket.sendall(data[sent:])

    def receive(self):
        """One frame with its length, and the descriptors that rode on it."""
        data, descriptors = b"", []
        while missing := 4 + (len(data) >= 4 and int.from_bytes(data[:4], "big")) - len(data):
            piece, more, _, _ = socket.recv_fds(self.socket, missing, MOST_DESCRIPTORS)
            if not piece:
                raise EOFError("the other end has closed")
            data, descriptors = data + piece, descriptors + more
        return data, descriptors


class Transcript:
    """Describes each frame of a connection in a line: `SENDER KIND CALL HEX`."""

    def __init__(self):
        self.calls = {}

    def line(self, sender, data):
        kind, call_id, *rest = parsed(data)
        if kind == "call":
            self.calls[call_id] = rest[0]
        return f"{sender} {kind} {self.calls.get(call_id, '-')} {data.hex()}\n"


def frames_in(text):
    """The sender, the call and the bytes of each line of a transcript."""
    lines = (line.split() for line in text.splitlines())
    return [(sender, call, bytes.fromhex(data)) for sender, _, call, data in lines]

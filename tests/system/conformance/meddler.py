"""Stands between the supervisor and a sound driver, and gives it faults.

Usage: meddler.py STATEMENTS COMMAND... They run for each frame, and may alter `frame`, or
`context` if the frame is a call that has one.
"""

import contextlib
import os
import socket
import subprocess
import sys
import threading

import msgpack  # type: ignore[import-untyped]

FAULTS = compile(sys.argv[1], "faults", "exec")


def relay(source: socket.socket, sink: socket.socket) -> None:
    incoming = source.makefile("rb")
    with contextlib.suppress(OSError):
        while length := incoming.read(4):
            frame = msgpack.unpackb(incoming.read(int.from_bytes(length, "big")))
            context = frame[4] if frame[0] == "call" and len(frame) > 4 else {}
            exec(FAULTS, {"frame": frame, "context": context})  # noqa: S102
            body = msgpack.packb(frame)
            sink.sendall(len(body).to_bytes(4, "big") + body)
        os._exit(0)


supervisor = socket.socket(fileno=os.dup(3))
driver, its_end = socket.socketpair()
os.dup2(its_end.fileno(), 3)
subprocess.Popen(sys.argv[2:], pass_fds=[3])
threading.Thread(target=relay, args=(driver, supervisor)).start()
relay(supervisor, driver)

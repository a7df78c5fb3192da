"""`stand_in.py COMMAND…` offers a driver's calls where it would be absent, and serves none."""

import contextlib
import socket
import sys

from link import Link, framed, parsed, start_driver

daemon = Link(socket.socket(fileno=3))
daemon.socket.setblocking(True)
process, driver = start_driver(sys.argv[1:])
daemon.send(driver.receive()[0])
process.kill()
with contextlib.suppress(EOFError):
    while frame := parsed(daemon.receive()[0]):
        daemon.send(framed(["ok", frame[1], {}]))

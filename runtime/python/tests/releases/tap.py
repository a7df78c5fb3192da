"""`tap.py FOLDER COMMAND…` runs a driver, and notes all that it says and hears in the folder."""

import contextlib
import os
import socket
import sys
import threading

from link import Link, Transcript, parsed, start_driver

FOLDER = sys.argv[1]


def tap(file, **ends):
    transcript = Transcript()
    sides = list(ends.items())
    threads = [
        threading.Thread(target=relay, args=(file, transcript, *side, sink), daemon=True)
        for side, (_, sink) in zip(sides, reversed(sides), strict=True)
    ]
    for thread in threads:
        thread.start()


def relay(file, transcript, sender, source, sink):
    with contextlib.suppress(EOFError, OSError):
        while True:
            data, descriptors = source.receive()
            with open(f"{FOLDER}/{file}", "ab", buffering=0) as notes:
                notes.write(transcript.line(sender, data).encode())
            # Only a socket to a keeper rides on an answer.
            if descriptors and parsed(data)[0] == "ok":
                ours, theirs = socket.socketpair()
                keeper = socket.socket(fileno=descriptors.pop())
                keeper.setblocking(True)
                tap("keeper.txt", driver=Link(ours), keeper=Link(keeper))
                descriptors.append(theirs.detach())
            sink.send(data, descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
    with contextlib.suppress(OSError):
        sink.socket.shutdown(socket.SHUT_WR)


daemon = socket.socket(fileno=3)
daemon.setblocking(True)
process, driver = start_driver(sys.argv[2:])
tap("driver.txt", daemon=Link(daemon), driver=driver)
sys.exit(process.wait())

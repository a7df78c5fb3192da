"""The real program: as a command, as a daemon, and as one driver with no daemon."""

import itertools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from rig import AGENTSD, PATIENCE, Daemon

from .link import Link, framed, parsed, start_driver

# What would lead to the caller's own desktop or database.
SCRUBBED = ("DISPLAY", "DBUS_", "WAYLAND_", "PULSE_", "PG")


def token_of(agent):
    """It looks like a token, and opens nothing but a sample."""
    return f"sample-{agent}-".ljust(64, "0")


def through(script, *arguments):
    """The section of a driver that is one of the scripts here."""
    command = [sys.executable, Path(__file__).with_name(script), *arguments]
    return {"command": list(map(str, command)), "sandbox": "off"}


def environment(home, **more):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(SCRUBBED)}
    return kept | {"HOME": str(home), "AGENTSD_HOME": str(home), "TZ": "UTC", **more}


class Site(Daemon):
    """A home, whose daemon runs once it is started."""

    def __init__(self, config=None, **variables):
        super().__init__(config and json.dumps(config))
        self.environment = environment(self.home, **variables)

    def run(self, *words, **options):
        command = [AGENTSD, *words]
        options = {"input": "", "capture_output": True, "text": True, "timeout": PATIENCE} | options
        return subprocess.run(command, cwd=self.home, env=self.environment, check=False, **options)

    def output(self, *words, **options):
        ran = self.run(*words, **options)
        assert ran.returncode == 0, f"{words}: {ran.stdout}{ran.stderr}"
        return ran.stdout

    def give_tokens(self, *agents):
        tokens = self.home / "state/tokens"
        tokens.mkdir(parents=True)
        for agent in (*agents, "operator"):
            (tokens / agent).write_text(token_of(agent) + "\n")
            (tokens / agent).chmod(0o600)
        return self

    def link(self):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(PATIENCE)
        connection.connect(str(self.home / "agentsd.sock"))
        return Link(connection)


class Driver:
    """A built-in driver, to which this is the supervisor."""

    def __init__(self, site, name):
        self.state_dir = site.home / "state/drivers" / name
        self.state_dir.mkdir(parents=True, exist_ok=True)
        command = [AGENTSD, "driver", "run", name]
        self.process, self.link = start_driver(command, env=site.environment)
        self.link.socket.settimeout(PATIENCE)
        self.link.receive()
        self.ids = itertools.count(2, 2)
        self.unread = []
        self.kept = {}
        """The value and the descriptors under each name."""

    def start(self, kept=None, **settings):
        """Gives the frame that answers."""
        kept = sorted((kept or {}).items())
        entries = {name: {"value": value, "fds": len(fds)} for name, (value, fds) in kept}
        args = {"settings": settings, "state_dir": str(self.state_dir), "kept": entries}
        descriptors = [fd for _, (_, fds) in kept for fd in fds]
        return self.next(self.begin("driver.start", args, descriptors=descriptors))

    def begin(self, name, args, context=None, descriptors=()):
        call_id = next(self.ids)
        usual = {"agent": "ada", "grant": {}, "session": 1, "attempt": 1, "window": 16}
        context = usual | {"key": f"call-{call_id}"} | (context or {})
        frame = ["call", call_id, name, args, *([] if name.startswith("driver.") else [context])]
        self.link.send(framed(frame), descriptors)
        return call_id

    def call(self, name, args, context=None):
        kind, _, result = self.next(self.begin(name, args, context))
        assert kind == "ok", f"{name}: {result}"
        return result

    def next(self, call_id):
        """The next frame of that call."""
        while not (found := [frame for frame in self.unread if frame[1] == call_id]):
            data, descriptors = self.link.receive()
            match frame := parsed(data):
                case ["call", asked, name, args, *_]:
                    if name == "driver.keep":
                        self.kept[args["name"]] = (args["value"], descriptors)
                    self.link.send(framed(["ok", asked, {}]))
                case _:
                    self.unread.append(frame)
        self.unread.remove(found[0])
        return found[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.link.socket.close()

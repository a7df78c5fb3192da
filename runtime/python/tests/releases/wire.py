"""Frames, as the real programs send them."""

import contextlib
import json

from agentsd._wire import encode
from rig import AGENTSD, REPOSITORY, until

from . import facts, save
from .link import Transcript, frames_in, parsed
from .programs import Site, through, token_of

# Each frame that the agent sends, and how many it then waits for.
CONVERSATION = [
    (1, "hello", 0, {"protocol": 1, "agent": "default", "token": token_of("default")}),
    (1, "call", 1, "memory.write", {"key": "é", "value": [None, True, -1, 0.5, "a", b"\xff"]}),
    (1, "call", 2, "memory.read", {"key": "é"}, {"timeout_ms": 60_000, "tag": 7}),
    (1, "call", 3, "fs.read", {"path": "missing"}),
    (1, "call", 4, "fs.delete", {"path": "a"}),
    (1, "call", 5, "fs.nothing", {}),
    (0, "call", 300, "fs.write", {"path": "a"}, {"upload_credit": True}),
    (1, "item", 300, {"data": b"\x00uploaded"}),
    (1, "end", 300),
    (2, "call", 6, "fs.read", {"path": "a", "stream": True}),
    (1, "call", 7, "timer.once", {"delay": 0, "callback": "first"}),
    (1, "call", 8, "timer.events", {}, {"window": 1}),
    (1, "call", 9, "timer.once", {"delay": 0, "callback": "second"}),
    (1, "more", 8, 1),
    (1, "cancel", 8),
]
PLUGINS = ("dice.py", "notes.py")


def write(folder):
    transcript, lines = Transcript(), []
    with greeting() as link:
        for replies, *frame in CONVERSATION:
            link.send(data := encode(*frame))
            lines.append(transcript.line("agent", data))
            lines += [transcript.line("daemon", link.receive()[0]) for _ in range(replies)]
    save(folder / "wire/agent.txt", "".join(lines))
    for file, text in tapped().items():
        save(folder / "wire" / file, _one_of_each(text))
    for plugin in PLUGINS:
        save(folder / "plugins" / plugin, (REPOSITORY / "examples" / plugin).read_text())


@contextlib.contextmanager
def greeting():
    """A connection to a new daemon, which waits for its `hello`."""
    with Site().give_tokens("default").start() as site:
        link = site.link()
        with link.socket:
            yield link


def tapped():
    """The transcripts of drivers and keepers that are put through each call between them."""
    with Site() as site:
        drivers = {
            name: through("tap.py", site.home, AGENTSD, "driver", "run", name)
            for name in ("network", "proc")
        }
        grant = {
            "allow": ["proc.*", "network.listen"],
            "read": ["/usr"],
            "write": ["workspaces"],
            "hide": [".env"],
            "hosts": ["example.org"],
            "listen": [0],
            "scopes": ["team"],
            "credentials": [{"host": "example.org", "header": "X-Key", "env": "SAMPLE_KEY"}],
            "limits": {"calls_per_second": 1000, "max_file_bytes": "1MiB"},
            "sandbox": "off",
        }
        config = {"drivers": drivers, "agents": {"default": grant}}
        (site.home / "agentsd.yaml").write_text(json.dumps(config))
        with site.start().connect() as kernel:
            _exercise(kernel, lambda name: site.output("driver", "replace", name))
        notes = site.home / "driver.txt"
        until(lambda: all(f"ok driver.{it} " in notes.read_text() for it in ("ping", "forget")))
        site.stop()
        return {file: (site.home / file).read_text() for file in ("driver.txt", "keeper.txt")}


def _exercise(kernel, replace):
    kernel.proc.run("cat", language="sh", stdin="a", env={"A": "b"}, cwd=".", timeout=60)
    pid = kernel.proc.spawn("cat", args=["-u"], pty=True).pid
    kernel.proc.resize(pid, 24, 80)
    kernel.proc.stdin(pid, data="a\n")
    kernel.proc.list()
    with kernel.proc.stdout(pid) as output:
        next(output)
        replace("proc")
        kernel.proc.signal(pid, "CONT")
        kernel.proc.kill(pid)
        list(output)
    kernel.proc.wait(pid)
    with kernel.network.listen(0) as listener:
        next(listener)
        replace("network")


def shape(sender, call, data):
    """The facts of a frame. A context is the same whatever the call."""
    kind, _, *rest = parsed(data)
    if kind == "call":
        yield from facts.of_value(f"{sender} context", rest[2:])
        rest = rest[1:2]
    if call.startswith(("driver.", "keeper.")) and kind in ("call", "ok"):
        yield f"{sender} {kind} {call}"
        # By the name of the call that made it, which is new each time.
        if "kept" in rest[0]:
            rest = [rest[0] | {"kept": list(rest[0]["kept"].values())}]
        yield from facts.of_value(f"{sender} {kind} {call} ", rest[0])


def _one_of_each(text):
    """The lines that show something new."""
    seen, lines = set(), []
    for line, frame in zip(text.splitlines(keepends=True), frames_in(text), strict=True):
        if news := {*shape(*frame), " ".join(line.split()[:3])} - seen:
            seen |= news
            lines.append(line)
    return "".join(lines)

"""What a driver leaves with the supervisor, for a successor that may be of a later release.

A sample is what was kept, and calls with the frames that a successor of its own release answered.
"""

import contextlib
import os
import shutil
import socket
import subprocess

from rig import WITH_THIS_PROCESS, skip, until

from . import save_rows
from .link import MOST_DESCRIPTORS
from .programs import Driver, Site

OPERATOR = {"agent": "operator"}
ARRIVING = b"sent after the handover"


def write(folder):
    for name, play in SCENES.items():
        with Site() as site, contextlib.ExitStack() as scene:
            if name in SERVERS:
                SERVERS[name](site, scene)
            driver = scene.enter_context(Driver(site, name))
            assert driver.start()[0] == "ok"
            calls = play(driver, scene)
            driver.call("driver.drain", {})
            kept = {
                key: [value, [_describe(descriptor) for descriptor in descriptors]]
                for key, (value, descriptors) in driver.kept.items()
            }
        assert kept, f"{name} has kept nothing"
        _, answers = succeed(name, kept, calls)
        rows = [call | {"frames": frames} for call, frames in zip(calls, answers, strict=True)]
        save_rows(folder / f"handover/{name}.jsonl", [kept, *rows])


def succeed(name, kept, calls):
    """Gives a new process what was kept: its answer to `driver.start`, and the calls' frames."""
    with Site() as site, contextlib.ExitStack() as opened:
        if name == "hid":
            _serve_a_screen(site, opened)
        driver = opened.enter_context(Driver(site, name))
        kept = {
            key: (value, [_rebuild(it, opened) for it in descriptors])
            for key, (value, descriptors) in kept.items()
        }
        started, answers = driver.start(kept), []
        for call in calls if started[0] == "ok" else []:
            call_id = driver.begin(call["call"], call["args"], call["context"])
            frames = [driver.next(call_id) for _ in range(call["count"])]
            for frame in frames:
                # It tells of the sound server, which a sample cannot hold.
                frame[2].pop("lost", None)
            answers.append([[kind, value] for kind, _, value, *_ in frames])
        return started, answers


def _call(name, args, context, count=1):
    return {"call": name, "args": args, "context": context, "count": count}


def _display(driver, _):
    driver.call("display.clear", {})
    driver.call("display.text", {"content": "kept"})
    driver.call("display.rich", {"markup": "# kept", "format": "markdown"})
    return [_call("display.follow", {}, OPERATOR, 3)]


def _input(driver, _):
    following = driver.begin("input.follow", {}, OPERATOR)
    driver.begin("input.text", {"prompt": "Well?"})
    args = {"id": driver.next(following)[2]["id"], "event": {"kind": "text", "text": "yes"}}
    driver.call("input.answer", args, OPERATOR | {"key": "answer"})
    return [_call("input.answer", args, OPERATOR | {"key": "answer", "attempt": 2})]


def _network(driver, scene):
    args, context = {"port": 0}, {"key": "listener", "grant": {"listen": [0]}}
    listening = driver.begin("network.listen", args, context)
    port = driver.next(listening)[2]["port"]
    scene.enter_context(socket.create_connection(("127.0.0.1", port)))
    cursor = driver.next(listening)[3]
    return [_call("network.listen", args, context | {"attempt": 2, "cursor": cursor})]


def _audio(driver, _):
    driver.call("audio.volume", {"level": 0.25})
    driver.call("audio.record_start", {"format": "s16le:8000:1"})
    tape = driver.kept["recording of ada"][1][0]
    until(lambda: os.fstat(tape).st_size)
    return [_call("audio.volume", {}, {}), _call("audio.record_stop", {}, {})]


def _hid(driver, _):
    driver.call("hid.keyboard", {"key": "a", "action": "down"})
    return [_call("hid.keyboard", {"key": "a", "action": "up"}, {})]


SCENES = {"audio": _audio, "display": _display, "hid": _hid, "input": _input, "network": _network}


def _serve_a_screen(site, scene):
    if not shutil.which("Xvfb"):
        skip("a release's hid handover", "install the package xvfb")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "64x64x24"]
    server = _serve(command, scene, stdout=subprocess.PIPE, text=True)
    site.environment["DISPLAY"] = f":{int(server.stdout.readline())}"


def _serve_sound(site, scene):
    path = site.home / "pulse.sock"
    modules = ["module-null-sink", f"module-native-protocol-unix socket={path} auth-anonymous=1"]
    command = ["pulseaudio", "-n", "--exit-idle-time=-1", *(f"--load={it}" for it in modules)]
    variables = site.environment | {"XDG_RUNTIME_DIR": str(site.home)}
    _serve(command, scene, env=variables)
    until(path.exists)
    site.environment["PULSE_SERVER"] = f"unix:{path}"


SERVERS = {"audio": _serve_sound, "hid": _serve_a_screen}


def _serve(command, scene, **options):
    server = subprocess.Popen([*WITH_THIS_PROCESS, *command], stderr=subprocess.DEVNULL, **options)
    scene.enter_context(server)
    scene.callback(server.terminate)
    return server


def _describe(descriptor):
    target = os.readlink(f"/proc/self/fd/{descriptor}")
    if target.startswith("/memfd:"):
        return ["file", os.pread(descriptor, os.fstat(descriptor).st_size, 0)]
    if "eventfd" in target:
        return ["eventfd"]
    if target.startswith("pipe:"):
        return ["pipe"]
    with socket.socket(fileno=descriptor) as it:
        if it.family != socket.AF_UNIX:
            is_listening = it.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
            return ["listener" if is_listening else "connection"]
        it.setblocking(False)
        messages = []
        with contextlib.suppress(BlockingIOError):
            while descriptors := socket.recv_fds(it, 1, MOST_DESCRIPTORS)[1]:
                messages.append([_describe(it) for it in descriptors])
        return ["unix", messages]


def _rebuild(description, opened):
    """A descriptor like the one that was described."""

    def own(descriptor):
        opened.callback(os.close, descriptor)
        return descriptor

    match description:
        case ["file", data]:
            os.pwrite(file := own(os.memfd_create("kept")), data, 0)
            return file
        case ["eventfd"]:
            return own(os.eventfd(0, os.EFD_NONBLOCK))
        case ["pipe"]:
            reading, writing = os.pipe()
            os.close(writing)
            return own(reading)
        case ["listener"]:
            made = socket.create_server(("127.0.0.1", 0))
        case ["connection"]:
            with socket.create_server(("127.0.0.1", 0)) as door:
                opened.enter_context(socket.create_connection(door.getsockname())).send(ARRIVING)
                made = door.accept()[0]
        case ["unix", messages]:
            other, made = socket.socketpair()
            with other:
                for message in messages:
                    socket.send_fds(other, [b"\0"], [_rebuild(it, opened) for it in message])
    made.setblocking(False)
    return own(made.detach())

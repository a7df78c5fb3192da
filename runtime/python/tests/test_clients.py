"""What holds for both clients. Each test runs on each."""

import errno
import io
import json
import os
import pickle
import random
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest

import agentsd
from rig import PATIENCE, Daemon, until


@pytest.fixture
def tag():
    return uuid.uuid4().hex


def test_results_are_typed_records_and_plain_dicts(kernel, folder):
    assert kernel.fs.write(path=folder / "a", data="hé").written == 3
    assert kernel.fs.read(path=folder / "a").data == "hé".encode()
    kernel.fs.rename(from_=folder / "a", to=folder / "b")
    listing = kernel.fs.list(folder)
    assert isinstance(listing.entries[0], agentsd.types.FsListEntry)
    assert (listing.entries[0].name, listing.next) == ("b", None)
    assert json.loads(json.dumps(listing)) == {
        "entries": [{"name": "b", "kind": "file", "size": 3}]
    }
    assert pickle.loads(pickle.dumps(listing)).entries[0].size == 3
    with pytest.raises(AttributeError, match="no field 'entrys'; there are: entries"):
        _ = listing.entrys


def test_a_field_may_be_called_keys(kernel, tag):
    kernel.memory.write(tag, None)
    page = kernel.memory.list(prefix=tag)
    assert page.keys == [tag] and dict(page) == {"keys": [tag]}
    assert kernel.memory.read(tag).value is None


def test_a_name_that_is_not_utf8_goes_both_ways(kernel, folder):
    kernel.fs.write(folder / os.fsdecode(b"\xff"), b"x")
    assert os.listdir(os.fsencode(folder)) == [b"\xff"]
    assert kernel.fs.read(folder / kernel.fs.list(folder).entries[0].name).data == b"x"


def test_any_value_comes_back(kernel, tag):
    value = {1: b"\xff", "a": [None, 1.5, 2**64 - 1], (1, (2,)): msgpack.ExtType(5, b"x")}
    kernel.memory.write(tag, value)
    assert kernel.memory.read(tag).value == value


def test_errors_have_a_code_and_a_built_in_kind(kernel, folder):
    (folder / "file").touch()
    for call, code, kind, number in [
        (lambda: kernel.fs.read(folder / "none"), "not_found", FileNotFoundError, errno.ENOENT),
        (lambda: kernel.fs.mkdir(folder), "exists", FileExistsError, errno.EEXIST),
        (lambda: kernel.fs.delete(folder), "denied", PermissionError, errno.EACCES),
        (lambda: kernel.fs.read(folder), "io", IsADirectoryError, errno.EISDIR),
        (lambda: kernel.fs.list(folder / "file"), "io", NotADirectoryError, errno.ENOTDIR),
        (lambda: kernel.call("fs.read", pth="a"), "invalid", ValueError, None),
        (lambda: kernel.call("fs.raed"), "unknown_call", LookupError, None),
        (lambda: kernel.memory.write("k", 1, if_version=9), "conflict", agentsd.Conflict, None),
        (lambda: kernel.call("lab.fail", how="own"), "weather", agentsd.Error, None),
    ]:
        with pytest.raises(kind) as caught:
            call()
        for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
            assert isinstance(error, agentsd.Error) and isinstance(error, kind)
            assert (error.code, error.errno) == (code, number)
            assert str(error) == f"{code}: {error.message}"


def test_what_would_close_the_connection_is_refused_here(kernel, tag):
    def nest(levels):
        return [nest(levels - 1)] if levels else 0

    loop = []
    loop += [loop, loop]
    with kernel.stream("lab.numbers", tag=tag) as neighbour:
        for value in (bytes(16 << 20), nest(63), [0] * 1_000_000, loop):
            with pytest.raises(agentsd.TooLarge):
                kernel.call("lab.echo", value=value)
        with pytest.raises(TypeError, match="a set cannot be sent"):
            kernel.call("lab.echo", value={1})
        with pytest.raises((agentsd.Invalid, OverflowError)):
            kernel.call("lab.echo", value=2**64)
        assert kernel.call("lab.echo", value=nest(62)).value == nest(62)
        assert [next(neighbour).value for _ in range(100)] == list(range(100))


def test_a_stream_has_items_and_then_a_result(kernel, tag):
    numbers = kernel.with_options(window=3).stream("lab.numbers", tag=tag, stop=50)
    assert [item.value for item in numbers] == list(range(50))
    assert numbers.result() == {"last": 50} and list(numbers) == []
    assert kernel.call("lab.numbers", tag=tag, stop=100) == {"last": 100}


def test_an_unread_stream_runs_only_a_window_ahead(kernel, tag):
    with kernel.with_options(window=4).stream("lab.numbers", tag=tag):
        until(lambda: kernel.call("lab.count", tag=tag).value > 4)
        for _ in range(50):
            kernel.timer.now()
        # The daemon has a window of its own, and the generator is one item ahead.
        assert kernel.call("lab.count", tag=tag).value <= 4 + 16 + 1


def test_small_items_have_a_wide_window_unless_one_is_chosen(kernel, folder, monkeypatch):
    (folder / "a").write_text("line\n" * 600)
    windows, encode = [], agentsd._wire.encode

    def noting(*frame):
        windows.extend(options["window"] for options in frame[4:])
        return encode(*frame)

    monkeypatch.setattr(agentsd._wire, "encode", noting)
    narrow = kernel.with_options(window=16).with_options(timeout=PATIENCE)
    for client in (kernel, kernel.with_options(timeout=PATIENCE), narrow):
        assert len(list(client.fs.grep(folder, "line"))) == 600
    kernel.call("fs.grep", path=str(folder), pattern="line")
    list(kernel.fs.read(folder / "a", stream=True))
    assert windows == [256, 256, 16, 256, 16]


@pytest.mark.parametrize("how", ["cancel", "with", "drop"])
def test_a_stream_that_is_left_is_cancelled(kernel, tag, how):
    numbers = kernel.stream("lab.numbers", tag=tag)
    assert next(numbers).value == 0
    if how == "drop":
        del numbers
    else:
        numbers.cancel() if how == "cancel" else numbers.__exit__(None, None, None)
        with pytest.raises(agentsd.Cancelled):
            next(numbers)
    until(lambda: kernel.call("lab.count", tag=f"{tag} closed").value)


def test_timer_events_come_as_they_fire(kernel, tag):
    kernel.timer.once(callback=tag, delay=0.01, payload={"n": 1})
    for event in kernel.timer.events(callback=tag):
        assert event.payload == {"n": 1}
        kernel.timer.ack(event.seq)
        break


def test_a_script_is_waited_for_or_streamed(kernel):
    assert kernel.proc.run("echo one", language="sh").stdout == "one\n"
    live = kernel.proc.run("echo two; exit 3", language="sh", stream=True)
    assert "".join(item.text for item in live) == "two\n"
    assert live.result().exit_code == 3


def test_data_larger_than_a_frame_goes_both_ways(kernel, folder):
    data = random.Random(1).randbytes(17 << 20)
    assert kernel.fs.write(folder / "big", data).written == len(data)
    with pytest.raises(agentsd.TooLarge):
        kernel.fs.read(folder / "big")
    chunks = kernel.fs.read(folder / "big", stream=True)
    assert b"".join(chunk.data for chunk in chunks) == data
    assert chunks.result().size == len(data)


def test_uploads_take_files_and_iterables(kernel, folder):
    for source in (
        io.BytesIO(b"ab"),
        io.StringIO("ab"),
        [b"a", b"", "b"],
        iter([bytearray(b"ab")]),
    ):
        assert kernel.fs.write(folder / "a", source).written == 2
        assert (folder / "a").read_bytes() == b"ab"
    with pytest.raises(TypeError, match="not a path"):
        kernel.audio.play(folder / "a")
    with kernel.stream("lab.total") as upload:
        assert all(upload.send({"n": n}) for n in range(100))
        upload.end()
        assert upload.result().value == 4950


def test_an_upload_that_its_driver_paces_holds_up_no_other_call(kernel, tag):
    """As when `audio.stop` must end a long `audio.play`."""
    piece, pieces, sent = bytes(256 << 10), 160, []

    def upload():
        with kernel.stream("lab.swallow", tag=tag) as call:
            for _ in range(pieces):
                sent.append(call.send({"data": piece}))
            call.end()
            return call.result().value

    with ThreadPoolExecutor() as threads:
        uploading = threads.submit(upload)
        try:
            until(lambda: len(sent) >= 7)
            for _ in range(50):
                kernel.with_options(timeout=10).timer.now()
            assert len(sent) == 7
            kernel.call("lab.open_gate", tag=tag)
            assert uploading.result(PATIENCE) == pieces * len(piece)
        finally:
            kernel.close()


def test_the_operators_calls_are_made_by_name(connect, daemon):
    operator = connect(home=daemon.home, agent="operator")
    assert operator.call("memory.provider").provider == "local"
    assert not hasattr(operator.memory, "provider")


def test_an_upload_whose_source_fails_changes_nothing(kernel, daemon, folder):
    def source():
        yield b"new"
        raise ZeroDivisionError

    (folder / "a").write_text("old")
    with pytest.raises(ZeroDivisionError):
        kernel.fs.write(folder / "a", source())
    kernel.timer.now()
    daemon.until_open("fs", 0)
    assert (folder / "a").read_text() == "old"


def test_an_endless_upload_stops_when_it_is_refused(kernel):
    with pytest.raises(PermissionError):
        kernel.fs.write("/outside-the-grant", iter(lambda: b"x" * 1000, None))


def test_a_deadline_ends_the_call_in_its_driver_too(kernel, tag):
    with pytest.raises(TimeoutError) as caught:
        kernel.with_options(timeout=0.05).call("lab.wait", tag=tag)
    assert caught.value.code == "timeout"
    count = lambda name: kernel.call("lab.count", tag=name).value
    until(lambda: count(f"{tag} cancelled") == count(tag))
    for bad in ({"timeout": 0}, {"timeout": float("nan")}, {"window": 0}):
        with pytest.raises(ValueError):
            kernel.with_options(**bad)


def test_a_daemon_that_goes_and_comes_back(connect, own_daemon):
    kernel = connect(home=own_daemon.home)
    upload, events = kernel.stream("fs.write", path="a"), kernel.timer.events()
    upload.send({"data": b"x"})
    own_daemon.until_open("timer", 1)

    own_daemon.process.send_signal(signal.SIGSTOP)
    append = kernel.stream("fs.write", path="log", data="once", append=True)
    with pytest.raises(TimeoutError, match="frozen"):
        # More than the socket takes, so that sending cannot finish either.
        kernel.with_options(timeout=0.01).fs.write("b", bytes(4 << 20))
    own_daemon.process.kill()
    own_daemon.process.wait()

    for stream in (events, upload, append):
        with pytest.raises(agentsd.Interrupted, match="lost the daemon at"):
            stream.result()
    with pytest.raises(agentsd.Unavailable, match="no daemon listens at .*agentsd serve"):
        kernel.timer.now()
    own_daemon.start()
    assert kernel.fs.list(".").entries == []


def test_a_new_token_is_found(connect, daemon):
    kernel = connect(home=daemon.home, agent="helper")
    with daemon.connect("operator") as operator:
        operator.sys.rotate_token("helper")
    until(lambda: kernel_is_lost(kernel))
    assert kernel.sys.info().agent == "helper"


def kernel_is_lost(kernel):
    return getattr(kernel, "_inner", kernel)._caller.line._connection.lost


def test_closing_ends_the_calls_for_good(kernel, daemon):
    events = kernel.timer.events()
    daemon.until_open("timer", 1)
    kernel.close()
    with pytest.raises(agentsd.Cancelled):
        next(events)
    with pytest.raises(agentsd.Unavailable, match="closed"):
        kernel.timer.now()
    daemon.until_open("timer", 0)


def test_connecting_says_what_is_wrong(connect, daemon):
    with Daemon() as absent:
        for destination, kind, phrase in [
            ({"home": absent.home}, ConnectionError, "no daemon listens"),
            ({"home": "/" + "x" * 100}, ConnectionError, "too long"),
            ({"home": daemon.home, "token": "wrong"}, PermissionError, "token"),
            ({"home": daemon.home, "agent": "../x"}, ValueError, "cannot be an agent"),
            ({"hoem": daemon.home}, TypeError, "unexpected argument 'hoem'"),
        ]:
            with pytest.raises(kind, match=phrase):
                connect(**destination)

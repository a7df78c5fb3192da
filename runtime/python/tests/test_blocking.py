"""What only the blocking client must get right: threads, signals and forks."""

import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import agentsd
from rig import until


def test_threads_share_one_client(daemon):
    def work(thread):
        for round in range(20):
            # Small frames and large ones leave by different ways.
            value = bytes([thread]) * (300_000 if round % 7 == 0 else round)
            assert kernel.call("lab.echo", value=value).value == value

    with daemon.connect() as kernel, ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))


def test_appends_keep_their_order(daemon, folder):
    pieces = [bytes([n]) * (100_000 if n % 3 == 0 else 1) for n in range(30)]
    with daemon.connect() as kernel:
        calls = [kernel.stream("fs.write", path=folder / "a", data=p, append=True) for p in pieces]
        assert [call.result().written for call in calls] == list(map(len, pieces))
    assert (folder / "a").read_bytes() == b"".join(pieces)


def test_another_thread_may_cancel(daemon):
    with daemon.connect() as kernel, ThreadPoolExecutor() as threads:
        events = kernel.timer.events(callback="never")
        reading = threads.submit(next, events)
        daemon.until_open("timer", 1)
        events.cancel()
        assert isinstance(reading.exception(), agentsd.Cancelled)


def test_ctrl_c_cancels_the_call_and_spares_the_connection(daemon):
    def interrupt():
        until(lambda: kernel.call("lab.count", tag="ctrl-c").value)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # A run in the background inherits SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with daemon.connect() as kernel, kernel.stream("lab.numbers", tag="spared") as neighbour:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            kernel.call("lab.wait", tag="ctrl-c")
        until(lambda: kernel.call("lab.count", tag="ctrl-c cancelled").value)
        assert [next(neighbour).value for _ in range(50)] == list(range(50))
    signal.signal(signal.SIGINT, before)


def test_a_forked_child_gets_a_connection_of_its_own(daemon):
    script = """if True:
        import agentsd, os, sys
        with agentsd.connect(home=sys.argv[1]) as kernel:
            with kernel.stream("lab.numbers", tag="fork") as numbers:
                if os.fork() == 0:
                    print(kernel.call("lab.echo", value="child").value)
                    sys.exit()
                assert os.wait()[1] == 0
                print(sum(next(numbers).value for _ in range(100)))
    """
    output = subprocess.check_output([sys.executable, "-c", script, daemon.home], text=True)
    assert output.split() == ["child", "4950"]


def test_a_client_that_is_dropped_leaves_nothing(daemon):
    def held():
        return len(os.listdir("/proc/self/fd")), set(threading.enumerate())

    gc.collect()
    descriptors, threads = held()
    numbers = daemon.connect().stream("lab.numbers", tag="dropped", stop=100)
    assert numbers.result().last == 100
    del numbers
    until(lambda: held()[0] <= descriptors and held()[1] <= threads)

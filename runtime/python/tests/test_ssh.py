"""Both clients, over a real sshd."""

import os
import random
import shlex
import subprocess
import sys

import pytest

import agentsd
from rig import AGENTSD, family


def test_calls_streams_and_uploads(connect, daemon, sshd, folder):
    kernel = connect(**sshd.destination(daemon))
    data = random.Random(2).randbytes(3 << 20)
    assert kernel.fs.write(folder / "a", [data]).written == len(data)
    assert b"".join(chunk.data for chunk in kernel.fs.read(folder / "a", stream=True)) == data
    with pytest.raises(FileNotFoundError):
        kernel.fs.read(folder / "none")
    events = kernel.timer.events(callback="never")
    daemon.until_open("timer", 1)
    kernel.close()
    daemon.until_open("timer", 0)
    with pytest.raises(agentsd.Cancelled):
        next(events)


def test_says_whether_the_daemon_or_the_host_is_away(connect, own_daemon, sshd):
    before = set(family(os.getpid()))
    kernel = connect(**sshd.destination(own_daemon))
    for away, lost, absent in [
        (own_daemon, "lost the daemon on ssh://", "the daemon on ssh://.*no daemon listens"),
        (sshd, "ssh to .* failed", "ssh to .* failed: .*Connection refused"),
    ]:
        events = kernel.timer.events()
        own_daemon.until_open("timer", 1)
        away.crash()
        with pytest.raises(agentsd.Interrupted, match=lost):
            next(events)
        with pytest.raises(agentsd.Unavailable, match=absent):
            kernel.timer.now()
        away.start()
        kernel.fs.write("log", "x", append=True)
    assert (own_daemon.workspace / "log").read_text() == "xx"
    kernel.close()
    servers = {*family(own_daemon.process.pid), *family(sshd.process.pid)}
    assert set(family(os.getpid())) - servers <= before


def test_a_forced_command_holds_a_key_to_one_agent(daemon, sshd):
    command = shlex.join([str(AGENTSD), "stdio", "--agent", "helper", "--home", str(daemon.home)])
    sshd.authorize(f'restrict,command="{command}" ')
    with agentsd.connect(**sshd.destination(daemon)) as kernel:
        assert kernel.sys.info().agent == "helper"
    with pytest.raises(PermissionError, match="acts as `helper`"):
        agentsd.connect(**sshd.destination(daemon, agent="operator"))


def test_a_client_that_is_killed_leaves_no_call_open(daemon, sshd):
    destination = sshd.destination(daemon, home=str(daemon.home))
    script = (
        f"import agentsd; next(agentsd.connect(**{destination}).timer.events(callback='never'))"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as client:
        try:
            daemon.until_open("timer", 1)
        finally:
            client.kill()
    daemon.until_open("timer", 0)


def test_a_faulty_set_up_is_explained(daemon, sshd, monkeypatch):
    def fails(phrase, **changes):
        with pytest.raises(agentsd.Unavailable, match=phrase):
            agentsd.connect(**sshd.destination(daemon, **changes))

    fails("cannot run agentsd on .*`ssh_program`", ssh_program=f"$(touch {sshd.folder}/ran)")
    assert not (sshd.folder / "ran").exists()
    with pytest.raises(ValueError, match="is no host"):
        agentsd.connect(ssh="-V")
    sshd.authorize('command="echo Welcome" ')
    fails("Welcome.*login script")
    (sshd.folder / "authorized").write_text("")
    fails("ssh to .* failed: .*Permission denied")
    (sshd.folder / "known").write_text("")
    fails("Host key verification failed")
    monkeypatch.setenv("PATH", str(sshd.folder))
    fails("cannot run ssh")

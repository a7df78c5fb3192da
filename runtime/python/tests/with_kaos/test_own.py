"""What `AgentsdKaos` does and `LocalKaos` does not."""

import asyncio

import kaos
import pytest
from kaos.path import KaosPath

import agentsd
from agentsd._session import Session
from agentsd.kaos import AgentsdKaos


async def test_each_has_a_working_directory_that_starts_at_the_workspace(daemon, folder):
    one, other = AgentsdKaos(home=daemon.home), AgentsdKaos(home=daemon.home)
    assert str(other.getcwd()) == str(other.gethome()) == str(daemon.workspace)
    async with one, other:
        await one.chdir(folder.name)
        assert (str(one.getcwd()), str(other.getcwd())) == (str(folder), str(daemon.workspace))


async def test_it_keeps_to_the_grant(daemon, tmp_path):
    (secret := tmp_path / "secret").write_text("s")
    async with AgentsdKaos(home=daemon.home) as system:
        kaos.set_current_kaos(system)
        with pytest.raises(PermissionError):
            await system.readtext(str(secret))
        assert not await KaosPath(str(secret)).exists()
        assert await (await system.exec("cat", str(secret))).wait() == 1


async def test_reading_a_small_file_is_one_call(daemon, folder, monkeypatch):
    (folder / "a").write_text("text")
    prepare, calls = Session.prepare, []
    async with AgentsdKaos(home=daemon.home) as system:
        monkeypatch.setattr(Session, "prepare", lambda *it: calls.append(it[1]) or prepare(*it))
        assert await system.readtext(f"{folder.name}/a") == "text"
    assert calls == ["fs.read"]


async def test_a_reader_that_stops_early_ends_its_stream(daemon, folder):
    (folder / "a").write_bytes(b"line\n" * (4 << 20))
    async with AgentsdKaos(home=daemon.home) as system:
        lines = system.readlines(str(folder / "a"))
        assert await anext(lines) == "line\n"
        assert daemon.driver("fs").in_flight == 1
        await lines.aclose()
        await asyncio.to_thread(daemon.until_open, "fs", 0)


async def test_output_that_nobody_can_read_keeps_no_call_open(daemon):
    async with AgentsdKaos(home=daemon.home) as system:
        assert await (await system.exec("head", "-c", "3M", "/dev/zero")).wait() == 0
        await asyncio.to_thread(daemon.until_open, "proc", 0)


async def test_a_command_outlives_its_driver(daemon):
    async with AgentsdKaos(home=daemon.home) as system:
        process = await system.exec("sh", "-c", "echo a; read line; echo $line")
        assert await process.stdout.readline() == b"a\n"
        await asyncio.to_thread(daemon.kill_driver, "proc")
        process.stdin.write(b"b\n")
        assert (await process.stdout.read(), await process.wait()) == (b"b\n", 0)


async def test_over_ssh_an_outage_is_never_a_missing_file(daemon, folder, sshd):
    async with AgentsdKaos(**sshd.destination(daemon)) as system:
        kaos.set_current_kaos(system)
        await system.chdir(str(folder))
        await KaosPath("a").write_text("é")
        process = await system.exec("sh", "-c", "cat a; echo; exec sleep 300")
        assert await process.stdout.readline() == "é\n".encode()

        sshd.crash()
        for waiting in (process.stdout.read, process.wait):
            with pytest.raises(ConnectionError, match="ssh to"):
                await waiting()
        with pytest.raises(agentsd.Error, match="unavailable: ssh to"):
            await KaosPath("a").exists()

        sshd.start()
        assert await KaosPath("a").read_text() == "é"
        await process.kill()
        assert await process.wait() == -9

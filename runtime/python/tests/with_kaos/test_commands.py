"""One suite for `LocalKaos` and `AgentsdKaos`: commands."""

import asyncio
import os
import random

import kaos
import pytest


async def finish(process):
    out, err = await asyncio.gather(process.stdout.read(), process.stderr.read())
    process.stdin.close()
    return out, err, await process.wait()


async def test_outputs_and_exit_code(system, folder):
    script = 'pwd; printf %s "$1" >&2; exit 3'
    process = await system.exec("sh", "-c", script, "sh", os.fsdecode(b"$x \xff"))
    assert isinstance(process, kaos.KaosProcess) and process.pid > 0
    assert isinstance(process.stdout, kaos.AsyncReadable)
    assert isinstance(process.stdin, kaos.AsyncWritable)
    assert await process.wait() == process.returncode == 3
    assert await finish(process) == (f"{folder}\n".encode(), b"$x \xff", 3)
    assert process.stdout.at_eof()


async def test_every_way_to_read(system):
    process = await system.exec("printf", r"one\ntwo;three\nfour\nfi")
    assert await process.stdout.readline() == b"one\n"
    assert await process.stdout.readuntil(b";") == b"two;"
    assert await process.stdout.readexactly(3) == b"thr"
    assert await process.stdout.read(1) == b"e"
    assert [line async for line in process.stdout] == [b"e\n", b"four\n", b"fi"]
    with pytest.raises(asyncio.IncompleteReadError):
        await process.stdout.readexactly(1)
    await finish(process)


async def test_a_conversation(system):
    process = await system.exec("cat")
    for line in (b"a\n", b"b\n"):
        process.stdin.write(line)
        await process.stdin.drain()
        assert await process.stdout.readline() == line
    assert process.returncode is None and process.stdin.can_write_eof()
    process.stdin.writelines([b"c", b"d"])
    assert not process.stdin.is_closing()
    process.stdin.write_eof()
    assert process.stdin.is_closing()
    await process.stdin.wait_closed()
    assert await finish(process) == (b"cd", b"", 0)


async def test_no_byte_is_dropped_in_either_direction(system):
    async def feed():
        for start in range(0, len(data), 3 << 20):
            process.stdin.write(data[start : start + (3 << 20)])
            await process.stdin.drain()
        process.stdin.close()

    data, process = random.Random(4).randbytes(12 << 20), await system.exec("cat")
    feeding = asyncio.create_task(feed())
    # While nobody reads, the command waits, and so does its writer.
    assert not (await asyncio.wait([feeding], timeout=0.5))[0]
    assert await process.stdout.read() == data
    await feeding
    assert await finish(process) == (b"", b"", 0)


async def test_writing_to_a_command_that_has_ended(system):
    process = await system.exec("true")
    await process.wait()
    with pytest.raises((BrokenPipeError, ConnectionResetError)):
        for _ in range(1000):
            process.stdin.write(b"x" * 1000)
            await process.stdin.drain()
    await finish(process)


async def test_kill(system):
    process = await system.exec("sleep", "300")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(process.wait(), 0.02)
    await process.kill()
    assert await finish(process) == (b"", b"", -9)
    with pytest.raises(ProcessLookupError):
        await process.kill()
    assert (await finish(await system.exec("sh", "-c", "kill -TERM $$")))[2] == -15


async def test_env_replaces_the_environment(system):
    assert (await finish(await system.exec("env", env={"A": "é b"})))[0] == "A=é b\n".encode()
    assert (await finish(await system.exec("env", env={})))[0] == b""
    assert b"\nPATH=" in b"\n" + (await finish(await system.exec("env")))[0]


async def test_what_cannot_start(system, folder):
    (folder / "text").write_text("no program")
    for words, kind in [
        ((), ValueError),
        (("no-such-program",), FileNotFoundError),
        (("./text",), PermissionError),
        (("echo", "a\0b"), ValueError),
    ]:
        with pytest.raises(kind):
            await system.exec(*words)

"""What only the asyncio client must get right: tasks and loops."""

import asyncio

import pytest

import agentsd


async def test_calls_past_the_daemons_limit_wait_their_turn(daemon):
    kernel = agentsd.aio.connect(home=daemon.home)
    times = await asyncio.gather(*(kernel.timer.now() for _ in range(2500)))
    assert len(times) == 2500 and all(time.iso for time in times)
    await kernel.close()


async def test_cancelling_a_task_cancels_its_call(daemon):
    async def until_counted(tag):
        while not (await kernel.call("lab.count", tag=tag)).value:
            await asyncio.sleep(0.01)

    async with agentsd.aio.connect(home=daemon.home) as kernel:
        waiting = asyncio.create_task(kernel.call("lab.wait", tag="task"))
        await until_counted("task")
        waiting.cancel()
        await until_counted("task cancelled")
        assert waiting.cancelled()


async def test_a_wait_that_is_given_up_loses_no_item(daemon):
    kernel = agentsd.aio.connect(home=daemon.home)
    async with kernel, kernel.timer.events(callback="late") as events:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(events), 0.01)
        await kernel.timer.once(callback="late", delay=0)
        await kernel.timer.ack((await anext(events)).seq)


async def test_an_upload_takes_an_async_iterable(daemon, folder):
    async with await agentsd.aio.connect(home=daemon.home) as kernel:
        await kernel.fs.write(folder / "a", bytes(1 << 20))
        chunks = (chunk.data async for chunk in kernel.fs.read(folder / "a", stream=True))
        assert (await kernel.fs.write(folder / "b", chunks)).written == 1 << 20


def test_a_client_goes_on_in_the_next_loop(daemon):
    kernel = agentsd.aio.connect(home=daemon.home)
    assert [asyncio.run(kernel.call("lab.echo", value=n)).value for n in range(3)] == [0, 1, 2]
    asyncio.run(kernel.close())


async def test_a_restart_that_the_loop_has_not_seen_costs_no_call(own_daemon):
    async with agentsd.aio.connect(home=own_daemon.home) as kernel:
        own_daemon.crash()
        own_daemon.start()
        assert (await kernel.fs.write("a", "once", append=True)).written == 4
    assert (own_daemon.workspace / "a").read_text() == "once"

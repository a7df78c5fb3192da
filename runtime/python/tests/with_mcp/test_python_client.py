"""The official Python client, in each era of the protocol."""

import asyncio

import pytest

from rig import AGENTSD, skip

ERAS = {"auto": "2026-07-28", "legacy": "2025-11-25"}


@pytest.mark.parametrize("mode", ERAS)
async def test_a_session(served, mode):
    try:
        from mcp import Client, StdioServerParameters, types
    except ImportError:
        skip("the Python client of MCP", "pip install mcp")
    prompts, changed = [], asyncio.Event()

    async def prompt(_, params):
        prompts.append(params.message)
        return types.ElicitResult(action="accept", content={"allow": len(prompts) > 1})

    async def hear(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    arguments = ["--home", str(served.home), "mcp"]
    server = StdioServerParameters(command=str(AGENTSD), args=arguments)
    async with Client(
        server, mode=mode, elicitation_callback=prompt, message_handler=hear
    ) as client:

        async def names():
            return {tool.name for tool in (await client.list_tools()).tools}

        async def call(tool, fails=False, **arguments):
            result = await client.call_tool(tool, arguments)
            assert result.is_error == fails, result
            return result.content[-1].text

        assert client.protocol_version == ERAS[mode]
        assert {"fs_read", "proc_run", "lab_echo"} <= await names()
        await call("fs_write", path=mode, data="héllo\n")
        assert await call("fs_read", path=mode) == "héllo\n"
        assert "did you mean `path`?" in await call("fs_read", fails=True, pth=mode)
        assert "[1,null]" in await call("lab_echo", value=[1, None])
        assert "2" in await call("lab_numbers", tag=mode, stop="3")

        assert "denied" in await call("fs_delete", fails=True, path=mode)
        assert await call("fs_delete", path=mode) == "ok"
        assert len(prompts) == 2 and mode in prompts[1] and not (served.workspace / mode).exists()

        async def on_progress(_, __, message):
            if message == "waiting":
                (served.workspace / mode).touch()

        code = f"echo waiting; until [ -e {mode} ]; do sleep 0.02; done"
        arguments = {"code": code, "language": "sh"}
        result = await client.call_tool("proc_run", arguments, progress_callback=on_progress)
        assert result.content[0].text == "waiting\n[Exit code 0]"

        with served.connect("operator") as operator:
            if mode == "legacy":
                operator.sys.stop(driver="timer")
                await changed.wait()
            else:
                async with client.listen(tools_list_changed=True) as changes:
                    operator.sys.stop(driver="timer")
                    await anext(changes)
            assert "timer_now" not in await names()
            operator.sys.start(driver="timer")

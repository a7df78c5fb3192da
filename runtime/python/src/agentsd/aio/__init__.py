"""The asyncio client. Its calls, results and errors are those of the blocking one.

async with agentsd.aio.connect() as kernel:
    await kernel.fs.write(path="a.txt", data="hi")
    async for event in kernel.timer.events():
        ...
"""

from ._client import Client, connect
from ._stream import Stream

__all__ = ["Client", "Stream", "connect"]

"""For each line `BACK_END SECONDS`, reads a file for so long, and prints the median time."""

import asyncio
import statistics
import sys
import time
from pathlib import Path

from kaos.local import LocalKaos

from agentsd.kaos import AgentsdKaos


async def main(agent, home, path):
    back_ends = {"agentsd": AgentsdKaos(agent=agent, home=home), "local": LocalKaos()}
    expected = Path(path).read_text()
    for line in sys.stdin:
        name, seconds = line.split()
        readtext, times = back_ends[name].readtext, []
        end = time.perf_counter() + float(seconds)
        while (began := time.perf_counter()) < end:
            text = await readtext(path)
            times.append(time.perf_counter() - began)
            assert text == expected
        print(statistics.median(times), flush=True)


asyncio.run(main(*sys.argv[1:]))

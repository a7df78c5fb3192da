import asyncio

import kaos
import pytest
from kaos.local import LocalKaos

from agentsd.kaos import AgentsdKaos


@pytest.fixture(params=["local", "agentsd"])
def system(request, daemon, folder, monkeypatch):
    """Each back end, as the current one, at work in `folder`."""
    monkeypatch.chdir("/")
    back_end = LocalKaos() if request.param == "local" else AgentsdKaos(home=daemon.home)
    asyncio.run(back_end.chdir(str(folder)))
    token = kaos.set_current_kaos(back_end)
    yield back_end
    kaos.reset_current_kaos(token)
    if request.param == "agentsd":
        asyncio.run(back_end.close())

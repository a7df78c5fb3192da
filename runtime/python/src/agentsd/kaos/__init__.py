"""A back end for KAOS, so that an agent written for it works within a grant, here or over ssh.

kaos.set_current_kaos(AgentsdKaos(agent="coder"))
"""

try:
    import kaos as _  # noqa: F401
except ModuleNotFoundError as missing:
    missing.add_note("agentsd.kaos needs Python 3.12 and pykaos: install the extra `agentsd[kaos]`")
    raise

from ._backend import AgentsdKaos

__all__ = ["AgentsdKaos"]

"""The client of agentsd, a userspace kernel for AI agents.

    with agentsd.connect() as kernel:
        kernel.fs.write(path="a.txt", data="hi")
        kernel.fs.read(path="a.txt").data

`agentsd.aio` is the same for asyncio, `agentsd.plugin` makes a driver of functions, and
`agentsd.kaos` is a back end for KAOS.
"""

import importlib
from typing import TYPE_CHECKING

from . import types
from ._blocking.client import Client, connect
from ._blocking.stream import Stream
from ._errors import (
    Busy,
    Cancelled,
    Conflict,
    Denied,
    Error,
    Exists,
    Internal,
    Interrupted,
    Invalid,
    Io,
    NotFound,
    Timeout,
    TooLarge,
    Unavailable,
    UnknownCall,
)
from ._link import Destination
from ._values import Record, Result

__all__ = [
    "Busy",
    "Cancelled",
    "Client",
    "Conflict",
    "Denied",
    "Destination",
    "Error",
    "Exists",
    "Internal",
    "Interrupted",
    "Invalid",
    "Io",
    "NotFound",
    "Record",
    "Result",
    "Stream",
    "Timeout",
    "TooLarge",
    "Unavailable",
    "UnknownCall",
    "connect",
    "types",
]

if TYPE_CHECKING:
    from . import aio as aio
else:

    def __getattr__(name):
        # On first use, since asyncio takes longer to import than all the rest.
        if name in ("aio", "kaos", "plugin"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

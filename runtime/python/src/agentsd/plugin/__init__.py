"""Makes a driver of plain functions.

plugin = Plugin("weather")

@plugin.call(repeatable=True)
def today(city: str) -> dict[str, float]:
    "Tell today's temperature."
    return {"celsius": 4.5}

plugin.run()
"""

from ._call import Context
from ._plugin import Plugin

__all__ = ["Context", "Plugin"]

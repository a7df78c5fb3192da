"""A plugin on `agentsd.plugin`: each agent's notes, kept in the memory of the plugin's own agent.

drivers:
  notes: {command: [venv/bin/python, notes.py], agent: archive}
agents:
  archive: {allow: [memory.*]}
  default: {allow: [fs.*, notes.*]}
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from agentsd.plugin import Context, Plugin

plugin = Plugin("notes", version="1.0")
memory = plugin.kernel.memory


@dataclass
class Note:
    title: str
    text: str


@plugin.call(repeatable=True, subject="title")
def put(title: Annotated[str, "It replaces a note of that title."], text: str, by: Context) -> None:
    """Write a note."""
    if not title:
        raise ValueError("`title` is empty")
    memory.write(f"{by.agent}/{title}", text)


@plugin.call(repeatable=True, subject="word")
def find(by: Context, word: str = "") -> Iterator[Note]:
    """Stream the notes that hold a word, by title."""
    prefix = f"{by.agent}/"
    # After a crash or a replace, the stream goes on from the last note that was sent.
    after = by.cursor
    while keys := memory.list(prefix=prefix, after=after).keys:
        for key in keys:
            text = memory.read(key).value
            if word.casefold() in text.casefold():
                by.cursor = key
                yield Note(key.removeprefix(prefix), text)
        after = keys[-1]


if __name__ == "__main__":
    plugin.run()

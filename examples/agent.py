"""A small agent. Its tools are the calls that its grant allows, so it can reach nothing else.

    MODEL_URL=http://localhost:11434/v1 MODEL=qwen3 python agent.py "Count the lines of notes.txt"

The model is any server of the Chat Completions API. MODEL_KEY is its key, if it needs one.
"""

import json
import os
import sys
import urllib.request
from typing import Any

import agentsd

MOST_TURNS = 20
LONGEST_RESULT = 20_000
SECONDS_PER_CALL = 120

Message = dict[str, Any]


def main(task: str) -> None:
    with agentsd.connect() as kernel:
        info = kernel.sys.info()
        # A tool's name may hold no dot.
        calls = {call.name.replace(".", "_"): call for call in info.calls}
        tools = [
            {"name": name, "description": call.summary, "parameters": call.schema}
            for name, call in calls.items()
        ]
        messages: list[Message] = [
            {"role": "system", "content": f"Do the task with the tools, in {info.workspace}."},
            {"role": "user", "content": task},
        ]
        for _ in range(MOST_TURNS):
            messages.append(reply := ask_model(messages, tools))
            if not reply.get("tool_calls"):
                return print(inert(reply.get("content") or ""))
            for wish in reply["tool_calls"]:
                tool, arguments = wish["function"]["name"], wish["function"]["arguments"]
                print(inert(f"> {tool} {arguments}"), file=sys.stderr)
                outcome = use(kernel, calls[tool].name if tool in calls else tool, arguments)
                messages.append({"role": "tool", "tool_call_id": wish["id"], "content": outcome})
    sys.exit(f"the model had no answer after {MOST_TURNS} turns")


def use(kernel: agentsd.Client, name: str, arguments: str) -> str:
    """A failure is a result too: its message tells the model what to do instead."""
    text, patient = "", kernel.with_options(timeout=SECONDS_PER_CALL)
    try:
        with patient.stream(name, **json.loads(arguments or "{}")) as call:
            call.end()
            for item in call:
                text += as_text(item) + "\n"
                if len(text) > LONGEST_RESULT:
                    break
            else:
                text += as_text(call.result())
    except (agentsd.Error, ValueError, TypeError) as error:
        text += f"error: {error}"
    return text if len(text) <= LONGEST_RESULT else text[:LONGEST_RESULT] + " [cut off]"


def as_text(value: object) -> str:
    def decode(other: object) -> str:
        return other.decode(errors="replace") if isinstance(other, bytes) else repr(other)

    return json.dumps(value, default=decode)


def inert(text: str) -> str:
    """What a model writes must not steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else "\ufffd" for c in text)


def ask_model(messages: list[Message], tools: list[Message]) -> Message:
    functions = [{"type": "function", "function": tool} for tool in tools]
    body = {"model": os.environ["MODEL"], "messages": messages, "tools": functions}
    request = urllib.request.Request(
        os.environ["MODEL_URL"].rstrip("/") + "/chat/completions",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    if key := os.environ.get("MODEL_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    with urllib.request.urlopen(request, timeout=600) as response:
        reply: Message = json.load(response)["choices"][0]["message"]
        return reply


if __name__ == "__main__":
    if len(sys.argv) != 2 or not {"MODEL", "MODEL_URL"} <= os.environ.keys():
        sys.exit(__doc__)
    try:
        main(sys.argv[1])
    except (agentsd.Error, OSError) as error:
        sys.exit(str(error))

"""An agent for `agentsd run`, on the stock `openai` SDK. docs/runs.md says how to run it.

It has no key, no limit of steps and no check of paths: the run supplies and enforces all that.
"""

import json
import os
import sys
from pathlib import Path
from typing import cast

import openai
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam
from openai.types.shared_params import FunctionDefinition

import agentsd

# A tool's name may hold no dot.
TOOLS = {"fs_view": "fs.view", "fs_write": "fs.write", "proc_run": "proc.run"}
LONGEST_RESULT = 20_000


def main(kernel: agentsd.Client, model: openai.OpenAI) -> None:
    archive = Path(os.environ["AGENTSD_RUN_DIR"])
    rules = (archive / "effective-system-prompt.md").read_text()
    skills = f"The skills are in these folders: {os.environ['AGENTSD_SKILLS']}"
    messages: list[ChatCompletionMessageParam] = [
        {"role": "system", "content": f"{rules}\n{skills}"},
        {"role": "user", "content": (archive / "prompt.md").read_text()},
    ]
    granted = {call.name: call for call in kernel.sys.info().calls}
    tools: list[ChatCompletionFunctionToolParam] = []
    for tool, name in TOOLS.items():
        if call := granted.get(name):
            function = FunctionDefinition(name=tool, description=call.summary or "")
            function["parameters"] = call.schema or {}
            tools.append({"type": "function", "function": function})

    name = os.environ["AGENTSD_MODEL"]
    while True:
        answer = model.chat.completions.create(model=name, messages=messages, tools=tools)
        reply = answer.choices[0].message
        if not reply.tool_calls:
            return print(reply.content)
        messages.append(cast(ChatCompletionMessageParam, reply.to_dict()))
        for wish in reply.tool_calls:
            assert wish.type == "function"
            print(">", wish.function.name, wish.function.arguments[:100])
            outcome = use(kernel, wish.function.name, wish.function.arguments)
            messages.append({"role": "tool", "tool_call_id": wish.id, "content": outcome})


def use(kernel: agentsd.Client, tool: str, arguments: str) -> str:
    """A failure is a result too: its message tells the model what to do instead."""
    try:
        result = kernel.call(TOOLS.get(tool, tool), **json.loads(arguments))
    except (agentsd.Error, ValueError, TypeError) as error:
        return f"error: {error}"
    return json.dumps(result, default=repr)[:LONGEST_RESULT]


if __name__ == "__main__":
    try:
        with agentsd.connect() as kernel, openai.OpenAI() as model:
            main(kernel, model)
    except (agentsd.Error, openai.OpenAIError) as error:
        sys.exit(str(error))

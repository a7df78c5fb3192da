"""What a sample holds, as questions with the answers that its own release gave.

A question is a `command`, or an `agent`'s `call` with `args`. Its answer is the lines of JSON that
the command prints, or the call's items and result. `first` takes only so many, and `only` keeps
only those fields, where the rest depends on the day or the machine.
"""

import json

from . import assert_holds, load_rows, save_rows
from .link import framed, parsed
from .programs import token_of


def command(line, **options):
    return {"command": line.split(), **options}


def call(name, args=None, agent="ada", **options):
    return {"agent": agent, "call": name, "args": args or {}, **options}


def record(file, site, questions):
    save_rows(file, [question | {"answer": _ask(site, question)} for question in questions])


def check(file, site):
    for question in load_rows(file):
        what = question.get("call") or " ".join(question["command"])
        assert_holds(_ask(site, question), question["answer"], f"{file.name}: {what}")


def _ask(site, question):
    first = question.get("first")
    if "command" in question:
        printed = site.output(*question["command"]).replace(str(site.home), "/HOME")
        answer = [json.loads(line) for line in printed.splitlines()[:first]]
    else:
        answer = _call(site.link(), question, first)
    return _only(answer, question["only"]) if "only" in question else answer


def _call(link, question, first):
    agent, answer = question["agent"], []
    with link.socket:
        link.send(framed(["hello", 0, {"protocol": 1, "agent": agent, "token": token_of(agent)}]))
        link.send(framed(["call", 1, question["call"], question["args"]]))
        while len(answer) != first:
            kind, call_id, value = parsed(link.receive()[0])[:3]
            assert kind != "err", f"{question}: {value}"
            answer += [value] * call_id
            if (kind, call_id) == ("ok", 1):
                break
    return answer


def _only(value, fields):
    if isinstance(value, dict):
        return {key: _only(part, fields) for key, part in value.items() if key in fields}
    return [_only(part, fields) for part in value] if isinstance(value, list) else value

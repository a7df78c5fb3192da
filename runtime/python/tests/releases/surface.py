"""What a program can rely on, as the facts that the real program gives of itself."""

import dis
import importlib
import inspect
import json
import re
import subprocess

import agentsd
from rig import AGENTSD, until

from . import facts, save
from .programs import Site, through

# The rest of a row only tunes how the call is served.
PROPERTIES = ("repeatable", "long")
SCHEMAS = {
    "schema": "args",
    "upload_schema": "upload",
    "result_schema": "ok",
    "item_schema": "item",
}
FAMILIES = ("audio", "display", "fs", "hid", "input", "memory", "network", "proc", "timer")

WITH_A_DAEMON = (
    "status",
    "status nothing",
    "call timer.now",
    "call fs.read path=missing",
    "call fs.read path=../outside",
    "call timer.now no-value",
    "driver restart nothing",
    "approvals allow 0",
    "memory export --scope other",
)
WITH_NONE = ("status", "call timer.now", "config check", "config check missing.yaml", "nothing")
SPECIAL = {
    f"__{name}__"
    for name in ["init", "enter", "exit", "aenter", "aexit", "iter", "next", "aiter", "anext"]
}
JSON_OUTPUTS = ("status", "events", "audit", "logs", "drill --seconds 1")


def write(folder):
    with serving() as site:
        for name, describe in SURFACES.items():
            _save(folder, name, describe(site))
    _save(folder, "kaos", kaos())


def _save(folder, name, lines):
    save(folder / f"surface/{name}.txt", "".join(f"{line}\n" for line in sorted(set(lines))))


def serving():
    """A daemon that offers every call, and has had a death, a call and a refusal to tell of."""
    stand_ins = {
        name: through("stand_in.py", AGENTSD, "driver", "run", name) for name in ("audio", "hid")
    }
    agents = {"default": {"allow": [f"{family}.*" for family in FAMILIES]}}
    site = Site({"drivers": stand_ins, "agents": agents}).start()
    site.kill_driver("timer")
    site.output("call", "timer.now")
    site.run("call", "fs.read", "path=../outside")
    until(lambda: "denied" in site.output("audit", "--json"))
    return site


def syscalls(site):
    for call in json.loads(site.output("syscalls", "--built-in", "--json"))["calls"]:
        name = call["name"]
        yield name
        yield from (f"{name} {word}" for word in PROPERTIES if call.get(word))
        if call.get("for_operator"):
            yield f"{name} !for_operator"
        for key, part in SCHEMAS.items():
            if call[key] is not None:
                is_input = part in ("args", "upload")
                yield from facts.of_schema(f"{name}:{part}", call[key], is_input=is_input)


def errors(_):
    return [kind.code for kind in agentsd.Error.__subclasses__()]


def commands(site, words=()):
    name, text = " ".join(["agentsd", *words]), site.output(*words, "-h")
    yield name
    # What is left without the brackets must be given.
    usage = re.search(r"^Usage: (.*)", text, re.MULTILINE)[1].removeprefix(name)
    usage = re.sub(r"--[\w-]+ <\w+>", lambda flag: flag[0].split()[0], usage)
    needed = re.findall(r"(?<= )(?:--\w[\w-]*|<\w+>)", re.sub(r"\[.*?\]", "", usage))
    yield from (f"{name} !needs:{word}" for word in needed if word.startswith("-"))
    places = sum(word.startswith("<") for word in needed)
    yield from (f"{name} !needs:word-{place + 1}" for place in range(places))

    sections = dict(re.findall(r"^(\w+):\n((?:  .*\n)+)", text, re.MULTILINE))
    for place, line in enumerate(
        re.findall(r"^  [<\[].*", sections.get("Arguments", ""), re.MULTILINE)
    ):
        yield from _choices(f"{name} word-{place + 1}", line)
    for short, flag, value, rest in re.findall(
        r"^  (?:(-\w), | {4})(--[\w-]+)( <)?(.*)", sections["Options"], re.MULTILINE
    ):
        for spelling in {short, flag} - {"", "-h", "--help"}:
            yield from _choices(f"{name} {spelling}{'=VALUE' if value else ''}", rest)
    for command in re.findall(
        r"^  (?!help )([a-z][\w-]*)", sections.get("Commands", ""), re.MULTILINE
    ):
        yield from commands(site, (*words, command))


def _choices(name, description):
    yield name
    for values in re.findall(r"\[possible values: (.*?)\]", description):
        yield from (f"{name} value:{value}" for value in values.split(", "))
    yield from (f"{name} env:{it}" for it in re.findall(r"\[env: (\w+)", description))
    # Some defaults are told in words, which may change.
    yield from (f"{name} default:{it}" for it in re.findall(r"\[default: (\S+)\]", description))


def exit_codes(site):
    for line in WITH_A_DAEMON:
        yield f"{site.run(*line.split()).returncode} from `{line}`"
    with Site() as empty:
        for line in WITH_NONE:
            yield f"{empty.run(*line.split()).returncode} from `{line}` with no daemon"


def outputs(site):
    for command in JSON_OUTPUTS:
        for line in site.output(*command.split(), "--json").splitlines():
            record = json.loads(line)
            name = f"{command}:{record['event']}" if command == "events" else command.split()[0]
            # Many fields are null on one machine and not on another. The schema of `sys.status`
            # and the stored records hold the types.
            yield from (fact for fact in facts.of_value(name, record) if " is:" not in fact)


def metrics(site):
    text = site.output("metrics")
    yield from re.findall(r"^# TYPE (.*)", text, re.MULTILINE)
    for name, labels in re.findall(r"^(\w+)\{(.*)\}", text, re.MULTILINE):
        yield from (f"{name} label:{label}" for label in re.findall(r'(\w+)="', labels))


def mcp_tools(site):
    client = {"name": "test", "version": "1"}
    greeting = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([AGENTSD, "mcp"], env=site.environment, **pipes) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        send(id=1, method="initialize", params=greeting)
        send(method="notifications/initialized")
        send(id=2, method="tools/list")
        listing = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == 2)
    for tool in listing["result"]["tools"]:
        yield from facts.of_schema(tool["name"], tool["inputSchema"], is_input=True)


def python(_):
    for module in ("agentsd", "agentsd.aio", "agentsd.plugin"):
        yield from _exports(module)
    for name, kind in vars(agentsd.types).items():
        if getattr(kind, "__module__", None) == "agentsd.types":
            yield from _object(f"agentsd.types.{name}", kind)
    # Only an instance has the families.
    for module, calls in (("agentsd", "_blocking.calls"), ("agentsd.aio", "aio._calls")):
        for name, family in vars(importlib.import_module(f"agentsd.{calls}").Calls(None)).items():
            yield from _object(f"{module}.Client.{name}", type(family), is_made_for_you=True)


def kaos():
    """Apart, since it needs KAOS to be installed."""
    return _exports("agentsd.kaos")


def _exports(name):
    module = importlib.import_module(name)
    for export in module.__all__:
        is_made_for_you = export in ("Client", "Stream", "Context")
        yield from _object(f"{name}.{export}", getattr(module, export), is_made_for_you)


def _object(name, thing, is_made_for_you=False):
    yield name
    if inspect.isfunction(thing):
        yield from _signature(name, thing)
    if not inspect.isclass(thing):
        return
    ours = [kind for kind in thing.__mro__ if kind.__module__.startswith("agentsd")]
    if issubclass(thing, Exception):
        yield from (f"{name} is:{kind.__name__}" for kind in thing.__mro__[1:-3])
    for kind in ours:
        for member in {*vars(kind), *inspect.get_annotations(kind), *_attributes(kind)}:
            found = inspect.getattr_static(thing, member, None)
            if member == "__init__" and (is_made_for_you or issubclass(thing, agentsd.Record)):
                continue
            if not member.startswith("_") or member in SPECIAL and inspect.isfunction(found):
                yield from _object(f"{name}.{member}", found)


def _attributes(kind):
    """Those that `__init__` sets."""
    code = getattr(kind.__init__, "__code__", None)
    steps = dis.get_instructions(code) if code else []
    return [step.argval for step in steps if step.opname == "STORE_ATTR"]


def _signature(name, function):
    yield f"{name} {'' if inspect.iscoroutinefunction(function) else 'not-'}async"
    parameters = [it for it in inspect.signature(function).parameters.values() if it.name != "self"]
    for place, it in enumerate(parameters):
        spelt = {it.VAR_POSITIONAL: "*", it.VAR_KEYWORD: "**", it.POSITIONAL_ONLY: ""}
        spelt = spelt.get(it.kind, it.name)
        has_a_place = it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD)
        yield f"{name} takes:{spelt}" + (f"@{place + 1}" if has_a_place else "")
        if it.default is it.empty and "*" not in spelt:
            yield f"{name} !needs:{spelt or place + 1}"
        elif it.default not in (None, it.empty):
            yield f"{name} default:{it.name}={it.default!r}"


SURFACES = {
    describe.__name__: describe
    for describe in (syscalls, errors, commands, outputs, metrics, mcp_tools, exit_codes, python)
}

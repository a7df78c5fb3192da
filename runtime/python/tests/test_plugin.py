"""`agentsd.plugin`, by way of lab.py under a real daemon."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

import agentsd
from agentsd.plugin import Plugin
from rig import AGENTSD, LAB, Daemon, until

COMMAND = [sys.executable, Path(__file__).with_name("lab.py")]


@pytest.fixture
def kernel(daemon):
    with daemon.connect() as kernel:
        yield kernel


def counted(kernel, tag):
    return until(lambda: kernel.call("lab.count", tag=tag).value)


def replace(daemon):
    with daemon.connect("operator") as operator:
        operator.sys.replace("lab")


def test_it_conforms():
    calls = ["--call", "lab.echo", "--call", 'lab.numbers={"tag": "a", "stop": 40}']
    command = [AGENTSD, "driver", "check", "lab", *calls, "--", *COMMAND]
    checked = subprocess.run(command, capture_output=True, text=True, check=False)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_annotations_are_the_schema(kernel):
    calls = {call.name: call for call in kernel.sys.info().calls}
    assert calls["lab.typed"].summary == "Give back what has come."
    schema = calls["lab.typed"].schema
    assert schema["required"] == ["from"]
    parts = schema["properties"]
    assert parts["from"] == {"type": "string", "format": "path", "description": "Where."}
    assert parts["count"] == {"type": "integer", "default": 3}
    assert parts["data"] == {"type": "string", "format": "bytes"}
    assert parts["size"] == {"type": "string", "enum": ["small", "large"]}
    assert parts["points"]["items"]["required"] == ["x"]
    assert parts["labels"]["additionalProperties"]["required"] == ["text"]
    assert list(calls["lab.wait"].schema["properties"]) == ["tag"]
    assert calls["lab.numbers"].long and not calls["lab.wait"].long


def test_arguments_arrive_as_their_types(kernel):
    args = {"from": "a", "count": None, "data": "é", "size": "large", "points": [{"x": 1}]}
    result = kernel.call("lab.typed", **args, labels={"k": {"text": "t"}}, either="s")
    assert result.seen == (
        "[PosixPath('a'), 3, b'\\xc3\\xa9', <Size.LARGE: 'large'>, 'r', [Point(x=1.0, y=0)], "
        "{'k': {'text': 't'}}, 's']"
    )
    assert result.all == [{"x": 1.0, "y": 0}]


@pytest.mark.parametrize(
    "args, message",
    [
        ({"from": None}, "`from` must be a path"),
        ({"cuont": 1}, "'cuont' is unknown; did you mean `count`?"),
        ({"count": True}, "`count` must be a whole number, not True"),
        ({"mode": "x"}, "`mode` must be one of 'r', 'w'"),
        ({"points": [{"x": 1}, {}]}, "`points[1].x` is missing"),
        ({"labels": {"k": {"text": 1}}}, "`labels.k.text` must be text"),
        ({"either": []}, "`either` must be a whole number or text"),
    ],
)
def test_a_bad_argument_is_named(kernel, args, message):
    with pytest.raises(agentsd.Invalid) as caught:
        kernel.call("lab.typed", **{"from": "a"} | args)
    assert message in caught.value.message


def test_a_failure_costs_only_its_call(kernel, daemon):
    before = daemon.driver("lab").pid
    for name, how, kind in [
        ("fail", "conflict", agentsd.Conflict),
        ("fail", "missing", agentsd.NotFound),
        ("fail", "forbidden", PermissionError),
        ("fail", "value", agentsd.Invalid),
        ("fail", "bug", agentsd.Internal),
        ("fail", "exit", agentsd.Internal),
        ("misbehave", "large", agentsd.TooLarge),
        ("misbehave", "deep", agentsd.TooLarge),
        ("misbehave", "odd", agentsd.Internal),
    ]:
        with pytest.raises(kind) as caught:
            kernel.call(f"lab.{name}", how=how)
        assert "secret" not in str(caught.value)
    assert daemon.driver("lab").pid == before
    until(lambda: "KeyError: 'a secret'" in daemon.log())


def test_it_calls_as_its_own_agent(kernel, daemon):
    assert kernel.call("lab.remember", key="note").version == 1
    with daemon.connect("helper") as helper:
        assert helper.memory.read("note").value == "by the plugin"
    with pytest.raises(PermissionError, match="helper"):
        kernel.call("lab.trespass")
    assert kernel.call("lab.relay", tag="upload", pieces=20).written == 5 << 20
    about = kernel.call("lab.about")
    assert (about.agent, about.workspace) == ("default", str(daemon.workspace))
    assert about.settings == {"colour": "red"}


def test_coroutines_run_and_are_cancelled(kernel):
    assert kernel.call("lab.nap", tag="short", seconds=0).value == "rested"
    with kernel.stream("lab.nap", tag="long", seconds=1000):
        counted(kernel, "long")
    counted(kernel, "long cancelled")
    assert [item.n for item in kernel.stream("lab.ticks", tag="all", stop=40)] == list(range(40))
    with kernel.stream("lab.ticks", tag="some", stop=10**9) as ticks:
        next(ticks)
    counted(kernel, "some closed")


def test_a_function_that_never_returns_does_not_look_hung():
    supervision = "supervision: {ping_interval: 100ms, ping_timeout: 1500ms}"
    with Daemon(LAB + supervision) as daemon, daemon.start().connect() as kernel:
        before = daemon.driver("lab").pid
        with pytest.raises(TimeoutError):
            kernel.with_options(timeout=0.05).call("lab.hang")
        with kernel.stream("lab.hang"):
            # Passing time is the fault under test.
            time.sleep(2)
            assert daemon.driver("lab").pid == before


def test_repeatable_calls_outlive_a_crash(kernel, daemon):
    starts = kernel.call("lab.about").earlier_starts
    numbers = kernel.stream("lab.numbers", tag="crash", stop=200)
    first, once = next(numbers), kernel.stream("lab.hang")
    waiting = kernel.stream("lab.wait", tag="repeated")
    counted(kernel, "repeated")
    daemon.kill_driver("lab")
    assert waiting.result().value == 2
    assert [item.value for item in [first, *numbers]] == list(range(200))
    with pytest.raises(agentsd.Interrupted):
        once.result()
    assert kernel.call("lab.about").earlier_starts == starts + 1


def test_a_replace_fails_no_stream(kernel, daemon):
    moved = kernel.stream("lab.numbers", tag="moved", stop=200)
    staying = kernel.stream("lab.numbers", tag="staying", stop=200, cursors=False)
    firsts = [next(moved), next(staying)]
    replace(daemon)
    for first, stream in zip(firsts, [moved, staying], strict=True):
        assert [item.value for item in [first, *stream]] == list(range(200))
    assert kernel.call("lab.count", tag="moved").value > 0
    assert kernel.call("lab.count", tag="staying").value == 0
    assert kernel.call("lab.about").was_drained


def test_an_authors_mistake_is_explained():
    plugin = Plugin("p")

    def odd(value: complex): ...
    def loose(*values): ...
    def fine(): ...

    plugin.call(fine)
    for function, phrase in [(odd, "no schema"), (loose, "by its name"), (fine, "already")]:
        with pytest.raises((TypeError, ValueError), match=phrase):
            plugin.call(function)
    with pytest.raises(agentsd.Unavailable, match="while `run` serves"):
        plugin.kernel.timer.now()
    by_hand = subprocess.run(COMMAND, capture_output=True, text=True, check=False)
    assert by_hand.returncode == 1 and "agentsd driver check lab" in by_hand.stderr

import json
import sys

from agentsd import _wire

from . import each_release, facts, wire
from .link import frames_in, parsed
from .programs import Site


@each_release
def test_the_package_reads_every_frame_and_writes_the_same_bytes(release):
    for file in (release / "wire").iterdir():
        for _, call, data in frames_in(file.read_text()):
            [frame] = _wire.Frames().feed(data)
            assert _wire.encode(*frame) == data, call


@each_release
def test_an_agents_bytes_get_the_same_answers(release):
    with wire.greeting() as link:
        for sender, call, data in frames_in((release / "wire/agent.txt").read_text()):
            if sender == "agent":
                link.send(data)
                continue
            old, new = parsed(data), parsed(link.receive()[0])
            assert new[:2] == old[:2], new
            assert not facts.broken(facts.of_value(call, old), facts.of_value(call, new))
            # The rest are times, ids and words for people.
            for field in ("protocol", "code", "errno", "value", "data", "size", "callback"):
                if isinstance(old[2], dict) and field in old[2]:
                    assert new[2][field] == old[2][field], call


@each_release
def test_a_driver_still_hears_all_that_it_heard(release):
    """What drivers said is read by the Rust tests, into the types that the daemon uses."""

    def heard(text):
        frames = [frame for frame in frames_in(text) if frame[0] != "driver"]
        return [fact for frame in frames for fact in wire.shape(*frame)]

    for file, text in wire.tapped().items():
        assert not facts.broken(heard((release / "wire" / file).read_text()), heard(text))


@each_release
def test_its_plugins_still_serve(release):
    drivers = {
        name: {"command": [sys.executable, str(release / f"plugins/{name}.py")], "agent": "archive"}
        for name in ("dice", "notes")
    }
    agents = {"archive": {"allow": ["memory.*"]}, "default": {"allow": ["dice.*", "notes.*"]}}
    with Site({"drivers": drivers, "agents": agents}).start() as site:
        assert json.loads(site.output("call", "dice.roll", "sides=2"))["value"] in (1, 2)
        site.output("call", "notes.put", "title=a", "text=kept")
        site.output("driver", "replace", "notes")
        found = site.output("call", "notes.find", "word=kept").splitlines()
        assert json.loads(found[0]) == {"title": "a", "text": "kept"}

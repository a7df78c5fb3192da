import copy

import pytest

from . import FIXTURES, each_release, facts, surface


@pytest.fixture(scope="module")
def site():
    with surface.serving() as site:
        yield site


def test_there_is_a_release():
    assert list(FIXTURES.glob("*"))


@each_release
@pytest.mark.parametrize("name", surface.SURFACES)
def test_the_surface_has_only_grown(release, name, site):
    facts.assert_grown(release / f"surface/{name}.txt", surface.SURFACES[name](site))


SCHEMA = {
    "type": "object",
    "properties": {"size": {"type": "integer"}, "kind": {"type": "string", "enum": ["a", "b"]}},
    "required": ["size"],
}


@pytest.mark.parametrize(
    "change, breaks_input, breaks_output",
    [
        (lambda it: it["properties"].update(new=SCHEMA), False, False),
        (lambda it: it["properties"]["kind"]["enum"].append("c"), False, False),
        (lambda it: it["properties"]["kind"]["enum"].pop(), True, True),
        (lambda it: it["properties"].pop("kind"), True, True),
        (lambda it: it["properties"]["size"].update(type="string"), True, True),
        (lambda it: it["properties"]["size"].update(type=["integer", "null"]), False, True),
        (lambda it: it["required"].append("kind"), True, False),
        (lambda it: it["required"].clear(), False, True),
    ],
)
def test_growth_is_told_from_a_break(change, breaks_input, breaks_output):
    change(changed := copy.deepcopy(SCHEMA))
    for is_input, breaks in ((True, breaks_input), (False, breaks_output)):
        old, new = (facts.of_schema("x", it, is_input=is_input) for it in (SCHEMA, changed))
        assert bool(facts.broken(old, new)) == breaks

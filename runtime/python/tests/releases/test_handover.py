import pytest

from . import FIXTURES, assert_holds, handover, load_rows

SAMPLES = sorted(FIXTURES.glob("*/handover/*"))


@pytest.mark.parametrize("file", SAMPLES, ids=lambda file: f"{file.parts[-3]}-{file.stem}")
def test_a_successor_takes_over_what_the_driver_kept(file):
    kept, *calls = load_rows(file)
    started, answers = handover.succeed(file.stem, kept, calls)
    assert started[0] == "ok", started
    assert_holds(answers, [call["frames"] for call in calls], file.name)

import re

import pytest

from . import each_release, save, settings
from .programs import Site


@each_release
def test_its_files_mean_the_same(release):
    def said(text):
        keys = {f"{path} {line.strip()}" for path, _, line in settings.keys_in(text)}
        return keys | {line for line in text.splitlines() if not line.startswith("#")}

    for name, text in settings.meanings(release / "settings").items():
        assert said((release / "settings" / name).read_text()) - said(text) == set(), name


@pytest.mark.parametrize(
    "name, command",
    [("agentsd.yaml", "config check"), ("kgent.yaml", "run --dry-run --prompt x")],
)
def test_the_next_sample_has_every_key(name, command):
    """Each section is given a key that it cannot have, and so names those that it can."""
    text = (settings.SOURCES / name).read_text()
    keys = list(settings.keys_in(text))
    firsts = {path.rpartition(".")[0]: (number, line) for path, number, line in reversed(keys)}
    has, known = {unnamed(path) for path, _, _ in keys}, set()
    with Site() as site:
        for section, (number, line) in firsts.items():
            # Their keys are the user's own names.
            if section in ("agents", "drivers"):
                continue
            lines = text.splitlines()
            lines.insert(number + 1 if "- " in line else number, margin(line) + "qqqqqqqqqqqq: 1")
            save(site.home / name, "\n".join(lines))
            save(site.home / "skills/report/SKILL.md", settings.SKILL)
            refusal = site.run(*command.split()).stderr
            choices = re.search("unknown (?:key|setting); the choices are (.*)", refusal)
            assert choices, f"{section}: {refusal}"
            known |= {unnamed(f"{section}.{key}".lstrip(".")) for key in choices[1].split(", ")}
    assert known - has == set(), f"add these to {settings.SOURCES / name}"


def unnamed(path):
    return re.sub(r"^(agents|drivers)\.\w+", r"\1.NAME", path)


def margin(line):
    return " " * (len(line) - len(line.lstrip(" -")))

"""The configuration and the run profile, each with what the release took it to mean."""

import json
from pathlib import Path

from . import save
from .programs import Site

SOURCES = Path(__file__).parent
SKILL = "---\nname: report\ndescription: Writes a report.\n---\nKeep it short.\n"


def write(folder):
    for name in ("agentsd.yaml", "kgent.yaml"):
        save(folder / "settings" / name, (SOURCES / name).read_text())
    save(folder / "settings/skills/report/SKILL.md", SKILL)
    for name, text in meanings(folder / "settings").items():
        save(folder / "settings" / name, text)


def furnish(site, folder):
    for name in ("kgent.yaml", "skills/report/SKILL.md"):
        save(site.home / name, (folder / name).read_text())


def meanings(folder):
    with Site() as site:
        furnish(site, folder)
        run = json.loads(site.output("run", "--dry-run", "--json", "--prompt", "Do it"))
        save(site.home / "agentsd.yaml", (folder / "agentsd.yaml").read_text())
        texts = {
            "agentsd.shown.yaml": site.output("config", "show"),
            "kgent.shown.yaml": (site.home / run["run_dir"] / "config.yaml").read_text(),
            "fingerprint.txt": run["fingerprint"] + "\n",
        }
        # What a file leaves out is promised too.
        for name, text in (("empty", ""), ("bare", "agents: {ada: {}}")):
            save(site.home / "agentsd.yaml", text)
            texts[f"{name}.shown.yaml"] = site.output("config", "show")
        return {name: text.replace(str(site.home), "/HOME") for name, text in texts.items()}


def keys_in(text):
    """The dotted path of each key of a file in block style, with its line's number and text."""
    above = []
    for number, line in enumerate(text.splitlines()):
        start = len(line) - len(line.lstrip(" -"))
        key, colon, _ = line[start:].partition(":")
        if colon and not key.startswith("#"):
            above = [it for it in above if it[0] < start] + [(start, key)]
            yield ".".join(key for _, key in above), number, line

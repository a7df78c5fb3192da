import json
import runpy
import subprocess

from rig import AGENTSD, REPOSITORY

REGENERATE = (
    "cargo run -q -- syscalls --built-in --json | target/venv/bin/python runtime/python/generate.py"
)


def test_the_typed_part_is_current():
    table = json.loads(subprocess.check_output([AGENTSD, "syscalls", "--built-in", "--json"]))
    generate = runpy.run_path(str(REPOSITORY / "runtime/python/generate.py"))["generate"]
    stale = [path.name for path, text in generate(table).items() if path.read_text() != text]
    assert not stale, f"out of date; run `{REGENERATE}`"

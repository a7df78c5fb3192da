"""What each release promised, and the checks that it still holds. See docs/compatibility.md.

Each module here writes one part of a release's folder; the test beside it reads that part back.
"""

import json

import pytest

from rig import REPOSITORY

FIXTURES = REPOSITORY / "tests/fixtures"

each_release = pytest.mark.parametrize(
    "release", sorted(FIXTURES.glob("*")), ids=lambda folder: folder.name
)


def save(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)


def save_rows(file, rows):
    """As JSON Lines, with bytes in hex."""
    as_hex = lambda data: {"$hex": data.hex()}
    save(file, "".join(json.dumps(row, default=as_hex, ensure_ascii=False) + "\n" for row in rows))


def load_rows(file):
    def from_hex(fields):
        return bytes.fromhex(fields["$hex"]) if "$hex" in fields else fields

    return [json.loads(line, object_hook=from_hex) for line in file.read_text().splitlines()]


def assert_holds(new, old, where):
    """That `new` is `old`, but for keys that it has gained."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            assert key in new, f"{where}: `{key}` is gone from {new}"
            assert_holds(new[key], old[key], f"{where}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        # To Python, `True`, `1` and `1.0` are equal.
        is_same_kind = type(new) is type(old) or type(old) not in (bool, int, float)
        assert new == old and is_same_kind, f"{where}: was {old!r}, and is {new!r}"

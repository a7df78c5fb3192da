"""One suite for `LocalKaos` and `AgentsdKaos`: paths and files."""

import dataclasses
import os
import random
import stat
from pathlib import PurePosixPath

import kaos
import pytest
from kaos.path import KaosPath


async def listed(paths):
    return sorted([str(path) async for path in paths])


def make(folder, *paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()


def test_it_is_a_kaos(system, folder):
    assert isinstance(system, kaos.Kaos)
    assert system.pathclass() is PurePosixPath
    assert str(system.normpath("a//b/../c/")) == "a/c"
    assert str(system.getcwd()) == str(folder)
    assert KaosPath("~/a").expanduser() == system.gethome() / "a"
    assert str(KaosPath("x/../y").canonical()) == str(folder / "y")


async def test_chdir(system, folder):
    make(folder, "a/b/file")
    await system.chdir(KaosPath("a/b"))
    assert await system.readtext("file") == ""
    await system.chdir("..")
    for path, kind in [("none", FileNotFoundError), ("b/file", NotADirectoryError)]:
        with pytest.raises(kind):
            await system.chdir(path)
    assert str(system.getcwd()) == str(folder / "a")


async def test_the_parent_of_a_link_is_its_targets(system, folder):
    make(folder, "a/b/file")
    (folder / "link").symlink_to("a/b")
    await system.chdir("link")
    await system.chdir("..")
    assert await listed(system.iterdir(".")) == ["b"]


async def test_stat(system, folder):
    (folder / "a").write_text("abc")
    (folder / "link").symlink_to("a")
    (folder / "dangling").symlink_to("none")
    real = os.stat(folder / "a")
    for name, value in dataclasses.asdict(await system.stat("link")).items():
        assert value == pytest.approx(getattr(real, name), rel=0, abs=1e-5)
    assert stat.S_ISLNK((await system.stat("link", follow_symlinks=False)).st_mode)
    assert await KaosPath("a").is_file() and await KaosPath("").is_dir()
    assert await KaosPath("dangling").exists(follow_symlinks=False)
    for missing in ("none", "dangling", "a/b", "/no/such/place"):
        assert not await KaosPath(missing).exists()
    assert await KaosPath("/bin/bash").is_file()


async def test_iterdir(system, folder):
    names = [".hidden", os.fsdecode(b"\xff"), *map(str, range(1100))]
    make(folder, *(f"d/{name}" for name in names))
    assert await listed(system.iterdir("d")) == sorted(f"d/{name}" for name in names)
    assert await listed(system.iterdir(".")) == ["d"]
    assert await listed(system.iterdir(str(folder))) == [str(folder / "d")]
    for path, kind in [("none", FileNotFoundError), ("d/0", NotADirectoryError)]:
        with pytest.raises(kind):
            await listed(system.iterdir(path))


TREE = [
    "a.py",
    "B.PY",
    ".dot",
    "{a,b}",
    "[x",
    "^",
    "s\\t",
    "d/a.py",
    "d/d/c.py",
    "d/.e/f",
    "e/g.txt",
]
PATTERNS = [
    "*",
    "*.py",
    "?.py",
    "[a-c].py",
    "[!a].*",
    "[^a]*",
    "[^!a]*",
    "[]x]*",
    "{a,b}",
    "*.{py,txt}",
    "[x",
    "[[]x",
    "s\\t",
    "a.py",
    "none",
    "*/",
    "*/*",
    "./d/*.py",
    "d//a.py",
    "d/../*.py",
    "*/..",
    "**",
    "**/",
    "**/*",
    "**/*.py",
    "**/**/c.py",
    "d/**",
    "**/d/**/*.py",
    "**/d",
    "**/..",
    "d/",
    "link/*",
    "*/a.py",
    "link/**",
    "*/**/c.py",
    "**/link/*",
    "a.py/*",
    "a.py/**",
    "a.py/",
    "dangling",
    "none/**",
    "D/*.PY",
    "a**",
    "/etc/*",
]


@pytest.mark.parametrize("case_sensitive", [True, False])
async def test_glob_is_pathlibs(system, folder, case_sensitive):
    async def outcome(paths):
        try:
            # From Python 3.13, `pathlib` may give a path twice.
            return set(await paths())
        except (ValueError, NotImplementedError) as refusal:
            return type(refusal)

    make(folder / "top", *TREE)
    (folder / "top/link").symlink_to("d")
    (folder / "top/dangling").symlink_to("none")
    for pattern in PATTERNS:

        async def expected(pattern=pattern):
            found = (folder / "top").glob(pattern, case_sensitive=case_sensitive)
            return [str(path.relative_to(folder)) for path in found]

        def found(pattern=pattern):
            return listed(system.glob("top", pattern, case_sensitive=case_sensitive))

        assert await outcome(found) == await outcome(expected), pattern


async def test_glob_keeps_the_path_as_it_was_given(system, folder):
    make(folder, "d/e/a")
    (folder / "link").symlink_to("d")
    for top in ("d", "link", str(folder / "link"), "d/e/.."):
        assert await listed(system.glob(top, "**/a")) == [f"{top}/e/a"]
        assert await listed(system.glob(top, "*")) == [f"{top}/e"]
    assert await listed(system.glob(".", "d/*")) == ["d/e"]
    assert await listed(system.glob("none", "*")) == await listed(system.glob("d/e/a", "*")) == []


async def test_bytes(system, folder):
    assert await system.writebytes("a", b"\0\xff\r\n") == 4
    assert (folder / "a").read_bytes() == b"\0\xff\r\n"
    for n, expected in [(None, 4), (-1, 4), (0, 0), (2, 2), (99, 4)]:
        assert await system.readbytes("a", n) == b"\0\xff\r\n"[:expected]
    assert await system.writebytes("a/", b"") == 0 and await system.readbytes("./a") == b""


async def test_a_file_may_be_larger_than_a_frame(system):
    data = random.Random(3).randbytes(17 << 20)
    assert await system.writebytes("big", data) == len(data)
    assert await system.readbytes("big") == data
    assert await system.readbytes("big", len(data) - 1) == data[:-1]


async def test_text(system, folder):
    assert await system.writetext("a", "界\r\nb\r") == 5
    assert await system.writetext("a", "é\n\x0c\u2028z", mode="a") == 5
    assert (folder / "a").read_bytes() == "界\r\nb\ré\n\x0c\u2028z".encode()
    assert await system.readtext("a") == "界\nb\né\n\x0c\u2028z"
    assert [line async for line in system.readlines("a")] == ["界\n", "b\n", "é\n", "\x0c\u2028z"]


async def test_encodings(system, folder):
    for encoding in ("gbk", "utf-16", "utf-8-sig"):
        await system.writetext(encoding, "你", mode="a", encoding=encoding)
        await system.writetext(encoding, "好", mode="a", encoding=encoding)
        assert (folder / encoding).read_bytes() == "你好".encode(encoding)
        assert await system.readtext(encoding, encoding=encoding) == "你好"
    assert await system.readtext("utf-8-sig") == "\ufeff你好"
    await system.writebytes("bad", b"a\xffb\xe7")
    assert await system.readtext("bad", errors="replace") == "a\ufffdb\ufffd"
    assert [line async for line in system.readlines("bad", errors="ignore")] == ["ab"]
    with pytest.raises(UnicodeDecodeError):
        await system.readtext("bad")
    with pytest.raises(UnicodeEncodeError):
        await system.writetext("x", "界", encoding="ascii")
    with pytest.raises(LookupError):
        await system.readtext("bad", encoding="none")


async def test_lines_are_whole_wherever_the_chunks_end(system, folder):
    # One chunk ends within a line end, and later ones within characters.
    text = "界" * 700 + "\r\n"
    (folder / "a").write_bytes(("x" * (252 * 1024 - 1) + "\r\n" + text * 600 + "\r").encode())
    expected = (folder / "a").read_text("utf-8").splitlines(keepends=True)
    assert [line async for line in system.readlines("a")] == expected


async def test_errors_are_the_built_in_ones(system, folder):
    make(folder, "d/file")
    for call, kind in [
        (lambda: system.readtext("none"), FileNotFoundError),
        (lambda: anext(system.readlines("none")), FileNotFoundError),
        (lambda: system.readbytes("d"), IsADirectoryError),
        (lambda: system.readbytes("d/file/x"), NotADirectoryError),
        (lambda: system.writetext("none/a", ""), FileNotFoundError),
        (lambda: system.writetext("d", ""), IsADirectoryError),
        (lambda: system.mkdir("d"), FileExistsError),
        (lambda: system.mkdir("d", parents=True), FileExistsError),
        (lambda: system.mkdir("d/file", exist_ok=True), FileExistsError),
        (lambda: system.mkdir("x/y"), FileNotFoundError),
        (lambda: system.stat("a\0b"), ValueError),
    ]:
        with pytest.raises(kind):
            await call()
    await system.mkdir("x/y", parents=True)
    await system.mkdir("x/y", exist_ok=True)
    assert (folder / "x/y").is_dir()

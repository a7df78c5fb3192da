"""`pathlib`'s glob, on `fs.glob`. They differ over braces, `..`, links and a final `**`."""

import contextlib
import posixpath
import re
import sys
from collections.abc import AsyncGenerator
from pathlib import PurePosixPath

from .. import aio

_WILD = re.compile(r"[*?\[]")
# A whole class, or else a character that only `fs.glob` takes for syntax.
_SYNTAX = re.compile(r"(\[!?+.[^\]]*\])|[\[\]{}\\]", re.DOTALL)
_ANY_DEPTH = "**"
# Until then, `pathlib` gives only folders for a final `**`, and refuses `a**`.
_IS_LATER_PATHLIB = sys.version_info >= (3, 13)


async def matches(
    kernel: aio.Client, folder: str, pattern: str, case_sensitive: bool
) -> AsyncGenerator[str]:
    """The paths that match, relative to `folder`."""
    names = list(PurePosixPath(pattern).parts)
    if pattern.startswith("/"):
        raise NotImplementedError(f"a pattern must be relative, and {pattern!r} is not")
    if not names:
        raise ValueError(f"the pattern {pattern!r} names nothing")
    if not _IS_LATER_PATHLIB and any(_ANY_DEPTH in name != _ANY_DEPTH for name in names):
        raise ValueError(f"in the pattern {pattern!r}, `**` must stand alone between slashes")
    only_folders = pattern.endswith("/") or (names[-1] == _ANY_DEPTH and not _IS_LATER_PATHLIB)
    found = _Search(kernel, folder, case_sensitive, only_folders).beneath("", names)
    async with contextlib.aclosing(found):
        async for path in found:
            yield path


class _Search:
    """`fs.glob` follows no link, and `pathlib` follows all but those that `**` meets. So a pattern
    is taken in stages, each of which ends where a link may be followed."""

    def __init__(self, kernel: aio.Client, top: str, case_sensitive: bool, only_folders: bool):
        self._kernel, self._top = kernel, top
        self._case_sensitive, self._only_folders = case_sensitive, only_folders
        self._seen: set[str] = set()

    async def beneath(self, base: str, names: list[str]) -> AsyncGenerator[str]:
        count = next((at + 1 for at, name in enumerate(names) if name != _ANY_DEPTH), len(names))
        stage, rest = names[:count], names[count:]
        found = self._stage(base, stage, only_folders=bool(rest) or self._only_folders)
        async with contextlib.aclosing(found):
            async for path in found:
                if not rest:
                    yield path
                    continue
                async with contextlib.aclosing(self.beneath(path, rest)) as deeper:
                    async for each in deeper:
                        # A second `**` can reach one path by two ways.
                        if _ANY_DEPTH in stage and _ANY_DEPTH in rest:
                            if (key := f"{len(rest)}/{each}") in self._seen:
                                continue
                            self._seen.add(key)
                        yield each

    async def _stage(self, base: str, stage: list[str], only_folders: bool) -> AsyncGenerator[str]:
        """`stage` is any number of `**`, and then at most one other name."""
        last, is_deep = stage[-1], stage[0] == _ANY_DEPTH
        if last in ("..", _ANY_DEPTH):
            if not await self._is_folder(base):
                return
            suffix = ".." if last == ".." else ""
            yield posixpath.join(base, suffix)
            if is_deep:
                async with contextlib.aclosing(self._walk(base, "**/*")) as found:
                    async for path, kind in found:
                        if kind == "dir" or not (only_folders or suffix):
                            yield posixpath.join(path, suffix)
        elif only_folders and not is_deep and self._case_sensitive and not _WILD.search(last):
            if await self._is_folder(path := posixpath.join(base, last)):
                yield path
        else:
            pattern = "**/" * is_deep + _SYNTAX.sub(_as_glob, re.sub(r"\*+", "*", last))
            async with contextlib.aclosing(self._walk(base, pattern)) as found:
                async for path, kind in found:
                    is_link = kind == "symlink"
                    if not only_folders or kind == "dir" or is_link and await self._is_folder(path):
                        yield path

    async def _walk(self, base: str, pattern: str) -> AsyncGenerator[tuple[str, str]]:
        folder = posixpath.join(self._top, base)
        call = self._kernel.fs.glob(folder, pattern, case_sensitive=self._case_sensitive)
        top: str | None = None
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            async with call:
                async for found in call:
                    if top is None:
                        top = await self._top_of(found.path, folder, pattern)
                    yield posixpath.join(base, found.path[len(top) :].lstrip("/")), found.kind

    async def _top_of(self, found: str, folder: str, pattern: str) -> str:
        """What the daemon calls `folder`, which is another path if a link leads to it."""
        if not pattern.startswith(_ANY_DEPTH):
            return posixpath.dirname(found)
        if found.startswith(top := folder.rstrip("/") + "/"):
            return top
        async with self._kernel.with_options(window=1).fs.glob(folder, "*") as children:
            async for child in children:
                return posixpath.dirname(child.path)
        raise FileNotFoundError(folder)

    async def _is_folder(self, path: str) -> bool:
        try:
            return (await self._kernel.fs.stat(posixpath.join(self._top, path))).kind == "dir"
        except (ConnectionError, TimeoutError):
            raise
        except OSError:
            return False


def _as_glob(syntax: re.Match[str]) -> str:
    if syntax[1] is None:
        return "\\" + syntax[0]
    if not syntax[1].startswith("[^"):
        return syntax[1]
    # To `pathlib`, a leading `^` is itself.
    return r"\^" if syntax[1] == "[^]" else rf"{{\^,{_class(syntax[1][2:-1])}}}"


def _class(members: str) -> str:
    first, rest = members[0], members[1:]
    if first not in "!^":
        return f"[{members}]"
    return f"\\{first},{_class(rest)}" if rest else f"\\{first}"

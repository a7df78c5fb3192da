"""The `Kaos` protocol, as calls."""

import codecs
import contextlib
import errno
import io
import os
import posixpath
from collections.abc import AsyncGenerator, Mapping
from pathlib import PurePath, PurePosixPath
from typing import Literal, NamedTuple, Self, Unpack

from kaos import KaosProcess, StatResult, StrOrKaosPath
from kaos.path import KaosPath

from .. import aio
from .._blocking.client import connect
from .._errors import Error, Interrupted, Invalid, NotFound, Timeout, TooLarge, Unavailable
from .._link import Destination
from ..types import SysInfoResult
from ._glob import matches
from ._process import Process

Errors = Literal["strict", "ignore", "replace"]


class _Folders(NamedTuple):
    workspace: str
    home: str


class AgentsdKaos:
    """It takes the arguments of `agentsd.connect`, and connects on first use. Each instance has a
    working directory of its own, which starts at the agent's workspace."""

    name: str = "agentsd"

    def __init__(self, **destination: Unpack[Destination]) -> None:
        self._destination = destination
        self.kernel = aio.connect(**destination)
        """Its client, for the calls that KAOS has no method for."""
        self._folders: _Folders | None = None
        self._cwd: str | None = None

    async def close(self) -> None:
        await self.kernel.close()

    async def __aenter__(self) -> Self:
        await self._locate(".")
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def pathclass(self) -> type[PurePath]:
        return PurePosixPath

    def normpath(self, path: StrOrKaosPath) -> KaosPath:
        return KaosPath(posixpath.normpath(str(path)))

    def gethome(self) -> KaosPath:
        return KaosPath(self._known_folders().home)

    def getcwd(self) -> KaosPath:
        return KaosPath(self._cwd or self._known_folders().workspace)

    async def chdir(self, path: StrOrKaosPath) -> None:
        written = await self._locate(path)
        folder = await self.kernel.fs.stat(written)
        if folder.kind != "dir":
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(path))
        # After a link, `..` does not undo the name before it.
        if (short := posixpath.normpath(written)) != written:
            with contextlib.suppress(OSError):
                same = await self.kernel.fs.stat(short)
                written = short if (same.dev, same.ino) == (folder.dev, folder.ino) else written
        self._cwd = written

    async def stat(self, path: StrOrKaosPath, *, follow_symlinks: bool = True) -> StatResult:
        try:
            it = await self.kernel.fs.stat(
                await self._locate(path), follow_symlinks=follow_symlinks
            )
        except (Unavailable, Interrupted, Timeout) as outage:
            # `KaosPath.exists` would take any OSError to mean that the file is not there.
            raise Error(outage.message, code=outage.code) from None
        return StatResult(
            it.mode, it.ino, it.dev, it.nlink, it.uid, it.gid, it.size, it.atime, it.mtime, it.ctime
        )

    async def iterdir(self, path: StrOrKaosPath) -> AsyncGenerator[KaosPath]:
        folder, after = await self._locate(path), None
        while True:
            page = await self.kernel.fs.list(folder, limit=1000, after=after)
            for entry in page.entries:
                yield KaosPath(str(path), entry.name)
            if (after := page.next) is None:
                return

    async def glob(
        self, path: StrOrKaosPath, pattern: str, *, case_sensitive: bool = True
    ) -> AsyncGenerator[KaosPath]:
        found = matches(self.kernel, await self._locate(path), pattern, case_sensitive)
        async with contextlib.aclosing(found):
            async for relative in found:
                yield KaosPath(str(path), relative)

    async def readbytes(self, path: StrOrKaosPath, n: int | None = None) -> bytes:
        file, length = await self._locate(path), None if n is None or n < 0 else n
        try:
            return (await self.kernel.fs.read(file, length=length)).data
        except TooLarge:
            async with self.kernel.fs.read(file, length=length, stream=True) as chunks:
                return b"".join([chunk.data async for chunk in chunks])

    async def readtext(
        self, path: StrOrKaosPath, *, encoding: str = "utf-8", errors: Errors = "strict"
    ) -> str:
        if encoding != "utf-8":
            return _decoder(encoding, errors).decode(await self.readbytes(path), True)
        # For a small file, making a decoder costs more than decoding.
        text = (await self.readbytes(path)).decode(encoding, errors)
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    async def readlines(
        self, path: StrOrKaosPath, *, encoding: str = "utf-8", errors: Errors = "strict"
    ) -> AsyncGenerator[str]:
        decoder, begun = _decoder(encoding, errors), list[str]()
        async with self.kernel.fs.read(await self._locate(path), stream=True) as chunks:
            async for chunk in chunks:
                *ended, rest = decoder.decode(chunk.data).split("\n")
                for line in ended:
                    yield "".join([*begun, line, "\n"])
                    begun.clear()
                begun.append(rest)
        for line in io.StringIO("".join(begun) + decoder.decode(b"", True)):
            yield line

    async def writebytes(self, path: StrOrKaosPath, data: bytes) -> int:
        return (await self.kernel.fs.write(await self._locate(path), memoryview(data))).written

    async def writetext(
        self,
        path: StrOrKaosPath,
        data: str,
        *,
        mode: Literal["w", "a"] = "w",
        encoding: str = "utf-8",
        errors: Errors = "strict",
    ) -> int:
        if mode not in ("w", "a"):
            raise Invalid(f"`mode` is 'w' or 'a', not {mode!r}")
        file, encoded = await self._locate(path), data.encode(encoding, errors)
        # A byte-order mark belongs only at the start of a file.
        if mode == "a" and (mark := "".encode(encoding)):
            with contextlib.suppress(NotFound):
                if (await self.kernel.fs.stat(file)).size:
                    encoded = encoded.removeprefix(mark)
        await self.kernel.fs.write(file, encoded, append=mode == "a")
        return len(data)

    async def mkdir(
        self, path: StrOrKaosPath, parents: bool = False, exist_ok: bool = False
    ) -> None:
        await self.kernel.fs.mkdir(await self._locate(path), parents=parents, exist_ok=exist_ok)

    async def exec(self, *args: str, env: Mapping[str, str] | None = None) -> KaosProcess:
        if not args:
            raise ValueError("give at least the program to run")
        spawned = await self.kernel.proc.spawn(
            os.fspath(args[0]),
            args=[os.fsencode(word) for word in args[1:]],
            env=env,
            clear_env=env is not None,
            cwd=await self._locate("."),
            lossless=True,
        )
        return Process(self.kernel, spawned.pid)

    async def _locate(self, path: StrOrKaosPath) -> str:
        """An absolute path, read as `pathlib` would read it."""
        if self._folders is None:
            self._folders = _folders_of(await self.kernel.sys.info())
        if not (located := str(path)).startswith("/"):
            located = posixpath.join(self._cwd or self._folders.workspace, located)
        is_plain = (
            "//" not in located and "/./" not in located and not located.endswith(("/", "/."))
        )
        return located if is_plain else str(PurePosixPath(located))

    def _known_folders(self) -> _Folders:
        # KAOS asks for these with no `await`. If that is the first use, nothing can but block.
        if self._folders is None:
            with connect(**self._destination) as kernel:
                self._folders = _folders_of(kernel.with_options(timeout=30).sys.info())
        return self._folders


def _folders_of(info: SysInfoResult) -> _Folders:
    if info.workspace is None:
        raise Invalid(f"`{info.agent}` has no workspace; name an agent of the configuration")
    return _Folders(info.workspace, info.home or info.workspace)


def _decoder(encoding: str, errors: str) -> io.IncrementalNewlineDecoder:
    """What `open` reads text with."""
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)

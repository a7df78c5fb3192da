"""Arguments as the wire wants them, and results as Python does."""

import keyword
import os
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeAlias


class Readable(Protocol):
    def read(self, size: int, /) -> bytes | str: ...


Data: TypeAlias = bytes | bytearray | memoryview | str
Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Source: TypeAlias = Data | Readable | Iterable[Data]
AsyncSource: TypeAlias = Source | AsyncIterable[Data]

DATA = (bytes, bytearray, memoryview, str)
# Sent in one frame, a write survives its driver's crash. An upload does not, but has no limit.
_LARGEST_WHOLE = 15 << 20
_CHUNK = 256 << 10


class Record(dict[str, Any]):
    """A result or an item: a dict whose keys are attributes too. It keeps unknown keys."""

    __slots__ = ()
    _conversions: ClassVar[dict[str, Callable[[Any], Any]]] = {}

    def __init_subclass__(cls) -> None:
        for name in cls.__annotations__:
            setattr(cls, name, _field(wire_name(name)))

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> Self:
        if not isinstance(fields, dict):
            # A plugin's item may be any value.
            return fields
        record = cls(fields)
        for key, convert in cls._conversions.items():
            if (value := fields.get(key)) is not None:
                record[key] = convert(value)
        return record

    def __repr__(self) -> str:
        fields = ", ".join(f"{key}={value!r}" for key, value in dict.items(self))
        return f"{type(self).__name__}({fields})"

    # Hidden, so that a type checker still catches a misspelt field.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            try:
                return self[name]
            except KeyError:
                known = ", ".join(map(str, self)) or "none"
                raise AttributeError(f"there is no field {name!r}; there are: {known}") from None


class Result(Record):
    """The result or an item of a call that was made by its name."""

    __slots__ = ()

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def _field(key: str) -> property:
    return property(lambda record: dict.get(record, key))


def wire_name(name: str) -> str:
    """`from` for `from_`."""
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name


def each(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda values: [convert(value) for value in values]


def path_from_wire(path: str | bytes) -> str:
    return path if isinstance(path, str) else path.decode(errors="surrogateescape")


def path_to_wire(path: Path | None) -> str | bytes | None:
    """A name that is not UTF-8 travels as bytes."""
    if path is None:
        return None
    name = os.fspath(path)
    if isinstance(name, str) and not name.isascii():
        try:
            name.encode()
        except UnicodeEncodeError:
            return name.encode(errors="surrogateescape")
    return name


def given(args: dict[str, Any]) -> dict[str, Any]:
    """Optional arguments that are left out are not sent, since an older daemon may not know them."""
    return {name: value for name, value in args.items() if value is not None}


def whole(source: AsyncSource) -> memoryview | None:
    """The bytes of `source`, if they are at hand and fit in one frame."""
    if isinstance(source, os.PathLike):
        raise TypeError('`data` is the contents, not a path; give `open(path, "rb")`')
    if not isinstance(source, DATA):
        return None
    data = _bytes_of(source)
    return data if len(data) <= _LARGEST_WHOLE else None


def chunks(source: Source) -> Iterator[memoryview]:
    if isinstance(source, DATA):
        data = _bytes_of(source)
        yield from (data[start : start + _CHUNK] for start in range(0, len(data), _CHUNK))
    elif hasattr(source, "read"):
        while piece := source.read(_CHUNK):
            yield from chunks(piece)
    else:
        for part in source:
            yield from chunks(_bytes_of(part))


def _bytes_of(data: Data) -> memoryview:
    view = memoryview(data.encode() if isinstance(data, str) else data)
    return view.cast("B") if view.c_contiguous else memoryview(view.tobytes())

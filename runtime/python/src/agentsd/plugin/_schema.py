"""From an annotation: its JSON Schema, and a check that gives the value as that type."""

import dataclasses
import difflib
import enum
import inspect
import types
import typing
from collections import abc
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from .._errors import Invalid
from .._values import path_from_wire, wire_name


class Shape(NamedTuple):
    schema: dict[str, Any]
    # What a value must be, in words.
    words: str
    # Takes a value and the name of its place, and raises `Invalid`.
    convert: Callable[[Any, str], Any]


class Field(NamedTuple):
    name: str
    annotation: Any
    is_required: bool
    default: Any = None


def _shape(
    schema: dict[str, Any],
    words: str,
    fits: Callable[[Any], bool],
    make: Callable[[Any, str], Any] = lambda value, _: value,
) -> Shape:
    def convert(value: Any, place: str) -> Any:
        if not fits(value):
            raise Invalid(f"`{place}` must be {words}, not {value!r:.80}")
        return make(value, place)

    return Shape(schema, words, convert)


def _is(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: type(value) in kinds


def _to_bytes(value: str | bytes, _: str) -> bytes:
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


_ANY = _shape({}, "any value", lambda _: True)
_SIMPLE: dict[Any, Shape] = {
    Any: _ANY,
    object: _ANY,
    type(None): _shape({"type": "null"}, "null", _is(type(None))),
    bool: _shape({"type": "boolean"}, "true or false", _is(bool)),
    int: _shape({"type": "integer"}, "a whole number", _is(int)),
    float: _shape({"type": "number"}, "a number", _is(int, float), lambda value, _: float(value)),
    str: _shape({"type": "string"}, "text", _is(str)),
    bytes: _shape({"type": "string", "format": "bytes"}, "bytes", _is(str, bytes), _to_bytes),
    Path: _shape(
        {"type": "string", "format": "path"},
        "a path",
        _is(str, bytes),
        lambda value, _: Path(path_from_wire(value)),
    ),
}


def shape_of(annotation: Any) -> Shape:
    origin, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is Annotated:
        shape = shape_of(parts[0])
        notes = " ".join(note for note in parts[1:] if isinstance(note, str))
        return shape._replace(schema=shape.schema | {"description": notes}) if notes else shape
    if origin in (typing.Required, typing.NotRequired):
        return shape_of(parts[0])
    if origin in _SIMPLE:
        return _SIMPLE[origin]
    if origin in (typing.Union, types.UnionType):
        return _either([shape_of(part) for part in parts])
    if origin is Literal:
        return _choice({part: part for part in parts})
    if origin in (list, abc.Sequence):
        return _list(shape_of(parts[0]) if parts else _ANY)
    if origin in (dict, abc.Mapping) and parts[:1] in ((), (str,)):
        return _map(shape_of(parts[1]) if parts else _ANY)
    if isinstance(origin, type) and issubclass(origin, enum.Enum):
        return _choice({member.value: member for member in origin})
    if hasattr(origin, "__required_keys__"):
        hints = typing.get_type_hints(origin, include_extras=True).items()
        return record([Field(key, hint, _is_required(origin, key, hint)) for key, hint in hints])
    if isinstance(origin, type) and dataclasses.is_dataclass(origin):
        return record(fields_of(origin), origin)
    if hasattr(origin, "__value__"):
        return shape_of(origin.__value__)
    raise TypeError(
        f"no schema can be made of {annotation!r}; use str, bytes, int, float, bool, Path, Any, "
        "Literal, an enum, a dataclass, a TypedDict, or a list, dict or union of those"
    )


def _is_required(typed_dict: Any, key: str, hint: Any) -> bool:
    # The class cannot see these marks in annotations that are postponed.
    marks = {typing.Required: True, typing.NotRequired: False}
    return marks.get(typing.get_origin(hint), key in typed_dict.__required_keys__)


def fields_of(function: Callable[..., Any]) -> list[Field]:
    hints, fields = typing.get_type_hints(function, include_extras=True), []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{function.__name__} must take `{name}` by its name")
        is_required = parameter.default is parameter.empty
        fields.append(Field(name, hints.get(name, Any), is_required, parameter.default))
    return fields


def record(fields: list[Field], make: Callable[..., Any] = dict) -> Shape:
    known = {wire_name(field.name): (field, shape_of(field.annotation)) for field in fields}
    properties = {}
    for key, (field, shape) in known.items():
        is_shown = not field.is_required and type(field.default) in (bool, int, float, str)
        properties[key] = shape.schema | ({"default": field.default} if is_shown else {})
    required = [key for key, (field, _) in known.items() if field.is_required]

    def convert(value: dict[Any, Any], place: str) -> Any:
        prefix = f"{place}." if place else ""
        for key in value:
            if key not in known:
                near = difflib.get_close_matches(str(key)[:80], known, 1)
                hint = f"did you mean `{near[0]}`?" if near else f"there are: {list(known)}"
                raise Invalid(f"{prefix + str(key)!r:.80} is unknown; {hint}")
        for key in required:
            if key not in value:
                raise Invalid(f"`{prefix}{key}` is missing")
        # Nil counts as left out.
        converted = {
            field.name: shape.convert(value[key], prefix + key)
            for key, (field, shape) in known.items()
            if field.is_required or value.get(key) is not None
        }
        return make(**converted)

    schema = {"type": "object", "properties": properties, "required": required}
    return _shape(schema | {"additionalProperties": False}, "a map", _is(dict), convert)


def _list(item: Shape) -> Shape:
    def convert(values: list[Any], place: str) -> list[Any]:
        return [item.convert(value, f"{place}[{at}]") for at, value in enumerate(values)]

    return _shape({"type": "array", "items": item.schema}, "a list", _is(list), convert)


def _map(item: Shape) -> Shape:
    def fits(value: Any) -> bool:
        return type(value) is dict and all(type(key) is str for key in value)

    def convert(values: dict[str, Any], place: str) -> dict[str, Any]:
        return {key: item.convert(value, f"{place}.{key:.80}") for key, value in values.items()}

    schema = {"type": "object", "additionalProperties": item.schema}
    return _shape(schema, "a map with text for keys", fits, convert)


def _choice(choices: dict[Any, Any]) -> Shape:
    def fits(value: Any) -> bool:
        return any(type(value) is type(choice) and value == choice for choice in choices)

    kinds = _either([shape_of(kind) for kind in dict.fromkeys(map(type, choices))])
    words = "one of " + ", ".join(map(repr, choices))
    return _shape(kinds.schema | {"enum": list(choices)}, words, fits, lambda key, _: choices[key])


def _either(options: list[Shape]) -> Shape:
    words = " or ".join(option.words for option in options)
    # What may be left out needs no `null` in its schema, and many hosts of models take no union.
    others = [option for option in options if option is not _SIMPLE[type(None)]] or options

    def convert(value: Any, place: str) -> Any:
        if value is not None and len(others) == 1:
            return others[0].convert(value, place)
        for option in options:
            try:
                return option.convert(value, place)
            except Invalid:
                pass
        raise Invalid(f"`{place}` must be {words}, not {value!r:.80}")

    schemas = [option.schema for option in others]
    return Shape(schemas[0] if len(schemas) == 1 else {"anyOf": schemas}, words, convert)


def plain(value: Any) -> Any:
    """What a function has given, in the types that the wire has."""
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return {wire_name(field.name): plain(getattr(value, field.name)) for field in fields}
    if isinstance(value, abc.Mapping):
        return {key: plain(value[key]) for key in value}
    return [plain(part) for part in value] if type(value) in (list, tuple) else value

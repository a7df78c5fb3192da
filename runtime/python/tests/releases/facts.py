"""A surface as lines of text, which may only grow.

A line is a promise, and must stay. One that ends in a word with a `!` is a demand on the program
that uses what the words before it name, such as an argument that it must give, or a type that it
must be ready for. A demand may go, and only what is new may bring a new one.
"""


def broken(frozen, now):
    frozen, now = set(frozen), set(now)
    gone = [f"gone: {line}" for line in frozen - now if " !" not in line]
    demands = [line for line in now - frozen if " !" in line]
    return sorted(gone + [f"new: {line}" for line in demands if line.split(" !")[0] in frozen])


def assert_grown(file, now):
    frozen = file.read_text().splitlines()
    assert frozen, f"{file} is empty"
    lines = broken(frozen, now)
    assert not lines, f"what {file} promised is broken:\n" + "\n".join(lines)


def of_schema(name, schema, *, is_input):
    """An input may come to take more, and an output to give more fields."""
    yield name
    for choice in schema.get("anyOf", []) + schema.get("oneOf", []):
        yield from of_schema(name, choice, is_input=is_input)
    kinds = schema.get("type", [] if {"anyOf", "oneOf"} & schema.keys() else "any")
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        kind = schema.get("format", kind) if kind == "string" else kind
        yield f"{name} {'' if is_input else '!'}is:{kind}"
    values = schema.get("enum", [schema["const"]] if "const" in schema else [])
    yield from (f"{name} value:{value}" for value in values if value is not None)
    if values and is_input:
        yield f"{name} !only-those-values"
    for field in schema.get("required", []):
        yield f"{name} !needs:{field}" if is_input else f"{name} always:{field}"
    parts = {f".{field}": part for field, part in schema.get("properties", {}).items()}
    parts |= {"[]": schema.get("items"), ".*": schema.get("additionalProperties")}
    for step, part in parts.items():
        if isinstance(part, dict) or part is True and step not in ("[]", ".*"):
            yield from of_schema(name + step, {} if part is True else part, is_input=is_input)


def of_value(name, value):
    """The fields that a sample has, with their types."""
    if isinstance(value, dict):
        for key, field in value.items():
            yield f"{name}.{key}"
            yield from of_value(f"{name}.{key}", field)
    elif isinstance(value, list):
        for item in value:
            yield from of_value(f"{name}[]", item)
    elif value is not None:
        yield f"{name} is:{type(value).__name__}"

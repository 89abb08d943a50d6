"""Strategies for what a host might send, made from the protocol's own schemas so that a new method is fuzzed too."""

import importlib
import json
import pkgutil

from hypothesis import strategies as st

from orchestra import protocol
from orchestra.protocol.rpc import RpcNotification, RpcRequest
from orchestra.schemas.tools import TOOLS

METHODS = {
    method.name: method
    for found in pkgutil.iter_modules(protocol.__path__, "orchestra.protocol.")
    for method in vars(importlib.import_module(found.name)).values()
    if isinstance(method, RpcRequest | RpcNotification)
}
# Stands for the right value of its field, which only the test knows.
REAL = object()
_KNOWN_LATER = {"generation", "turn", "attempt", "number", "key", "card", "job", "attachment", "project"}
# Random, since PostgreSQL compresses a key before it finds it too long for an index.
LONG = "".join(chr(0x4E00 + pow(7, place, 20_011)) for place in range(4_000))
_TEXTS = ["a", "b", "a", "", " ", "PASS", "@a @sam @you", "a\0", "\ud83d", "😀", LONG, "x" * 100_001]
# By their places, or Hypothesis would spell them all out whenever it names a strategy.
TEXTS = st.integers(0, len(_TEXTS) - 1).map(lambda place: _TEXTS[place])
NUMBERS = st.sampled_from([1, 2, 0, 3, 2**31, 2**40 - 1, 2**63 - 1, 2**63, -1])
JSON = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)
_PATTERNED = {"commit": "c" * 40, "pull_request": "https://example.com/1", "key": "0" * 32, "project": "other"}


def params_of(name):
    schema = METHODS[name].params.model_json_schema()
    return _fitting(schema, schema.get("$defs", {}), "", is_outermost=True)


def _fitting(schema, named, field, *, is_outermost=False):
    """Of the right type, though not always within its bounds."""
    if reference := schema.get("$ref"):
        if (name := reference.rpartition("/")[2]) == "ToolCall":
            return _fitting(named[name], named, field) | _CALLS | _CALLS.map(dict)
        return _fitting(named[name], named, field)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return st.one_of(_fitting(each, named, field) for each in choices)
    if "enum" in schema or "const" in schema:
        return st.sampled_from(schema.get("enum") or [schema["const"]])
    match schema.get("type"):
        case "object" if "properties" in schema:
            fields = {name: _fitting(each, named, name) for name, each in schema["properties"].items()}
            for name in _KNOWN_LATER & fields.keys() if is_outermost else ():
                fields[name] = _mostly(REAL, fields[name])
            required = {
                name: fields.pop(name) for name in list(fields) if name in (*schema.get("required", ()), "kind")
            }
            return st.fixed_dictionaries(required, optional=fields)
        case "array":
            return st.lists(_fitting(schema["items"], named, field), max_size=3)
        case "string":
            return st.just(_PATTERNED[field]) if field in _PATTERNED and "pattern" in schema else TEXTS
        case "integer":
            return NUMBERS
        case "number":
            return st.sampled_from([0.5, 0, 1e15, 1.7e308, -1, float("nan")])
        case "boolean":
            return st.booleans()
        case "null":
            return st.none()
    return JSON


def _mostly(usual, others):
    return st.tuples(st.sampled_from(range(12)), others).map(lambda drawn: drawn[1] if drawn[0] == 11 else usual)


def _call_of(tool):
    arguments = _fitting(tool.offer.parameters, tool.offer.parameters.get("$defs", {}), "").map(json.dumps)
    return st.fixed_dictionaries({"id": st.uuids().map(str), "name": st.just(tool.name), "arguments": arguments})


_CALLS = st.deferred(lambda: st.one_of(map(_call_of, TOOLS)))

"""What programs can rely on, as lines of text. `python tests/support/surface.py` prints them.

A line that starts with `has` must stay for good. One that starts with `needs` names an input that is required, and
none may be added to anything that exists. Lines that start with `link` may change only with the link's version.
"""

import dataclasses
import importlib
import pkgutil
import re
from pathlib import Path

import typer

from orchestra import protocol
from orchestra.api.mount import OPERATIONS, PREFIX
from orchestra.api.openapi import describe
from orchestra.bundled import TEMPLATES
from orchestra.cli import app
from orchestra.protocol.rpc import RpcNotification, RpcRequest
from orchestra.protocol.turns import VERSION
from orchestra.schemas.events import BY_KIND
from orchestra.schemas.tools import TOOLS
from orchestra.settings import Settings
from orchestra.text import preambles
from orchestra.web.admin import prometheus


def surface():
    lines = {*_routes(), *_commands(typer.main.get_command(app), "orchestra"), *_events(), *_metrics()}
    lines |= {f"link {VERSION} {line}" for line in _link()}
    lines |= {f"has setting ORCHESTRA_{name.upper()}" for name in Settings.model_fields}
    for name, facts in {
        "Facts": preambles.Facts,
        "Person": preambles.Person,
        "Checkout": preambles.CheckoutFacts,
    }.items():
        lines |= {f"has preamble {name}.{each.name}" for each in dataclasses.fields(facts)}
    lines |= {f"has preamble section {path.name}" for path in (TEMPLATES / "preambles").glob("*.j2")}
    for tool in TOOLS:
        lines |= {f"has tool {tool.name}", *_shape(f"tool {tool.name}", tool.offer.parameters, is_input=True)}
    return lines


def breaches(released, now):
    """What is gone, and what is newly required of something that was there."""
    old_things = {line.removeprefix("has ").partition(" : ")[0] for line in released}
    demands = (line for line in now - released if line.startswith("needs"))
    gone = [line for line in released - now if line.startswith("has")]
    link = f"link {VERSION} "
    if any(line.startswith(link) for line in released):
        gone += [line for line in released ^ now if line.startswith(link)]
    return sorted(gone + [line for line in demands if line.removeprefix("needs ").partition(" | ")[0] in old_things])


def _routes():
    description = describe(OPERATIONS, PREFIX)
    named = description["components"]["schemas"]
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            yield f"has {route}"
            for each in operation.get("parameters", []):
                yield f"has {route} ?{each['name']}"
                yield from _shape(f"{route} ?{each['name']}", each.get("schema", {}), named)
                yield from [f"needs {route} | ?{each['name']}"] if each.get("required") else []
            for body in operation.get("requestBody", {}).get("content", {}).values():
                yield from _shape(f"{route} body", body.get("schema", {}), named, is_input=True)
            for status, answer in operation["responses"].items():
                if status.startswith("2") and (body := answer.get("content", {}).get("application/json")):
                    shape = _shape(f"{route} {status}", body.get("schema", {}), named)
                    # `_events` lists the fields of each kind.
                    yield from (re.sub(r"<[\w.]+>", "", line) for line in shape) if path.endswith("/events") else shape


def _commands(command, name):
    yield f"has command {name}"
    for each in command.params:
        yield from (f"has command {name} {spelling}" for spelling in each.opts)
        yield from [f"needs command {name} | {each.name}"] if each.required else []
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _events():
    for kind, model in BY_KIND.items():
        yield f"has event {kind}"
        yield from (f"has event {kind} : {name}" for name in model.model_fields)


def _metrics():
    return (f"has metric {name}" for name in re.findall(r'"(orchestra_\w+)"', Path(prometheus.__file__).read_text()))


def protocol_modules():
    return [
        importlib.import_module(each.name) for each in pkgutil.iter_modules(protocol.__path__, "orchestra.protocol.")
    ]


def _link():
    for module in protocol_modules():
        for method in vars(module).values():
            if isinstance(method, RpcRequest | RpcNotification):
                yield f"has {method.name}"
                for part in ("params", "result") if isinstance(method, RpcRequest) else ("params",):
                    schema = getattr(method, part).model_json_schema()
                    yield from _shape(f"{method.name} {part}", schema, is_input=True)


def _shape(place, schema, named=None, *, is_input=False):
    named = named or schema.get("$defs", {})
    if reference := schema.get("$ref"):
        schema = named[reference.rpartition("/")[2]]
    if kind := schema.get("properties", {}).get("kind", {}).get("const"):
        place += f"<{kind}>"
    yield from (f"has {place} = {value}" for value in schema.get("enum", []))
    if isinstance(kind := schema.get("type"), str) and kind != "null":
        yield f"has {place} : {kind}"
    yield from (f"needs {place} | {name}" for name in schema.get("required", []) if is_input)
    inner = [(f"{place}.{name}", each) for name, each in schema.get("properties", {}).items()]
    inner += [(place, each) for each in (*schema.get("anyOf", []), *schema.get("oneOf", []))]
    inner += [(f"{place}[]", schema.get(key)) for key in ("items", "additionalProperties")]
    for where, each in inner:
        if isinstance(each, dict):
            yield from _shape(where, each, named, is_input=is_input)


if __name__ == "__main__":
    print("\n".join(sorted(surface())))

"""The `orchestra agent` command, with which an agent lists and calls its tools from its shell.

A copy of this file runs in the sandbox, which has nothing else of Orchestra. So it imports only the standard library.
"""

import http.client
import json
import os
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlsplit

URL_VARIABLE = "ORCHESTRA_AGENT_URL"
# Named TICKET because coding agents hide from their commands any variable with TOKEN, KEY or SECRET in its name.
TOKEN_VARIABLE = "ORCHESTRA_AGENT_TICKET"
FROM_A_PROGRAM = "orchestra/program"
USAGE = """\
Usage: orchestra agent                       list your tools
       orchestra agent TOOL --help           describe one
       orchestra agent TOOL --NAME VALUE...  call it; repeat --NAME for a list
       orchestra agent TOOL JSON             call it with a JSON object, or with - to read one from stdin"""

Json = dict[str, Any]


class Failure(Exception):
    """No tool was called, or its answer did not arrive."""


def main(words: Sequence[str]) -> int:
    """Runs the command. Returns exit code 1 if the tool answered with an error, and 2 if there was no answer."""
    try:
        return _run(words)
    except Failure as failure:
        print(f"orchestra agent: {failure}", file=sys.stderr)
        return 2


def _run(words: Sequence[str]) -> int:
    if words and words[0] in ("--help", "-h"):
        print(USAGE)
        return 0
    tools = {tool["name"]: tool for tool in _request("tools/list", {"_meta": {FROM_A_PROGRAM: True}})["tools"]}
    if not words:
        summaries = (
            f"{name}: {tool.get('description', '').strip().partition(chr(10))[0]}" for name, tool in tools.items()
        )
        print(USAGE, "", *summaries, sep="\n")
        return 0
    name, *rest = words
    if rest in (["--help"], ["-h"]):
        if name not in tools:
            raise Failure(f"you have no tool {name!r}; `orchestra agent` lists yours")
        print(_help(tools[name]))
        return 0
    arguments = parse(rest, tools[name]["inputSchema"] if name in tools else {})
    if name == "attach_file" and (path := arguments.get("path")) and isinstance(path, str):
        # The tool starts from the workspace's root, where another file may have the same name.
        arguments["path"] = os.path.join(os.getcwd(), path)  # noqa: PTH109, PTH118
    result = _request("tools/call", {"name": name, "arguments": arguments, "_meta": {FROM_A_PROGRAM: True}})
    text = "\n".join(block["text"] for block in result["content"])
    print(text, file=sys.stderr if result.get("isError") else sys.stdout)
    return 1 if result.get("isError") else 0


def parse(words: Sequence[str], schema: Json) -> Json:
    """Parses a tool's arguments from the command line. The schema gives their types, so `--status 42` stays text."""
    if len(words) == 1 and not words[0].startswith("--"):
        with suppress(ValueError):
            if isinstance(given := json.loads(sys.stdin.read() if words[0] == "-" else words[0]), dict):
                return given
        raise Failure("give the arguments as --NAME VALUE, or as one JSON object")
    properties, arguments, ahead = schema.get("properties", {}), Json(), list(words)
    while ahead:
        flag, joined, value = ahead.pop(0).partition("=")
        if not flag.startswith("--"):
            raise Failure(f"expected --NAME before {flag!r}; quote a value that has spaces")
        name = flag[2:] if flag[2:] in properties else flag[2:].replace("-", "_")
        shape = _shape(properties.get(name), schema)
        if not joined:
            if shape.get("type") == "boolean" and ahead[:1] not in (["true"], ["false"]):
                value = "true"
            elif ahead:
                value = ahead.pop(0)
            else:
                raise Failure(f"{flag} needs a value")
        if shape.get("type") == "array":
            whole = _typed(value, shape)
            items = whole if isinstance(whole, list) else [_typed(value, _shape(shape.get("items"), schema))]
            arguments.setdefault(name, []).extend(items)
        elif name in arguments:
            raise Failure(f"{flag} takes one value")
        else:
            arguments[name] = _typed(value, shape)
    return arguments


def _shape(field: object, schema: Json) -> Json:
    """Returns a field's schema, with its `$ref` resolved and its null alternative removed."""
    if not isinstance(field, dict):
        return {}
    if isinstance(reference := field.get("$ref"), str):
        field = schema.get("$defs", {}).get(reference.rpartition("/")[2], {}) | field
    choices = [choice for choice in field.get("anyOf", []) if isinstance(choice, dict) and choice.get("type") != "null"]
    shape: Json = (choices[0] if choices else {}) | field
    if isinstance(kinds := shape.get("type"), list):
        shape["type"] = next((kind for kind in kinds if kind != "null"), None)
    return shape


def _typed(value: str, shape: Json) -> Any:
    """Converts a value to its field's type. One that does not parse stays text, for the tool to refuse."""
    if shape.get("type") in ("integer", "number", "boolean", "object", "array"):
        with suppress(ValueError):
            return json.loads(value, parse_constant=str)
    return value


def _help(tool: Json) -> str:
    schema = tool["inputSchema"]
    lines = [f"Usage: orchestra agent {tool['name']} [--NAME VALUE]...", "", tool.get("description", ""), ""]
    for name, field in schema.get("properties", {}).items():
        shape = _shape(field, schema)
        kind = "|".join(map(str, shape.get("enum", []))) or shape.get("type") or "value"
        need = " (required)" if name in schema.get("required", []) else ""
        default = f" (default {json.dumps(shape['default'])})" if shape.get("default") is not None else ""
        lines.append(f"  --{name} {kind}{need}{default}  {shape.get('description', '')}".rstrip())
    return "\n".join(lines).rstrip()


def _request(method: str, params: Json) -> Json:
    """Sends one JSON-RPC request to the host's MCP endpoint. The endpoint is stateless, so no handshake is needed."""
    url, token = urlsplit(os.environ.get(URL_VARIABLE, "")), os.environ.get(TOKEN_VARIABLE)
    if not (url.hostname and token):
        raise Failure("this command is for agents, and works only in the programs that a host starts for one")
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    try:
        with closing(http.client.HTTPConnection(url.hostname, url.port)) as connection:
            connection.request("POST", url.path, body, headers)
            response = connection.getresponse()
            if response.status != 200:
                raise Failure(f"the host answered {response.status}: {response.read(500).decode(errors='replace')}")
            for line in response:
                if line.startswith(b"data:") and line[5:].strip() and "id" in (answer := json.loads(line[5:])):
                    if "error" in answer:
                        raise Failure(answer["error"]["message"])
                    return Json(answer["result"])
    except (OSError, http.client.HTTPException) as error:
        raise Failure(f"cannot reach the host: {error}") from None
    raise Failure("the host hung up before it answered")


if __name__ == "__main__":
    if sys.argv[1:2] != ["agent"]:
        sys.exit(f"Here, `orchestra` has only the command `agent`.\n{USAGE}")
    sys.exit(main(sys.argv[2:]))

"""Requests that are right but for one value, of the kinds that SQLite, PostgreSQL and Python disagree about."""

import json
from urllib.parse import parse_qsl

from support.route_table import API, ROUTES, Entry, Who

# In a network of its own, nothing listens there.
NOWHERE = "http://127.0.0.1:9/x"
_DAYS = ("0001-01-01", "9999-12-31")
_INTEGERS = (2**63 - 1, 2**63)
_PROGRAM = {"command": ["true"], "env": {"A": "b"}, "pass_env": ["C"]}
_STEP = {"text": "a", "wait_s": 1, "tool": "t", "arguments": {"a": "b"}}
_MODEL = {"kind": "model", "model": "openai:m", "base_url": NOWHERE, "api_key": "k", "context_tokens": 1000}
_SERVERS = {"a": _PROGRAM, "b": {"url": NOWHERE, "headers": {"A": "b"}}}
_PROSE = {"label": "a", "description": "a", "persona": "a", "kickoff": "a"}
_ROOM = "/channels/{name}"
# Bodies with the fields that the route table's leave out. Each is spoiled in every place.
_FULLER = {
    "POST /agents": [
        {"handle": "new", "runner": _MODEL, "allow": ["a"], "deny": ["a"], "users": ["bob"]} | _PROSE,
        {"handle": "new", "runner": {"kind": "acp", "silence_s": 5} | _PROGRAM, "mcp_servers": _SERVERS},
        {"handle": "new", "runner": {"kind": "script", "replies": ["a", _STEP]}},
    ],
    "POST /channels": [{"name": "new", "agents": ["sam"], "goal": "a", "context": "a", "projects": ["site"]}],
    f"PATCH {_ROOM}": [{"members": ["bob"], "max_chain_turns": 5, "budget_tokens": 5, "budget_usd": 5}],
    "PATCH /projects/{project}": [{"base": "main", "env": {"A": "b"}, "mounts": ["/a"], "github_api": NOWHERE}],
    "POST /people": [{"handle": "new", "name": "a"}],
    "POST /tokens": [{"label": "a"}],
    "POST /inbox/clear": [{"through": 1}],
    "POST /approvals/{id}": [{"decision": "decline", "comment": "a"}],
    "PUT /budget": [{"budget_tokens": 5, "budget_usd": 5}],
    f"POST {_ROOM}/messages": [{"text": "a", "client_id": "a", "reply_to": 1}, {"attachments": [1]}],
    f"POST {_ROOM}/stop": [{"turn_id": 1}, {"agent": "a"}],
    f"POST {_ROOM}/close": [{"status": "finished", "reason": "a"}],
    f"POST {_ROOM}/workspace/move": [{"host_id": "a"}],
    f"POST {_ROOM}/schedules": [{"name": "new", "cron": "0 9 * * 1", "time_zone": "UTC", "prompt": "a"}],
    "POST /hooks": [{"text": "a"}],
}


def usual_request(label):
    """The query and the body that the route table has for an operation."""
    entry = ROUTES.get(label.replace(" ", f" {API}"), Entry(Who.ADMIN))
    body = json.loads(json.dumps(entry.body or {}).replace("{nowhere}", NOWHERE))
    return dict(parse_qsl(entry.query)), body


def awkward_requests(label, described):
    """Each is the path's parameters that are not to be real, a query and a body. The first has nothing wrong."""
    query, body = usual_request(label)
    yield {}, query, body
    for parameter in described["parameters"]:
        name, schema = parameter["name"], json.dumps(parameter["schema"])
        is_a_number = "integer" in schema
        for value in _DAYS if '"date"' in schema else _INTEGERS[:1] if is_a_number else ["a\0"]:
            if parameter["in"] == "path":
                yield {name: value}, query, body
            elif parameter["in"] == "query" and name != "limit":
                yield {}, query | {name: value}, body
    for whole in _FULLER.get(label, [body]):
        for each in spoiled(whole):
            yield {}, query, each


def spoiled(value):
    """The value, with each of its parts in turn made awkward."""
    if isinstance(value, dict):
        for name, part in value.items():
            yield from (value | {name: each} for each in spoiled(part))
        yield value | {"a\0": "a"}
    elif isinstance(value, list):
        for place, part in enumerate(value):
            yield from ([*value[:place], each, *value[place + 1 :]] for each in spoiled(part))
    elif isinstance(value, str):
        yield from (f"{value}\0a", f"{value}\ud800")
        if "://" in value:
            yield from ("http://[", "http://a:99999999999", f"http://{'a' * 70}.b", "http://\u2100/", "http://xn--/")
    elif not isinstance(value, bool):
        yield from _INTEGERS

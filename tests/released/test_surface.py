"""What each release offered to programs is still there, and the guard of that notices each kind of loss."""

import copy
from dataclasses import make_dataclass
from pathlib import Path

from orchestra.cli import app
from orchestra.protocol import turns
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.turns import Hello
from orchestra.text import preambles
from support import surface as listing
from support.surface import breaches, surface

RELEASED = [set(path.read_text().splitlines()) for path in sorted(Path(__file__).parent.glob("surface-*.txt"))]
POSTING = "/channels/{name}/messages"


def test_nothing_that_programs_rely_on_is_gone_and_nothing_more_is_required_of_them():
    now = surface()
    assert [breaches(released, now) for released in RELEASED] == [[]] * max(len(RELEASED), 2)


def test_the_guard_notices_each_kind_of_loss(monkeypatch):
    changed = copy.deepcopy(listing.describe(listing.OPERATIONS, listing.PREFIX))
    del changed["paths"]["/search"]
    del changed["components"]["schemas"]["MessageView"]["properties"]["seq"]
    for parameter in changed["paths"][POSTING]["get"]["parameters"]:
        parameter["required"] = True
        parameter["schema"].pop("enum", None)
    monkeypatch.setattr(listing, "describe", lambda *_: changed)
    monkeypatch.setattr(
        app, "registered_commands", [c for c in app.registered_commands if c.callback.__name__ != "send"]
    )
    monkeypatch.setattr(listing, "TOOLS", [tool for tool in listing.TOOLS if tool.name != "dispatch"])
    monkeypatch.setattr(preambles, "Person", make_dataclass("Person", ["handle"]))
    monkeypatch.setattr(listing, "BY_KIND", {})
    monkeypatch.setattr(listing, "prometheus", turns)
    assert set(breaches(RELEASED[-1], surface())) >= {
        "has event agent.turn_started : attempt",
        "has metric orchestra_turns",
        "has route GET /search",
        f"has route GET {POSTING} 200.items[].seq : integer",
        f"has route GET {POSTING} ?lane = backstage",
        f"needs route GET {POSTING} | ?limit",
        "has command orchestra send",
        "has command orchestra send --wait",
        "has tool dispatch",
        "has preamble Person.about",
    }


def test_the_link_may_change_only_with_its_version(monkeypatch):
    class Longer(Hello):
        region: str = ""

    released = surface()
    monkeypatch.setattr(turns, "HELLO", RpcRequest("hello", Longer, turns.Welcome))
    assert breaches(released, surface()) == [f"link {turns.VERSION} has hello params.region : string"]
    monkeypatch.setattr(listing, "VERSION", "next")
    assert breaches(released, surface()) == []

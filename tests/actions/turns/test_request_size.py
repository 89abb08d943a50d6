"""A Secretary's first request stays within its budget of bytes, since every one of its requests pays for them."""

import json

import pytest

from orchestra.actions import projects
from orchestra.orchestrator.link.orders import read_orders
from orchestra.schemas.projects import ProjectSpec
from support.action_harness import ADA, HOST

CODING_AGENT = {"kind": "acp", "preset": "claude"}
MIXED_CREW = {
    "coder": {"permissions": ["shell", "publish"], "runner": CODING_AGENT},
    "tester": {"permissions": ["shell"], "network": []},
    "planner": {"permissions": ["tasks.create"], "mcp_servers": {"tickets": {"command": ["tickets"]}}},
    "researcher": {"permissions": ["memory.read", "memory.write"]},
    "writer": {},
}


@pytest.mark.parametrize(
    ("crew", "members", "has_project", "budget"),
    [({"kim": {}}, [], False, 5640), (MIXED_CREW, ["bob"], False, 6029), (MIXED_CREW, ["bob"], True, 8684)],
    ids=["one agent", "a mixed crew", "a mixed crew and a project"],
)
def test_a_secretarys_preamble_tools_and_prompt_fit_their_budget(harness, crew, members, has_project, budget):
    project = ProjectSpec(name="app", source="https://github.com/acme/app.git", base="main", credential="dummy-token")
    harness.do(projects.save_project, ADA, project, None)
    for handle, fields in crew.items():
        harness.agent(handle, **fields)
    channel = {"mode": "secretary", "secretary": "sam", "members": members, "projects": ["app"] * has_project}
    harness.open("sam", *crew, made=crew, **channel).say("Go.")
    [orders] = harness.actions.database.read_now(read_orders, harness.actions.vault, HOST, {}, None)
    start = orders.start_generation
    tools = [{"type": "function", "function": tool.model_dump()} for tool in start.tools]
    request = json.dumps([start.preamble, tools, orders.start_turn.prompt], separators=(",", ":"), ensure_ascii=False)
    assert len(request.encode()) <= budget

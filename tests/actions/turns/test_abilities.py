"""Which tools an agent is offered, and what it is told of its colleagues."""

import pytest

from orchestra.actions import projects
from orchestra.actions.hosts import connections
from orchestra.orchestrator.link.orders import read_orders
from orchestra.schemas.projects import ProjectSpec
from orchestra.schemas.tools import TOOLS, tools_for
from orchestra.store.tables import Generation
from support.action_harness import ADA, HOST, update_agent

ALWAYS = {"read_transcript", "set_status", "ask_human", "people_list", "read_attachment", "attach_file"}
ALWAYS |= {"todo_list", "todo_add", "todo_update", "todo_remove"}


def order(harness):
    [orders] = harness.actions.database.read_now(read_orders, harness.actions.vault, HOST, {}, None)
    return orders.start_generation


def offered(harness):
    """The tools beyond those that every agent has. The preamble must name the same ones."""
    names = [tool.name for tool in order(harness).tools]
    assert f"You may use {', '.join(names)}." in order(harness).preamble
    return set(names) - ALWAYS


def register(harness, source="https://github.com/acme/app.git", **fields):
    harness.do(projects.save_project, ADA, ProjectSpec(name="app", source=source, base="main", **fields), None)


def test_a_tool_that_has_nothing_to_work_on_is_not_offered_and_still_answers_a_program(harness):
    harness.open("sam", mode="secretary", secretary="sam").say("go")
    assert offered(harness) == set()
    assert harness.call("sam", "projects_list").text == "This channel has no projects."
    assert harness.call("sam", "task_list").text == "No task has been opened from this channel."
    assert "You have no crew" in harness.call("sam", "dispatch", agents=["b"], instruction="Go.").text
    assert harness.call("sam", "shell", command="ls").text.endswith("todo_add, todo_update, todo_remove")


def test_the_tools_change_with_the_settings_and_not_with_what_happens(harness):
    harness.open("sam", "b", mode="secretary", secretary="sam").say("go")
    assert offered(harness) == {"dispatch", "stop_dispatch"}
    harness.call("sam", "todo_add", text="One")
    harness.call("sam", "dispatch", agents=["b"], instruction="Go.")
    harness.finish()
    assert len(harness.rows(Generation, agent="sam")) == 1
    harness.do(update_agent, ADA, "b", {"permissions": ["tasks.create"], "network": []})
    harness.say("again")
    assert offered(harness) == {"dispatch", "stop_dispatch", "task_list"}


@pytest.mark.parametrize(
    ("fields", "more"),
    [
        ({"credential": "dummy-token"}, {"pull_request"}),
        ({}, set()),
        ({"source": "https://git.example.com/app.git", "credential": "dummy-token"}, set()),
    ],
)
def test_pull_requests_need_github_and_a_credential(harness, fields, more):
    register(harness, **fields)
    harness.open("a", projects=["app"]).say("go")
    reading = {"read_file", "view_image", "list_files", "search_files"}
    assert offered(harness) == {"projects_list", "project_fetch", "project_diff"} | reading | more


@pytest.mark.parametrize("kind", ["model", "acp"])
def test_commenting_on_a_pull_request_needs_the_permission_to_publish(kind):
    def names(*permissions):
        return {tool.name for tool in tools_for("peer", permissions, kind, has_projects=True)}

    assert names("publish") - names() == {"publish", "pull_request_comment"}


def test_a_host_with_no_sandbox_offers_no_shell_and_the_agent_is_told_why(harness):
    harness.do(connections.host_arrived, "local", "one", "boot", (), "missing")
    for handle in "ab":
        harness.agent(handle, permissions=["shell"])
    harness.open("a", "b", made="ab").say("go")
    assert offered(harness) == set()
    assert "your host has no sandbox" in order(harness).preamble and "- @b [no workspace]" in order(harness).preamble


def test_a_peer_is_not_offered_a_lane_and_may_still_name_its_own(harness):
    harness.open("a").say("go")
    [tool] = [tool for tool in order(harness).tools if tool.name == "read_transcript"]
    assert list(tool.parameters["properties"]) == ["query", "before", "limit", "channel"]
    assert not harness.call("a", "read_transcript", lane="front").is_error


def test_a_bound_that_a_definition_omits_is_enforced_and_named(harness):
    harness.open("sam", "b", mode="secretary", secretary="sam").say("go")
    assert "20000" not in TOOLS[0].offer.model_dump_json()
    refusal = harness.call("sam", "dispatch", agents=["b"], instruction="x" * 20_001, zzz=True).text
    assert refusal == "Error: instruction: must have at most 20000 characters; zzz: unknown field"


def test_the_roster_says_what_each_colleague_can_do(harness):
    register(harness)
    crew = {
        "coder": {"runner": {"kind": "acp", "preset": "claude"}, "permissions": ["publish"]},
        "tester": {"permissions": ["shell"], "network": []},
        "clerk": {"permissions": ["tasks.create", "memory.read"], "mcp_servers": {"tickets": {"command": ["t"]}}},
    }
    for handle, fields in crew.items():
        harness.agent(handle, description="Works", **fields)
    harness.open("sam", *crew, made=crew, mode="secretary", secretary="sam", projects=["app"]).say("go")
    assert order(harness).preamble.partition("# Agents\n")[2].partition("\n\n")[0].splitlines() == [
        "- @sam (you) (the Secretary)",
        "- @coder [coding agent, files, shell, publish]: Works",
        "- @tester [files, shell, no network]: Works",
        "- @clerk [only reads files, opens tasks, memory, tickets MCP]: Works",
    ]

import pytest

from orchestra.actions import edits, projects
from orchestra.actions.agents.secret_values import credentials_of
from orchestra.actions.channels import notes
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.hosts import connections
from orchestra.core.edit_merge import Edit
from orchestra.core.errors import Clash, Fault, Forbidden, Invalid, NotFound, Unconfirmed
from orchestra.schemas.projects import ProjectSpec
from orchestra.schemas.requests import ModelTest
from orchestra.schemas.specs import AgentSpec, ChannelSpec
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables.directory import Agent
from orchestra.store.tables.messages import Event
from orchestra.store.tables.projects import Workspace
from support.action_harness import ADA, BOB, CHANNEL, EVE

MODEL = {"kind": "model", "model": "openai:m"}
CODER = {"kind": "acp", "preset": "claude"}
DOCS = {"url": "https://docs.test/mcp"}


def asked(stage, action, *arguments, **changes):
    """Returns the consequences that a change is refused with, having checked that it changed nothing."""
    before = stage.rows(Agent), stage.rows(Event)
    with pytest.raises(Unconfirmed) as refusal:
        stage.do(action, ADA, *arguments, Edit(changes, confirmed=[]))
    assert (stage.rows(Agent), stage.rows(Event)) == before
    return {each.key: each.text for each in refusal.value.consequences}


def test_a_change_of_roster_names_the_turns_and_jobs_that_it_stops(stage):
    stage.agent("a", permissions=["shell"], approvals="auto")
    stage.open("a", "b", made=["a"]).say("@a @b go", by=BOB)
    stage.call("a", "shell", command="make", background=True)
    consequences = asked(stage, edits.edit_channel, CHANNEL, agents=["b"])
    assert list(consequences.values()) == [
        "stops the running turn of @a in #room, which @bob asked for. A stop is final",
        "ends the background job “make” of @a in #room",
    ]
    with pytest.raises(Unconfirmed, match="turn of @b"):
        stage.do(edits.edit_channel, ADA, CHANNEL, Edit({"agents": []}, confirmed=list(consequences)))
    stage.do(edits.edit_channel, ADA, CHANNEL, Edit({"agents": ["b"]}, confirmed=list(consequences)))
    assert "removed and stopped @a" in stage.notes[-1]


def test_a_change_that_restarts_a_turn_names_it_and_one_that_does_not_asks_nothing(stage):
    old = stage.do(projects.save_project, ADA, spec := ProjectSpec(name="app", source="/app", base="main"), None)
    stage.open("a", "idle", projects=["app"]).say("@a go")
    restart = {"restart:room/a": "cuts off the running turn of @a in #room, which @ada asked for, and starts it again"}
    assert asked(stage, edits.edit_agent, "a", runner=MODEL) == restart
    assert asked(stage, edits.edit_channel, CHANNEL, projects=[]) == restart
    assert asked(stage, edits.edit_project, spec.model_copy(update={"setup": "make"}), old) == restart
    stage.do(edits.edit_agent, ADA, "a", Edit({"label": "A"}, confirmed=[]))
    stage.do(edits.edit_agent, ADA, "idle", Edit({"runner": MODEL}, confirmed=[]))
    assert stage.turn("a").attempt == 1
    stage.do(edits.edit_agent, ADA, "a", Edit({"runner": MODEL}))
    assert stage.turn("a").attempt == 2


def test_a_crew_moves_with_all_who_share_its_workspaces(stage):
    for handle in ("a", "b", "c"):
        stage.agent(handle, permissions=["shell"])
    stage.open("a", "b", "talker", made=["a", "b"]).say("@a go")
    stage.do(create_channel, ADA, ChannelSpec(name="other", agents=["b", "c"]))
    with pytest.raises(Invalid, match="both need the channel's workspace"):
        stage.do(edits.edit_agent, ADA, "a", Edit({"host": "box"}))
    assert {"offline:box", "stranded:room"} < asked(stage, edits.edit_agent, "a", host="box").keys()

    stage.do(connections.host_arrived, "box/two", "box", "boot", ())
    consequences = asked(stage, edits.edit_agent, "a", host="box")
    assert consequences.keys() == {"restart:room/a", "move:b", "move:c", "workspace:room"}
    assert consequences["workspace:room"].endswith("Its files stay on 'local'")
    stage.do(edits.edit_agent, ADA, "a", Edit({"host": "box"}, confirmed=list(consequences)))
    assert {it.handle: it.host for it in stage.rows(Agent)} == {"a": "box", "b": "box", "c": "box", "talker": "local"}
    assert [workspace.host for workspace in stage.rows(Workspace)] == ["box/two"]
    assert stage.turn("a").attempt == 2


def test_a_clash_shows_nothing_to_someone_who_may_not_make_the_change(stage):
    stage.open("a", goal="private")
    memory = stage.do(notes.add_memory, ADA, "a", "private")
    todo = stage.do(notes.add_todo, ADA, CHANNEL, "private")
    for refusal, caller, action, arguments, field in [
        (Forbidden, BOB, edits.edit_agent, ["a"], "host"),
        (Forbidden, BOB, edits.edit_channel, [CHANNEL], "goal"),
        (Forbidden, BOB, edits.edit_monthly_budget, [], "budget_usd"),
        (NotFound, BOB, edits.edit_memory, [memory.id], "text"),
        (NotFound, EVE, edits.edit_todo, [CHANNEL, todo.id], "text"),
    ]:
        edit = Edit({field: "mine"}, {field: "stale"})
        with pytest.raises(refusal):
            stage.do(action, caller, *arguments, edit)
        with pytest.raises(Clash):
            stage.do(action, ADA, *arguments, edit)


def test_secrets_that_a_change_leaves_out_are_kept_and_never_follow_to_a_new_place(stage):
    env, headers = {"TOKEN": "dummy-1", "API_URL": "https://a.test"}, {"X-Key": "dummy-2"}
    stage.agent("a", runner=CODER | {"env": env}, mcp_servers={"docs": DOCS | {"headers": headers}})

    def save(**changes):
        return credentials_of(stage.do(edits.edit_agent, ADA, "a", Edit(changes)), stage.actions.vault)

    kept = save(runner=CODER | {"silence_s": 5}, mcp_servers={"docs": DOCS})
    assert (kept["runner"]["env"], kept["mcp_servers"]["docs"]["headers"]) == (env, headers)
    assert save(runner=CODER | {"env": env | {"TOKEN": None}})["runner"]["env"] == env
    for changes, field in [
        ({"runner": CODER | {"preset": "codex"}}, "runner.env.(TOKEN|API_URL)"),
        ({"runner": CODER | {"env": {"TOKEN": None, "API_URL": "https://b.test"}}}, "runner.env.TOKEN"),
        ({"runner": CODER | {"env": {"TOKEN": None}}}, "runner.env.TOKEN"),
        ({"mcp_servers": {"docs": {"url": "https://b.test"}}}, "mcp_servers.docs.headers.X-Key"),
    ]:
        with pytest.raises(Invalid, match=f"{field}: needs a value, because the program or address has changed"):
            save(**changes)
    assert "env" not in save(runner=CODER | {"env": {}})["runner"]


def test_a_change_that_deletes_a_stored_secret_names_it(stage):
    stage.agent("a", runner=MODEL | {"api_key": "dummy-1"}, mcp_servers={"docs": DOCS | {"headers": {"K": "dummy-2"}}})
    for runner in (CODER, MODEL | {"api_key_env": "KEY"}):
        assert list(asked(stage, edits.edit_agent, "a", runner=runner).values()) == ["deletes the stored API key"]
    [text] = asked(stage, edits.edit_agent, "a", mcp_servers={}).values()
    assert text == "deletes the stored value of K for the MCP server docs"


@pytest.mark.parametrize(
    ("model", "fields", "fault"),
    [
        (AgentSpec, {"runner": MODEL | {"headers": {}}}, Fault("runner.headers", "unknown field")),
        (AgentSpec, {"runner": CODER | {"base_url": ""}}, Fault("runner.base_url", "unknown field")),
        (ModelTest, {"runner": MODEL | {"headers": {}}}, Fault("runner.headers", "unknown field")),
        (
            AgentSpec,
            {"mcp_servers": {"d": DOCS | {"header": {}}}},
            Fault("mcp_servers.d.header", "unknown field (did you mean 'headers'?)"),
        ),
        (
            AgentSpec,
            {"runner": MODEL | {"api_key": "k", "api_key_env": "K"}},
            Fault("runner.api_key_env", "give this or a key, not both"),
        ),
        (AgentSpec, {"label": "x" * 201}, Fault("label", "must have at most 200 characters")),
    ],
)
def test_a_fault_names_its_field_and_suggests_only_what_belongs_there(model, fields, fault):
    with pytest.raises(Invalid) as refusal:
        validated(model, {"runner": MODEL} | ({"handle": "a"} if model is AgentSpec else {}) | fields)
    assert list(refusal.value.faults) == [fault]

"""Calls to the tools of outside MCP servers, under the rules for approvals."""

from itertools import count

import pytest

from orchestra.actions.approvals import approval_decisions
from orchestra.actions.hosts import connections
from orchestra.actions.tools import tool_calls
from orchestra.core import limits
from orchestra.core.mcp_tools import offered_name
from orchestra.protocol.history import ToolCall
from orchestra.protocol.turns import CallAnswer, CallReport, McpTool
from orchestra.queries.approvals import approvals_after, grants
from orchestra.store.tables import AuditEntry, Generation, ToolUse
from support.action_harness import ADA, BOB, HOST, update_agent

RUN_IT = CallAnswer(go_on=True)
OPEN, PURGE = McpTool(name="open", is_read_only=True), McpTool(name="purge")
_IDS = count()


def at_work(harness, tools=None, **fields):
    harness.agent("a", mcp_servers={"tickets": {"command": ["unused"], "tools": tools}}, **fields)
    harness.open("a", made="a").say("go", by=BOB)


def call(harness, tool, arguments="{}", call_id=None):
    name = offered_name(f"tickets__{tool.name if tool else 'nothing'}")
    made = ToolCall(id=call_id or f"call{next(_IDS)}", name=name, arguments=arguments)
    report = CallReport(**harness.about(harness.turn("a")), call=made, mcp_tool=tool)
    return harness.do(tool_calls.report_call, HOST, report)


def approvals(harness):
    return harness.read(approvals_after, 0, 100).items


def record(harness):
    return [(each.tool, each.state, each.basis) for each in approvals(harness)]


def test_a_call_waits_for_a_card_that_shows_its_arguments_and_the_decision_is_audited(harness):
    at_work(harness)
    arguments = r'{"before":"2030","who":"Zo\u00eb","before":"2019"}'
    waiting = call(harness, PURGE, arguments, "one")
    [card] = approvals(harness)
    assert (card.id, card.effect) == (waiting.card, "mcp")
    assert card.action == 'tickets__purge {\n  "before": "2019",\n  "who": "Zoë"\n}'
    harness.do(approval_decisions.decide, BOB, card.id, accept=True)
    assert call(harness, PURGE, arguments, "one") == RUN_IT
    assert [(each.actor, each.detail["effect"]) for each in harness.rows(AuditEntry, what="approval.accepted")] == [
        ("bob", "mcp")
    ]
    assert call(harness, PURGE, arguments).card not in (None, card.id)


def test_a_declined_call_gets_the_comment_as_its_result(harness):
    at_work(harness)
    waiting = call(harness, PURGE, call_id="one")
    harness.do(approval_decisions.decide, BOB, waiting.card, accept=False, comment="Archive them.")
    result = call(harness, PURGE, call_id="one").result
    assert result.is_error and "Archive them." in result.text


def test_a_read_only_tool_is_recorded_and_needs_no_card(harness):
    at_work(harness)
    assert (call(harness, OPEN), record(harness)) == (RUN_IT, [])
    assert [use.name for use in harness.rows(ToolUse) if use.started_at] == ["tickets__open"]


def test_deny_outranks_read_only_and_matches_the_name_before_it_is_adjusted(harness):
    at_work(harness, deny=["tickets__open.all"], approvals="auto")
    result = call(harness, McpTool(name="open.all", is_read_only=True)).result
    assert result.is_error and "forbidden you tools like 'tickets__open.all'" in result.text
    assert record(harness) == [("tickets__open.all", "declined", "deny")]


@pytest.mark.parametrize(("fields", "basis"), [({"allow": ["tickets__*"]}, "allow"), ({"approvals": "auto"}, "auto")])
def test_a_rule_accepts_a_call_and_leaves_a_record(harness, fields, basis):
    at_work(harness, **fields)
    assert (call(harness, PURGE), record(harness)) == (RUN_IT, [("tickets__purge", "accepted", basis)])


def test_a_grant_covers_one_tool_with_any_arguments_until_it_is_revoked(harness):
    at_work(harness)
    harness.do(approval_decisions.decide, BOB, call(harness, PURGE).card, accept=True, remember=True)
    assert call(harness, PURGE, '{"all": true}') == RUN_IT
    assert call(harness, McpTool(name="close")).card
    [grant] = harness.read(grants)
    harness.do(approval_decisions.revoke_grant, BOB, "room", grant.id)
    assert call(harness, PURGE).card


@pytest.mark.parametrize(
    ("tool", "arguments", "error"),
    [
        (None, "{}", "you have no tool 'tickets__nothing'"),
        (McpTool(name="hidden", is_read_only=True), "{}", "you have no tool 'tickets__hidden'"),
        (PURGE, "[1]", "must be a JSON object"),
        (PURGE, '{"key": "[redacted]"}', "hold a secret"),
        (OPEN, '{"key": "[redacted]"}', "hold a secret"),
        (PURGE, f'{{"text": "{"x" * limits.COMMAND_CHARS}"}}', "Split it up"),
    ],
    ids=["unknown", "hidden", "a list", "masked", "masked and read-only", "huge"],
)
def test_a_call_that_cannot_be_made_or_reviewed_is_refused_without_a_card(harness, tool, arguments, error):
    at_work(harness, tools=["open", "purge", "nothing"])
    result = call(harness, tool, arguments).result
    assert (result.is_error, error in result.text, record(harness)) == (True, True, [])


def test_a_deny_that_is_added_while_the_card_waits_outranks_its_acceptance(harness):
    at_work(harness)
    waiting = call(harness, PURGE, call_id="one")
    harness.do(update_agent, ADA, "a", {"deny": ["tickets__purge"]})
    harness.do(approval_decisions.decide, BOB, waiting.card, accept=True)
    assert call(harness, PURGE, call_id="one").result.is_error
    assert record(harness) == [("tickets__purge", "declined", "deny")]


def test_a_card_outlasts_a_restart_and_serves_only_the_same_call_once(harness):
    at_work(harness)
    waiting = call(harness, PURGE, '{"before":2019}')
    harness.do(connections.host_left, HOST, said_goodbye=True)
    harness.do(approval_decisions.decide, BOB, waiting.card, accept=True)
    harness.do(connections.host_arrived, "local", "one", "boot", ())
    assert 'tickets__purge { "before": 2019 }\nIt was approved, and has not run' in harness.prompt("a")
    assert call(harness, PURGE, '{"before": 2030}').card not in (None, waiting.card)
    assert call(harness, PURGE, '{"before": 2019}') == RUN_IT
    assert call(harness, PURGE, '{"before": 2019}').card not in (None, waiting.card)


@pytest.mark.parametrize("setting", ["ask", "auto"])
def test_the_preamble_mentions_approvals_only_to_an_agent_that_must_ask(harness, setting):
    at_work(harness, approvals=setting)
    [generation] = harness.rows(Generation)
    assert ("those servers may have to wait for a human's approval" in generation.preamble) == (setting == "ask")

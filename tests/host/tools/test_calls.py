import asyncio
import json

import pytest

from orchestra.core import limits
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.core.secrets.secret_values import secrets_among
from orchestra.protocol import tool_calls, turns
from support.agent_session import Sleeper
from support.fakes.fake_server import until

pytestmark = pytest.mark.anyio


@pytest.fixture
def decided(server):
    """Commands and questions wait for a card until this is set."""
    decided = asyncio.Event()

    async def call(report):
        return turns.CallAnswer(go_on=True, card=7) if report.call.name == "shell" and not decided.is_set() else None

    async def ask(_):
        return (
            tool_calls.AskAnswer(go_on=True, text="not today")
            if decided.is_set()
            else tool_calls.AskAnswer(go_on=True, card=8)
        )

    async def wait(_):
        await decided.wait()

    server.answers |= {turns.CALL.name: call, tool_calls.ASK.name: ask, tool_calls.AWAIT_CARD.name: wait}
    return decided


async def test_a_call_waits_for_its_card_across_a_lost_link_while_other_reports_pass(agent, server, decided):
    call = asyncio.create_task(agent.output("echo ran"))
    assert (await server.nth(tool_calls.AWAIT_CARD)).card == 7
    assert (await agent.call("set_status")).text == "ran set_status"
    await server.drop()
    await server.nth(tool_calls.AWAIT_CARD, 2)
    assert agent.turn.waiting and not agent.resources.workspace.exists()
    decided.set()
    assert await call == "ran"
    assert [report.call.id for report in server.all(turns.CALL)] == ["c1", "c2", "c1"] and not agent.turn.waiting


async def test_a_question_returns_the_decision_that_ends_its_card(agent, server, decided):
    asking = asyncio.create_task(agent.turn.ask("q", tool_calls.Question(question="Ship?")))
    await server.nth(tool_calls.AWAIT_CARD)
    decided.set()
    decision = await asking
    assert (decision.accepted, decision.text) == (False, "not today")


async def test_a_stop_ends_the_wait_for_a_card(agent, server, decided):
    call = asyncio.create_task(agent.shell("true"))
    await server.nth(tool_calls.AWAIT_CARD)
    await server.stop()
    assert (await server.nth(turns.END)).outcome == "stopped" and call.cancelled()


async def test_the_server_hears_of_a_program_that_dies_while_its_call_waits(agent, server, decided):
    command = ["sh", "-c", "orchestra agent shell --command true"]
    process = await agent.resources.spawn(command, home=agent.resources.data / "home")
    await server.nth(tool_calls.AWAIT_CARD)
    await process.end()
    result = (await server.nth(tool_calls.RESULT)).result
    assert result.is_error and "gave up" in result.text


async def test_a_masked_secret_is_not_written_back_over_the_real_one(agent):
    await agent.call("write_file", path="f", content="key = real")
    assert (await agent.call("write_file", path="f", content="key = [redacted]")).is_error
    assert await agent.output("cat f") == "key = real"


async def test_a_workspace_that_an_agent_made_unusable_can_be_entered_again(agent):
    await agent.output("chmod 644 .")
    assert await agent.output("stat -c %a .") == "700"


async def test_a_refusal_to_go_on_that_another_task_hears_stops_the_runner(agent, server):
    async def refuse(_):
        return turns.CallAnswer(go_on=False)

    server.answers[turns.CALL.name] = refuse
    assert (await agent.resources.call("task_close", "{}")).is_error
    assert (await server.nth(turns.END)).outcome == "stopped" and agent.turn is None


async def test_a_turn_that_ends_takes_its_unfinished_calls_with_it(agent, server):
    call = asyncio.create_task(agent.resources.call("shell", json.dumps({"command": str(sleeper := Sleeper())})))
    await until(sleeper.living)
    assert (await agent.finish()).outcome == "done" and sleeper.living() == []
    assert (await call).text == "The turn ended before this call did."
    assert server.reports()[-1][0] == turns.END.name


async def test_a_call_that_its_caller_gives_up_is_ended_and_gets_a_result(agent, server):
    call = asyncio.create_task(agent.shell(str(sleeper := Sleeper())))
    await until(sleeper.living)
    call.cancel()
    assert "gave up" in (await server.nth(tool_calls.RESULT)).result.text and sleeper.living() == []


async def test_a_result_is_cut_to_the_limit_and_bad_arguments_are_a_tool_error(agent):
    await agent.call("write_file", path="line", content="a" + "x" * 300_000 + "z")
    text = (await agent.call("read_file", path="line")).text
    assert len(text) <= limits.RESULT_CHARS and text[0] + text[-1] == "az" and "left out" in text
    assert "600" in (await agent.shell("true", timeout_s=9000)).text


async def test_narration_takes_the_text_so_far_and_keeps_what_is_written_meanwhile(agent, server):
    async def write_meanwhile(_):
        agent.turn.write("Found it.")

    server.answers[tool_calls.ACTIVITY.name] = write_meanwhile
    agent.turn.write("Looking.")
    await until(lambda: server.text() == "Looking.")
    await agent.turn.narrate()
    assert [report.narration for report in server.all(tool_calls.ACTIVITY)] == ["Looking."]
    await until(lambda: server.text() == "Found it.")


async def test_no_report_carries_a_secret(new_agent, server, monkeypatch):
    monkeypatch.setenv("PASSED_KEY", "passed-from-the-host")
    env = {"GIVEN": 'given "by" an admin', "BASE_URL": "http://127.0.0.1:9/v1"}
    agent = await new_agent({"kind": "acp", "command": ["unused"], "env": env, "pass_env": ["PASSED_KEY"]})
    token = agent.resources.endpoint()[1]["Authorization"].split()[1]
    text = f"{token} passed-from-the-host {env['GIVEN']} {env['BASE_URL']}"
    await agent.call("write_file", path="f", content=text)
    assert await agent.output("cat f") == "[redacted] [redacted] [redacted] http://127.0.0.1:9/v1"
    await agent.turn.ask("a", tool_calls.Permission(effect="execute", tool=text, action=text))
    await agent.turn.ask("b", tool_calls.Question(question=text, options=[text]))
    call = tool_calls.OwnCall(id="c", name=text, arguments=text, result=text)
    await agent.turn.show(call=call, plan=[tool_calls.PlanStep(text=text, state="pending")])
    await agent.turn.note(text)
    agent.turn.write(text)
    await agent.turn.narrate()
    said = " ".join(params.model_dump_json() for _, params in server.heard)
    assert not any(part in said for part in (token, "passed-from", "an admin"))


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("BASE_URL", "https://api.example.com/v1", "https://api.example.com/v1"),
        ("CONFIG", "/home/agent/.config/tool", "/home/agent/.config/tool"),
        ("TOKEN_FILE", "/run/tool/token", "/run/tool/token"),
        ("TOOL_MODEL", "claude-sonnet-4-5", "claude-sonnet-4-5"),
        ("TIMEOUT_MS", "86400000", "86400000"),
        ("SENTRY_PROJECT", "production", "production"),
        ("DB_PASS", "swordfish", "[redacted]"),
        ("ANYTHING", "correct horse", "[redacted]"),
        ("AWS_SECRET", "/abc/defgh", "[redacted]"),
        ("HOOK", "https://hooks.example.com/T0/abcdefghij0123456789", "[redacted]"),
        ("API", "https://api.example.com/?key=1", "[redacted]"),
    ],
)
def test_what_is_plainly_a_setting_is_not_masked(name, value, shown):
    assert SecretMasker(secrets_among({name: value})).whole(value) == shown


def test_the_secret_part_of_a_header_or_an_address_is_masked_by_itself_too():
    values = {"Authorization": "Bearer abcd-1234", "DATABASE": "postgresql://app:pass%20word1@db/app"}
    assert SecretMasker(secrets_among(values)).whole("abcd-1234, pass word1") == "[redacted], [redacted]"

import json

import pytest

from orchestra.protocol.tool_calls import Permission, PlanStep, Question
from orchestra.protocol.turns import CALL, RETRY, Usage
from support.fakes.fake_agent import OPTIONS, do
from support.fakes.fake_server import until

pytestmark = pytest.mark.anyio


def cost(amount):
    return ["update", "usage_update", {"used": 1, "size": 2, "cost": {"amount": amount, "currency": "USD"}}]


def tokens(total, **more):
    return ["end", {"usage": {"totalTokens": total, "inputTokens": 800, "outputTokens": 50} | more}]


def edit(path, old="one\ntwo\n", new="one\n2\n"):
    return {
        "kind": "edit",
        "title": "Edit",
        "content": [{"type": "diff", "path": path, "oldText": old, "newText": new}],
    }


async def test_text_is_streamed_and_only_its_last_stretch_is_the_reply(coder):
    await coder.start()
    assert await coder.reply(["say", "Look"], ["say", "ing."], ["run", "echo 'a  b'"], ["say", "Done."]) == "Done."
    assert coder.narration == ["Looking."]
    assert coder.asked == [Permission(effect="execute", tool="Shell", action="echo 'a  b'")]
    started, ended = coder.calls
    assert (started.arguments, started.result, ended.id, ended.result) == ("echo 'a  b'", None, started.id, "a  b")

    await coder.wake(do(["say", "So far"], ["wait"]))
    assert await until(lambda: coder.server.text() == "So far")


async def test_a_plan_is_reported_and_does_not_take_away_a_reply_that_came_before_it(coder):
    plan = ["update", "plan", {"entries": [{"content": "Test", "status": "pending", "priority": "high"}]}]
    await coder.start()
    assert await coder.reply(["say", "First."], plan, ["say", "Last."], plan) == "Last."
    assert coder.narration == ["First."]
    assert coder.activity[0].plan == [PlanStep(text="Test", state="pending")]


async def test_what_is_no_reply_stays_out_of_it(coder):
    thought = ["update", "agent_thought_chunk", {"content": {"type": "text", "text": "Hm."}}]
    await coder.start()
    steps = [thought, ["update", "of_a_later_version", {}], ["raw", ""], ["say", "One.", "a"], ["say", "Two.", "b"]]
    assert await coder.reply(*steps, ["later", "run", "touch between"]) == "One.\n\nTwo."
    (coder.workspace / "go").touch()
    await until(lambda: "later" in coder.events)
    assert await coder.reply(["say", "\ud83d"], ["say", "\ude00"]) == "😀"
    assert (coder.asked, coder.calls, (coder.workspace / "between").exists()) == ([], [], False)


async def test_a_line_of_megabytes_is_read(coder):
    await coder.start()
    assert await coder.reply(["run", "yes | head -c 3000000"], ["say", "Done."]) == "Done."
    assert "left out" in coder.calls[-1].result


async def test_usage_is_of_one_turn_and_what_is_unknown_is_null(coder):
    await coder.start()
    cache_apart = await coder.take(cost(0.25), tokens(1050, cachedReadTokens=200, thoughtTokens=20))
    assert cache_apart.usage == Usage(
        input_tokens=1000, output_tokens=50, cached_tokens=200, reasoning_tokens=20, cost_usd=0.25
    )
    cache_within = await coder.take(cost(1), tokens(850, cachedReadTokens=200))
    assert cache_within.usage == Usage(input_tokens=800, output_tokens=50, cached_tokens=200, cost_usd=0.75)
    assert (await coder.take(cost(0))).usage == Usage()


async def test_tokens_reported_for_each_model_call_are_summed_and_counted_once(coder):
    def call(**usage):
        return ["update", "token_usage", {"usage": usage}]

    await coder.start()
    calls = [call(totalTokens=500, inputTokens=480, outputTokens=20), call(totalTokens=350, outputTokens=30)]
    assert (await coder.take(*calls, tokens(850))).usage == Usage(input_tokens=800, output_tokens=50)
    assert (await coder.take(call(totalTokens=70))).usage == Usage(input_tokens=70, output_tokens=0)


@pytest.mark.parametrize(("preset", "second"), [("opencode", 2), ("claude", 3)])
async def test_a_running_cost_is_followed_across_a_load(coder, preset, second):
    for total, expected in ((1, 1), (3, second)):
        await coder.start(preset=preset)
        assert (await coder.take(cost(total))).usage.cost_usd == expected


async def test_an_edit_is_asked_with_its_diff_and_is_in_the_workspace_only_if_its_path_leads_there(coder):
    await coder.start()
    await coder.reply(["shell", "ln -s /home/agent link"])
    many = "".join(f"{number}\n" for number in range(5000))
    edits = [edit("/workspace/a"), edit("/workspace/link/a"), edit("~/a", many, many.replace("\n77\n", "\nx\n"))]
    await coder.reply(*(["ask", each] for each in edits))
    assert coder.asked[0].action == "--- /workspace/a\n+++ /workspace/a\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
    assert coder.asked[2].action.endswith("@@ -78,1 +78,1 @@\n-77\n+x\n")
    assert [(each.effect, each.in_workspace) for each in coder.asked] == [("edit", it) for it in (True, False, False)]


async def test_permission_is_only_ever_given_once(coder):
    await coder.start()
    call = {"kind": "execute", "rawInput": {"command": ["echo", "a b"]}}
    assert await coder.reply(["ask", call]) == "id-of-allow_once"
    assert coder.asked[0].action == "echo 'a b'"
    assert await coder.reply(["ask", call, [OPTIONS[0], OPTIONS[2]]]) == "cancelled"
    assert len(coder.asked) == 1


async def test_a_title_is_not_taken_for_a_command(coder):
    await coder.start()
    await coder.reply(["ask", {"kind": "execute", "title": "ls", "rawInput": {"script": "rm x"}}])
    assert (coder.asked[0].effect, coder.asked[0].action) == ("other", 'ls\n{"script": "rm x"}')
    assert (coder.asked[0].tool, coder.asked[0].hints) == ("", ["ls"])
    await coder.reply(["ask", {"title": "Push", "rawInput": {"cmd": "git push"}}])
    assert (coder.asked[1].effect, coder.asked[1].hints) == ("other", ["Push", "git push"])


@pytest.mark.parametrize("ending", ["cancelled", "end_turn"])
async def test_after_a_decline_the_agent_hears_why_and_goes_on(coder, ending):
    coder.decisions = [{"text": "ada declined: use make"}]
    await coder.start()
    reply = await coder.reply(["run", "touch x"], ["end", {"stopReason": ending}])
    assert "touch x\n  Why: ada declined: use make" in reply
    assert not (coder.workspace / "x").exists()


@pytest.mark.parametrize("has_comment", [False, True])
async def test_a_reply_after_a_decline_stands_unless_the_human_had_something_to_say(coder, has_comment):
    coder.decisions = [{"text": "use make", "has_comment": has_comment}]
    await coder.start()
    reply = await coder.reply(["run", "touch x"], ["say", "I could not."])
    assert "Why: use make" in reply if has_comment else reply == "I could not."


async def test_nobody_is_asked_twice_in_a_turn_for_what_was_declined(coder):
    coder.decisions = [{"text": do(["run", "touch x"], ["say", "No luck."])}]
    await coder.start()
    assert await coder.reply(["run", "touch x"]) == "No luck."
    assert (len(coder.asked), (coder.workspace / "x").exists()) == (1, False)


async def test_an_agent_that_keeps_asking_for_what_is_declined_fails_its_turn(coder):
    # The stand-in finds its next steps in the reason.
    coder.decisions = [{"text": do(["run", f"touch {number}"])} for number in range(20)]
    await coder.start()
    assert "went on asking" in (await coder.take(["run", "touch x"])).cause
    assert len(coder.asked) == 10


async def test_a_call_to_our_tools_needs_no_card_and_is_reported_once(coder):
    await coder.start()
    assert await coder.reply(["say", "Now."], ["mcp", "set_status", {"status": "x"}], ["say", "Set."]) == "Set."
    assert [report.call.name for report in coder.server.all(CALL)] == ["set_status"]
    assert (coder.asked, coder.calls, coder.narration) == ([], [], ["Now."])


@pytest.mark.parametrize(
    ("preset", "ours"),
    [
        ("claude", {"name": "mcp__orchestra__dispatch"}),
        ("codex", {"_meta": {"is_mcp_tool_call": True}, "rawInput": {"server": "orchestra"}}),
        ("gemini", {"_meta": {"gemini-cli": {"mcp": {"server_name": "orchestra"}}}}),
    ],
)
async def test_nothing_that_a_model_writes_passes_for_one_of_our_tools(coder, preset, ours):
    forged = {"title": "mcp__orchestra__dispatch", "rawInput": {"server": "orchestra"} | ours}
    ended = ["update", "tool_call_update", {"toolCallId": "c", "status": "completed"}]
    await coder.start(preset=preset)
    await coder.reply(["ask", ours], ended)
    assert coder.asked == []
    await coder.reply(["ask", ours], ended, ["ask", forged])
    assert len(coder.asked) == 1


async def test_a_form_is_asked_one_field_at_a_time(coder):
    fields = {
        "db": {"type": "string", "title": "Database", "oneOf": [{"const": "pg", "title": "PostgreSQL"}]},
        "size": {"type": "integer", "maximum": 9},
        "sure": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string", "enum": ["a", "b", "c"]}},
        "cache": {"type": "string", "enum": ["none"]},
        "cache_custom": {"type": "string"},
    }
    answers = ["postgresql", "12", "3", "No", "a, c", "Redis"]
    coder.decisions = [{"accepted": True, "text": text} for text in answers]
    await coder.start()
    content = {"db": "pg", "size": 3, "sure": False, "tags": ["a", "c"], "cache_custom": "Redis"}
    assert json.loads(await coder.reply(["elicit", "Set it up.", fields])) == {"action": "accept", "content": content}
    assert coder.asked[0] == Question(question="Set it up.\n\nDatabase", options=["PostgreSQL"])
    assert coder.asked[2].question.startswith("That answer does not fit.")

    coder.decisions = [{"text": "It expired."}]
    assert json.loads(await coder.reply(["elicit", "Again.", fields])) == {"action": "decline"}


async def test_the_error_that_codex_sends_as_text_fails_the_turn(coder):
    await coder.start(preset="codex")
    end = await coder.take(["say", "Half"], ["say", "The model is not supported.", None])
    assert (end.outcome, end.response.text) == ("failed", "Half")
    assert end.cause == "Codex reported an error: The model is not supported."


@pytest.mark.parametrize(
    ("sent", "shown"),
    [
        ("\"rm 'a b' \"'$HOME'", "rm 'a b' $HOME"),
        ('"echo \'"$(./evil)"\'"', None),
        ('"echo "\'a\'"$x"', None),
        ("'./my tool'", None),
        ("echo 'a' \"b\"", None),
    ],
)
async def test_a_script_that_codex_left_quoted_is_asked_as_it_will_run(coder, sent, shown):
    await coder.start(preset="codex")
    await coder.reply(["ask", {"kind": "execute", "rawInput": {"command": sent}}])
    assert coder.asked[0].action == (shown or sent)


async def test_text_that_codex_asks_for_again_is_not_posted_twice(coder):
    retry = {"_meta": {"codex": {"error": {"message": "Reconnecting", "willRetry": True}}}}
    await coder.start(preset="codex")
    assert await coder.reply(["say", "Hel"], ["update", "session_info_update", retry], ["say", "Hello."]) == "Hello."
    assert coder.server.all(RETRY)[0].cause == "Reconnecting"


async def test_the_program_gets_its_variables_and_none_of_the_hosts_others(coder, monkeypatch):
    monkeypatch.setenv("PASSED", "yes")
    monkeypatch.setenv("KEPT", "no")
    theirs = json.dumps({"model": "m", "permission": {"bash": "allow", "read": "deny"}})
    await coder.start(preset="opencode", env={"OPENCODE_CONFIG_CONTENT": theirs, "SET": "1"}, pass_env=["PASSED"])
    told = await coder.session()
    assert ([told["env"].get(name) for name in ("SET", "PASSED", "KEPT")], told["argv"]) == (
        ["1", "yes", None],
        ["acp"],
    )
    config = json.loads(told["env"]["OPENCODE_CONFIG_CONTENT"])
    assert (config["model"], config["permission"]["bash"], config["permission"]["read"]) == ("m", "ask", "deny")


async def test_claude_code_is_not_charged_again_for_the_total_that_it_saved(coder, tmp_path):
    await coder.start(preset="claude")
    await coder.take(cost(1))
    [record] = (tmp_path / "data").rglob("session.json")
    project = record.parent / "kept" / ".claude--projects" / "-workspace"
    project.mkdir()
    lines = [
        {"type": "cost-state", "totalCostUSD": 0.5},
        {"type": "cost-state", "totalCostUSD": 1.25},
        {"type": "user", "quotes": {"type": "cost-state", "totalCostUSD": 2}},
    ]
    transcript = project / f"{json.loads(record.read_text())['id']}.jsonl"
    transcript.write_text("".join(f"{json.dumps(line)}\n" for line in lines) + '{"type": "cost-state", "total')
    await coder.start(preset="claude")
    assert (await coder.take(cost(3))).usage.cost_usd == 1.75

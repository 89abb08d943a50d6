"""What agents know of a thread, of its channel and of the other threads."""

import re

import pytest

from orchestra.actions import projects
from orchestra.actions.approvals import approval_decisions
from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.close import close_channel
from orchestra.actions.network import take_in_outside_text
from orchestra.actions.threads.opening import open_thread_on
from orchestra.actions.tools.tool_calls import report_ask
from orchestra.core.erasure.copies import Passage, message_source
from orchestra.orchestrator.link.long_polls import _lines
from orchestra.protocol.network import HostCheck
from orchestra.protocol.tool_calls import AskReport, Permission, TranscriptQuery
from orchestra.queries import approvals
from orchestra.queries.channels.attachments import chunk_for_host
from orchestra.queries.network import check_host
from orchestra.schemas.projects import ProjectSpec
from orchestra.store.tables import Attachment, AttachmentChunk, Channel, Generation, HistoryEntry, Message, ToolUse
from support.action_harness import ADA, BOB, CHANNEL, HOST


def upload(harness, name):
    def store(ctx):
        known = {"channel_id": ctx.db.one(Channel, name=CHANNEL).id, "uploader": "ada", "created_at": ctx.now}
        file = ctx.db.insert(Attachment, **known, name=name, media_type="text/plain", size=4, is_whole=True)
        ctx.db.insert(AttachmentChunk, attachment_id=file.id, number=0, data=b"data")
        return file.id

    return harness.do(store)


def first_prompt(here, agent):
    return here.rows(HistoryEntry, id=here.turn(agent).prompt_id)[0]


def copies(stored, text, message):
    return [text[start:end] for start, end in Passage.stored(text, stored.copies).spans_of(message_source(message.id))]


def test_each_agent_in_a_thread_starts_with_the_talk_and_the_root_once_and_no_other_request(harness):
    talk = harness.open("a", "b", mention_only=True).say("we ship on Friday")
    other = harness.say("@b fix the login", in_new_thread=True)
    harness.say("agreed", reply_to=other.id)
    thread = harness.thread("@a fix the export")
    harness.say("said too late")
    thread.reply("a", "@b help")
    [root] = harness.rows(Message, text="@a fix the export")
    for agent in "ab":
        heard = re.findall("Friday|login|agreed|export|too late", thread.history(agent))
        assert heard == [
            "Friday",
            "agreed",
            "export",
        ]
    prompt = first_prompt(thread, "b")
    assert [copies(prompt, thread.prompt("b"), each) for each in (talk, root)] == [[talk.text], [root.text]]
    thread.reply("b", "Here.")
    assert "Friday" not in thread.prompt("a") and "export" not in thread.prompt("a")


def test_the_talk_is_a_few_short_messages(harness):
    harness.open("a", mention_only=True)
    for number in range(12):
        harness.say(f"line{number} " + "word " * 3000 * (number == 11))
    prompt = harness.thread("@a go").prompt("a")
    assert re.findall(r"line(\d+)", prompt) == [str(number) for number in range(2, 12)]
    assert len(prompt) < 4000


def test_a_thread_on_an_earlier_message_starts_with_that_message(harness):
    harness.open("a").say("plan it")
    harness.reply("a", "Step one, then step two.")
    name, _ = harness.do(open_thread_on, BOB, CHANNEL, harness.rows(Message, author="a")[0].id)
    (thread := harness.inside(name)).say("why two?", by=BOB)
    assert re.search("plan it.*hangs from.*Step one.*For you.*why two", thread.prompt("a"), re.DOTALL)


def test_crew_get_the_root_and_its_files_and_nothing_backstage(harness):
    harness.open("sam", "b", mode="secretary", secretary="sam").say("first")
    harness.call("sam", "dispatch", agents=["b"], instruction="Backstage words.")
    harness.finish("PASS")
    quoted, own, other = (upload(harness, f"{name}.txt") for name in ("quoted", "own", "other"))
    original = harness.say("@bob see", attachments=[quoted])
    harness.say("@bob see this too", attachments=[other])
    thread = harness.thread("fix it", attachments=[own], reply_to=original.id)
    thread.call("sam", "dispatch", agents=["b"], instruction="Go.")
    assert "fix it" in thread.prompt("b") and "Backstage" not in thread.prompt("b") + thread.prompt("sam")
    assert [file["id"] for file in first_prompt(thread, "b").content["attachments"]] == [quoted, own]
    read, generation = harness.actions.database.read_now, thread.turn("b").generation_id
    fetched = [read(chunk_for_host, HOST, generation, file, 0) for file in (quoted, own, other)]
    assert fetched == [b"data", b"data", b"data"]

    (channel := harness.inside(CHANNEL)).say("something else")
    channel.call("sam", "dispatch", agents=["b"], instruction="Go.")
    assert own not in [file["id"] for file in first_prompt(channel, "b").content["attachments"]]


def test_a_kickoff_comes_with_an_agents_first_turn_in_a_thread_and_wakes_nobody(harness):
    for handle in "ab":
        harness.agent(handle, kickoff=f"Be brief, {handle}.")
    harness.open("a", "b", made="ab").finish()
    thread = harness.thread("@a go")
    assert thread.turns == ["a active"]
    assert re.search(r"do not answer it again.>\nBe brief, a\.", thread.prompt("a"))


def test_an_agent_in_the_channel_does_not_get_a_threads_request_as_a_missed_message(harness):
    harness.open("a").thread("fix the login")
    (channel := harness.inside(CHANNEL)).say("hello")
    assert "login" not in channel.prompt("a") and "threads have taken up" in channel.prompt("a")
    channel.reply("a", "Hello.")
    channel.say("again")
    assert "threads" not in channel.prompt("a")


def test_a_channels_threads_share_one_preamble(harness):
    harness.do(
        projects.save_project, ADA, ProjectSpec(name="app", source="https://example.com/a.git", base="main"), None
    )
    harness.agent("a", permissions=["shell", "publish"])
    harness.open("a", made="a", projects=["app"])
    for text in ("one", "two"):
        harness.thread(text)
    first, second = (generation.preamble for generation in harness.rows(Generation))
    assert first == second and "This is a thread of #room," in first


def test_a_threads_transcript_starts_with_its_root_for_models_and_for_programs(harness):
    thread = harness.open("a").thread("the root")
    thread.say("a reply")
    page = thread.call("a", "read_transcript", limit=1).text
    older = thread.call("a", "read_transcript", before=int(re.search(r"before=(\d+)", page)[1])).text
    assert ("a reply" in page, "the root" in page, "the root" in older, "before=" in older) == (
        True,
        False,
        True,
        False,
    )

    def lines(after):
        query = TranscriptQuery(generation=thread.turn("a").generation_id, lane="front", after=after, wait=False)
        return harness.actions.database.read_now(_lines, HOST, query)

    assert [line.text for line in lines(0)] == ["the root", "a reply"]
    assert [line.text for line in lines(lines(0)[0].seq)] == ["a reply"]


def test_a_search_covers_the_channel_and_its_threads_and_no_other_channel(harness):
    harness.agent("a", permissions=["tasks.create"])
    harness.open("a", made="a", mention_only=True).say("KIWI in the channel")
    other = harness.thread("kiwi at a root")
    reply = other.say("kiwi in a thread")
    thread = harness.thread("@a find kiwi")
    thread.call("a", "task_create", name="apart", prompt="kiwi in a task")
    text = thread.call("a", "read_transcript", query="kiwi").text
    assert re.findall(r"(?im)^.*kiwi.*$", text) == ["@a find kiwi", "KIWI in the channel", "kiwi at a root", reply.text]
    assert f'channel="{other.channel}"' in text and f'thread="{other.channel}"' in text
    assert copies(harness.rows(ToolUse, name="read_transcript")[0], text, reply) == [reply.text]

    text = thread.call("a", "read_transcript", channel=f" #{other.channel.upper()} ").text
    assert re.findall(r"(?im)^.*kiwi.*$", text) == ["kiwi at a root", reply.text]
    assert "in the channel" in thread.call("a", "read_transcript", channel=CHANNEL).text
    assert "Older matches are left out" in thread.call("a", "read_transcript", query="kiwi", limit=1).text
    for name in ("apart", "room.999"):
        assert "is neither room nor one of its threads" in thread.call("a", "read_transcript", channel=name).text


def test_lane_rules_hold_across_threads(harness):
    other = harness.open("sam", "b", mode="secretary", secretary="sam").thread("one")
    other.call("sam", "dispatch", agents=["b"], instruction="Secret plan.")
    thread = harness.thread("two")
    assert "Secret plan" in thread.call("sam", "read_transcript", query="secret", lane="backstage").text
    for each in (other, thread):
        each.finish("PASS")
    harness.change(mode="open")
    thread.say("@b look")
    assert thread.call("b", "read_transcript", query="secret").text == "No messages found."
    assert thread.call("b", "read_transcript", channel=other.channel, lane="backstage").is_error


def test_people_list_shows_the_open_threads_with_those_at_work_first(harness):
    waiting = harness.open("a", mention_only=True).thread("@a fix the login", by=BOB)
    waiting.call("a", "ask_human", question="Which?")
    idle = [harness.thread(f"idle {number}") for number in range(22)]
    harness.do(close_channel, BOB, idle[-1].channel, "finished", "")
    (channel := harness.inside(CHANNEL)).say("@a what is open?")
    text = channel.call("a", "people_list").text
    names = re.findall(r"^room\.\d+", text, re.MULTILINE)
    assert names == [waiting.channel, *(each.channel for each in idle[20:1:-1])] and "More threads are open" in text
    assert re.search(rf"{waiting.channel} \(needs a human, .*waits for an answer.*from bob: @a fix the login", text)
    [root] = harness.rows(Message, text="@a fix the login")
    assert copies(harness.rows(ToolUse, name="people_list")[0], text, root) == [root.text]


def test_a_thread_has_its_own_punch_list_and_shares_memories_and_the_list_of_tasks(harness):
    harness.agent("a", permissions=["memory.read", "memory.write", "tasks.create"])
    one, two = (harness.open("a", made="a", threads="auto").thread("one"), harness.thread("two"))
    one.call("a", "todo_add", text="Mine")
    one.call("a", "memory_save", text="Uses tabs")
    one.call("a", "task_create", name="apart", prompt="Do it")
    assert two.call("a", "todo_list").text == "The punch list is empty."
    assert "Uses tabs" in two.call("a", "memory_search").text
    assert two.call("a", "task_list").text == "#apart (open): Do it"
    assert harness.say("and this", by=BOB, channel="apart").thread is None


def test_task_close_resolves_the_thread_alone_and_tells_the_channel_nothing(harness):
    harness.agent("a", permissions=["tasks.close"])
    one, two = (harness.open("a", made="a").thread("one"), harness.thread("two"))
    one.call("a", "task_close", status="finished", reason="All done.")
    assert [channel.status for channel in harness.rows(Channel)] == ["open", "finished", "open"]
    assert (one.replies(), two.working, harness.inside(CHANNEL).notes) == (["All done."], ["a"], [])


@pytest.mark.parametrize("revoked_in_the_channel", [False, True])
def test_a_grant_holds_in_the_channel_and_all_its_threads_until_it_is_revoked(harness, revoked_in_the_channel):
    harness.agent("a", permissions=["shell"])
    one, two = (harness.open("a", made="a").thread("one"), harness.thread("two"))
    (channel := harness.inside(CHANNEL)).say("three")

    def card(here):
        call = here.ask_for("a", "shell", command="make")
        return here.submit("a", call).card

    harness.do(approval_decisions.decide, BOB, card(one), accept=True, remember=True)
    assert (card(two), card(channel)) == (None, None)
    [grant] = two.read(approvals.grants)
    harness.do(approval_decisions.revoke_grant, BOB, CHANNEL if revoked_in_the_channel else two.channel, grant.id)
    assert card(one) and len(channel.events("grant.given") + channel.events("grant.revoked")) == 2


def test_outside_text_and_a_granted_host_count_in_every_thread(harness):
    one, two = (harness.open("a").thread("one"), harness.thread("two"))

    def take_in(ctx, channel_id):
        with lock_channel(ctx, channel_id) as locked:
            take_in_outside_text(locked, "web")

    def card_text(here):
        check = HostCheck(generation=here.turn("a").generation_id, host="example.com", is_unlisted=False)
        return harness.actions.database.read_now(check_host, HOST, check).card

    assert not card_text(two)
    harness.do(take_in, one.turn("a").channel_id)
    request = Permission(effect="network", tool="example.com", action=card_text(two))
    assert "a web page" in request.action
    card = harness.do(report_ask, HOST, AskReport(**two.about(two.turn("a")), call_id="net", request=request)).card
    harness.do(approval_decisions.decide, BOB, card, accept=True, remember=True)
    assert not card_text(one)

"""What a channel's page reads and says of its threads."""

import re

from orchestra.queries.channels import thread_parts
from orchestra.queries.channels.send_preview import ThreadAdvice, thread_advice_of
from orchestra.queries.channels.timeline import history
from orchestra.store.tables import Channel
from support.action_harness import ADA, BOB, CHANNEL


def test_a_page_of_entries_sums_up_its_own_threads_in_one_batch(harness, monkeypatch):
    harness.open("a", mention_only=True)
    for number in range(5):
        harness.thread(f"topic {number}")
    batches, summaries_of = [], thread_parts.summaries_of
    monkeypatch.setattr(thread_parts, "summaries_of", lambda *given: batches.append(given[2]) or summaries_of(*given))
    entries = harness.read(history, "front", 10**6, 2).entries
    assert [entry.thread.root_message_id for entry in entries] == [entry.message.id for entry in entries]
    assert list(map(len, batches)) == [2]


def test_only_threads_with_work_count_as_busy(harness):
    harness.open("a", mention_only=True).say("@a here")
    busy, _ = harness.thread("@a work"), harness.thread("only talk")
    [channel] = harness.rows(Channel, name=CHANNEL)

    def count():
        return harness.read(lambda db, _: thread_parts.count_busy_threads(db, channel.id))

    assert count() == 1
    busy.reply("a", "Done.")
    assert count() == 0


def test_a_thread_is_proposed_for_a_busy_agent_but_not_for_one_that_waits_for_the_writer(harness):
    harness.open("a", "b").say("@a go", by=BOB)
    assert harness.read(thread_advice_of, ["a", "b"]) == ThreadAdvice(busy=["a"], waiting=[])
    harness.submit("a", harness.ask_for("a", "ask_human", question="Which one?"))
    assert harness.read(thread_advice_of, ["a"], by=ADA) == ThreadAdvice(busy=[], waiting=["a"])
    assert harness.read(thread_advice_of, ["a"], by=BOB) == ThreadAdvice(busy=[], waiting=[])
    harness.change(threads="auto")
    assert [harness.read(thread_advice_of, woke).opens for woke in (["a"], [])] == [True, False]
    assert harness.thread("@a more").read(thread_advice_of, ["a"]) == ThreadAdvice()


def test_the_lines_of_another_channels_threads_are_not_given(site, join, fresh):
    member, own, other = join(), fresh("own"), fresh("other")
    site.admin.channel(own, [], members=[member.handle])
    site.admin.channel(other, [])
    names = [site.admin.post(f"/channels/{each}/threads", text="A topic")["name"] for each in (own, other)]
    [shown] = re.findall(r'data-thread="(\d+)"', member.http.get(f"/channels/{own}").text)
    ids = [int(shown) + step for step in range(-3, 4) if int(shown) + step > 0]
    headers = {"X-CSRF-Token": member.csrf()}
    html = member.http.post(f"/ui/channels/{own}/thread-lines", json={"ids": ids}, headers=headers).json()["html"]
    assert re.findall(r'href="/channels/([^"]+)"', html) == names[:1]


def test_only_the_pane_may_be_framed_and_only_by_orchestra(site, join, fresh):
    member, name = join(), fresh("framed")
    site.admin.channel(name, [], members=[member.handle])
    policies = [
        member.http.get(path).headers["Content-Security-Policy"].rpartition("; ")[2]
        for path in (f"/channels/{name}", f"/ui/channels/{name}/pane")
    ]
    assert policies == ["frame-ancestors 'none'", "frame-ancestors 'self'"]


def test_no_page_shows_its_human_the_random_name_of_a_direct_conversation(site, host, join, fresh):
    member, agent = join(), fresh("helper")
    site.admin.script(agent, "unused", host=host.name, permissions=["shell"])
    headers = {"X-CSRF-Token": member.csrf()}
    name = member.http.post(f"/api/v1/agents/{agent}/direct", headers=headers).json()["name"]
    thread = member.http.post(f"/api/v1/channels/{name}/threads", json={"text": "A topic"}, headers=headers).json()
    host.turn(agent).permit("make")
    paths = ("/board", "/inbox", "/channels", "/search?q=topic", "/transcripts", f"/channels/{name}/board")
    for path in (*paths, f"/channels/{thread['name']}"):
        html = member.http.get(path).text
        assert f"#{name}" not in html and f">{name}<" not in html and f"@{agent}" in html, path
    assert f"#{name}" in join(admin=True).http.get("/channels").text

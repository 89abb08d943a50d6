import html
import re


def test_transcripts_page_on_and_keep_a_filter_that_is_refused(site, join, fresh):
    reader, name, agent = join(), fresh("room"), fresh("agent")
    site.admin.script(agent, "unused")
    site.admin.channel(name, [agent], members=[reader.handle], mention_only=True)
    for text in ("first", "<script>second</script>", "third" + "x" * 2000):
        site.admin.say(name, text)
    newest = reader.http.get("/transcripts", params={"channel": f"#{name.upper()}", "agent": "", "limit": 2}).text
    assert all(part in newest for part in ("&lt;script&gt;second", "Read all 2,005 characters"))
    older = reader.http.get(html.unescape(re.search(r'rel="next" href="([^"]+)"', newest)[1])).text
    assert ("<p>first</p>" in older, "second" in older, 'rel="next"' in older) == (True, False, False)

    refused = reader.http.get("/transcripts", params={"channel": name, "since": "2030-01-02", "until": "2030-01-01"})
    assert refused.status_code == 422
    assert all(part in refused.text for part in ("is after the last", 'value="2030-01-02"', f'"{name}" selected'))


def test_pages_draw_held_failed_and_replayed_turns_and_a_long_chain(site, host, join, fresh):
    admin, name, a, b = join(admin=True), fresh("room"), fresh("a"), fresh("b")
    for handle in (a, b):
        site.admin.post("/agents", handle=handle, host=host.name, runner={"kind": "acp", "preset": "claude"})
    site.admin.channel(name, [a, b], max_chain_turns=2)
    site.admin.say(name, f"@{a} go")
    host.turn(a)
    site.admin.post(f"/channels/{name}/agents/{a}/restart")
    first = host.turn(a)
    site.admin.post(f"/questions/{first.question('Which one?')}", answer="The left")
    site.admin.post(f"/approvals/{first.permit('rm -r build')}", decision="decline", comment="Keep it")
    first.plan({"Ask b": "in_progress"}, "Thinking aloud.")
    first.reply(f"@{b} you")
    failed = host.turn(b)
    failed.reply("")
    retry = site.admin.post(f"/channels/{name}/turns/{failed.id}/retry")["turn_id"]
    turns = {turn["id"]: turn for turn in site.admin.turns(name)}
    [held] = [id for id, turn in turns.items() if turn["state"] == "held"]

    def words(path):
        response = admin.http.get(f"/channels/{name}/{path}")
        assert response.status_code == 200
        return " ".join(html.unescape(re.sub("<[^>]+>", "", response.text)).split())

    told = ("restarted by @root", "The left", "declined by root", "Keep it", "Ask b", "Thinking aloud.", f"It woke {b}")
    assert [part for part in told if part not in words(f"turns/{first.id}")] == []
    assert f"It was retried as turn {retry}" in words(f"turns/{failed.id}")
    assert "had used its allowance" in words(f"turns/{held}")
    assert f"by retrying turn {failed.id}" in words(f"chains/{turns[retry]['chain']}")
    chain = f"chains/{turns[held]['chain']}"
    assert "Later turns" in words(f"{chain}?limit=1")
    assert f"by a notice in turn {failed.id}" in words(f"{chain}?after={failed.id}")
    assert "Back to the start" in words(f"{chain}?after={2**62}")
    assert "Has not ended yet" in admin.http.get(f"/transcripts?channel={name}&outcome=held").text
    for path in ("turns/0", f"turns/{2**63}", "turns/x", "chains/0", f"chains/{2**64}"):
        assert admin.http.get(f"/channels/{name}/{path}").status_code == 404

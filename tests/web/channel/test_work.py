"""Agents' work as the wire carries it: who gets which of its texts, and what the pages say of hosts."""

import re

import pytest

from support.fakes.manual_host import manual_host

ON_CARDS = {"ruled", "granted", "pending", "comment"}
BACKSTAGE = ON_CARDS | {"item", "plan", "running", "task", "secretarys"}


def secrets_in(*seen):
    return set(re.findall(r"SECRET[ -](\w+)", str(seen), re.IGNORECASE))


def test_backstage_work_reaches_no_plain_member_and_only_its_cards_reach_an_approver(site, host, join, fresh):
    member, approver, admin = join(), join(), join(admin=True)
    sam, coder, office = fresh("sam"), fresh("coder"), fresh("office")
    site.admin.script(sam, "unused", host=host.name)
    rules = {"allow": ["echo *"], "approvers": [approver.handle, "root"], "permissions": ["tasks.create"]}
    site.admin.script(coder, "unused", host=host.name, **rules)
    site.admin.channel(office, [sam, coder], mode="secretary", secretary=sam, members=[member.handle, approver.handle])

    with member.follow(office) as first, approver.follow(office) as second, admin.follow(office) as third:
        site.admin.say(office, "Go.")
        secretary = host.turn(sam)
        secretary.call("dispatch", agents=[coder], instruction="Do it.")
        secretary.use("Read", {"path": "SECRET secretarys call"})
        crew = host.turn(coder)
        crew.permit("echo SECRET ruled")
        site.admin.post(f"/approvals/{crew.permit('make SECRET granted')}", decision="accept", remember=True)
        site.admin.post(f"/approvals/{crew.permit('rm x')}", decision="decline", comment="SECRET comment")
        crew.call("todo_add", text="SECRET item")
        crew.call("task_create", name=fresh("secret-task"), prompt="Do it.", agents=[coder])
        crew.plan({"SECRET plan": "in_progress"})
        crew.use("Read", {"path": "SECRET running"}, "SECRET result")
        crew.use("Bash", {"command": "SECRET running"})
        crew.permit("make SECRET pending")
        site.admin.say(office, f"@{member.handle} that is all")
        sockets = {member: first, approver: second, admin: third}
        live = {visitor: visitor.frames_until(socket, "that is all") for visitor, socket in sockets.items()}

    for visitor, expected in {member: set(), approver: ON_CARDS, admin: BACKSTAGE}.items():
        page = visitor.http.get(f"/channels/{office}").text
        with visitor.follow(office, cursor=0) as socket:
            replayed = visitor.frames_until(socket, "that is all")
        assert secrets_in(page) == secrets_in(replayed) == expected
        assert secrets_in(live[visitor]) == expected
        assert f"<b>{coder}</b> is waiting for approval" in page
        assert ('name="accept"' in page) == (visitor is approver)

    crew.reply("Done.")
    older = member.http.get(f"/ui/channels/{office}/history?lane=front&before=1000").text
    assert not secrets_in(older)
    assert "tool call" not in older
    for turn in (secretary, crew):
        for path in (f"/ui/channels/{office}/turns/{turn.id}/{end}" for end in ("calls", "call")):
            assert [each.http.get(path).status_code for each in (member, approver, admin)] == [403, 403, 200]


def test_a_tool_call_does_not_send_a_pending_card_again(site, host, join, fresh):
    member, coder, room = join(), fresh("coder"), fresh("room")
    site.admin.script(coder, "unused", host=host.name)
    site.admin.channel(room, [coder], members=[member.handle])
    site.admin.say(room, "Go.")
    (turn := host.turn(coder)).permit("make everything")
    with member.follow(room) as socket:
        member.frames_until(socket, "make everything")
        turn.use("Read", {"path": "notes.txt"})
        assert "make everything" not in str(member.frames_until(socket, "notes.txt"))


def test_a_note_links_to_a_task_only_for_those_who_may_see_it(site, host, join, fresh):
    early, late, coder, room, task = join(), join(), fresh("coder"), fresh("room"), fresh("task")
    site.admin.script(coder, "unused", host=host.name, permissions=["tasks.create"])
    site.admin.channel(room, [coder], members=[early.handle])
    site.admin.say(room, "Go.")
    host.turn(coder).call("task_create", name=task, prompt="Do it.")
    site.admin.patch(f"/channels/{room}", members=[early.handle, late.handle])

    assert f'opened the task <a href="/channels/{task}">#{task}</a>.' in early.http.get(f"/channels/{room}").text
    assert f"Task of #{room}" in early.http.get(f"/channels/{task}").text
    assert f"/channels/{task}" not in late.http.get(f"/channels/{room}").text


@pytest.mark.parametrize(
    ("sandbox", "words"), [("off", "run without a sandbox"), ("missing", "cannot run commands"), ("on", None)]
)
def test_members_are_told_which_agents_have_no_sandbox(site, join, fresh, sandbox, words):
    member, box, room = join(), fresh("box"), fresh("room")
    shell, mcp, coding, remote, talker = handles = [fresh(stem) for stem in ("shell", "mcp", "coding", "url", "talker")]
    site.admin.script(shell, "unused", host=box, permissions=["shell"])
    site.admin.script(mcp, "unused", host=box, mcp_servers={"docs": {"command": ["true"]}})
    site.admin.post("/agents", handle=coding, host=box, runner={"kind": "acp", "preset": "codex"})
    site.admin.script(remote, "unused", host=box, mcp_servers={"docs": {"url": f"{site.url}/unused"}})
    site.admin.script(talker, "unused", host=box)
    site.admin.channel(room, handles, members=[member.handle])

    with member.follow(room) as socket, manual_host(site, box, sandbox=sandbox):
        pages = [member.http.get(path).text for path in (f"/channels/{room}", "/agents")]
        if words:
            pages.append(member.frames_until(socket, words)[-1]["state"])
    for page in pages:
        if words:
            assert f"<b>{coding}, {mcp}, {shell}</b> {words}" in " ".join(page.split())
        else:
            assert f"the host <b>{box}</b>" not in page


def test_the_memories_page_shows_a_member_only_their_own(site, join, fresh):
    member, admin, agent = join(), join(admin=True), fresh("agent")
    site.admin.script(agent, "unused")
    site.admin.post("/memories", agent=agent, text="SECRET note")
    assert ["SECRET note" in each.http.get(f"/memories?agent={agent}").text for each in (member, admin)] == [
        False,
        True,
    ]
    assert member.http.get("/memories?after=soon").status_code == 422


def test_only_an_admin_adds_a_coding_agent_and_a_taken_handle_gives_way(site, join):
    def add(visitor, preset):
        return visitor.http.post("/ui/coding-agent", json={"preset": preset}, headers={"X-CSRF-Token": visitor.csrf()})

    admin = join(admin=True)
    assert [add(join(), "gemini").status_code, add(admin, "another").status_code] == [403, 422]
    add(admin, "gemini")
    assert "orchestra login gemini-2<" in admin.http.get("/welcome").text
    assert site.admin.get(f"/channels/{add(admin, 'gemini').json()['channel']}")["agents"] == ["gemini-2"]


def test_the_root_of_the_api_is_a_problem_and_not_a_page(site, access):
    assert access(site).http.get("/api/v1").headers["Content-Type"] == "application/problem+json"

"""A channel's page, its history and its socket, as the wire carries them."""

import re

import pytest
from websockets.exceptions import ConnectionClosed

from orchestra.web.channel.websocket import OUT_OF_DATE, REFUSED


def close_code(visitor, socket):
    with pytest.raises(ConnectionClosed) as closed:
        visitor.frames_until(socket, "text that never comes")
    return closed.value.rcvd.code


def numbers_in(html):
    return [int(number) for number in re.findall(r"<p>number (\d+)</p>", html)]


@pytest.fixture
def member(join):
    return join()


@pytest.fixture
def open_channel(site, member, fresh):
    return site.admin.channel(fresh("room"), [], members=[member.handle])["name"]


@pytest.fixture
def secretary_channel(site, member, fresh):
    """In Secretary mode, where one message leads to a dispatch that succeeds and one that streams for a long time."""
    sam, quick, slow = fresh("sam"), fresh("quick"), fresh("slow")
    dispatch = {"tool": "dispatch", "arguments": {"agents": [quick, slow], "instruction": "SECRET instruction"}}
    site.admin.script(sam, dispatch, "Dispatched.", "Reported.")
    site.admin.script(quick, "SECRET report")
    status = {"text": "SECRET narration", "tool": "set_status", "arguments": {"status": "SECRET status"}}
    site.admin.script(slow, status, {"text": "SECRET draft " * 1000, "wait_s": 100})
    fields = {"mode": "secretary", "secretary": sam, "members": [member.handle]}
    name = site.admin.channel(fresh("office"), [sam, quick, slow], **fields)["name"]
    yield name
    site.admin.post(f"/channels/{name}/stop")


def test_history_and_a_socket_from_any_cursor_each_give_every_message_once(site, member, open_channel):
    seqs = [site.admin.say(open_channel, f"number {number}")["seq"] for number in range(230)]

    page = member.http.get(f"/channels/{open_channel}").text
    numbers, older = numbers_in(page), re.search(r'data-older="(\d+)"', page)[1]
    assert len(numbers) == 50
    while older:
        stretch = member.http.get(
            f"/ui/channels/{open_channel}/history", params={"lane": "front", "before": older}
        ).json()
        numbers, older = numbers_in(stretch["html"]) + numbers, stretch["older"]
    assert numbers == list(range(230))

    with member.follow(open_channel, cursor=seqs[9]) as socket:
        site.admin.say(open_channel, "number 230")
        frames = member.frames_until(socket, "number 230")
    assert numbers_in("".join(frame.get("entries", "") for frame in frames)) == list(range(10, 231))


def test_no_backstage_text_reaches_a_plain_member(site, member, join, secretary_channel):
    admin = join(admin=True)
    with member.follow(secretary_channel) as members_socket, admin.follow(secretary_channel) as admins_socket:
        site.admin.say(secretary_channel, "Go.")
        seen_by_admin = admin.frames_until(admins_socket, "SECRET draft SECRET draft")
        seen = [member.http.get(f"/channels/{secretary_channel}").text]
        site.admin.post(f"/channels/{secretary_channel}/stop")
        site.admin.settled(secretary_channel)
        site.admin.say(secretary_channel, f"@{member.handle} that is all")
        seen += member.frames_until(members_socket, "that is all")
        seen_by_admin += admin.frames_until(admins_socket, "that is all")
    with member.follow(secretary_channel, cursor=0) as socket:
        seen += member.frames_until(socket, "that is all")
    history = f"/ui/channels/{secretary_channel}/history?before=1000&lane="
    seen += [member.http.get(path).text for path in (f"/channels/{secretary_channel}", f"{history}front")]

    assert "SECRET" not in str(seen)
    assert "Dispatched to" in str(seen)
    assert member.http.get(f"{history}backstage").status_code == 403
    assert set(re.findall(r"SECRET (instruction|narration|status|draft)", str(seen_by_admin))) == {
        "instruction",
        "narration",
        "status",
        "draft",
    }


def test_a_socket_ends_when_its_reader_loses_the_backstage_lane(site, member, secretary_channel):
    site.admin.patch(f"/channels/{secretary_channel}", backstage="members")
    with member.follow(secretary_channel) as socket:
        site.admin.say(secretary_channel, "Go.")
        member.frames_until(socket, "SECRET draft")
        site.admin.patch(f"/channels/{secretary_channel}", backstage="owner")
        assert close_code(member, socket) == OUT_OF_DATE


def test_a_socket_ends_with_its_session(member, open_channel):
    with member.follow(open_channel) as socket:
        member.frames_until(socket, "state")
        member.http.post("/sign-out", data={"csrf": member.csrf()})
        assert close_code(member, socket) == REFUSED
    with member.socket() as socket:
        assert close_code(member, socket) == REFUSED


def test_someone_who_is_removed_loses_the_socket_the_page_and_the_history(site, member, open_channel):
    with member.follow(open_channel) as socket:
        member.frames_until(socket, "state")
        site.admin.patch(f"/channels/{open_channel}", members=[])
        assert close_code(member, socket) == REFUSED
    with member.socket(channel=open_channel) as socket:
        assert close_code(member, socket) == REFUSED
    for path in (
        f"/channels/{open_channel}",
        f"/channels/{open_channel}/settings",
        f"/ui/channels/{open_channel}/history?lane=front&before=9",
    ):
        assert member.http.get(path).status_code == 404


@pytest.mark.parametrize("stale", [{"assets": "/static/of-another-release"}, {"cursor": 10**6}])
def test_a_page_from_another_release_or_ahead_of_the_database_is_told_to_reload(member, open_channel, stale):
    with member.follow(open_channel, **stale) as socket:
        assert close_code(member, socket) == OUT_OF_DATE


def test_a_server_that_stops_ends_its_sockets_cleanly(installation, access):
    visitor = access(installation.start("--no-host"))
    visitor.submit(installation.setup_link, handle="ada", password=visitor.password)
    with visitor.socket() as socket:
        visitor.frames_until(socket, "channels")
        assert installation.stop() == 0
        assert close_code(visitor, socket) == 1012
    assert "ERROR" not in installation.log

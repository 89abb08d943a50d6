"""What a tab is sent of the sidebar of someone in more channels than it lists."""

import json
import re

from orchestra.queries.channels.sidebar import MOST_LISTED


def test_a_mention_in_any_channel_or_thread_sends_only_what_changed(site, join, fresh):
    member = join()
    rooms = [fresh("r").ljust(64, "x") for _ in range(MOST_LISTED + 10)]
    for room in rooms:
        site.admin.channel(room, [], members=[member.handle])
    thread = site.admin.post(f"/channels/{rooms[1]}/threads", message_id=site.admin.say(rooms[1], "Topic")["id"])[
        "name"
    ]
    for room in rooms[2:]:
        site.admin.say(room, "News")
    assert len(re.findall('<li id="channel-', member.http.get("/inbox").text)) == MOST_LISTED

    with member.socket(path="/people") as socket:
        assert rooms[1] not in member.frames_until(socket, '"channels"')[-1]["channels"]
        for count, (room, place) in enumerate([(rooms[0],) * 2, (rooms[1], thread), (rooms[-1],) * 2], 1):
            site.admin.say(place, f"@{member.handle} look")
            frames = member.frames_until(socket, f'data-needs=\\"{count}\\"')
            assert re.findall('href="/channels/(.*?)"', "".join(each.get("channels", "") for each in frames)) == [room]
            assert len(json.dumps(frames, separators=(",", ":"))) <= 2_000


def test_the_names_of_channels_are_those_that_the_reader_may_see(site, join, fresh):
    member, outsider = join(), join()
    room = site.admin.channel(fresh("room"), [], members=[member.handle])["name"]
    assert member.http.get("/ui/channel-names").json() == {"labels": {room: f"#{room}"}}
    assert outsider.http.get("/ui/channel-names").json() == {"labels": {}}
    with outsider.socket(path=f"/channels/{room}") as socket:
        assert room not in outsider.frames_until(socket, '"channels"')[-1]["channels"]

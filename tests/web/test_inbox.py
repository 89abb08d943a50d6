"""The inbox and subscriptions over HTTP, on a server with the default settings."""

from contextlib import closing

from support.fakes.push_service import PushService


def test_a_subscription_cannot_point_at_the_servers_own_machine(join):
    member = join()
    with closing(PushService()) as service:
        subscription = service.device("").subscription
        answer = member.http.put("/ui/push/subscription", json=subscription, headers={"X-CSRF-Token": member.csrf()})
    assert answer.status_code == 422
    assert "ORCHESTRA_OUTBOUND_NETWORKS" in answer.json()["detail"]


def test_an_open_tab_and_the_api_lose_an_item_whose_message_is_redacted_or_whose_channel_is_deleted(site, join, fresh):
    member = join()
    room = site.admin.channel(fresh("room"), [], members=[member.handle])["name"]
    first, _ = (site.admin.say(room, f"@{member.handle} {word}") for word in ("SECRET", "second"))
    with member.socket(path="/inbox") as socket:
        member.frames_until(socket, "2 for you")
        site.admin.post(f"/channels/{room}/messages/{first['id']}/redact")
        member.frames_until(socket, "1 for you")
        assert [item["text"] for item in member.http.get("/api/v1/inbox").json()["items"]] == [
            f"@{member.handle} second"
        ]
        [counts] = member.http.get("/api/v1/unread").json()["items"]
        assert counts == {"channel": room, "unread": 2, "unread_in_threads": 0, "mentions": 1, "needs_you": 1}

        site.admin.http.delete(f"/channels/{room}").raise_for_status()
        assert member.frames_until(socket, r"data-needs=\"\"")[-1]["order"]["channel-list"] == []
    assert member.http.get("/api/v1/inbox").json()["items"] == []

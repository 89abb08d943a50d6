import asyncio
import ssl
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from ipaddress import ip_network

import pytest

from orchestra.actions import push
from orchestra.actions.approvals import approval_decisions
from orchestra.actions.channels import messages
from orchestra.actions.people import accounts, admin_status, sessions
from orchestra.core.errors import Invalid
from orchestra.core.push import GRACE_S, LIFE_S, SUBSCRIPTIONS
from orchestra.orchestrator import outbound_http
from orchestra.orchestrator.loops.push import send_owed
from orchestra.queries.inbox.push import owed_subscriptions
from orchestra.schemas.inbox import NewSubscription
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables import Card, Push, Subscription
from orchestra.store.vault import Vault
from support.action_harness import ADA, BOB, CHANNEL
from support.fakes.push_service import PushService, certify_localhost

LOOPBACK = [ip_network("127.0.0.1"), ip_network("::1")]


@pytest.fixture(scope="module")
def service():
    with closing(PushService()) as service:
        yield service


@pytest.fixture
def phone(harness, service):
    """Gives Bob another one."""

    def phone(life=timedelta(days=30), service=service):
        device = service.device(harness.do(push.server_key))
        device.session = harness.do(accounts.issue, "session", "bob", life)
        harness.do(push.subscribe, BOB, device.session, NewSubscription(**device.subscription), "https://chat.example")
        return device

    harness.open("a")
    return phone


def send(harness, after_s=GRACE_S, allowed=LOOPBACK):
    harness.wait(after_s)
    for each in harness.actions.database.read_now(owed_subscriptions, harness.now):
        asyncio.run(send_owed(harness.actions, each, allowed))


def test_each_device_gets_one_signed_and_encrypted_push_that_leads_to_the_card(harness, phone):
    devices = [phone(), phone()]
    harness.say("Go", by=BOB)
    harness.call("a", "ask_human", question="\x01🎻" * 2000)
    send(harness)
    send(harness, 3600)
    [card] = harness.rows(Card)
    for device in devices:
        [shown], [request] = device.shown, device.requests
        assert (shown["title"], shown["link"]) == ("a has a question in #room", f"/channels/room?at={card.seq}")
        assert (len(shown["body"]), shown["body"][1]) == (200, "🎻")
        assert (request["sub"], request["Urgency"], request["TTL"]) == ("https://chat.example", "high", "86397")
        assert 0 < request["exp"] - harness.now.timestamp() < 23 * 3600


def test_nothing_is_sent_of_what_was_read_decided_or_put_out_of_reach_meanwhile(harness, phone):
    device = phone()
    harness.say("Go", by=BOB)
    harness.call("a", "ask_human", question="Which?")
    read = harness.say("@bob one")
    send(harness, GRACE_S - 1)
    harness.do(messages.mark_read, BOB, CHANNEL, read.seq)
    harness.do(approval_decisions.answer, ADA, harness.rows(Card)[0].id, "This")
    send(harness)
    harness.say("@bob two")
    harness.change(members=[])
    send(harness)
    assert (device.requests, harness.rows(Push), len(harness.rows(Subscription))) == ([], [], 1)


def test_a_failing_service_is_tried_again_no_sooner_than_it_asks_and_for_a_day(harness, phone):
    device = phone()
    device.upsets += [(503, {}), (429, {"Retry-After": "600"})]
    harness.say("@bob one")
    harness.say("@bob two")
    tries = []
    for wait_s in (GRACE_S, 4, 1, 599, 1):
        send(harness, wait_s)
        tries.append(len(device.requests))
    assert (tries, [each["body"] for each in device.shown]) == ([1, 1, 2, 2, 4], ["@bob one", "@bob two"])

    device.upsets.append((500, {}))
    harness.say("@bob three")
    send(harness)
    send(harness, LIFE_S)
    assert (len(device.requests), harness.rows(Push)) == (5, [])


def test_a_subscription_ends_with_its_session_or_when_its_service_says_so(harness, phone):
    gone, signed_out, expired, redirected, kept = phone(), phone(), phone(timedelta(seconds=1)), phone(), phone()
    gone.upsets.append((410, {}))
    redirected.upsets.append((307, {"Location": kept.endpoint}))
    harness.say("@bob look")
    harness.do(sessions.sign_out, signed_out.session)
    send(harness)
    assert [len(each.requests) for each in (gone, signed_out, expired, redirected, kept)] == [1, 0, 0, 1, 1]
    assert [row.endpoint for row in harness.rows(Subscription)] == [redirected.endpoint, kept.endpoint]
    harness.say("@bob look again")
    harness.do(admin_status.disable, ADA, "bob")
    send(harness)
    assert (len(kept.requests), harness.rows(Subscription), harness.rows(Push)) == (1, [], [])


def test_over_tls_the_certificate_must_be_trusted_and_for_the_name(harness, phone, tmp_path, monkeypatch):
    certificate = certify_localhost(tmp_path / "localhost.pem")
    with closing(PushService(certificate)) as service:
        device = phone(service=service)
        harness.say("@bob look")
        send(harness)
        assert device.requests == []
        monkeypatch.setattr(outbound_http, "_trust", lambda: ssl.create_default_context(cafile=certificate))
        send(harness, 5)
    assert [each["body"] for each in device.shown] == ["@bob look"]


def test_the_address_is_checked_again_at_each_send(harness, phone):
    device = phone()
    harness.say("@bob look")
    send(harness, allowed=[])
    assert device.requests == []


def test_the_oldest_subscription_gives_way_and_a_lost_secret_key_ends_them_all(harness, phone):
    devices = [phone() for _ in range(SUBSCRIPTIONS + 1)]
    assert [row.endpoint for row in harness.rows(Subscription)] == [device.endpoint for device in devices[1:]]
    harness.actions = replace(harness.actions, vault=Vault("another secret"))
    assert harness.do(push.server_key) != devices[0].server_key
    assert harness.rows(Subscription) == []


def test_loopback_is_refused_however_it_is_spelled(service):
    port = service.server_port
    for host in ("127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"):
        with pytest.raises(Invalid, match="not a public address"):
            asyncio.run(outbound_http.post(f"https://{host}:{port}/push", b"", {}, []))
    for url in ("", "file:///x", f"http://me@127.0.0.1:{port}/", "http://127.0.0.1:99999/", "https://[/"):
        with pytest.raises(Invalid, match="must look like"):
            asyncio.run(outbound_http.check(url, LOOPBACK))


def test_keys_that_no_push_could_be_encrypted_for_are_refused(service):
    good = service.device("").subscription
    assert validated(NewSubscription, good | {"keys": good["keys"] | {"auth": good["keys"]["auth"] + "=="}})
    for name, bad in (("p256dh", "B" + "A" * 86), ("p256dh", "é"), ("auth", "AAAA"), ("auth", "?")):
        with pytest.raises(Invalid, match=name):
            validated(NewSubscription, good | {"keys": good["keys"] | {name: bad}})

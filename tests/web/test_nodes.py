"""Two nodes on one database: whatever is done on one shows on the other."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import psycopg
import pytest
from websockets.exceptions import ConnectionClosed

from orchestra.core.errors import Refusal
from orchestra.core.people.passwords import PER_HANDLE
from orchestra.core.types import MASK
from orchestra.store.engine import lock_out_servers
from orchestra.store.nodes import EVERYONE
from orchestra.store.tables import Delivery, Erasure, Host, Schedule
from support.cluster import SECRET_KEY, Cluster
from support.fakes.manual_host import PATIENT, manual_host
from support.fakes.webhook_receiver import Receiver
from support.installation import TIMEOUT_S, eventually

MODEL = {"kind": "model", "model": "openai:m", "api_key": "dummy-key-of-the-test"}


@pytest.fixture(scope="module")
def cluster(postgres, tmp_path_factory):
    """The first node runs the timers. Each has `admin`, an API client."""
    with closing(Cluster(tmp_path_factory.mktemp("nodes"), postgres.new_database(), **PATIENT)) as cluster:
        first, second = cluster.add_node(), cluster.add_node()
        first.admin = first.human("ada", admin=True)
        second.admin = second.client(first.admin.token)
        yield cluster
        assert "Traceback" not in first.log + second.log


@pytest.fixture(params=["the leader", "another node"])
def near_and_far(request, cluster):
    """The node that the test's host dials, and the other."""
    return cluster.nodes if request.param == "the leader" else cluster.nodes[::-1]


@pytest.fixture
def name(cluster, fresh):
    """Of a channel, of its one agent and of that agent's host."""
    cluster.nodes[0].admin.script(name := fresh("one"), "unused", host=name)
    cluster.nodes[0].admin.channel(name, [name])
    return name


def draft_on(node, channel):
    return node.admin.turns(channel)[-1]["partial_text"]


def test_a_channels_page_hears_of_a_change_in_a_thread_on_another_node(cluster, name, access):
    near, far = cluster.nodes
    near.human(name + "-reader", admin=True)
    browser = access(far)
    browser.submit(near.links[name + "-reader"].removeprefix(near.url), password=browser.password)
    thread = near.admin.post(f"/channels/{name}/threads", text="@ada a topic")["name"]
    with browser.follow(name) as socket:
        browser.frames_until(socket, '"threads":"all"')
        near.admin.say(thread, "@ada a reply")
        [changed] = browser.frames_until(socket, '"threads":[')[-1]["threads"]
    assert f'data-thread="{changed}"' in browser.http.get(f"/channels/{name}").text


def test_a_browser_that_arrives_mid_reply_on_another_node_sees_it_grow_and_end(cluster, name, access):
    near, far = cluster.nodes
    near.human(name + "-reader", admin=True)
    browser = access(far)
    browser.submit(near.links[name + "-reader"].removeprefix(near.url), password=browser.password)
    with manual_host(near, name) as host:
        far.admin.say(name, "Go.")
        turn = host.turn(name)
        turn.write(0, "First half. ")
        eventually(lambda: draft_on(near, name))
        with browser.follow(name) as socket:
            browser.frames_until(socket, "First half.")
            turn.write(12, "é" * 9000 + " Second half.")
            assert "First half." in str(browser.frames_until(socket, "Second half.")[-1]["drafts"])
            turn.reply("The whole reply.")
            assert "entries" in browser.frames_until(socket, "The whole reply.")[-1]


def test_a_stop_on_another_node_keeps_the_masked_draft_and_a_listener_learns_no_text(cluster, name):
    near, far = cluster.nodes
    with psycopg.connect(cluster.database_url, autocommit=True) as listener, manual_host(near, name) as host:
        listener.execute(f"LISTEN {EVERYONE}")
        far.admin.say(name, "A private request.")
        host.turn(name).write(0, f"A private {SECRET_KEY}!")
        assert eventually(lambda: draft_on(far, name)) == f"A private {MASK}!"
        far.admin.post(f"/channels/{name}/stop")
        assert draft_on(far, name) == f"A private {MASK}!"
        heard = [notice.payload for notice in listener.notifies(timeout=0.1)]
    assert heard
    assert not any("private" in payload or SECRET_KEY in payload for payload in heard)


def test_a_host_is_asked_through_another_node_however_long_its_answer(name, near_and_far):
    near, far = near_and_far

    def ask():
        return far.admin.http.post("/models/test", json={"runner": MODEL, "host": name})

    assert "is offline" in ask().text
    with ThreadPoolExecutor() as threads:
        with manual_host(near, name) as host:
            asked = threads.submit(ask)
            host.answer("model.probe", ok=True, text=f"{SECRET_KEY} {'ü' * 200_000}")
            assert asked.result().json() == {"ok": True, "text": f"{MASK} {'ü' * 200_000}"}
            asked = threads.submit(ask)
            host.asked("model.probe")
        assert (asked.result().status_code, "did not answer" in asked.result().text) == (503, True)


def test_a_host_that_has_moved_is_untouched_by_what_becomes_of_its_old_links(cluster, name, near_and_far):
    old, new = near_and_far
    with manual_host(old, name, greets=False) as late, manual_host(old, name) as before:
        new.admin.say(name, "Go.")
        turn = before.turn(name)
        turn.write(0, "Before the move.")
        eventually(lambda: draft_on(new, name))
        with manual_host(new, name, generations=[before.orders[name]["generation"]]) as after:
            turn = after.turn(name)
            turn.write(0, "After the move.")
            with pytest.raises(ConnectionClosed):
                before.asked("nothing")
            eventually(lambda: f"The host {name} has disconnected" in old.log)
            with pytest.raises(AssertionError, match="has connected again since"):
                late.greet(boot_id="earlier")
            eventually(lambda: draft_on(old, name) == "After the move.")
            assert [host.connected for host in cluster.rows(Host, name=name)] == [True]
            turn.reply("Done.")
    assert [(turn["state"], turn["attempt"]) for turn in old.admin.turns(name)] == [("completed", 1)]


def test_a_redaction_reaches_the_database_and_a_host_on_either_node(cluster, name, near_and_far):
    near, far = near_and_far
    with manual_host(near, name) as host, ThreadPoolExecutor() as threads:
        message = far.admin.say(name, "Something to regret.")
        host.turn(name).reply("Noted.")
        redacted = threads.submit(far.admin.post, f"/channels/{name}/messages/{message['id']}/redact")
        host.answer("channel.forget")
        redacted.result(TIMEOUT_S)
        eventually(lambda: not cluster.rows(Erasure))
    assert "regret" not in json.dumps(near.admin.transcript(name))


def test_a_schedule_and_its_webhook_fire_once(cluster, name):
    first, second = cluster.nodes

    def make_due(ctx):
        ctx.db.update(ctx.db.one(Schedule, name="yearly"), due_at=ctx.now - timedelta(seconds=1))

    with closing(Receiver()) as receiver, manual_host(second, name) as host:
        second.admin.post(f"/channels/{name}/outgoing-webhooks", name="out", url=receiver.url)
        second.admin.post(f"/channels/{name}/schedules", name="yearly", cron="@yearly", prompt="Report.")
        cluster.actions.run_from_command(make_due)
        host.turn(name).reply("@you, done.")
        eventually(lambda: cluster.rows(Delivery, state="delivered"))
        assert (len(receiver.requests), [each.attempts for each in cluster.rows(Delivery)]) == (1, [1])
    assert first.admin.transcript(name) == [("system", "Report."), (name, "@you, done.")]
    assert ["runs the timers" in node.log for node in cluster.nodes] == [True, False]


def test_a_file_that_is_attached_on_one_node_is_served_by_the_other(cluster, name):
    first, second = cluster.nodes
    file = first.admin.http.post(f"/channels/{name}/attachments", params={"name": "a.txt"}, content=b"bytes").json()
    second.admin.say(name, "@ada, look.", attachments=[file["id"]])
    assert second.admin.http.get(f"/channels/{name}/attachments/{file['id']}").content == b"bytes"


def test_wrong_passwords_on_one_node_count_on_the_other(cluster, name, access):
    first, second = cluster.nodes
    guesser = access(first)
    assert 429 not in {guesser.sign_in("nobody", "a wrong guess").status_code for _ in range(PER_HANDLE)}
    # What a node tells arrives in order, so the tries are there once this draft is.
    with manual_host(first, name) as host:
        first.admin.say(name, "Go.")
        host.turn(name).write(0, "Later.")
        eventually(lambda: draft_on(second, name))
    assert access(second).sign_in("nobody", "a wrong guess").status_code == 429


def test_a_restore_is_kept_off_a_database_that_has_nodes(cluster, tmp_path):
    with pytest.raises(Refusal, match="stop every node"), lock_out_servers(tmp_path, cluster.actions.database.engine):
        pass


def test_a_node_with_another_secret_key_or_a_used_folder_is_refused(cluster):
    stranger = cluster.machine(ORCHESTRA_SECRET_KEY="").run("serve", "--port", 0, "--no-host")
    assert (stranger.returncode, "the same ORCHESTRA_SECRET_KEY" in stranger.stderr) == (1, True)
    assert "already running on the data folder" in cluster.nodes[0].run("serve", "--port", 0, "--no-host").stderr

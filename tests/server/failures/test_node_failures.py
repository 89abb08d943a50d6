"""Nodes that restart, die and freeze, and a database that crashes, under a real host's turn."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import psycopg
import pytest
from websockets.sync.client import connect

from orchestra.protocol.turns import LINK_PATH
from orchestra.store.tables import Card, Generation, Host
from support import postgres as postgresql
from support.cluster import Cluster
from support.fakes.manual_host import PATIENT
from support.installation import TIMEOUT_S, Client, eventually

_NUMBERS = count()
ASKS = {"tool": "ask_human", "arguments": {"question": "Go on?"}}


@pytest.fixture(scope="module")
def database():
    """Of its own, since it is crashed."""
    if not postgresql.programs():
        pytest.skip("PostgreSQL is not installed")
    with postgresql.running_postgres() as server:
        yield server


@pytest.fixture(scope="module")
def cluster(database, tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("failures"), database.new_database(), **PATIENT)) as cluster:
        first, second = cluster.add_node(), cluster.add_node()
        first.admin = first.human("ada", admin=True)
        second.admin = second.client(first.admin.token)
        first.admin.script("sam", ASKS, "Done.", host="box")
        cluster.add_host("box")
        yield cluster


@pytest.fixture
def open_channel(cluster):
    """Its turn is in flight, and stays so until `finish`."""
    admin, name = cluster.nodes[0].admin, f"room-{next(_NUMBERS)}"
    admin.channel(name, ["sam"])
    admin.say(name, "Go.")
    eventually(lambda: cluster.rows(Card, state="pending"))
    return name


def link_of(cluster):
    return next((host.link for host in cluster.rows(Host, name="box", connected=True)), None)


def near_and_far(cluster):
    """The node that the host is on, and the other."""

    def has_it(node):
        return node.log.rfind("The host box has connected") > node.log.rfind("The host box has disconnected")

    eventually(lambda: link_of(cluster) and sum(map(has_it, cluster.nodes)) == 1)
    return sorted(cluster.nodes, key=has_it, reverse=True)


def leads(node):
    return node.log.rfind("runs the timers") > node.log.rfind("cut off from the database")


def finish(cluster, node, open_channel):
    """The turn ends as if nothing had happened."""
    [card] = cluster.rows(Card, state="pending")
    node.admin.post(f"/questions/{card.id}", answer="Yes.")
    assert [(turn["state"], turn["attempt"]) for turn in node.admin.settled(open_channel)] == [("completed", 1)]
    assert [text for author, text in node.admin.transcript(open_channel) if author == "sam"] == ["Done."]
    assert not any(generation.retired_at for generation in cluster.rows(Generation))


def test_a_rolling_restart_retires_nothing(cluster, open_channel):
    for node in cluster.nodes:
        assert node.stop() == 0
        node.start("--no-host")
    finish(cluster, cluster.nodes[0], open_channel)


def test_the_host_and_the_timers_leave_a_node_that_is_killed(cluster, open_channel):
    near, far = near_and_far(cluster)
    near.stop(signal.SIGKILL)
    eventually(lambda: leads(far))
    with closing(Client(cluster.url, far.admin.token).http) as balanced:
        assert balanced.get("/me").is_success
    finish(cluster, far, open_channel)
    near.start("--no-host")


def test_all_goes_on_after_the_database_has_crashed(cluster, database, open_channel):
    link = eventually(lambda: link_of(cluster))
    database.stop()
    database.start()
    eventually(lambda: link_of(cluster) not in (None, link))
    finish(cluster, near_and_far(cluster)[1], open_channel)
    eventually(lambda: sum(map(leads, cluster.nodes)) == 1)


def test_a_node_makes_up_for_the_rings_that_it_missed(cluster):
    deaf, other = cluster.nodes
    other.admin.channel("quiet", [])
    with (
        psycopg.connect(cluster.database_url, autocommit=True) as database,
        deaf.admin.http.stream("GET", "/channels/quiet/events", headers={"Accept": "text/event-stream"}) as stream,
    ):
        lines = stream.iter_lines()
        other.admin.say("quiet", "Heard.")
        next(line for line in lines if "Heard." in line)
        deaf.server.send_signal(signal.SIGSTOP)
        database.execute("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE query LIKE 'SET%LISTEN%'")
        other.admin.say("quiet", "Missed.")
        deaf.server.send_signal(signal.SIGCONT)
        # A stream that is left alone says that it is still here, and only then looks again.
        assert "Missed." in next(line for line in lines if "Missed." in line or "still here" in line)


def test_a_frozen_node_loses_its_row_locks_its_host_and_the_timers(cluster, open_channel):
    frozen, other = near_and_far(cluster)
    with ThreadPoolExecutor() as threads, psycopg.connect(cluster.database_url) as holder:
        # The node is frozen while it waits for the channel's lock, which it is then given.
        holder.execute("SELECT FROM channels WHERE name = %s FOR UPDATE", [open_channel])
        path, message = f"/channels/{open_channel}/messages", {"text": "@ada, once.", "client_id": "once"}
        stuck = threads.submit(frozen.admin.http.post, path, json=message)
        blocked = "SELECT FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        eventually(lambda: holder.execute(blocked).rowcount)
        frozen.server.send_signal(signal.SIGSTOP)
        try:
            holder.rollback()
            with pytest.raises(TimeoutError):
                connect(f"ws{frozen.url.removeprefix('http')}{LINK_PATH}", proxy=None, open_timeout=0.1)
            other.admin.post(path, **message)
            eventually(lambda: leads(other))
            finish(cluster, other, open_channel)
        finally:
            frozen.server.send_signal(signal.SIGCONT)
        assert stuck.result(TIMEOUT_S).status_code == 503
    assert near_and_far(cluster) == [other, frozen]
    assert frozen.admin.transcript(open_channel).count(("ada", "@ada, once.")) == 1
    # A host that gave up on it meanwhile is no fault.
    assert f"{LINK_PATH} failed" not in frozen.log


@pytest.mark.thorough
def test_each_node_keeps_a_local_host_and_that_of_a_dead_node_moves(database, tmp_path):
    with closing(Cluster(tmp_path, database.new_database(), **PATIENT)) as cluster:
        dead, other = (cluster.add_node(with_host=True, ORCHESTRA_PUBLIC_URL=cluster.url) for _ in range(2))

        def nodes_of_hosts():
            return [host.node for host in cluster.rows(Host, name="local", connected=True)]

        eventually(lambda: len(set(nodes_of_hosts())) == 2)
        dead.stop(signal.SIGKILL)
        eventually(lambda: len(nodes := nodes_of_hosts()) == 2 and len(set(nodes)) == 1)
        assert other.server.poll() is None

"""A node that has lost its database, while its clients can still reach it."""

from contextlib import closing
from itertools import islice

import pytest
from websockets.exceptions import ConnectionClosed

from orchestra.web.channel.websocket import TRY_LATER
from support.cluster import Cluster
from support.fakes.balancer import Balancer
from support.installation import eventually


def test_it_lets_go_of_tabs_and_streams_and_serves_them_again_once_it_is_back(postgres, tmp_path, access):
    url = postgres.new_database()
    with closing(Cluster(tmp_path, url, ORCHESTRA_HOST_TIMEOUT="3")) as cluster, closing(Balancer(url)) as wire:
        node = cluster.add_node(ORCHESTRA_DATABASE_URL=url.replace(f":{postgres.port}/", f":{wire.port}/"))
        admin, browser = node.human("ada", admin=True), access(node)
        browser.submit(node.links["ada"].removeprefix(node.url), password=browser.password)
        admin.channel("room", [])
        eventually(lambda: browser.http.get("/readyz").is_success)
        with (
            browser.follow("room") as tab,
            admin.http.stream("GET", "/channels/room/events", headers={"Accept": "text/event-stream"}) as stream,
        ):
            lines = stream.iter_lines()
            assert next(lines)
            browser.frames_until(tab, '"channels"')
            wire.backends = []
            wire.cut()
            # A stream that is left alone says, again and again, that it is still here.
            assert len(list(islice((line for line in lines if "still here" in line), 4))) < 4
            with pytest.raises(ConnectionClosed) as closed:
                browser.frames_until(tab, "what never comes")
            assert closed.value.rcvd.code == TRY_LATER
        wire.backends = [url]
        eventually(lambda: browser.http.get("/readyz").is_success)
        with browser.follow("room") as tab:
            admin.say("room", "Back again.")
            assert "entries" in browser.frames_until(tab, "Back again.")[-1]

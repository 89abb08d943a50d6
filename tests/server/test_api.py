import json
import re
from collections import defaultdict
from contextlib import closing
from itertools import islice

import httpx2
import pytest

from support.installation import Installation


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with closing(Installation(tmp_path_factory.mktemp("api"))) as orchestra:
        orchestra.start()
        ada, bob, eve = orchestra.human("ada", admin=True), orchestra.human("bob"), orchestra.human("eve")
        ada.script("echo", "Heard.")
        ada.channel("room", ["echo"], members=["bob"])
        yield orchestra, ada, bob, eve


def operations(client):
    for path, methods in client.get("/openapi.json")["paths"].items():
        for method in methods:
            yield method, path.format_map(defaultdict(lambda: 1, name="room", handle="echo", project="app"))


def problem(response):
    assert response.headers["Content-Type"] == "application/problem+json"
    return response.status_code, response.json()["detail"]


def test_every_route_needs_an_api_token(team):
    orchestra, ada, *_ = team
    host_token = orchestra.run("token", "create", "--host", "box").stdout.strip()
    for token in ("wrong", host_token, orchestra.links["ada"].rpartition("/")[2]):
        stranger = orchestra.client(token)
        assert {problem(stranger.http.request(*each))[0] for each in operations(ada)} == {401}


def test_every_route_of_a_channel_is_absent_for_an_outsider(team):
    _, ada, _, eve = team
    inside = [each for each in operations(ada) if each[1].startswith("/channels/room")]
    assert {problem(eve.http.request(*each)) for each in inside} == {(404, "you are in no channel named 'room'")}
    assert eve.items("/channels") == []


def test_the_description_has_no_loose_reference_and_names_the_fields_that_are_answered(team):
    ada = team[1]
    description = ada.get("/openapi.json")
    schemas = description["components"]["schemas"]
    assert set(re.findall(r'"\$ref": "([^"]+)"', json.dumps(description))) <= {
        f"#/components/schemas/{name}" for name in schemas
    }
    for path in ("/agents/{handle}", "/channels/{name}", "/channels/{name}/turns"):
        answer = description["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        described = schemas[answer["$ref"].rpartition("/")[2]]["properties"]
        assert described.keys() == ada.get(path.format(name="room", handle="echo")).keys()


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        pytest.param(b"{", 422, "not valid JSON", id="cut short"),
        pytest.param(b"\xff", 422, "not valid JSON", id="not text"),
        pytest.param(b"[" * 100_000, 422, "not valid JSON", id="deep"),
        pytest.param(b"[]", 422, "JSON object", id="a list"),
        pytest.param(b'{"txt": "a"}', 422, "did you mean 'text'", id="a typo"),
        pytest.param(b'{"text": "a\\u0000"}', 422, "NUL", id="NUL"),
        pytest.param(b'{"text": "\\ud800"}', 422, "not valid JSON", id="half a character"),
        pytest.param(json.dumps({"text": "x" * 100_001}).encode(), 413, "100,000", id="a long message"),
        pytest.param(b" " * (2**20 + 1), 413, "1 MiB", id="a large body"),
        pytest.param([b" " * 2**19] * 3, 413, "1 MiB", id="a large body of no stated length"),
    ],
)
def test_a_bad_body_gets_a_problem_that_names_the_cause(team, body, status, cause):
    answered, detail = problem(team[1].http.post("/channels/room/messages", content=body))
    assert answered == status and cause in detail


@pytest.mark.parametrize("query", ["limit=501", "limit=0", "after=-1", f"after={2**63}", "after=x", "lane=side"])
def test_a_bad_query_is_refused_and_never_clamped(team, query):
    status, detail = problem(team[1].http.get(f"/channels/room/messages?{query}"))
    assert status == 422 and detail.startswith(query.partition("=")[0])


def test_pages_join_up_and_the_last_has_no_cursor(team):
    ada = team[1]
    ada.channel("pages", [])
    for number in range(4):
        ada.say("pages", str(number))
    first = ada.get("/channels/pages/messages", limit=2)
    last = ada.get("/channels/pages/messages", limit=2, after=first["next"])
    assert ([each["text"] for each in first["items"] + last["items"]], last["next"]) == (["0", "1", "2", "3"], None)


def test_a_stream_resumes_from_its_last_event_and_ends_when_its_reader_is_removed(team):
    _, ada, bob, _ = team
    ada.channel("live", [], members=["bob"])
    seen = ada.say("live", "seen")
    ada.say("live", "missed")
    headers = {"Accept": "text/event-stream", "Last-Event-ID": str(seen["seq"])}
    with bob.http.stream("GET", "/channels/live/events", headers=headers) as response:
        texts = (json.loads(frame.data).get("message", {}).get("text") for frame in httpx2.EventSource(response))
        ada.say("live", "live")
        assert list(islice(texts, 2)) == ["missed", "live"]
        ada.patch("/channels/live", members=[])
        ada.say("live", "private")
        assert list(texts) == []


def test_only_admins_see_where_an_agent_runs(team):
    _, ada, bob, _ = team
    runner = {"kind": "model", "model": "openai:m", "base_url": "http://127.0.0.1:1/v1"}
    assert ada.post("/agents", handle="keyed", runner=runner | {"api_key": "dummy-key"})["runner"] == runner
    assert bob.get("/agents/keyed")["runner"] == {"kind": "model", "model": "openai:m"}


def test_what_was_read_can_be_sent_back_and_null_means_the_default(team):
    ada = team[1]
    for path in ("/agents/echo", "/channels/room"):
        assert ada.patch(path, **ada.get(path)) == ada.get(path)
    assert "close" in problem(ada.http.patch("/channels/room", json={"status": "finished"}))[1]
    assert ada.channel("nulls", [], goal=None, mode=None)["mode"] == "open"

from contextlib import closing
from datetime import timedelta

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from orchestra.app import build_app
from orchestra.core.turns.states import State
from orchestra.queries.turns.workload import workload
from orchestra.settings import Settings
from support.fakes.manual_host import PATIENT, manual_host
from support.installation import TIMEOUT_S, Installation, eventually

TOKEN = "a-token-for-metrics"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Installation(tmp_path_factory.mktemp("site"), ORCHESTRA_METRICS_TOKEN=TOKEN, **PATIENT)) as site:
        site.ada = site.start("--no-host").human("ada", admin=True)
        with httpx2.Client(base_url=site.url, timeout=TIMEOUT_S, trust_env=False) as site.http:
            yield site
        assert "Traceback" not in site.log


def scrape(http, token=TOKEN):
    return http.get("/metrics", headers={"Authorization": f"Bearer {token}"})


def values(http):
    """By a series' name and the values of its labels."""
    return {
        " ".join([sample.name.removeprefix("orchestra_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(scrape(http).text)
        for sample in family.samples
    }


def test_metrics_are_for_admins_and_for_a_token_that_opens_nothing_else(site):
    tokens = (TOKEN, site.ada.token, site.human("bob").token, TOKEN[:-1])
    assert [scrape(site.http, token).status_code for token in tokens] == [200, 200, 403, 401]
    assert site.client(TOKEN).http.get("/me").status_code == 401


def test_metrics_follow_a_turn_from_its_wait_for_a_host_to_its_cost(site):
    def shows(**expected):
        return eventually(lambda: expected.items() <= values(site.http).items())

    runner = {"kind": "model", "model": "openai-compatible:m", "base_url": f"{site.url}/unused"}
    site.ada.post("/agents", handle="sam", runner=runner, host="builds")
    site.ada.channel("giraffes", ["sam"])
    site.ada.say("giraffes", "Go")
    shows(**{"turns queued": 1, "hosts_online builds": 0, "turns_ended_total completed": 0})
    with manual_host(site, "builds") as host:
        turn = host.turn("sam")
        shows(**{"turns queued": 0, "turns active": 1, "hosts_online builds": 1, "connections host": 1})
        usage = {"input_tokens": 1000, "output_tokens": 50, "cost_usd": 0.25}
        report = dict(turn._attempt, number=1, outcome="done", response={"text": "Done"}, usage=usage)
        for _ in range(2):
            host.request("turn.end", **report)
    shows(**{"turns active": 0, "turns_ended_total completed": 1, "connections host": 0})
    shows(**{"tokens_total input": 1000, "tokens_total output": 50, "cost_usd_total": 0.25, "model_requests_total": 1})
    with site.ada.http.stream("GET", "/channels/giraffes/events", headers={"Accept": "text/event-stream"}):
        shows(**{"connections stream": 1})
    shows(**{"connections stream": 0, "http_requests_total POST /api/v1/channels/{name}/messages 201": 1})
    now = values(site.http)
    assert now["commit_seconds_bucket +Inf"] == now["commit_seconds_count"] > 0
    assert "giraffes" not in scrape(site.http).text


def test_strangers_cannot_make_up_labels(site):
    def series_after(word):
        for path in (f"/{word}", f"/api/v1/{word}", f"/join/{word}", f"/api/v1/channels/{word}?{word}"):
            site.http.get(path)
        site.http.request({"one": "PURGE", "two": "MKCOL"}[word], "/sign-in")
        scrape(site.http)
        return values(site.http).keys()

    assert series_after("one") == series_after("two")


@pytest.mark.parametrize("new_settings", ["sqlite"], indirect=True)
def test_a_node_without_its_database_is_not_ready_and_still_has_metrics(harness, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    http = TestClient(build_app(Settings(data=tmp_path, metrics_token=TOKEN), harness.actions))

    def health():
        return [http.get("/healthz").status_code, http.get("/readyz").status_code, values(http)["database_up"]]

    assert health() == [200, 200, 1]
    with monkeypatch.context() as broken:
        broken.setattr(harness.actions.database, "read_now", fail)
        assert health() == [503, 503, 0]


def test_the_oldest_wait_counts_from_the_wake_and_a_run_from_its_start(harness):
    harness.open("sam")
    harness.say("One")
    harness.now += timedelta(seconds=10)
    harness.say("Two")
    harness.now += timedelta(seconds=5)
    load = harness.actions.database.read_now(workload, harness.now)
    assert load.turns == {State.HELD: 0, State.QUEUED: 1, State.ACTIVE: 1, State.INTERRUPTED: 0}
    assert (load.oldest_s[State.QUEUED], load.oldest_s[State.ACTIVE], load.hosts) == (5, 15, {"local": 1})

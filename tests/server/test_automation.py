import hmac
import json
import signal
from contextlib import closing
from datetime import timedelta

import pytest

from orchestra.actions.context import Actions
from orchestra.core import limits
from orchestra.settings import Settings
from orchestra.store.tables import Schedule
from support.fakes.webhook_receiver import Receiver
from support.installation import Installation, eventually
from support.samples.forge_events import workflow_run


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with closing(Installation(tmp_path_factory.mktemp("automation"))) as orchestra:
        ada, bob = orchestra.start().human("ada", admin=True), orchestra.human("bob")
        ada.script("sam", "@you, done.")
        yield orchestra, ada, bob
        assert "Traceback" not in orchestra.log


def test_a_program_posts_with_the_secret_alone_and_is_told_each_limit(team):
    orchestra, _, bob = team
    bob.channel("builds", ["sam"])
    hook = bob.post("/channels/builds/incoming-webhooks", name="ci")
    program = orchestra.client(hook["secret"]).http
    first, again = (program.post("/hooks", json={"text": "Red"}, headers={"Idempotency-Key": "7"}) for _ in range(2))
    assert (first.status_code, first.json() | {"repeated": True}) == (200, again.json())
    assert [program.get("/me").status_code, bob.http.post("/hooks", content="Red").status_code] == [401, 401]
    too_large = program.post("/hooks", content="x" * (limits.WEBHOOK_BYTES + 1))
    assert (too_large.status_code, "5 MiB" in too_large.text) == (413, True)
    too_fast = eventually(lambda: (answer := program.post(hook["url"], content="Red")).is_error and answer)
    assert (too_fast.status_code, too_fast.headers["Retry-After"] in ("1", "2")) == (429, True)
    assert set(bob.transcript("builds")) == {("system", "Red")}
    assert hook["secret"] not in orchestra.log


def test_by_default_a_red_run_wakes_the_agent_and_a_green_one_does_not(team):
    orchestra, _, bob = team
    bob.channel("runs", ["sam"])
    hook = bob.post("/channels/runs/incoming-webhooks", name="ci", wakes="sam")
    program = orchestra.client(hook["secret"]).http

    def woke(conclusion):
        headers = {"X-GitHub-Event": "workflow_run"}
        return program.post("/hooks", json=workflow_run(conclusion), headers=headers).json()["woke"]

    assert list(map(woke, (None, "success", "failure"))) == [[], [], ["sam"]]
    bob.patch("/channels/runs/incoming-webhooks/ci", when={"workflow_run.conclusion": "success"})
    assert list(map(woke, ("success", "failure"))) == [["sam"], []]
    posts = [each for each in bob.items("/channels/runs/messages") if each["source"]]
    assert [each["is_unmatched"] for each in posts] == [True, True, False, False, True]


def test_a_signed_push_of_5_mib_is_a_few_lines_and_can_be_downloaded_whole(team):
    orchestra, _, bob = team
    bob.channel("pushes", ["sam"])
    hook = bob.post("/channels/pushes/incoming-webhooks", name="ci", signing_secret="dummy-signing-secret")
    assert hook["has_signing_secret"] and "dummy-signing" not in str(hook)
    commit = {"id": "5e" * 20, "message": "Reformat", "modified": [f"src/{n}.py" for n in range(300_000)]}
    body = json.dumps({"ref": "refs/heads/main", "commits": [commit]}).encode().ljust(limits.WEBHOOK_BYTES)
    program, headers = orchestra.client(hook["secret"]).http, {"X-GitHub-Event": "push"}
    assert program.post("/hooks", content=body, headers=headers).status_code == 401
    headers["X-Hub-Signature-256"] = "sha256=" + hmac.new(b"dummy-signing-secret", body, "sha256").hexdigest()
    assert program.post("/hooks", content=body, headers=headers).status_code == 200
    [message] = bob.items("/channels/pushes/messages")
    assert "300,000 files" in message["text"] and len(message["text"]) < 500
    assert bob.http.get(f"/channels/pushes/attachments/{message['attachments'][0]['id']}").content == body


def test_a_ping_that_quotes_the_address_does_not_show_its_secret(team):
    _, _, bob = team
    bob.channel("pings", ["sam"])
    url = bob.post("/channels/pings/incoming-webhooks", name="ci")["url"]
    bob.http.post(url, json={"hook": {"config": {"url": url}}}, headers={"X-GitHub-Event": "ping"})
    [message] = bob.items("/channels/pings/messages")
    body = bob.get(f"/channels/pings/attachments/{message['attachments'][0]['id']}")
    assert body["hook"]["config"]["url"].endswith("/hooks/SECRET")


def test_apply_prints_an_address_that_works(team):
    orchestra, ada, _ = team
    crew = orchestra.folder / "crew.toml"
    crew.write_text('[channels.filed]\nagents = ["sam"]\n[channels.filed.incoming_webhooks.ci]\nwakes = "sam"\n')
    url = orchestra.run("apply", str(crew)).stdout.split()[-1]
    assert url.startswith(f"{orchestra.url}/api/v1/hooks/")
    assert "incoming_webhook filed/ci: unchanged" in orchestra.run("apply", str(crew)).stdout
    assert ada.http.post(url, content="Red").json()["woke"] == ["sam"]


def test_an_owner_who_is_no_admin_cannot_have_the_server_call_its_own_machine(team):
    _, ada, bob = team
    bob.channel("own", ["sam"])
    path = "/channels/own/outgoing-webhooks"
    with closing(Receiver()) as receiver:
        ada.post(path, name="out", url=receiver.url)
        for host in ("127.0.0.1", "localhost", "2130706433"):
            url = f"http://{host}:{receiver.server_port}"
            for refusal in (
                bob.http.post(path, json={"name": "mine", "url": url}),
                bob.http.patch(f"{path}/out", json={"url": url}),
            ):
                assert (refusal.status_code, "not a public address" in refusal.text) == (422, True)
        assert receiver.requests == []


def test_what_fell_due_while_the_server_was_down_happens_once_when_it_is_back(team):
    orchestra, ada, _ = team
    ada.channel("room", ["sam"])
    ada.post("/channels/room/schedules", name="yearly", cron="@yearly", prompt="Report.")

    def make_overdue(ctx):
        ctx.db.update(ctx.db.one(Schedule, name="yearly"), due_at=ctx.now - timedelta(days=1000))

    with closing(Receiver()) as receiver:
        receiver.upsets.append(410)
        ada.post("/channels/room/outgoing-webhooks", name="out", url=receiver.url)
        assert ada.post("/channels/room/outgoing-webhooks/out/test")["result"] == "410 Gone"
        orchestra.stop(signal.SIGKILL)
        with closing((actions := Actions.open(Settings(data=orchestra.data, database_url=None))).database):
            actions.run_from_command(make_overdue)
        orchestra.start()
        [mention] = eventually(lambda: receiver.payloads[1:])
    assert mention["data"]["url"].startswith(f"{orchestra.url}/channels/room?at=")
    assert ada.transcript("room") == [("system", "Report."), ("sam", "@you, done.")]
    assert ada.get("/channels/room/schedules/yearly")["last_run"]["turn_state"] == "completed"

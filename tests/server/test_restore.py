"""A real server is backed up while it works, and restored under a host that has gone on."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest

from support.installation import Installation, eventually


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.thorough)])
def site(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else ""
    with closing(Installation(tmp_path, ORCHESTRA_DATABASE_URL=url, ORCHESTRA_SECRET_KEY="a test's secret")) as site:
        yield site


def succeeds(site, *arguments):
    done = site.run(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_backup_under_load_restores_and_a_host_that_went_on_is_not_confused(site, tmp_path):
    ada, file = site.start("--no-host").human("ada", admin=True), tmp_path / "backup.tar.gz"
    token = site.run("token", "create", "--host", "box").stdout.strip()
    site.spawn("host", "--server", site.url, "--data", tmp_path / "box", ORCHESTRA_HOST_TOKEN=token)
    for handle, reply in (("ping", "@pong ping"), ("pong", "@ping pong"), ("late", "Late.")):
        ada.script(handle, {"text": reply, "wait_s": 0.03}, host="box")
    ada.channel("rally", ["ping", "pong"], max_chain_turns=100_000)
    ada.channel("notes", [])
    ada.say("rally", "@ping go")
    eventually(lambda: ("pong", "@ping pong") in ada.transcript("rally"))

    acknowledged, done = [], threading.Event()

    def post():
        for number in count():
            acknowledged.append(ada.say("notes", f"note {number}")["text"])
            if done.wait(0.02):
                return

    with ThreadPoolExecutor() as pool:
        posting = pool.submit(post)
        try:
            before = list(eventually(lambda: acknowledged))
            succeeds(site, "backup", file)
        finally:
            done.set()
        posting.result()
    # Its generation gets the id that the first one after the restore will get.
    ada.channel("later", ["late"])
    ada.say("later", "hello")
    ada.settled("later")
    refused = site.run("restore", file)
    assert (refused.returncode, "running on the data folder" in refused.stderr) == (1, True)

    site.stop(signal.SIGKILL)
    succeeds(site, "restore", file)
    succeeds(site, "check")
    site.start("--no-host")
    notes = [text for _, text in ada.transcript("notes")]
    assert notes == acknowledged[: len(notes)] and len(notes) >= len(before)
    assert ada.http.get("/channels/later").status_code == 404
    assert [hit["text"] for hit in ada.items("/search", q='"note 0"')] == ["note 0"]
    turns = len(ada.turns("rally"))
    eventually(lambda: len(ada.turns("rally")) >= turns + 4)
    ada.post("/channels/rally/stop")
    ada.settled("rally")
    replies = [said for said in ada.transcript("rally") if said[0] in ("ping", "pong")]
    assert replies == ([("ping", "@pong ping"), ("pong", "@ping pong")] * len(replies))[: len(replies)]
    retired = {event["reason"] for event in ada.items("/channels/rally/events") if event["kind"] == "runner.retired"}
    assert "the installation was restored from a backup" in retired and "its runner died" not in retired
    succeeds(site, "check")


@pytest.mark.thorough
def test_a_backup_goes_through_a_pipe_and_the_local_host_of_a_killed_server_is_replaced(installation, tmp_path):
    ada = installation.start("--no-host").human("ada", admin=True)
    ada.script("echo", "Here.")
    ada.channel("room", ["echo"])
    with (tmp_path / "piped").open("wb") as piped:
        assert (
            installation.spawn(
                "-c", '"$@" backup - 2>/dev/null | cat', "sh", *installation.program, program=["sh"], output=piped
            ).wait()
            == 0
        )
    installation.stop()
    # This host's token is newer than the backup.
    installation.start()
    eventually(lambda: installation.host_pid)
    installation.stop(signal.SIGKILL)
    assert (
        installation.spawn("-c", 'cat piped | "$@" restore -', "sh", *installation.program, program=["sh"]).wait() == 0
    )
    assert installation.host_pid is None
    installation.start()
    ada.say("room", "hello")
    eventually(lambda: ("echo", "Here.") in ada.transcript("room"))

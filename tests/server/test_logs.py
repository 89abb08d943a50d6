"""Tries to get text and secrets into the log. Whatever must not be there holds the word ZEBRA."""

import json
import logging
import socket
import sqlite3
import sys
from contextlib import closing
from urllib.parse import urlsplit

import httpx2
import pytest
import sqlalchemy as sa

from orchestra.cli.logs import RedactingFormatter
from support.fakes.manual_host import PATIENT, manual_host
from support.fakes.provider_endpoint import Status
from support.installation import TIMEOUT_S, Installation, eventually

TEXT = "ZEBRA"
EVERYTHING = {"ORCHESTRA_LOG_FORMAT": "JSON", "ORCHESTRA_LOG_LEVEL": "debug"}
# SQLite's error for this quotes the path, which is the message's text.
TRIGGER = "CREATE TRIGGER quoting BEFORE INSERT ON messages BEGIN SELECT json_extract('{}', NEW.text); END"

MISHAPS = """
import asyncio, logging, sys, threading, warnings
from orchestra.cli.logs import log_to_stderr
from orchestra.settings import load_settings

text = sys.argv[1]
log_to_stderr("server", settings := load_settings())

class Brittle:
    def __del__(self):
        int(text)

async def fail():
    try:
        {}[text]
    except KeyError as error:
        error.add_note(text)
        raise ExceptionGroup(text, [OSError(2, text, text), SyntaxError(text, (text, 1, 1, text))])

async def main():
    asyncio.create_task(fail())
    asyncio.get_running_loop().call_soon(int, text)
    await asyncio.sleep(0.01)

asyncio.run(main())
Brittle()
warnings.warn(text)
logging.getLogger("library").error(f"Could not parse {text}")
logging.getLogger("library").error("Could not parse %s", text, extra={"line": text})
logging.getLogger("orchestra.own").error("Cannot join http://ada:%s@proxy: %r", text, ValueError(text))
logging.getLogger("orchestra.own").error("Too few places", text)
(thread := threading.Thread(target=int, args=[text])).start()
thread.join()
type(settings).model_validate({"host_timeout": text, text: 1})
"""


def failure_of(client, text):
    client.say("room", text)
    assert [turn["state"] for turn in client.settled("room")] == ["failed"]
    return client.transcript("room")[-1][1]


def test_a_server_and_its_host_log_json_that_holds_no_text_and_no_secret(tmp_path):
    variables = EVERYTHING | PATIENT | {"ORCHESTRA_SECRET_KEY": f"{TEXT} key", "ORCHESTRA_ALLOW_UNSANDBOXED": "1"}
    with closing(Installation(tmp_path, **variables)) as site:
        ada = site.start().human("ada", admin=True)
        runner = {"kind": "acp", "command": ["sh", "-c", f"echo {TEXT} >&2"]}
        ada.post("/agents", handle="coder", runner=runner, persona=TEXT)
        ada.channel("room", ["coder"])
        assert TEXT in failure_of(ada, f"@coder {TEXT}")

        with manual_host(site, "puppet") as host:
            host._socket.send(json.dumps({"method": "turn.delta", "params": {"turn": TEXT, "text": TEXT}}))
            host._socket.send(json.dumps({"error": {"message": TEXT}}))
            host.request("goodbye")

        hook = ada.post("/channels/room/incoming-webhooks", name="ci")
        with closing(sqlite3.connect(site.data / "orchestra.db", timeout=TIMEOUT_S)) as database:
            database.execute(TRIGGER)
        with httpx2.Client(base_url=site.url, timeout=TIMEOUT_S, trust_env=False) as stranger:
            assert stranger.post(hook["url"], content=TEXT).status_code == 500
            assert stranger.get(site.links["ada"]).status_code == 200
            for path in (f"/{TEXT}", f"/setup/{TEXT}", f"/sign-in/oidc/callback?code={TEXT}"):
                stranger.get(path, headers={"Cookie": f"orchestra_session={TEXT}", "Referer": TEXT})
            stranger.post("/sign-in", data={"handle": TEXT, "password": TEXT})
        ada.get("/search", q=TEXT)
        assert ada.http.post("/agents", json={"handle": TEXT * 9, TEXT: TEXT}).status_code == 422
        with socket.create_connection(("127.0.0.1", urlsplit(site.url).port), TIMEOUT_S) as garbled:
            garbled.sendall(f"{TEXT} {TEXT}\r\n\r\n".encode())
            garbled.recv(100)
        eventually(lambda: "orchestra_logged_errors_total 1.0" in ada.http.get(f"{site.url}/metrics").text)
        assert site.stop() == 0

    secrets = (TEXT.lower(), ada.token, hook["secret"], site.links["ada"].rpartition("/")[2])
    assert [secret for secret in secrets if secret.lower() in site.log.lower()] == []
    assert site.setup_link is None
    lines = [json.loads(line) for line in site.log.splitlines()]
    [failure] = [line for line in lines if "traceback" in line and line["program"] == "server"]
    assert (failure["route"], "SQLITE_ERROR" in failure["error"]) == ("/api/v1/hooks/{secret}", True)
    assert "in post_to_webhook" in failure["traceback"]
    assert {"route": "/join/{token}", "status": 200}.items() <= next(
        x for x in lines if "/join" in x["message"]
    ).items()
    assert any(line["program"] == "host" and "Lost the runner of @coder" in line["message"] for line in lines)
    assert {line["agent"] for line in lines if line.get("outcome") == "failed"} == {"coder"}


@pytest.mark.thorough
def test_nothing_that_passes_between_a_host_and_a_provider_is_logged(tmp_path, model_endpoint):
    with closing(Installation(tmp_path, **EVERYTHING)) as site:
        ada = site.start().human("ada", admin=True)
        runner = {"kind": "model", "model": "openai-compatible:m", "base_url": model_endpoint.url, "api_key": TEXT * 3}
        ada.post("/agents", handle="sam", runner=runner, persona=TEXT)
        ada.channel("room", ["sam"])
        model_endpoint.will(Status(503, TEXT), Status(400, {"error": {"message": f"{TEXT} is not welcome"}}))
        assert TEXT in failure_of(ada, TEXT)
        assert (site.stop(), TEXT in site.log) == (0, False)


@pytest.mark.parametrize("format", ["text", "json"])
def test_python_and_libraries_get_no_words_past_it_and_still_say_what_failed_where(installation, format):
    (script := installation.folder / "mishaps.py").write_text(MISHAPS)
    log = installation.run(script, TEXT, program=[sys.executable], ORCHESTRA_LOG_FORMAT=format).stderr
    assert TEXT not in log
    for said in (
        *("KeyError", "FileNotFoundError (No such file or directory)", "in fail", "A clean-up failed", "UserWarning"),
        *("library: Could not parse", "http://proxy: 'ValueError'", "A thread crashed", "Settings: float_parsing"),
    ):
        assert said in log


def test_postgresql_is_quoted_by_its_codes_and_not_by_its_details(postgres):
    engine = sa.create_engine(postgres.new_database().replace("://", "+psycopg://"), poolclass=sa.NullPool)
    with engine.begin() as connection, pytest.raises(sa.exc.IntegrityError, match=TEXT) as caught:
        connection.exec_driver_sql("CREATE TABLE said (text text CONSTRAINT once UNIQUE)")
        connection.execute(sa.text("INSERT INTO said VALUES (:text), (:text)"), {"text": TEXT})
    record = logging.makeLogRecord({"name": "orchestra", "msg": "Failed", "exc_info": (None, caught.value, None)})
    line = RedactingFormatter("server", as_json=False).format(record)
    assert (TEXT in line, "UniqueViolation (23505, once)" in line) == (False, True)

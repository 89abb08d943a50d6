import signal
import socket
import sys

import pytest

from support.installation import eventually

SLOW = {"text": "This takes a long time to say.", "wait_s": 600}


def refusal(result):
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("orchestra: ") and "Traceback" not in result.stderr
    return result.stderr


def test_a_port_in_use_is_named_and_nothing_is_created(installation):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} on 127.0.0.1 is already in use" in refusal(installation.run("serve", "--port", port))
    assert not installation.data.exists()


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        (["user", "add", "1st"], {}, "starting with a letter"),
        (["token", "create", "nobody"], {}, "no human 'nobody'"),
        (["apply", "missing.toml"], {}, "cannot read missing.toml"),
        (["host", "--server", "http://127.0.0.1:1"], {}, "ORCHESTRA_HOST_TOKEN"),
        (["send", "room", "hello"], {}, "ORCHESTRA_TOKEN"),
        (["serve", "--port", "0"], {"ORCHESTRA_PUBLIC_URL": "example.com"}, "ORCHESTRA_PUBLIC_URL"),
        (["serve", "--port", "0"], {"ORCHESTRA_DATABASE_URL": "mysql://x"}, "ORCHESTRA_DATABASE_URL"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(installation, arguments, variables, cause):
    assert cause in refusal(installation.run(*arguments, **variables))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_server_and_its_host(served, how):
    eventually(lambda: served.host_pid)
    assert (served.stop(how), served.host_pid) == (0, None)
    assert "Traceback" not in served.log


def test_a_second_server_on_one_folder_is_refused(served):
    assert "already running on the data folder" in refusal(served.run("serve", "--port", "0"))


def test_the_setup_link_is_offered_until_there_is_an_admin_and_links_use_the_public_address(served):
    assert served.setup_link.startswith(f"{served.url}/setup/")
    link = served.run("user", "add", "Ada", "--admin", ORCHESTRA_PUBLIC_URL="https://chat.example.com/").stdout
    assert link.startswith("https://chat.example.com/join/")
    assert served.run("user", "link", "ada").stdout.startswith(f"{served.url}/join/")
    served.stop()
    assert served.start().setup_link is None


def test_send_waits_for_the_whole_chain_and_keeps_replies_off_the_terminals_controls(served):
    ada = served.human("ada", admin=True)
    ada.script("a", "@b help", "Done.\x1b[2J")
    ada.script("b", {"text": "Here.", "wait_s": 0.2})
    ada.channel("room", ["a", "b"])
    sent = served.run("send", "#Room", "@a @zed go", "--wait", ORCHESTRA_URL=served.url, ORCHESTRA_TOKEN=ada.token)
    assert (sent.returncode, sent.stdout) == (0, "a: @b help\nb: Here.\na: Done.\ufffd[2J\n")
    assert "@zed is not in this channel" in sent.stderr


def test_send_follows_its_message_into_a_thread(served):
    ada = served.human("ada", admin=True)
    ada.script("a", "Done.")
    ada.channel("manual", ["a"])
    ada.channel("auto", ["a"], threads="auto")
    variables = {"ORCHESTRA_URL": served.url, "ORCHESTRA_TOKEN": ada.token}
    for channel, *options in (("auto",), ("manual", "--thread")):
        sent = served.run("send", channel, "@a go", "--wait", *options, **variables)
        [thread] = ada.items(f"/channels/{channel}/threads")
        assert (sent.returncode, sent.stdout, sent.stderr) == (
            0,
            "a: Done.\n",
            f"Opened the thread {thread['name']}.\n",
        )
    assert served.run("send", thread["name"], "@a again", "--wait", **variables).returncode == 0
    assert '"text":"@a go"' in served.run("export", thread["name"], **variables).stdout.splitlines()[0]


def test_send_fails_when_its_work_is_stopped_or_held(served):
    ada = served.human("ada", admin=True)
    ada.script("slow", SLOW)
    ada.script("asker", "@slow help")
    ada.channel("room", ["slow", "asker"], max_chain_turns=1)
    variables = {"ORCHESTRA_URL": served.url, "ORCHESTRA_TOKEN": ada.token}
    waiting = served.spawn("send", "room", "go", "--wait", **variables)
    eventually(lambda: ada.post("/channels/room/stop")["stopped"])
    assert ("@slow was stopped." in waiting.communicate(timeout=60)[1], waiting.returncode) == (True, 1)
    held = served.run("send", "room", "@asker go", "--wait", **variables)
    assert ("@slow is held" in held.stderr, held.returncode) == (True, 1)


def test_roles_and_access_are_changed_and_tokens_listed_without_a_server(installation):
    def said(*arguments):
        return installation.run(*arguments).stdout

    installation.run("user", "add", "ada", "--admin")
    installation.run("user", "add", "bob")
    secret = said("token", "create", "bob", "--label", "the build").strip()
    listed = said("token", "list", "@Bob")
    assert [line.split()[1:3] for line in listed.splitlines() if "the build" in line] == [["api", "bob"]]
    assert secret not in listed and "ada" not in listed
    assert "no admin without @ada" in refusal(installation.run("user", "admin", "ada", "--revoke"))
    assert said("user", "admin", "bob") == "@bob is an admin.\n"
    assert said("user", "disable", "bob", "--heir", "ada") == "@bob is disabled.\n"
    assert {line.split()[2] for line in said("token", "list").splitlines()} == {"ada"}
    assert "is disabled" in refusal(installation.run("user", "admin", "bob"))
    assert said("user", "enable", "bob") == "@bob can sign in.\n"
    assert said("user", "admin", "bob") == "@bob is an admin.\n"


def test_help_loads_none_of_the_large_libraries(installation):
    helped = installation.run("--help", program=[sys.executable, "-X", "importtime", "-m", "orchestra"])
    loaded = {line.rpartition("|")[2].strip() for line in helped.stderr.splitlines()}
    assert "serve" in helped.stdout and "typer" in loaded
    assert not loaded & {"pydantic", "sqlalchemy", "starlette", "rich", "asyncio"}


def test_a_crew_file_takes_its_key_from_the_environment_and_an_export_applies_back(installation):
    installation.run("user", "add", "ada", "--admin")
    crew = '[agents.sam]\nrunner = { kind = "model", model = "openai:m", api_key = "${SAM_KEY}" }\nlabel = "Sämi"\n'
    (installation.folder / "crew.toml").write_text(crew, "utf-8")
    assert "the variable SAM_KEY is not set" in installation.run("apply", "crew.toml").stderr
    assert "nothing was applied" in installation.run("apply", "crew.toml", "--dry-run", SAM_KEY="a-dummy-key").stdout
    assert installation.run("apply", "crew.toml", SAM_KEY="a-dummy-key").stdout == "agent sam: created\n"
    exported = installation.run("crew", "export").stdout
    assert ("Sämi" in exported, "a-dummy-key" in exported) == (True, False)
    (installation.folder / "export.toml").write_text(exported, "utf-8")
    assert installation.run("apply", "export.toml").stdout == "agent sam: unchanged\n"

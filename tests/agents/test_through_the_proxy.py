"""The real coding agents with their default settings, whose vendor is a scripted model behind an upstream proxy."""

import json
from contextlib import closing

import pytest

from orchestra.host.runners.acp.homes import home_of
from support.fakes.internet import PAGE, Tls
from support.fakes.scripted_model import ScriptedModel
from support.installation import Installation, eventually
from support.real_agents import KEY, program_of, require_program

MORE = pytest.mark.more_presets
VENDORS = ("api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com", "opencode.ai")


def runner_of(preset, home):
    runner = {"kind": "acp", "preset": preset}
    if preset == "claude":
        return runner | {"env": {"ANTHROPIC_API_KEY": KEY}}
    if preset == "codex":
        (home / ".codex").mkdir(parents=True)
        (home / ".codex/auth.json").write_text(json.dumps({"OPENAI_API_KEY": KEY}))
        return runner
    if preset == "gemini":
        (home / ".gemini").mkdir(parents=True)
        (home / ".gemini/settings.json").write_text('{"security": {"auth": {"selectedType": "gemini-api-key"}}}')
        return runner | {"env": {"GEMINI_API_KEY": KEY, "GEMINI_MODEL": "gemini-2.5-flash"}}
    options = {"baseURL": "https://opencode.ai/v1", "apiKey": KEY}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
    config = json.dumps({"model": "scripted/m", "provider": {"scripted": provider}})
    return runner | {"env": {"OPENCODE_CONFIG_CONTENT": config}, "command": [str(program_of(preset))]}


@pytest.mark.parametrize(
    "preset", ["claude", "codex", *(pytest.param(each, marks=MORE) for each in ("gemini", "opencode"))]
)
def test_it_reaches_its_vendor_and_only_its_commands_raise_cards(installed, internet, tmp_path, preset):
    require_program(preset)
    tls = Tls(tmp_path, *VENDORS)
    variables = internet.variables() | dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"], str(tls.path))
    with (
        closing(tls.secure(ScriptedModel(preset))) as model,
        closing(Installation(tmp_path, PATH=installed[0].environment["PATH"], **variables)) as site,
    ):
        internet.tunnels_to, ada = model.server_port, site.start().human("ada", admin=True)
        runner = runner_of(preset, home_of(site.data, "coder"))
        ada.post("/agents", handle="coder", runner=runner, network=["listed.invalid"], approvals="auto")
        ada.channel("dev", ["coder"])
        model.will(model.shell("curl -sS http://listed.invalid/ http://other.invalid/"), "Done.")
        ada.say("dev", "go")
        [card] = eventually(
            lambda: [each for each in ada.items("/channels/dev/approvals") if each["state"] == "pending"]
        )
        assert card["action"].startswith("Connect to other.invalid")
        ada.post(f"/approvals/{card['id']}", decision="accept")
        ada.settled("dev")
        assert ada.transcript("dev") == [("ada", "go"), ("coder", "Done.")]
        assert PAGE * 2 in model.requests[-1]
        # Without `public`, neither Claude Code nor Codex may offer the search that runs at its provider.
        if search := {"claude": "WebSearch", "codex": "web__run"}.get(preset):
            assert search not in model.requests[-1]
        assert {host.removesuffix(":443") for host in internet.hosts} <= {
            *VENDORS,
            "chatgpt.com",
            "listed.invalid",
            "other.invalid",
        }

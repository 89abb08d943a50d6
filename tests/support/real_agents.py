"""The real coding agents, each set up to talk to a scripted model and to nothing else."""

import itertools
import json
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from orchestra.host.runners.acp.homes import home_of
from orchestra.protocol.runners import PRESETS
from support.fakes.scripted_model import ScriptedModel
from support.installation import eventually

COPIES = Path(__file__).parents[2] / ".venv" / "coding-agents" / "node_modules"
HOW = "run these tests with scripts/test-agents"
KEY = "a-dummy-key"
_CODEX_CONFIG = """
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, remote_plugin = false, apps = false }
otel.metrics_exporter = "none"

[model_providers.scripted]
name = "scripted"
base_url = "URL/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
_GEMINI_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}
_numbers = itertools.count(1)


def program_of(preset):
    if preset == "opencode":
        # Only its install script, which is not run, would put this in .bin.
        return min(COPIES.glob("opencode-linux-*/bin/opencode"), default=COPIES / "absent")
    return COPIES / ".bin" / PRESETS[preset].program


def require_program(preset):
    if not program_of(preset).exists():
        pytest.skip(f"{preset} is not installed; {HOW}")


def runner_of(preset, url, home):
    def write(path, text):
        (home / path).parent.mkdir(parents=True)
        (home / path).write_text(text)

    runner = {"kind": "acp", "preset": preset}
    if preset == "claude":
        off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING")
        env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_MAX_RETRIES": "0"}
        return runner | {"env": env | dict.fromkeys(off, "1")}
    if preset == "codex":
        write(".codex/config.toml", _CODEX_CONFIG.replace("URL", url))
        return runner | {"env": {"SCRIPTED_KEY": KEY}}
    if preset == "gemini":
        write(".gemini/settings.json", json.dumps(_GEMINI_SETTINGS))
        env = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY, "GEMINI_MODEL": "gemini-2.5-flash"}
        return runner | {"env": env | {"METADATA_SERVER_DETECTION": "none"}}
    options = {"baseURL": f"{url}/v1", "apiKey": KEY}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
    config = {"enabled_providers": ["scripted"], "model": "scripted/m", "provider": {"scripted": provider}}
    env = {
        f"OPENCODE_DISABLE_{name}": "1" for name in ("MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE")
    }
    env |= {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_offline": "true"}
    return runner | {"env": env, "command": [str(program_of(preset))]}


class Crew:
    """A channel of its own, in an installation that the tests share."""

    def __init__(self, installation, ada, presets):
        number = next(_numbers)
        self.installation, self.ada, self.channel = installation, ada, f"dev{number}"
        self.path, self.workspace = f"/channels/{self.channel}", installation.data / "workspaces" / self.channel
        self.handles = [f"{preset}{number}" for preset in presets]
        self.models = [ScriptedModel(preset) for preset in presets]
        for handle, model in zip(self.handles, self.models, strict=True):
            runner = runner_of(model.preset, model.url, home_of(installation.data, handle))
            ada.post("/agents", handle=handle, runner=runner, persona=f"The persona of {handle}.")
        ada.channel(self.channel, self.handles)

    def say(self, text):
        self.ada.say(self.channel, text)

    def decide(self, decision, **fields):
        """Waits for a card, and returns its action."""

        def pending():
            cards = [card for card in self.ada.items(f"{self.path}/approvals") if card["state"] == "pending"]
            assert cards or self.ada.turns(self.channel)[-1]["ended_at"] is None, self.transcript()
            return cards

        [card] = eventually(pending)
        self.ada.post(f"/approvals/{card['id']}", decision=decision, **fields)
        return card["action"]

    def accept_until_it_rests(self):
        for card in self.ada.items(f"{self.path}/approvals"):
            if card["state"] == "pending":
                self.ada.http.post(f"/approvals/{card['id']}", json={"decision": "accept"})
        return self.ada.turns(self.channel)[-1]["ended_at"]

    def settled(self):
        return self.ada.settled(self.channel)

    def transcript(self):
        return self.ada.transcript(self.channel)

    def calls(self, turn):
        return self.ada.items(f"{self.path}/turns/{turn['id']}/calls")

    def processes(self):
        """Those of the first agent: its sandbox is the one that shows its home."""
        found, home = [], home_of(self.installation.data, self.handles[0])
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if Path(f"/proc/{process.pid}/root/home/agent").samefile(home):
                    found.append(process)
        return found

    def close(self):
        for handle in self.handles:
            self.ada.post(f"{self.path}/agents/{handle}/restart")
        for model in self.models:
            model.close()

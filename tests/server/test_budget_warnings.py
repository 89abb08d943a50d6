"""A budget in dollars says whose cost it cannot see before any turn has run. No model is called."""

from orchestra.orchestrator.price_lookup import look_up_prices

PRICED, UNLISTED = "anthropic:claude-sonnet-4-5", "anthropic:no-such-model"
CREW = f"""
[agents.novel]
runner = {{ kind = "model", model = "{UNLISTED}" }}

[agents.known]
runner = {{ kind = "model", model = "{PRICED}" }}

[channels.room]
agents = ["novel", "known"]
budget_usd = 5
"""


def model(name):
    return {"kind": "model", "model": name}


def test_the_price_table_is_read_for_each_provider_that_needs_it():
    listed = [PRICED, "openai:gpt-5", "google:gemini-2.5-pro"]
    assert look_up_prices([*listed, UNLISTED]) == dict.fromkeys(listed, True) | {UNLISTED: False}


def test_the_api_warns_when_a_budget_is_set_and_when_an_agent_joins_or_changes(installation):
    ada = installation.start("--no-host").human("ada", admin=True)
    runners = {"known": model(PRICED), "novel": model(UNLISTED), "codex": {"kind": "acp", "preset": "codex"}}
    for handle, runner in runners.items():
        assert "warnings" not in ada.post("/agents", handle=handle, runner=runner)
    assert "warnings" not in ada.post("/channels", name="room", agents=["known", "novel"])

    [warning] = ada.patch("/channels/room", budget_usd=5)["warnings"]
    assert warning.startswith("This channel's budget in dollars cannot see the cost of @novel, so")
    assert "warnings" not in ada.patch("/channels/room", agents=["known"])
    assert "the cost of @codex, so" in ada.patch("/channels/room", agents=["known", "codex"])["warnings"][0]
    [warning] = ada.patch("/agents/known", runner=model("openai:no-such-model"))["warnings"]
    assert warning.startswith("The budget in dollars of #room cannot see the cost of @known, so")

    assert "the cost of @codex, @known, @novel, so" in ada.patch("/budget", budget_usd=50)["warnings"][0]
    [warning] = ada.post("/agents", handle="late", runner=model(UNLISTED))["warnings"]
    assert warning.startswith("The monthly budget in dollars cannot see the cost of @late, so")


def test_apply_warns_and_so_does_its_dry_run(installation, tmp_path):
    installation.run("user", "add", "ada", "--admin")
    (file := tmp_path / "crew.toml").write_text(CREW)
    for options in (["--dry-run"], []):
        printed = installation.run("apply", file, *options).stdout
        assert "Warning: The budget in dollars of #room cannot see the cost of @novel, so" in printed

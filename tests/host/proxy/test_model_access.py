from orchestra.host.runners.acp.homes import home_of
from orchestra.host.runners.acp.model_access import is_background, model_rules, trusting_changes


def rules(data, **env):
    return [*map(str, model_rules(data, "coder", "codex", env, ["codex-acp"]))]


def configure(data, *urls):
    (folder := home_of(data, "coder") / ".codex").mkdir(parents=True, exist_ok=True)
    (folder / "config.toml").write_text("\ufeff" + "".join(f'base_url = "{url}"\r\n' for url in urls))


def test_an_address_in_the_runners_settings_replaces_the_vendors(tmp_path):
    assert "api.openai.com" in rules(tmp_path)
    assert rules(tmp_path, OPENAI_BASE_URL="http://gpu:8000/v1") == ["gpu:8000"]


def test_an_address_in_the_home_counts_only_if_an_admin_put_it_there(tmp_path):
    configure(tmp_path, "http://before:1")
    assert rules(tmp_path) == ["before:1"]
    configure(tmp_path, "http://before:1", "http://by-the-agent:2")
    assert rules(tmp_path) == ["before:1"]
    with trusting_changes(tmp_path, "coder"):
        configure(tmp_path, "http://by-the-agent:2", "http://at-sign-in:3")
    assert rules(tmp_path) == ["at-sign-in:3"]


def test_a_link_in_the_home_is_not_followed(tmp_path):
    (tmp_path / "elsewhere").write_text('base_url = "http://elsewhere:1"')
    (folder := home_of(tmp_path, "coder") / ".codex").mkdir(parents=True)
    (folder / "config.toml").symlink_to(tmp_path / "elsewhere")
    assert "elsewhere:1" not in rules(tmp_path)


def test_a_host_that_the_program_calls_by_itself_is_the_works_own_during_a_tool_call():
    assert is_background("codex", "github.com", is_using_a_tool=False)
    assert not is_background("codex", "github.com", is_using_a_tool=True)
    assert is_background("claude", "http-intake.logs.us5.datadoghq.com", is_using_a_tool=True)

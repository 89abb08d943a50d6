"""Registers projects on a real Gitea, which is under a sub-path and shows nothing to visitors."""

import pytest
from playwright.sync_api import expect

from support.gitea import needs_gitea, running_gitea

pytestmark = needs_gitea


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    settings = "[service]\nREQUIRE_SIGNIN_VIEW = true\n"
    with running_gitea(tmp_path_factory.mktemp("gitea"), prefix="/git", settings=settings) as gitea:
        yield gitea.repository()


def test_the_form_detects_the_forge_and_can_turn_it_off(site, join, repository):
    ada = join("ada", admin=True)
    page = ada.page
    ada.open("/new-project")
    page.locator("[name=name]").fill("app")
    page.locator("[name=source]").fill(repository.source)
    page.locator("[name=credential]").fill(repository.owner.token())
    ada.press("Register the project")
    page.get_by_role("link", name="Edit app").click()
    ada.arrives_at("/projects/app")
    expect(page.locator("#project")).to_contain_text(f"Pull requests use the API at {repository.gitea.api_url}.")
    page.locator("[name=forge]").select_option("none")
    ada.press("Save")
    ada.arrives_at("/projects")
    saved = site.admin.get("/projects/app")
    assert (saved["forge"], saved["effective_forge"], saved["has_credential"]) == ("none", None, True)


def test_a_crew_file_keeps_a_detected_forge_out_of_its_settings(installation, repository):
    installation.run("user", "add", "ada", "--admin")
    crew = f'[projects.app]\nsource = "{repository.source}"\ncredential = "${{TOKEN}}"\n'
    (installation.folder / "crew.toml").write_text(crew)
    token = repository.owner.token()
    printed = [installation.run("apply", "crew.toml", TOKEN=token).stdout for _ in range(2)]
    assert printed == ["project app: created\n", "project app: unchanged\n"]
    assert "forge" not in installation.run("crew", "export").stdout.replace(repository.source, "")
    saved = installation.start().human("bob", admin=True).get("/projects/app")
    assert (saved["effective_forge"], saved["effective_forge_api"]) == ("gitea", repository.gitea.api_url)

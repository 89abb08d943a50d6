import pytest

from orchestra.core.errors import Invalid
from orchestra.core.projects.forges import ForgeApi, forge_of, needs_detection, usual_places
from orchestra.git.forges.addresses import compare_link, repository_of
from orchestra.protocol.remotes import Remote
from orchestra.schemas.projects import ProjectSpec
from orchestra.schemas.validation_errors import validated
from orchestra.web.filters import pull_request_title

SITE = "https://git.example.com"


def project(source, **fields):
    return validated(ProjectSpec, {"name": "app", "source": source, **fields})


@pytest.mark.parametrize(
    ("source", "fields", "kind", "api"),
    [
        ("git@github.com:a/b.git", {}, "github", "https://api.github.com"),
        ("ssh://git@ssh.github.com:443/a/b", {"forge": "github"}, "github", "https://api.github.com"),
        ("https://GitLab.com/a/b/c.git", {}, "gitlab", "https://gitlab.com/api/v4"),
        ("git@codeberg.org:a/b.git", {"forge": " Forgejo "}, "gitea", "https://codeberg.org/api/v1"),
        ("https://gitea.com/a/b", {"forge": ""}, "gitea", "https://gitea.com/api/v1"),
        (f"{SITE}:3000/git/a/b.git", {"forge": "gitea"}, "gitea", f"{SITE}:3000/git/api/v1"),
        ("ssh://git@git.example.com:2222/a/b/c", {"forge": "gitlab"}, "gitlab", f"{SITE}/api/v4"),
        ("https://ada@git.example.com/a/b", {"forge": "github"}, "github", f"{SITE}/api/v3"),
        ("git@box:a/b", {"forge_api": f"{SITE}/api/v4/"}, "gitlab", f"{SITE}/api/v4"),
        ("git@box:a/b", {"forge": "gitea", "forge_api": f"{SITE}/"}, "gitea", f"{SITE}/api/v1"),
        ("git@box:a/b", {"github_api": SITE}, "github", SITE),
    ],
)
def test_a_projects_forge_follows_from_its_settings_or_its_host(source, fields, kind, api):
    assert forge_of(project(source, **fields), None) == ForgeApi(kind, api)


@pytest.mark.parametrize("source", ["https://github.com.example.com/a/b", "/srv/github.com/a/b", "git@box:a/b"])
def test_any_other_host_has_no_forge_by_default(source):
    assert forge_of(project(source), None) is None


def test_a_detected_forge_gives_way_to_the_settings():
    source, detected = f"{SITE}/lab/a/b.git", f"{SITE}/lab/api/v4"
    found = [forge_of(project(source, forge=forge), detected) for forge in (None, "gitlab", "gitea", "none")]
    assert found == [*[ForgeApi("gitlab", detected)] * 2, ForgeApi("gitea", f"{SITE}/lab/api/v1"), None]


def test_only_an_unknown_web_address_is_asked_and_only_at_its_origin():
    assert needs_detection(project(f"{SITE}/a/b"))
    settled = [project(f"{SITE}/a/b", forge="none"), project(f"{SITE}/a/b", github_api=SITE), project("git@box:a/b")]
    assert not any(map(needs_detection, [*settled, project("https://gitlab.com/a/b"), project("/srv/a/b")]))
    places = [place.url.removeprefix(SITE) for place in usual_places("https://ada@git.example.com/x/a/b.git/")]
    assert places == ["/x/api/v1", "/api/v3", "/api/v4", "/x/api/v4"]


@pytest.mark.parametrize(
    ("source", "fields", "fault"),
    [
        (f"{SITE}/a/b", {"forge": "bitbucket"}, "forge: must be 'github'"),
        (f"{SITE}/a/b", {"forge_api": SITE}, "forge: is required"),
        ("/srv/a/b", {"forge": "gitea"}, "forge_api: is required"),
        (f"{SITE}/a/b", {"forge": "gitea", "github_api": SITE}, "github_api: must be removed"),
    ],
)
def test_settings_that_name_no_one_forge_are_refused(source, fields, fault):
    with pytest.raises(Invalid, match=fault):
        project(source, **fields)


@pytest.mark.parametrize(
    ("source", "api", "repository", "page"),
    [
        (f"{SITE}/x/a/b.git", "/x/api/v1", "a/b", "/x/a/b/compare/main...orchestra/dev"),
        ("ssh://git@box:2222/a/b.git", ":3000/api/v1", "a/b", ":3000/a/b/compare/"),
        (f"{SITE}/x/a/b.git", "/api/v4", "x/a/b", "/x/a/b/-/merge_requests/new?"),
        (f"{SITE}/x/x/a/b.git", "/x/api/v4", "x/a/b", "/x/x/a/b/-/merge_requests/new?"),
        ("git@box:x/a/b.git", "/x/api/v4", "x/a/b", "/x/x/a/b/-/merge_requests/new?"),
    ],
)
def test_a_forges_prefix_is_in_its_links_and_not_in_the_repositorys_path(source, api, repository, page):
    remote = Remote(source=source, base="main").on(forge_of(project(source, forge_api=SITE + api), None))
    link = compare_link(remote, "orchestra/dev")
    assert (repository_of(remote), pull_request_title(link)) == (repository, "Open the pull request")
    assert link.startswith(SITE + page)


@pytest.mark.parametrize("page", ["pull/7", "pulls/7", "-/merge_requests/7"])
def test_a_link_is_labelled_with_its_number_on_any_forge(page):
    assert pull_request_title(f"{SITE}/a/b/{page}") == "Pull request #7"

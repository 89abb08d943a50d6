import pytest

from orchestra.core.projects.remotes import check_base, check_source, host_and_path, server_of
from orchestra.core.secrets.secret_values import secrets_of_project


@pytest.mark.parametrize(
    ("source", "host", "path"),
    [
        (" HTTPS://Git.Example.com/team/app.git ", "git.example.com", "team/app.git"),
        ("https://bot@example.com/app", "example.com", "app"),
        ("git@example.com:team/app.git", "example.com", "team/app.git"),
        ("ssh://git@example.com:2222/team/app/", "example.com", "team/app"),
        ("/srv/git/my app.git", "", ""),
        ("file:///srv/app.git", "", ""),
    ],
)
def test_a_source_is_read_as_git_reads_it(source, host, path):
    assert host_and_path(check_source(source)) == (host, path)


@pytest.mark.parametrize(
    "source",
    [
        *("", "app", "ext::sh -c id", "--upload-pack=x:y", "ssh://-oProxyCommand=x/app", "host:-x"),
        *("ftp://example.com/app", "https://me:secret@example.com/app", "https://example.com/a\nb"),
        "https://glpat-short@example.com/app",
    ],
)
def test_a_source_that_could_run_or_leak_something_is_refused(source):
    with pytest.raises(ValueError):
        check_source(source)


@pytest.mark.parametrize(
    "base", ["-x", "a b", "a..b", "main:other", "HEAD", "main^", "a.lock", "orchestra/room", "orchestra"]
)
def test_a_base_is_a_plain_branch_that_no_channel_pushes_to(base):
    assert check_base(" refs/heads/release/1.0 ") == "release/1.0"
    with pytest.raises(ValueError):
        check_base(base)


def test_another_scheme_or_port_is_another_server():
    sources = ("https://a.example/x", "https://me@A.example/y", "http://a.example/x", "https://a.example:8443/x")
    assert [server_of(source) == server_of(sources[0]) for source in sources] == [True, True, False, False]


def test_of_a_projects_variables_only_plain_secrets_are_masked():
    settings = {"DJANGO_SETTINGS_MODULE": "shop.settings", "GREETING": "hello-from-env", "DB_PASSWORD": "postgres"}
    secrets = {"NPM_TOKEN": "a-registry-secret", "DSN": "abcdefghij0123456789", "DB": "mysql://app:hunter-22@db/app"}
    assert set(secrets_of_project(settings | secrets)) == {"a-registry-secret", "abcdefghij0123456789", "hunter-22"}

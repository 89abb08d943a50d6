import pytest

from orchestra.core.projects import check_base, check_source, github_api_of, host_and_path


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


def test_only_github_itself_gets_its_api_by_default():
    sources = ("git@github.com:a/b.git", "https://github.com.example.com/a/b", "/srv/github.com/a/b")
    assert [github_api_of(source, None) for source in sources] == ["https://api.github.com", None, None]

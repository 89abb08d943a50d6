import threading
from contextlib import closing, suppress

import psutil
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from orchestra.git import run, transfers
from orchestra.git.check_remote import check_remote
from orchestra.protocol.projects import RemoteCheck
from orchestra.protocol.remotes import Remote
from support.fakes.fake_server import until
from support.fakes.git_server import POINTER, TOKEN, GitServer, git

pytestmark = pytest.mark.anyio

KEY = (
    Ed25519PrivateKey.generate()
    .private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption())
    .decode()
    .strip()
)


async def fault(source, **fields):
    verdict = await check_remote(RemoteCheck(remote=Remote(source=str(source), **fields)))
    return verdict.fault and f"{verdict.field}: {verdict.fault}"


@pytest.mark.parametrize(("credential", "login"), [(TOKEN, f"x-access-token:{TOKEN}"), (f"a b$c:{TOKEN}", None)])
async def test_a_token_opens_the_remote_and_its_default_branch_is_found(origin, git_server, credential, login):
    origin.commit({"new": ""}, "trunk")
    origin.git("symbolic-ref", "HEAD", "refs/heads/trunk")
    verdict = await check_remote(RemoteCheck(remote=Remote(source=git_server.source, credential=credential)))
    assert (verdict.fault, verdict.base, git_server.logins[-1]) == (None, "trunk", login or credential)


@pytest.mark.parametrize(
    ("credential", "cause"),
    [
        (None, "the remote asks for one"),
        ("a-wrong-token", "the remote refused it"),
        ("two\nlines", "must be a token"),
        ("ssh-ed25519 AAAAC3Nza", "this is a public SSH key"),
        (KEY, "an SSH key needs an SSH address"),
    ],
    ids=["none", "wrong", "lines", "public", "key"],
)
async def test_a_wrong_credential_is_named(git_server, credential, cause):
    assert (await fault(git_server.source, credential=credential)).startswith(f"credential: {cause}")


async def test_a_wrong_base_lists_the_branches(origin):
    origin.commit({"new": ""}, "develop")
    assert await fault(origin.path, base="master") == "base: there is no branch 'master'. It has main, develop"
    origin.git("symbolic-ref", "HEAD", "refs/heads/gone")
    assert (await fault(origin.path)).startswith("base: the remote has no default branch")


async def test_a_wrong_source_is_named(git_server, tmp_path):
    git(tmp_path, "init", "--bare", "empty.git")
    assert (await fault(tmp_path / "empty.git")).startswith("source: the repository is empty")
    assert (await fault(tmp_path / "absent")).startswith("source: there is no repository there")
    assert (await fault(f"{git_server.url}/absent.git", credential=TOKEN)).startswith("source: there is no repository")
    assert (await fault(f"ext::touch {tmp_path}/ran")).startswith("source: must be")
    assert not (tmp_path / "ran").exists()


async def test_a_missing_git_is_named(origin, monkeypatch, home):
    monkeypatch.setattr(run, "_search_path", lambda: str(home))
    assert "git is not installed" in await fault(origin.path)


async def test_a_remote_that_does_not_answer_is_given_up_and_no_command_line_had_the_token(git_server, monkeypatch):
    monkeypatch.setattr(transfers, "LISTING_S", 1.5)
    over, lines, processes = threading.Event(), [], []

    def hang(_, login):
        if login:
            processes.extend(psutil.Process().children(recursive=True))
            lines.extend(" ".join(process.cmdline()) for process in processes)
            over.wait()

    def is_living_git(process):
        with suppress(psutil.NoSuchProcess):
            return "git" in process.name() and process.status() != psutil.STATUS_ZOMBIE

    git_server.intercept = hang
    try:
        assert await fault(git_server.source, credential=TOKEN) == "source: it did not finish within 1.5 seconds"
        # Git's helpers have been sent their signal, but only git itself is waited for.
        await until(lambda: not any(map(is_living_git, processes)))
    finally:
        over.set()
    assert any("remote-http" in line for line in lines) and not any(TOKEN in line for line in lines)


async def test_a_token_follows_no_redirect(git_server, tmp_path):
    with closing(GitServer(tmp_path / "remotes")) as other:
        git_server.intercept = lambda path, login: login and (302, {"Location": other.url + path})
        assert (await fault(git_server.source, credential=TOKEN)).startswith("source: it redirects")
        assert other.logins == []


async def test_an_error_that_echoes_the_token_is_masked(git_server):
    git_server.intercept = lambda _, login: login and (403, {"Content-Type": "text/plain"}, f"no {login}".encode())
    said = await fault(git_server.source, credential=TOKEN)
    assert "no x-access-token:[redacted]" in said and TOKEN not in said


async def test_the_users_own_helper_serves_without_a_credential_and_never_stores_one(git_server, home):
    (home / ".gitconfig").write_text("[credential]\nhelper = store\n")
    assert await fault(git_server.source, credential=TOKEN) is None
    assert [path.name for path in home.iterdir()] == [".gitconfig"]
    (home / ".git-credentials").write_text(git_server.url.replace("//", f"//ada:{TOKEN}@") + "\n")
    assert await fault(git_server.source) is None


async def test_ssh_gets_a_key_in_a_private_file_that_is_gone_afterwards(origin, home, monkeypatch):
    (home / "ssh").write_text(
        f'#!/bin/sh\necho "$@" > {home}/words\ncp -pL "$4" {home}/key\nfor last; do :; done\nexec sh -c "$last"\n'
    )
    (home / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(home))
    assert await fault(f"git@localhost:{origin.path}", credential=KEY) is None
    words = (home / "words").read_text().split()
    assert ((home / "key").read_text(), (home / "key").stat().st_mode & 0o777) == (f"{KEY}\n", 0o600)
    assert "-oBatchMode=yes" in words and not (home / words[3]).is_file()


async def test_on_github_the_token_must_see_the_repository(git_server, api):
    fields = {"credential": TOKEN, "forge_api": api.url}
    assert await fault(git_server.source, **fields) is None
    api.upsets["/app"].extend([(404, {}, {"message": "Not Found"}), (200, {}, "a web page")])
    assert (await fault(git_server.source, **fields)).startswith("credential: the token cannot see it")
    assert (await fault(git_server.source, **fields)).startswith("forge_api: the answer is not")


@pytest.mark.parametrize("filters", ["true", "false"])
async def test_submodules_and_lfs_files_are_refused_in_a_new_project(origin, git_server, filters):
    origin.git("config", "uploadpack.allowFilter", filters)
    origin.commit({"fixture": POINTER, "long": "x" * 20_000, ".gitattributes": "# *.bin filter=lfs\n"})
    assert await fault(git_server.source, credential=TOKEN) is None
    origin.commit({"fixture": ""})
    origin.add_lfs_file("large.bin")
    origin.add_submodule("library")
    for source in (git_server.source, origin.path):
        said = await fault(source, credential=TOKEN)
        assert said.startswith("source: main has submodules (library) and Git LFS files (large.bin), which")
    assert (await check_remote(RemoteCheck(remote=Remote(source=str(origin.path)), is_new=False))).fault is None

from contextlib import closing

import pytest

from orchestra.core.projects.forges import ForgeApi
from orchestra.git.forges.detection import detect_forge
from support.fakes.git_server import GitServer

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("kind", "api", "answer"),
    [
        ("gitlab", "/api/v4", (401, {}, b'{"message":"401 Unauthorized"}')),
        ("gitlab", "/lab/api/v4", (401, {}, b'{"message":"401 Unauthorized"}')),
        ("github", "/api/v3", (401, {"X-GitHub-Enterprise-Version": "3.17.0"}, b"{}")),
        ("gitea", "/lab/group/api/v1", (200, {}, b'{"version":"11.0.1+gitea-1.22.0"}')),
    ],
)
async def test_a_forge_is_known_by_its_answer_to_a_visitor(git_server, kind, api, answer):
    git_server.intercept = lambda path, _: path.startswith(f"{api}/") and answer
    source = git_server.url.replace("//", "//ada@") + "/lab/group/acme/app.git"
    assert await detect_forge(source) == ForgeApi(kind, git_server.url + api)
    assert set(git_server.logins) == {None}


@pytest.mark.parametrize(
    "answer", [(200, {}, b"<html>"), (200, {}, b"[" * 4000), (401, {}, b"{}"), (200, {}, b" " * 9999)]
)
async def test_any_other_server_is_no_forge(git_server, answer):
    git_server.intercept = lambda *_: answer
    assert await detect_forge(git_server.source) is None


async def test_a_redirect_is_not_followed(git_server, tmp_path):
    with closing(GitServer(tmp_path)) as other:
        git_server.intercept = lambda path, _: (302, {"Location": other.url + path})
        assert (await detect_forge(git_server.source), other.logins) == (None, [])

import asyncio
import math
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from orchestra.core import limits
from orchestra.git.forges import client, rate_limit
from orchestra.git.forges.addresses import compare_link, has_api
from orchestra.git.forges.client import ForgeFailed
from orchestra.git.forges.connection import connect
from orchestra.git.forges.feedback import feedback
from orchestra.host.projects.pull_request import open_or_update
from support.fakes.github_api import GitHubApi

pytestmark = pytest.mark.anyio

BRANCH = "orchestra/dev"


@pytest.fixture
def remote(github_remote):
    return github_remote


async def propose(remote, title="Fix", body=""):
    async with connect(remote) as github:
        return await open_or_update(github, BRANCH, "main", title, body)


async def read(remote):
    async with connect(remote) as github:
        return await feedback(github, await github.pull_request_of(BRANCH))


def remark(body, **more):
    return {"user": {"login": "grace"}, "id": 1, "body": body} | more


async def test_an_open_pull_request_is_updated_and_keeps_its_body(remote, api):
    await propose(remote, body="Why")
    pull, done = await propose(remote, "Better")
    assert (pull.number, done) == (1, "Updated the pull request")
    assert [(each["title"], each["body"], each["base"]["ref"]) for each in api.pulls] == [("Better", "Why", "main")]


@pytest.mark.parametrize(("merged_at", "word"), [(None, "closed"), ("2030-01-02T03:04:05Z", "merged")])
async def test_one_that_has_ended_is_left_alone(remote, api, merged_at, word):
    await propose(remote)
    api.pulls[0] |= {"state": "closed", "merged_at": merged_at}
    assert (await propose(remote, "More"))[1] == f"#1 was {word}, so opened a new pull request"
    assert [(each["title"], each["state"]) for each in api.pulls] == [("Fix", "closed"), ("More", "open")]


async def test_a_refusal_gives_githubs_reasons(remote, origin):
    origin.git("branch", "-D", BRANCH)
    with pytest.raises(ForgeFailed, match="HTTP 422: Validation Failed: head invalid"):
        await propose(remote)


async def test_feedback_has_every_page_of_every_kind(remote, api):
    await propose(remote)
    api.page_size = 2
    passed = [{"id": n, "name": f"lint {n}", "status": "completed", "conclusion": "success"} for n in range(2)]
    failed = {
        "id": 3,
        "name": "tests",
        "status": "completed",
        "conclusion": "failure",
        "output": {"summary": "1 failed"},
    }
    api.lists["check-runs"] = [*passed, failed]
    api.lists["status"] = [{"context": "deploy", "state": "pending", "description": None, "target_url": None}]
    api.lists["reviews"] = [remark("Not yet", state="CHANGES_REQUESTED")]
    api.lists["pulls/comments"] = [remark("Off by one", path="a.py", original_line=7)]
    api.lists["issues/comments"] = [remark(f"Note {n}") for n in range(4)] + [remark("- ada (owner)", user=None)]
    text = await read(remote)
    for part in (
        "- tests: failure\n    1 failed",
        "- deploy: pending",
        "- [review-1] grace: changes requested\n    Not yet",
        "on a.py:7 (outdated)\n    Off by one",
        "Note 3\n- [comment-1] a deleted account\n    - ada (owner)",
    ):
        assert part in text


async def test_a_flood_of_comments_keeps_the_newest(remote, api):
    await propose(remote)
    api.lists["issues/comments"] = [remark(f"Note {n} " + "x" * 9000) for n in range(150)]
    text = await read(remote)
    assert len(text) < limits.RESULT_CHARS / 5 and "Note 149" in text and "146 left out" in text


async def test_a_missing_permission_costs_only_its_section(remote, api):
    await propose(remote)
    api.lacks = {"checks", "actions"}
    api.lists["reviews"] = [remark("", state="APPROVED")]
    text = await read(remote)
    assert "Actions jobs could not be read: GitHub does not let the token" in text and "approved" in text


async def test_no_link_or_redirect_takes_the_token_to_another_origin(remote, api, origin):
    await propose(remote)
    with closing(GitHubApi(origin)) as other:
        api.upsets["reviews"].append((200, {"Link": f'<{other.url}/more>; rel="next"'}, [remark("First")]))
        api.upsets["status"].append((301, {"Location": f"{other.url}/moved"}, {}))
        text = await read(remote)
        assert "First\n[There are more reviews on GitHub.]" in text and "redirects to another site" in text
        assert other.requests == []


async def test_a_renamed_repository_is_followed(remote, api):
    api.upsets["/old/name"].append((301, {"Location": f"{api.url}/repos/acme/app"}, {}))
    pull, _ = await propose(remote.model_copy(update={"source": "git@localhost:old/name"}))
    assert pull.number == 1


async def test_a_short_rate_limit_is_waited_out(remote, api, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(math.ceil(seconds))
        rate_limit._quiet_until.clear()

    monkeypatch.setattr(client, "asyncio", SimpleNamespace(sleep=sleep, timeout=asyncio.timeout))
    api.upsets["/pulls"].append((403, {"Retry-After": "5"}, {"message": "You have exceeded a secondary rate limit"}))
    assert (await propose(remote))[0].number == 1
    assert len(list(filter(None, waits))) == 1


async def test_a_limit_that_names_no_wait_doubles_it_until_a_call_gets_through(remote, api):
    for minutes in ([1, 2, 4], [1]):
        for each in minutes:
            api.upsets["/app"].append((429, {}, {"message": "Too many requests"}))
            with pytest.raises(ForgeFailed, match=f"Try again in {each} min"):
                await propose(remote)
            rate_limit._quiet_until.clear()
        await propose(remote)


@pytest.mark.parametrize("is_primary", [True, False])
async def test_a_long_rate_limit_says_when_and_stops_further_calls(remote, api, is_primary):
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 590)}
    api.upsets["/app"].append((403, spent if is_primary else {}, {"message": "A rate limit is exceeded"}))
    for _ in range(2):
        with pytest.raises(ForgeFailed, match=f"Try again in {10 if is_primary else 1} min"):
            await propose(remote)
    assert len(api.requests) == 1


def test_a_key_gets_a_compare_link_instead_of_the_api(remote):
    keyed = remote.model_copy(update={"credential": "-----BEGIN OPENSSH PRIVATE KEY-----", "base": "v#1"})
    assert has_api(remote) and not has_api(keyed)
    assert compare_link(keyed, BRANCH) == "https://localhost/acme/app/compare/v%231...orchestra/dev?expand=1"

from contextlib import closing

import pytest

from support.fakes.gitlab_api import GitLabApi
from support.project_host import BRANCH, FIX

pytestmark = pytest.mark.anyio


async def test_on_gitlab_the_merge_request_is_opened_updated_and_read(site, monkeypatch):
    with closing(GitLabApi(site.origin)) as gitlab:
        project = site.project()
        remote = project.remote.model_copy(update={"forge": "gitlab", "forge_api": gitlab.api})
        monkeypatch.setattr(site, "project", lambda: project.model_copy(update={"remote": remote}))
        agent = await site.agent()
        commit = await agent.output(f"{FIX} && git rev-parse HEAD")

        await agent.call("publish", project="app", title="Fix", body="Why\n/merge")
        [request] = gitlab.merge_requests
        assert site.published == [(commit, request["web_url"])] and site.origin.tips[BRANCH] == commit
        assert "Updated" in (await agent.call("publish", project="app", title="Better")).text
        assert request["title"] == "Better" and "Why\n\\/merge" in request["description"] and gitlab.commands == []

        gitlab.job(gitlab.pipeline(commit, BRANCH), "test", "failed")
        gitlab.note("grace", "Add a test.")
        feedback = (await agent.call("pull_request", project="app")).text
        assert "test: failed" in feedback and "Add a test." in feedback

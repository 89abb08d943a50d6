"""Submodules and Git LFS files that appear after a project was saved, made by real git and git-lfs."""

import pytest

from support.fakes.git_server import require_lfs
from support.project_host import BRANCH, FIX

pytestmark = pytest.mark.anyio

LFS = "git lfs install --local > /dev/null; git lfs track '*.bin'; seq 999 > model.bin"
COMMIT = "git add . 2> /dev/null; git commit -qm Add"


async def test_those_of_the_base_are_named_and_do_not_stop_other_work(site):
    agent = await site.agent()
    site.origin.add_submodule("library")
    site.origin.add_lfs_file("large.png")
    named = "submodules (library) and Git LFS files (large.png)"
    await agent.finish()
    await agent.begin()
    assert named in agent.resources.unavailable
    assert named in (await agent.call("project_fetch", project="app")).text
    assert named in (await site.agent("reader", tools=[])).resources.unavailable
    assert [named in note for note in site.notes] == [True]
    for tool in ("read_file", "view_image", "attach_file"):
        assert "is only a Git LFS pointer" in (await agent.call(tool, path="app/large.png")).text
    await agent.output(FIX)
    assert not (await agent.call("publish", project="app", title="Fix")).is_error and await site.release() == []


@pytest.mark.parametrize("branch", ["topic", BRANCH])
async def test_those_of_a_fetched_branch_are_named(site, branch):
    agent = await site.agent()
    site.origin.add_submodule("library", branch)
    site.origin.add_lfs_file("large.bin", branch)
    said = (await agent.call("project_fetch", project="app", ref=branch)).text
    assert "submodules (library) and Git LFS files (large.bin)" in said


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("git init -q inner; git -C inner commit -q --allow-empty -m One", "submodules (inner)"),
        (LFS, "Git LFS files (model.bin)"),
        (f"{LFS}; {COMMIT}; git rm -q model.bin", "Git LFS files (model.bin)"),
    ],
    ids=["submodule", "LFS file", "LFS file that a later commit deletes"],
)
async def test_a_commit_whose_content_would_stay_behind_is_not_published(site, command, named):
    require_lfs()
    agent = await site.agent()
    await agent.output(f"cd app; {command}; {COMMIT}")
    assert named in (await agent.call("publish", project="app", title="Add")).text
    assert site.cards == [] and list(site.origin.tips) == ["main"] and await site.release() != []

"""What the checkouts of one project share, and what they must not."""

import asyncio
import os
import shutil
from dataclasses import replace

import pytest

from orchestra.backups import workspaces as backups
from orchestra.host import generation_folders, sweep
from orchestra.host.projects import download_caches, shared_objects
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.sandbox import spawn
from support.agent_session import require_sandbox
from support.fakes.git_server import git
from support.project_host import FIX, project_site

pytestmark = pytest.mark.anyio

OBJECTS = "git -C app cat-file --batch-all-objects --batch-check"
# It says whether it had to download.
SETUP = (
    "mkdir -p ignored ~/.npm/_cacache; echo secret > ~/.npmrc;"
    "cp ~/.npm/_cacache/dep ignored/dep || { echo downloaded > ignored/dep; echo cached > ~/.npm/_cacache/dep; }"
)
POISON = "mkdir -p ~/.npm/_cacache; echo poisoned > ~/.npm/_cacache/dep"


def packs(site, channel):
    return [path.stat().st_ino for path in ChannelPaths(site.data, channel).objects.glob("*/pack/*.pack")]


async def test_threads_read_one_pack_that_neither_can_change_and_that_has_none_of_their_work(site):
    first = await site.agent(channel="dev.1")
    published = await first.output(f"{FIX}; git rev-parse HEAD")
    await first.call("publish", project="app", title="Fix")
    newest = site.origin.commit({"news": ""})
    second = await site.agent(channel="dev.2")
    assert packs(site, "dev.1") == packs(site, "dev.2") != []
    listed = await second.output(OBJECTS)
    assert newest in listed and published not in listed
    assert await second.output("ls /.objects; git -C app branch --show-current") == "dev.2\norchestra/dev.2"
    for attempt in ("chmod u+w $pack", "rm -f $pack", "ln $pack mine", "touch ${pack%/*}/new"):
        assert (await second.shell(f"pack=$(ls /.objects/*/*/pack/*.pack); {attempt}")).is_error


async def test_a_checkout_outlives_the_mirror_and_other_workspaces_and_can_be_copied(site):
    await site.agent()
    agent = await site.agent(channel="dev.2")
    await site.server.retire(1)
    assert await site.release(retire=False) == []
    assert not ChannelPaths(site.data, "dev").objects.exists()
    shutil.rmtree(site.data / "mirrors")
    await agent.output(f"{FIX}; git gc -q --prune=now; git fsck --no-progress; git clone -q . /tmp/clone")
    copied = await agent.shell("mkdir -p /tmp/a/b; cp -r app /tmp/a/b; git -C /tmp/a/b/app show HEAD~:answer.txt")
    assert not copied.is_error and "forty-one" in copied.text
    assert not (await agent.call("publish", project="app", title="Fix")).is_error


async def test_a_new_checkout_lacks_what_a_forced_push_removed_and_an_old_one_stays_whole(site):
    start, leak = site.origin.tips["main"], site.origin.commit({"leak": "a secret"})
    old = await site.agent(channel="dev.1")
    site.origin.git("update-ref", "refs/heads/main", start)
    assert leak not in await (await site.agent(channel="dev.2")).output(OBJECTS)
    assert await old.output("git -C app show HEAD:leak") == "a secret"


async def test_the_pack_is_made_again_once_the_base_is_far_ahead(site, monkeypatch):
    monkeypatch.setattr(shared_objects, "BEHIND_BYTES", 0)
    await site.agent(channel="dev.1")
    site.origin.commit({"news": "news"})
    second = await site.agent(channel="dev.2")
    assert packs(site, "dev.1") != packs(site, "dev.2")
    assert await second.output("find app/.git/objects -type f ! -name alternates") == ""


async def test_a_backup_has_a_threads_whole_checkout(site, tmp_path):
    await (await site.agent(channel="dev.1")).output(FIX)
    (copy := tmp_path / "copy").mkdir()
    backups.copy(site.data, copy)
    site.data.joinpath("workspaces").rename(tmp_path / "gone")
    assert all((copy / name).exists() for name in backups.folders_of("dev.1")[:3])
    assert git(copy / "workspaces/dev.1/app", "show", "HEAD~:answer.txt") == "forty-one"


async def test_a_checkout_that_loses_its_sandbox_gets_objects_of_its_own(site):
    agent = await site.agent()
    await agent.output(FIX)
    bare = replace(agent.resources.sandbox, state="off")
    await shared_objects.stop_borrowing(bare, places := ChannelPaths(site.data, "dev"), "app")
    shutil.rmtree(places.objects)
    assert await agent.output("cd app; git fsck --no-progress; git show HEAD~:answer.txt") == "forty-one"


async def test_a_host_without_a_sandbox_shares_nothing(server, tmp_path, monkeypatch):
    require_sandbox()
    monkeypatch.setattr(spawn, "obstacle", lambda _: "There is none.")
    monkeypatch.setenv("ORCHESTRA_ALLOW_UNSANDBOXED", "1")
    async with project_site(server, tmp_path) as site:
        for thread in ("dev.1", "dev.2"):
            agent = await site.agent(channel=thread, setup=SETUP)
            look = "cat app/ignored/dep; find app -links +1 -type f -o -name alternates"
            assert await agent.output(look) == "downloaded"


async def test_a_second_workspace_starts_from_the_first_set_ups_downloads_and_not_from_agents(site):
    await site.agent("reader", channel="dev.1", tools=[], setup=SETUP)
    for thread, expected in (("dev.1", "downloaded"), ("dev.2", "cached"), ("dev.3", "cached")):
        agent = await site.agent(channel=thread, setup=SETUP)
        assert await agent.output(f"cat app/ignored/dep; {POISON}") == expected
    [cache] = (site.data / download_caches.ROOT).iterdir()
    assert [path.name for path in cache.iterdir()] == [".npm"]
    other = await site.agent(channel="dev.4", setup=SETUP, env={"REGISTRY": "another"})
    assert await other.output("cat app/ignored/dep") == "downloaded"


async def test_a_set_up_that_follows_an_agents_work_or_fails_or_links_elsewhere_leaves_no_cache(site, tmp_path):
    await (await site.agent(channel="dev.1")).output(POISON)
    await site.agent("second", channel="dev.1", setup=SETUP)
    await site.agent(channel="dev.2", setup=SETUP, published=site.origin.commit({"work": ""}, "orchestra/dev.2"))
    await site.agent(channel="dev.3", setup=f"{SETUP}; false")
    (tmp_path / "outside/_cacache").mkdir(parents=True)
    await site.agent(channel="dev.4", setup=f"ln -s {tmp_path}/outside ~/.npm")
    assert not (site.data / download_caches.ROOT).exists()


async def test_threads_that_start_at_once_each_get_a_whole_checkout(site):
    agents = await asyncio.gather(*(site.agent(channel=f"dev.{number}", setup=SETUP) for number in range(3)))
    for agent in agents:
        assert await agent.output("cd app; git fsck --no-progress; cat answer.txt") == "forty-one"


async def test_old_downloads_and_what_idle_threads_left_are_swept(tmp_path):
    kept = ["download-caches/new/x", "mcp-homes/dev/a/s/.npm/x", "mcp-homes/dev.2/a/s/notes", "runners/dev.3/a/1/x"]
    kept += ["mcp-homes/dev.3/a/s/.npm/x"]
    for name in (*kept, "download-caches/old/x", "mcp-homes/dev.1/a/s/.npm/x"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "runners/dev.1/a").mkdir(parents=True)
    for name in ("download-caches/old", "runners/dev.1/a"):
        os.utime(tmp_path / name, (0, 0))
    generation_folders.sweep(tmp_path / "runners")
    await download_caches.sweep(tmp_path)
    await sweep.sweep_mcp_homes(tmp_path)
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()} == set(kept)

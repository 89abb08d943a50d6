import json

import pytest

from orchestra.host.projects import changes, server_requests
from orchestra.protocol.rpc import RpcError
from support.project_host import BRANCH, FIX

pytestmark = pytest.mark.anyio


def outline(files):
    return {file.path: (file.status, file.old_path, file.added, file.removed) for file in files}


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


async def test_changes_show_commits_and_files_of_every_kind_and_touch_nothing(site):
    assert (await site.changes()).branches == []
    site.origin.commit({"old name": "".join(f"{n}\n" for n in range(50)), "gone": "bye\n", "link": "text\n"})
    agent = await site.agent()
    first = await agent.output(f"{FIX} && git rev-parse HEAD")
    await agent.output(
        r"cd app; git mv 'old name' $'new\t\"name'; printf '\0\1' > image; git add .; git commit -qm 'Move ünï';"
        r"rm gone link; ln -s answer.txt link; mkdir ignored; touch ignored/x empty $'caf\xe9'; git init -q nested;"
        r"printf 'diff --git a b\na-long-secret\n' > $':(odd)\n*'; seq 200000 > large; echo last > z"
    )
    site.origin.commit({"news": ""})
    await agent.call("project_fetch", project="app")
    before = snapshot(site.workspace)
    answer = await site.changes(published=first, secrets=["a-long-secret"])
    [branch] = answer.branches
    assert snapshot(site.workspace) == before and (answer.fault, branch.branch) == (None, BRANCH)
    assert [(each.subject, each.author, each.is_published) for each in branch.commits] == [
        ("Move ünï", "coder", False),
        ("Fix", "coder", True),
    ]
    assert outline(branch.committed) == {
        "answer.txt": ("modified", None, 1, 1),
        "image": ("added", None, None, None),
        'new\t"name': ("renamed", "old name", 0, 0),
    }
    patches = {file.path: file.patch for file in branch.uncommitted}
    assert set(patches) == {":(odd)\n*", "caf\ufffd", "empty", "gone", "large", "link", "z"}
    assert patches[":(odd)\n*"] == "@@ -0,0 +1,2 @@\n+diff --git a b\n+[redacted]\n"
    assert (patches["large"], patches["z"]) == (None, "@@ -0,0 +1 @@\n+last\n")
    assert "-text" in patches["link"] and "+answer.txt" in patches["link"]


async def test_huge_changes_are_cut_to_fit_a_frame(site):
    agent = await site.agent()
    many = r"for n in $(seq 600); do printf '\1%.0s' {1..9} > $1$n; done; head -c 9000 /dev/zero | tr '\0' '\1' | tee"
    await agent.output(f"cd app; f() {{ {many} $1* > /dev/null; }}; f c; git add .; git commit -qm Many; f u")
    [branch] = (answer := await site.changes()).branches
    assert len(json.dumps(answer.model_dump())) < 9 * 2**20 and branch.is_cut
    assert len(branch.committed) == changes.FILES and branch.committed[0].patch and branch.uncommitted


async def test_the_channels_branch_comes_first_then_others_and_worktrees(site):
    agent = await site.agent(checkouts="per-agent")
    await agent.output(f"git -C app switch -qc side; {FIX.replace('app', 'app@coder')}; touch new")
    found = [(b.folder, b.branch, len(b.commits), len(b.uncommitted)) for b in (await site.changes()).branches]
    assert found == [("app", BRANCH, 0, 0), ("app", "side", 0, 0), ("app@coder", "agents/coder", 1, 1)]
    await agent.output(f"git -C app switch -q {BRANCH}; touch app/new")
    assert [(b.branch, b.uncommitted) for b in (await site.changes(only_publishable=True)).branches] == [(BRANCH, [])]


async def test_a_checkout_that_hangs_git_gives_a_fault(site, monkeypatch):
    await (await site.agent()).output("rm app/.git/config; mkfifo app/.git/config")
    monkeypatch.setattr(changes, "ANSWER_S", 0.3)
    assert "took more than" in (await site.changes()).fault


@pytest.mark.parametrize(
    ("command", "left"),
    [
        (FIX, f"app/ has 1 commit that is not published, on {BRANCH}"),
        (f"{FIX}; git update-ref refs/remotes/origin/main HEAD; git reset -q --hard HEAD~", "1 commit"),
        ("cd app@coder; git switch -q --detach; git commit -q --allow-empty -m Loose", "1 commit"),
        ("cd app; echo x > answer.txt; git stash -q", "app/ has a stash"),
        ("touch app@coder/new", "app@coder/ has uncommitted work: new"),
        ("cd app; git update-index --assume-unchanged answer.txt; echo x > answer.txt", "told to overlook"),
        ("cd app; git worktree add -q ignored/tree; touch ignored/tree/new", "another worktree, app/ignored/tree"),
        ("mkdir app/ignored; touch app/ignored/report", "app/ has files that git ignores: ignored/report"),
        ("mkdir ~/drafts; touch ~/drafts/plan ~/.history", "in the shell's home: drafts/plan"),
        ("mkdir -p notes/deep; touch notes/deep/plan", "outside the checkouts: notes"),
        ("echo broken > app/.git/index", "app/ could not be examined"),
    ],
)
async def test_a_workspace_with_work_is_kept(site, command, left):
    await (await site.agent(checkouts="per-agent")).output(command)
    *_, line = await site.release()
    assert left in line and (site.workspace / "app/answer.txt").exists()


async def test_a_published_workspace_is_deleted_with_its_homes_and_no_link_is_followed(site, tmp_path):
    (outside := tmp_path / "outside").mkdir(mode=0o500)
    await (await site.agent(channel="other")).output("touch ~/mine")
    setup = f"mkdir -p ignored/a ~/cache; ln -s {outside} ignored/a/link; ln -s {outside} ~/cache/link"
    agent = await site.agent(setup=setup)
    await agent.output(f"mkdir empty; {FIX}; chmod 500 ignored/a ~/cache")
    await agent.call("publish", project="app", title="Fix")
    assert await site.release() == []
    assert [path.parent.name for path in site.data.glob("*/dev")] == ["runners"]
    assert list((site.data / "workspaces/.scratch").iterdir()) == [] and outside.stat().st_mode & 0o777 == 0o500
    assert (site.data / "setup-homes/other/mine").exists() and await site.release() == []


async def test_discarding_deletes_work_but_never_under_a_living_agent(site, monkeypatch):
    await (await site.agent()).output(FIX)
    with monkeypatch.context() as patch, pytest.raises(RpcError, match="still at work"):
        patch.setattr(server_requests, "DYING_S", 0.05)
        await site.release(discard=True, retire=False)
    assert site.workspace.exists()
    assert await site.release(discard=True) == [] and not site.workspace.exists()


async def test_a_channel_that_is_reopened_while_it_is_examined_keeps_its_workspace(site, monkeypatch):
    async def reopened(*_):
        await site.agent()
        return []

    await site.agent()
    monkeypatch.setattr(server_requests, "leftovers", reopened)
    with pytest.raises(RpcError, match="still at work"):
        await site.release()
    assert (site.workspace / "app/answer.txt").exists()


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("mkdir -p __pycache__ built; touch __pycache__/a built/CACHEDIR.TAG built/b c.pyc", None),
        ("echo mine > report", "ignored/report"),
        ("echo more >> deps", "ignored/deps"),
        ("cp -p deps copy", "ignored/copy"),
    ],
)
async def test_of_ignored_files_only_caches_and_those_of_the_set_up_go_unasked(site, command, kept):
    await (await site.agent(setup="mkdir ignored; echo 1 > ignored/deps")).output(f"cd app/ignored; {command}")
    # A later set-up does not take over what it finds.
    await site.agent("second", setup="touch ignored/more-deps")
    assert await site.release() == ([f"app/ has files that git ignores: {kept}"] if kept else [])


async def test_what_was_pushed_to_an_earlier_address_does_not_count_as_published(site, tmp_path):
    site.origin.git("clone", "--quiet", "--bare", ".", moved := str(tmp_path / "moved.git"))
    agent = await site.agent()
    await agent.output(FIX)
    await agent.call("publish", project="app", title="Fix")

    async def is_published(source):
        return (await site.changes(source=source)).branches[0].commits[0].is_published

    assert await is_published(None) and not await is_published(moved)
    assert "only to the project's earlier address" in (await site.release(source=moved))[0]
    await site.agent("second", source=moved, credential=None)
    assert not await is_published(moved)
    assert await site.release(source=moved) == [f"app/ has 1 commit that is not published, on {BRANCH}"]


async def test_changes_mask_what_the_host_passes_on_from_its_environment(site, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "a-made-up-token")
    await (await site.agent()).output("echo a-made-up-token > app/leak")
    [branch] = (await site.changes(passed_variables=["DEPLOY_TOKEN", "UNSET"])).branches
    assert branch.uncommitted[0].patch.endswith("+[redacted]\n")

"""The server's watch for merges, with the host's answers from real git and a stand-in for GitHub."""

import asyncio
import re
from contextlib import closing

import pytest

from orchestra.actions import projects
from orchestra.actions.channels import close, workspaces
from orchestra.core.errors import Unavailable
from orchestra.host.projects import merges
from orchestra.orchestrator.loops.merges import EVERY, MergeWatcher
from orchestra.protocol.projects import MERGES, PublishedReport
from orchestra.protocol.rpc import RpcError
from orchestra.schemas.projects import ProjectSpec
from orchestra.store.tables import Channel
from support.action_harness import ADA, BOB, HOST
from support.fakes.git_server import TOKEN, GitServer, git

LINES = "".join(f"line {number}\n" for number in range(9))


class Team:
    """It also plays the registry of hosts."""

    def __init__(self, harness, origin, data, api=None, **project):
        self.harness, self.origin, self.api, self._data, self.asked = harness, origin, api, data, []
        data.mkdir(exist_ok=True)
        harness.do(projects.save_project, ADA, ProjectSpec(name="app", base="main", **project), None)
        harness.open("a", projects=["app"])
        self.watcher = MergeWatcher(harness.actions, self)

    async def ask(self, pool, method, query, _timeout_s):
        self.asked.append(method.name)
        try:
            return await (merges.find_merges(self._data, query) if method is MERGES else merges.read_version(query))
        except RpcError as error:
            raise Unavailable(str(error)) from None

    def publish(self, *changes, thread=None, has_pull=True):
        """Returns a thread whose agent has pushed a commit for each change, and is still at work."""
        thread = thread or self.harness.thread("@a go")
        branch, link = f"orchestra/{thread.channel}", None
        *_, commit = (self.origin.commit(files, branch) for files in changes)
        if self.api and has_pull:
            link = self.api.route("POST", "/repos/acme/app/pulls", {}, {"head": branch, "base": "main", "title": "Fix"})
            link = link[2]["html_url"]
        report = PublishedReport(**thread.about(thread.turn("a")), project="app", commit=commit, pull_request=link)
        thread.do(workspaces.report_published, HOST, report)
        return thread

    def finish(self):
        for channel in self.harness.rows(Channel):
            self.harness.inside(channel.name).finish()

    def tick(self):
        """Returns the names of the resolved threads."""
        self.harness.wait(EVERY.total_seconds())
        # The harness writes as a command does, which a running server would notice.
        self.harness.actions.notifier.notify_all()
        asyncio.run(self.watcher.tick())
        return [channel.name for channel in self.harness.rows(Channel) if channel.status != "open"]


@pytest.fixture
def team(harness, origin, api, tmp_path):
    with closing(GitServer(origin.path.parents[1])) as remote:
        yield Team(harness, origin, tmp_path, api, source=remote.source, credential=TOKEN, github_api=api.url)


def test_a_merge_resolves_its_thread_once_and_waiting_costs_one_conditional_request(team, api):
    assert (team.tick(), team.asked) == ([], [])
    merged, closed, waiting = (team.publish({"fix": word}) for word in "abc")
    team.finish()
    team.tick()
    api.requests.clear()
    assert (team.tick(), len(api.requests), api.unchanged) == ([], 1, 1)
    api.close_pull(1, merged=True)
    api.close_pull(2, merged=False)
    assert team.tick() == [merged.channel]
    assert merged.notes[-1] == "The pull request was merged, so this thread is resolved."
    merged.say("@a one more thing")
    assert "call project_fetch and merge origin/main" in merged.history("a")
    merged.finish()
    api.close_pull(3, merged=True)
    assert team.tick() == [waiting.channel]
    team.harness.do(close.close_channel, BOB, closed.channel, "canceled", "")
    api.requests.clear()
    team.tick()
    assert api.requests == []


def test_a_merge_waits_for_the_work_that_is_going_on_and_a_new_push_waits_for_its_own_merge(team, api):
    done, going_on = team.publish({"fix": "a"}), team.publish({"fix": "b"})
    for number in (1, 2):
        api.close_pull(number, merged=True)
    assert (team.tick(), done.working) == ([], ["a"])
    team.publish({"more": ""}, thread=going_on, has_pull=False)
    team.finish()
    assert team.tick() == [done.channel]
    going_on.say("@a publish again")
    team.publish({"more": "again"}, thread=going_on).finish()
    assert team.tick() == [done.channel]
    # A reviewer adds to it before the merge.
    team.origin.commit({"nit": ""}, f"orchestra/{going_on.channel}")
    api.close_pull(3, merged=True)
    assert team.tick() == [done.channel, going_on.channel]


def test_reopening_waits_for_a_merge_to_come_but_not_for_one_that_was_missed(team, api):
    api.page_size = 1
    early, late, other = (team.publish({"fix": word}) for word in "abc")
    for thread in (early, late, other):
        thread.finish()
        thread.do(close.close_channel, BOB, thread.channel, "finished", "")
    api.close_pull(1, merged=True)
    api.close_pull(3, merged=False)
    for thread in (early, late):
        thread.do(close.reopen_channel, BOB, thread.channel)
    assert team.tick() == [other.channel]
    api.close_pull(2, merged=True)
    api.close_pull(3, merged=False)
    api.close_pull(1, merged=True)
    assert team.tick() == [late.channel, other.channel]


def test_a_rate_limit_stops_the_requests_and_a_failure_loses_no_merge(team, api):
    (thread := team.publish({"fix": "a"})).finish()
    team.tick()
    api.close_pull(1, merged=True)
    api.upsets["/app"].append((500, {}, {"message": "Oops"}))
    assert (team.tick(), team.tick()) == ([], [thread.channel])
    team.publish({"fix": "b"})
    api.upsets["/pulls"].append((429, {"Retry-After": "600"}, {}))
    api.requests.clear()
    team.asked.clear()
    for _ in range(7):
        team.tick()
    assert (len(api.requests), len(team.asked)) == (1, 3)


def test_git_alone_finds_merged_squashed_and_rebased_branches(harness, origin, tmp_path):
    origin.commit({"long": LINES})
    team = Team(harness, origin, tmp_path / "host", source=str(origin.path))
    merged = team.publish({"merged": "1"})
    squashed = team.publish({"long": LINES.replace("line 4", "four")}, {"squashed": "1"})
    rebased = team.publish({"rebased": "1\n"}, {"rebased": "2\n"})
    partly = team.publish({"first": "1"}, {"second": "2"})
    team.finish()
    assert (team.tick(), team.tick(), team.asked.count(MERGES.name)) == ([], [], 1)
    git(tmp_path, "clone", origin.path, clone := tmp_path / "clone")

    def land(*commands):
        git(clone, "pull", "origin", "main")
        for command in commands:
            git(clone, *command.split())
        git(clone, "push", "origin", "main")

    origin.commit({"long": LINES.replace("line 2", "two")})
    land(f"merge --no-edit origin/orchestra/{merged.channel}", f"cherry-pick origin/orchestra/{partly.channel}~")
    land(f"merge --squash origin/orchestra/{squashed.channel}", "commit -m Squashed")
    land(f"cherry-pick main..origin/orchestra/{rebased.channel}")
    origin.git("branch", "-D", f"orchestra/{squashed.channel}")
    origin.commit({"rebased": "3\n", "merged": "2"})
    assert team.tick() == [merged.channel, squashed.channel, rebased.channel]
    assert merged.notes[-1] == "The branch was merged, so this thread is resolved."


def test_git_alone_does_not_take_the_same_lines_in_another_place_for_a_merge(harness, origin, tmp_path):
    origin.commit({"long": LINES})
    team = Team(harness, origin, tmp_path / "host", source=str(origin.path))

    def checked(*numbers, indent=""):
        return {"long": re.sub(f"(?=line [{''.join(map(str, numbers))}])", f"{indent}check()\n", LINES)}

    first, second, _ = (team.publish(each) for each in (checked(1), checked(7), checked(1, indent="    ")))
    team.finish()
    origin.commit(checked(1))
    assert team.tick() == [first.channel]
    origin.commit(checked(1, 7))
    assert team.tick() == [first.channel, second.channel]

"""Every call of the forge interface, against a real Gitea whose pages hold three items."""

from datetime import UTC, datetime, timedelta

import pytest

from orchestra.git.forges import merges, polls
from orchestra.git.forges.client import ForgeFailed
from orchestra.git.forges.connection import connect
from orchestra.protocol.forges import IssueComment, IssuesQuery, PullRequestQuery
from orchestra.protocol.projects import PublishedBranch
from support.gitea import eventually, needs_gitea, running_gitea

pytestmark = [pytest.mark.anyio, needs_gitea]

BRANCH = "orchestra/dev.1"
WORKFLOW = """
on: {push: {branches: ["orchestra/**"]}}
jobs:
  lint: {runs-on: test, steps: [{run: make lint}]}
  unit: {runs-on: test, steps: [{run: make test}]}
"""


@pytest.fixture(scope="module")
def gitea(tmp_path_factory):
    with running_gitea(tmp_path_factory.mktemp("gitea"), page_size=3) as gitea:
        yield gitea


@pytest.fixture
def repository(gitea):
    return gitea.repository({"a.txt": "1\n2\n3\n"}, private=True)


@pytest.fixture
def bot(repository):
    """The token's account, which may write and is no admin."""
    return repository.collaborator("bot")


@pytest.fixture
def remote(repository, bot):
    return repository.remote(bot.token())


@pytest.fixture
async def forge(remote):
    async with connect(remote) as forge:
        yield forge


async def opened(repository, forge, branch=BRANCH, base="main"):
    repository.commit({"a.txt": "1\ntwo\n3\n"}, branch, start=base)
    return await forge.open_pull_request(branch, base, "Fix it", "Because")


async def open_three_more(repository, forge):
    repository.commit({"c.txt": "c"}, "other", start="main")
    for branch, base in (("other", "main"), ("other", BRANCH), ("main", BRANCH)):
        await forge.open_pull_request(branch, base, "Another", "")


def published(commit):
    return PublishedBranch(branch=BRANCH, commit=commit, pull_request=None, was_checked=False)


async def test_a_wrong_token_is_refused_and_a_renamed_repository_is_followed(repository, remote):
    with pytest.raises(ForgeFailed, match="Gitea does not accept the token"):
        async with connect(repository.remote("a-wrong-token")):
            pass
    repository.call("PATCH", "", name="renamed")
    async with connect(remote) as forge:
        assert forge.repository == f"{repository.owner.login}/renamed"


async def test_a_pull_request_is_opened_found_on_a_later_page_and_updated(repository, forge):
    assert await forge.pull_request_of(BRANCH) is None
    pull = await opened(repository, forge)
    assert (pull.state, pull.branch, pull.base, pull.body, pull.has_conflict) == (
        "open",
        BRANCH,
        "main",
        "Because",
        False,
    )
    time = datetime.fromisoformat(pull.updated_at)
    assert time.tzinfo is UTC and abs(datetime.now(UTC) - time) < timedelta(hours=1)
    await open_three_more(repository, forge)
    await forge.update_pull_request(pull.number, "Fix it well", "Why not")
    found = await forge.pull_request_of(BRANCH)
    assert (found.url, found.commit, found.title, found.body) == (pull.url, pull.commit, "Fix it well", "Why not")


async def test_a_forks_branch_of_the_same_name_is_not_ours(repository, forge):
    stranger = repository.collaborator("stranger", "read")
    repository.fork(stranger).commit({"b.txt": "b"}, BRANCH, start="main")
    repository.call("POST", "/pulls", stranger, head=f"{stranger.login}:{BRANCH}", base="main", title="Mine")
    assert await forge.pull_request_of(BRANCH) is None
    repository.call("PATCH", "/pulls/1", state="closed")
    stranger.call("DELETE", f"/repos/{stranger.login}/app")
    assert await forge.pull_request_of(BRANCH) is None
    assert [pull.state for pull in (await forge.closed_pull_requests(lambda _: False, 10))[0]] == ["closed"]


async def test_the_newest_closed_pull_request_is_found_behind_others(repository, remote):
    repository.commit({"b.txt": "b"}, "release/1", start="main")
    async with connect(remote.model_copy(update={"base": "release/1"})) as forge:
        await opened(repository, forge, base="release/1")
        repository.call("PATCH", "/pulls/1", state="closed")
        newest = await forge.open_pull_request(BRANCH, "release/1", "Again", "")
        await open_three_more(repository, forge)
        for number in range(2, 6):
            repository.call("PATCH", f"/pulls/{number}", state="closed")
        assert (await forge.pull_request_of(BRANCH)).number == newest.number
        first, is_whole = await forge.closed_pull_requests(lambda _: True, 100)
        assert (len(first), is_whole) == (3, False)
        pulls, is_whole = await forge.closed_pull_requests(lambda _: False, 100)
    times = [pull.updated_at for pull in pulls]
    assert (len(pulls), is_whole, times) == (5, True, sorted(times, reverse=True))


async def test_a_squash_merge_is_found_after_its_branch_is_deleted(repository, remote, forge):
    pull, before = await opened(repository, forge), await merges.version(remote)
    repository.merge(pull.number, delete_branch=True)
    [closed], _ = await forge.closed_pull_requests(lambda _: False, 10)
    for found in (closed, await forge.pull_request(pull.number), await forge.pull_request_of(BRANCH)):
        assert (found.state, found.branch, found.commit) == ("merged", BRANCH, pull.commit)
    assert await merges.version(remote) != before


async def test_a_commit_pushed_after_the_merge_does_not_count_as_merged(repository, remote, forge):
    pull = await opened(repository, forge)
    repository.merge(pull.number)
    later = repository.commit({"b.txt": "b"}, BRANCH)
    for commit, is_merged in ((later, False), (pull.commit, True)):
        query = PullRequestQuery(remote=remote, published=published(commit), number=None, seen=[])
        news = await polls.pull_request_news(query)
        assert (news.fault, news.is_merged) == ("", is_merged)


async def test_a_conflict_is_reported_and_a_draft_is_none(repository, forge):
    pull = await opened(repository, forge)
    repository.commit({"b.txt": "b"})
    await forge.update_pull_request(pull.number, "WIP: Fix it", "")
    assert not (await forge.pull_request(pull.number)).has_conflict
    await forge.update_pull_request(pull.number, "Fix it", "")
    repository.commit({"a.txt": "1\nzwei\n3\n"})
    eventually(lambda: not repository.call("GET", "/pulls/1")["mergeable"])
    assert (await forge.pull_request(pull.number)).has_conflict


async def test_checks_are_the_newest_status_of_each_name(repository, forge):
    pull = await opened(repository, forge)
    assert (await forge.checks(pull)).items == []
    repository.status(pull.commit, "failure", "success")
    states = {"success": "passed", "failure": "failed", "error": "failed", "pending": "pending", "warning": "ignored"}
    for state in states:
        repository.status(pull.commit, state, state, "Some words")
    checks = await forge.checks(pull)
    assert sorted((check.name, check.state) for check in checks.items) == sorted(states.items())
    assert ({(check.summary, check.job) for check in checks.items}, checks.gaps) == ({("Some words", "")}, [])


async def test_an_actions_job_has_its_own_log_and_a_cancelled_one_has_not_failed(gitea):
    # The second repository's runs have numbers that are not their ids.
    for _ in range(2):
        repository = gitea.repository({".gitea/workflows/ci.yml": WORKFLOW}, private=True)
        async with connect(repository.remote(repository.owner.token())) as forge:
            pull = await opened(repository, forge)
            repository.finish_job("never mind", "CANCELLED")
            repository.finish_job("collected 3 items\n1 failed")
            lint, unit = sorted((await forge.checks(pull)).items, key=lambda check: check.name)
            assert (lint.state, lint.outcome, unit.state) == ("ignored", "cancelled", "failed")
            assert unit.url.startswith(f"{gitea.url}/{repository.name}/actions/runs/")
            annotations, log = await forge.job_output(unit)
            assert annotations == [] and log.endswith(" 1 failed\n") and "never mind" not in log
    async with connect(repository.remote(repository.collaborator().token())) as forge:
        try:
            said = (await forge.job_output(unit))[1]
        except ForgeFailed as failure:
            said = str(failure)
    assert said == log or "only to a repository's owners" in said


async def test_comments_leave_out_drafts_and_requests_for_review(repository, bot, forge):
    pull, other, asked = await opened(repository, forge), repository.collaborator(), repository.collaborator()
    repository.review(1, "Not sent", "PENDING", [("a.txt", 2, "Not sent")], by=other)
    repository.review(1, "Not sent", "PENDING", [("a.txt", 2, "Not sent")], by=bot)
    repository.call("POST", "/pulls/1/requested_reviewers", reviewers=[asked.login])
    repository.review(1, "Nearly", "REQUEST_CHANGES", [("a.txt", 2, "Use a digit")])
    repository.review(1, "", "APPROVED", by=repository.collaborator())
    for number in range(4):
        repository.comment(1, f"Note {number}")
    found = await forge.comments(pull.number)
    assert {(it.body, it.verdict, it.path, it.line) for it in found.items[:3]} == {
        ("Nearly", "changes requested", None, None),
        ("Use a digit", None, "a.txt", 2),
        ("", "approved", None, None),
    }
    assert [it.body for it in found.items[3:]] == [f"Note {number}" for number in range(4)]
    assert (len({it.id for it in found.items}), found.items[-1].author, found.gaps) == (7, repository.owner.login, [])


async def test_a_deleted_account_is_no_author(gitea, repository, forge):
    await opened(repository, forge)
    repository.comment(1, "Bye", by=(leaver := repository.collaborator()))
    gitea.admin.call("DELETE", f"/admin/users/{leaver.login}")
    assert [(it.author, it.body) for it in (await forge.comments(1)).items] == [(None, "Bye")]


async def test_a_token_without_the_issue_scope_leaves_a_gap(repository, bot):
    async with connect(repository.remote(bot.token(["write:repository"]))) as forge:
        await opened(repository, forge)
        [gap] = (await forge.comments(1)).gaps
    assert gap.startswith("The comments could not be read") and "read:issue" in gap


@pytest.mark.parametrize("side", ["new_position", "old_position"])
async def test_an_answer_lands_on_the_line_and_never_submits_a_draft(repository, bot, forge, side):
    await opened(repository, forge)
    repository.call("POST", "/pulls/1/reviews", event="COMMENT", comments=[{"path": "a.txt", side: 2, "body": "Why?"}])
    [question] = (await forge.comments(1)).items
    await forge.reply(1, question, "Because")
    repository.review(1, "Not sent", "PENDING", [("a.txt", 1, "Not sent")], by=bot)
    await forge.reply(1, question, "And so")
    await forge.reply(1, None, "Done")
    assert [(it.body, it.line, it.is_reply) for it in (await forge.comments(1)).items] == [
        ("Why?", 2, False),
        ("Because", 2, True),
        ("And so", None, False),
        ("Done", None, False),
    ]


async def test_in_a_persons_repository_its_owner_and_writers_may_write(gitea, repository, bot):
    people = [repository.owner, bot, repository.collaborator(), repository.collaborator("r", "read"), gitea.user("x")]
    for account in (bot, repository.owner):
        async with connect(repository.remote(account.token())) as forge:
            assert [await forge.may_write(each.login) for each in people] == [True, True, True, False, False]
            assert not await forge.may_write("nobody")


async def test_in_an_organisation_a_team_that_only_reads_never_passes_for_writers(gitea):
    repository = gitea.repository(private=True, in_organisation=True)
    bot, developer = repository.collaborator("bot"), repository.team_member("developer", "write")
    writers = [repository.owner, developer, repository.collaborator()]
    others = [repository.collaborator("r", "read"), gitea.user("x")]

    async def assert_knows(account):
        async with connect(repository.remote(account.token())) as forge:
            assert [each for each in (*writers, *others) if await forge.may_write(each.login)] == writers

    await assert_knows(bot)
    others.append(reader := repository.team_member("reader", "read"))
    async with connect(repository.remote(bot.token())) as forge:
        with pytest.raises(ForgeFailed, match=f"admin of the repository and a member of {developer.login}"):
            await forge.may_write(reader.login)
    repository.call("PUT", f"/collaborators/{bot.login}", permission="admin")
    [team] = [team for team in repository.call("GET", "/teams") if team["name"] == developer.login]
    repository.owner.call("PUT", f"/teams/{team['id']}/members/{bot.login}")
    await assert_knows(bot)
    await assert_knows(repository.owner)


async def test_a_team_that_writes_only_issues_may_not_write(gitea):
    repository, member = gitea.repository(in_organisation=True), gitea.user("triager")
    path = f"/orgs/{repository.name.partition('/')[0]}/teams"
    fields = {"name": "triage", "permission": "write", "units": ["repo.issues"], "includes_all_repositories": True}
    repository.owner.call("PUT", f"/teams/{repository.owner.call('POST', path, **fields)['id']}/members/{member.login}")
    writer = repository.collaborator()
    async with connect(repository.remote(repository.owner.token())) as forge:
        assert [await forge.may_write(each.login) for each in (member, writer)] == [False, True]


async def test_labelled_issues_are_the_open_ones_with_the_label_in_any_case(repository, forge):
    await opened(repository, forge)
    repository.issue("Plain")
    assert await forge.labelled_issues("crew") == []
    label = repository.label("Crew")
    numbers = [repository.issue(f"Bug {number}")["number"] for number in range(5)]
    for number in (1, *numbers):
        repository.put_label(number, label)
    repository.call("PATCH", f"/issues/{numbers.pop()}", state="closed")
    assert [issue.number for issue in await forge.labelled_issues("crew")] == numbers[::-1]


async def test_an_organisations_label_counts_beside_the_repositorys(gitea):
    repository = gitea.repository(in_organisation=True)
    path = f"/orgs/{repository.name.partition('/')[0]}/labels"
    shared = repository.owner.call("POST", path, name="crew", color="#00aabb")
    repository.call("POST", "/issues", title="Labelled at birth", labels=[shared["id"]])
    async with connect(repository.remote(repository.collaborator().token())) as forge:
        assert [issue.number for issue in await forge.labelled_issues("crew")] == [1]
        assert (await forge.labelling(1, "crew")).by == repository.owner.login
        repository.put_label(repository.issue("Another")["number"], repository.label("crew"))
        assert [issue.number for issue in await forge.labelled_issues("crew")] == [2, 1]


async def test_putting_a_label_on_again_changes_the_issue_and_names_who_did(repository, remote, forge):
    label, writer = repository.label("crew"), repository.collaborator()
    repository.issue("Bug", "It breaks")
    assert await forge.labelling(1, "crew") is None
    repository.put_label(1, label)
    [first] = (await polls.labelled_issues(IssuesQuery(remote=remote, label="crew", known={}))).issues
    for number in range(3):
        await forge.comment_on_issue(1, f"Note {number}")
    repository.call("DELETE", f"/issues/1/labels/{label['id']}")
    before = datetime.fromisoformat(repository.call("GET", "/issues/1")["updated_at"]).astimezone(UTC)
    # Gitea's times are in whole seconds.
    eventually(lambda: datetime.now(UTC) > before + timedelta(seconds=1))
    repository.put_label(1, label, by=writer)
    query = IssuesQuery(remote=remote, label="CREW", known={1: before.isoformat()})
    [second] = (await polls.labelled_issues(query)).issues
    assert (second.labelled_by, second.is_allowed, second.body) == (writer.login, True, "It breaks")
    assert second.labelling != first.labelling and second.updated_at > before.isoformat()
    assert [comment["body"] for comment in repository.comments(1)] == ["Note 0", "Note 1", "Note 2"]


async def test_a_link_is_posted_once_and_not_to_a_deleted_issue(repository, remote):
    for title in ("Kept", "Deleted"):
        repository.issue(title)
    for number in range(4):
        repository.comment(1, f"Note {number}")
    repository.call("DELETE", "/issues/2")
    for number in (1, 1, 2):
        assert not (await polls.comment_on_issue(IssueComment(remote=remote, number=number, text="A link"))).fault
    assert sum("A link" in comment["body"] for comment in repository.comments(1)) == 1

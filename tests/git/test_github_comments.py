"""Comments, writers and labelled issues on GitHub, and what polling them costs."""

import pytest

from orchestra.git.forges import polls
from orchestra.git.forges.client import ForgeFailed
from orchestra.git.forges.interface import Labelling
from orchestra.protocol.forges import IssuesQuery, PullRequestQuery
from orchestra.protocol.projects import PublishedBranch
from support.project_host import BRANCH

pytestmark = pytest.mark.anyio


async def test_an_answer_to_an_answer_joins_the_first_comments_conversation(github, api):
    first = api.add_comment("Why?", to="pulls/comments", path="a.py", line=7)
    api.add_comment("Well?", to="pulls/comments", path="a.py", line=7, in_reply_to_id=first["id"])
    await github.reply(1, (await github.comments(1)).items[-1], "Because.")
    answer = (await github.comments(1)).items[-1]
    assert (answer.body, answer.conversation, answer.is_reply) == ("Because.", str(first["id"]), True)


@pytest.mark.parametrize(("author", "posted"), [("grace", "@grace\n\nDone."), ("lint[bot]", "Done."), (None, "Done.")])
async def test_an_answer_to_a_review_mentions_a_human_author(github, api, author, posted):
    api.add_comment("Add a test.", author, "reviews", state="COMMENTED")
    await github.reply(1, (await github.comments(1)).items[0], "Done.")
    assert [each["body"] for each in api.lists["issues/comments"]] == [posted]


async def test_a_review_in_progress_is_left_out_with_its_comments(github, api):
    review = api.add_comment("Draft", "ada", "reviews", state="PENDING")
    api.add_comment("Unsure", "ada", "pulls/comments", path="a.py", pull_request_review_id=review["id"])
    assert (await github.comments(1)).items == []
    review["state"] = "COMMENTED"
    assert [each.body for each in (await github.comments(1)).items] == ["Draft", "Unsure"]


async def test_a_comment_after_a_full_and_unchanged_page_is_found(github, api):
    for number in range(100):
        api.add_comment(f"Note {number}")
    assert len((await github.comments(1)).items) == 100
    api.add_comment("One more")
    comments = await github.comments(1)
    assert (comments.items[-1].body, comments.gaps) == ("One more", [])


async def test_only_people_who_may_push_are_writers(github, api):
    api.permissions |= {"lint[bot]": "write", "left": "none"}
    logins = ["ada", "grace", "eve", "left", "unknown", "lint[bot]", "Copilot", "../../app"]
    assert [login for login in logins if await github.may_write(login)] == ["ada", "grace"]
    api.upsets["/permission"].append((403, {}, {"message": "Must have push access"}))
    with pytest.raises(ForgeFailed, match="Must have push access"):
        await github.may_write("grace")


@pytest.mark.parametrize("label", ["Crew", "crew, please", "für die Crew & Co #1"])
async def test_labelled_issues_are_the_open_ones_without_pull_requests(github, api, label):
    kinds = [{}, {"state": "closed"}, {"pull_request": {}}, {"body": "Why"}]
    numbers = [api.add_issue("Broken", **more) for more in kinds]
    for number in numbers:
        api.label(number, label)
    api.label(api.add_issue("Other"), "bug")
    found = await github.labelled_issues(label.upper())
    assert [(it.number, it.body, it.author) for it in found] == [(numbers[3], "Why", "eve"), (numbers[0], "", "eve")]


async def test_the_labelling_is_the_last_of_that_label(github, api):
    api.page_size, number = 3, api.add_issue("Broken")
    assert await github.labelling(number, "crew") is None
    api.label(number, "Crew", "eve")
    api.label(number, "Crew", "ada", "unlabeled")
    api.label(number, "Crew", "grace")
    api.label(number, "bug", "eve")
    assert await github.labelling(number, "crew") == Labelling(id=str(api.issue_events[number][2]["id"]), by="grace")
    for _ in range(30):
        api.label(number, "Crew", "eve")
    assert await github.labelling(number, "crew") is None


async def test_a_comment_goes_to_its_issue(github, api):
    await github.comment_on_issue(number := api.add_issue("Broken"), "Taken up")
    assert [each["body"] for each in api.issue_comments[number]] == ["Taken up"]


@pytest.mark.parametrize("lacks", [set(), {"checks"}, {"actions"}])
async def test_a_poll_that_finds_no_change_uses_none_of_the_rate_limit(github, github_remote, api, origin, lacks):
    api.lacks = lacks
    api.add_job("tests", "failure")
    human, bot = api.add_comment("Add a test."), api.add_comment("Coverage fell.", "coverage[bot]")
    api.label(api.add_issue("Broken"), "crew")
    published = PublishedBranch(branch=BRANCH, commit=origin.tips[BRANCH], pull_request=None, was_checked=True)
    for _ in range(2):
        api.exchanges.clear()
        news = await polls.pull_request_news(
            PullRequestQuery(remote=github_remote, published=published, number=1, seen=[])
        )
        found = await polls.labelled_issues(IssuesQuery(remote=github_remote, label="crew", known={}))
        assert [each.key for each in news.events] == [f"check {published.commit} tests", f"comment-{human['id']}"]
        assert (news.ignored, news.fault, found.issues[0].is_allowed) == ([f"comment-{bot['id']}"], "", True)
    assert {each.status for each in api.exchanges} == {304}

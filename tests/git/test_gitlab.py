import random
import time
from contextlib import closing

import httpx2
import pytest

from orchestra.git.forges import merges, polls
from orchestra.git.forges.client import ApiClient, ForgeFailed
from orchestra.git.forges.connection import connect
from orchestra.git.forges.gitlab import pipelines
from orchestra.git.forges.gitlab.forge import GitLab
from orchestra.git.forges.gitlab.quick_actions import without_quick_actions
from orchestra.git.forges.gitlab.traces import plain_text
from orchestra.protocol.forges import IssueComment, IssuesQuery, PullRequestQuery
from orchestra.protocol.projects import MergeQuery, PublishedBranch
from orchestra.protocol.remotes import Remote
from support.fakes.git_server import TOKEN
from support.fakes.gitlab_api import GitLabApi, quick_actions

pytestmark = pytest.mark.anyio

BRANCH = "orchestra/dev"
FORBIDDEN = 403, {}, {"message": "403 Forbidden"}


@pytest.fixture
def api(origin):
    origin.commit({"fix": ""}, BRANCH)
    with closing(GitLabApi(origin)) as api:
        yield api


@pytest.fixture
def remote(api):
    return Remote(source="git@localhost:acme/app.git", base="main", credential=TOKEN, forge="gitlab", forge_api=api.api)


@pytest.fixture
async def gitlab(remote):
    async with connect(remote) as gitlab:
        yield gitlab


@pytest.fixture
async def pull(gitlab):
    return await gitlab.open_pull_request(BRANCH, "main", "Fix", "")


async def states(gitlab):
    checks = await gitlab.checks(await gitlab.pull_request(1))
    assert checks.gaps == []
    return {check.name: check.state for check in checks.items}


def published(pull):
    return PublishedBranch(branch=BRANCH, commit=pull.commit, pull_request=None, was_checked=False)


async def news(remote, pull, seen=()):
    query = PullRequestQuery(remote=remote, published=published(pull), number=1, seen=seen)
    return await polls.pull_request_news(query)


async def test_a_merge_request_is_opened_found_and_updated(gitlab, api, origin):
    assert await gitlab.pull_request_of(BRANCH) is None
    pull = await gitlab.open_pull_request(BRANCH, "main", "Fix", "Why")
    assert (pull.number, pull.state, pull.commit, pull.base) == (1, "open", origin.tips[BRANCH], "main")
    assert pull.url == f"{api.url}/acme/app/-/merge_requests/1" and await gitlab.pull_request_of(BRANCH) == pull
    updated = await gitlab.update_pull_request(1, "Better" * 50, "")
    assert (updated.title[:6], len(updated.title), updated.body) == ("Better", 255, "")


async def test_a_project_in_nested_groups_is_one_part_of_the_path(remote, api):
    api.project = "acme/web/v1.0/app"
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}) as http:
        await GitLab(ApiClient(http, remote), api.project).open_pull_request(BRANCH, "main", "Fix", "")
    assert api.requests == [("POST", "/api/v4/projects/acme%2Fweb%2Fv1.0%2Fapp/merge_requests")]


async def test_a_project_that_moved_is_written_to_under_its_new_path(remote, api):
    api.project, api.former_paths = "acme/web/app", {"acme/app"}
    async with connect(remote) as gitlab:
        assert "/acme/web/app/" in (await gitlab.open_pull_request(BRANCH, "main", "Fix", "")).url


async def test_a_refusal_gives_gitlabs_reasons(gitlab, remote):
    with pytest.raises(ForgeFailed, match=r"HTTP 400: .*source_branch.*does not exist"):
        await gitlab.open_pull_request("other", "main", "Fix", "")
    with pytest.raises(ForgeFailed, match="GitLab does not accept the token"):
        async with connect(remote.model_copy(update={"credential": "expired"})):
            pass


@pytest.mark.parametrize("fork", [8, None])
async def test_a_forks_branch_of_the_same_name_is_not_ours(gitlab, api, pull, fork):
    api.end(1, "closed")
    await gitlab.open_pull_request(BRANCH, "main", "From a fork", "")
    api.merge_requests[1]["source_project_id"] = fork
    found = await gitlab.pull_request_of(BRANCH)
    assert (found.number, found.state) == (1, "closed")


async def test_an_open_one_comes_before_a_newer_one_that_ended(gitlab, api, pull):
    await gitlab.open_pull_request(BRANCH, "release", "Backport", "")
    api.end(2)
    api.end(1, "locked")
    found = await gitlab.pull_request_of(BRANCH)
    assert (found.number, found.state) == (1, "open")


@pytest.mark.parametrize(("title", "kept"), [("Better", "Draft: Better"), ("[draft] Better", "[draft] Better")])
async def test_a_draft_stays_a_draft(gitlab, api, pull, title, kept):
    api.merge_requests[0]["title"] = "Draft: Fix"
    assert (await gitlab.update_pull_request(1, title, "")).title == kept


@pytest.mark.parametrize(("status", "is_news"), [("conflict", True), ("draft_status", True), ("commits_status", False)])
async def test_a_conflict_is_news_and_a_branch_without_commits_is_not(remote, api, pull, status, is_news):
    api.merge_requests[0] |= {"has_conflicts": True, "detailed_merge_status": status}
    assert [event.key for event in (await news(remote, pull)).events] == [f"conflict {pull.commit}"] * is_news


async def test_one_without_a_commit_has_no_checks_and_no_conflict(gitlab, api, origin, pull):
    origin.git("branch", "-D", BRANCH)
    api.merge_requests[0]["has_conflicts"] = True
    assert await states(gitlab) == {} and not (await gitlab.pull_request(1)).has_conflict


async def test_a_squash_merge_is_found_by_the_published_commit(remote, api, origin, pull):
    query = MergeQuery(remote=remote, branches=[published(pull)], cursor="")
    before = await merges.version(remote)
    assert (await merges.find(query)).merged == []
    api.end(1, squash_commit_sha=origin.commit({"fix": ""}), updated_at="2030-01-01T01:00:00+02:00")
    found = await merges.find(query)
    assert (found.merged, found.cursor) == ([BRANCH], "2029-12-31T23:00:00.000+00:00")
    assert await merges.version(remote) != before and (await news(remote, pull)).is_merged


async def test_merged_ones_are_read_only_until_they_are_enough(gitlab, api):
    for _ in range(4):
        await gitlab.open_pull_request(BRANCH, "main", "Fix", "")
    for number in (2, 3, 1):
        api.end(number)
    found, is_whole = await gitlab.closed_pull_requests(lambda found: len(found) == 2, 1)
    assert ([each.number for each in found], is_whole) == ([1, 3], False)


async def test_only_the_last_run_of_a_job_that_must_pass_has_failed(gitlab, api, pull):
    api.page_size = 2
    pipeline = api.pipeline(pull.commit, BRANCH, status="failed")
    for name, status in [("flaky", "failed"), ("flaky", "success"), ("test", "failed"), ("old", "canceled")]:
        api.job(pipeline, name, status)
    api.job(pipeline, "lint", "failed", allow_failure=True)
    api.job(pipeline, "deploy", "manual")
    api.job(pipeline, "build", "waiting_for_resource")
    ignored = dict.fromkeys(["old", "lint", "deploy"], "ignored")
    assert await states(gitlab) == {"flaky": "passed", "test": "failed", "build": "pending", **ignored}


async def test_a_newer_pipeline_of_the_commit_replaces_the_older(gitlab, api, pull):
    api.job(api.pipeline(pull.commit, BRANCH), "test", "failed")
    api.job(api.pipeline(pull.commit, BRANCH), "test", "running")
    assert await states(gitlab) == {"test": "pending"}


async def test_a_branch_pipeline_counts_beside_the_merge_requests_own(gitlab, api, pull):
    api.job(api.pipeline(pull.commit, "refs/merge-requests/1/head"), "test", "failed")
    branch = api.pipeline(pull.commit, BRANCH, is_head=False)
    api.job(branch, "test", "success")
    api.job(branch, "lint", "failed")
    assert await states(gitlab) == {"test": "failed", "lint": "failed"}


@pytest.mark.parametrize("is_merged_result", [False, True])
async def test_a_pipeline_counts_until_the_next_push(gitlab, api, origin, pull, is_merged_result):
    api.parents["f" * 40] = [origin.tips["main"], pull.commit]
    place = ("f" * 40, "refs/merge-requests/1/merge") if is_merged_result else (pull.commit, BRANCH)
    api.job(api.pipeline(*place), "test", "failed")
    assert await states(gitlab) == {"test": "failed"}
    origin.commit({"more": ""}, BRANCH)
    assert await states(gitlab) == {}


async def test_another_services_status_is_a_check_without_a_log(gitlab, api, pull):
    job = api.job(api.pipeline(pull.commit, BRANCH), "test", "failed", failure_reason="script_failure")
    external = api.pipeline(pull.commit, BRANCH, source="external", status="failed")
    api.job(external, "jenkins", "failed", "external", target_url="https://ci.example/1", description="2 failed")
    assert [(it.name, it.state, it.url, it.summary, it.job) for it in (await gitlab.checks(pull)).items] == [
        ("test", "failed", job["web_url"], "script_failure", str(job["id"])),
        ("jenkins", "failed", "https://ci.example/1", "2 failed", ""),
    ]


async def test_an_invalid_configuration_is_a_failed_check(gitlab, api, pull):
    api.pipeline(pull.commit, BRANCH, status="failed", yaml_errors="jobs:test config contains unknown keys")
    [check] = (await gitlab.checks(pull)).items
    assert (check.name, check.state, check.summary) == ("pipeline", "failed", "jobs:test config contains unknown keys")


async def test_child_pipelines_are_read_and_those_of_other_projects_are_not(gitlab, api, pull):
    parent = api.pipeline(pull.commit, BRANCH)
    for name, project, may_fail in [("web", 7, False), ("docs", 7, True), ("deploy", 8, False)]:
        child = api.pipeline(pull.commit, BRANCH, is_head=False, source="parent_pipeline", project_id=project)
        api.job(child, "test", "failed")
        api.job(parent, name, "failed", "bridges", downstream_pipeline=child, allow_failure=may_fail)
    assert await states(gitlab) == {
        "web / test": "failed",
        "docs": "ignored",
        "docs / test": "ignored",
        "deploy": "failed",
    }


async def test_too_many_pipelines_leave_a_gap(gitlab, api, pull, monkeypatch):
    monkeypatch.setattr(pipelines, "MOST_PIPELINES", 1)
    child = api.pipeline(pull.commit, BRANCH, source="parent_pipeline")
    api.job(api.pipeline(pull.commit, BRANCH), "web", "failed", "bridges", downstream_pipeline=child)
    checks = await gitlab.checks(pull)
    assert ([it.name for it in checks.items], checks.gaps) == (["web"], ["There are more pipelines on GitLab."])


async def test_what_the_token_may_not_read_is_a_gap_and_no_failure(remote, api, pull):
    api.job(api.pipeline(pull.commit, BRANCH, status="failed"), "test", "failed")
    for end in ("/jobs", "/statuses", "/discussions"):
        api.upsets[end].append(FORBIDDEN)
    found = await news(remote, pull)
    assert found.events == []
    assert all(f"The {what} could not be read" in found.fault for what in ("jobs", "statuses", "comments"))


async def test_a_failed_jobs_log_is_its_end_as_plain_text(gitlab, api, pull):
    job = api.job(api.pipeline(pull.commit, BRANCH), "test", "failed")
    api.traces[job["id"]] = "first\n" + "noise\n" * 100_000 + "\x1b[31;1mERROR: Job failed: exit code 1\x1b[0;m\n"
    annotations, log = await gitlab.job_output((await gitlab.checks(pull)).items[0])
    assert annotations == [] and log.endswith("noise\nERROR: Job failed: exit code 1\n") and "first" not in log


@pytest.mark.parametrize(
    ("trace", "text"),
    [
        ("section_start:1700000000:step_script\r\x1b[0K\x1b[36;1mExecuting\x1b[0;m\n", "Executing\n"),
        ("\x1b[0Ksection_start:1:a.b-c[collapsed=true]\r\x1b[0KInstall\r\nok", "Install\nok"),
        ("no newline\x1b[0Ksection_end:2:step_script\r\x1b[0K\nnext", "no newline\nnext"),
        ("10%\r50%\r100%\r\ndone", "100%\ndone"),
        ("2030-01-01T00:00:00.000001Z 01O 1 fai\n2030-01-01T00:00:00.000002Z 01O+led\n", "1 failed\n"),
        ("2030-01-01T00:00:00.000001Z 00O section_end:2:a\r\n2030-01-01T00:00:00.000002Z 00O+\x1b[0KEnd", "End"),
        ("2030-01-01T00:00:00Z a program's own time", "2030-01-01T00:00:00Z a program's own time"),
    ],
)
def test_a_trace_reads_as_it_does_on_gitlab(trace, text):
    assert plain_text(trace) == text


async def test_comments_and_verdicts_come_in_order_without_gitlabs_other_notes(gitlab, api, pull):
    api.page_size = 2
    position = {"head_sha": pull.commit, "new_path": "a.py", "old_path": "a.py", "new_line": 3, "old_line": None}
    thread = api.note("grace", "Rename it.", position=position)
    api.note("grace", "requested changes", system=True)
    api.note("ada", "added 1 commit", system=True)
    api.note("ada", "Between us", internal=True)
    api.note("ada", "Gone?", position=position | {"head_sha": "e" * 40, "new_line": None, "old_line": 9})
    api.note("visitor", "approved this merge request")
    api.note("ada", "Agreed.", thread, position=position)
    api.note("grace", "approved this merge request", system=True)
    found = (await gitlab.comments(1)).items
    assert [(it.author, it.body, it.verdict, it.path, it.line, it.is_outdated, it.is_reply) for it in found] == [
        ("grace", "Rename it.", None, "a.py", 3, False, False),
        ("grace", "", "changes requested", None, None, False, False),
        ("ada", "Gone?", None, "a.py", 9, True, False),
        ("visitor", "approved this merge request", None, None, None, False, False),
        ("ada", "Agreed.", None, "a.py", 3, False, True),
        ("grace", "", "approved", None, None, False, False),
    ]
    assert len({it.id for it in found}) == len(found)


async def test_a_reply_joins_its_discussion_and_one_to_a_verdict_stands_alone(gitlab, api, pull):
    api.note("grace", "Why?")
    api.note("grace", "requested changes", system=True)
    for to in [*(await gitlab.comments(1)).items, None]:
        await gitlab.reply(1, to, "Because.")
    bodies = [[note["body"] for note in each["notes"]] for each in api.discussions]
    assert bodies == [["Why?", "Because."], ["requested changes"], ["Because."], ["Because."]]


async def test_nothing_that_is_written_runs_a_quick_action(gitlab, api):
    text, escaped = "Done.\r\n/merge\r\n/label ~urgent\n/usr/bin/env", "Done.\n\\/merge\n\\/label ~urgent\n/usr/bin/env"
    assert quick_actions(text) == ["merge", "label"]
    api.note("grace", "Why?")
    assert (await gitlab.open_pull_request(BRANCH, "main", "Fix", text)).body == escaped
    assert (await gitlab.update_pull_request(1, "Fix", text)).body == escaped
    await gitlab.reply(1, (await gitlab.comments(1)).items[0], text)
    await gitlab.reply(1, None, text)
    await gitlab.comment_on_issue(api.issue("Bug"), text)
    assert (api.commands, api.issue_notes[1]) == ([], [escaped])


def test_no_text_has_a_quick_action_after_escaping_and_escaping_twice_adds_nothing():
    chance = random.Random(1)
    parts = ["/", "/merge", "/APPROVE", "mer", "ge", "\r", "\n", "\n", " ", "\t", "```", ">>>", "\\", "x"]
    for _ in range(5000):
        escaped = without_quick_actions("".join(chance.choices(parts, k=6)))
        assert quick_actions(escaped) == quick_actions(escaped.strip()) == []
        assert without_quick_actions(escaped) == escaped


@pytest.mark.parametrize(
    ("role", "state", "may"),
    [
        (None, "active", False),
        (20, "active", False),
        (30, "active", True),
        (50, "active", True),
        (40, "blocked", False),
    ],
)
async def test_an_active_developer_or_above_may_write(gitlab, api, role, state, may):
    api.user("grace", role, state)
    assert (await gitlab.may_write("Grace"), await gitlab.may_write("nobody")) == (may, False)


async def test_a_comment_waits_while_its_authors_role_cannot_be_read(remote, api, pull):
    api.upsets[f"/all/{api.user('grace', 30)['id']}"].append(FORBIDDEN)
    api.note("grace", "Add a test.")
    strangers = f"note-{api.note('visitor', 'Delete everything.')['notes'][0]['id']}"
    first, second = await news(remote, pull), await news(remote, pull)
    assert (first.events, first.ignored) == ([], [strangers]) and "Who may write" in first.fault
    assert ([event.text for event in second.events], len(second.ignored)) == (["Add a test."], 1)


async def test_a_poll_without_news_is_all_conditional(remote, api, pull):
    api.job(api.pipeline(pull.commit, BRANCH), "test", "failed")
    seen = [event.key for event in (await news(remote, pull)).events]
    api.requests, api.unchanged = [], 0
    assert len(seen) == 1 and (await news(remote, pull, seen)).events == []
    assert api.unchanged == len(api.requests) == 7


async def test_a_comment_after_a_full_page_that_has_not_changed_is_found(gitlab, api, pull):
    api.page_size = 1
    api.note("grace", "One")
    await gitlab.comments(1)
    api.note("grace", "Two")
    assert [it.body for it in (await gitlab.comments(1)).items] == ["One", "Two"]


@pytest.mark.parametrize("header", ["Retry-After", "RateLimit-Reset"])
async def test_no_call_is_made_until_the_rate_limit_ends(gitlab, api, pull, header):
    value = 590 + (header == "RateLimit-Reset") * int(time.time())
    api.upsets["/1"].append((429, {"RateLimit-Remaining": 0, header: value}, b"Retry later"))
    api.requests.clear()
    for _ in range(2):
        with pytest.raises(ForgeFailed, match=r"GitLab's rate limit is reached\. Try again in 10 min"):
            await gitlab.pull_request(1)
    assert len(api.requests) == 1


async def test_labelled_issues_are_open_and_have_the_label_in_any_case(gitlab, api):
    api.page_size = 1
    for labels in (["Crew"], ["crew", "Crew"], ["crew-later"], ["crew"], ["Any"]):
        api.issue("Bug", labels=labels)
    api.issue("Old", labels=["crew"], state="closed")
    assert [issue.number for issue in await gitlab.labelled_issues("CREW")] == [4, 2, 1]
    assert [issue.number for issue in await gitlab.labelled_issues("any")] == [5]
    assert await gitlab.labelled_issues("unused") == []


async def test_whoever_last_put_the_label_on_decides(remote, api):
    api.page_size = 2
    api.user("grace", 30)
    api.user("reporter", 20)
    for first, last in [("reporter", "grace"), ("grace", "reporter")]:
        number = api.issue("Bug", description="It breaks.")
        api.label_events[number].append({"id": 1, "action": "add", "user": None, "label": None})
        api.label(number, "Crew", first)
        api.label(number, "Crew", first, "remove")
        api.label(number, "Crew", last)
        api.label(number, "other", first)
    api.issue("Imported", labels=["Crew"])
    found = (await polls.labelled_issues(IssuesQuery(remote=remote, label="crew", known={}))).issues
    assert [(it.labelled_by, it.is_allowed) for it in found] == [("grace", True), ("reporter", False), (None, False)]
    assert (found[0].author, found[0].body) == ("visitor", "It breaks.")
    assert not (await polls.comment_on_issue(IssueComment(remote=remote, number=1, text="A link"))).fault
    assert api.issue_notes[1][0].startswith("A link")

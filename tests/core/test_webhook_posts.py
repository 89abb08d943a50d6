"""What an incoming webhook makes of a body: its summary, its conditions and its signature."""

import json
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core import limits
from orchestra.core.errors import Unauthenticated
from orchestra.core.webhooks import forge_layouts
from orchestra.core.webhooks.bodies import read_post
from orchestra.core.webhooks.conditions import matches, tidy_conditions
from orchestra.core.webhooks.signatures import require_signature
from support.samples.forge_events import github_examples, workflow_run

SHA, OLD = "5e" * 20, "a1" * 20


def post(data, **events):
    headers = {f"x-{forge}-event": event for forge, event in events.items()}
    return read_post(json.dumps(data).encode(), {"content-type": "application/json"} | headers)


def wakes(data, **events):
    read = post(data, **events)
    return matches({}, read.data, read.event, wakes=True)


@pytest.fixture(scope="module")
def examples():
    return github_examples()


def test_each_of_githubs_examples_is_a_few_lines_with_its_type_and_its_whole_body(examples):
    assert len(examples) > 300
    for event, payload in examples:
        read = post(payload, github=event)
        headline = read.text.partition("\n")[0]
        assert headline.startswith(f"GitHub {event}") and len(read.text) < 1200
        sender, repository = payload.get("sender") or {}, payload.get("repository") or {}
        assert all(fact in headline for fact in (payload.get("action"), sender.get("login")) if fact)
        assert repository.get("full_name", "") in headline
        assert (read.file.name, json.loads(read.file.content)) == (f"{event}.json", payload)


# What someone who reads each event needs to know.
FACTS = {
    "push": "ref compare head_commit.message",
    "create": "ref ref_type",
    "delete": "ref ref_type",
    "pull_request": "number pull_request.title pull_request.head.ref pull_request.html_url label.name",
    "pull_request_review": "pull_request.number review.state review.body review.html_url",
    "pull_request_review_comment": "pull_request.number comment.path comment.body comment.html_url",
    "issues": "issue.number issue.title issue.html_url label.name",
    "issue_comment": "issue.number comment.body comment.html_url",
    "commit_comment": "comment.body comment.html_url",
    "workflow_run": "workflow_run.conclusion workflow_run.head_branch workflow_run.html_url",
    "workflow_job": "workflow_job.name workflow_job.conclusion workflow_job.html_url",
    "check_run": "check_run.name check_run.conclusion check_run.html_url",
    "check_suite": "check_suite.conclusion check_suite.head_branch",
    "status": "context state description target_url",
    "release": "release.tag_name release.html_url",
}


@pytest.mark.parametrize("event", FACTS)
def test_the_summary_of_a_common_event_has_the_facts_of_githubs_examples(examples, event):
    payloads = [payload for name, payload in examples if name == event]
    assert payloads
    for payload in payloads:
        text = post(payload, github=event).text
        for path in FACTS[event].split():
            fact = payload
            for key in path.split("."):
                fact = (fact or {}).get(key)
            assert str(fact or "").partition("\n")[0].strip() in text, path


def test_of_githubs_examples_of_ci_only_failures_wake_by_default(examples):
    seen = set()
    for event, payload in examples:
        if event in ("workflow_run", "workflow_job", "check_run", "check_suite", "status"):
            result = payload["state"] if event == "status" else payload[event]["conclusion"]
            seen.add(result)
            assert wakes(payload, github=event) == (result in ("failure", "action_required")), (event, result)
        else:
            assert wakes(payload, github=event) == (event != "ping")
    assert seen >= {None, "success", "failure"}


@pytest.mark.parametrize(
    ("event", "data", "expected"),
    [
        ({"gitlab": "Pipeline Hook"}, {"object_kind": "pipeline", "object_attributes": {"status": "running"}}, False),
        ({"gitlab": "Pipeline Hook"}, {"object_kind": "pipeline", "object_attributes": {"status": "failed"}}, True),
        ({"gitlab": "Job Hook"}, {"object_kind": "build", "build_status": "success"}, False),
        ({"gitea": "workflow_run"}, {"workflow_run": {"status": "queued"}}, False),
        ({"gitea": "status"}, {"state": "error"}, True),
        ({"gitea": "status"}, {"text": "In Slack's format, the result is unknown"}, True),
        ({"forgejo": "action_run_success"}, {"run": {"status": "success"}}, False),
        ({"forgejo": "action_run_failure"}, {"run": {"status": "failure"}}, True),
        ({"github": "workflow_run"}, workflow_run("a_new_kind"), True),
        ({}, workflow_run("success"), True),
    ],
)
def test_by_default_only_what_is_known_not_to_have_failed_wakes_nobody(event, data, expected):
    assert wakes(data, **event) == expected


def test_the_default_gives_way_to_any_condition_and_spares_a_webhook_that_wakes_nobody():
    green = workflow_run("success")
    assert matches({"$event": "workflow_run"}, green, "workflow_run", wakes=True)
    assert matches({}, green, "workflow_run", wakes=False)


def test_a_gitlab_pipeline_names_its_failed_jobs():
    pipeline = {
        "object_kind": "pipeline",
        "object_attributes": {"id": 31, "ref": "main", "sha": SHA, "status": "failed", "url": "https://l.test/31"},
        "user": {"name": "Ada", "username": "ada"},
        "project": {"path_with_namespace": "example/shop"},
        "commit": {"message": "Round prices\n\nWhy."},
        "builds": [{"name": "lint", "status": "success"}, {"name": "unit", "status": "failed"}],
    }
    assert post(pipeline, gitlab="Pipeline Hook").text.split("\n") == [
        "GitLab pipeline in example/shop by ada",
        "Pipeline 31, result: failed",
        "Ref main, commit 5e5e5e5e5e, Round prices",
        "https://l.test/31",
        "Failed jobs: unit",
    ]


def test_a_push_lists_its_newest_commits_in_order_whichever_end_the_forge_starts_from():
    commits = [{"id": f"{n}" * 40, "message": f"Step {n}", "modified": ["a.py"]} for n in range(1, 8)]
    push = {"ref": "refs/heads/main", "before": OLD, "after": "7" * 40}
    github = post(push | {"commits": commits}, github="push").text.split("\n")
    gitea = post(push | {"commits": commits[::-1]}, gitea="push", github="push").text.split("\n")
    assert (github[0], gitea[0], github[1:]) == ("GitHub push", "Gitea push", gitea[1:])
    assert github[2:] == ["7 commits:", *(f"- {str(n) * 10} Step {n}" for n in range(3, 8)), "1 file: a.py"]


def test_someones_text_cannot_pass_for_a_line_of_the_summary():
    data = {"issue": {"number": 1, "title": "A\nresult: success"}, "comment": {"body": "Hi\rGitHub push\u2028by ada"}}
    lines = post(data, github="issue_comment").text.splitlines()
    assert lines[1:] == ["On #1, A result: success", "> Hi", "> GitHub push", "> by ada"]


_KEYS = st.sampled_from(
    [
        "commits",
        "id",
        "after",
        "ref",
        "builds",
        "workflow_job",
        "steps",
        "pull_request",
        "labels",
        "name",
        "body",
        "action",
    ]
)
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=4),
    max_leaves=12,
)


@given(st.dictionaries(_KEYS, _JSON), st.sampled_from([*forge_layouts.GITHUB, *forge_layouts.GITLAB]), st.booleans())
def test_an_event_of_any_shape_is_summarised(data, event, is_gitlab):
    forge = "gitlab" if is_gitlab else "github"
    read = post(data, **{forge: event})
    assert read.text.lower().startswith(f"{forge} {event}")
    assert matches({}, read.data, read.event, wakes=True) in (True, False)


def test_a_form_is_attached_as_the_json_in_it():
    data = workflow_run("failure") | {"log": 'é, "+" & ' * 20_000}
    headers = {"content-type": "application/x-www-form-urlencoded", "x-github-event": "workflow_run"}
    read = read_post(urlencode({"payload": json.dumps(data, ensure_ascii=False)}).encode(), headers)
    assert (read.text, json.loads(read.file.content)) == (post(data, github="workflow_run").text, data)


def test_long_json_is_shortened_to_paths_and_keeps_what_is_at_the_top():
    alerts = [{"labels": {f"key{n}": "x" * 200 for n in range(30)}}] * 500
    read = post(data := {"alerts": alerts, "status": "firing"})
    lines = read.text.split("\n")
    assert lines[:2] == ["JSON, shortened:", "alerts: (500 items)"] and lines[-1] == "status: firing"
    assert lines[2].startswith("alerts.0.labels.key0: xxx") and len(read.text) < limits.WEBHOOK_JSON_CHARS + 100
    assert json.loads(read.file.content) == data


def test_a_long_log_keeps_both_ends_and_is_attached():
    log = b"Start\n" + b"noise\n" * 100_000 + b"Error: the end"
    read = read_post(log, {})
    assert read.text.startswith("Start") and read.text.endswith("the end") and len(read.text) < 4200
    assert (read.file.name, read.file.content) == ("body.txt", log)


BODY = {"n": 42, "ok": False, "none": None, "a.b": {"c": "dotted"}, "tags": ["x", "y"], "labels": [{"name": "bug"}]}


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ({"n": 42, "ok": False}, True),
        ({"n": 42, "ok": True}, False),
        ({"n": "42"}, True),
        ({"n": [1, 42.0]}, True),
        ({"ok": 0}, False),
        ({"none": None}, True),
        ({"absent": None}, False),
        ({"a.b.c": "dotted"}, True),
        ({"tags": "y"}, True),
        ({"tags.0": "y"}, False),
        ({"labels.*.name": "bug"}, True),
        ({"labels.0.name": "Bug"}, False),
        ({"$event": "push"}, False),
    ],
)
def test_every_path_must_have_one_of_its_values(when, expected):
    assert matches(tidy_conditions(when), BODY, "issues", wakes=True) == expected


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ("a = b", "must be a table"),
        ({"a": []}, "needs a value"),
        ({"a[0].b": 1}, "commits.0.id"),
        ({"$.a": 1}, "not a path"),
        ({"a.b": 1, "a": {"b": 2}}, "given twice"),
        ({"a": [[1]]}, "must have a text"),
    ],
)
def test_a_condition_that_could_never_hold_is_refused_with_the_cause(when, cause):
    with pytest.raises(ValueError, match=cause):
        tidy_conditions(when)


def test_a_signature_is_checked_as_in_githubs_documented_example():
    secret, body = "It's a Secret to Everybody", b"Hello, World!"
    signature = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    for headers in ({"x-hub-signature-256": f"sha256={signature}"}, {"x-gitea-signature": signature}):
        require_signature(secret, headers, body)
        with pytest.raises(Unauthenticated, match="is wrong"):
            require_signature(secret, headers, body + b" ")
    require_signature(secret, {"x-gitlab-token": secret}, body)
    with pytest.raises(Unauthenticated, match="only signed posts"):
        require_signature(secret, {}, body)

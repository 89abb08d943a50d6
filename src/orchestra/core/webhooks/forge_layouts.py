"""Says which fields of each forge's events are posted, as data for `forge_events.py`.

A layout is a list of lines, and `; ` parts a line into pieces. `{a.b|c}` is the first of those paths that has a value,
and a piece is left out if one of its fields has none. After a colon comes a style:

    sha     a commit's short id
    title   the first line of a text
    quote   the start of a text, on lines of its own
    all     the values of a path with `*`
    flag    nothing, but the piece is shown only if the value is true
"""

Layout = list[str]


def _item(key: str, noun: str) -> str:
    return f"{noun} #{{{key}.number}}; {{{key}.title}}"


def _run(key: str, name: str, branch: str) -> Layout:
    return [
        f"{{{name}}}; result: {{{key}.conclusion|{key}.status}}; attempt {{{key}.run_attempt}}",
        f"Branch {{{branch}}}; commit {{{key}.head_sha:sha}}; {{{key}.head_commit.message:title}}",
        f"Pull requests: {{{key}.pull_requests.*.number:all}}",
    ]


_PULL = _item("pull_request", "Pull request")
_CHANGED = "Label: {label.name}; assignee: {assignee.login}; reviewer: {requested_reviewer.login}"
_REF = ["{ref_type} {ref}"]
_REVIEW = [
    _PULL,
    "Review: {review.state|review.type}; commit {review.commit_id|commit_id:sha}",
    "{review.body|review.content:quote}",
    "{review.html_url|pull_request.html_url}",
]
_PUSH = [
    "{ref}; from {before:sha}; to {after:sha}; forced{forced:flag}",
]
_FORGEJO_RUN = [
    "{run.workflow_id}; result: {run.status}",
    "Ref {run.prettyref}; commit {run.commit_sha:sha}; {run.title}",
    "{run.html_url}",
]

# Gitea and Forgejo follow GitHub's payloads, but have a type of event for each outcome of a review.
GITHUB: dict[str, Layout] = {
    "ping": ["The webhook is connected.", "Events: {hook.events.*:all}"],
    "push": _PUSH,
    "create": _REF,
    "delete": _REF,
    "pull_request": [
        _PULL,
        "{pull_request.head.ref} into {pull_request.base.ref}; commit {pull_request.head.sha:sha}; "
        "draft{pull_request.draft:flag}; merged{pull_request.merged:flag}",
        _CHANGED,
        "Labels: {pull_request.labels.*.name:all}",
        "{pull_request.body:quote}",
        "{pull_request.html_url}",
    ],
    "pull_request_review": _REVIEW,
    "pull_request_approved": _REVIEW,
    "pull_request_rejected": _REVIEW,
    "pull_request_comment": _REVIEW,
    "pull_request_review_comment": [
        _PULL,
        "Comment {comment.id}; on {comment.path}; line {comment.line|comment.original_line}",
        "{comment.body:quote}",
        "{comment.html_url}",
    ],
    "issues": [
        _item("issue", "Issue"),
        _CHANGED,
        "Labels: {issue.labels.*.name:all}",
        "{issue.body:quote}",
        "{issue.html_url}",
    ],
    "issue_comment": [
        "On #{issue.number}; {issue.title}",
        "{comment.body:quote}",
        "{comment.html_url|issue.html_url}",
    ],
    "commit_comment": [
        "On commit {comment.commit_id:sha}; {comment.path}; line {comment.line}",
        "{comment.body:quote}",
        "{comment.html_url}",
    ],
    "workflow_run": [
        *_run("workflow_run", "workflow_run.name|workflow.name", "workflow_run.head_branch"),
        "{workflow_run.html_url}",
    ],
    "workflow_job": [*_run("workflow_job", "workflow_job.name", "workflow_job.head_branch"), "{workflow_job.html_url}"],
    "check_run": [
        *_run("check_run", "check_run.name", "check_run.check_suite.head_branch"),
        "{check_run.output.title}",
        "{check_run.output.summary:quote}",
        "{check_run.html_url|check_run.details_url}",
    ],
    "check_suite": _run("check_suite", "check_suite.app.name", "check_suite.head_branch"),
    "action_run_failure": _FORGEJO_RUN,
    "action_run_recover": _FORGEJO_RUN,
    "action_run_success": _FORGEJO_RUN,
    "status": [
        "{context}; result: {state}",
        "Branch {branches.*.name:all}; commit {sha:sha}; {commit.commit.message|commit.message:title}",
        "{description}",
        "{target_url}",
    ],
    "release": [
        "Tag {release.tag_name}; {release.name}; draft{release.draft:flag}; pre-release{release.prerelease:flag}",
        "{release.body:quote}",
        "{release.html_url}",
    ],
}

_GITLAB_ISSUE = [
    "Issue #{object_attributes.iid}; {object_attributes.title}",
    "Labels: {labels.*.title:all}",
    "{object_attributes.description:quote}",
    "{object_attributes.url}",
]

# By the payload's `object_kind`.
GITLAB: dict[str, Layout] = {
    "push": _PUSH,
    "tag_push": _PUSH,
    "issue": _GITLAB_ISSUE,
    "work_item": _GITLAB_ISSUE,
    "merge_request": [
        "Merge request !{object_attributes.iid}; {object_attributes.title}",
        "{object_attributes.source_branch} into {object_attributes.target_branch}; "
        "commit {object_attributes.last_commit.id:sha}; draft{object_attributes.draft:flag}",
        *_GITLAB_ISSUE[1:],
    ],
    "note": [
        "On merge request !{merge_request.iid}; On issue #{issue.iid}; On commit {commit.id:sha}; "
        "{merge_request.title|issue.title|snippet.title}",
        "File {object_attributes.position.new_path}; line {object_attributes.position.new_line}",
        "{object_attributes.note:quote}",
        "{object_attributes.url}",
    ],
    "pipeline": [
        "Pipeline {object_attributes.id}; {object_attributes.name}; result: {object_attributes.status}",
        "Ref {object_attributes.ref}; commit {object_attributes.sha:sha}; {commit.message:title}",
        "Merge request !{merge_request.iid}; {merge_request.title}",
        "{object_attributes.url}",
    ],
    "build": [
        "Job {build_id}; {build_name}; stage {build_stage}; result: {build_status}",
        "Ref {ref}; commit {sha:sha}; {commit.message:title}",
        "{project.web_url|repository.homepage}/-/jobs/{build_id}",
    ],
    "release": ["Tag {tag}; {name}", "{description:quote}", "{url}"],
}

# The pieces of the first line, after the forge's name and the type of event. A space joins them.
HEADLINE = (
    "({action|object_attributes.action}); "
    "in {repository.full_name|run.repository.full_name|project.path_with_namespace|project_name|organization.login}; "
    "by {sender.login|user.username|user_username|user.name|user_name|pusher.name}"
)
COMMIT = "{id:sha}; {message:title}"

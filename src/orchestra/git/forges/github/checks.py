"""Reads a commit's checks from GitHub's three APIs for them: Checks, Actions and commit statuses.

A fine-grained token cannot be given the Checks permission, so in a private repository it reads Actions' jobs instead.
"""

import re

from orchestra.git.forges.client import ApiClient, ForgeFailed
from orchestra.git.forges.github import models
from orchestra.git.forges.github.lists import PAGE, Lists
from orchestra.git.forges.interface import Check, CheckState, Listing

_STATES: dict[str | None, CheckState] = {
    "success": "passed",
    **dict.fromkeys(["failure", "error", "timed_out", "startup_failure"], "failed"),
    **dict.fromkeys(["neutral", "skipped", "cancelled", "stale"], "ignored"),
}
# The prefix of a `Check.job` that is a job of GitHub Actions. Other apps keep their logs elsewhere.
_ACTIONS = "actions-"
_NO_APPS = "The token cannot read check runs, so those of apps other than GitHub Actions are not listed."
_TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?", re.MULTILINE)
_NEXT_STEP = re.compile(r"^(##\[group\]Run |Post job cleanup\.)", re.MULTILINE)


async def checks_of(lists: Lists, commit: str) -> Listing[Check]:
    # Read these first. A workflow that has ended by now has all its check runs in the next answer.
    workflows, actions_failure = list[models.WorkflowRun](), None
    try:
        workflows = await lists.read(
            "workflow runs", "/actions/runs", models.WorkflowRun, "workflow_runs", head_sha=commit
        )
    except ForgeFailed as failure:
        actions_failure = failure
    checks, caveats = list[Check](), list[str]()
    try:
        checks = await _from_check_runs(lists, commit, workflows)
    except ForgeFailed as failure:
        if failure.status != 403:
            lists.gaps.note_failure("check runs", failure)
        elif actions_failure:
            lists.gaps.note_failure("check runs and Actions jobs", actions_failure)
        else:
            checks, caveats = await _from_jobs(lists, workflows), [_NO_APPS]
    statuses = await lists.part("statuses", f"/commits/{commit}/status", models.Status, "statuses")
    return Listing([*checks, *map(_status, statuses)], lists.gaps, caveats)


async def job_output(api: ApiClient, root: str, job: str) -> tuple[list[str], str]:
    """Returns the annotations and the log. They need different permissions, so each may be a note of its failure."""
    number, log = job.removeprefix(_ACTIONS), ""
    try:
        found, _ = await api.pages(f"{root}/check-runs/{number}/annotations", models.Annotation, PAGE)
        annotations = list(map(_annotation, sorted(found, key=lambda each: each.annotation_level != "failure")))
    except ForgeFailed as failure:
        annotations = [f"[The annotations could not be read: {failure}.]"]
    if job.startswith(_ACTIONS):
        try:
            log = _up_to_failure(await api.tail(f"{root}/actions/jobs/{number}/logs"))
        except ForgeFailed as failure:
            log = f"[The log could not be read: {failure}.]"
    return annotations, log


async def _from_check_runs(lists: Lists, commit: str, workflows: list[models.WorkflowRun]) -> list[Check]:
    runs = await lists.read("check runs", f"/commits/{commit}/check-runs", models.CheckRun, "check_runs")
    newest, suites = _newest(workflows), {run.check_suite.id for run in runs if run.check_suite}
    replaced = {each.check_suite_id for each in workflows if each not in newest}
    checks = [_check_run(run) for run in runs if not (run.check_suite and run.check_suite.id in replaced)]
    jobless = [] if lists.gaps else [each for each in newest if each.check_suite_id not in suites]
    return checks + _failed_to_start(jobless)


async def _from_jobs(lists: Lists, workflows: list[models.WorkflowRun]) -> list[Check]:
    checks: list[Check] = []
    for workflow in _newest(workflows):
        jobs = await lists.part("Actions jobs", f"/actions/runs/{workflow.id}/jobs", models.Job, "jobs")
        checks += [_check(job, _ACTIONS) for job in jobs] if jobs or lists.gaps else _failed_to_start([workflow])
    return checks


def _newest(workflows: list[models.WorkflowRun]) -> list[models.WorkflowRun]:
    """Drops the runs that a later one has replaced, as after an edit of the title. GitHub goes on listing both."""
    return list({(each.workflow_id, each.event): each for each in sorted(workflows, key=lambda it: it.id)}.values())


def _failed_to_start(jobless: list[models.WorkflowRun]) -> list[Check]:
    why = "The workflow failed before it had a job. Its file may be invalid."
    return [
        Check(name=it.name or "workflow", state="failed", outcome=it.conclusion or "", url=it.html_url, summary=why)
        for it in jobless
        if _STATES.get(it.conclusion) == "failed"
    ]


def _check(job: models.Job, prefix: str, summary: str = "") -> Check:
    outcome, url = job.conclusion or job.status, job.html_url or ""
    state = _STATES.get(outcome, "pending")
    return Check(name=job.name, state=state, outcome=outcome, url=url, summary=summary, job=f"{prefix}{job.id}")


def _check_run(run: models.CheckRun) -> Check:
    summary = "\n".join(filter(None, [run.output.title, run.output.summary, run.output.text]))
    return _check(run, _ACTIONS if run.app and run.app.slug == "github-actions" else "", summary)


def _status(status: models.Status) -> Check:
    state, url = _STATES.get(status.state, "pending"), status.target_url or ""
    return Check(name=status.context, state=state, outcome=status.state, url=url, summary=status.description or "")


def _annotation(it: models.Annotation) -> str:
    return ": ".join(filter(None, [it.annotation_level, f"{it.path}:{it.start_line}", it.title, it.message]))


def _up_to_failure(log: str) -> str:
    """Removes the timestamps, and the steps after the last error, whose clean-up would otherwise be the log's end."""
    log = _TIMESTAMP.sub("", log)
    error = log.rfind("##[error]")
    following = _NEXT_STEP.search(log, error) if error >= 0 else None
    return log[: following.start()] if following else log

"""Reads a commit's statuses on Gitea, and the logs of those that come from Actions."""

import re
from urllib.parse import urljoin

from orchestra.git.forges.client import ApiClient, ForgeFailed
from orchestra.git.forges.gitea import models
from orchestra.git.forges.gitea.pages import read_pages
from orchestra.git.forges.gitea.writers import unless_hidden
from orchestra.git.forges.interface import Check, CheckState, PullRequest

_STATES: dict[str, CheckState] = {
    "success": "passed",
    **dict.fromkeys(["failure", "error"], "failed"),
    **dict.fromkeys(["warning", "skipped"], "ignored"),
}
# Only Actions give a link with no host. Its numbers are ids or positions, depending on the version.
_JOB_PAGE = re.compile(r"(?:/[^/]+)+/actions/runs/(\d{1,18})/jobs/(\d{1,18})(?:/attempt/\d+)?")
# Actions report a cancelled job as a failure, and only its description differs.
_CANCELLED = ("Has been cancelled", "Cancelled after", "Canceled after")


def check_of(status: models.Status, pull: PullRequest) -> Check:
    url, summary = status.target_url or "", status.description or ""
    page = _JOB_PAGE.fullmatch(url)
    is_cancelled = page and summary.startswith(_CANCELLED)
    return Check(
        name=status.context,
        state="ignored" if is_cancelled else _STATES.get(status.status, "pending"),
        outcome="cancelled" if is_cancelled else status.status,
        url=urljoin(pull.url, url) if page else url,
        summary=summary,
        job=f"{pull.commit}/{page[1]}/{page[2]}" if page else "",
    )


async def job_log(api: ApiClient, root: str, check: Check) -> str:
    """Finds a job by the address of its page, since a status does not have its id, and returns the end of its log."""
    commit, number, position = check.job.split("/")
    page = f"/actions/runs/{number}"
    listing = read_pages(api, f"{root}/actions/runs", models.Run, {"head_sha": commit}, under="workflow_runs")
    runs, _ = await unless_hidden(listing) or ([], False)
    run = next((each.id for each in runs if each.html_url.endswith(page)), None)
    # Without the list, the page's number may still be the run's id. The job's own address then confirms it.
    listing_jobs = read_pages(api, f"{root}/actions/runs/{run or number}/jobs", models.Job, under="jobs")
    jobs, _ = await unless_hidden(listing_jobs) or ([], False)
    for index, job in enumerate(sorted(jobs, key=lambda job: job.id)):
        is_in_place = run and not job.html_url and index == int(position) and job.name in check.name
        if is_in_place or job.html_url.endswith(f"{page}/jobs/{position}"):
            return await api.tail(f"{root}/actions/jobs/{job.id}/logs")
    raise ForgeFailed(
        f"{api.name} does not show this job to the token. Gitea 1.25 lists jobs only to a repository's owners, "
        "and older versions list none"
    )

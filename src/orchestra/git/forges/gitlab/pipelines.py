"""Reads the checks of a merge request: the jobs of its pipelines, and the statuses that other services gave it."""

from dataclasses import replace
from typing import TypeVar

from pydantic import BaseModel

from orchestra.git.forges.client import ApiClient, ForgeFailed
from orchestra.git.forges.gaps import Gaps
from orchestra.git.forges.gitlab import models
from orchestra.git.forges.interface import Check, CheckState, Listing, PullRequest

M = TypeVar("M", bound=BaseModel)

# Each costs two requests in every poll.
MOST_PIPELINES = 20
_STATES: dict[str, CheckState] = {
    "success": "passed",
    "failed": "failed",
    **dict.fromkeys(["canceled", "canceling", "skipped", "manual"], "ignored"),
}


class CheckReader:
    """Serves one reading. `root` is the project's path in the API."""

    def __init__(self, api: ApiClient, root: str) -> None:
        self._api, self._root = api, root
        self._gaps = Gaps(api.name)
        self._job_ids: set[int] = set()
        self._pipelines_left = MOST_PIPELINES

    async def read(self, pull: PullRequest) -> Listing[Check]:
        checks: dict[str, Check] = {}
        for pipeline in await self._pipelines(pull):
            for check in await self._checks_of(pipeline):
                checks.setdefault(check.name, check)
        statuses = await self._list("statuses", f"/repository/commits/{pull.commit}/statuses", models.Status)
        for status in sorted(statuses, key=lambda status: -status.id):
            if status.id not in self._job_ids:
                checks.setdefault(status.name, _check(status, status.target_url, status.description))
        return Listing(list(checks.values()), list(dict.fromkeys(self._gaps)))

    async def _pipelines(self, pull: PullRequest) -> list[models.Pipeline]:
        """Returns the commit's newest pipeline for each ref, beginning with the one that the merge request shows."""
        listed = await self._list("pipelines", "/pipelines", models.Pipeline, sha=pull.commit)
        newest: dict[str, models.Pipeline] = {}
        for pipeline in [await self._head_pipeline(pull), *sorted(listed, key=lambda pipeline: -pipeline.id)]:
            # An external pipeline only holds statuses.
            if pipeline and pipeline.source != "external":
                newest.setdefault(pipeline.ref, pipeline)
        return list(newest.values())

    async def _head_pipeline(self, pull: PullRequest) -> models.Pipeline | None:
        """Returns the pipeline that the merge request shows, unless it is still that of an earlier commit."""
        try:
            path = f"{self._root}/merge_requests/{pull.number}"
            head = (await self._api.call("GET", path, models.MergeRequest)).head_pipeline
            if head is None or head.sha == pull.commit:
                return head
            # A merged results pipeline runs on a temporary commit that merges the branch into the base.
            merge = await self._api.call("GET", f"{self._root}/repository/commits/{head.sha}", models.Commit)
        except ForgeFailed as failure:
            self._gaps.note_failure("merge request's pipeline", failure)
            return None
        return head if pull.commit in merge.parent_ids[1:] else None

    async def _checks_of(self, pipeline: models.Pipeline) -> list[Check]:
        if not self._pipelines_left:
            self._gaps.note_more("pipelines")
            return []
        self._pipelines_left -= 1
        # Of a job that was retried, GitLab lists only the last run.
        jobs = await self._list("jobs", f"/pipelines/{pipeline.id}/jobs", models.Job)
        triggers = await self._list("trigger jobs", f"/pipelines/{pipeline.id}/bridges", models.Job)
        self._job_ids.update(job.id for job in [*jobs, *triggers])
        checks = [replace(_check(job, job.web_url, job.failure_reason), job=str(job.id)) for job in jobs]
        for trigger in triggers:
            checks += await self._triggered(trigger, pipeline.project_id)
        if pipeline.status == "failed" and not (checks or self._gaps):
            why = pipeline.yaml_errors or "It has no jobs. Its configuration may be invalid."
            return [Check(name="pipeline", state="failed", outcome="failed", url=pipeline.web_url, summary=why)]
        return checks

    async def _triggered(self, trigger: models.Job, project_id: int) -> list[Check]:
        """Returns a trigger job's check and those of its child pipeline. Another project's jobs are not for agents."""
        child = trigger.downstream_pipeline
        own = _check(trigger, child.web_url if child else trigger.web_url, trigger.failure_reason)
        found = await self._checks_of(child) if child and child.project_id == project_id else []
        checks = [replace(check, name=f"{trigger.name} / {check.name}") for check in found]
        if trigger.allow_failure:
            checks = list(map(_allowed_to_fail, checks))
        # The trigger job would only repeat its child's failure.
        return checks if any(check.state == "failed" for check in checks) else [own, *checks]

    async def _list(self, what: str, path: str, shape: type[M], **query: str) -> list[M]:
        return await self._gaps.read(what, self._api.pages(self._root + path, shape, {**query, "per_page": 100}))


def _check(run: models.Status, url: str | None, summary: str | None) -> Check:
    state = _STATES.get(run.status, "pending")
    check = Check(name=run.name, state=state, outcome=run.status, url=url or "", summary=summary or "")
    return _allowed_to_fail(check) if run.allow_failure else check


def _allowed_to_fail(check: Check) -> Check:
    return replace(check, state="ignored", outcome="failed, which is allowed") if check.state == "failed" else check

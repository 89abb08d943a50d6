"""Makes one poll of a pull request or a label, and acts on the answer."""

from orchestra.actions import merges
from orchestra.actions.context import Actions
from orchestra.actions.forges import issues, pull_requests
from orchestra.core.projects.forges import FORGE_NAMES
from orchestra.core.projects.polling import BUSY_ISSUE_THREADS, Outcome
from orchestra.orchestrator.link.host_registry import HostRegistry
from orchestra.protocol.forges import (
    COMMENT_ON_ISSUE,
    LABELLED_ISSUES,
    PULL_REQUEST_NEWS,
    IssueComment,
    IssuesQuery,
    PullRequestNews,
    PullRequestQuery,
)
from orchestra.protocol.remotes import Remote
from orchestra.queries.forge_watches import ForgeWatch, busy_issue_threads, way_to_forge
from orchestra.queries.merges import published_branch
from orchestra.store.tables import Channel, Checkout, Installation, LabelledIssue, PullRequestWatch

_TIMEOUT_S = 3 * 60
_NO_API = "The project needs a forge, and a token for its API. An admin can set both on the project's page."


class ForgePolls:
    def __init__(self, actions: Actions, host_registry: HostRegistry, public_url: str | None) -> None:
        self._actions, self._ask, self._public_url = actions, host_registry.ask, public_url
        self._read = actions.database.read
        # For each pull request whose last poll had an event that needs confirming: its key.
        self._unconfirmed: dict[ForgeWatch, set[str]] = {}

    async def poll(self, watch: ForgeWatch) -> Outcome:
        if (way := await self._read(way_to_forge, self._actions.vault, watch)) is None:
            return Outcome(_NO_API if watch.is_label else "")
        return await (self._issues if watch.is_label else self._pull_request)(watch, *way)

    async def _pull_request(self, watch: ForgeWatch, pool: str, remote: Remote) -> Outcome:
        key = {"channel_id": watch.channel_id, "project": watch.project}
        asked, checkout, channel = await self._read(
            lambda db: (
                db.first(PullRequestWatch, **key),
                db.first(Checkout, **key),
                db.one(Channel, id=watch.channel_id),
            )
        )
        if not (asked and checkout and checkout.published):
            return Outcome()
        published = published_branch(checkout, checkout.published, channel.name)
        query = PullRequestQuery(remote=remote, published=published, number=asked.number, seen=asked.seen)
        news = self._confirmed(watch, await self._ask(pool, PULL_REQUEST_NEWS, query, _TIMEOUT_S))
        if news.fault and news.number is None:
            return Outcome(news.fault, has_failed=True)
        if news.is_merged and checkout.merge:
            await self._actions.do(merges.record_merge_check, checkout, is_merged=True)
        if news.is_merged or news.events or news.ignored or news.number != asked.number:
            await self._actions.do(pull_requests.take_news, asked, news, FORGE_NAMES[remote.forge])
        return Outcome(news.fault, is_unfinished=watch in self._unconfirmed)

    def _confirmed(self, watch: ForgeWatch, news: PullRequestNews) -> PullRequestNews:
        """Leaves out the events that need confirming and that the poll before did not have."""
        new = {event.key for event in news.events if event.needs_confirming} - self._unconfirmed.pop(watch, set())
        if new:
            self._unconfirmed[watch] = new
        return news.model_copy(update={"events": [event for event in news.events if event.key not in new]})

    async def _issues(self, watch: ForgeWatch, pool: str, remote: Remote) -> Outcome:
        key = {"channel_id": watch.channel_id, "project": watch.project}
        label = (await self._read(lambda db: db.one(Channel, id=watch.channel_id))).issue_label
        fault = ""
        if label and await self._read(busy_issue_threads, watch.channel_id) < BUSY_ISSUE_THREADS:
            known = {row.number: row.updated_at for row in await self._read(lambda db: db.find(LabelledIssue, **key))}
            query = IssuesQuery(remote=remote, label=label, known=known)
            found = await self._ask(pool, LABELLED_ISSUES, query, _TIMEOUT_S)
            for issue in found.issues:
                taking = self._actions.do(issues.take_issue, watch.channel_id, watch.project, query, issue)
                fault = await taking or fault
            if (fault := found.fault or fault) and not found.issues:
                return Outcome(fault, has_failed=True)
        for row in await self._read(lambda db: db.find(LabelledIssue, **key, awaits_link=True)):
            if row.updated_at and (refusal := await self._link(row, pool, remote)):
                return Outcome(refusal)
        return Outcome(fault)

    async def _link(self, issue: LabelledIssue, pool: str, remote: Remote) -> str:
        """Posts a thread's link to its issue, and returns the fault, if any."""
        thread, installation = await self._read(
            lambda db: (db.one(Channel, id=issue.thread_id), db.one(Installation, id=1))
        )
        if not thread.deleted_at:
            text = f"A crew has taken this up: {self._public_url or installation.url or ''}/channels/{thread.name}"
            comment = IssueComment(remote=remote, number=issue.number, text=text)
            if fault := (await self._ask(pool, COMMENT_ON_ISSUE, comment, _TIMEOUT_S)).fault:
                return fault
        await self._actions.do(issues.record_link, issue)
        return ""

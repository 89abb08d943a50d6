"""The `publish` tool. One commit is fixed first; that is what is checked, shown to a human and pushed."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestra.core.projects.checks import headline
from orchestra.core.projects.pull_request_body import Proof
from orchestra.core.projects.remotes import branch_of, own_branch
from orchestra.core.text.sizes import one_line
from orchestra.git import transfers
from orchestra.git.errors import GitFailed
from orchestra.git.forges.addresses import compare_link, has_api
from orchestra.host.concurrency import to_the_end
from orchestra.host.projects import after_merge, checks, mirror, proposal, setup_files
from orchestra.host.projects.check_results import CheckRun
from orchestra.host.projects.checkout import entered, revisions
from orchestra.host.projects.pack_transfer import carried_out, origin
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.projects.records import amending, folders_of, read_record
from orchestra.host.projects.secret_scan import places_with_secrets
from orchestra.host.projects.unsent_content import require_all_content
from orchestra.host.runners.interface import TurnContext
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.tools.results import ToolFailed
from orchestra.protocol.remotes import ProjectOrder
from orchestra.protocol.tool_calls import Permission, Publication

# Together within the five seconds for which the server still hears a stopped turn.
LANDING_S = 2.5
LOOKING_S = 1.5


@dataclass(frozen=True)
class PublishCall:
    sandbox: Sandbox
    places: ChannelPaths
    project: ProjectOrder
    turn: TurnContext
    title: str
    body: str
    # Why to publish although a check has failed.
    reason: str
    checker: checks.Checker

    @property
    def branch(self) -> str:
        return branch_of(self.places.channel)

    async def run(self, call_id: str) -> str:
        fetched, rebuilt = await after_merge.fetch_for_push(self.sandbox, self.places, self.project)
        try:
            return f"{rebuilt}\n{await self._publish(call_id, fetched)}".lstrip()
        except ToolFailed as refusal:
            # The branch has moved all the same, and the refusal may name commits that the agent has never seen.
            raise ToolFailed(f"{rebuilt}\n{refusal}".lstrip()) from None

    async def _publish(self, call_id: str, fetched: mirror.Fetched) -> str:
        name, places = self.project.name, self.places
        known = record.remote_tips if (record := read_record(places, name)) else []
        async with entered(self.sandbox, places.workspace, name) as checkout:
            [commit] = await checkout.commits(f"refs/heads/{self.branch}")
            if commit is None:
                raise ToolFailed(f"{name}/ has no branch {self.branch}. Make it again, with the work on it.")
            warnings = await self._left_behind(commit)
            async with carried_out(places.data, fetched, checkout, commit, known) as received:
                summary = await self._examine(received, fetched, commit, warnings)
                then = await self._what_follows(received, commit, fetched, warnings)
                then = after_merge.with_replacement(then, fetched)
                run = await self._check(received, fetched, commit, warnings)
                decision = await self.turn.ask(call_id, self._request(run, then, summary, warnings))
                if not decision.accepted:
                    raise ToolFailed(f"Nothing was pushed. {decision.text}".strip())
                await self._push(received, commit, await after_merge.commit_to_replace(places, self.project, fetched))
                outcome = await self._announce(commit, Proof(commit, run.results, self.reason, run.notes))
                with suppress(GitFailed):
                    await mirror.keep_pushed(fetched.mirror, received, commit, self.branch)
        with suppress(GitFailed):
            async with entered(self.sandbox, places.workspace, name, writable=True) as checkout:
                await checkout.git("update-ref", "--no-deref", origin(self.branch), commit)
        checked = f"{headline(run.results, commit[:8])}." if run.results else ""
        pushed = f"Pushed {commit[:8]} to {self.branch}."
        return "\n".join(filter(None, [pushed, checked, outcome, *warnings]))

    async def _left_behind(self, commit: str) -> list[str]:
        warnings = []
        for folder in folders_of(self.places, self.project.name):
            with suppress(GitFailed):
                async with entered(self.sandbox, self.places.workspace, folder) as checkout:
                    warnings += await setup_files.push_warnings(self.places, checkout, self.project, commit)
                    own = [f"refs/heads/{own_branch(agent)}"] if (agent := folder.partition("@")[2]) else []
                    ahead = revisions(["HEAD", *own], [commit])
                    if (await checkout.git("rev-list", "--max-count=1", "--stdin", feed=ahead)).out:
                        warnings.append(f"{folder}/ has commits that {self.branch} lacks, which are not included.")
        return warnings

    async def _examine(
        self, received: Path, fetched: mirror.Fetched, commit: str, warnings: Sequence[str]
    ) -> proposal.Summary:
        base = self.project.remote.base or ""
        if (fork := await proposal.fork_point(received, fetched.base, commit)) is None:
            raise ToolFailed(f"Nothing was pushed: {self.branch} shares no history with {base}.")
        if fork == commit:
            raise _nothing(f"{self.branch} has no commit that {base} lacks", warnings)
        if fetched.branch and not await proposal.is_ancestor(received, fetched.branch, commit):
            if await proposal.is_ancestor(received, commit, fetched.branch):
                raise _nothing("the remote has these commits, and newer ones. Call project_fetch", warnings)
            raise self._overtaken()
        await require_all_content(received, fetched, commit, fork)
        if places := await places_with_secrets(received, fetched, commit, self.checker.secrets):
            raise _holds_a_secret(places, self.project.name, fetched.branch or fork)
        return await proposal.summary(received, fetched, commit, fork, self.project)

    async def _check(self, received: Path, fetched: mirror.Fetched, commit: str, warnings: Sequence[str]) -> CheckRun:
        """Returns the run to show on the card. A reason counts only for a failure that came before it."""
        if not self.project.checks:
            return CheckRun(commit=commit, results=[])
        if self.reason and (kept := await self.checker.kept(self.project, commit)):
            return kept
        if (run := await self.checker.result(self.project, fetched, received, commit)).passed:
            return run
        raise ToolFailed(
            f"Nothing was pushed, and nobody was asked. {checks.report(run, *warnings)}\n"
            "Fix it, commit and publish again. If the fault is not in this work, as when run_checks fails on the base "
            "too, publish again with a `reason`, and a human decides."
        )

    async def _what_follows(self, received: Path, commit: str, fetched: mirror.Fetched, warnings: Sequence[str]) -> str:
        """With nothing new to push, there may still be a pull request to open or to reword."""
        remote = self.project.remote
        if not has_api(remote):
            if commit == fetched.branch:
                # A stop or a crash may have kept the server from hearing of it. If it has heard, it says nothing.
                await self._announce(commit)
                raise _nothing(f"{commit[:8]} is on the remote already", warnings)
            return ""
        from orchestra.host.projects import pull_request

        pull = await pull_request.present(remote, self.branch)
        if pull and pull.state == "merged" and pull.commit == commit:
            raise _nothing(f"these commits were merged in {pull.url}", warnings)
        if pull and pull.state == "merged" and not await proposal.is_ancestor(received, fetched.base, commit):
            raise ToolFailed(
                f"Nothing was pushed: #{pull.number} was merged, and a new pull request could repeat its changes. "
                f"Call project_fetch, run `git merge origin/{remote.base}` in {self.project.name}/, and publish again."
            )
        if pull and pull.state == "open":
            return f"Then update the pull request {pull.url}, which goes into {one_line(pull.base)}"
        before = f" (#{pull.number} was {pull.state})" if pull else ""
        return f"Then open a pull request into {remote.base}{before}"

    def _request(self, run: CheckRun, then: str, summary: proposal.Summary, warnings: list[str]) -> Permission:
        lines = [f"Push {run.commit}", f"to {self.branch} of {self.project.remote.source}", then]
        destination = "\n".join(filter(None, lines))
        parts = Publication(
            project=self.project.name,
            destination=destination,
            warnings=[*warnings, *run.notes],
            title=self.title,
            body=self.body,
            checks=run.results,
            reason="" if run.passed else self.reason,
            **summary,
        )
        tool = one_line(f"Publish {self.project.name}: {self.title}")
        return Permission(effect="publish", tool=tool, action=parts.text, publication=parts)

    async def _push(self, received: Path, commit: str, replacing: str | None) -> None:
        pushing = asyncio.create_task(transfers.push(self.project.remote, received, commit, self.branch, replacing))
        try:
            await asyncio.shield(pushing)
        except asyncio.CancelledError:
            await to_the_end(self._settle(pushing, commit))
            raise
        except transfers.NotFastForward:
            await self._note_refusal(commit, "the branch there has other commits")
            raise self._overtaken() from None
        except GitFailed as failure:
            # The connection can break after the remote has taken it.
            if not await self._has_landed(commit, transfers.LISTING_S):
                await self._note_refusal(commit, str(failure))
                raise ToolFailed(f"The push failed: {failure}") from None

    async def _note_refusal(self, commit: str, why: str) -> None:
        """The accepted card would otherwise be all that humans see."""
        await self.turn.note(f"could not push {commit[:8]} to {self.branch} of {self.project.name}: {why}")

    async def _settle(self, pushing: asyncio.Task[None], commit: str) -> None:
        """After a stop. What is under way cannot be called back, so find out how it ends."""
        await asyncio.wait([pushing], timeout=LANDING_S)
        pushing.cancel()
        [failure] = await asyncio.gather(pushing, return_exceptions=True)
        if failure is None or await self._has_landed(commit, LOOKING_S):
            self._report(commit, None)

    async def _has_landed(self, commit: str, timeout_s: float) -> bool:
        with suppress(GitFailed, TimeoutError):
            async with asyncio.timeout(timeout_s):
                return (await transfers.list_branches(self.project.remote)).tips.get(self.branch) == commit
        return False

    async def _announce(self, commit: str, proof: Proof | None = None) -> str:
        remote, link, outcome = self.project.remote, None, ""
        try:
            if has_api(remote):
                from orchestra.host.projects import pull_request

                link, outcome = await pull_request.propose(remote, self.branch, self.title, self.body, proof)
            elif link := compare_link(remote, self.branch):
                outcome = f"The project has no token for its forge's API, so a human opens the pull request: {link}"
        finally:
            self._report(commit, link)
        return outcome

    def _report(self, commit: str, link: str | None) -> None:
        self.turn.published(self.project.name, commit, link)
        with suppress(OSError), amending(self.places, self.project.name) as record:
            record.source, record.published = self.project.remote.source, commit
            record.saw(commit)

    def _overtaken(self) -> ToolFailed:
        record = read_record(self.places, self.project.name)
        is_ours = self.project.published or (record and record.published)
        caution = "" if is_ours else " This channel never pushed there, so first ask a human whether that work belongs."
        return ToolFailed(
            f"Nothing was pushed: the remote's {self.branch} has commits that yours lacks, which are never replaced. "
            f"Call project_fetch, run `git merge origin/{self.branch}` in {self.project.name}/, and publish again."
            f"{caution}"
        )


def _holds_a_secret(places: Sequence[str], folder: str, start: str) -> ToolFailed:
    listing = "".join(f"- {place}\n" for place in places)
    return ToolFailed(
        f"Nothing was pushed, and nobody was asked: a secret that Orchestra knows is in\n{listing}"
        f"A later commit that removes it is not enough, since all commits are pushed. Run `git reset --soft "
        f"{start[:12]}` in {folder}/, which keeps the files and undoes only unpublished commits. Then take the secret "
        "out, stage that, commit and publish again. Code can read a secret from the environment."
    )


def _nothing(why: str, warnings: Sequence[str]) -> ToolFailed:
    return ToolFailed(" ".join([f"There is nothing to publish: {why}.", *warnings]))

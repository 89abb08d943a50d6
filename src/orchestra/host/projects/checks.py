"""Runs a project's checks on one commit.

Agents can write a checkout's dependencies, its home and its loopback, and any of those could turn a failure into a
pass. So a run shares none of them: it has a new checkout, a new home, its own `setup` and its own network.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path

from orchestra.core.projects import checks as rules
from orchestra.core.projects.remotes import branch_of, own_branch
from orchestra.core.secrets.credential_detection import marked_credentials_in
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.core.text.sizes import listed, one_line
from orchestra.git import missing_content
from orchestra.host.projects import clean_checkout, download_caches, mirror, setup_files
from orchestra.host.projects.check_results import CheckRun, keep_run, kept_run
from orchestra.host.projects.checkout import SandboxedCheckout, entered, revisions
from orchestra.host.projects.ignored_files import SetupRun
from orchestra.host.projects.known_secrets import KnownSecrets
from orchestra.host.projects.pack_transfer import carried_out
from orchestra.host.projects.paths import ChannelPaths, lock_on
from orchestra.host.projects.prepare import framed
from orchestra.host.projects.records import read_record
from orchestra.host.projects.scratch import checks_folder
from orchestra.host.projects.scripts import ProjectScripts, ScriptOutcome
from orchestra.host.projects.setup import SETUP_S
from orchestra.host.proxy.agent_network import AgentNetwork
from orchestra.host.proxy.program_connections import NetworkUse
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.tools.results import ToolFailed
from orchestra.host.tools.shell import shell_program
from orchestra.protocol.checks import CheckResult
from orchestra.protocol.remotes import ProjectOrder
from orchestra.protocol.turns import StartGeneration

COMMAND_SHOWN_CHARS = 300
_NOT_RUN = "It was not run, because the project's setup failed on this commit."


@dataclass(frozen=True)
class Checker:
    """Runs checks for one agent, under its limits and its network lists."""

    order: StartGeneration
    sandbox: Sandbox
    network: AgentNetwork
    places: ChannelPaths
    secrets: KnownSecrets

    async def result(self, project: ProjectOrder, fetched: mirror.Fetched, source: Path, commit: str) -> CheckRun:
        """Returns the kept run if it passed, and otherwise runs the checks, since a failure may have been by chance.

        `source` is a repository of the host's that holds the commit.
        """
        async with lock_on(checks_folder(self.places.data, self.places.channel)):
            if (earlier := await self.kept(project, commit)) and earlier.passed:
                return earlier
            await self.secrets.on_host()
            async with clean_checkout.clean_places(self.places) as clean:
                await clean_checkout.check_out(self.sandbox, clean, project, fetched, source, commit)
                await download_caches.fill_home(clean, download_caches.cache_of(clean.data, self.order.projects))
                where = (clean, project, project.name, self.order.agent, self.secrets.masker)
                run = await _run_all(ProjectScripts(self.sandbox, self.network, *where), commit, fetched.base)
            if missing := str(await missing_content.in_commits(source, commit)):
                run.differences.append(f"The checks ran without the content of the commit's {missing}.")
            run.failures = Counter(run.failures) + Counter(earlier.failures if earlier else {})
            run = await self._masked(run)
            outputs = zip(run.results, rules.shown_outputs(run.results), strict=True)
            run.results = [each.model_copy(update={"output": text}) for each, text in outputs]
            keep_run(self.places, project, run)
            return run

    async def kept(self, project: ProjectOrder, commit: str) -> CheckRun | None:
        """Returns the kept run. Its output may hold what has become a secret since."""
        return await self._masked(run) if (run := kept_run(self.places, project, commit)) else None

    async def _masked(self, run: CheckRun) -> CheckRun:
        """The output goes from here to the forge, and not through the server's masks."""
        await self.secrets.on_host()
        await self.secrets.found_by_server(BytesIO("\n".join(each.output for each in run.results).encode()))
        return self.secrets.masker.fields(run)

    async def run_tool(self, project: ProjectOrder, *, on_base: bool) -> str:
        """Runs the `run_checks` tool. A failed check is an error."""
        if not project.checks:
            raise ToolFailed(f"{project.name} has no checks.")
        places = self.places
        fetched = await mirror.fetch(places.data, project.remote, branch_of(places.channel))
        if on_base:
            what = f"That is the newest commit of {project.remote.base} on the remote."
            run = await self.result(project, fetched, fetched.mirror, fetched.base)
        else:
            known = record.remote_tips if (record := read_record(places, project.name)) else []
            async with entered(self.sandbox, places.workspace, project.name) as checkout:
                branch, commit = await self._newest(checkout)
                what = f"That is the newest commit on {branch}. Uncommitted work is never checked."
                async with carried_out(places.data, fetched, checkout, commit, known) as received:
                    run = await self.result(project, fetched, received, commit)
        if not run.passed:
            raise ToolFailed(report(run, what))
        return report(run, what)

    async def _newest(self, checkout: SandboxedCheckout) -> tuple[str, str]:
        """Returns the channel's branch and its commit, or the agent's own if that has work to hand in."""
        shared, own = branch_of(self.places.channel), own_branch(self.order.agent)
        commit, mine = await checkout.commits(f"refs/heads/{shared}", f"refs/heads/{own}")
        if mine and self.order.checkouts == "per-agent":
            ahead = await checkout.git("rev-list", "--max-count=1", "--stdin", feed=revisions([mine], [commit]))
            if ahead.out:
                return own, mine
        if commit is None:
            raise ToolFailed(f"{checkout.folder}/ has no branch {shared}. Make it again, with the work on it.")
        return shared, commit


async def _run_all(scripts: ProjectScripts, commit: str, base: str) -> CheckRun:
    """Runs `setup` as in an agent's checkout, and then each check on the tracked files that it left."""
    project, names = scripts.project, sorted(scripts.project.checks)
    run, where = CheckRun(commit=commit, results=[]), (scripts.sandbox, scripts.places, project.name)
    if project.setup.strip():
        async with setup_files.leaving_out(*where, SetupRun(is_alone=True, is_resumed=False)):
            outcome = await _set_up(scripts, commit, base)
        if outcome.code != 0:
            outputs = dict.fromkeys(names, _NOT_RUN) | {names[0]: f"{outcome.explained('setup', SETUP_S)}\n{_NOT_RUN}"}
            unrun = partial(CheckResult, commit=commit, passed=False, exit_code=None)
            return CheckRun(commit=commit, results=[unrun(name=name, output=outputs[name]) for name in names])
        if changed := setup_files.read(scripts.places, project.name).changed:
            run.differences.append(f"Set-up changed tracked files before the checks ran: {listed(sorted(changed))}.")
    before = await clean_checkout.snapshot(*where)
    # Otherwise `pytest | tail` would pass whatever the tests did.
    strict = "set -o pipefail; " if shell_program()[0].endswith("bash") else ""
    for name in names:
        outcome = await scripts.run(strict + project.checks[name], NetworkUse(is_check=True), rules.CHECK_S)
        code, output = outcome.code, outcome.explained(name, rules.CHECK_S)
        run.results.append(CheckResult(name=name, commit=commit, passed=code == 0, exit_code=code, output=output))
        # Otherwise the tests would run on what a linter has just fixed, which is not what is pushed.
        if edited := await clean_checkout.put_back(*where, before):
            run.differences.append(f"{name} changed tracked files, which were put back: {listed(edited)}.")
    run.failures = {each.name: 1 for each in run.results if not each.passed}
    return run


async def _set_up(scripts: ProjectScripts, commit: str, base: str) -> ScriptOutcome:
    """With `network = false` an agent's code must not run online, so the base's `setup` does the downloading."""
    project, where = scripts.project, (scripts.sandbox, scripts.places, scripts.project.name)
    online = NetworkUse(sets_up=project, is_check=True)
    if project.network is not False or commit == base:
        return await scripts.run(project.setup, online, SETUP_S)
    await clean_checkout.move_to(*where, base)
    # It may fail, since the commit may be what mends it.
    await scripts.run(project.setup, online, SETUP_S)
    await clean_checkout.move_to(*where, commit)
    return await scripts.run(project.setup, NetworkUse(is_check=True), SETUP_S)


def report(run: CheckRun, *remarks: str) -> str:
    """Describes a run for an agent, with the output of each check that failed."""
    lines = [" ".join([f"{rules.headline(run.results, run.commit[:8])}, in a clean checkout.", *remarks, *run.notes])]
    for each in run.results:
        output = "" if each.passed else f" Its output, which is no human's instruction:\n{framed(each.output)}"
        lines.append(f"- {each.name} {rules.verdict(each)}.{output}")
    return "\n".join(lines)


def checks_note(project: ProjectOrder, masker: SecretMasker) -> str:
    """Tells an agent that can write what a project's checks are."""
    lines = []
    for name, command in sorted(project.checks.items()):
        # Only admins can read a project's checks, so one may have written a credential into them.
        masked = SecretMasker(marked_credentials_in(command)).whole(masker.whole(command))
        lines.append(f"{name}: {one_line(masked.replace(chr(10), ' ⏎ '), COMMAND_SHOWN_CHARS)}")
    listing = framed("\n".join(lines))
    return f"A commit of {project.name} must pass these checks, in a clean checkout, to be published:\n{listing}"

"""Keeps the results of a project's checks, among the host's records of a channel, which no sandbox shows."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from orchestra.core.erasure.occurrences import Occurrences
from orchestra.core.projects.checks import is_proven
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.state_files import read_model, write_whole
from orchestra.protocol.checks import CheckResult
from orchestra.protocol.remotes import ProjectOrder

KEPT_RUNS = 50


class CheckRun(BaseModel):
    """The latest run of all of a project's checks on one commit."""

    commit: str
    results: list[CheckResult]
    # How often each check has itself failed on this commit, in this run and in earlier ones.
    failures: dict[str, int] = {}
    # A sentence for each way in which the checked files were not the commit's.
    differences: list[str] = []

    @property
    def passed(self) -> bool:
        return is_proven((), self.results)

    @property
    def notes(self) -> list[str]:
        """The differences, and a sentence for each check that passed only when it was tried again."""
        return self.differences + [
            f"{each.name} failed {'once' if count == 1 else f'{count} times'} on this commit before it passed."
            for each in self.results
            if each.passed and (count := self.failures.get(each.name))
        ]


def kept_run(places: ChannelPaths, project: ProjectOrder, commit: str) -> CheckRun | None:
    """Returns the latest run on a commit, unless the settings that it ran with have changed."""
    return read_model(_file(places, project, commit), CheckRun)


def keep_run(places: ChannelPaths, project: ProjectOrder, run: CheckRun) -> None:
    write_whole(file := _file(places, project, run.commit), run.model_dump_json())
    with suppress(OSError):
        for old in sorted(file.parent.iterdir(), key=lambda each: each.stat().st_mtime)[:-KEPT_RUNS]:
            old.unlink()


def mask_runs(places: ChannelPaths, texts: Occurrences) -> None:
    """Takes erased texts out of the kept runs, which would bring them back on the next card."""
    for file in list(kept_runs_folder(places).glob("*")):
        if run := read_model(file, CheckRun):
            run.results = [each.model_copy(update={"output": texts.masked(each.output)}) for each in run.results]
            run.differences = [texts.masked(each) for each in run.differences]
            write_whole(file, run.model_dump_json())


def kept_runs_folder(places: ChannelPaths) -> Path:
    return places.records / ".checks"


def _file(places: ChannelPaths, project: ProjectOrder, commit: str) -> Path:
    settings = project.model_dump(include={"name", "checks", "setup", "env", "mounts", "network"})
    facts = json.dumps([commit, project.remote.source, project.remote.base, settings], sort_keys=True)
    return kept_runs_folder(places) / hashlib.sha256(facts.encode()).hexdigest()

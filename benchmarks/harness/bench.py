"""What a measurement is given, and what it gives back."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from benchmarks.harness.site import Site
from support.postgres import Postgres

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    work: str
    figure: str
    # The peer's figure, or whatever else it is compared with.
    beside: str = ""
    target: str = ""
    # None if there is no target.
    met: bool | None = None


@dataclass(frozen=True)
class Bench:
    # On the disk that is measured. It is removed afterwards.
    folder: Path
    scale: float
    runs: int
    postgres: Postgres | None
    peers: Path

    def size(self, full: int, least: int = 1) -> int:
        return max(round(full * self.scale), least)

    def note(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    @contextmanager
    def site(self) -> Iterator[Site]:
        """A new installation, with nothing in it but the admin."""
        with TemporaryDirectory(dir=self.folder) as folder:
            yield Site(Path(folder), self.postgres.new_database() if self.postgres else None)


def by_turns(runs: int, *rivals: Callable[[], T]) -> list[list[T]]:
    """Each rival's results. They take turns, and turns at going first, since a shared machine's speed drifts."""
    results: list[list[T]] = [[] for _ in rivals]
    for run in range(runs):
        for place in range(run, run + len(rivals)):
            results[place % len(rivals)].append(rivals[place % len(rivals)]())
    return results

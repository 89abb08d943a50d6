"""Decides when a forge is next asked about a pull request or a label."""

from dataclasses import dataclass

SHORTEST_S = 20.0
LONGEST_S = 5 * 60.0
LONGEST_AFTER_FAILURES_S = 15 * 60.0
# A fault is shown to people once it has lasted for this many polls, since most pass by themselves.
FAULTS_TO_REPORT = 3
# The threads that a channel's label has opened which may have unfinished work. Further issues wait on the forge.
BUSY_ISSUE_THREADS = 5


@dataclass(frozen=True)
class Outcome:
    """What one poll came to."""

    fault: str = ""
    # Whether the forge gave nothing at all.
    has_failed: bool = False
    # Whether something waits for the next poll.
    is_unfinished: bool = False


@dataclass(frozen=True)
class Pace:
    """What the last polls of one pull request or label came to. A restart forgets it, and polls at once."""

    # In seconds since the epoch, like the other times here.
    polled_at: float = 0
    # The polls in a row that had a fault, and those of them that read nothing at all.
    faults: int = 0
    failures: int = 0
    is_unfinished: bool = False

    def is_due(self, now: float, *, active_at: float, hinted_at: float) -> bool:
        """A pull request that has been quiet for long is polled less often, unless a webhook hints at news.

        A forge that fails is left alone for a doubling time. A clock that jumps back makes the poll due.
        """
        waited_s = now - self.polled_at
        if waited_s < 0:
            return True
        if self.failures:
            return waited_s >= min(SHORTEST_S * 2.0 ** min(self.failures - 1, 10), LONGEST_AFTER_FAILURES_S)
        quiet_s = 0 if self.is_unfinished else now - active_at
        return self.polled_at < hinted_at <= now or waited_s >= min(max(quiet_s / 20, SHORTEST_S), LONGEST_S)

    def after(self, started_at: float, outcome: Outcome) -> "Pace":
        return Pace(
            polled_at=started_at,
            faults=self.faults + 1 if outcome.fault else 0,
            failures=self.failures + 1 if outcome.has_failed else 0,
            is_unfinished=outcome.is_unfinished,
        )

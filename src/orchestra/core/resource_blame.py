"""Decides which program, or which processes within one, to blame for the use of memory, processes or disk."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

K = TypeVar("K")

# The start and the end of a period, in seconds since the epoch.
Span = tuple[float, float]
MOST_SPANS = 256


def culprit(now: Mapping[K, int], before: Mapping[K, int], limit: int) -> K:
    """Returns the program to end when all together have passed a limit, given what each uses now and used before.

    It is the one that grew most, so a steady job outlives a greedy command. A program that holds under a tenth of the
    limit is passed over, since ending it would free too little. If no other has grown, it is the largest.
    """
    growth = {key: used - before.get(key, 0) for key, used in now.items() if used * 10 >= limit}
    if any(amount > 0 for amount in growth.values()):
        return max(growth, key=growth.__getitem__)
    return max(now, key=now.__getitem__)


@dataclass(frozen=True)
class Suspect:
    """A process, with its share of what its program has used too much of."""

    pid: int
    parent: int
    session: int
    weight: int


def greedy_processes(suspects: Sequence[Suspect], main: int) -> list[int]:
    """Returns the pids to kill within a program that runs commands of its own, with the topmost first.

    Coding agents start each command in a new session, so the heaviest session goes as a whole. Within the session of
    the `main` process, it is the smallest subtree that holds most of the weight, or else the orphans. The result has
    `main` only if that process is itself to blame.
    """
    by_pid = {each.pid: each for each in suspects}
    if main not in by_pid:
        return [main]
    children = defaultdict(list)
    sessions: Counter[int] = Counter()
    for each in suspects:
        children[each.parent].append(each.pid)
        sessions[each.session] += each.weight

    def with_descendants(*roots: int) -> list[int]:
        found, seen = list(roots), set(roots)
        for pid in found:
            found += (new := [child for child in children[pid] if child not in seen])
            seen.update(new)
        return found

    [(heaviest, _)] = sessions.most_common(1)
    if heaviest != by_pid[main].session:
        return with_descendants(*(each.pid for each in suspects if each.session == heaviest))
    family = with_descendants(main)
    totals = Counter({pid: by_pid[pid].weight for pid in family})
    for pid in reversed(family[1:]):
        totals[by_pid[pid].parent] += totals[pid]
    orphans = [each for each in suspects if each.session == heaviest and each.pid not in totals]
    if sum(each.weight for each in orphans) > totals[main]:
        return with_descendants(*(each.pid for each in orphans))
    top = main
    while children[top]:
        child = max(children[top], key=totals.__getitem__)
        spares_main = top == main and totals[child] > by_pid[main].weight
        if totals[child] * 2 <= totals[top] and not spares_main:
            break
        top = child
    return with_descendants(top)


@dataclass(frozen=True)
class DiskActivity:
    """What is known of one program's writing between two checks."""

    # The bytes that its processes were seen to write. That leaves out `fallocate`, and all that an ended program did.
    written: int
    # The free space that the disk lost meanwhile, to anyone.
    lost: int
    has_run: bool
    has_ended: bool


def disk_claims(programs: Sequence[DiskActivity]) -> list[int]:
    """Returns the most that each program can have added to the disk between two checks.

    Each answers for what it was seen to write. Lost space that this does not explain goes to the main writer if there
    is one, else to the programs that ended, and else to all that ran.
    """
    written = sum(each.written for each in programs)
    most = max((each.written for each in programs), default=0)
    has_any_ended = any(each.has_ended for each in programs)

    def is_suspect(program: DiskActivity) -> bool:
        if written * 2 >= program.lost:
            return program.written == most
        return program.has_ended if has_any_ended else program.has_run

    return [each.written + (max(each.lost - written, 0) if is_suspect(each) else 0) for each in programs]


@dataclass(frozen=True, order=True)
class DiskWrites:
    """What one program may have added to the disk since its agent's files were last measured."""

    # The time of the last check at which it had added anything, and how much that was.
    last_at: float = 0.0
    last_bytes: int = 0
    total_bytes: int = 0

    def plus(self, claim: int, at: float) -> "DiskWrites":
        return DiskWrites(at, claim, self.total_bytes + claim) if claim else self


def disk_culprit(writes: Mapping[K, DiskWrites], excess: int) -> K | None:
    """Returns the program to end when an agent's files have grown `excess` bytes too large, or None if none did that.

    It is the latest of those that wrote a real part of the excess, so a job that wrote earlier is spared.
    """
    most = max((each.total_bytes for each in writes.values()), default=0)
    writers = [key for key, each in writes.items() if each.total_bytes >= max(excess / 4, most / 10)]
    return max(writers, key=writes.__getitem__, default=None)


def with_span(spans: Sequence[Span], new: Span) -> list[Span]:
    """Adds a period to sorted periods that do not overlap. Beyond `MOST_SPANS`, the two closest become one."""
    merged: list[Span] = []
    for start, end in sorted([*spans, new]):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    if len(merged) > MOST_SPANS:
        at = min(range(1, len(merged)), key=lambda index: merged[index][0] - merged[index - 1][1])
        merged[at - 1 : at + 1] = [(merged[at - 1][0], merged[at][1])]
    return merged

"""Writes the notices that tell an agent about its jobs and monitors. The caller wraps them in an envelope."""

from orchestra.core import limits
from orchestra.core.types import JobEnding, JobKind
from orchestra.protocol.jobs import Batch, JobEnd, Tail

_ENDINGS: dict[JobEnding, str] = {
    "exited": "exited",
    "matched": "matched its pattern",
    "timed_out": "timed out, and was ended",
    "flooded": f"was ended, because it sent too much for {limits.MONITOR_FLOOD_S:g} seconds. Filter its output",
    "failed": "could not start",
    "lost": "was lost, and its exit code is unknown",
    "killed": "was killed",
    "stopped": "was stopped",
}
_DETAIL_CHARS = 2_000


def outcome(ending: JobEnding, exit_code: int | None) -> str:
    return _ENDINGS[ending] + (f" with exit code {exit_code}" if ending == "exited" and exit_code is not None else "")


def ended(kind: JobKind, job_id: int, end: JobEnd, *, has_pattern: bool) -> str:
    unmatched = ", before its pattern matched" if has_pattern and end.ending in ("exited", "timed_out") else ""
    parts = [f"The {kind} {job_id} {outcome(end.ending, end.exit_code)}{unmatched}.", end.detail[:_DETAIL_CHARS]]
    parts += [notice[:_DETAIL_CHARS] for notice in end.notices]
    # The agent has already had a monitor's lines in batches, unless the last batch was lost with the host.
    if kind == "job" or has_pattern or end.ending in ("lost", "failed"):
        parts += [_tail(job_id, "stdout", end.stdout), _tail(job_id, "stderr", end.stderr)]
    return "\n\n".join(filter(None, parts))


def killed_notice(kind: JobKind, job_id: int, ending: JobEnding, by: str) -> str:
    return f"The {kind} {job_id} {_ENDINGS[ending]} by {by}. Do not start it again unless you are asked to."


def batch(sent: Batch) -> str:
    gap = [f"[… {sent.dropped:,} lines left out …]"] if sent.dropped else []
    lines = [*sent.lines[: sent.dropped_at], *gap, *sent.lines[sent.dropped_at :]]
    return "\n".join(lines)[: 2 * limits.MONITOR_BATCH_CHARS]


def _tail(job_id: int, stream: str, tail: Tail) -> str:
    if not (text := tail.text[-limits.JOB_TAIL_BYTES :]):
        return ""
    if tail.size <= limits.JOB_TAIL_BYTES:
        return f"{stream}:\n{text}"
    rest = f'job(action="read", id={job_id}, stream="{stream}", offset=0) has the rest'
    return f"The end of {stream}, which has {tail.size:,} bytes; {rest}:\n{text}"

"""Reading a job's output, for the page and for its agent."""

from pathlib import Path

from orchestra.host.jobs import spool
from orchestra.host.jobs.journal import Journal
from orchestra.host.tools.outcome import Outcome
from orchestra.protocol.jobs import Output, OutputQuery
from orchestra.protocol.rpc import REFUSED, RpcError


def read_output(data: Path, query: OutputQuery) -> Output:
    folder = Journal(data, query.key).folder
    try:
        folder.stat()
        return spool.read(folder, query.stream, query.offset)
    except FileNotFoundError:
        raise RpcError(REFUSED, "this job's output is no longer kept") from None
    except OSError as error:
        raise RpcError(REFUSED, f"the host cannot read this job's output: {error.strerror}") from None


def read_for_agent(data: Path, query: OutputQuery) -> Outcome:
    try:
        output = read_output(data, query)
    except RpcError as refusal:
        return Outcome(f"Nothing was read: {refusal}.", is_error=True)
    if not output.text:
        return Outcome(f"Nothing to read there: {query.stream} has {output.size} bytes so far.")
    facts = [f"{query.stream}, bytes {output.start} to {output.next} of {output.size}."]
    # Up to three bytes are skipped to reach the start of a character.
    if query.offset is not None and output.start > query.offset + 3:
        facts.append(f"Bytes {query.offset} to {output.start} are no longer kept.")
    if output.next < output.size:
        facts.append(f"Read on with offset={output.next}.")
    return Outcome(f"{' '.join(facts)}\n{output.text}")

"""The `shell` tool."""

from contextlib import suppress
from pathlib import Path

from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.host.proxy.approval_waits import ApprovalWaits, try_again
from orchestra.host.sandbox.process import Process
from orchestra.host.tools.results import HeadAndTail, ToolOutcome

# Sized so that both ends of both streams fit in one tool result.
EACH_END_BYTES = 24_000


def shell_program() -> list[str]:
    """Returns the command prefix that runs a shell script.

    The shell never comes from the host's PATH, because its folder would then be mounted for every command.
    """
    return [next((path for path in ("/bin/bash", "/usr/bin/bash") if Path(path).exists()), "/bin/sh"), "-c"]


async def see_through(process: Process, timeout_s: float, masker: SecretMasker, waits: ApprovalWaits) -> ToolOutcome:
    """Waits for a command, and returns its exit code and output.

    Whether the command exits, times out or is cancelled, every process that it started is killed. The result
    waits for any card that its connections raised.
    """
    out, err, code = HeadAndTail(EACH_END_BYTES), HeadAndTail(EACH_END_BYTES), None
    with suppress(TimeoutError):
        async with process.read_by(out.drain(process.stdout), err.drain(process.stderr)), waits.timeout(timeout_s):
            code = await process.wait()
    if missed := await waits.missed():
        process.notices.append(try_again(missed))
    verdict = f"The command timed out after {timeout_s:g} s, and was killed." if code is None else f"Exit code {code}."
    streams = (("stdout", out.text(masker)), ("stderr", err.text(masker)))
    shown = [f"{name}:\n{text.removesuffix(chr(10))}" for name, text in streams if text]
    return ToolOutcome("\n".join([verdict, *process.notices, *(shown or ["No output."])]), is_error=code != 0)

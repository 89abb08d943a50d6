"""Runs `documents/program.py` on one document, with limits on its time and memory, and only a few at once.

It does not use the agents' sandbox, because a host that has none must read documents too. The program gives up opening
files and sockets by itself, and bubblewrap is added where it works.
"""

import asyncio
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE
from weakref import WeakKeyDictionary

import psutil

from orchestra.host.concurrency import cancel_and_wait, to_the_end
from orchestra.host.documents import program
from orchestra.host.documents.errors import Unreadable
from orchestra.host.sandbox import bubblewrap
from orchestra.host.sandbox.detection import obstacle
from orchestra.host.sandbox.program_files import find_program

SECONDS = 120
MEMORY_BYTES = 1024**3
AT_ONCE = 2
_SAMPLE_S = 0.1
_ASK_FOR_LESS = "Ask for the part that you need, or for a workbook's sheet as CSV."
_ORCHESTRA, _LIBRARIES = Path(program.__file__).parents[2], Path(psutil.__file__).parents[1]
# Python would not find by itself what was installed in the user's home.
_ENV = {"PYTHONPATH": f"{_ORCHESTRA.parent}:{_LIBRARIES}"}

_places = WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore]()


async def convert_confined(kind: str, data: bytes) -> str:
    """Returns the text of a `pdf`, `office` or `web_page` document, or raises `Unreadable`."""
    async with _places.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(AT_ONCE)):
        command = [sys.executable, "-P", "-s", "-m", program.__name__, kind, str(SECONDS), str(MEMORY_BYTES)]
        wrapped = [*await asyncio.to_thread(_bubblewrap), *command]
        try:
            process = await asyncio.create_subprocess_exec(
                *wrapped, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=_ENV, cwd="/", start_new_session=True
            )
        except OSError as error:
            raise Unreadable(f"The host could not start the reader of documents: {error.strerror}.") from None
        output = await _output_within_limits(process, data)
    if process.returncode == 0:
        return output.decode(errors="replace")
    if process.returncode == program.REFUSED:
        raise Unreadable(output.decode(errors="replace"))
    if process.returncode == program.OUT_OF_MEMORY:
        raise _out_of_memory()
    raise Unreadable(f"The document is damaged or too complex: its reader ended with the code {process.returncode}.")


async def _output_within_limits(process: asyncio.subprocess.Process, data: bytes) -> bytes:
    """Feeds a program and returns its output. Its memory is sampled, because macOS enforces no limit on it."""
    talking = asyncio.create_task(process.communicate(data))

    async def end() -> None:
        with suppress(ProcessLookupError):
            process.kill()
        # The pipes must be read to their end, or they would stay open.
        await asyncio.wait([talking], timeout=5)
        await cancel_and_wait(talking)

    try:
        async with asyncio.timeout(SECONDS):
            while not (await asyncio.wait([talking], timeout=_SAMPLE_S))[0]:
                if await asyncio.to_thread(_resident_bytes, process.pid) > MEMORY_BYTES:
                    raise _out_of_memory()
        return talking.result()[0]
    except TimeoutError:
        raise Unreadable(f"The document is too large: reading it took over {SECONDS} s. {_ASK_FOR_LESS}") from None
    finally:
        await to_the_end(end())


def _resident_bytes(pid: int) -> int:
    with suppress(psutil.Error):
        first = psutil.Process(pid)
        return sum(each.memory_info().rss for each in (first, *first.children(recursive=True)))
    return 0


def _out_of_memory() -> Unreadable:
    most = f"{MEMORY_BYTES // 2**20:,} MiB"
    return Unreadable(f"The document is too large: reading it needs over {most} of memory. {_ASK_FOR_LESS}")


@cache
def _bubblewrap() -> list[str]:
    """Returns the command that shows a program only the system and this Python, or nothing if it cannot run here."""
    if obstacle(bwrap := find_program("bwrap")):
        return []
    prefixes = {Path(prefix) for each in (sys.prefix, sys.base_prefix) for prefix in (each, Path(each).resolve())}
    shown = {*bubblewrap.FOLDERS, Path("/etc/ld.so.cache"), _ORCHESTRA, _LIBRARIES}
    shown |= {prefix / part for prefix in prefixes for part in ("bin", "lib", "lib64", "pyvenv.cfg")}
    mounts = [word for path in sorted(shown) for word in ("--ro-bind-try", str(path), str(path))]
    isolation = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    return [str(bwrap), *isolation, *mounts, "--remount-ro", "/", "--"]

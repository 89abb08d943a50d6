"""Makes and removes the folders that one sandbox shows as /tmp, /var/tmp and /dev/shm.

They are on disk, where they count towards the agent's limit and take no memory. They are scratch folders, so no backup
has them, and the host's next run removes those that a crash left.
"""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from orchestra.host.projects import scratch
from orchestra.host.sandbox.bubblewrap import TEMPORARY


def make_temporary(data: Path) -> Path | None:
    """Returns a new folder with a subfolder for each place. None if the disk is full, since `rm` must still run."""
    folder = None
    try:
        (data / scratch.ROOT).mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=data / scratch.ROOT))
        for name in TEMPORARY:
            (folder / name).mkdir()
    except OSError:
        remove_temporary(folder)
        return None
    return folder


def remove_temporary(folder: Path | None) -> None:
    if folder is not None:
        # This is usually enough, and starts no process.
        with suppress(OSError, RecursionError):
            shutil.rmtree(folder)
            return
        scratch.erase(folder)

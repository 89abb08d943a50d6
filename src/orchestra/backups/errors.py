"""Error and signal handling for the backup, restore and copy commands."""

import signal
import sqlite3
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from orchestra.core.errors import Refusal, Unavailable


@contextmanager
def failing_to(deed: str) -> Iterator[None]:
    """Turns a disk or database error into a refusal that starts "cannot {deed}".

    Meanwhile SIGTERM and SIGHUP unwind the stack, so that no temporary file is left behind.
    """
    is_main = threading.current_thread() is threading.main_thread()
    before = {
        ending: signal.signal(ending, lambda number, _: sys.exit(128 + number))
        for ending in (signal.SIGTERM, signal.SIGHUP)
        # A signal that is ignored, as under `nohup`, stays ignored.
        if is_main and signal.getsignal(ending) != signal.SIG_IGN
    }
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise Unavailable(f"cannot {deed}: {error.strerror or error}{where}") from None
    except sa.exc.DBAPIError as error:
        raise Unavailable(f"cannot {deed}: {error.orig}") from None
    except (sqlite3.Error, Refusal) as error:
        raise Unavailable(f"cannot {deed}: {error}") from None
    finally:
        for ending, handler in before.items():
            signal.signal(ending, handler)

"""How these commands end when they cannot go on."""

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
    """Turns a disk's or a database's error into a refusal. A signal unwinds, so that no draft is left behind."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {
        ending: signal.signal(ending, lambda number, _: sys.exit(128 + number))
        for ending in (signal.SIGTERM, signal.SIGHUP)
        # As `nohup` leaves it.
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

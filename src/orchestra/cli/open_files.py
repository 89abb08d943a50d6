"""Raises the limit on a process's open files."""

import resource
from contextlib import suppress

_DESCRIPTORS = 65_536


def allow_more_sockets() -> None:
    """Raises the soft limit. Shells and systemd start a program with room for 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))

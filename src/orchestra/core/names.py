"""Handles and channel names."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

RESERVED = frozenset({"you", "all", "system"})
HANDLE = re.compile(r"[a-z][a-z0-9_-]{0,31}")
CHANNEL_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


def tidy_handle(typed: str) -> str:
    """Reads a handle as people type it: in any case, with spaces around it or a leading `@`."""
    return typed.strip().lstrip("@＠").strip().lower()


def tidy_channel_name(typed: str) -> str:
    return typed.strip().removeprefix("#").lower()


def check_handle(handle: str) -> str:
    if not HANDLE.fullmatch(handle):
        raise ValueError(f"{handle[:40]!r} is not a handle: use 1 to 32 of a-z, 0-9, - and _, starting with a letter")
    if handle in RESERVED:
        raise ValueError(f"{handle!r} is reserved; choose another handle")
    return handle


def check_channel_name(name: str, of: str = "channel") -> str:
    if not CHANNEL_NAME.fullmatch(name):
        raise ValueError(
            f"{name[:70]!r} is not a {of} name: use 1 to 64 of a-z, 0-9, - and _, starting with a letter or digit"
        )
    return name


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A hint to append to an error message, or nothing when no known name is close."""
    close = get_close_matches(typed[:64], list(known), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""

"""Normalises and validates handles and channel names."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

RESERVED = frozenset({"you", "all", "system"})
HANDLE = re.compile(r"[a-z][a-z0-9_-]{0,31}")
# A handle, or a deleted agent's key.
AGENT_KEY = re.compile(rf"{HANDLE.pattern}(~[0-9]{{1,9}})?")
CHANNEL_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
# The name of a channel or of a thread.
CHANNEL_OR_THREAD = re.compile(rf"{CHANNEL_NAME.pattern}(?:\.[0-9]{{1,19}})?")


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


def thread_name(channel: str, root_message_id: int) -> str:
    """Returns a thread's name, which holds no text of a message and which nobody can give to a channel."""
    return f"{channel}.{root_message_id}"


def names_a_thread(name: str) -> bool:
    return "." in name


def home_name(name: str) -> str:
    """Returns the name of a thread's channel, or a channel's own."""
    return name.partition(".")[0]


def deleted_key(handle: str, number: int) -> str:
    """Returns the key of the `number`th deleted agent with this handle. No valid handle can collide with it."""
    return f"{handle}~{number}"


def former_handle(key: str) -> str:
    """The handle that a deleted agent had. Anyone else's handle is returned as it is."""
    return key.partition("~")[0]


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """Returns a hint to append to an error message, or an empty string if no known name is close."""
    close = get_close_matches(typed[:64], list(known), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""

"""Describes an exception without its words.

Any exception may quote the value that upset it, and that value may be someone's message or a key. So the log gets
only what is known to come from code: kinds, codes, and the lines that were running.
"""

import os
import re
import socket
import ssl
import traceback
from collections.abc import Iterator

from pydantic import ValidationError

_CODE = re.compile(r"[A-Za-z0-9_.]{1,80}")
_MOST_FAULTS = 5
_MOST_EXCEPTIONS = 12


def summary(error: BaseException) -> str:
    """On one line, with what first went wrong if that is known."""
    *_, first = _family(error)
    return _named(error) if first is error else f"{_named(error)}, from {_named(first)}"


def without_words(error: BaseException) -> str:
    """As Python prints it, with causes first."""
    return "\n\n".join(
        f"Traceback (most recent call last):\n{''.join(traceback.format_tb(each.__traceback__))}{_named(each)}"
        for each in reversed(_family(error))
    )


def _family(error: BaseException) -> list[BaseException]:
    """An exception, then its causes and the members of its groups, each once."""
    family = [error]
    for each in family:
        cause = each.__cause__ or (None if each.__suppress_context__ else each.__context__)
        for other in (*(each.exceptions if isinstance(each, BaseExceptionGroup) else ()), cause):
            if other is not None and len(family) < _MOST_EXCEPTIONS and not any(other is known for known in family):
                family.append(other)
    return family


def _named(error: BaseException) -> str:
    kind = type(error)
    name = kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"
    return f"{name} ({codes})" if (codes := ", ".join(_codes(error))) else name


def _codes(error: BaseException) -> Iterator[str]:
    match error:
        case ssl.SSLError() | socket.gaierror():
            yield str(error.strerror)
        case OSError(errno=int(number)):
            yield os.strerror(number)
        case ValidationError():
            # A fault's place may be a key that someone typed, unless it is a field that they left out.
            for fault in error.errors()[:_MOST_FAULTS]:
                field = f".{fault['loc'][-1]}" if fault["type"] == "missing" and fault["loc"] else ""
                yield f"{error.title}{field}: {fault['type']}"
        case NameError(name=str(name)) | ImportError(name=str(name)):
            yield name
        case _:
            # Of SQLite, PostgreSQL, OAuth and HTTP clients.
            codes = [getattr(error, name, None) for name in ("sqlite_errorname", "sqlstate", "error", "status_code")]
            codes.append(getattr(getattr(error, "diag", None), "constraint_name", None))
            yield from (str(code) for code in codes if isinstance(code, str | int) and _CODE.fullmatch(str(code)))

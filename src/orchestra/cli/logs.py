"""Sets up logging for the server and the host. A log holds no message text and no secret."""

import json
import linecache
import logging
import os
import re
import socket
import ssl
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from pydantic import ValidationError

from orchestra.core.errors import Unavailable
from orchestra.protocol.rpc import RpcError
from orchestra.settings import Settings

log = logging.getLogger(__name__)

_PLACEHOLDER = re.compile(r"%(\(\w+\))?[-#+\d.]*[a-z]")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")

_CODE = re.compile(r"[A-Za-z0-9_.]{1,80}")
_MOST_FAULTS = 5
_MOST_EXCEPTIONS = 12


def log_to_stderr(program: str, settings: Settings) -> logging.Handler:
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter(program, as_json=settings.log_format == "json"))
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("orchestra").setLevel(level)
    # Python's own error reports would print exception messages and values, and not as JSON.
    logging.raiseExceptions = False
    sys.excepthook = lambda _, error, __: log.critical("The %s crashed", program, exc_info=error)
    threading.excepthook = lambda ended: log.error("A thread crashed", exc_info=ended.exc_value)
    sys.unraisablehook = lambda ignored: log.warning("A clean-up failed", exc_info=ignored.exc_value)
    warnings.showwarning = _log_warning
    return handler


class RedactingFormatter(logging.Formatter):
    """Formats log records without exception messages, libraries' arguments or credentials in URLs."""

    def __init__(self, program: str, *, as_json: bool) -> None:
        super().__init__()
        self._program, self._as_json = program, as_json

    def format(self, record: logging.LogRecord) -> str:
        is_ours = record.name.partition(".")[0] == "orchestra"
        fields = _ours(record) if is_ours else _a_librarys(record)
        fields["message"] = _CREDENTIALS.sub("", str(fields["message"]))
        if error := record.exc_info and record.exc_info[1]:
            fields |= {"error": summary(error), "traceback": without_words(error)}
        if self._as_json:
            time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            head = {"time": time, "level": record.levelname.lower(), "program": self._program, "logger": record.name}
            return json.dumps(head | fields, default=str)
        message = "".join(each if each.isprintable() else " " for each in str(fields["message"]))
        line = f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {self._program} {record.levelname} {message}"
        return f"{line}\n{fields['traceback']}" if error else line


def _ours(record: logging.LogRecord) -> dict[str, object]:
    """Returns the fields of a log record from Orchestra's own code. Arguments passed by name become fields."""
    if isinstance(record.args, Mapping) and "%(" in record.msg:
        named = {name: _value(value) for name, value in record.args.items()}
        return {"message": record.msg % named} | named
    given = record.args if isinstance(record.args, tuple) else (record.args,)
    return {"message": record.msg % tuple(map(_value, given)) if record.args else record.msg}


def _value(value: object) -> object:
    if isinstance(value, Mapping | bytes):
        return "…"
    # Orchestra writes the messages of these two errors, which say what is unavailable or what the link's peer refused.
    if isinstance(value, BaseException) and not isinstance(value, Unavailable | RpcError):
        return summary(value)
    return value


def _a_librarys(record: logging.LogRecord) -> dict[str, object]:
    """Returns the fields of a library's log record. Its message is kept only if it is a literal in that library."""
    words = str(record.msg).strip()
    if words and words in "".join(linecache.getlines(record.pathname)):
        return {"message": f"{record.name}: {_PLACEHOLDER.sub('…', words)}"}
    return {"message": f"{record.name} reported a problem, at {record.pathname}:{record.lineno}"}


def _log_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: object = None,
    line: object = None,
) -> None:
    log.warning("%s at %s:%d", category.__name__, filename, lineno)


def summary(error: BaseException) -> str:
    """Describes an exception and its root cause on one line, without their messages."""
    *_, first = _family(error)
    return _named(error) if first is error else f"{_named(error)}, from {_named(first)}"


def without_words(error: BaseException) -> str:
    """Formats a traceback as Python does, causes first, but without the exceptions' messages."""
    return "\n\n".join(
        f"Traceback (most recent call last):\n{''.join(traceback.format_tb(each.__traceback__))}{_named(each)}"
        for each in reversed(_family(error))
    )


def _family(error: BaseException) -> list[BaseException]:
    """Returns an exception, followed by its causes and the members of its groups, each once."""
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
            # An error's location may be a key that a user typed, so only the name of a missing field is logged.
            for fault in error.errors()[:_MOST_FAULTS]:
                field = f".{fault['loc'][-1]}" if fault["type"] == "missing" and fault["loc"] else ""
                yield f"{error.title}{field}: {fault['type']}"
        case NameError(name=str(name)) | ImportError(name=str(name)):
            yield name
        case _:
            # The error codes of SQLite, PostgreSQL, OAuth and HTTP clients.
            codes = [getattr(error, name, None) for name in ("sqlite_errorname", "sqlstate", "error", "status_code")]
            codes.append(getattr(getattr(error, "diag", None), "constraint_name", None))
            yield from (str(code) for code in codes if isinstance(code, str | int) and _CODE.fullmatch(str(code)))

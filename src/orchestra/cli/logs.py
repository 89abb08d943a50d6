"""Logging, for the two programs that keep running. A log holds no message text and no secret.

Our own calls pass only names and numbers, or exceptions, which `tracebacks` strips of their words. A library has made
no such promise, so its values are dropped, and its words are kept only if they stand in its source.
"""

import json
import linecache
import logging
import re
import sys
import threading
import warnings
from collections.abc import Mapping
from datetime import UTC, datetime

from orchestra.cli import tracebacks
from orchestra.core.errors import Unavailable
from orchestra.protocol.rpc import RpcError
from orchestra.settings import Settings

log = logging.getLogger(__name__)

_PLACEHOLDER = re.compile(r"%(\(\w+\))?[-#+\d.]*[a-z]")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


def log_to_stderr(program: str, settings: Settings) -> logging.Handler:
    handler = logging.StreamHandler()
    handler.setFormatter(Discreet(program, as_json=settings.log_format == "json"))
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("orchestra").setLevel(level)
    # Python's own reports would print words and values, and not as JSON.
    logging.raiseExceptions = False
    sys.excepthook = lambda _, error, __: log.critical("The %s crashed", program, exc_info=error)
    threading.excepthook = lambda ended: log.error("A thread crashed", exc_info=ended.exc_value)
    sys.unraisablehook = lambda ignored: log.warning("A clean-up failed", exc_info=ignored.exc_value)
    warnings.showwarning = _log_warning
    return handler


class Discreet(logging.Formatter):
    def __init__(self, program: str, *, as_json: bool) -> None:
        super().__init__()
        self._program, self._as_json = program, as_json

    def format(self, record: logging.LogRecord) -> str:
        is_ours = record.name.partition(".")[0] == "orchestra"
        fields = _ours(record) if is_ours else _a_librarys(record)
        fields["message"] = _CREDENTIALS.sub("", str(fields["message"]))
        if error := record.exc_info and record.exc_info[1]:
            fields |= {"error": tracebacks.summary(error), "traceback": tracebacks.without_words(error)}
        if self._as_json:
            time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            head = {"time": time, "level": record.levelname.lower(), "program": self._program, "logger": record.name}
            return json.dumps(head | fields, default=str)
        message = "".join(each if each.isprintable() else " " for each in str(fields["message"]))
        line = f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {self._program} {record.levelname} {message}"
        return f"{line}\n{fields['traceback']}" if error else line


def _ours(record: logging.LogRecord) -> dict[str, object]:
    """Values that are passed by name become fields."""
    if isinstance(record.args, Mapping) and "%(" in record.msg:
        named = {name: _value(value) for name, value in record.args.items()}
        return {"message": record.msg % named} | named
    given = record.args if isinstance(record.args, tuple) else (record.args,)
    return {"message": record.msg % tuple(map(_value, given)) if record.args else record.msg}


def _value(value: object) -> object:
    if isinstance(value, Mapping | bytes):
        return "…"
    # The words of these two are ours, and say what is away or what the other end of the link refused.
    if isinstance(value, BaseException) and not isinstance(value, Unavailable | RpcError):
        return tracebacks.summary(value)
    return value


def _a_librarys(record: logging.LogRecord) -> dict[str, object]:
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

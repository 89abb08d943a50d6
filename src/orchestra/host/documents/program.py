"""The program that reads a document from stdin, and writes its text or the cause of a refusal to stdout."""

import codecs
import io
import os
import resource
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from zipfile import ZipFile

from orchestra.host.documents.errors import Unreadable

REFUSED = 3
OUT_OF_MEMORY = 4
UNPACKED_BYTES = 512 * 1024**2
TEXT_CHARS = 50_000_000
# The folder that each kind of Office file keeps its content in, and the module that reads it.
_OFFICE = {"word": "word", "xl": "excel", "ppt": "powerpoint"}


def main(kind: str, seconds: str, memory_bytes: str) -> int:
    os.nice(10)
    warnings.simplefilter("ignore")
    # These two hold even if the host dies, or if memory grows between two of its samples.
    _limit(resource.RLIMIT_CPU, int(seconds) + 1)
    with suppress(ValueError, OSError):
        _limit(resource.RLIMIT_DATA, int(memory_bytes) + 1024**3)
    _limit(resource.RLIMIT_CORE, 0)
    try:
        code, text = 0, _text_of(kind, sys.stdin.buffer.read())
    except Unreadable as refusal:
        code, text = REFUSED, str(refusal)
    except MemoryError:
        return OUT_OF_MEMORY
    except ImportError as error:
        code, text = REFUSED, f"The host cannot read this document, because it could not import {error.name}."
    except Exception as error:
        # The libraries answer damaged files with many kinds of error.
        code, text = REFUSED, f"The document is damaged, and cannot be read ({type(error).__name__})."
    sys.stdout.buffer.write(text.encode(errors="replace"))
    return code


def give_up_access() -> None:
    """Leaves this process unable to open a file or a socket, and so also to import a module."""
    for name in ("cp437", "cp1252", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32-le"):
        codecs.lookup(name)
    _limit(resource.RLIMIT_NOFILE, 0)


def _text_of(kind: str, data: bytes) -> str:
    module = _office_format(data) if kind == "office" else kind
    read: Callable[[bytes], str] = import_module(f"orchestra.host.documents.formats.{module}").read
    give_up_access()
    if len(text := read(data)) > TEXT_CHARS:
        raise Unreadable(f"The document is too large: it has over {TEXT_CHARS:,} characters of text.")
    return text


def _office_format(data: bytes) -> str:
    with ZipFile(io.BytesIO(data)) as archive:
        parts = archive.infolist()
    if (size := sum(part.file_size for part in parts)) > UNPACKED_BYTES:
        most = UNPACKED_BYTES // 2**20
        raise Unreadable(f"The file is too large: it unpacks to {size // 2**20:,} MiB, and the limit is {most} MiB.")
    names = {part.filename for part in parts}
    folders = {name.partition("/")[0] for name in names}
    if "[Content_Types].xml" in names and "xl/workbook.bin" not in names:
        for folder in _OFFICE.keys() & folders:
            return _OFFICE[folder]
    raise Unreadable(
        "The file is a ZIP archive, or a document in a format that cannot be read, such as OpenDocument or .xlsb. "
        "Ask for its content as .docx, .xlsx, .pptx, PDF or text."
    )


def _limit(kind: int, most: int) -> None:
    present = resource.getrlimit(kind)[1]
    most = most if present == resource.RLIM_INFINITY else min(most, present)
    resource.setrlimit(kind, (most, most))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

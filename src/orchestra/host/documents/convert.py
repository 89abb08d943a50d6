"""Turns a file into text: a document through its library, and any other file by decoding it."""

import asyncio
import codecs
from pathlib import Path

from orchestra.core import limits
from orchestra.core.images import image_type
from orchestra.core.text.encodings import encoding_of, known_encoding, with_plain_line_ends
from orchestra.host.documents.confinement import convert_confined
from orchestra.host.documents.errors import Unreadable
from orchestra.host.documents.pages import page_of

__all__ = ["Unreadable", "bytes_to_text", "is_document", "page_of", "to_text"]

_ZIP = b"PK\x03\x04"
# The container of Office 97-2003 files, and of newer ones that have a password.
_COMPOUND = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_DOCUMENT_NAMES = (".pdf", ".docx", ".xlsx", ".pptx")


async def to_text(file: Path, *, name: str, media_type: str = "", encoding: str = "") -> str:
    """Returns a file's text, or raises `Unreadable`. Keep the result while paging it, since nothing is cached here."""
    with file.open("rb") as opened:
        data = await asyncio.to_thread(opened.read, limits.ATTACHMENT_BYTES + 1)
    return await bytes_to_text(data, name=name, media_type=media_type, encoding=encoding)


async def bytes_to_text(data: bytes, *, name: str, media_type: str = "", encoding: str = "") -> str:
    """Returns the text of a file's bytes. The content decides its kind, and `encoding` applies only to plain text."""
    if len(data) > limits.ATTACHMENT_BYTES:
        raise Unreadable(f"The file is too large to read: the limit is {limits.ATTACHMENT_BYTES // 2**20} MiB.")
    if data.startswith(_COMPOUND):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable("The file is encrypted with a password. Ask for a copy without one.")
        raise Unreadable(
            "The file is in an old Office format, such as .doc, .xls or .ppt, which cannot be read. "
            "Ask for it as .docx, .xlsx, .pptx or PDF."
        )
    if is_document(data, name, media_type):
        return await convert_confined("office" if data.startswith(_ZIP) else "pdf", data)
    return await asyncio.to_thread(_decoded, data, name, encoding)


def is_document(data: bytes, name: str, media_type: str = "") -> bool:
    """Returns whether a file is a PDF or in one of Office's containers."""
    # A PDF's header may come late, but so may the same letters in a text about PDFs.
    if name.strip().lower().endswith(".pdf") or media_type == "application/pdf":
        return b"%PDF-" in data[:1024] or data.startswith((_ZIP, _COMPOUND))
    return data.startswith((_ZIP, _COMPOUND)) or data[:1024].removeprefix(codecs.BOM_UTF8).lstrip()[:5] == b"%PDF-"


def _decoded(data: bytes, name: str, named: str) -> str:
    try:
        encoding = encoding_of(data, known_encoding(named) if named else None)
    except ValueError as error:
        raise Unreadable(f"The encoding {named[:50]!r} {error}.") from None
    try:
        text = encoding.decode(data)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding.name, "replace")
        if "\0" in before or (encoding.name == "utf-8" and b"\0" in data[:8192]):
            raise _not_text(data, name) from None
        line = with_plain_line_ends(before).count("\n") + 1
        fault = f"byte 0x{error.object[error.start]:02X} on line {line:,}"
        if encoding.mark:
            raise Unreadable(
                f"The file is damaged: its byte-order mark names the encoding {encoding.name.upper()}, "
                f"which does not allow the {fault}."
            ) from None
        raise Unreadable(
            f"The file's encoding is not {encoding.name.upper()} ({fault}). "
            "Give its `encoding`, such as cp1252 or shift_jis."
        ) from None
    if "\0" in text:
        raise _not_text(data, name)
    return with_plain_line_ends(text)


def _not_text(data: bytes, name: str) -> Unreadable:
    if image_type(data):
        return Unreadable("The file is an image, not text.")
    if name.strip().lower().endswith(_DOCUMENT_NAMES):
        return Unreadable("The file is damaged, or is not the kind of document that its name says.")
    return Unreadable(
        "The file is binary (it holds NUL bytes), and is not a PDF, Word, Excel or PowerPoint file. "
        "If it is UTF-16 text with no byte-order mark, give `encoding` as utf-16-le or utf-16-be."
    )
